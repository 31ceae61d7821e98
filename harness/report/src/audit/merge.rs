//! Joins the shards of an audit.

use super::report::Audit;
use crate::{Error, shards};

/// Each part is a folder's name and its audit.
pub fn merge(parts: Vec<(String, Audit)>) -> Result<Audit, Error> {
    let described: Vec<_> = parts
        .iter()
        .map(|(name, part)| (name.as_str(), part.shard, &part.digest))
        .collect();
    shards::check_whole(&described, "guards")?;
    let (_, first) = &parts[0];
    let mut whole = Audit::new(first.digest.clone(), None, first.cargo_mutants.clone());
    whole.unsampled = first.unsampled;
    whole.policy = first.policy.clone();
    for (_, part) in parts {
        whole.duration_s = whole.duration_s.max(part.duration_s);
        whole.guards.extend(part.guards);
        whole.earlier.extend(part.earlier);
    }
    for guard in &whole.guards {
        whole.earlier.remove(&guard.name);
    }
    whole.settle();
    Ok(whole)
}
