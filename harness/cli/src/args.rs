//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use atmostonce_links::protocols::script::Phase;
use atmostonce_live::DbChoice;
use atmostonce_model::{Claim, PointGlob, Shard, Unreadable, words};
use atmostonce_scenario::{ClockChoice, HostPattern, OneLine};
use clap::{Args, Parser, Subcommand};

use crate::link_flags::LinkFlags;

const AFTER_HELP: &str = "\
Start with:
  atmostonce run -- python charge.py

Exit codes:
  0  every check held in every trial
  1  a finding, a case that did not match, or an accept that is no longer needed
  2  bad usage or scenario, a missing dependency, or a baseline that proves nothing
  3  inconclusive: time ran out, or a fault never fired";

const AFTER_AUDIT_HELP: &str = "\
Exit codes:
  0  every guard was caught, or is an accepted survivor
  1  a guard survived, an acceptance is stale, or the threshold is not met
  2  a guard is invalid, the unchanged copy does not hold, or bad usage
  3  a guard timed out or was left undecided";

pub const DEFAULT_OUT: &str = "reports/latest";

/// Tries every fault at every point of a program, and checks that each effect happens at most once
/// and that an unknown stays unknown.
#[derive(Parser)]
#[command(name = "atmostonce", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log what the harness does, to standard error. Give it twice for more
    #[arg(long, short, global = true, action = clap::ArgAction::Count, help_heading = "Output")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Explore scenario files, or one command
    #[command(after_help = AFTER_HELP)]
    Run(RunArgs),
    /// Run one saved trial, and show its timeline and output
    Replay(ReplayArgs),
    /// List the baseline's points and effects, and the number of trials that `run` would make
    Points(RunArgs),
    /// Check that the scenarios notice when a guard is taken out
    #[command(after_help = AFTER_AUDIT_HELP)]
    Audit(AuditArgs),
    /// Join the reports of shards
    Merge(MergeArgs),
    /// Run a command once in the sandbox, and write a commented scenario from what it did
    Init(InitArgs),
    /// Run a command once against its real HTTP servers, and write a scenario that plays them back
    Record(InitArgs),
    /// Say what this machine can run, and how to get the rest
    Doctor,
    /// In a script under test: cause an effect. Exits 1 if a fault drops it
    Effect {
        #[arg(required = true)]
        name: Vec<String>,
    },
    /// In a script under test: mark a point where faults are tried. Exits 1 if a fault drops it
    Point {
        #[arg(required = true)]
        name: Vec<String>,
    },
    /// In a script under test: say what became of an effect
    Claim {
        name: String,
        /// done, failed or unknown
        state: Claim,
    },
    /// In a test: say which part begins. Only the test itself meets faults
    Phase {
        /// setup, test or teardown
        phase: Phase,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of scenario files
    Schema,
}

#[derive(Args)]
pub struct RunArgs {
    /// Scenario files, or folders to search for them. Before a command, one file that has no job
    /// [default: scenarios]
    #[arg(value_name = "FILE or DIR")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub one_line: OneLineArgs,
    #[command(flatten)]
    pub search: SearchArgs,
    #[command(flatten)]
    pub trial: TrialArgs,
    /// The folder for reports and replay files
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT, help_heading = "Output")]
    pub out: PathBuf,
}

#[derive(Args)]
#[command(next_help_heading = "A scenario in one line")]
pub struct OneLineArgs {
    #[command(flatten)]
    links: LinkFlags,
    /// Run the command again after a crash, a cancel or a non-zero exit
    #[arg(long)]
    rerun: bool,
    /// Take the HTTP servers that the command starts for mocks, and make each a link
    #[arg(long)]
    mocks: bool,
    /// Make it a finding if the command fails under a fault
    #[arg(long)]
    must_pass: bool,
    /// An operation that is safe to repeat, such as "POST /oauth/token"
    #[arg(long, value_name = "OPERATION")]
    harmless: Vec<String>,
    /// A SQL file that makes the database's tables
    #[arg(long, value_name = "FILE")]
    schema: Option<String>,
    /// A command that makes the database's tables
    #[arg(long, value_name = "COMMAND")]
    migrate: Option<String>,
    /// Answer this host with a stub that has no points and no effects, as for telemetry
    #[arg(long, value_name = "HOST")]
    pub ignore: Vec<HostPattern>,
    /// Let programs really reach this host, socket or folder, unseen
    #[arg(long, value_name = "HOST[:PORT] or PATH")]
    pub allow: Vec<HostPattern>,
    /// A query that gives one row for each effect
    #[arg(long, value_name = "SQL")]
    effects: Option<String>,
    /// Try faults only at the points that match, as in "web:db *". Repeat it for more
    #[arg(long, value_name = "GLOB", help_heading = "What to try")]
    pub only: Vec<PointGlob>,
    /// Try no fault at the points that match. Repeat it for more
    #[arg(long, value_name = "GLOB", help_heading = "What to try")]
    pub skip: Vec<PointGlob>,
    /// The program to test, and its arguments
    #[arg(last = true)]
    pub command: Vec<String>,
}

impl OneLineArgs {
    /// Each flag, and whether it was given.
    pub fn flags(&self) -> Vec<(String, bool)> {
        let of_job = [
            ("--rerun", self.rerun),
            ("--mocks", self.mocks),
            ("--must-pass", self.must_pass),
        ];
        let mut flags = self.flags_of_links();
        flags.extend(of_job.map(|(flag, given)| (flag.to_owned(), given)));
        flags
    }

