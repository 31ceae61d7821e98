//! The scenario that `run`'s flags stand for. `init` saves the same text, so the two cannot drift
//! apart.

use std::path::Path;

use atmostonce_links::{Protocol, protocols};
use toml::Value;

use crate::error::ScenarioError;

#[derive(Clone, Default)]
pub struct OneLine {
    pub command: Vec<String>,
    /// Each link's protocol and variable.
    pub links: Vec<(&'static dyn Protocol, String)>,
    pub rerun: bool,
    pub harmless: Vec<String>,
    pub schema: Option<String>,
    pub effects: Option<String>,
}

impl OneLine {
    /// The script's name if the command has one, as in `python charge.py`, and otherwise the
    /// program's.
    pub fn name(&self) -> String {
        let is_script = |word: &&String| {
            let plain = word
                .chars()
                .all(|c| c.is_alphanumeric() || "-_./".contains(c));
            plain
                && !word.starts_with('-')
                && Path::new(word).extension().is_some()
                && Path::new(word).is_file()
        };
        let word = self.command.iter().find(is_script).or(self.command.first());
        word.and_then(|word| Path::new(word).file_stem())
            .map_or("scenario".into(), |stem| {
                stem.to_string_lossy().into_owned()
            })
    }

    /// A commented scenario file. `to_here` leads from the file's folder to the one where the
    /// command is to run.
    pub fn text(&self, to_here: Option<&str>) -> Result<String, ScenarioError> {
        self.check()?;
        let enter =
            to_here.map(|dir| ["sh", "-c", "cd \"$0\" && exec \"$@\"", dir].map(str::to_owned));
        let command = Value::from(
            enter
                .into_iter()
                .flatten()
                .chain(self.command.clone())
                .collect::<Vec<_>>(),
        );
        let off = |on: bool| if on { "" } else { "# " };
        // An argument may span several lines.
        let recover =
            format!("recover = {command}").replace('\n', &format!("\n{}", off(self.rerun)));
        let mut text = format!(
            "format = 1\nname = {}\n\
             # depth = 2                     # the most faults in one trial\n\n\
             [job.job]\n\
             # A string runs in sh; an array runs as it is. Either starts in this file's folder.\n\
             command = {command}\n\
             # Runs after a crash, a cancel or a non-zero exit, as a supervisor or a queue would have it.\n\
             {}{recover}\n\
             # deadline = \"30s\"              # a run that takes longer is a finding\n\
             # overlap = true                # also try a second copy at the same time\n",
            Value::from(self.name()),
            off(self.rerun),
        );
        for (protocol, variable) in &self.links {
            let about = protocol.about();
            let name = link_name(variable);
            text += &format!("\n[{}.{name}]\nenv = \"{variable}\"\n", about.table);
            if about.takes_sql {
                let schema = self.schema.as_deref().unwrap_or("schema.sql");
                let schema = Path::new(to_here.unwrap_or("")).join(schema);
                let schema = Value::from(schema.to_string_lossy().as_ref());
                text += &format!("{}schema = {schema}\n", off(self.schema.is_some()));
            }
            let mut harmless = self.harmless.clone();
            harmless.retain(|operation| self.is_for(*protocol, operation));
            if !harmless.is_empty() {
                text += &format!("harmless = {}\n", Value::from(harmless));
            }
            text += &protocol.example(&name);
        }
        text += &match &self.effects {
            Some(sql) => {
                format!(
                    "\n[effects]                       # one for each row\nsql = {}\n",
                    Value::from(sql.as_str())
                )
            }
            None => {
                "\n# [effects]                     # one for each line (`command`) or row (`sql`)\n\
                     # command = 'cat \"$TRIAL_DIR/sent\" 2>/dev/null || true'\n"
                    .to_owned()
            }
        };
        Ok(text
            + "\n# [claims]                      # by default, exit 0 claims done and any other code unknown\n\
                   # failed_exit = [7]             # the codes that claim that nothing happened\n")
    }

    /// Whether a `--harmless` is meant for the links of this protocol. One that no link could have
    /// goes to them all, and their errors say how to write it.
    fn is_for(&self, protocol: &dyn Protocol, operation: &str) -> bool {
        let answer = |protocol: &dyn Protocol| protocol.is_own_operation(operation);
        let registry = protocols::registry();
        if registry.0.iter().any(|any| answer(*any) == Some(true)) {
            return answer(protocol) == Some(true);
        }
        answer(protocol).is_none() || self.links.iter().all(|(link, _)| answer(*link).is_some())
    }

    fn check(&self) -> Result<(), ScenarioError> {
        let links = || self.links.iter();
        let databases = links().filter(|(link, _)| link.about().takes_sql).count();
        let is_variable = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let mut names: Vec<String> = links().map(|(_, variable)| link_name(variable)).collect();
        names.sort();
        let has_link = |operation: &String| links().any(|(link, _)| self.is_for(*link, operation));
        let why = if links().any(|(_, variable)| !is_variable(variable)) {
            "a link's flag takes the bare name of the variable that the program reads, as in \
             --http API_URL"
        } else if names.windows(2).any(|pair| pair[0] == pair[1]) {
            "two links would have the same name; give each a variable of its own"
        } else if self.command.is_empty() {
            "there is no command; put it after `--`, as in: --http API_URL -- python charge.py"
        } else if !self.harmless.iter().all(has_link) {
            "--harmless needs --http for a request, or a database for a statement"
        } else if (self.schema.is_some() || self.effects.is_some()) && databases != 1 {
            let flags = protocols::registry().taking_sql(|about| format!("--{}", about.table));
            &format!(
                "--schema and --effects need exactly one {flags}; for more, write a scenario file"
            )
        } else {
            return Ok(());
        };
        Err(ScenarioError(why.to_owned()))
    }
}

/// `API_URL` gives `api`.
fn link_name(variable: &str) -> String {
    let name = variable.to_lowercase();
    let short = ["_url", "_uri"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .filter(|short| !short.is_empty());
    short.unwrap_or(&name).to_owned()
}
