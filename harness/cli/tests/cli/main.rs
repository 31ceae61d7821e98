//! The binary, used as a user would use it.

mod project;
