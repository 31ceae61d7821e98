//! What stands between an accepted connection and a protocol's handler. It takes off the layers
//! that a client puts around its protocol, and says what is inside, with no byte of that used up.
//!
//! ```text
//! connection ─▶ TLS? ─▶ a proxy's protocol? ─▶ the first bytes ─▶ Found::Client
//!                              └─▶ Found::Proxy: the host behind it is routed anew
//! ```

mod forwarded;
mod greeting;
pub(crate) mod implicit_tls;
mod proxy;
mod socks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::greeting::{GREETING_DUE, Greeted};
pub use self::proxy::Proxy;
use super::dialled::Dialled;
use super::gate::{Gate, SILENCE};
use super::protocol::{About, Registry};
use super::recognition::{Greeting, Match, Opening};
use super::rewound::Rewound;
use super::stream::Stream;
use super::tls::{Acceptor, Authority, TlsError};

/// A record of the handshake, in any version.
const TLS: &[u8] = &[0x16, 0x03];
/// A client that leaves sooner, with nothing said, only wanted to know whether the port is open.
const LONGEST_PROBE: Duration = Duration::from_secs(1);
/// No protocol needs more than this to be recognised.
const MOST_AHEAD: usize = 64 * 1024;

pub struct Front<'a> {
    pub gate: &'a Gate,
    pub authority: &'a Authority,
    pub dialled: &'a Dialled,
    pub expected: Expected<'a>,
}

