//! TLS from a connection's first byte, on a link whose server may speak first. Its client may then
//! be silent, so the link's handler decides how long to listen, and the front leaves TLS to it.

use std::time::Duration;

use crate::core::gate::Gate;
use crate::core::recognition::Match;
use crate::core::rewound::Rewound;
use crate::core::tls::{Acceptor, Authority};
use crate::{Dialled, Stream};

/// Ends once a client that begins with TLS would have begun.
pub(crate) async fn grace(gate: &Gate) {
    const GRACE: Duration = Duration::from_millis(25);
    const EVEN_IF_BUSY: Duration = Duration::from_millis(500);
    let control = &gate.injector.control;
    tokio::select! {
        biased;
        () = control.rest(GRACE) => {}
        () = control.sleep(EVEN_IF_BUSY) => {}
    }
}

/// Whether these bytes start a record of TLS with a ClientHello in it.
fn is_client_hello(bytes: &[u8]) -> Match {
    match bytes {
        [0x16, 3, 0..=4, _, _, 1, ..] => Match::Yes,
        [] | [0x16] | [0x16, 3] | [0x16, 3, 0..=4] => Match::Perhaps,
        [0x16, 3, 0..=4, _] | [0x16, 3, 0..=4, _, _] => Match::Perhaps,
        _ => Match::No,
    }
}

/// Whether the client has begun a handshake by the time that `patience` ends. No byte is used up.
pub(crate) async fn begins(
    client: &mut Rewound,
    gate: &Gate,
    patience: impl Future<Output = ()>,
) -> bool {
    if client.ahead.is_empty() {
        tokio::select! {
            biased;
            _ = client.read_ahead() => {}
            () = patience => return false,
        }
    }
    let listen = async {
        while is_client_hello(&client.ahead) == Match::Perhaps && client.read_ahead().await {}
    };
    tokio::select! {
        biased;
        () = listen => {}
        () = grace(gate) => {}
    }
    is_client_hello(&client.ahead) == Match::Yes
}

/// What is inside TLS. `None` if the client left, or if the handshake failed and the trial with it.
pub(crate) async fn accept(
    client: Rewound,
    gate: &Gate,
    authority: &Authority,
    dialled: &Dialled,
) -> Option<Box<dyn Stream>> {
    let acceptor = Acceptor {
        authority,
        gate,
        host: &dialled.host,
        alpn: &[],
    };
    let accepted = acceptor.accept(client).await;
    let secured = accepted.inspect_err(|error| gate.refuse(&error.to_string()));
    Some(secured.ok()??.client)
}
