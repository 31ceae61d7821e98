//! The subjects' scenarios.
