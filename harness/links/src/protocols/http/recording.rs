//! A link's `recording`, once it has been read from its HAR file: what each host answered.

use atmostonce_model::general_path;

use super::reply::Reply;
use crate::core::routing::{Recorded, RecordedReply, Recording};

#[derive(Debug, Default)]
pub struct RecordedHosts(Vec<RecordedHost>);

#[derive(Debug, Default)]
struct RecordedHost {
    name: String,
    recording: Recording<Reply>,
    calls: usize,
}

impl RecordedHosts {
    pub(super) fn add(
        &mut self,
        host: &str,
        operation: String,
        fields: Vec<atmostonce_model::Field>,
        reply: RecordedReply<Reply>,
    ) {
        let name = normal_host(host);
        let known = self.0.iter().position(|host| host.name == name);
        let place = known.unwrap_or_else(|| {
            self.0.push(RecordedHost {
                name,
                ..RecordedHost::default()
            });
            self.0.len() - 1
        });
        self.0[place].calls += 1;
        self.0[place].recording.add(operation, fields, reply);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The recorded requests of an operation, for a request with this `Host`. One that came by a
    /// link's variable names no host of the recording, and gets the busiest that has the operation.
    pub(super) fn requests(&self, host: &str, operation: &str) -> &[Recorded<Reply>] {
        let name = normal_host(host);
        let named = self.0.iter().find(|host| host.name == name);
        let busiest = || {
            let has_it = |host: &&RecordedHost| !host.recording.requests(operation).is_empty();
            let hosts = self.0.iter().rev().filter(has_it);
            hosts.max_by_key(|host| host.calls)
        };
        let is_by_variable = name.is_empty() || name.starts_with("127.0.0.1:");
        let host = named.or_else(|| is_by_variable.then(busiest)?);
        host.map_or(&[], |host| host.recording.requests(operation))
    }
}

fn normal_host(host: &str) -> String {
    let bare = host.strip_suffix(":443").or(host.strip_suffix(":80"));
    bare.unwrap_or(host).trim().to_ascii_lowercase()
}

/// The name under which a call is recorded, whatever the link's routes. A credential that was taken
/// out of a path looked generated, as a rule.
pub(super) fn operation(method: &str, path: &str, qualifier: Option<&str>) -> String {
    let segments = path.split('/');
    let segments = segments.map(|part| {
        if part.contains("[redacted") {
            "0"
        } else {
            part
        }
    });
    let path = general_path(&segments.collect::<Vec<_>>().join("/"));
    format!("{method} {path} {}", qualifier.unwrap_or_default())
}
