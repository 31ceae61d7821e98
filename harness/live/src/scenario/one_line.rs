//! The scenario that `run`'s flags stand for. `init` saves the same text, so the two cannot drift
//! apart.

use std::fmt::Write;
use std::path::Path;

use toml::Value;

use super::ScenarioError;

#[derive(Debug, Clone, Default)]
pub struct OneLine {
    pub command: Vec<String>,
    /// The variables of the links of each kind.
    pub http: Vec<String>,
    pub postgres: Vec<String>,
    pub mysql: Vec<String>,
    pub redis: Vec<String>,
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
        for variable in &self.http {
            self.http_link(&mut text, variable);
        }
        for (kind, variables) in [("postgres", &self.postgres), ("mysql", &self.mysql)] {
            for variable in variables {
                let schema = Path::new(to_here.unwrap_or(""))
                    .join(self.schema.as_deref().unwrap_or("schema.sql"));
                let schema = Value::from(schema.to_string_lossy().as_ref());
                let _ = writeln!(
                    text,
                    "{}{}schema = {schema}",
                    heading(kind, variable),
                    off(self.schema.is_some())
                );
                text += &self.harmless_line(false);
            }
        }
        text.extend(
            self.redis
                .iter()
                .map(|variable| heading("redis", variable) + &self.harmless_line(false)),
        );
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

    fn harmless_line(&self, of_http: bool) -> String {
        let own: Vec<&str> = self
            .harmless
            .iter()
            .map(String::as_str)
            .filter(|it| self.is_request(it) == of_http)
            .collect();
        if own.is_empty() {
            String::new()
        } else {
            format!("harmless = {}\n", Value::from(own))
        }
    }

    /// Whether an operation is meant for the HTTP links. With no other link it is, and its error
    /// says so.
    fn is_request(&self, operation: &str) -> bool {
        let has_path = operation
            .split_whitespace()
            .nth(1)
            .is_some_and(|word| word.starts_with('/'));
        has_path
            || [&self.postgres, &self.mysql, &self.redis]
                .iter()
                .all(|links| links.is_empty())
    }

    fn http_link(&self, text: &mut String, variable: &str) {
        *text += &heading("http", variable);
        *text += &self.harmless_line(true);
        let _ = write!(
            text,
            "# With no routes this stub answers `200 {{}}`, and takes each write for an effect.\n\
             # [[http.{}.route]]\n\
             # request = \"POST /v1/charges\"\n\
             # effect = \"charge {{body.order}}\"\n\
             # reply = {{ status = 200, json = {{ id = \"ch_1\" }} }}\n",
            link_name(variable)
        );
    }

    fn check(&self) -> Result<(), ScenarioError> {
        let databases = self.postgres.len() + self.mysql.len();
        let variables = [&self.http, &self.postgres, &self.mysql, &self.redis]
            .into_iter()
            .flatten();
        let is_variable = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let mut names: Vec<String> = variables
            .clone()
            .map(|variable| link_name(variable))
            .collect();
        names.sort();
        let why = if variables.clone().any(|variable| !is_variable(variable)) {
            "a link's flag takes the bare name of the variable that the program reads, as in --http API_URL"
        } else if names.windows(2).any(|pair| pair[0] == pair[1]) {
            "two links would have the same name; give each a variable of its own"
        } else if self.command.is_empty() {
            "there is no command; put it after `--`, as in: --http API_URL -- python charge.py"
        } else if self
            .harmless
            .iter()
            .any(|operation| self.is_request(operation))
            && self.http.is_empty()
        {
            "--harmless needs --http for a request, or a database for a statement"
        } else if (self.schema.is_some() || self.effects.is_some()) && databases != 1 {
            "--schema and --effects need exactly one --postgres or --mysql; for more, write a scenario file"
        } else {
            return Ok(());
        };
        Err(ScenarioError(why.to_owned()))
    }
}

fn heading(kind: &str, variable: &str) -> String {
    format!("\n[{kind}.{}]\nenv = \"{variable}\"\n", link_name(variable))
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
