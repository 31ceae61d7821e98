//! The guards file and its list of survivors, read and checked.

use std::num::NonZero;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use atmostonce_model::words;
use atmostonce_report::audit::Survivor;
use atmostonce_scenario::{TomlFile, learn_from_toml};
use serde::Deserialize;
use toml::Spanned;

use crate::error::Error;
use crate::options::Options;
use crate::test_command::Test;

const DEFAULT_FILE: &str = "mutants/guards.toml";
const FORMAT: i64 = 1;

/// Every path but `root` is relative to the root, and stays below it.
#[derive(Default)]
pub struct Project {
    /// As it is reached from the current folder.
    pub(crate) root: PathBuf,
    /// Folders of the copy that go first on `PATH`.
    pub(crate) path: Vec<PathBuf>,
    /// Folders of build output that are kept from one audit to the next.
    pub(crate) cache: Vec<PathBuf>,
    pub(crate) exclude: Vec<PathBuf>,
    pub(crate) verdict_cache: Option<PathBuf>,
    pub(crate) threshold: Option<f64>,
    pub(crate) survivors: Option<Vec<Survivor>>,
    pub(crate) guards: Vec<NamedGuard>,
    pub(crate) mutants: Vec<Mutants>,
    /// Of both files.
    pub(crate) text: String,
}

pub struct NamedGuard {
    pub name: String,
    pub file: PathBuf,
    pub find: String,
    pub replace: String,
    pub suite: Suite,
}

/// One run of cargo-mutants.
pub struct Mutants {
    pub args: Vec<String>,
    /// How many of its mutants to audit. `None` stands for all.
    pub sample: Option<NonZero<usize>>,
    pub suite: Suite,
}

/// What ought to notice a change.
#[derive(Clone, Debug, Default)]
pub struct Suite {
    pub build: Option<String>,
    /// Files and folders.
    pub scenarios: Vec<PathBuf>,
    pub tests: Vec<Test>,
    pub cargo_tests: CargoTests,
    /// The longest that each of them may take on changed code.
    pub timeout: Option<Duration>,
    /// The files and folders that a cached verdict depends on. `None` stands for all of the root.
    pub inputs: Option<Vec<PathBuf>>,
}

/// Rust tests that are run one at a time, once `mutants::single_tests` has listed them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CargoTests {
    /// Each is a `cargo test` command.
    pub commands: Vec<String>,
    /// Parts of the names of tests to leave out.
    #[serde(default)]
    pub skip: Vec<String>,
    /// Goes before each test program in its shell command.
    #[serde(default)]
    pub wrapper: String,
    /// Whether the mutants are compiled all at once.
    #[serde(default)]
    pub one_build: bool,
}

