//! Reads `[claims]` and `[effects]`, or the databases from which effects are inferred.

use std::collections::BTreeMap;
use std::rc::Rc;

use atmostonce_model::{Claim, Collection, Event, Observation};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::{Broken, Trial};
use atmostonce_scenario::Query;

type Row = Vec<Option<String>>;

impl Trial {
    pub(super) async fn observe(self: &Rc<Self>) -> Result<(), Broken> {
        self.unless_locked_out(self.observe_both()).await
    }

    pub(super) async fn observe_effects(self: &Rc<Self>) -> Result<(), Broken> {
        self.unless_locked_out(self.observe_only_effects()).await
    }

    /// Records what `setup` has left. In the baseline it may well not be readable yet.
    pub(super) async fn observe_seeds(self: &Rc<Self>) -> Result<(), Broken> {
        let readings = &self.rig.scenario.readings;
        let mut seeded = Observation {
            contents: self.read_contents().await?,
            ..Observation::default()
        };
        if readings.seeded_claims {
            let states = self
                .read_states()
                .await
                .or_else(|why| self.unless_baseline(why))?;
            let done = states
                .into_iter()
                .filter(|(_, state)| self.mapped(state) == Some(Claim::Done));
            seeded.claims = done.map(|(name, _)| (name, Claim::Done)).collect();
        }
        if readings.seeded_effects {
            seeded.effects = self
                .read_effects()
                .await
                .or_else(|why| self.unless_baseline(why))?;
        }
        self.injector.record(Event::Seeded(seeded));
        Ok(())
    }

    fn unless_baseline<T: Default>(&self, why: Broken) -> Result<T, Broken> {
        if self.is_baseline {
            Ok(T::default())
        } else {
            Err(why)
        }
    }

    /// A late request may hold a lock on a whole table. A reading that waits for that is left out,
    /// since another follows once the request has landed.
    async fn unless_locked_out(
        &self,
        reading: impl Future<Output = Result<(), Broken>>,
    ) -> Result<(), Broken> {
        let scenario = &self.rig.scenario;
        let queried = [&scenario.effects, &scenario.claims]
            .into_iter()
            .filter_map(|query| match query {
                Some(Query::Sql { link, .. }) => Some(link.as_str()),
                _ => None,
            });
        let tables = scenario.links_to_read().filter(|link| link.about.takes_sql);
        let links: Vec<&str> = queried
            .chain(tables.map(|link| link.name.as_str()))
            .collect();
        let blocked = async |link| {
            if self.injector.has_late_requests() {
                self.databases.blocked(link).await;
            }
            if !self.injector.has_late_requests() {
                std::future::pending::<()>().await;
            }
        };
        let mut blocked: FuturesUnordered<_> = links.into_iter().map(blocked).collect();
        tokio::select! {
            biased;
            result = reading => result,
            Some(()) = blocked.next() => Ok(()),
        }
    }

    /// Claims are read first. An effect that a `done` speaks of is then certain to be in the
    /// reading of effects.
    async fn observe_both(self: &Rc<Self>) -> Result<(), Broken> {
        let scenario = &self.rig.scenario;
        if scenario.claims.is_none() && !self.reads_effects() {
            return Ok(());
        }
        let _turn = self.observing.lock().await;
        let since = self.injector.events().len();
        let mut claims = self.read_claims().await?;
        let effects = self.read_effects().await?;
        let contents = self.read_contents().await?;
        // A program that is still running may have withdrawn a `failed` before it caused what was
        // just read.
        let any_running = self
            .runs
            .borrow()
            .iter()
            .any(|running| !running.run.processes().is_empty());
        if any_running
            && !effects.is_empty()
            && claims.values().any(|claim| *claim == Claim::Failed)
        {
            let again = self.read_claims().await?;
            let withdrawn = claims.iter_mut().filter(|(name, claim)| {
                **claim == Claim::Failed && again.get(*name) != Some(claim)
            });
            withdrawn.for_each(|(_, claim)| *claim = Claim::Unknown);
        }
        self.injector.record(Event::Observed(Observation {
            since,
            claims,
            effects,
            contents,
        }));
        Ok(())
    }

    async fn observe_only_effects(self: &Rc<Self>) -> Result<(), Broken> {
        if self.reads_effects() {
            let _turn = self.observing.lock().await;
            let since = self.injector.events().len();
            let effects = self.read_effects().await?;
            let contents = self.read_contents().await?;
            self.injector.record(Event::Observed(Observation {
                since,
                claims: BTreeMap::new(),
                effects,
                contents,
            }));
        }
        Ok(())
    }

