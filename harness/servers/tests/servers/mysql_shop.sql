create table orders (id int auto_increment primary key, state enum ('new', 'paid'), t text, tags json, f float,
                     raw blob, twice int generated always as (length(t) * 2) stored);
create table payments (id int auto_increment primary key, order_id int,
                       foreign key (order_id) references orders (id) on delete cascade);
create table `the log's` (id int auto_increment primary key, what text);
create view z as select * from `the log's`;
create view log as select * from z;
create procedure note(what text) begin insert into log (what) values (what); end;
create trigger noted after insert on orders for each row call note('INSERT');
DELIMITER //
create trigger noted_too after delete on orders for each row if true then call note('DELETE'); end if//
DELIMITER ;
insert into orders (state, t, tags, f, raw) values ('new', 'it''s "é" \\ \n', '["a", null]', 0.1, x'ff00'), ('paid', null, null, null, null);
insert into payments (order_id) values (1);
create function total() returns int reads sql data return (select count(*) from payments);
