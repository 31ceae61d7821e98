//! The binary, used as a user would use it.

mod audit;
mod clock;
mod files;
mod pages;
mod checks;
mod commands;
mod input;
mod interrupts;
mod jobs;
mod manual;
mod project;
mod upstream;
