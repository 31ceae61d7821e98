//! Refuses flags that would do nothing. Whoever gave one believes that something was tested, and it
//! was not.
//!
//! `--out`, `--db` and `--allow-remote` only say where things may go, so a script can pass them to
//! every command.

use atmostonce_model::{FaultKind, Settings};

use crate::args::RunArgs;
use crate::exit::Failure;

/// Each flag comes with whether it was given. `why` follows "FLAG does nothing".
pub fn refuse(flags: &[(impl std::fmt::Display, bool)], why: &str) -> Result<(), Failure> {
    let given = flags.iter().find(|(_, is_given)| *is_given);
    given.map_or(Ok(()), |(flag, _)| {
        Err(Failure(format!("{flag} does nothing {why}")))
    })
}

/// What the flags alone show.
pub fn check_run(args: &RunArgs) -> Result<(), Failure> {
    let search = &args.search;
    if args.one_line.command.is_empty() {
        refuse(
            &args.one_line.flags(),
            "with scenario files; put it in the file, or give a command after `--`",
        )?;
    } else if !args.paths.is_empty() {
        refuse(
            &args.one_line.flags_of_links(),
            "with a scenario file; put it in the file",
        )?;
        if args.paths.len() > 1 || args.paths[0].is_dir() {
            return Err(Failure(
                "a command takes one scenario file, which has its links and no job".into(),
            ));
        }
    }
    if args.trial.no_sandbox {
        let hosts = [
            ("--ignore", !args.one_line.ignore.is_empty()),
            ("--allow", !args.one_line.allow.is_empty()),
        ];
        refuse(&hosts, "with --no-sandbox; leave one of them out")?;
    }
    if search.random.is_none() {
        refuse(
            &[("--seed", search.seed.is_some())],
            "without --random; add --random N, or leave it out",
        )?;
    }
    if !search.fault.is_empty() {
        let why = "with --fault, which runs just that plan; leave one of them out";
        refuse(&exploring(args), why)?;
        refuse(
            &[
                ("--depth", search.depth.is_some()),
                ("--shard", search.shard.is_some()),
            ],
            why,
        )?;
    }
    if !search.faults.is_empty() && search.faults.iter().all(|word| word.trim().is_empty()) {
        return Err(Failure(
            "--faults names no kind of fault; is a variable unset?".into(),
        ));
    }
    Ok(())
}

/// What only the scenarios show. A flag has to matter to one of them.
pub fn check_search(run: &RunArgs, all: &[&Settings]) -> Result<(), Failure> {
    let args = &run.search;
    if !args.fault.is_empty() {
        let why = "with --fault and one scenario, which is one trial; leave it out";
        return refuse(&[("--fail-fast", args.fail_fast && all.len() == 1)], why);
    }
    if all.iter().all(|each| each.depth == 0) {
        refuse(
            &exploring(run),
            "at depth 0, where only the cases run; pass --depth 1 or more",
        )?;
    }
    for kind in args
        .faults
        .iter()
        .filter_map(|word| FaultKind::parse(word, &[]).ok())
    {
        let lacking: Option<Vec<&str>> = all
            .iter()
            .map(|each| each.offers.lacking_key(&kind))
            .collect();
        if let Some([key, ..]) = lacking.as_deref() {
            return Err(Failure(format!(
                "--faults {kind} does nothing unless the scenario has {key}"
            )));
        }
    }
    Ok(())
}

fn exploring(run: &RunArgs) -> [(&'static str, bool); 5] {
    let args = &run.search;
    [
        ("--only", !run.one_line.only.is_empty()),
        ("--skip", !run.one_line.skip.is_empty()),
        ("--faults", !args.faults.is_empty()),
        ("--random", args.random.is_some()),
        ("--no-prune", args.no_prune),
    ]
}
