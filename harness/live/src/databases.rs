//! Where database links join a trial.

use std::io;

use atmostonce_links::Gate;
use atmostonce_model::Plan;

use crate::scenario::LinkKind;
use crate::trial::Socket;
use crate::{Scenario, Session};

/// For each database link of a scenario, what its trials start from.
pub(crate) struct Templates;

/// One trial's databases. It is made and dropped on the trial's thread, outside its runtime and its timeout.
pub(crate) struct Databases;

impl Templates {
    pub fn prepare(_: &Session, scenario: &Scenario, _notes: &mut Vec<String>) -> Result<Templates, String> {
        match scenario.links.iter().find(|link| matches!(link.kind, LinkKind::Database(_))) {
            Some(link) => Err(format!("link `{}`: this build has no database links", link.name)),
            None => Ok(Templates),
        }
    }

    pub fn checkout(&self, _: &Plan) -> Result<Databases, String> {
        Ok(Databases)
    }
}

impl Databases {
    /// The URL of this link's database, through the link that listens on `port`.
    pub fn url(&self, link: &str, port: u16) -> String {
        format!("{link}://127.0.0.1:{port}")
    }

    pub async fn serve(&self, _: Gate, _: Socket) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Rows of text, with NULL as `None`.
    pub async fn query(&self, link: &str, _sql: &str) -> Result<Vec<Vec<Option<String>>>, String> {
        Err(format!("there is no database `{link}`"))
    }

    pub async fn restart(&self, link: &str) -> Result<(), String> {
        Err(format!("there is no database `{link}`"))
    }

    /// Ends once a session of this link's database waits for another.
    pub async fn blocked(&self, _link: &str) {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    }
}
