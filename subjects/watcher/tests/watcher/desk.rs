//! A root folder with tasks in it, and watchers that work there.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

pub const AWAIT_GO: &str = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.02; done";

pub struct Desk {
    root: tempfile::TempDir,
    /// Locked from the start. Many handlers can wait for it at no cost.
    pub gate: File,
}

/// Killed when dropped.
pub struct Running(Child);

impl Desk {
    pub fn with_tasks(tasks: usize) -> Self {
        let root = tempfile::tempdir().unwrap();
        let desk = Self {
            gate: File::create(root.path().join("gate")).unwrap(),
            root,
        };
        desk.gate.lock().unwrap();
        ["inbox", "archive"]
            .iter()
            .for_each(|folder| fs::create_dir(desk.path(folder)).unwrap());
        (0..tasks)
            .for_each(|task| desk.write(&format!("inbox/t{task}"), &format!("task {task}\n")));
        desk
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_watcher"));
        command.current_dir(self.root.path()).arg(".");
        command
    }

    pub fn start(&self, options: &[&str], handler: &str) -> Running {
        let script = format!("echo \"$WATCHER_TASK\" >>runs; {handler}");
        Running(
            self.command()
                .args(options)
                .args(["--", "sh", "-c", &script])
                .spawn()
                .unwrap(),
        )
    }

    pub fn run(&self, handler: &str) {
        assert!(self.start(&["--once"], handler).succeeds());
    }

    /// What a pass with this handler says before it exits with 1.
    pub fn errors_of(&self, handler: &[&str]) -> String {
        let errors = File::create(self.path("errors")).unwrap();
        let watcher = Running(
            self.command()
                .args(["--once", "--"])
                .args(handler)
                .stderr(errors)
                .spawn()
                .unwrap(),
        );
        assert_eq!(watcher.exit_code(), Some(1));
        self.read("errors")
    }

    /// The exit code and the output of a script that can call `watcher`, under the usual umask.
    pub fn script(&self, script: &str) -> (i32, String) {
        let script =
            format!("watcher() {{ \"$0\" \"$@\"; }}; umask 022; exec >output 2>&1; {script}");
        let mut shell = Command::new("bash");
        shell
            .current_dir(self.root.path())
            .args(["-c", &script, env!("CARGO_BIN_EXE_watcher")]);
        (
            Running(shell.spawn().unwrap()).exit_code().unwrap(),
            self.read("output"),
        )
    }

    /// The kind and the file of each line of `watcher status`.
    pub fn status(&self) -> Vec<String> {
        let (code, output) = self.script("watcher status .");
        assert_eq!(code, 0, "{output}");
        let root = format!("{}/", self.root.path().canonicalize().unwrap().display());
        let shorten = |line: &str| {
            line.rsplit_once('\t')
                .unwrap()
                .0
                .replace(&root, "")
                .replace('"', "")
        };
        output
            .lines()
            .map(|line| shorten(line).replace('\t', " "))
            .collect()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.path(path), text).unwrap();
    }

    /// Gives the first task a claim that no watcher holds.
    pub fn leave_journal(&self, journal: &str) {
        fs::create_dir(self.path("claims")).unwrap();
        self.write("claims/t0", journal);
    }

    pub fn put_back(&self) {
        fs::rename(self.path("archive/t0"), self.path("inbox/t0")).unwrap();
    }

    pub fn count(&self, folder: &str) -> usize {
        fs::read_dir(self.path(folder)).unwrap().count()
    }

    pub fn runs(&self) -> usize {
        self.read("runs").lines().count()
    }

    /// The kinds of the first task's entries.
    pub fn journal(&self) -> Vec<String> {
        let kind = |line: &str| {
            line.strip_prefix("{\"")?
                .split('"')
                .next()
                .map(str::to_owned)
        };
        self.read("claims/t0").lines().filter_map(kind).collect()
    }

    pub fn assert_tidy(&self) {
        assert_eq!(
            ["claims", "holds", "drafts"].map(|folder| self.count(folder)),
            [0, 0, 0]
        );
    }
}

impl Running {
    pub fn succeeds(self) -> bool {
        self.exit_code() == Some(0)
    }

    fn exit_code(mut self) -> Option<i32> {
        wait_for(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_for(mut event: impl FnMut() -> bool) {
    let started = Instant::now();
    while !event() {
        assert!(
            started.elapsed() < Duration::from_secs(30),
            "the event never came"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}