    /// The same, of those that say what surrounds the command.
    pub fn flags_of_links(&self) -> Vec<(String, bool)> {
        let links = self
            .links
            .0
            .iter()
            .map(|(protocol, _)| (protocol.about().table, true));
        let others = [
            ("harmless", !self.harmless.is_empty()),
            ("schema", self.schema.is_some()),
            ("migrate", self.migrate.is_some()),
            ("effects", self.effects.is_some()),
        ];
        links
            .chain(others)
            .map(|(flag, given)| (format!("--{flag}"), given))
            .collect()
    }

    pub fn one_line(&self) -> OneLine {
        OneLine {
            command: self.command.clone(),
            links: self.links.0.clone(),
            rerun: self.rerun,
            mocks: self.mocks,
            must_pass: self.must_pass,
            harmless: self.harmless.clone(),
            schema: self.schema.clone(),
            migrate: self.migrate.clone(),
            effects: self.effects.clone(),
            ignore: self.ignore.clone(),
            allow: self.allow.clone(),
            only: self.only.clone(),
            skip: self.skip.clone(),
            found: Vec::new(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "What to try")]
pub struct SearchArgs {
    /// The most faults in one trial [default: 1]
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// Run just this plan, as in "drop-reply at api POST /v1/charges #1". Repeat it for more faults
    #[arg(long, value_name = "KIND at POINT")]
    pub fault: Vec<String>,
    /// The kinds of fault to try; `default` stands for the default kinds
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    pub faults: Vec<String>,
    /// Sample this many plans, and shrink those that fail
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub random: Option<u32>,
    /// The seed of --random [default: 0]
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// Run the Kth of N parts, for `merge` to join
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Stop at the first finding
    #[arg(long)]
    pub fail_fast: bool,
    /// Take no shortcut: try every repeat of a request and the faults that are the same as others, and start every service anew
    #[arg(long)]
    pub no_prune: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "How to run trials")]
pub struct TrialArgs {
    /// The number of trials at once [default: by load]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Stop after this long; the run is then inconclusive
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub budget: Option<Duration>,
    /// The longest that one trial may take, in real time; an overrun is then a finding [default:
    /// 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// How long a stall or an outage lasts [default: 3s, or 15m on the skipping clock]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub stall: Option<Duration>,
    /// Whether idle time is skipped [default: auto]
    #[arg(long, value_name = "auto|skip|real")]
    pub clock: Option<ClockChoice>,
    /// Where database servers come from [default: auto]
    #[arg(long, value_name = "auto|native|container")]
    pub db: Option<DbChoice>,
    /// Allow an upstream or a database on another machine. A fault run repeats writes on purpose
    #[arg(long)]
    pub allow_remote: bool,
    /// Run programs unconfined: they reach links by variable alone, and all else for real
    #[arg(long)]
    pub no_sandbox: bool,
}

impl TrialArgs {
    /// The flags that a replay needs again. No file may give these permissions.
    pub fn permissions(&self) -> String {
        let flags = [
            (" --allow-remote", self.allow_remote),
            (" --no-sandbox", self.no_sandbox),
        ];
        let given = flags.iter().filter(|(_, is_given)| *is_given);
        given.map(|(flag, _)| *flag).collect()
    }

    /// The flags that shape trials, and whether each was given.
    pub fn flags(&self) -> [(&'static str, bool); 4] {
        [
            ("--jobs", self.jobs.is_some()),
            ("--timeout", self.timeout.is_some()),
            ("--stall", self.stall.is_some()),
            ("--clock", self.clock.is_some()),
        ]
    }
}

fn duration(text: &str) -> Result<Duration, Unreadable> {
    let length = words::parse_duration(text)?;
    if length.is_zero() {
        Err(Unreadable("it must be longer than nothing".into()))
    } else {
        Ok(length)
    }
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A file from the `replays` folder of a report
    pub file: PathBuf,
    /// Also write reports, to this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub trial: TrialArgs,
}

#[derive(Args)]
pub struct AuditArgs {
    /// The file that names the guards [default: mutants/guards.toml]
    pub file: Option<PathBuf>,
    /// Audit the guard with this name, or else those whose names have this text. Repeat it for more
    #[arg(long, value_name = "NAME")]
    pub only: Vec<String>,
    /// Audit only what the last audit in --out left survived, timed out or undecided
    #[arg(long)]
    pub survivors: bool,
    /// Audit the Kth of N parts, for `merge` to join
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Only check that every change still applies and every scenario loads. Nothing is run or
    /// written
    #[arg(long, conflicts_with_all = ["cargo_mutants", "survivors"])]
    pub check: bool,
    /// Audit the mutants that cargo-mutants generates, in place of the named guards
    #[arg(long)]
    pub cargo_mutants: bool,
    /// Take no verdict from the verdict cache
    #[arg(long, conflicts_with = "check")]
    pub fresh: bool,
    /// The folder for reports and replay files
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    #[command(flatten)]
    pub trial: TrialArgs,
}

#[derive(Args)]
pub struct MergeArgs {
    /// The --out folder of each shard
    #[arg(required = true, value_name = "DIR")]
    pub shards: Vec<PathBuf>,
    /// The folder for the joined reports
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct InitArgs {
    /// The file to write [default: scenarios/NAME.toml]
    pub file: Option<PathBuf>,
    /// Let the one run reach other machines
    #[arg(long)]
    pub allow_remote: bool,
    /// The longest that the run may take [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Where database servers come from [default: auto]
    #[arg(long, value_name = "auto|native|container")]
    pub db: Option<DbChoice>,
    #[command(flatten)]
    pub one_line: OneLineArgs,
}
