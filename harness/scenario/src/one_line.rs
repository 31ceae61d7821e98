//! The scenario that `run`'s flags stand for. `init` saves the same text, so the two cannot drift
//! apart.

use std::path::Path;

use atmostonce_links::{Protocol, Reach, protocols};
use atmostonce_model::PointGlob;
use toml::Value;

use crate::error::ScenarioError;
use crate::hosts::HostPattern;
use crate::sandbox::harmless_for;

#[derive(Clone, Default)]
pub struct OneLine {
    pub command: Vec<String>,
    /// Each link's protocol, and its variable or its program.
    pub links: Vec<(&'static dyn Protocol, String)>,
    pub rerun: bool,
    pub mocks: bool,
    pub must_pass: bool,
    pub harmless: Vec<String>,
    pub schema: Option<String>,
    pub migrate: Option<String>,
    pub effects: Option<String>,
    pub ignore: Vec<HostPattern>,
    pub allow: Vec<HostPattern>,
    pub only: Vec<PointGlob>,
    pub skip: Vec<PointGlob>,
    /// The automatic links of a baseline, which get tables of their own.
    pub found: Vec<FoundLink>,
}

/// An automatic link that a baseline used.
#[derive(Clone)]
pub struct FoundLink {
    pub protocol: &'static dyn Protocol,
    pub name: String,
    pub hosts: Vec<HostPattern>,
    /// The names of its operations.
    pub operations: Vec<String>,
    /// Further keys of its table.
    pub keys: toml::Table,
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
        let mut text = format!(
            "format = 1\nname = {}\n\
             # depth = 2                     # the most faults in one trial\n",
            Value::from(self.name())
        );
        if self.only.is_empty() && self.skip.is_empty() {
            text +=
                "# skip = [\"cache *\"]            # globs over points; `only` is the opposite\n";
        }
        for (key, globs) in [("only", &self.only), ("skip", &self.skip)] {
            if !globs.is_empty() {
                text += &format!("{key} = {}\n", list(globs));
            }
        }
        for (key, hosts) in [("ignore", &self.ignore), ("allow", &self.allow)] {
            if !hosts.is_empty() {
                text += &format!("{key} = {}\n", list(hosts));
            }
        }
        text += &self.job(to_here);
        for (protocol, given) in &self.links {
            let name = link_name(*protocol, given);
            let key = match protocol.reached_by() {
                Reach::Address => "env",
                Reach::Program => "program",
            };
            let table = protocol.about().table;
            text += &format!("\n[{table}.{name}]\n{key} = {}\n", Value::from(&**given));
            text += &self.link_keys(*protocol, to_here);
            text += &protocol.example(&name, &[]);
        }
        for link in &self.found {
            let is_bare = link
                .name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            let name = if is_bare {
                link.name.clone()
            } else {
                format!("\"{}\"", link.name)
            };
            text += &format!("\n[{}.{name}]\n", link.protocol.about().table);
            text += &format!("host = {}\n{}", list(&link.hosts), link.keys);
            text += &self.link_keys(link.protocol, to_here);
            text += &link.protocol.example(&name, &link.operations);
        }
        text += &self.automatic(to_here);
        text += &match &self.effects {
            Some(sql) => format!(
                "\n[effects]                       # one for each row\nsql = {}\n",
                Value::from(sql.as_str())
            ),
            None => {
                "\n# [effects]                     # one for each line (`command`) or row (`sql`)\n\
                     # command = 'cat \"$TRIAL_DIR/sent\" 2>/dev/null || true'\n"
                    .to_owned()
            }
        };
        text += "\n# [claims]                      # by default, exit 0 claims done and any other \
                 code unknown\n\
                 # failed_exit = [7]             # the codes that claim that nothing happened\n";
        Ok(text)
    }

    /// The table of its one job.
    pub fn job(&self, to_here: Option<&str>) -> String {
        let command = Value::from(self.command.clone());
        let cwd = to_here.map(|dir| format!("cwd = {}\n", Value::from(dir)));
        let off = if self.rerun { "" } else { "# " };
        // An argument may span several lines.
        let recover = format!("recover = {command}").replace('\n', &format!("\n{off}"));
        let switches = [("mocks", self.mocks), ("must_pass", self.must_pass)];
        let switches = switches.iter().filter(|(_, is_on)| *is_on);
        let switches = String::from_iter(switches.map(|(key, _)| format!("{key} = true\n")));
        format!(
            "\n[job.job]\n\
             # A string runs in sh; an array runs as it is. Either starts in this file's folder, \
             or in `cwd`.\n\
             command = {command}\n{}{switches}\
             # Runs after a crash, a cancel or a non-zero exit, as a supervisor or a queue would \
             have it.\n\
             {off}{recover}\n\
             # deadline = \"30s\"              # a run that takes longer is a finding\n\
             # overlap = true                # also try a second copy at the same time\n",
            cwd.unwrap_or_default()
        )
    }

