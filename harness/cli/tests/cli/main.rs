//! The binary, used as a user would use it.

mod audit;
mod checks;
mod clock;
mod commands;
mod files;
mod input;
mod interrupts;
mod jobs;
mod manual;
mod pages;
mod project;
mod upstream;
mod simulation;
