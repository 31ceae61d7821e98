//! How many more attempts each run may have.

use std::collections::BTreeMap;

use crate::Retry;

const DEFAULT_RETRIES_PER_KEY: u32 = 1;
/// Holds whatever the plugins say: one can name a huge maximum, or a new key each time.
const MAX_RETRIES_PER_RUN: u32 = 8;

/// The retries spent, by run, and then by plugin and key.
#[derive(Default)]
pub(crate) struct Budgets(BTreeMap<String, BTreeMap<(usize, Option<String>), u32>>);

impl Budgets {
    /// Takes one retry from the budget, if it has one left.
    pub(crate) fn spend(&mut self, run: &str, plugin: usize, retry: &Retry) -> bool {
        let keys = self.0.entry(run.to_owned()).or_default();
        if keys.values().sum::<u32>() >= MAX_RETRIES_PER_RUN {
            return false;
        }
        let spent = keys.entry((plugin, retry.key.clone())).or_default();
        let granted = *spent < retry.max.unwrap_or(DEFAULT_RETRIES_PER_KEY);
        *spent += u32::from(granted);
        granted
    }

    pub(crate) fn clear(&mut self, run: &str) {
        self.0.remove(run);
    }
}
