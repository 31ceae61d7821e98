//! The options of `audit`.

use std::path::PathBuf;

use atmostonce_model::Shard;
use atmostonce_report::text::shell_word;
use clap::Args;

use crate::args::{DEFAULT_OUT, TrialArgs};

pub const AFTER_HELP: &str = "\
Exit codes:
  0  every guard was caught
  1  a guard survived
  2  a guard is invalid, the unchanged copy does not hold, or bad usage
  3  a guard timed out or was left undecided";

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
    /// The folder for reports and replay files
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    #[command(flatten)]
    pub trial: TrialArgs,
}

impl AuditArgs {
    /// The command that audits one guard.
    pub(super) fn command_for(&self, name: &str) -> String {
        let file = self
            .file
            .as_ref()
            .map(|file| shell_word(&file.to_string_lossy()));
        let flags = [
            ("--cargo-mutants", self.cargo_mutants),
            ("--allow-remote", self.trial.allow_remote),
        ];
        let flags = flags
            .into_iter()
            .filter(|(_, given)| *given)
            .map(|(flag, _)| flag.to_owned());
        let words: Vec<String> = file
            .into_iter()
            .chain(flags)
            .chain([format!("--only={}", shell_word(name))])
            .collect();
        format!("atmostonce audit {}", words.join(" "))
    }
}
