//! Spares an audit the changes that were caught before, so long as nothing that the verdict depends
//! on is different: the change, its suite, the inputs' contents, the flags and this release.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use atmostonce_links::fingerprint;
use atmostonce_report::Folder;
use atmostonce_report::audit::{
    self, CachedVerdict, CachedVerdicts, Change, Guard, Judgement, Verdict,
};

use crate::context::Context;
use crate::error::Error;
use crate::file::{Project, Suite};
use crate::{build_cache, tree};

const GUARDS: &str = "guards.json";
const MUTANTS: &str = "mutants.json";

pub struct VerdictCache<'a> {
    project: &'a Project,
    folder: Folder,
    file: &'static str,
    stored: CachedVerdicts,
    /// The key of each guard of this audit, by name.
    keys: HashMap<String, String>,
    /// The hash of each input.
    hashes: HashMap<PathBuf, u64>,
}

impl<'a> VerdictCache<'a> {
    /// `None` if the project has none.
    pub fn open(project: &'a Project, for_mutants: bool) -> Result<Option<Self>, Error> {
        let Some(folder) = &project.verdict_cache else {
            return Ok(None);
        };
        let folder = Folder::prepare(&project.root.join(folder))?;
        let file = if for_mutants { MUTANTS } else { GUARDS };
        Ok(Some(VerdictCache {
            project,
            stored: CachedVerdicts::read(&folder, file)?,
            folder,
            file,
            keys: HashMap::new(),
            hashes: HashMap::new(),
        }))
    }

    /// The verdict that still stands, if there is one. Inputs are read from the copy, which is what
    /// gets judged, so nothing may have been built or changed there yet.
    pub fn look_up(
        &mut self,
        context: &Context,
        name: &str,
        change: &Change,
        suite: &Suite,
    ) -> io::Result<Option<Judgement>> {
        let mut inputs = suite.inputs.clone().unwrap_or(vec![PathBuf::new()]);
        inputs.push(change.file.clone().into());
        inputs.extend(suite.scenarios.clone());
        let mut hashes = Vec::new();
        for input in inputs {
            if !self.hashes.contains_key(&input) {
                let hash = self.hash(context, &input)?;
                self.hashes.insert(input.clone(), hash);
            }
            hashes.push(self.hashes[&input]);
        }
        let release = env!("CARGO_PKG_VERSION");
        let flags = &context.options.trial_flags;
        let path = &self.project.path;
        let all = format!("{:?}", (release, flags, path, change, suite, hashes));
        let key = format!("{:016x}", fingerprint(&[all.as_bytes()]));
        let cached = self.stored.verdicts.get(name).filter(|it| it.key == key);
        self.keys.insert(name.to_owned(), key);
        let cached = cached.filter(|it| it.judgement.verdict == Verdict::Caught);
        let cached = cached.filter(|_| !context.options.fresh);
        Ok(cached.map(|cached| cached.judgement.clone()))
    }

    /// Of the names and contents of the files at or below an input, but for an audit's own output.
    fn hash(&self, context: &Context, input: &Path) -> io::Result<u64> {
        let copy = &context.copy;
        let built = Vec::from_iter(self.project.cache.iter().map(|it| copy.dir.join(it)));
        let reports = copy.counterpart(context.options.out);
        let verdicts = copy.counterpart(self.folder.path());
        let left_out = move |path: &Path| {
            let below =
                |folder: &Option<PathBuf>| path.strip_prefix(folder.as_ref()?).ok()?.to_str();
            built.iter().any(|folder| folder == path)
                || below(&reports).is_some_and(audit::wrote)
                || below(&verdicts).is_some_and(|name| [GUARDS, MUTANTS].contains(&name))
        };
        let mut starts = vec![copy.dir.join(input)];
        let mut followed = HashSet::new();
        let mut hash = 0u64;
        while let Some(start) = starts.pop() {
            let below = tree::walk(&start, left_out.clone());
            for path in [Ok(start.clone())].into_iter().chain(below) {
                let path = path?;
                let link = fs::read_link(&path).ok();
                // A folder of the project that an input links to is a part of that input.
                if link.is_some() && path.is_dir() && copy.holds(&path) {
                    let target = tree::resolve(&path);
                    if !target.starts_with(&start) && followed.insert(target.clone()) {
                        starts.push(target);
                    }
                }
                let contents = path.is_file().then(|| build_cache::hash(&path));
                let contents = contents.transpose()?;
                if link.is_some() || contents.is_some() {
                    let shown = |name: PathBuf| copy.without_path(&name.to_string_lossy());
                    let names = [Some(shown(path)), link.map(shown)];
                    hash = fingerprint(&[format!("{:?}", (hash, names, contents)).as_bytes()]);
                }
            }
        }
        Ok(hash)
    }

    /// Stores the catches, and forgets the guards that were tried and not caught or that are not
    /// `known`. An invalid mutant is not stored: its build may have failed for a passing reason.
    pub fn save(&self, guards: &[Guard], known: &HashSet<String>) -> Result<(), Error> {
        // Another shard may have written since it was opened.
        let mut stored = CachedVerdicts::read(&self.folder, self.file)?;
        stored.verdicts.retain(|name, _| known.contains(name));
        for guard in guards.iter().filter(|guard| !guard.untried) {
            let stands = guard.judgement.verdict == Verdict::Caught;
            stored.verdicts.remove(&guard.name);
            if let Some(key) = self.keys.get(&guard.name).filter(|_| stands).cloned() {
                let mut judgement = guard.judgement.clone();
                judgement.story = None;
                let cached = CachedVerdict { key, judgement };
                stored.verdicts.insert(guard.name.clone(), cached);
            }
        }
        Ok(stored.write(&self.folder, self.file)?)
    }
}