    fn reads_effects(&self) -> bool {
        self.rig.scenario.effects.is_some() || self.rig.scenario.links_to_read().next().is_some()
    }

    async fn read_contents(self: &Rc<Self>) -> Result<Vec<Collection>, Broken> {
        let scenario = &self.rig.scenario;
        let mut all = Vec::new();
        for link in scenario.links_to_read() {
            let what = format!("a reading of `{}`", link.name);
            let _waiting = self.waiting(what.clone());
            let _outside = self.outside();
            let read = self
                .databases
                .contents(&link.name, &scenario.readings)
                .await;
            all.extend(read.map_err(|why| {
                format!("{what} failed: {why}\nDeclare [effects] to have only those read.")
            })?);
        }
        let redactor = self.injector.redactor();
        for collection in &mut all {
            collection.adding = collection.adding.as_ref().map(|name| redactor.name(name));
            collection.moving = redactor.name(&collection.moving);
        }
        Ok(all)
    }

    async fn read_effects(self: &Rc<Self>) -> Result<BTreeMap<String, u32>, Broken> {
        let mut effects = BTreeMap::new();
        for row in self
            .rows("[effects]", self.rig.scenario.effects.as_ref(), |line| {
                vec![Some(line.to_owned())]
            })
            .await?
        {
            let name = row
                .iter()
                .map(|value| value.as_deref().unwrap_or("NULL").trim())
                .collect::<Vec<_>>()
                .join(" ");
            *effects
                .entry(self.injector.redactor().name(&name))
                .or_default() += 1;
        }
        Ok(effects)
    }

    async fn read_claims(self: &Rc<Self>) -> Result<BTreeMap<String, Claim>, Broken> {
        Ok(self
            .read_states()
            .await?
            .into_iter()
            .map(|(name, state)| (name, self.claim_of(&state)))
            .collect())
    }

    async fn read_states(self: &Rc<Self>) -> Result<BTreeMap<String, String>, Broken> {
        let mut claims = BTreeMap::new();
        for row in self
            .rows("[claims]", self.rig.scenario.claims.as_ref(), split_claim)
            .await?
        {
            let [name, state] = row.as_slice() else {
                return Err(format!(
                    "[claims] must give two columns, an effect's name and its state, not {}",
                    row.len()
                ));
            };
            let [name, state] =
                [name, state].map(|value| value.as_deref().unwrap_or("NULL").trim());
            claims.insert(self.injector.redactor().name(name), state.to_owned());
        }
        Ok(claims)
    }

    fn mapped(&self, state: &str) -> Option<Claim> {
        match &self.rig.scenario.claim_map {
            Some(map) => map.get(state).copied(),
            None => state.parse().ok(),
        }
    }

    fn claim_of(&self, state: &str) -> Claim {
        self.mapped(state).unwrap_or_else(|| {
            if state != "unknown" {
                let state: String = self
                    .injector
                    .redactor()
                    .text(state)
                    .chars()
                    .take(80)
                    .collect();
                self.injector.note(format!(
                    "The state \"{state}\" is not in [claims] `map`, so it counts as unknown."
                ));
            }
            Claim::Unknown
        })
    }

    async fn rows(
        self: &Rc<Self>,
        table: &str,
        query: Option<&Query>,
        split: fn(&str) -> Row,
    ) -> Result<Vec<Row>, Broken> {
        match query {
            None => Ok(Vec::new()),
            Some(Query::Sql { link, sql }) => {
                let (_waiting, _outside) =
                    (self.waiting(format!("the {table} query")), self.outside());
                self.databases
                    .query(link, sql)
                    .await
                    .map_err(|why| format!("the {table} query failed: {why}"))
            }
            Some(Query::Command(command)) => {
                let what = format!("the {table} command");
                let finished = self.help(&what, command, &BTreeMap::new()).await?;
                if !finished.succeeded() {
                    return Err(finished.complaint(&what)
                        + "\nIt must exit 0 even when there is nothing to list yet.");
                }
                let lines = finished
                    .stdout
                    .split(['\r', '\n'])
                    .map(|line| line.trim_start_matches('\u{feff}').trim_matches(' '));
                Ok(lines
                    .filter(|line| !line.trim().is_empty())
                    .map(split)
                    .collect())
            }
        }
    }
}

/// A tab divides the name from the state. Without one, so does a `|`, as database shells print it,
/// or the last space.
fn split_claim(line: &str) -> Row {
    let (name, state) = ['\t', '|', ' ']
        .iter()
        .find_map(|divider| line.rsplit_once(*divider))
        .unwrap_or((line, ""));
    vec![Some(name.to_owned()), Some(state.to_owned())]
}
