//! The binary, used as a user would use it.

mod audit;
mod checks;
mod clients;
mod clock;
mod commands;
mod databases;
mod files;
mod input;
mod interrupts;
mod jobs;
mod limits;
mod manual;
mod pages;
mod project;
mod rust_clients;
mod servers;
mod simulation;
mod upstream;