    fn link_keys(&self, protocol: &dyn Protocol, to_here: Option<&str>) -> String {
        let mut text = String::new();
        if protocol.about().takes_sql {
            text += &self.database_keys(to_here);
        }
        let harmless = harmless_for(protocol, &self.harmless, &protocols::registry());
        if !harmless.is_empty() {
            text += &format!("harmless = {}\n", list(&harmless));
        }
        text
    }

    fn database_keys(&self, to_here: Option<&str>) -> String {
        let off = if self.schema.is_some() { "" } else { "# " };
        let schema = self.schema.as_deref().unwrap_or("schema.sql");
        let schema = Path::new(to_here.unwrap_or("")).join(schema);
        let mut text = format!(
            "{off}schema = {}\n",
            Value::from(&*schema.to_string_lossy())
        );
        if let Some(line) = &self.migrate {
            let command = match to_here {
                Some(dir) => list(&["sh", "-c", &format!("cd \"$0\" && {line}"), dir]),
                None => Value::from(line.as_str()),
            };
            text += &format!("migrate = {command}\n");
        }
        text
    }

    /// The flags that no table has taken hold for the links that the sandbox makes.
    fn automatic(&self, to_here: Option<&str>) -> String {
        let mut keys = String::new();
        if self.needs_database() && self.databases() == 0 {
            keys += &self.database_keys(to_here);
        }
        if !self.harmless.is_empty() {
            keys += &format!("harmless = {}\n", list(&self.harmless));
        }
        if keys.is_empty() {
            return keys;
        }
        format!("\n[automatic]                     # for hosts that have no table\n{keys}")
    }

    fn needs_database(&self) -> bool {
        self.schema.is_some() || self.migrate.is_some() || self.effects.is_some()
    }

    fn databases(&self) -> usize {
        let named = self.links.iter().map(|(protocol, _)| protocol);
        let all = named.chain(self.found.iter().map(|link| &link.protocol));
        all.filter(|protocol| protocol.about().takes_sql).count()
    }

    fn check(&self) -> Result<(), ScenarioError> {
        let by_address = |link: &&(&dyn Protocol, _)| link.0.reached_by() == Reach::Address;
        let mut variables = self.links.iter().filter(by_address).map(|link| &link.1);
        let is_variable = |text: &String| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let mut names: Vec<String> = (self.links.iter())
            .map(|(protocol, given)| link_name(*protocol, given))
            .collect();
        names.sort();
        let why = if !variables.all(is_variable) {
            "a link's flag takes the bare name of the variable that the program reads, as in \
             API_URL"
        } else if names.windows(2).any(|pair| pair[0] == pair[1]) {
            "two links would have the same name; give each a variable or a program of its own, or \
             write a scenario file"
        } else if self.command.is_empty() {
            "there is no command; put it after `--`, as in: -- python charge.py"
        } else if self.needs_database() && self.databases() > 1 && self.found.is_empty() {
            "--schema, --migrate and --effects are for one database; for more, write a scenario \
             file"
        } else {
            return Ok(());
        };
        Err(ScenarioError(why.to_owned()))
    }
}

fn list(items: &[impl ToString]) -> Value {
    Value::from(items.iter().map(ToString::to_string).collect::<Vec<_>>())
}

/// `API_URL` gives `api`, and `bin/till.py` gives `till`.
fn link_name(protocol: &dyn Protocol, given: &str) -> String {
    if protocol.reached_by() == Reach::Program {
        let stem = Path::new(given).file_stem().unwrap_or("program".as_ref());
        let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_';
        return stem.to_string_lossy().replace(|c| !is_bare(c), "-");
    }
    let name = given.to_lowercase();
    let short = ["_url", "_uri"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .filter(|short| !short.is_empty());
    short.unwrap_or(&name).to_owned()
}
