//! The keys of a scenario file. Their doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use atmostonce_links::table::{At, Command, Length, OneOrMore, Parsed, Tables, Word};
use atmostonce_model::{Check, Claim, PointGlob};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::hosts::HostPattern;
use crate::scenario::ClockChoice;

pub(super) type KindList = At<Vec<At<Word>>>;

/// An atmostonce scenario: the programs to run, and what surrounds them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "atmostonce scenario")]
pub(super) struct File {
    /// The version of this format: 1.
    #[expect(dead_code, reason = "it is checked before the other keys are read")]
    pub format: Option<u32>,
    /// The name in reports. By default, the file's.
    pub name: Option<String>,
    /// Runs before each trial, with the links but no points and no faults.
    pub setup: Option<Command>,
    /// The most faults in one plan. 0 runs only the cases.
    pub depth: Option<At<usize>>,
    /// The kinds of fault to try. `default` stands for the default kinds.
    pub faults: Option<KindList>,
    /// Globs over points. Faults are tried only at the points that match one.
    pub only: Option<At<OneOrMore<PointGlob>>>,
    /// Globs over points. No fault is tried at a point that matches one.
    pub skip: Option<OneOrMore<PointGlob>>,
    /// The longest that a trial may take, in real time. Setting it makes an overrun a finding.
    pub timeout: Option<Length>,
    /// How long a stall or an outage lasts.
    pub stall: Option<Length>,
    /// auto, skip or real.
    pub clock: Option<Parsed<ClockChoice>>,
    /// false if trials share something, and must run one at a time.
    pub parallel: Option<bool>,
    /// The time that services get after the last job. By default, until they have settled.
    pub linger: Option<Length>,
    /// Variables whose values no program may print.
    pub secrets: Option<Vec<At<String>>>,
    /// Hosts that get a stub with no points and no effects, such as those of telemetry.
    pub ignore: Option<OneOrMore<HostPattern>>,
    /// Hosts, sockets and folders that programs really reach, unseen.
    pub allow: Option<At<OneOrMore<HostPattern>>>,
    pub automatic: Option<Automatic>,
    pub job: Option<Tables<Job>>,
    pub service: Option<Tables<Service>>,
    pub files: Option<Tables<Files>>,
    pub effects: Option<At<Effects>>,
    pub claims: Option<At<Claims>>,
    pub checks: Option<Checks>,
    pub action: Option<Tables<Action>>,
    pub case: Option<Vec<Case>>,
    pub accept: Option<Vec<Accept>>,
}

/// What every link takes: how programs reach it, and what to try there.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Address {
    /// The variable that gets this link's URL.
    pub env: Option<At<String>>,
    /// The names that programs know it by: names or globs, each with an optional port.
    pub host: Option<OneOrMore<HostPattern>>,
    /// The kinds of fault to try on this link, in place of the scenario's.
    pub faults: Option<KindList>,
}

/// What holds for the links that stand in for the hosts that the scenario does not name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Automatic {
    /// A SQL file.
    pub schema: Option<At<String>>,
    /// A command that is run once for each database.
    pub migrate: Option<Command>,
    /// Operations that are safe to repeat and to lose.
    pub harmless: Option<Vec<String>>,
}

/// A program that runs to its end.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table of its own, as in [job.NAME]"
)]
pub(super) struct Job {
    /// A string runs in sh; an array runs as it is.
    pub command: Command,
    /// Runs after a crash, a cancel or a non-zero exit.
    pub recover: Option<Command>,
    /// The most runs in all, `recover` included. 3 by default.
    pub attempts: Option<NonZeroU32>,
    /// $TRIAL_DIR and the links' variables are expanded in the values.
    pub env: Option<Tables<Word>>,
    /// The folder that it runs in, from the scenario's. It may use $TRIAL_DIR.
    pub cwd: Option<Word>,
    /// The job whose end this one waits for.
    pub after: Option<At<String>>,
    /// The longest that one run may take, on the trial's clock.
    pub deadline: Option<Length>,
    /// The time between SIGTERM and SIGKILL. 5s by default.
    pub grace: Option<Length>,
    /// Try a second copy of the job at every point.
    pub overlap: Option<bool>,
    /// Try stopping the job for this long at every point, while `recover` runs.
    pub pause: Option<Length>,
    /// The HTTP servers that it starts are mocks: each is a link, judged as a stub would be.
    pub mocks: Option<bool>,
    /// Failing under a fault is a finding, unless that fault killed it.
    pub must_pass: Option<bool>,
}

