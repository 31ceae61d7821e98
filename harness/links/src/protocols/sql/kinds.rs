//! The classes of statements and functions, in which the shared code and each dialect speak.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatementKind {
    /// A driver's ping or set-up.
    Setup,
    Begin,
    Commit,
    Rollback,
    /// Makes, releases or returns to a savepoint.
    Savepoint,
    /// `SET autocommit = 1`, which commits an open transaction and is set-up otherwise.
    Autocommit,
    Read,
    Write,
}

/// When a write commits, apart from the transaction around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Commits {
    #[default]
    Never,
    /// The open transaction is committed first, whatever becomes of the statement.
    First,
    /// LOCK TABLES, which does that too.
    Locking,
    /// UNLOCK TABLES, which commits only if there are any.
    Unlocking,
    /// It runs a procedure or a block that may commit, and write again.
    Midway,
}

/// What a read-only replica does with a statement, in order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Replica {
    #[default]
    Runs,
    /// The words do not tell, so the server is to run it in a read-only transaction.
    Decides,
    /// Such a transaction would not do: it allows some of these, such as NOTIFY.
    Refuses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    /// It computes a value, or tells of the server.
    Plain,
    /// A program's call of it is worth a point, though it names no table and changes nothing.
    Reads,
    /// It acts on other sessions and stores nothing, so neither a conflict nor a replica fails it.
    Signals,
    /// The same, but it waits for a lock, and so can deadlock.
    Waits,
    /// One of the server's that a replica refuses.
    Writes,
    Users,
}
