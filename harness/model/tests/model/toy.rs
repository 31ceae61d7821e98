//! Builds traces step by step, and makes worlds of functions.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use atmostonce_model::*;

/// A trace in the making, under a plan.
pub struct Tape {
    pub trace: Trace,
    plan: Plan,
    pub process: String,
    pub named: bool,
    pub link: &'static str,
    pub capabilities: &'static Capabilities,
    occurrences: BTreeMap<(String, String), u32>,
}

impl Tape {
    pub fn new() -> Tape {
        Tape::under(&Plan::default())
    }

    pub fn under(plan: &Plan) -> Tape {
        Tape {
            trace: Trace::default(),
            plan: plan.clone(),
            process: String::new(),
            named: false,
            link: "api",
            capabilities: &crate::links::HTTP,
            occurrences: BTreeMap::new(),
        }
    }

    pub fn on(&mut self, capabilities: &'static Capabilities) -> &mut Tape {
        self.capabilities = capabilities;
        self
    }

    /// Points have their process in their names from here on.
    pub fn named(&mut self) -> &mut Tape {
        self.named = true;
        self
    }

    pub fn add(&mut self, event: Event) -> &mut Tape {
        self.add_all([event])
    }

    pub fn add_all(&mut self, events: impl IntoIterator<Item = Event>) -> &mut Tape {
        self.trace.events.extend(events);
        self
    }

    pub fn time_out(&mut self, seconds: u64, set_by_user: bool) -> &mut Tape {
        self.add(timed_out(seconds, set_by_user))
    }

    /// The job tries `GET /x` with this content while the link is down.
    pub fn refused(&mut self, content: u64) -> &mut Tape {
        self.add(Event::Refused {
            process: "job".into(),
            link: "api".into(),
            operation: "GET /x".into(),
            content,
        })
    }

    pub fn start(&mut self, process: &str, role: Role) -> &mut Tape {
        self.process = process.to_owned();
        self.add(Event::Started {
            process: process.to_owned(),
            role,
        })
    }

    pub fn job(&mut self) -> &mut Tape {
        self.start("job", Role::Job)
    }

    pub fn recover(&mut self) -> &mut Tape {
        self.start("job", Role::Recovery)
    }

    pub fn end(&mut self, code: i32, cause: Cause) -> &mut Tape {
        self.end_as(Role::Job, Exit::Code(code), cause)
    }

    pub fn end_as(&mut self, role: Role, exit: Exit, cause: Cause) -> &mut Tape {
        self.add(Event::Ended {
            process: self.process.clone(),
            role,
            exit,
            cause,
        })
    }

    pub fn exit(&mut self, code: i32) -> &mut Tape {
        self.end(code, Cause::Itself)
    }

    /// Reaches a point of the link. A GET is a read.
    pub fn call(&mut self, operation: &str) -> &mut Tape {
        self.send(operation, 0)
    }

    pub fn repeat(&mut self, times: usize, operation: &str) -> &mut Tape {
        (0..times).fold(self, |tape, _| tape.call(operation))
    }

    /// POSTs with these bodies, which are assumed to be effects.
    pub fn posts(&mut self, bodies: &[u64]) -> &mut Tape {
        for body in bodies {
            self.send("POST /x", *body).assumed(&[]);
        }
        self
    }

    /// Like `call`, for a request with this content.
    pub fn send(&mut self, operation: &str, content: u64) -> &mut Tape {
        let key = (self.process.clone(), operation.to_owned());
        let occurrence = self.occurrences.entry(key).or_default();
        *occurrence += 1;
        let process = self.named.then(|| self.process.clone());
        let point = Point {
            process,
            link: self.link.into(),
            operation: operation.into(),
            occurrence: *occurrence,
        };
        let fault = self.plan.faults().find(|fault| fault.at == point);
        let visit = Visit {
            process: self.process.clone(),
            fired: Vec::from_iter(fault.cloned()),
            point,
            capabilities: self.capabilities,
            write: !operation.starts_with("GET"),
            footprint: Footprint::Lasting,
            sent_with: None,
            declines: &[],
            shape: content,
            values: Vec::new(),
            content,
            key: None,
            unjudged: Vec::new(),
            remnant: false,
            also_hit: None,
            answer: None,
        };
        self.add(Event::Reached(Box::new(visit)))
    }

