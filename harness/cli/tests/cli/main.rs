//! The binary, used as a user would use it.

mod audit;
mod clock;
mod files;
mod pages;
mod project;
