//! Transactions and migrations on SQLite, Postgres and MySQL, shared by the subjects.