type Text = Spanned<String>;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct FileSyntax {
    #[serde(rename = "format")]
    _format: Option<i64>,
    root: Option<Text>,
    build: Option<String>,
    timeout: Option<Text>,
    path: Option<Vec<Text>>,
    cache: Option<Vec<Text>>,
    exclude: Vec<Text>,
    verdict_cache: Option<Text>,
    inputs: Option<Vec<Text>>,
    threshold: Option<Spanned<f64>>,
    survivors: Option<Text>,
    guard: Vec<GuardSyntax>,
    mutants: Vec<Spanned<MutantsSyntax>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GuardSyntax {
    name: Text,
    file: Text,
    find: String,
    replace: String,
    #[serde(default)]
    scenarios: Vec<Text>,
    test: Option<String>,
    build: Option<String>,
    timeout: Option<Text>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct MutantsSyntax {
    args: Vec<String>,
    sample: Option<NonZero<usize>>,
    scenarios: Vec<Text>,
    test: Option<String>,
    cargo_tests: CargoTests,
    build: Option<String>,
    timeout: Option<Text>,
    inputs: Option<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SurvivorsSyntax {
    #[serde(default)]
    survivors: Vec<GroupSyntax>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupSyntax {
    reason: Text,
    mutants: Vec<String>,
}

impl Project {
    pub fn load(options: &Options) -> Result<Project, Error> {
        let path = options.file.unwrap_or(Path::new(DEFAULT_FILE));
        let (mut project, defaults) = if options.file.is_some() || path.exists() {
            Reader(TomlFile::read(path)?).project(path)?
        } else if options.cargo_mutants {
            (Project::at(PathBuf::from(".")), Suite::default())
        } else {
            return Err(Error::Other(format!(
                "there is no {DEFAULT_FILE} here. Name a file that lists guards like this one:\n\
                 [[guard]]\nname = \"a retry reuses the key\"\nfile = \"pay.py\"\n\
                 find = \"key = order.key\"\nreplace = \"key = uuid4().hex\"\n\
                 scenarios = [\"pay.toml\"]"
            )));
        };
        if options.cargo_mutants {
            if project.mutants.is_empty() {
                let suite = project.every_suite(defaults);
                project.mutants.push(Mutants {
                    args: Vec::new(),
                    sample: None,
                    suite,
                });
            }
            if project.path.is_empty() {
                project.path.push("target/debug".into());
            }
        } else if project.guards.is_empty() {
            let path = path.display();
            return Err(format!("{path} has no [[guard]], so an audit would prove nothing").into());
        }
        Ok(project)
    }

    fn at(root: PathBuf) -> Project {
        Project {
            cache: Vec::from_iter(root.join("Cargo.toml").is_file().then(|| "target".into())),
            root,
            ..Project::default()
        }
    }

    /// All that the named guards run, or else the folder `scenarios`.
    fn every_suite(&self, mut all: Suite) -> Suite {
        for NamedGuard { suite, .. } in &self.guards {
            all.scenarios.extend(suite.scenarios.clone());
            all.tests.extend(suite.tests.clone());
        }
        all.scenarios
            .extend(self.guards.is_empty().then(|| "scenarios".into()));
        all.scenarios.sort();
        all.scenarios.dedup();
        all.tests.sort_by(|a, b| a.command.cmp(&b.command));
        all.tests.dedup();
        all.build.get_or_insert("cargo build".into());
        all
    }

    pub fn has_scenarios(&self, for_mutants: bool) -> bool {
        let has_some = |suite: &Suite| !suite.scenarios.is_empty();
        if for_mutants {
            self.mutants.iter().any(|table| has_some(&table.suite))
        } else {
            self.guards.iter().any(|guard| has_some(&guard.suite))
        }
    }

    /// The files that an audit changes, and the scenarios whose folders its commands run in.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.guards.iter().map(|guard| &guard.file);
        let of_guards = self.guards.iter().flat_map(|it| &it.suite.scenarios);
        let of_mutants = self.mutants.iter().flat_map(|it| &it.suite.scenarios);
        files.chain(of_guards).chain(of_mutants)
    }
}

struct Reader(TomlFile);

impl Reader {
    /// The project, and the suite that has the file's defaults.
    fn project(self, path: &Path) -> Result<(Project, Suite), Error> {
        let table = self.0.parse::<toml::Table>()?;
        learn_from_toml(&table);
        // The version is looked at first: a newer file's keys would otherwise be reported as
        // misspelt.
        let format = table.get("format").and_then(toml::Value::as_integer);
        if let Some(format) = format.filter(|format| *format != FORMAT) {
            let path = path.display();
            return Err(Error::Other(format!(
                "{path} is format {format}, and this release reads {FORMAT}; upgrade atmostonce"
            )));
        }
        let file: FileSyntax = self.0.parse()?;
        let mut project = Project::at(self.root(path, file.root.as_ref())?);
        project.path = self.paths(&file.path.unwrap_or_default())?;
        project.exclude = self.paths(&file.exclude)?;
        if let Some(cache) = &file.cache {
            project.cache = self.paths(cache)?;
            if let Some(at) = project.cache.iter().position(|it| it == Path::new("")) {
                let why = "this is `root` itself; name a folder of build output";
                return Err(self.error(cache[at].span(), why));
            }
        }
        project.verdict_cache = file.verdict_cache.map(|it| self.path(&it)).transpose()?;
        project.threshold = file.threshold.map(|it| self.percentage(it)).transpose()?;
        project.text = self.0.text.clone();
        if let Some(survivors) = &file.survivors {
            let list = Reader(TomlFile::read(&project.root.join(self.path(survivors)?))?);
            project.survivors = Some(list.survivors()?);
            project.text += &list.0.text;
        }
        let defaults = Suite {
            build: file.build,
            timeout: self.duration(file.timeout.as_ref())?,
            inputs: self.inputs(file.inputs, &project.root)?,
            ..Suite::default()
        };
        for guard in file.guard {
            let name = guard.name.get_ref().trim().to_owned();
            if name.is_empty() || project.guards.iter().any(|other| other.name == name) {
                return Err(self.error(guard.name.span(), "each guard needs a name of its own"));
            }
            let own = Suite {
                build: guard.build,
                scenarios: self.paths(&guard.scenarios)?,
                tests: Vec::from_iter(guard.test.as_deref().map(Test::whole)),
                timeout: self.duration(guard.timeout.as_ref())?,
                ..Suite::default()
            };
            project.guards.push(NamedGuard {
                name,
                suite: self.suite(guard.name.span(), own, &defaults)?,
                file: self.path(&guard.file)?,
                find: guard.find,
                replace: guard.replace,
            });
        }
        for table in file.mutants {
            let at = table.span();
            let table = table.into_inner();
            let by_default = (!table.scenarios.is_empty()).then(|| "cargo build".to_owned());
            let own = Suite {
                build: table.build.or(defaults.build.clone()).or(by_default),
                scenarios: self.paths(&table.scenarios)?,
                tests: Vec::from_iter(table.test.as_deref().map(Test::whole)),
                cargo_tests: table.cargo_tests,
                timeout: self.duration(table.timeout.as_ref())?,
                inputs: self.inputs(table.inputs, &project.root)?,
            };
            project.mutants.push(Mutants {
                args: table.args,
                sample: table.sample,
                suite: self.suite(at, own, &defaults)?,
            });
        }
        Ok((project, defaults))
    }

    fn survivors(&self) -> Result<Vec<Survivor>, Error> {
        let mut all = Vec::new();
        for group in self.0.parse::<SurvivorsSyntax>()?.survivors {
            let reason = group.reason.get_ref().trim();
            if reason.is_empty() {
                return Err(self.error(group.reason.span(), "say why these need not be caught"));
            }
            all.extend(group.mutants.into_iter().map(|name| Survivor {
                name,
                reason: reason.to_owned(),
                alike: 0,
            }));
        }
        Ok(all)
    }

    fn error(&self, at: Range<usize>, message: impl Into<String>) -> Error {
        self.0.error(at, message).into()
    }

    fn root(&self, file: &Path, written: Option<&Text>) -> Result<PathBuf, Error> {
        let folder = std::path::absolute(file)?.with_file_name("");
        let root = folder.join(written.map_or(".", |root| root.get_ref()));
        let Some(root) = root.canonicalize().ok().filter(|root| root.is_dir()) else {
            let root = root.display();
            let why = format!("there is no folder {root}; `root` starts at this file's folder");
            return Err(self.error(written.map(Spanned::span).unwrap_or_default(), why));
        };
        let below = root.strip_prefix(std::env::current_dir()?);
        Ok(below.map_or(root.clone(), |below| Path::new(".").join(below)))
    }

    /// Fills a suite in from the defaults, and checks it.
    fn suite(&self, at: Range<usize>, mut suite: Suite, defaults: &Suite) -> Result<Suite, Error> {
        let given = |command: &String| !command.trim().is_empty();
        suite.build = suite.build.or(defaults.build.clone()).filter(given);
        suite.timeout = suite.timeout.or(defaults.timeout);
        suite.inputs = suite.inputs.or(defaults.inputs.clone());
        suite.tests.retain(|test| given(&test.command));
        let cargo_tests = &suite.cargo_tests.commands;
        if suite.scenarios.is_empty() && suite.tests.is_empty() && cargo_tests.is_empty() {
            let why = "nothing could notice this change; add `scenarios = [\"FILE\"]` or \
                       `test = \"COMMAND\"`";
            return Err(self.error(at, why));
        }
        if suite.cargo_tests.one_build && cargo_tests.is_empty() {
            let why = "`one_build` needs a command to build with, such as \
                       `cargo_tests.commands = [\"cargo test\"]`";
            return Err(self.error(at, why));
        }
        let is_plain = |command: &String| {
            Test::whole(command).build.is_some() && !command.split_whitespace().any(|it| it == "--")
        };
        if !cargo_tests.iter().all(is_plain) {
            let why = "each of `cargo_tests.commands` must be one `cargo test`, with options that \
                       choose targets and no `--` or `--doc`; put any other command in `test`";
            return Err(self.error(at, why));
        }
        Ok(suite)
    }

    /// An input that is misspelt would let verdicts outlive the changes to the real one.
    fn inputs(
        &self,
        written: Option<Vec<Text>>,
        root: &Path,
    ) -> Result<Option<Vec<PathBuf>>, Error> {
        for input in written.iter().flatten() {
            if !root.join(self.path(input)?).exists() {
                return Err(self.error(input.span(), "there is no such file or folder in `root`"));
            }
        }
        written.map(|written| self.paths(&written)).transpose()
    }

    fn percentage(&self, written: Spanned<f64>) -> Result<f64, Error> {
        // 0.95 is more likely meant as 95% than as what it says.
        if (1.0..=100.0).contains(written.get_ref()) {
            return Ok(written.into_inner());
        }
        Err(self.error(written.span(), "this is a percentage, from 1 to 100"))
    }

    fn paths(&self, written: &[Text]) -> Result<Vec<PathBuf>, Error> {
        written.iter().map(|each| self.path(each)).collect()
    }

    /// A path that left the root would leave the copy too.
    fn path(&self, written: &Text) -> Result<PathBuf, Error> {
        let mut path = PathBuf::new();
        for part in Path::new(written.get_ref()).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => {
                    let why = "this is outside `root`, and only `root` is copied. Write the path \
                               from `root`, and make that a folder that holds everything";
                    return Err(self.error(written.span(), why));
                }
            }
        }
        Ok(path)
    }

    fn duration(&self, written: Option<&Text>) -> Result<Option<Duration>, Error> {
        let read = |text: &Text| {
            words::parse_duration(text.get_ref()).map_err(|why| self.0.error(text.span(), why.0))
        };
        Ok(written.map(read).transpose()?)
    }
}
