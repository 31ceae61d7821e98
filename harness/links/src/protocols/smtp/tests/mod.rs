//! The link between in-memory pipes.

mod mail;
mod stub;
mod upstream;

use tokio::io::DuplexStream;

use crate::core::bench::{Bench, CLOSED, End};

const HELLO: &str = "EHLO shop\r\n";
const ENVELOPE: &str = "MAIL FROM:<shop@a.test>\r\nRCPT TO:<Buyer@b.test>\r\nDATA\r\n";
const RECEIPT: &str = "Subject: Receipt 42\r\n\r\nPaid.\r\n.\r\n";

/// The status of each reply in what was heard.
fn statuses(heard: &str) -> String {
    let last_lines = heard.lines().filter(|line| line.get(3..4) != Some("-"));
    let status = |line: &'_ str| match line.strip_suffix(CLOSED) {
        Some(rest) => format!("{rest}{CLOSED}"),
        None => line[..3].to_owned(),
    };
    last_lines.map(status).collect::<Vec<_>>().join(" ")
}

/// A client that has been greeted and has said hello.
async fn greeted(bench: &Bench) -> End<DuplexStream> {
    let mut client = bench.dial(25);
    assert_eq!(statuses(&client.ask(HELLO).await), "220 250");
    client
}
