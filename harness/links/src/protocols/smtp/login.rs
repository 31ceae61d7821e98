//! The steps of AUTH. The link takes any login, and has its credentials kept out of reports.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::reply::Reply;
use crate::Gate;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mechanism {
    Plain,
    Login,
    CramMd5,
    /// XOAUTH2 and OAUTHBEARER.
    Bearer,
    Other,
}

pub(super) struct Login {
    mechanism: Mechanism,
    responses: usize,
    /// Why the last response cannot be taken.
    complaint: Option<&'static str>,
}

impl Login {
    /// `argument` is what follows AUTH: a mechanism, and perhaps a first response.
    pub fn begin(argument: &str, gate: &Gate) -> Login {
        let (name, first) = argument.split_once(' ').unwrap_or((argument, ""));
        let mechanism = match name.to_ascii_uppercase().as_str() {
            "PLAIN" => Mechanism::Plain,
            "LOGIN" => Mechanism::Login,
            "CRAM-MD5" => Mechanism::CramMd5,
            "XOAUTH2" | "OAUTHBEARER" => Mechanism::Bearer,
            _ => Mechanism::Other,
        };
        let mut login = Login {
            mechanism,
            responses: 0,
            complaint: None,
        };
        if !first.is_empty() {
            login.hear(first.as_bytes(), gate);
        }
        login
    }

    /// Takes one response of the client's.
    pub fn hear(&mut self, line: &[u8], gate: &Gate) {
        let encoded = String::from_utf8_lossy(line.trim_ascii());
        self.responses += 1;
        if encoded == "*" {
            self.complaint = Some("5.7.0 The login was cancelled");
            return;
        }
        let mut redactor = gate.injector.redactor.borrow_mut();
        let is_user = self.mechanism == Mechanism::Login && self.responses == 1;
        if !is_user {
            // A client's log shows this, also of a password that is too plain to hide elsewhere.
            redactor.overhear("password", &encoded);
        }
        let Ok(response) = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) else {
            self.complaint = Some("5.5.2 That is not base 64");
            return;
        };
        let response = String::from_utf8_lossy(&response);
        let (user, secret) = match self.mechanism {
            Mechanism::Login if is_user => (Some(&*response), None),
            Mechanism::Login => (None, Some(&*response)),
            Mechanism::Plain => (response.split('\0').nth(1), response.split('\0').nth(2)),
            Mechanism::CramMd5 => response.rsplit_once(' ').unzip(),
            Mechanism::Bearer => {
                let mut pairs = response.split('\x01');
                (None, pairs.find_map(|pair| pair.strip_prefix("auth=")))
            }
            Mechanism::Other => (None, None),
        };
        // Some providers take their key as the user. An address is public.
        if let Some(user) = user.filter(|user| !user.contains('@')) {
            redactor.overhear("key", user);
        }
        if let Some(secret) = secret {
            redactor.overhear("password", secret);
        }
    }

    /// What a server that takes any login says next.
    pub fn next_reply(&self) -> Reply {
        let challenge = |text: &str| {
            let encoded = base64::engine::general_purpose::STANDARD.encode(text);
            Reply::new(334, &encoded)
        };
        match (self.complaint, self.mechanism, self.responses) {
            (_, Mechanism::Other, _) => Reply::new(504, "5.5.4 That mechanism is not offered"),
            (Some(complaint), ..) => Reply::new(501, complaint),
            (None, Mechanism::Login, 0) => challenge("Username:"),
            (None, Mechanism::Login, 1) => challenge("Password:"),
            (None, Mechanism::CramMd5, 0) => challenge("<1.1@atmostonce>"),
            (None, _, 0) => challenge(""),
            (None, ..) => Reply::new(235, "2.7.0 Accepted"),
        }
    }
}
