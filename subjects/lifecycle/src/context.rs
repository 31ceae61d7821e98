//! The values that plugins share during one run.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::lock;

const MAX_CONTEXT_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ContextError {
    #[error("the run has ended")]
    Closed,
    #[error("a run's context holds at most 1 MiB; keep large values elsewhere")]
    Full,
}

struct Entry {
    /// Tells this run from an earlier one with the same id.
    generation: u64,
    ended: bool,
    values: BTreeMap<String, String>,
}

#[derive(Default)]
struct Table {
    generations: u64,
    runs: BTreeMap<String, Entry>,
}

/// The contexts of all open runs. Only [`open`](Self::open) creates one.
#[derive(Clone, Default)]
pub(crate) struct Contexts(Arc<Mutex<Table>>);

impl Contexts {
    /// `None` if a run with this id is open.
    pub(crate) fn open(&self, run: &str) -> Option<Context> {
        let mut table = lock(&self.0);
        if table.runs.contains_key(run) {
            return None;
        }
        table.generations += 1;
        let generation = table.generations;
        table.runs.insert(
            run.to_owned(),
            Entry {
                generation,
                ended: false,
                values: BTreeMap::new(),
            },
        );
        Some(Context {
            contexts: self.clone(),
            run: run.to_owned(),
            generation,
            terminal: false,
        })
    }

    pub(crate) fn runs(&self) -> Vec<String> {
        lock(&self.0).runs.keys().cloned().collect()
    }
}

/// A hook's way to the context of the one run for which it was called. It can be kept, and then
/// goes stale.
#[derive(Clone)]
pub struct Context {
    contexts: Contexts,
    run: String,
    generation: u64,
    /// Whether it was given to an `ended` hook.
    terminal: bool,
}

impl Context {
    pub fn run(&self) -> &str {
        &self.run
    }

    /// A copy of every value.
    pub fn values(&self) -> Result<BTreeMap<String, String>, ContextError> {
        self.with_entry(|entry| Ok(entry.values.clone()))
    }

    /// Once the run has ended, only an `ended` hook can still write.
    pub fn set(&self, key: &str, value: &str) -> Result<(), ContextError> {
        self.with_entry(|entry| {
            if entry.ended && !self.terminal {
                return Err(ContextError::Closed);
            }
            let others = entry.values.iter().filter(|(other, _)| *other != key);
            let used: usize = others.map(|(key, value)| key.len() + value.len()).sum();
            if used + key.len() + value.len() > MAX_CONTEXT_BYTES {
                return Err(ContextError::Full);
            }
            entry.values.insert(key.to_owned(), value.to_owned());
            Ok(())
        })
    }

    /// Ends the run, and returns the context for its `ended` hooks.
    pub(crate) fn end(&self) -> Self {
        if let Some(entry) = lock(&self.contexts.0).runs.get_mut(&self.run) {
            entry.ended = true;
        }
        Self {
            terminal: true,
            ..self.clone()
        }
    }

    pub(crate) fn close(&self) {
        lock(&self.contexts.0).runs.remove(&self.run);
    }

    fn with_entry<T>(
        &self,
        act: impl FnOnce(&mut Entry) -> Result<T, ContextError>,
    ) -> Result<T, ContextError> {
        let mut table = lock(&self.contexts.0);
        let entry = table.runs.get_mut(&self.run).ok_or(ContextError::Closed)?;
        if entry.generation != self.generation {
            return Err(ContextError::Closed);
        }
        act(entry)
    }
}
