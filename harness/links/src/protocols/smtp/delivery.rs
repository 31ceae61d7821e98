//! What the routes make of a message, for each of its recipients, and the effects that it has once
//! it is accepted.

use std::cell::RefCell;
use std::collections::HashSet;

use atmostonce_model::{Assumption, Field};
use serde_json::Value;

use super::message::Message;
use super::pattern::{Pattern, general_address};
use super::reply::Reply;
use super::table::Config;
use crate::core::routing::{Contents, Fields, Inferred, Provider, Request, Routed, Scope, Source};
use crate::{Gate, Ticket};

const BODY_FIELDS: [&str; 5] = ["to", "from", "subject", "text", "html"];

/// One link in one trial. All its connections share it.
pub(super) struct Link {
    pub config: Config,
    provider: RefCell<Provider<String>>,
}

impl Link {
    pub fn new(config: Config) -> Link {
        let provider = RefCell::default();
        Link { config, provider }
    }

    /// What the recipient's route refuses it with.
    pub fn refusal(&self, recipient: &str) -> Option<Reply> {
        let mut routes = self.config.routes.iter();
        let index = routes.position(|route| route.request.matches(recipient))?;
        self.config.refusals.get(index)?.clone()
    }
}

/// A message as one of its recipients gets it.
#[derive(Clone, Copy)]
struct Mail<'a> {
    sender: &'a str,
    recipient: &'a str,
    message: &'a Message,
}

impl Request for Mail<'_> {
    type Pattern = Pattern;

    fn matches(&self, pattern: &Pattern) -> bool {
        pattern.matches(self.recipient)
    }

    fn name(&self, _: Option<&Pattern>) -> String {
        format!("DATA to {}", general_address(self.recipient))
    }

    fn fields<'a>(&'a self, _: &'a Pattern) -> impl Fields {
        *self
    }

    fn is_write(&self) -> bool {
        true
    }
}

impl Fields for Mail<'_> {
    fn get(&self, source: Source, name: &str) -> Option<Value> {
        let Message { text, html, .. } = self.message;
        let value = match (source, name) {
            (Source::Header, _) | (Source::Body, "subject") => self.message.header(name),
            (Source::Body, "to") => Some(self.recipient),
            (Source::Body, "from") => Some(self.sender),
            (Source::Body, "text") => text.as_deref(),
            (Source::Body, "html") => html.as_deref(),
            (Source::Body, "") => text.as_deref().or(html.as_deref()).or(Some("")),
            _ => None,
        };
        value.map(Value::from)
    }

    fn names(&self, source: Source) -> Result<Vec<String>, &'static str> {
        let headers = self.message.headers.iter().map(|(name, _)| name.as_str());
        let all: Vec<&str> = match source {
            Source::Header => headers.collect(),
            _ => BODY_FIELDS.into(),
        };
        let present = all.into_iter().filter(|it| self.get(source, it).is_some());
        Ok(present.map(str::to_owned).collect())
    }
}

/// A message that has been read, and not yet accepted.
pub(super) struct Delivery<'a> {
    link: &'a Link,
    /// One for each effect that it would have, with the recipient.
    calls: Vec<(Routed<'a, Pattern, String>, String)>,
    fields: Vec<Field>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        link: &'a Link,
        sender: &str,
        recipients: &[String],
        message: &Message,
        gate: &Gate,
    ) -> Delivery<'a> {
        let mut fields = message.fields();
        fields.push(Field::new("from", general_address(sender).as_bytes()));
        let mut seen = HashSet::new();
        let mut named = HashSet::new();
        let mut calls = Vec::new();
        for recipient in recipients.iter().filter(|it| seen.insert(*it)) {
            let mail = Mail {
                sender,
                recipient,
                message,
            };
            let call = route(&mail, &link.config, gate);
            // A name that leaves the recipient out stands for the whole message.
            if !matches!(&call.effect, Ok(Some(name)) if !named.insert(name.clone())) {
                calls.push((call, recipient.clone()));
            }
        }
        Delivery {
            link,
            calls,
            fields,
        }
    }

    pub fn point_name(&self) -> String {
        match self.calls.iter().find_map(|(call, _)| call.point.as_ref()) {
            Some(point) => format!("DATA {point}"),
            None => "DATA".to_owned(),
        }
    }

    pub fn is_write(&self) -> bool {
        self.calls.iter().any(|(call, _)| call.write)
    }

    /// The same for the same mail to the same recipients.
    pub fn content(&self) -> u64 {
        let each = self.calls.iter().map(|(_, to)| self.contents(to).hash);
        each.fold(0, u64::wrapping_add)
    }

    /// Takes the message as a stub.
    pub fn answer(&self, ticket: &Ticket) -> Reply {
        let mut effects = self.calls.iter().map(|(call, _)| &call.effect);
        if let Some(missing) = effects.find_map(|effect| effect.as_ref().err()) {
            return Reply::new(554, &format!("5.6.0 {missing}"));
        }
        let mut provider = self.link.provider.borrow_mut();
        let mut text = None;
        for (call, recipient) in &self.calls {
            let answer = provider.answer(call, self.contents(recipient), ticket);
            text = text.or(answer.ok().filter(|text| !text.is_empty()));
        }
        let usual = || format!("2.0.0 OK: queued as {:016X}", self.content());
        Reply::new(250, &text.unwrap_or_else(usual))
    }

    /// Counts the effects of a message that an upstream has taken.
    pub fn accepted(&self, ticket: &Ticket) {
        let mut provider = self.link.provider.borrow_mut();
        for (call, recipient) in &self.calls {
            provider.accepted(call, self.contents(recipient), ticket);
        }
    }

    fn contents(&self, recipient: &str) -> Contents {
        let mut fields = self.fields.clone();
        fields.push(Field::new("to", recipient.as_bytes()));
        let hash = Field::digest(&fields);
        let assumption = Assumption {
            content: hash,
            fields: fields.clone(),
            certain: true,
        };
        Contents {
            hash,
            fields,
            address: 0,
            inferred: Some(Inferred::Each(assumption)),
        }
    }
}

/// Mail is never a read. So where no route names an effect, it has its usual one.
fn route<'a>(mail: &Mail, config: &'a Config, gate: &Gate) -> Routed<'a, Pattern, String> {
    let mut call = Routed::new(mail, &config.routes, &config.harmless, gate);
    call.has_usual_effect = true;
    // A mailbox drops what it takes for a repeat, and knows nothing of other mailboxes.
    if let Some(key) = &mut call.key {
        key.scope = Scope::Queue(mail.recipient.to_owned());
    }
    call
}
