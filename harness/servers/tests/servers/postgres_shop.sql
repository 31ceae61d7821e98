create schema "Other's";
create type mood as enum ('new', 'paid');
create table orders (id int generated always as identity primary key, state mood, t text, tags text[], f float8,
                     raw bytea, twice int generated always as (id * 2) stored);
create table payments (id serial primary key, order_id int references orders on delete cascade);
create table "Other's"."the log" (id serial, what text) partition by range (id);
create table log_all partition of "Other's"."the log" default;
create view log as select * from "Other's"."the log";
create function note() returns trigger language plpgsql as $$ begin insert into log (what) values (tg_op); return new; end $$;
create trigger noted after insert or delete on orders for each row execute function note();
create index concurrently on payments (order_id);
insert into orders (state, t, tags, f, raw) values ('new', E'it''s "é" \\ \n', '{a,NULL}', 0.1, '\xff00'), ('paid', null, null, null, null);
copy payments (order_id) from stdin;
1
\.
create function total() returns bigint language sql as 'select count(*) from payments';
