//! Replay files. A simulation is code, so its file names the test that describes it.

use std::cell::Cell;
use std::env;
use std::path::{Path, PathBuf};

use atmostonce_links::{fingerprint, hide_outcome};
use atmostonce_model::{Outcome, Verdict};
use atmostonce_report::audit::Simulated;
use atmostonce_report::{
    Error, Folder, Replay, ReplayNames, ReplayOptions, Replayed, Saved, Simulation, Source,
};

use crate::Plan;

thread_local! {
    /// The test runner gives each test a thread of its own, named after it.
    static SEARCHES: Cell<u32> = const { Cell::new(0) };
}

/// Where in a test suite a simulation is run.
pub(crate) struct Site {
    name: String,
    test: String,
    search: Option<u32>,
}

impl Site {
    /// The next search of this test.
    pub fn next(name: &str) -> Site {
        SEARCHES.set(SEARCHES.get() + 1);
        Site {
            search: Some(SEARCHES.get()),
            ..Site::any(name)
        }
    }

    /// A plan that is run on its own, as proptest does a varying number of times.
    pub fn any(name: &str) -> Site {
        Site {
            name: name.to_owned(),
            test: std::thread::current().name().unwrap_or_default().to_owned(),
            search: None,
        }
    }

    /// The plan that this process was started to replay here.
    ///
    /// # Panics
    ///
    /// If the file cannot be read: a search that passes in its place would look like a replay that
    /// passes.
    pub fn wanted(&self) -> Option<Plan> {
        let path = PathBuf::from(env::var_os(Simulation::REPLAY_VARIABLE)?);
        let replay = Replay::read(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", Simulation::REPLAY_VARIABLE));
        let Source::Simulation(saved) = &replay.source else {
            return None;
        };
        let is_here =
            replay.name == self.name && saved.test == self.test && saved.search == self.search;
        is_here.then(|| Plan::new(replay.faults.texts()).with_seed(saved.seed))
    }

    /// Tells `atmostonce replay`, if that is who asked, how the trial went.
    pub fn answer(&self, verdict: Verdict, text: &str) {
        if let Some(path) = env::var_os(Simulation::ANSWER_VARIABLE) {
            // The command says so itself when there is no answer.
            let _ = Replayed::new(verdict, text).write(Path::new(&path));
        }
    }

    /// Tells `atmostonce audit`, if that is who runs the test, what the latest search came to.
    pub fn tell_audit(&self, outcome: &Outcome, seed: u64) {
        // After a plan has failed, proptest goes on to smaller ones that hold.
        let is_news = self.search.is_some() || outcome.verdict() != Verdict::Holds;
        if let Some(folder) = env::var_os(Simulated::VARIABLE).filter(|_| is_news) {
            let test = fingerprint(&[self.test.as_bytes()]);
            let path = Path::new(&folder).join(format!("{test:x}-{}.json", std::process::id()));
            let outcome = hide_outcome(outcome.clone());
            // Without the file, the audit goes by the test's exit code.
            let _ = Simulated::new(self.simulation(seed), &outcome).write(&path);
        }
    }

    fn simulation(&self, seed: u64) -> Simulation {
        Simulation {
            package: env::var("CARGO_PKG_NAME").ok(),
            target: test_target(),
            test: self.test.clone(),
            search: self.search,
            seed,
        }
    }

    /// Writes a file for each finding, and then for each case that did not match.
    pub fn save(&self, outcome: &Outcome, seed: u64) -> Result<Vec<PathBuf>, Error> {
        if outcome.verdict() != Verdict::Fails {
            return Ok(Vec::new());
        }
        let simulation = self.simulation(seed);
        let place = [
            simulation.package.clone(),
            simulation.target.clone(),
            Some(self.test.clone()),
            self.search.map(|n| n.to_string()),
        ];
        let place: Vec<String> = place.into_iter().flatten().collect();
        let place = place
            .join("-")
            .replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let start = place.ceil_char_boundary(place.len().saturating_sub(200));
        let folder = Folder::prepare(&out().join(&place[start..]))?;
        let source = Source::Simulation(simulation);

        let mut paths = Vec::new();
        for Saved { path, plan, check } in ReplayNames::default().next(outcome) {
            let options = ReplayOptions::default();
            let replay = Replay::new(&self.name, source.clone(), plan.clone(), check, options);
            folder.put_json(&path, &replay)?;
            paths.push(folder.path().join(path));
        }
        Ok(paths)
    }
}

/// Tests run as `target/PROFILE/deps/NAME-HASH`, and what they write belongs beside that.
fn out() -> PathBuf {
    if let Some(chosen) = env::var_os("ATMOSTONCE_OUT") {
        return chosen.into();
    }
    let in_target = |exe: PathBuf| {
        let target = exe.ancestors().find(|it| it.join("CACHEDIR.TAG").is_file());
        target.map(Path::to_owned)
    };
    let target = env::current_exe().ok().and_then(in_target);
    target.unwrap_or_else(env::temp_dir).join("atmostonce")
}

/// The name of the integration test that is running, if it is one.
fn test_target() -> Option<String> {
    let exe = env::current_exe().ok()?;
    let (built_as, _hash) = exe.file_stem()?.to_str()?.rsplit_once('-')?;
    // A package's own unit tests are built under its name, which an integration test may share.
    if env::var("CARGO_PKG_NAME").ok()?.replace('-', "_") == built_as {
        return None;
    }
    let tests = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?).join("tests");
    let is_target = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "rs") || path.join("main.rs").is_file()
    };
    let entries = tests.read_dir().ok()?.flatten();
    entries
        .map(|entry| entry.path())
        .filter(is_target)
        .filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned()))
        .find(|name| name.replace('-', "_") == built_as)
}
