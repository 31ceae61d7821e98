//! Which of the names in a client's settings exist on the trial's server. Those keep their
//! identity, and any other stands for the trial's own account or database.

use crate::{Backend, Rows};

#[derive(Clone, Copy)]
pub(crate) struct Directory<'a> {
    /// `None` on a server of the user's, whose accounts and databases are not the trial's.
    pub own_server: Option<&'a dyn Backend>,
}

/// Rows of a kind and a name.
pub(crate) struct Listing(Rows);

impl Directory<'_> {
    /// It is read anew for each login, since a program may have made an account since the last.
    pub async fn list(self, query: &str) -> Listing {
        let rows = match self.own_server {
            // A server that cannot be asked fails the login too, and in its own words.
            Some(backend) => backend.query(query).await.unwrap_or_default(),
            None => Rows::new(),
        };
        Listing(rows)
    }
}

impl Listing {
    pub fn has(&self, kind: &str, name: &[u8]) -> bool {
        self.0.iter().any(|row| match &row[..] {
            [Some(its_kind), Some(its_name)] => its_kind == kind && its_name.as_bytes() == name,
            _ => false,
        })
    }
}
