//! What an operation leaves on its server. A protocol says this of each operation, and `merge`
//! works out from it which faults nobody could tell apart.

/// Ordered from the least to the most, so that a request of several statements has the greatest of
/// theirs. A protocol that is in doubt says `Lasting`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Footprint {
    /// It changes nothing and holds nothing, and a replica would run it.
    Nothing,
    /// The server only notes it, for a later command on this connection to run.
    Queued,
    /// It changes no data, and may take or free locks, which end with its connection.
    Locks,
    /// A login or an uncommitted write. It is undone when its connection closes.
    Session,
    /// It may outlive its connection.
    #[default]
    Lasting,
}
