//! The guards file, read and checked.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use atmostonce_model::words;
use atmostonce_scenario::{TomlFile, learn_from_toml};
use serde::Deserialize;
use toml::Spanned;

use super::args::AuditArgs;
use crate::exit::Failure;

const DEFAULT_FILE: &str = "mutants/guards.toml";
const FORMAT: i64 = 1;

/// Every path but `root` is relative to the root, and stays below it.
pub struct Project {
    /// As it is reached from the current folder.
    pub root: PathBuf,
    /// Folders of the copy that go first on `PATH`.
    pub path: Vec<PathBuf>,
    /// Folders of build output that are kept from one audit to the next.
    pub cache: Vec<PathBuf>,
    pub exclude: Vec<PathBuf>,
    pub guards: Vec<NamedGuard>,
    pub mutants: Vec<Mutants>,
    pub text: String,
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
    pub suite: Suite,
}

/// What ought to notice a change.
#[derive(Clone)]
pub struct Suite {
    pub build: Option<String>,
    /// Files and folders.
    pub scenarios: Vec<PathBuf>,
    pub tests: Vec<String>,
    /// The longest that each of them may take on changed code.
    pub timeout: Option<Duration>,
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
    scenarios: Vec<Text>,
    test: Option<String>,
    build: Option<String>,
    timeout: Option<Text>,
}

impl Project {
    pub fn load(args: &AuditArgs) -> Result<Project, Failure> {
        let path = args.file.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        let mut project = match (args.file.is_some() || path.exists(), args.cargo_mutants) {
            (true, _) => Reader(TomlFile::read(path)?).project(path, args.cargo_mutants)?,
            (false, true) => Project::at(PathBuf::from(".")),
            (false, false) => {
                return Err(Failure(format!(
                    "there is no {DEFAULT_FILE} here. Name a file that lists guards like this one:\n\
                     [[guard]]\nname = \"a retry reuses the key\"\nfile = \"pay.py\"\nfind = \"key = order.key\"\n\
                     replace = \"key = uuid4().hex\"\nscenarios = [\"pay.toml\"]"
                )));
            }
        };
        if !args.cargo_mutants {
            let empty = format!(
                "{} has no [[guard]], so an audit would prove nothing",
                path.display()
            );
            return if project.guards.is_empty() {
                Err(Failure(empty))
            } else {
                Ok(project)
            };
        }
        if project.mutants.is_empty() {
            project.mutants.push(Mutants {
                args: Vec::new(),
                suite: project.every_suite(None, None),
            });
        }
        if project.path.is_empty() {
            project.path.push("target/debug".into());
        }
        Ok(project)
    }

    fn at(root: PathBuf) -> Project {
        let cache = Vec::from_iter(root.join("Cargo.toml").is_file().then(|| "target".into()));
        let (path, exclude, guards, mutants) = Default::default();
        Project {
            root,
            path,
            cache,
            exclude,
            guards,
            mutants,
            text: String::new(),
        }
    }

    /// All that the named guards run, or else the folder `scenarios`.
    fn every_suite(&self, build: Option<String>, timeout: Option<Duration>) -> Suite {
        fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
            items
                .collect::<std::collections::BTreeSet<T>>()
                .into_iter()
                .collect()
        }
        let mut scenarios = distinct(
            self.guards
                .iter()
                .flat_map(|guard| guard.suite.scenarios.clone()),
        );
        let tests = distinct(
            self.guards
                .iter()
                .flat_map(|guard| guard.suite.tests.clone()),
        );
        scenarios.extend(self.guards.is_empty().then(|| "scenarios".into()));
        Suite {
            build: build.or(Some("cargo build".into())),
            scenarios,
            tests,
            timeout,
        }
    }

    pub fn has_scenarios(&self, for_mutants: bool) -> bool {
        if for_mutants {
            self.mutants
                .iter()
                .any(|table| !table.suite.scenarios.is_empty())
        } else {
            self.guards
                .iter()
                .any(|guard| !guard.suite.scenarios.is_empty())
        }
    }

    /// The files that an audit changes, and the scenarios whose folders its commands run in.
    pub fn touched(&self) -> Vec<PathBuf> {
        let suites = self
            .guards
            .iter()
            .map(|guard| &guard.suite)
            .chain(self.mutants.iter().map(|each| &each.suite));
        let scenarios = suites.flat_map(|suite| &suite.scenarios);
        self.guards
            .iter()
            .map(|guard| &guard.file)
            .chain(scenarios)
            .cloned()
            .collect()
    }
}

struct Reader(TomlFile);

