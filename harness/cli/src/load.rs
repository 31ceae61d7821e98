//! From the command line to scenarios that are ready to run.

use std::path::{Path, PathBuf};

use atmostonce_links::{fingerprint, redactor};
use atmostonce_model::{Fault, FaultKind, Outcome, Search, words};
use atmostonce_report::{Record, ReplayOptions, Source};
use atmostonce_scenario::{HostPattern, Loader, Scenario, find_scenarios};

use crate::args::{OneLineArgs, RunArgs, SearchArgs, TrialArgs};
use crate::credentials::{hide_record, hide_scenario};
use crate::exit::Failure;
use crate::usage;

/// A scenario with the command line's options applied, and where it came from.
pub struct Loaded {
    pub scenario: Scenario,
    pub source: Source,
    pub options: ReplayOptions,
}

impl Loaded {
    /// What reports are made of, with no credential in it.
    pub fn record(&self, outcome: Outcome) -> Record {
        hide_record(Record {
            source: self.source.clone(),
            options: self.options.clone(),
            digest: self.scenario.digest.clone(),
            no_prune: !self.scenario.settings.prune,
            variables: self.scenario.credential_variables(),
            outcome,
        })
    }
}

/// Every scenario is read before any is run, so that a typo in the last one does not cost the
/// others' time.
pub fn load(args: &RunArgs) -> Result<Vec<Loaded>, Failure> {
    usage::check_run(args)?;
    let allow_remote = args.trial.allow_remote;
    let mut found = Vec::new();
    if args.one_line.command.is_empty() {
        for path in scenario_files(&args.paths)? {
            found.push((
                Loader::new(allow_remote).file(&path)?,
                Source::File(from_here(&path)),
            ));
        }
    } else {
        found.push(of_command(args)?);
    }
    let apply = |(mut scenario, source): (Scenario, Source)| {
        choose_search(&mut scenario, &args.search)?;
        let mut options = choose_timing(&mut scenario, &args.trial);
        if let Source::Text(_) = source {
            options.scenario = args.paths.first().map(|path| from_here(path));
        }
        // A lone command's are in its scenario's text.
        if matches!(source, Source::File(_)) || options.scenario.is_some() {
            let texts = |hosts: &[HostPattern]| hosts.iter().map(ToString::to_string).collect();
            options.ignore = texts(&args.one_line.ignore);
            options.allow = texts(&args.one_line.allow);
            choose_hosts(&mut scenario, &options, allow_remote)?;
            choose_points(&mut scenario, &args.one_line);
        }
        Ok(Loaded {
            scenario,
            source,
            options,
        })
    };
    let all = found
        .into_iter()
        .map(apply)
        .collect::<Result<Vec<_>, Failure>>()?;
    let settings = Vec::from_iter(all.iter().map(|loaded| &loaded.scenario.settings));
    usage::check_search(args, &settings)?;
    Ok(all)
}

/// The command after `--`, in what its flags or a file put around it.
fn of_command(args: &RunArgs) -> Result<(Scenario, Source), Failure> {
    let loader = Loader::new(args.trial.allow_remote);
    let one_line = args.one_line.one_line();
    let (text, mut scenario, around) = match args.paths.first() {
        Some(path) => {
            let job = one_line.job(None);
            let scenario = loader.file_with_job(path, &job)?;
            (job, scenario, std::fs::read(path)?)
        }
        None => {
            let text = one_line.text(None)?;
            let scenario = loader.text(&text)?;
            (text, scenario, Vec::new())
        }
    };
    let saved = hide_scenario(&text);
    // A hash of the real command would let a reader try passwords.
    let digest = fingerprint(&[&[saved.as_bytes(), &around].concat()]);
    scenario.digest = format!("{digest:016x}");
    Ok((scenario, Source::Text(saved)))
}

fn scenario_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let default = [PathBuf::from("scenarios")];
    if paths.is_empty() && !default[0].is_dir() {
        return Err(Failure(
            "there is no `scenarios` folder here. Name a scenario file, or test a command:\n\
             atmostonce run -- python charge.py"
                .into(),
        ));
    }
    let mut files = Vec::new();
    for path in if paths.is_empty() { &default } else { paths } {
        let new: Vec<PathBuf> = find_scenarios(path)?
            .into_iter()
            .filter(|file| !files.contains(file))
            .collect();
        files.extend(new);
    }
    Ok(files)
}

