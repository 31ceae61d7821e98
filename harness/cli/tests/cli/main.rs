//! The binary, used as a user would use it.

mod audit;
mod pages;
mod project;
