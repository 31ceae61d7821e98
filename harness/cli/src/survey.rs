//! What `init` and `record` share: one run of a command with no faults, and the scenario file that
//! is written from it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atmostonce_links::{Server, redactor};
use atmostonce_live::Survey;
use atmostonce_model::{Event, Exit as ProgramExit, Trace, words};
use atmostonce_report::terminal::{Tone, status};
use atmostonce_report::text::shell_word;
use atmostonce_scenario::{FoundLink, Loader, OneLine};

use crate::args::{InitArgs, TrialArgs};
use crate::exit::{Exit, Failure};
use crate::printer::print;
use crate::{credentials, run};

/// The most operations of one link that a file shows routes for.
const MOST_OPERATIONS: usize = 20;

/// The automatic links that a run used, and what went wrong in it, if anything did.
type Findings = (Vec<(FoundLink, Server)>, Option<String>);

pub fn take(one_line: &OneLine, loader: &Loader, args: &InitArgs) -> Result<Findings, Failure> {
    let mut scenario = loader.text(&one_line.text(None)?)?;
    scenario.timeout = args.timeout;
    let trial = TrialArgs {
        allow_remote: args.allow_remote,
        db: args.db,
        ..TrialArgs::default()
    };
    let survey = match Survey::take(&Arc::new(run::start_session(&trial)?), scenario) {
        Ok(survey) => survey,
        Err(why) => return Ok((Vec::new(), Some(redactor().text(&why)))),
    };
    let mut found = Vec::new();
    for link in survey.links {
        let Some(protocol) = loader.registry.named(link.about.table) else {
            continue;
        };
        let mut operations = Vec::new();
        for (_, visit) in survey
            .trace
            .visits()
            .filter(|(_, visit)| visit.point.link == link.name)
        {
            let operation = redactor().text(&visit.point.operation);
            if !operations.contains(&operation) && operations.len() < MOST_OPERATIONS {
                operations.push(operation);
            }
        }
        let table = FoundLink {
            protocol,
            name: link.name,
            hosts: link.hosts,
            operations,
            keys: toml::Table::new(),
        };
        found.push((table, link.spec.server));
    }
    Ok((found, trouble(&survey.trace)))
}

fn trouble(trace: &Trace) -> Option<String> {
    let error = trace.events.iter().find_map(|event| match event {
        Event::Error(why) => Some(why.clone()),
        Event::TimedOut { after, .. } => Some(format!(
            "it took over {}; raise --timeout",
            words::duration(*after)
        )),
        _ => None,
    });
    let failure = trace.events.iter().find_map(|event| match event {
        Event::Ended { exit, .. } if *exit != ProgramExit::Code(0) => {
            let printed = trace.output.iter().flat_map(|output| output.text.lines());
            let last = printed.last().map(|line| format!(": {line}"));
            Some(format!(
                "the command failed ({exit}){}",
                last.unwrap_or_default()
            ))
        }
        _ => None,
    });
    // A note may have the reason, such as a server that could not be reached.
    let mut why = error.or(failure)?;
    for event in &trace.events {
        if let Event::Note(note) = event {
            why += &format!("\n{note}");
        }
    }
    Some(redactor().text(&why))
}

/// A file that is yet to be written, in a folder that is there.
pub struct Draft {
    path: PathBuf,
    /// The relative path from its folder to the current one.
    back: PathBuf,
}

impl Draft {
    pub fn at(path: &Path) -> Result<Draft, Failure> {
        if path.symlink_metadata().is_ok() {
            return Err(Failure(format!(
                "{} exists already; name another file",
                path.display()
            )));
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        let back = fs::create_dir_all(folder).and_then(|()| way_back(folder));
        let back = back.map_err(|error| {
            Failure(format!(
                "cannot make the folder {}: {error}",
                folder.display()
            ))
        })?;
        Ok(Draft {
            path: path.to_owned(),
            back,
        })
    }

    pub fn shown(&self) -> String {
        shell_word(&self.path.to_string_lossy())
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    pub fn save(&self, text: &str) -> Result<(), Failure> {
        let written =
            File::create_new(&self.path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Failure(format!("cannot write {}: {error}", self.path.display())))
    }

    /// Writes a scenario, whose command may have to run in the current folder.
    pub fn write(&self, one_line: OneLine, runs_here: bool) -> Result<Exit, Failure> {
        let back = self
            .back
            .to_str()
            .filter(|back| !back.is_empty() && runs_here);
        let (text, variables) = without_credentials(one_line, back)?;
        self.save(&text)?;
        let shown = self.shown();
        print(&status(
            Tone::Good,
            "Wrote",
            &format!("{shown}\nNext: atmostonce run {shown}"),
        ));
        if !variables.is_empty() {
            let variables = words::list(&variables);
            let note =
                format!("The file leaves out the command's credentials. Set {variables} first.");
            print(&status(Tone::Doubtful, "Note", &note));
        }
        Ok(Exit::Held)
    }
}

/// The scenario's text, and the variables that it takes credentials from: scenario files get
/// committed.
fn without_credentials(
    one_line: OneLine,
    to_here: Option<&str>,
) -> Result<(String, Vec<String>), Failure> {
    let Some((command, variables)) = credentials::from_variables(&one_line.command) else {
        return Ok((one_line.text(to_here)?, Vec::new()));
    };
    let name_line = |one_line: &OneLine| format!("name = {}", toml::Value::from(one_line.name()));
    let in_shell = OneLine {
        command,
        ..one_line.clone()
    };
    Ok((
        in_shell
            .text(to_here)?
            .replacen(&name_line(&in_shell), &name_line(&one_line), 1),
        variables,
    ))
}

fn way_back(folder: &Path) -> io::Result<PathBuf> {
    let from = folder.canonicalize()?;
    let to = std::env::current_dir()?.canonicalize()?;
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = from
        .components()
        .skip(shared)
        .map(|_| std::path::Component::ParentDir);
    Ok(up.chain(to.components().skip(shared)).collect())
}
