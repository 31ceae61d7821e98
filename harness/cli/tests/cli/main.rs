//! The binary, used as a user would use it.

mod audit;
mod background;
mod checks;
mod clients;
mod clock;
mod commands;
mod databases;
mod files;
mod inferred;
mod input;
mod interrupts;
mod jobs;
mod limits;
mod manual;
mod pages;
mod project;
mod replies;
mod requests;
mod rust_clients;
mod secrets;
mod servers;
mod simulation;
mod sql_verdicts;
mod stored;
mod upstream;
mod user_servers;
