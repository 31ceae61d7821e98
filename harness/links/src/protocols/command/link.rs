//! What all the runs of one command share during a trial, and how each gets to its point.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use atmostonce_model::{AssumedEffects, Capabilities, Capability, FaultKind, words};
use tokio::io::AsyncReadExt;

use super::arguments::Arguments;
use super::exchange::Run;
use super::pattern::Pattern;
use super::reply::Reply;
use super::request::Request;
use crate::program::message::{Channel, Ending, Wiring};
use crate::program::{Child, ProgramHandler};
use crate::routing::{Provider, Responder, Route, Routed, Source, StubReply, Template};
use crate::{Gate, carry, fingerprint};

const CAPABILITIES: Capabilities = Capabilities {
    assumed: Some(AssumedEffects {
        table: "command",
        requests: "run of a stubbed command",
        covers: |pattern, operation| words::starts_with(operation, pattern),
    }),
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Keys,
        Capability::PromptAnswers,
    ])
};

/// A real program that has failed has ended, so it cannot act later.
const NOT_FOR_A_REAL_PROGRAM: &[FaultKind] = &[FaultKind::InFlight, FaultKind::Late];

/// Input may be endless, as that of `yes` is.
const LONGEST_INPUT: u64 = 16 * 1024 * 1024;

/// A caller may leave the input open and never write to it.
const INPUT_SILENCE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone)]
pub(super) struct Config {
    /// Its name in points.
    pub program: String,
    /// The real program runs, where no route has a reply.
    pub runs: bool,
    pub routes: Vec<Route<Pattern, Reply>>,
    pub harmless: Vec<Pattern>,
}

/// Whether the route keeps its runs from the real program.
pub(super) fn answers(route: &Route<Pattern, Reply>) -> bool {
    !route.replies.is_empty() || route.lookup.is_some()
}

pub(super) struct Link {
    config: Config,
    provider: RefCell<Provider<Reply>>,
}

impl Link {
    pub fn new(config: Config) -> Link {
        Link {
            config,
            provider: RefCell::default(),
        }
    }

    fn route(&self, arguments: Arguments) -> Option<&Route<Pattern, Reply>> {
        let mut routes = self.config.routes.iter();
        routes.find(|route| route.request.captures(arguments).is_some())
    }

    fn is_stubbed(&self, arguments: Arguments) -> bool {
        !self.config.runs || self.route(arguments).is_some_and(answers)
    }

    /// A stub takes the input that is meant for it. What it shares with its caller, as in a shell's
    /// `while read` loop, it leaves alone, unless its route has a use for it.
    fn reads_input(&self, arguments: Arguments, child: &Child) -> bool {
        let needs_input = |route: &Route<_, Reply>| {
            let in_replies = route.replies.iter().flat_map(StubReply::fields);
            let mut fields = (route.templates().flat_map(Template::fields))
                .chain(in_replies.map(|(_, source, name)| (source, name)));
            fields.any(|(source, name)| source == Source::Body && !name.is_empty())
        };
        self.is_stubbed(arguments)
            && (child.invocation.has_own_input || self.route(arguments).is_some_and(needs_input))
    }
}

impl ProgramHandler for Link {
    async fn serve(&self, gate: &Gate, child: &Child<'_>) -> io::Result<()> {
        let config = &self.config;
        let arguments = Arguments {
            program: &config.program,
            words: &child.invocation.arguments,
        };
        // Such a run comes here only in case a route answers it.
        let is_aside = child.invocation.is_nested || gate.caller.process.is_none();
        if is_aside && !self.is_stubbed(arguments) {
            run_with_no_point(child).await;
            return Ok(());
        }
        let input = if self.reads_input(arguments, child) {
            read_input(gate, child).await?
        } else {
            Vec::new()
        };
        let request = Request::new(arguments, &input, gate);
        let routed = Routed::new(&request, &config.routes, &config.harmless, gate);
        let contents = request.contents();
        let responder = routed.responder(config.runs);
        let dir = child.invocation.dir.as_bytes();
        let mut operation = routed.operation(&CAPABILITIES, contents.hash, responder);
        // The same words do something else in another folder, so neither run is pruned.
        operation.shape = fingerprint(&[&contents.hash.to_le_bytes(), dir]);
        if responder == Responder::Upstream {
            operation.declines = NOT_FOR_A_REAL_PROGRAM;
        }
        let mut run = Run {
            child,
            provider: &self.provider,
            routed,
            contents,
            responder,
            held: None,
        };
        carry(gate, operation, &mut run).await.map(drop)
    }
}

async fn run_with_no_point(child: &Child<'_>) {
    child.run(Wiring::Direct).await;
    if let Some(ended) = child.ended().await {
        child.end(Ending::of(ended.status)).await;
    }
}

async fn read_input(gate: &Gate, child: &Child<'_>) -> io::Result<Vec<u8>> {
    let mut pipe = child.open(Channel::FromCaller).await?.take(LONGEST_INPUT);
    let mut input = Vec::new();
    loop {
        tokio::select! {
            biased;
            read = pipe.read_buf(&mut input) => if read? == 0 { break },
            () = gate.injector.control.rest(INPUT_SILENCE) => break,
        }
    }
    Ok(input)
}
