//! Starts commands, and runs those that are not under test: set-up, actions, observers and checks.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use atmostonce_links::Caller;
use atmostonce_model::{Event, Printed};
use atmostonce_sandbox::{Exit, Launch, Output, Run};
use tokio::io::AsyncReadExt;

use super::{Broken, Trial};
use crate::capture::{self, Captured};
use atmostonce_scenario::Command;

/// The most that `[effects]` or `[claims]` may print.
const LONGEST_READING: u64 = 16 * 1024 * 1024;

/// How a helper command ended.
pub(super) struct Finished {
    pub exit: Exit,
    pub stdout: String,
    /// What may be shown of both its outputs, if it failed.
    shown: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// The shell's codes for a program that is missing or cannot be run.
    pub fn never_ran(&self) -> bool {
        matches!(self.exit, Exit::Code(126 | 127))
    }

    /// `WHAT failed (exit 1)`, and the last lines that it printed.
    pub fn complaint(&self, what: &str) -> String {
        format!(
            "{what} failed ({}){}",
            super::running::exit(self.exit),
            capture::last_lines(&self.shown)
        )
    }
}

/// Says what the trial is waiting for, as long as it lives.
pub(super) struct Waiting<'a>(&'a Trial, String);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut all = self.0.waiting_for.borrow_mut();
        if let Some(at) = all.iter().position(|what| *what == self.1) {
            all.remove(at);
        }
    }
}

impl Trial {
    pub(super) fn waiting(&self, what: String) -> Waiting<'_> {
        self.waiting_for.borrow_mut().push(what.clone());
        Waiting(self, what)
    }

    /// Starts a command with the links as this caller sees them.
    pub(super) async fn launch(
        self: &Rc<Self>,
        command: &Command,
        caller: &Caller,
        own: &BTreeMap<String, String>,
    ) -> Result<(Run, Output), Broken> {
        let mut env = self.rig.session.env.clone();
        env.push(("TRIAL_DIR".into(), self.dir.clone().into()));
        let variables = self.links.variables(caller)?.into_iter().chain(own.clone());
        env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        let mut launch = Launch {
            argv: command.0.iter().map(Into::into).collect(),
            env,
            dir: self.rig.scenario.dir.clone(),
            merge_output: caller.process.is_some(),
            watch: self.watched_folders(caller),
            ..Launch::default()
        };
        self.clock.prepare(&mut launch);
        let _starting = self.clock.hold();
        let (run, output) = Run::start(&launch)
            .await
            .map_err(|error| cannot_start(&command.0[0], &error))?;
        self.clock.watch(run.probe());
        self.tether.watch(run.probe());
        Ok((run, output))
    }

    /// Runs a command that has the links, with no points and no faults. What it leaves running is
    /// killed.
    pub(super) async fn help(
        self: &Rc<Self>,
        what: &str,
        command: &Command,
        env: &BTreeMap<String, String>,
    ) -> Result<Finished, Broken> {
        let _waiting = self.waiting(what.to_owned());
        let (run, output) = self
            .launch(command, &Caller::default(), env)
            .await
            .map_err(|why| format!("{what}: {why}"))?;
        let mut stdout = Vec::new();
        let read = async {
            let _ = output
                .stdout
                .take(LONGEST_READING + 1)
                .read_to_end(&mut stdout)
                .await;
        };
        let end = async {
            let exit = run.exited().await;
            run.kill_all();
            exit
        };
        let (exit, (), stderr) = tokio::join!(end, read, Captured::read(output.stderr, Vec::new()));
        if stdout.len() as u64 > LONGEST_READING {
            return Err(format!(
                "{what} printed more than 16 MiB; have it print less"
            ));
        }
        let mut shown = String::new();
        if exit != Exit::Code(0) {
            let outputs = [Captured::read_blocking(stdout.as_slice()), stderr];
            shown = outputs
                .map(|output| output.shown(&self.injector.redactor()))
                .join("\n");
        }
        Ok(Finished {
            exit,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            shown,
        })
    }

    /// Runs set-up or an action. What it starts in the background is part of the world, and lives
    /// on.
    pub(super) async fn arrange(
        self: &Rc<Self>,
        what: &str,
        command: &Command,
    ) -> Result<Finished, Broken> {
        let _waiting = self.waiting(what.to_owned());
        let running = self
            .start_aside(what, command)
            .await
            .map_err(|why| format!("{what}: {why}"))?;
        let exit = running.run.exited().await;
        let printed = if exit == Exit::Code(0) {
            None
        } else {
            self.finish(&running).await.0
        };
        Ok(Finished {
            exit,
            stdout: String::new(),
            shown: printed.map(|all| all.text).unwrap_or_default(),
        })
    }

    pub(super) async fn set_up(self: &Rc<Self>) -> Result<(), Broken> {
        if let Some(setup) = &self.rig.scenario.setup {
            // Services start after `setup`, which may make what they need, unless it calls one.
            let serve = async {
                self.services.called_too_soon().await;
                self.start_services();
                std::future::pending().await
            };
            let finished = tokio::select! {
                biased;
                finished = self.arrange("`setup`", setup) => finished?,
                never = serve => never,
            };
            if !finished.succeeded() {
                return Err(finished.complaint("`setup`"));
            }
        }
        // An observer that needs a service has nothing to tell before the services start.
        tokio::select! {
            biased;
            seeded = self.observe_seeds() => seeded,
            () = self.services.called_too_soon() => Ok(()),
        }
    }

    pub(super) async fn run_check(self: &Rc<Self>) -> Result<(), Broken> {
        const WHAT: &str = "the [checks] command";
        let Some(check) = &self.rig.scenario.check else {
            return Ok(());
        };
        let finished = self.help(WHAT, check, &BTreeMap::new()).await?;
        if finished.never_ran() {
            return Err(finished.complaint(WHAT));
        }
        if !finished.succeeded() {
            self.injector
                .record(Event::Rejected(finished.complaint(WHAT)));
            let text = finished.shown.trim_matches('\n');
            let printed = (!text.trim().is_empty()).then(|| Printed {
                source: WHAT.to_owned(),
                text: text.to_owned(),
            });
            self.output.borrow_mut().extend(printed);
        }
        Ok(())
    }
}

fn cannot_start(program: &str, error: &io::Error) -> Broken {
    let fix = match error.kind() {
        io::ErrorKind::NotFound => {
            ". A bare name is looked for on the PATH, and a path starts at the scenario's folder"
        }
        io::ErrorKind::PermissionDenied => ". Make it executable, or name its interpreter",
        _ => "",
    };
    format!("cannot start `{program}`: {error}{fix}")
}