impl Reader {
    fn project(self, path: &Path, for_mutants: bool) -> Result<Project, Failure> {
        let table = self.0.parse::<toml::Table>()?;
        learn_from_toml(&table);
        // The version is looked at first: a newer file's keys would otherwise be reported as
        // misspelt.
        let format = table.get("format").and_then(toml::Value::as_integer);
        if let Some(format) = format.filter(|format| *format != FORMAT) {
            let path = path.display();
            return Err(Failure(format!(
                "{path} is format {format}, and this release reads {FORMAT}; upgrade atmostonce"
            )));
        }
        let file: FileSyntax = self.0.parse()?;
        let mut project = Project::at(self.root(path, file.root.as_ref())?);
        project.path = self.paths(&file.path.unwrap_or_default())?;
        project.exclude = self.paths(&file.exclude)?;
        if let Some(cache) = &file.cache {
            project.cache = self.paths(cache)?;
            if let Some((root, _)) = cache
                .iter()
                .zip(&project.cache)
                .find(|(_, path)| path.as_os_str().is_empty())
            {
                return Err(self
                    .0
                    .error(
                        root.span(),
                        "this is `root` itself; name a folder of build output",
                    )
                    .into());
            }
        }
        let timeout = self.duration(file.timeout.as_ref())?;
        for guard in file.guard {
            let (name, at) = (guard.name.get_ref().trim().to_owned(), guard.name.span());
            if name.is_empty() || project.guards.iter().any(|other| other.name == name) {
                return Err(self
                    .0
                    .error(at, "each guard needs a name of its own")
                    .into());
            }
            let build = guard.build.or(file.build.clone());
            let timeout = self.duration(guard.timeout.as_ref())?.or(timeout);
            let suite = self.suite(at, &guard.scenarios, guard.test, build, timeout)?;
            let (file, find, replace) = (self.path(&guard.file)?, guard.find, guard.replace);
            project.guards.push(NamedGuard {
                name,
                file,
                find,
                replace,
                suite,
            });
        }
        for table in file.mutants {
            let (at, table) = (table.span(), table.into_inner());
            let by_default = (!table.scenarios.is_empty()).then(|| "cargo build".to_owned());
            let build = table.build.or(file.build.clone()).or(by_default);
            let timeout = self.duration(table.timeout.as_ref())?.or(timeout);
            let suite = self.suite(at, &table.scenarios, table.test, build, timeout)?;
            project.mutants.push(Mutants {
                args: table.args,
                suite,
            });
        }
        if for_mutants && project.mutants.is_empty() {
            project.mutants.push(Mutants {
                args: Vec::new(),
                suite: project.every_suite(file.build, timeout),
            });
        }
        Ok(Project {
            text: self.0.text,
            ..project
        })
    }

    fn root(&self, file: &Path, written: Option<&Text>) -> Result<PathBuf, Failure> {
        let folder = std::path::absolute(file)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        let root = folder.join(written.map_or(".", |root| root.get_ref()));
        let Some(root) = root.canonicalize().ok().filter(|root| root.is_dir()) else {
            let message = format!(
                "there is no folder {}; `root` starts at this file's folder",
                root.display()
            );
            return Err(self
                .0
                .error(written.map(Spanned::span).unwrap_or_default(), message)
                .into());
        };
        let here = std::env::current_dir()?;
        Ok(root
            .strip_prefix(here)
            .map_or(root.clone(), |below| Path::new(".").join(below)))
    }

    fn suite(
        &self,
        at: std::ops::Range<usize>,
        scenarios: &[Text],
        test: Option<String>,
        build: Option<String>,
        timeout: Option<Duration>,
    ) -> Result<Suite, Failure> {
        let given = |command: &String| !command.trim().is_empty();
        let (scenarios, tests) = (self.paths(scenarios)?, Vec::from_iter(test.filter(given)));
        if scenarios.is_empty() && tests.is_empty() {
            let message = "nothing could notice this change; add `scenarios = [\"FILE\"]` or `test = \"COMMAND\"`";
            return Err(self.0.error(at, message).into());
        }
        Ok(Suite {
            build: build.filter(given),
            scenarios,
            tests,
            timeout,
        })
    }

    fn paths(&self, written: &[Text]) -> Result<Vec<PathBuf>, Failure> {
        written.iter().map(|each| self.path(each)).collect()
    }

    /// A path that left the root would leave the copy too.
    fn path(&self, written: &Text) -> Result<PathBuf, Failure> {
        let mut path = PathBuf::new();
        for part in Path::new(written.get_ref()).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => {
                    let message = "this is outside `root`, and only `root` is copied. Write the path from `root`, and \
                                   make that a folder that holds everything";
                    return Err(self.0.error(written.span(), message).into());
                }
            }
        }
        Ok(path)
    }

    fn duration(&self, written: Option<&Text>) -> Result<Option<Duration>, Failure> {
        let read = |text: &Text| {
            words::parse_duration(text.get_ref()).map_err(|why| self.0.error(text.span(), why.0))
        };
        Ok(written.map(read).transpose()?)
    }
}