#[derive(Clone, Copy)]
pub enum Expected<'a> {
    /// The link's table names its protocol, whose handler is left to explain a foreign client.
    Declared(About),
    Any(&'a Registry),
    /// The same, and what a client of any other protocol sends is thrown away.
    AnyOrNone(&'a Registry),
}

pub enum Found {
    /// The client left, and asked for nothing.
    Nothing,
    Proxy(Proxy),
    Client {
        about: About,
        client: Box<dyn Stream>,
        is_secured: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum FrontError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("a client of {dialled} speaks an unknown protocol")]
    Unknown { dialled: Dialled },
    #[error("a client of {dialled} says nothing: it waits for the greeting of an unknown protocol")]
    Silent { dialled: Dialled },
}

/// What the next bytes are the start of.
#[derive(Clone, Copy)]
enum Layer {
    Tls,
    Socks,
    HttpProxy,
    Protocol(About),
    /// The same, after a greeting that the front has sent.
    Greeted(About),
}

/// What the handshake told.
struct Handshake {
    has_agreed: bool,
}

impl Front<'_> {
    pub async fn open(&self, client: Box<dyn Stream>) -> Result<Found, FrontError> {
        let opening = self.likely().map(|about| about.recognition.opening);
        let mut client = Rewound::new(client, &[]);
        let mut handshake: Option<Handshake> = None;
        loop {
            let layer = match opening {
                Some(Opening::Server | Opening::Greeting(_) | Opening::Unknown) => {
                    self.likely().map(Layer::Protocol)
                }
                _ => match self.next_layer(&mut client, handshake.as_ref()).await {
                    Err(_) if matches!(self.expected, Expected::AnyOrNone(_)) => {
                        sink(Box::new(client)).await;
                        return Ok(Found::Nothing);
                    }
                    layer => layer?,
                },
            };
            let is_secured = handshake.is_some();
            let found = |about, client| Found::Client {
                about,
                client,
                is_secured,
            };
            let proxy = match layer {
                None => return Ok(Found::Nothing),
                Some(Layer::Protocol(about)) => return Ok(found(about, Box::new(client))),
                Some(Layer::Greeted(about)) => return Ok(found(about, Greeted::boxed(client))),
                Some(Layer::Socks) => Proxy::socks(client).await,
                Some(Layer::HttpProxy) => Proxy::http(client).await,
                Some(Layer::Tls) => {
                    let alpn = self.alpn();
                    let acceptor = Acceptor {
                        authority: self.authority,
                        gate: self.gate,
                        host: &self.dialled.host,
                        alpn: &alpn,
                    };
                    let Some(secured) = acceptor.accept(client).await? else {
                        return Ok(Found::Nothing);
                    };
                    client = Rewound::new(secured.client, &[]);
                    handshake = Some(Handshake {
                        has_agreed: secured.has_agreed,
                    });
                    continue;
                }
            };
            return match proxy {
                Ok(proxy) => Ok(Found::Proxy(proxy)),
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    Err(self.unknown())
                }
                Err(_) => Ok(Found::Nothing),
            };
        }
    }

    fn candidates(&self) -> Vec<About> {
        match self.expected {
            Expected::Declared(about) => vec![about],
            Expected::Any(registry) | Expected::AnyOrNone(registry) => {
                registry.0.iter().map(|known| known.about()).collect()
            }
        }
    }

    fn declared(&self) -> Option<About> {
        match self.expected {
            Expected::Declared(about) => Some(about),
            Expected::Any(_) | Expected::AnyOrNone(_) => None,
        }
    }

    /// The protocol to assume before the client has spoken.
    fn likely(&self) -> Option<About> {
        let is_usual = |about: &About| about.recognition.ports.contains(&self.dialled.port);
        self.declared()
            .or_else(|| self.candidates().into_iter().find(is_usual))
    }

    fn alpn(&self) -> Vec<&'static str> {
        let candidates = self.candidates().into_iter();
        let names = candidates.flat_map(|about| about.recognition.alpn);
        names.copied().collect()
    }

    /// `None` if there is nothing to serve.
    async fn next_layer(
        &self,
        client: &mut Rewound,
        handshake: Option<&Handshake>,
    ) -> Result<Option<Layer>, FrontError> {
        let heard = tokio::select! {
            biased;
            heard = self.hear(client, handshake) => Ok(heard?),
            due = self.greeting_due(handshake) => Err(due),
        };
        match heard {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err((about, greeting)) => {
                let greeted = self.greet(greeting, client).await;
                return greeted.map(|()| Some(Layer::Greeted(about)));
            }
        }
        loop {
            let (confidence, layer) = self.best_match(&client.ahead, handshake.is_some());
            if confidence == Match::Yes {
                return Ok(Some(layer));
            }
            let may_tell = confidence == Match::Perhaps && client.ahead.len() < MOST_AHEAD;
            if !may_tell || self.read_in_time(client).await != Some(true) {
                let declared = self.declared().ok_or_else(|| self.unknown())?;
                return Ok(Some(Layer::Protocol(declared)));
            }
        }
    }

    /// Whether it is known that the client is not waiting for a greeting.
    fn speaks_first(&self, handshake: Option<&Handshake>) -> bool {
        self.likely().is_some() || handshake.is_some_and(|handshake| handshake.has_agreed)
    }

    /// Ends once a client that is still silent is best offered this protocol's greeting.
    async fn greeting_due(&self, handshake: Option<&Handshake>) -> (About, &'static Greeting) {
        let greeter = |about: About| match about.recognition.opening {
            Opening::Greeting(greeting) => Some((about, greeting)),
            _ => None,
        };
        let greeter = self.candidates().into_iter().find_map(greeter);
        let Some((about, greeting)) = greeter.filter(|_| !self.speaks_first(handshake)) else {
            return std::future::pending().await;
        };
        let host = &self.dialled.host;
        let patience = match self.expected {
            _ if greeting.hosts.iter().any(|word| host.contains(word)) => LONGEST_PROBE,
            // An ignored host's client may be silent for as long as it likes.
            Expected::AnyOrNone(_) => SILENCE - LONGEST_PROBE,
            _ => GREETING_DUE,
        };
        self.gate.injector.control.sleep(patience).await;
        (about, greeting)
    }

    async fn greet(&self, greeting: &Greeting, client: &mut Rewound) -> Result<(), FrontError> {
        let is_answered = tokio::select! {
            biased;
            is_answered = greeting::is_answered(greeting, client) => is_answered,
            () = self.gate.injector.control.sleep(SILENCE) => false,
        };
        let dialled = self.dialled.clone();
        is_answered
            .then_some(())
            .ok_or(FrontError::Silent { dialled })
    }

    fn best_match(&self, bytes: &[u8], is_secured: bool) -> (Match, Layer) {
        let mut matches = Vec::new();
        if !is_secured {
            matches.push((Match::prefix(bytes, TLS), Layer::Tls));
        }
        for about in self.candidates() {
            let as_proxy = match about.recognition.proxies {
                true => forwarded::recognise(bytes),
                false => Match::No,
            };
            // What is said to a proxy also reads as the protocol itself.
            matches.push(match as_proxy {
                Match::No if self.declared().is_some() => (Match::No, Layer::Protocol(about)),
                Match::No => (
                    (about.recognition.first_bytes)(bytes),
                    Layer::Protocol(about),
                ),
                confidence => (confidence, Layer::HttpProxy),
            });
        }
        if self.declared().is_none() {
            matches.push((socks::recognise(bytes), Layer::Socks));
        }
        let best = matches
            .into_iter()
            .max_by_key(|(confidence, _)| *confidence);
        best.unwrap_or((Match::No, Layer::Tls))
    }

    /// Waits for a layer's first byte, and says whether it came.
    async fn hear(
        &self,
        client: &mut Rewound,
        handshake: Option<&Handshake>,
    ) -> Result<bool, FrontError> {
        let control = &self.gate.injector.control;
        let began = control.now();
        let speaks_first = self.speaks_first(handshake);
        let heard = match (self.declared(), speaks_first) {
            (None, true) => Some(client.read_ahead().await),
            _ => self.read_in_time(client).await,
        };
        match (heard, self.declared()) {
            (Some(true), _) => Ok(true),
            (None, Some(about)) => {
                self.gate.note_silence(about.title);
                let may_yet_speak = matches!(about.recognition.opening, Opening::ClientWhenReady);
                Ok(may_yet_speak && client.read_ahead().await)
            }
            _ if !speaks_first && control.now() - began >= LONGEST_PROBE => {
                let dialled = self.dialled.clone();
                Err(FrontError::Silent { dialled })
            }
            _ => {
                if handshake.is_some() {
                    self.gate.hint(
                        "left right after the TLS handshake, as one that pins a certificate does",
                    );
                }
                Ok(false)
            }
        }
    }

    /// Whether more came or the stream ended. `None` if neither happened in time.
    async fn read_in_time(&self, client: &mut Rewound) -> Option<bool> {
        tokio::select! {
            biased;
            is_open = client.read_ahead() => Some(is_open),
            () = self.gate.injector.control.sleep(SILENCE) => None,
        }
    }

    fn unknown(&self) -> FrontError {
        let dialled = self.dialled.clone();
        FrontError::Unknown { dialled }
    }
}

/// Takes all that a client sends, and says nothing.
pub async fn sink(mut client: Box<dyn Stream>) {
    // However it ends, the client has gone.
    let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
}
