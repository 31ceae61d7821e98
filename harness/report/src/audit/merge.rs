//! Joins the shards of an audit.

use atmostonce_model::{Shard, words};

use super::Audit;
use crate::Error;

/// Each part is a folder's name and its audit.
pub fn merge(parts: Vec<(String, Audit)>) -> Result<Audit, Error> {
    let refuse = |why: String| Err(Error::Unmergeable(why));
    let Some((first_name, first)) = parts.first() else { return refuse("there is nothing to merge".into()) };
    let mut whole = Audit::new(first.digest.clone(), None, first.cargo_mutants.clone());
    let mut shards: Vec<Shard> = Vec::new();
    for (name, part) in &parts {
        let Some(shard) = part.shard else {
            return refuse(format!("{name} is not a shard: it was not run with --shard"));
        };
        if part.digest != whole.digest || shards.first().is_some_and(|other| other.of != shard.of) {
            return refuse(format!(
                "{name} and {first_name} are from different guards or options; run every shard with the same ones"
            ));
        }
        if shards.contains(&shard) {
            return refuse(format!("shard {shard} is repeated ({name}); give each shard once"));
        }
        shards.push(shard);
    }
    let all = (1..=shards[0].of).map(|index| Shard { index, of: shards[0].of });
    let missing: Vec<String> =
        all.filter(|shard| !shards.contains(shard)).take(100).map(|shard| shard.to_string()).collect();
    if !missing.is_empty() {
        return refuse(format!("missing: shard {}; give the folder of every shard", words::list(&missing)));
    }
    for (_, part) in parts {
        whole.duration_s = whole.duration_s.max(part.duration_s);
        whole.guards.extend(part.guards);
        whole.earlier.extend(part.earlier);
    }
    for guard in &whole.guards {
        whole.earlier.remove(&guard.name);
    }
    whole.guards.sort_by_key(|guard| guard.number);
    Ok(whole)
}