    pub fn last_visit(&mut self) -> &mut Visit {
        let visit = self.trace.events.iter_mut().rev().find_map(|it| match it {
            Event::Reached(visit) => Some(visit),
            _ => None,
        });
        visit.unwrap()
    }

    /// The server answered the last call like this.
    pub fn answer(&mut self, text: &str, success: bool) -> &mut Tape {
        let text = text.into();
        self.last_visit().answer = Some(Answer { text, success });
        self
    }

    /// The fault that fired at the last point.
    pub fn fault(&mut self) -> Option<FaultKind> {
        self.last_visit().kinds().next().cloned()
    }

    pub fn counted(&mut self, name: &str, counting: Counting) -> &mut Tape {
        let (visit, _) = self.trace.visits().next_back().unwrap();
        self.add(Event::Effect(Effect {
            name: name.into(),
            visit,
            counting,
        }))
    }

    /// The last call is taken for an effect, and has these fields.
    pub fn assumed(&mut self, fields: &[(&str, &str)]) -> &mut Tape {
        let Visit { point, content, .. } = self.last_visit().clone();
        let field = |(name, value): &(&str, &str)| Field::lasting(name, value.as_bytes());
        let assumption = Assumption {
            content,
            fields: fields.iter().filter_map(field).collect(),
            certain: false,
        };
        self.counted(&point.operation, Counting::Assumed(assumption))
    }

    /// The last call has this effect.
    pub fn effect(&mut self, name: &str) -> &mut Tape {
        let route = None;
        self.counted(name, Counting::Named { limit: 1, route })
    }

    /// A call with an effect of that name.
    pub fn cause(&mut self, name: &str) -> &mut Tape {
        self.call(&format!("POST /{name}")).effect(name)
    }

    pub fn observe(&mut self, claims: &[(&str, Claim)], effects: &[(&str, u32)]) -> &mut Tape {
        let observation = Observation {
            contents: Vec::new(),
            since: self.trace.events.len(),
            claims: by_name(claims),
            effects: by_name(effects),
        };
        // No process has started yet.
        if self.process.is_empty() {
            return self.add(Event::Seeded(observation));
        }
        self.add(Event::Observed(observation))
    }

    pub fn claims(&mut self, claims: &[(&str, Claim)]) -> &mut Tape {
        self.observe(claims, &[])
    }

    pub fn rows(&mut self, effects: &[(&str, u32)]) -> &mut Tape {
        self.observe(&[], effects)
    }

    pub fn succeed(&mut self) -> Trace {
        self.exit(0).done()
    }

    pub fn done(&mut self) -> Trace {
        self.trace.clone()
    }
}

pub fn by_name<T: Copy>(pairs: &[(&str, T)]) -> BTreeMap<String, T> {
    BTreeMap::from_iter(pairs.iter().map(|(name, it)| (name.to_string(), *it)))
}

pub fn timed_out(seconds: u64, set_by_user: bool) -> Event {
    let after = Duration::from_secs(seconds);
    Event::TimedOut { after, set_by_user }
}

pub fn case(faults: &str, effects: &[(&str, u32)]) -> Case {
    Case {
        name: faults.into(),
        plan: plan(faults),
        effects: by_name(effects),
        claims: BTreeMap::new(),
    }
}

pub fn rules() -> Rules {
    Rules::default().with(|it| it.jobs = vec!["job".into()])
}

pub fn plan(text: &str) -> Plan {
    let faults = text.split_terminator("; ");
    faults.map(|fault| fault.parse().unwrap()).collect()
}

/// Runs a function for each plan, last plan first, until its fuel is gone.
pub struct Toy<F> {
    pub program: F,
    pub fuel: usize,
}

