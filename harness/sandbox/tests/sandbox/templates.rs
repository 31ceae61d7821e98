//! Copies of a command that has done its start-up, and what ends a start-up.

use std::fs;
use std::process::Command;
use std::time::Duration;

use atmostonce_sandbox::{
    Clock, Exit, FrozenView, Launch, Layout, Network, Output, PausedClock, Run, Template, View,
};
use tempfile::TempDir;

use crate::{line, rest};

tests![
    each_copy_has_the_start_up_and_nothing_of_the_last_copy,
    a_start_up_ends_before_what_a_copy_would_get_wrong,
    a_program_that_is_given_its_id_or_starts_quickly_or_is_static_is_not_copied,
    a_copy_is_killed_with_its_descendants_and_the_template_with_its_handle,
    a_copy_finds_that_no_time_has_passed_until_real_time_catches_up,
];

const AN_HOUR: Duration = Duration::from_secs(3600);

/// A folder with `start_up.c` built in it.
struct Program {
    dir: TempDir,
    /// They take 0.3 s of CPU time.
    turns: u64,
}

struct Held<'a> {
    program: &'a Program,
    script: String,
    template: Template,
    clock: PausedClock,
    files: FrozenView,
}

impl Program {
    fn build() -> Program {
        Program::build_with("-pthread")
    }

    fn build_with(flag: &str) -> Program {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("project")).unwrap();
        let program = dir.path().join("project/program");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/start_up.c");
        let mut cc = Command::new("cc");
        cc.args([source, flag, "-o"]).arg(&program);
        assert!(cc.status().unwrap().success());
        let measured = Command::new(program).args(["measure", "50000000"]).output();
        let micros = String::from_utf8(measured.unwrap().stdout).unwrap();
        let turns = 50_000_000 * 300_000 / micros.trim().parse::<u64>().unwrap();
        Program { dir, turns }
    }

    fn script(&self, mode: &str) -> String {
        format!("exec ./program '{mode}' {}", self.turns)
    }

    fn new_dir(&self) -> std::path::PathBuf {
        TempDir::new_in(&self.dir).unwrap().keep()
    }

    fn view(&self) -> View {
        let layout = Layout {
            private: vec![self.dir.path().join("project")],
            ..Layout::default()
        };
        View::new(&self.new_dir(), &layout).unwrap()
    }

    fn launch(&self, script: &str, view: &View, clock: &Clock, real: &str) -> Launch {
        let mut launch = Launch {
            dir: self.dir.path().join("project"),
            env: vec![("REAL".into(), self.dir.path().join(real).into())],
            view: Some(view.clone()),
            network: Some(Network::new().unwrap()),
            merge_output: true,
            ..crate::sh(script)
        };
        clock.prepare(&mut launch);
        launch
    }

    async fn hold(&self, script: &str, life: Duration) -> Option<Held<'_>> {
        let (view, clock) = (self.view(), Clock::new().unwrap());
        let launch = self.launch(script, &view, &clock, "rehearsed");
        let moment = Template::rehearse(&launch).await.unwrap()?;
        let (view, clock) = (self.view(), Clock::ahead(life).unwrap());
        let launch = self.launch(script, &view, &clock, "real");
        let template = Template::hold(&launch, moment).await.unwrap();
        Some(Held {
            program: self,
            script: script.to_owned(),
            template: template.expect("it goes as rehearsed"),
            clock: clock.pause(),
            files: view.freeze().unwrap(),
        })
    }
}

impl Held<'_> {
    async fn start(&self) -> (Run, Output) {
        let view = self.files.branch(&self.program.new_dir()).unwrap();
        let clock = self.clock.resume().unwrap().unwrap();
        let launch = self.program.launch(&self.script, &view, &clock, "real");
        self.template.copy(&launch).await.unwrap()
    }

    /// Runs a copy, whose own checks must hold. It gives its two numbers and the seconds that it
    /// found to have passed.
    async fn run(&self) -> [u64; 3] {
        let (run, mut output) = self.start().await;
        let printed = rest(&mut output.stdout).await;
        assert_eq!(
            run.exited().await,
            Exit::Code(0),
            "{}: {printed}",
            self.script
        );
        run.gone().await;
        let numbers = printed
            .strip_prefix("starting\n")
            .unwrap()
            .split_whitespace();
        let numbers = Vec::from_iter(numbers.map(|number| number.parse().unwrap()));
        numbers.try_into().unwrap()
    }
}

async fn each_copy_has_the_start_up_and_nothing_of_the_last_copy() {
    let program = Program::build();
    let held = program
        .hold(&program.script("plain"), AN_HOUR)
        .await
        .unwrap();
    let first = held.run().await;
    for _ in 0..3 {
        assert_eq!(held.run().await[..2], first[..2]);
    }
    assert!(!program.dir.path().join("project/log").exists());
}

async fn a_start_up_ends_before_what_a_copy_would_get_wrong() {
    let program = Program::build();
    for mode in [
        "id",
        "file",
        "new file",
        "socket",
        "epoll",
        "shared",
        "recursive mutex",
        "checked mutex",
        "write lock",
        "alarm",
        "real file",
    ] {
        let held = program.hold(&program.script(mode), AN_HOUR).await;
        let held = held.expect(mode);
        let (first, second) = (held.run().await, held.run().await);
        assert_eq!(first[0], second[0], "{mode}");
        assert_ne!(first[1], second[1], "{mode}");
    }
}

async fn a_program_that_is_given_its_id_or_starts_quickly_or_is_static_is_not_copied() {
    let program = Program::build();
    let given = format!("ID=$$ {}", program.script("given id"));
    for script in [&given, "exec ./program plain 1"] {
        assert!(program.hold(script, AN_HOUR).await.is_none(), "{script}");
    }
    // The tracer keeps it on the clock, and a copy's tracer would not know that.
    let program = Program::build_with("-static");
    assert!(
        program
            .hold(&program.script("plain"), AN_HOUR)
            .await
            .is_none()
    );
}

async fn a_copy_is_killed_with_its_descendants_and_the_template_with_its_handle() {
    let program = Program::build();
    let held = program
        .hold(&program.script("stay"), AN_HOUR)
        .await
        .unwrap();
    for is_dropped in [false, true, false] {
        let (run, mut output) = held.start().await;
        while line(&mut output).await != "started" {}
        let processes = run.processes();
        let copies = processes.iter().filter(|it| it.name == "program");
        assert_eq!(copies.count(), 1);
        if !is_dropped {
            run.kill_all();
            assert_eq!(run.exited().await, Exit::Signal(9));
        }
        drop(run);
        assert_eq!(rest(&mut output.stdout).await, "");
        assert!(held.template.is_alive());
    }
    let project = program.dir.path().join("project").canonicalize().unwrap();
    let is_at_work = || {
        let mut all = fs::read_dir("/proc").unwrap().flatten();
        all.any(|it| fs::read_link(it.path().join("cwd")).is_ok_and(|cwd| cwd == project))
    };
    assert!(is_at_work() && held.template.works_in(&project));
    drop(held);
    assert!(!is_at_work());
}

async fn a_copy_finds_that_no_time_has_passed_until_real_time_catches_up() {
    let program = Program::build();
    let script = program.script("plain");
    let held = program.hold(&script, AN_HOUR).await.unwrap();
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(held.run().await[2] < 4);
    let held = program
        .hold(&script, Duration::from_millis(1))
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_millis(2)).await;
    assert!(held.clock.resume().unwrap().is_none());
}
