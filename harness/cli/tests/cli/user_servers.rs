//! Scenarios on a server of the user's, which has a database that must not be touched, and on dumps
//! of that database.

use std::fs::File;
use std::path::PathBuf;

use atmostonce_sandbox::{Daemon, Launch, Port};
use atmostonce_servers::{Database, engine};

use crate::databases::PAYMENTS;
use crate::project::{Project, Ran};
use crate::servers::{users_postgres, wait_until};

const PLAN: &str = "drop-reply at db INSERT payments #1";

/// A user's server, with one row in the table `shop.payments`.
struct Shop {
    project: Project,
    /// Without a database.
    url: String,
    /// The engine's client, as a command that takes SQL after it.
    client: String,
    /// Prints all that a run must leave as it is.
    state: &'static str,
    before: String,
}

impl Shop {
    fn shell(&self, script: &str) -> String {
        let mut command = self.project.shell(script);
        let output = command.env("OWN", &self.url).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {errors}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn ask(&self, sql: &str) -> String {
        self.project.write("asked.sql", sql);
        self.shell(&format!("{} <asked.sql", self.client))
    }

    fn fill(mut self, sql: &str) -> Shop {
        self.ask(sql);
        self.before = self.ask(self.state);
        self
    }

    /// `link` has the link's keys. The server must be unchanged afterwards.
    fn run(&self, link: &str, job: &str, effects: &str) -> Ran {
        let engine = if self.url.starts_with("mysql") {
            "mysql"
        } else {
            "postgres"
        };
        self.project.write("job.sh", job);
        let scenario = format!(
            "job.pay.command = 'sh job.sh'\neffects.sql = \"{effects}\"\n[{engine}.db]\n\
             env = 'DB'\n"
        );
        self.project
            .write("pay.toml", scenario + &link.replace("OWN", &self.url));
        let ran = self.project.run(&["run", "pay.toml", "--fault", PLAN]);
        assert_eq!(self.ask(self.state), self.before, "{}", ran.text);
        ran
    }
}

fn postgres_shop() -> (Shop, Database) {
    let server = users_postgres();
    let shop = Shop {
        project: Project::new(),
        url: server.url().rsplit_once('/').unwrap().0.into(),
        client: "psql -XAtq -v ON_ERROR_STOP=1 $OWN/postgres".into(),
        state: "select datname, datdba, datacl from pg_database order by 1;
                select * from pg_authid order by 1;
                table pg_auth_members; table pg_db_role_setting;
                select name, setting from pg_file_settings;
                \\c shop\n table payments; table guestbook",
        before: String::new(),
    };
    let shop = shop.fill(
        r#"create role supervisor; create role "The readers";
           create role dev login createdb password 'p@ss';
           create database shop owner supervisor; alter database shop set work_mem = '7MB';
           alter database shop set app.region = 'east';
           grant temporary on database shop to "The readers";
           \c shop
           create extension citext; create extension tablefunc; create extension dblink;
           create table guestbook (a int); grant all on guestbook to public;
           set role supervisor;
           create table payments (order_id int, note citext); insert into payments values (1);
           grant select, update (note) on payments to "The readers";
           alter default privileges grant select on tables to "The readers";
           alter table payments enable row level security, force row level security;
           create policy few on payments to supervisor, "The readers" using (order_id < 5)"#,
    );
    (shop, server)
}

const PSQL_PAY: &str = "psql -X $DB -c 'insert into payments values (42)'";

#[test]
fn a_dump_with_its_database_owners_grants_and_extensions_loads_into_the_copy_on_any_postgres() {
    let (shop, _server) = postgres_shop();
    shop.shell("pg_dump --create --clean $OWN/shop >dump.sql");
    let effects = "select concat_ws(' ', order_id, current_setting('work_mem'), \
                   current_setting('app.region')) \
                   from payments, normal_rand(1, 0, 1) where order_id > 1";
    for link in ["url = 'OWN'\nschema = 'dump.sql'", "schema = 'dump.sql'"] {
        let ran = shop.run(link, &format!("{PSQL_PAY} || {PSQL_PAY}"), effects);
        ran.finds("at-most-once", PLAN);
        assert_eq!(ran.trial(PLAN)["effects"]["42 7MB east"], 2);
        assert_eq!(
            ran.text.contains("Statements about roles and privileges"),
            link.contains("url")
        );
    }
}

#[test]
fn nothing_that_a_scenario_sends_to_a_users_postgres_reaches_beyond_its_own_database() {
    let (shop, _server) = postgres_shop();
    let trespass = format!(
        r#"for sql in 'drop database shop' 'alter database shop set work_mem = 77' \
               'create database more' 'alter system set work_mem = 77' \
               'alter role dev set work_mem = 77' 'drop role dev' 'create role more' \
               'set role postgres' \
               "select dblink_exec('{own}/shop', 'delete from payments')"; do
               psql -X $DB -c "$sql" 2>>refusals && exit 1
           done
           grep -q 'permission denied for function dblink_exec' refusals || exit 1
           psql -X "{login}@${{DB#*@}}" -c 'drop database shop' 2>>refusals && exit 1
           psql -XAt "{login}@${{DB#*@}}" -c 'select user' | grep -q ^atmostonce_ || exit 1
           psql -X ${{DB%/*}}/shop -c 'insert into guestbook values (1)' || exit 1
        "#,
        own = shop.url,
        login = shop.url.split_once('@').unwrap().0,
    );
    shop.project.write(
        "schema.sql",
        "create table payments (order_id int); create table guestbook (a int)",
    );
    shop.project.write(
        "migrate.sh",
        format!("psql -X $DB -c 'create extension if not exists dblink'\n{trespass}"),
    );
    let link = "url = 'OWN'\nschema = 'schema.sql'\nmigrate = 'sh migrate.sh'";
    shop.run(link, &format!("{trespass}{PSQL_PAY}"), PAYMENTS)
        .exits(0)
        .holds(PLAN);

    shop.run(link, PSQL_PAY, "drop role dev")
        .exits(2)
        .says("permission denied");
    shop.project.write("schema.sql", "drop database shop");
    shop.run(link, PSQL_PAY, PAYMENTS)
        .exits(2)
        .says("line 1: must be owner of database shop")
        .says("leave out `url`");
}

#[test]
fn a_postgres_account_that_is_no_superuser_is_told_what_it_lacks_and_then_works() {
    let (shop, server) = postgres_shop();
    let link = format!(
        "url = 'postgres://dev:p%40ss@{}'\nschema = 'schema.sql'",
        server.address()
    );
    let schema = "create extension citext; create table payments (order_id int); \
        alter table payments owner to supervisor;";
    shop.project.write("schema.sql", schema);
    shop.run(&link, PSQL_PAY, PAYMENTS)
        .exits(2)
        .says("ALTER ROLE dev CREATEDB CREATEROLE;");
    let shop = shop.fill("alter role dev createrole");
    shop.run(&link, PSQL_PAY, PAYMENTS).exits(0).holds(PLAN);

    let hidden = "alter table payments enable row level security, force row level security;
                  create policy only_in on payments for insert to supervisor with check (true)";
    shop.project
        .write("schema.sql", format!("{schema}{hidden}"));
    shop.run(&link, PSQL_PAY, PAYMENTS)
        .exits(2)
        .says("row-level security");
}

/// As packages set it up: with a binary log, and with TLS.
fn mysql_shop() -> (Shop, Daemon) {
    let found = engine("mysql").unwrap().native_version().unwrap();
    let mysqld = PathBuf::from(found.split_once(" at ").unwrap().1);
    let clients = mysqld.ancestors().nth(2).unwrap().join("bin");
    let project = Project::new();
    let port = Port::reserve().unwrap();
    let start = format!(
        "set -- {} --no-defaults --user=$(id -un) \"--datadir=$PWD/data\" \
         --innodb-redo-log-capacity=8M --mysqlx=off \
         --innodb-flush-method=nosync --performance-schema=off --secure-file-priv=NULL; \
         \"$@\" --initialize-insecure && \
         exec \"$@\" --bind-address=127.0.0.1 --port={} --socket=socket \
         --gtid-mode=on --enforce-gtid-consistency",
        mysqld.display(),
        port.number()
    );
    let launch = Launch {
        argv: vec!["sh".into(), "-c".into(), start.into()],
        dir: project.path(""),
        ..Launch::default()
    };
    let server = Daemon::start(&launch, File::create(project.path("log")).unwrap()).unwrap();
    wait_until("MySQL listened", || {
        assert!(server.exit().is_none(), "{}", project.read("log"));
        std::net::TcpStream::connect(("127.0.0.1", port.number())).is_ok()
    });
    // The client takes no URL.
    project.write(
        "my",
        format!(
            r#"rest=${{DB#*//}}; login=${{rest%@*}}; place=${{rest#*@}}; port=${{place#*:}}
               exec {}/mysql --no-defaults -N -h127.0.0.1 -P${{port%/*}} \
                   -u${{login%:*}} -p${{login#*:}} ${{DB##*/}} "$@""#,
            clients.display()
        ),
    );
    let shop = Shop {
        project,
        url: format!("mysql://root@127.0.0.1:{}", port.number()),
        client: format!(
            "{}/mysql --no-defaults -N -h127.0.0.1 -uroot -P{}",
            clients.display(),
            port.number()
        ),
        state: "show databases; table mysql.user; table mysql.db; table mysql.global_grants;
                select @@max_connections;
                table shop.payments; table shop.log; show triggers from shop; xa recover",
        before: String::new(),
    };
    let shop = shop.fill(
        "create user supervisor; create user dev identified by 'secret';
         create database shop collate utf8mb4_bin; use shop;
         grant all on shop.* to supervisor; grant all on `atmostonce\\_%`.* to dev;
         create table payments (order_id int); create table log (order_id int);
         insert into payments values (1);
         create definer = supervisor function twice(n int) returns int deterministic
             return 2 * n;
         create definer = supervisor view b as select twice(order_id) as n from log;
         create definer = supervisor view a as select n from b;
         create definer = supervisor trigger logs after insert on payments
             for each row insert into log values (new.order_id)",
    );
    (shop, server)
}

/// One test, since a server takes seconds to start.
#[test]
fn a_users_mysql_gives_dumps_that_load_and_is_out_of_every_scenarios_reach() {
    let (shop, _server) = mysql_shop();
    let pay = "sh my -e 'insert into payments values (42)'";
    let dump = shop
        .client
        .replacen("/mysql --no-defaults -N", "/mysqldump --no-defaults", 1);
    shop.shell(&format!(
        "{dump} --routines --add-drop-database --databases shop >whole.sql"
    ));
    shop.shell(&format!(
        "{dump} --routines --set-gtid-purged=off shop >plain.sql"
    ));
    let whole = shop.project.read("whole.sql");
    for part in ["GTID_PURGED", "DROP DATABASE", "DEFINER=`supervisor`"] {
        assert!(whole.contains(part), "{part}");
    }
    for link in [
        "url = 'OWN'\nschema = 'whole.sql'",
        "url = 'OWN'\nmigrate = 'sh my <plain.sql'",
        "schema = 'whole.sql'",
    ] {
        let effects = "select concat('logged ', n) from a";
        let ran = shop.run(link, &format!("{pay} || {pay}"), effects);
        ran.finds("at-most-once", PLAN);
        assert_eq!(ran.trial(PLAN)["effects"]["logged 84"], 2);
    }

    shop.project.write(
        "change_user.py",
        r#"
import os, sys, urllib.parse, pymysql
url = urllib.parse.urlparse(os.environ["DB"])
db = pymysql.connect(host=url.hostname, port=url.port, user=url.username, password=url.password)
db._execute_command(0x11, b"root\0\0shop\0\x2d\0caching_sha2_password\0\0")
db._read_packet()
cursor = db.cursor()
cursor.execute("select current_user()")
print(cursor.fetchone()[0])
"#,
    );
    let trespass = r#"
        for sql in 'drop database shop' 'delete from shop.payments' \
            'create database more' 'drop user dev' \
            'set global max_connections = 7' "xa start 'x'; xa end 'x'; xa prepare 'x'" \
            'create definer = supervisor procedure p() delete from shop.payments; call p()'; do
            sh my -e "$sql" 2>>refusals && exit 1
        done
        for sql in 'create trigger shop.t before insert on shop.payments for each row do 1' \
            'create trigger t before insert on shop.payments for each row do 1' \
            'create function f() returns int no sql return 1; drop database shop'; do
            sh my --delimiter=// -e "$sql" 2>>refusals && exit 1
        done
        sh my -e 'create function if not exists who() returns text no sql return current_user()' ||
            exit 1
        sh my -e 'select who()' | grep -q ^atmostonce_ || exit 1
        sh my -uroot --skip-password -e 'drop database shop' 2>>refusals && exit 1
        sh my -e 'use shop; delete from payments; delete from shop.payments' || exit 1
        python3 change_user.py | grep -q ^atmostonce_ || exit 1
    "#;
    shop.project
        .write("migrate.sh", trespass)
        .write("schema.sql", "create table payments (order_id int);");
    let link = "url = 'OWN'\nschema = 'schema.sql'\nmigrate = 'sh migrate.sh'";
    shop.run(link, &format!("{trespass}{pay}"), PAYMENTS)
        .exits(0)
        .holds(PLAN);
    let link = "url = 'OWN'\nschema = 'schema.sql'";
    shop.run(link, pay, "delete from shop.payments")
        .exits(2)
        .says("DELETE command denied");

    let as_dev = link.replace("OWN", &shop.url.replace("root", "dev:secret"));
    shop.run(&as_dev, pay, PAYMENTS)
        .exits(2)
        .says("GRANT CREATE USER ON *.* TO 'dev'@'%';");
    let shop = shop.fill(
        "grant create user on *.* to dev; grant all on `atmostonce\\_%`.* to dev with grant option",
    );
    shop.run(&as_dev, pay, PAYMENTS).exits(0).holds(PLAN);

    shop.project.write("schema.sql", "drop table shop.payments");
    shop.run(link, pay, PAYMENTS)
        .exits(2)
        .says("line 1: DROP command denied")
        .says("leave out `url`");
    let shop = shop.fill(
        "create role everyone; grant all on shop.* to everyone; \
            set global mandatory_roles = 'everyone'",
    );
    shop.run(link, pay, PAYMENTS)
        .exits(2)
        .says("gives every account");
}