/// A path that works in another checkout, if the file is below the current folder.
fn from_here(path: &Path) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(&here).unwrap_or(path).to_owned()
}

fn choose_search(scenario: &mut Scenario, args: &SearchArgs) -> Result<(), Failure> {
    let actions = scenario.action_names();
    let settings = &mut scenario.settings;
    if !args.faults.is_empty() {
        let mut kinds = Vec::new();
        for word in args.faults.iter().filter(|word| !word.trim().is_empty()) {
            kinds.extend(
                FaultKind::parse_group(word, &actions)
                    .map_err(|error| Failure(format!("--faults: {error}")))?,
            );
        }
        kinds.sort();
        kinds.dedup();
        settings.narrowed |= settings.kinds.iter().any(|kind| !kinds.contains(kind));
        for on_link in settings.selection.link_kinds.values_mut() {
            settings.narrowed |= on_link.iter().any(|kind| !kinds.contains(kind));
            on_link.retain(|kind| kinds.contains(kind));
        }
        settings.kinds = kinds;
    }
    if let Some(depth) = args.depth {
        settings.narrowed |= depth < settings.depth;
        settings.depth = depth;
    }
    if let Some(plans) = args.random {
        settings.search = Search::Random {
            plans: plans as usize,
            seed: args.seed.unwrap_or(0),
        };
    }
    if !args.fault.is_empty() {
        let texts = args.fault.iter().flat_map(|plan| faults_of(plan));
        let plan = texts
            .map(|text| Fault::parse(&text, &actions))
            .collect::<Result<_, _>>();
        settings.search =
            Search::Pinned(plan.map_err(|error| Failure(format!("--fault: {error}")))?);
    }
    (settings.prune, settings.fail_fast, settings.shard) =
        (!args.no_prune, args.fail_fast, args.shard);
    Ok(())
}

/// `--only` takes the place of a scenario file's own, and `--skip` adds to it.
fn choose_points(scenario: &mut Scenario, args: &OneLineArgs) {
    if args.only.is_empty() && args.skip.is_empty() {
        return;
    }
    let selection = &mut scenario.settings.selection;
    if !args.only.is_empty() {
        selection.only.clone_from(&args.only);
    }
    selection.skip.extend_from_slice(&args.skip);
    scenario.settings.narrowed = true;
    // Shards that chose other points are not parts of one run.
    let [only, skip] = [&args.only, &args.skip].map(|globs| {
        let texts = Vec::from_iter(globs.iter().map(ToString::to_string));
        redactor().text(&texts.join("\n"))
    });
    let parts = [&scenario.digest, &only, &skip].map(String::as_bytes);
    scenario.digest = format!("{:016x}", fingerprint(&parts));
}

/// A plan is printed with `; ` between its faults, and may be pasted as it is. A point's name may
/// have one in it too.
fn faults_of(plan: &str) -> Vec<String> {
    let mut faults: Vec<String> = Vec::new();
    for piece in plan.split("; ") {
        match faults.last_mut() {
            Some(unfinished) if !unfinished.contains('#') && !piece.contains(" at ") => {
                *unfinished += &format!("; {piece}")
            }
            _ => faults.push(piece.to_owned()),
        }
    }
    faults
}

/// Applies the options that change what happens in a trial, and returns them for replay files.
pub fn choose_timing(scenario: &mut Scenario, args: &TrialArgs) -> ReplayOptions {
    scenario.timeout = args.timeout.or(scenario.timeout);
    scenario.stall = args.stall.or(scenario.stall);
    scenario.clock = args.clock.unwrap_or(scenario.clock);
    ReplayOptions {
        clock: args.clock.map(|clock| clock.to_string()),
        stall: args.stall.map(words::duration),
        timeout: args.timeout.map(words::duration),
        ..ReplayOptions::default()
    }
}

/// Adds the hosts of `--ignore` and `--allow` to a scenario file's own.
pub fn choose_hosts(
    scenario: &mut Scenario,
    options: &ReplayOptions,
    allow_remote: bool,
) -> Result<(), Failure> {
    let parse = |texts: &[String]| -> Result<Vec<HostPattern>, _> {
        texts.iter().map(|text| text.parse()).collect()
    };
    if let Some(sandbox) = &mut scenario.sandbox {
        sandbox.ignore.extend(parse(&options.ignore)?);
        sandbox.allow(&parse(&options.allow)?, allow_remote)?;
    }
    Ok(())
}
