//! A folder to run the binary in, and what came of a run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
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
    let fixtures = fs::canonicalize(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures"));
    fixtures.unwrap().join(path).display().to_string()
}

/// Arguments: a line that is split as a shell would split it, or a list of words.
pub trait Args {
    fn words(&self) -> Vec<String>;
}

impl Args for str {
    fn words(&self) -> Vec<String> {
        shlex::split(self).unwrap()
    }
}

impl Args for [&str] {
    fn words(&self) -> Vec<String> {
        self.iter().map(|word| word.to_string()).collect()
    }
}

impl Args for String {
    fn words(&self) -> Vec<String> {
        self.as_str().words()
    }
}

impl Args for Vec<&str> {
    fn words(&self) -> Vec<String> {
        self.as_slice().words()
    }
}

impl<const N: usize> Args for [&str; N] {
    fn words(&self) -> Vec<String> {
        self.as_slice().words()
    }
}

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Project {
        Project(TempDir::with_prefix("my projekt é ").unwrap())
    }

    /// A project that has this one file.
    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Project {
        let project = Project::new();
        project.write(name, contents);
        project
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

    pub fn write_executable(&self, name: &str, script: &str) {
        let path = self.write(name, script).path(name);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn command(&self, args: &(impl Args + ?Sized)) -> Command {
        let mut command = self.program(BINARY);
        command.args(args.words());
        command
    }

    /// The same, and what trials write in the project is real, so that the test can see it.
    pub fn command_writing_here(&self, args: &str) -> Command {
        let (verb, rest) = args.split_once(' ').unwrap();
        let mut command = self.command(&[verb, "--allow"]);
        command.arg(self.0.path()).args(rest.words());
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

    /// Runs a script in a network of its own. It has `atmostonce`, as [`Project::shell`] does.
    pub fn offline_script(&self, script: &str) -> Ran {
        let mut command = self.shell(r#"exec unshare --net sh -ec "ip link set lo up; $0""#);
        self.finish(command.arg(script))
    }

    /// Runs the binary in a network of its own.
    pub fn run_offline(&self, args: &str) -> Ran {
        let words = args.words();
        self.finish(&mut self.offline(&Vec::from_iter(words.iter().map(String::as_str))))
    }

    /// A script, with `atmostonce` and whatever else was built beside it on the `PATH`.
    pub fn shell(&self, script: &str) -> Command {
        let built = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{built}:{}", std::env::var("PATH").unwrap());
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

    pub fn run(&self, args: &(impl Args + ?Sized)) -> Ran {
        self.finish(&mut self.command(args))
    }

    pub fn run_with_env(&self, args: &str, variable: &str, value: impl AsRef<OsStr>) -> Ran {
        self.finish(self.command(args).env(variable, value))
    }

    /// The command ends in an error, and gives this reason.
    #[track_caller]
    pub fn refuses(&self, args: &str, why: &str) {
        self.run(args).exits(2).says(why);
    }

    pub fn finish(&self, command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let mut text = String::from_utf8(output.stdout).unwrap();
        // Whether a run lasts long enough to show its progress depends on the machine.
        let is_progress = |line: &str| {
            let labels = ["       Found  ", "     Running  "];
            labels.iter().any(|label| line.starts_with(label))
        };
        let errors = String::from_utf8(output.stderr).unwrap();
        text.extend(errors.split_inclusive('\n').filter(|it| !is_progress(it)));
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
pub fn explore(scenario: &str, more: &(impl Args + ?Sized)) -> Ran {
    let project = Project::with("pay.toml", scenario);
    project.finish(project.command("run pay.toml").args(more.words()))
}

/// Runs a scenario that is given as text under one plan.
pub fn inject(scenario: &str, plan: &str) -> Ran {
    explore(scenario, &["--fault", plan])
}

/// Runs a scenario below `fixtures`.
pub fn explore_fixture(path: &str, more: &(impl Args + ?Sized)) -> Ran {
    let project = Project::new();
    project.finish(project.command(&["run", &fixture(path)]).args(more.words()))
}

pub struct Ran {
    pub code: i32,
    /// Standard output, then standard error without the lines of progress.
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
        let all = &self.text;
        assert!(all.contains(text), "{text:?} is not in:\n{all}");
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Ran {
        let all = &self.text;
        assert!(!all.contains(text), "{text:?} is in:\n{all}");
        self
    }

    pub fn scenario(&self) -> &Value {
        &self.report["scenarios"][0]
    }

    #[track_caller]
    pub fn trials(&self) -> &[Value] {
        let trials = self.scenario()["trials"].as_array();
        trials.unwrap_or_else(|| panic!("there are no trials:\n{}", self.text))
    }

    /// The trial with this plan, its faults joined by `; `.
    #[track_caller]
    pub fn trial(&self, plan: &str) -> &Value {
        let faults: Vec<&str> = plan.split("; ").filter(|fault| !fault.is_empty()).collect();
        let faults = Value::from(faults);
        let found = self.trials().iter().find(|trial| trial["faults"] == faults);
        found.unwrap_or_else(|| panic!("`{plan}` was not tried:\n{}", self.text))
    }

    /// The run fails, this plan breaks this check, and no finding is of another check.
    #[track_caller]
    pub fn finds(&self, check: &str, plan: &str) -> &Ran {
        let violations = &self.exits(1).trial(plan)["violations"];
        assert_eq!(violations, &Value::from([check]), "{}", self.text);
        for finding in self.scenario()["findings"].as_array().unwrap() {
            assert_eq!(finding["check"], check, "{}", self.text);
        }
        self
    }

    /// This plan has these effects, and no others.
    #[track_caller]
    pub fn leaves(&self, plan: &str, effects: Value) -> &Ran {
        let found = &self.trial(plan)["effects"];
        assert_eq!(found, &effects, "{plan}:\n{}", self.text);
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
