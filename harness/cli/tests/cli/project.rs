//! A folder to run the binary in, and what came of a run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_atmostonce");

/// A link to a stub whose one route is a charge.
pub const API: &str = r#"
[http.api]
env = "API_URL"

[[http.api.route]]
request = "POST /v1/charges"
effect = "charge {body.order}"
reply = { json = { id = "ch_1" } }
"#;

/// A path below the repository's `fixtures`.
pub fn fixture(path: &str) -> String {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures")
        .canonicalize()
        .unwrap();
    fixtures.join(path).to_str().unwrap().to_owned()
}

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Project {
        Project(
            tempfile::Builder::new()
                .prefix("my projekt é ")
                .tempdir()
                .unwrap(),
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    /// The binary in a network of its own, from which nothing can leave whatever goes wrong.
    pub fn offline(&self, args: &[&str]) -> Command {
        let mut command = self.program("unshare");
        command.args(["--net", "--map-root-user", "sh", "-c"]);
        command.args([r#"ip link set lo up && exec "$0" "$@""#, BINARY]);
        command.args(args);
        command
    }

    /// A script, with `atmostonce` and whatever else was built beside it on the `PATH`.
    pub fn shell(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = self.program("/bin/sh");
        command.args(["-c", script]).env("PATH", path);
        command
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("NO_COLOR", "1")
            .env_remove("GITHUB_STEP_SUMMARY");
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.finish(&mut self.command(args))
    }

    pub fn finish(&self, command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let report = fs::read(self.path("reports/latest/report.json")).ok();
        let report = report
            .map(|bytes| serde_json::from_slice(&bytes).unwrap())
            .unwrap_or_default();
        Ran {
            code: output.status.code().unwrap_or(-1),
            text,
            report,
        }
    }
}

/// Runs a scenario that is given as text, with more arguments after it.
pub fn explore(scenario: &str, more: &[&str]) -> Ran {
    Project::new()
        .write("pay.toml", scenario)
        .run(&[&["run", "pay.toml"], more].concat())
}

/// Runs a scenario below `fixtures`.
pub fn explore_fixture(path: &str, more: &[&str]) -> Ran {
    Project::new().run(&[&["run", &fixture(path)], more].concat())
}

pub struct Ran {
    pub code: i32,
    /// Standard output, then standard error.
    pub text: String,
    /// `reports/latest/report.json`, or null.
    pub report: Value,
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Ran {
        assert_eq!(self.code, code, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Ran {
        assert!(
            self.text.contains(text),
            "{text:?} is not in:\n{}",
            self.text
        );
        self
    }

    pub fn scenario(&self) -> &Value {
        &self.report["scenarios"][0]
    }

    /// The trial with this plan, its faults joined by `; `.
    #[track_caller]
    pub fn trial(&self, plan: &str) -> &Value {
        let faults: Vec<&str> = plan.split("; ").filter(|fault| !fault.is_empty()).collect();
        let trials = self.scenario()["trials"].as_array().into_iter().flatten();
        let found = trials
            .into_iter()
            .find(|trial| trial["faults"] == Value::from(faults.clone()));
        found.unwrap_or_else(|| panic!("`{plan}` was not tried:\n{}", self.text))
    }

    /// The run fails, this plan breaks this check, and no finding is of another check.
    #[track_caller]
    pub fn finds(&self, check: &str, plan: &str) -> &Ran {
        assert_eq!(
            self.exits(1).trial(plan)["violations"],
            Value::from([check]),
            "{}",
            self.text
        );
        let findings = self.scenario()["findings"].as_array().unwrap();
        assert!(
            findings.iter().all(|finding| finding["check"] == check),
            "{}",
            self.text
        );
        self
    }

    #[track_caller]
    pub fn holds(&self, plan: &str) -> &Ran {
        assert_eq!(self.trial(plan)["verdict"], "held", "{}", self.text);
        self
    }
}

/// A report without its durations.
pub fn timeless(report: &Value) -> Value {
    match report {
        Value::Array(items) => items.iter().map(timeless).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "duration_s")
            .map(|(key, value)| (key.clone(), timeless(value)))
            .collect(),
        other => other.clone(),
    }
}