/// A long-running program, started before the jobs and again whenever it ends.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table of its own, as in [service.NAME]"
)]
pub(super) struct Service {
    pub command: Command,
    /// $TRIAL_DIR and the links' variables are expanded in the values.
    pub env: Option<Tables<Word>>,
    /// The folder that it runs in, from the scenario's. It may use $TRIAL_DIR.
    pub cwd: Option<Word>,
    /// Exits 0 once the service is ready. By default, the port that a link leads to is open.
    pub ready: Option<Command>,
    /// The time between SIGTERM and SIGKILL. 5s by default.
    pub grace: Option<Length>,
}

/// A folder under which every change is a point.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table of its own, as in [files.NAME]"
)]
pub(super) struct Files {
    /// From the scenario's folder. It may use $TRIAL_DIR.
    pub path: At<String>,
    /// Changes that need no judging, such as "write out/log".
    pub harmless: Option<Vec<At<String>>>,
    /// The kinds of fault to try on this link, in place of the scenario's.
    pub faults: Option<KindList>,
}

/// One effect for each row or line.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Effects {
    pub sql: Option<String>,
    pub command: Option<Command>,
    /// The link that `sql` runs on, if there are several.
    pub db: Option<At<String>>,
    /// How often each of these effects, and of a script's, may happen. 1 by default.
    pub limit: Option<u32>,
}

/// What the program says of its effects.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Claims {
    /// Gives an effect's name and its state in each row.
    pub sql: Option<String>,
    /// Prints an effect's name, a tab and its state on each line.
    pub command: Option<Command>,
    /// The link that `sql` runs on, if there are several.
    pub db: Option<At<String>>,
    /// From the program's states to done, failed or unknown.
    pub map: Option<BTreeMap<String, Parsed<Claim>>>,
    /// The exit codes that claim done.
    pub done_exit: Option<Vec<u8>>,
    /// The exit codes that claim failed.
    pub failed_exit: Option<At<Vec<u8>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Checks {
    /// Every effect of the baseline must have happened at the end.
    pub at_least_once: Option<bool>,
    /// A job that had the whole reply to an effect must end up claiming it done.
    pub no_false_unknown: Option<bool>,
    /// Groups of effects of which all or none must happen.
    pub atomic: Option<Vec<At<Vec<String>>>>,
    /// Pairs of effects of which the second needs the first.
    pub before: Option<Vec<At<Vec<String>>>>,
    /// The most tries of one request in a row.
    pub max_attempts: Option<NonZeroU32>,
    /// Runs at the end, and must exit 0.
    pub command: Option<Command>,
    /// Checks to leave out.
    pub skip: Option<Vec<Parsed<Check>>>,
}

/// Something that the world does, tried before every point.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table of its own, as in [action.NAME]"
)]
pub(super) struct Action {
    pub command: Command,
}

/// A pinned plan, and what is expected at its end.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub name: String,
    pub faults: Option<Vec<At<String>>>,
    pub effects: Option<BTreeMap<String, u32>>,
    pub claims: Option<BTreeMap<String, Parsed<Claim>>>,
}

/// A known finding. It is reported, and does not fail the run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Accept {
    pub check: Parsed<Check>,
    pub reason: String,
    /// A glob that all the finding's plans, joined by "; ", must match.
    pub faults: Option<String>,
}
