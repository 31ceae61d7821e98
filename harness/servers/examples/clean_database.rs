//! Measures what a clean database costs a trial: the wall time of checking one out and giving it
//! back, one trial at a time, with the first copy included. Starting the server and the trial's own
//! work are left out.
//!
//!     cargo run --release -p atmostonce-servers --example clean_database [native|container]

use std::error::Error;
use std::time::{Duration, Instant};

use atmostonce_servers::{Mode, Servers, Spec};

const TRIALS: u32 = 100;
const WRITES: &str =
    "insert into t0 (state) values ('new'); update t1 set state = 'paid' where id = 1";

fn main() -> Result<(), Box<dyn Error>> {
    let in_containers = std::env::args()
        .nth(1)
        .is_some_and(|mode| mode == "container");
    let servers = Servers::new(if in_containers {
        Mode::Container
    } else {
        Mode::Native
    });
    println!(
        "| Server | Tables | A trial that writes to two | One that also creates a table | Ratio \
         |\n|---|---|---|---|---|"
    );
    for name in ["postgres", "mysql"] {
        let engine = atmostonce_servers::engine(name).ok_or("no such engine")?;
        for tables in [5, 50] {
            let file = tempfile::NamedTempFile::new()?;
            std::fs::write(&file, schema(name, tables))?;
            let spec = Spec {
                schema: Some(file.path().into()),
                ..Spec::new(engine)
            };
            let reset = cost_ms(&servers, &spec, WRITES)?;
            let copied = cost_ms(
                &servers,
                &spec,
                &format!("{WRITES}; create table more (a int)"),
            )?;
            println!(
                "| {engine} | {tables} | {reset:.1} ms | {copied:.1} ms | {:.1} |",
                copied / reset
            );
        }
    }
    Ok(())
}

/// Every fifth table, starting with `t1`, has 20 seeded rows.
fn schema(engine: &str, tables: u32) -> String {
    let id = if engine == "postgres" {
        "serial"
    } else {
        "int auto_increment"
    };
    let table = |n| {
        let create = format!(
            "create table t{n} (id {id} primary key, state varchar(16), parent int unique);\n"
        );
        let seed = format!(
            "insert into t{n} (state) values {};\n",
            ["('new')"; 20].join(",")
        );
        if n % 5 == 1 { create + &seed } else { create }
    };
    (0..tables).map(table).collect()
}

fn cost_ms(servers: &Servers, spec: &Spec, work: &str) -> Result<f64, Box<dyn Error>> {
    let template = servers.template(spec)?;
    let started = Instant::now();
    let mut working = Duration::ZERO;
    for _ in 0..TRIALS {
        let database = template.checkout()?;
        let began = Instant::now();
        database.query(work)?;
        working += began.elapsed();
    }
    Ok((started.elapsed() - working).as_secs_f64() * 1000.0 / f64::from(TRIALS))
}