impl<F: FnMut(&Plan) -> Trace> World for Toy<F> {
    fn run(
        &mut self,
        plans: &[Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        assert!(!plans.is_empty(), "a wave has no plans");
        for (index, plan) in plans.iter().enumerate().rev() {
            let Some(fuel) = self.fuel.checked_sub(1) else {
                return Some(Stop::Budget);
            };
            self.fuel = fuel;
            if done(index, (self.program)(plan)).is_break() {
                break;
            }
        }
        None
    }
}

pub fn run_with(
    fuel: usize,
    mut program: impl FnMut(&Plan) -> Trace,
    settings: &Settings,
) -> Outcome {
    let traces = [program(&Plan::default()), program(&Plan::default())];
    match Baseline::learn(traces, &settings.rules) {
        Ok(baseline) => explore(&mut Toy { program, fuel }, &baseline, settings),
        Err(problem) => Outcome::of_problem(settings, *problem),
    }
}

pub fn run(program: impl FnMut(&Plan) -> Trace, settings: &Settings) -> Outcome {
    let outcome = run_with(2000, program, settings);
    assert_ne!(outcome.stop, Some(Stop::Budget), "the search does not end");
    outcome
}

pub fn settings(depth: usize, kinds: &[FaultKind]) -> Settings {
    Settings {
        depth,
        kinds: kinds.to_vec(),
        ..Settings::new("toy", rules())
    }
}

/// The settings that run this plan alone.
pub fn pinning(faults: &str) -> Settings {
    settings(1, &[]).with(|it| it.search = Search::Pinned(plan(faults)))
}

pub fn accept(check: Check, faults: Option<&str>) -> Vec<Accept> {
    vec![Accept {
        check,
        reason: "known".into(),
        faults: faults.map(str::to_owned),
    }]
}

/// Charges, and tries again after any fault, up to three times in all.
pub fn blind_retry(plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    for _ in 0..3 {
        let fault = tape.call("POST /charge").fault();
        if let None | Some(FaultKind::DropReply | FaultKind::StatusAfter(_)) = fault {
            tape.effect("charge");
        }
        if fault.is_none() {
            return tape.succeed();
        }
    }
    tape.exit(1).done()
}

pub fn job() -> Tape {
    job_under(&Plan::default())
}

pub fn job_under(plan: &Plan) -> Tape {
    let mut tape = Tape::under(plan);
    tape.job();
    tape
}

pub fn posts(bodies: &[u64]) -> Tape {
    let mut tape = job();
    tape.posts(bodies);
    tape
}

/// Whether each finding is confirmed.
pub fn confirmations(outcome: &Outcome) -> Vec<bool> {
    outcome.findings().iter().map(Finding::confirmed).collect()
}

/// The plans that were tried, but for the baseline's.
pub fn texts(outcome: &Outcome) -> Vec<String> {
    let trials = outcome.trials.iter().skip(1);
    trials.map(|trial| trial.plan.to_string()).collect()
}

/// A service polls `polls` times before the job's write and as often after it.
pub fn beside_a_service(polls: usize, plan: &Plan) -> Trace {
    let mut tape = Tape::under(plan);
    tape.named = true;
    let poll = |tape: &mut Tape| {
        tape.process = "relay".into();
        tape.repeat(polls, "GET /queue").process = "job".into();
    };
    poll(tape.start("relay", Role::Service));
    poll(tape.job().cause("order"));
    tape.call("GET /order").succeed()
}

/// The rules of a job whose exit code 7 claims `failed`.
pub fn seven_fails() -> Rules {
    rules().with(|it| it.failed_exit = vec![7])
}

/// The baseline of a program that does just this, both times.
pub fn learn(trace: &Trace, rules: &Rules) -> Baseline {
    Baseline::learn([trace.clone(), trace.clone()], rules).unwrap()
}

pub fn judge(trace: &Trace, baseline: &Baseline, rules: &Rules) -> Trial {
    Trial::judge(&Plan::default(), trace, baseline, rules)
}

pub fn checks(trial: &Trial) -> Vec<Check> {
    trial.violations.iter().map(|each| each.check).collect()
}

pub trait With: Sized {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}

impl With for Rules {}
impl With for Settings {}
