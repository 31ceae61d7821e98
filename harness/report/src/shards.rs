//! Whether a set of folders is the shards of one run, each once. Runs and audits both ask before
//! they merge, since a missing shard would pass for one that held.

use atmostonce_model::{Shard, words};

use crate::Error;

/// Each part is a folder's name, its shard, and what shards of one run have in common. `what` is
/// what they ran.
pub(crate) fn check_whole<T: PartialEq>(
    parts: &[(&str, Option<Shard>, T)],
    what: &str,
) -> Result<(), Error> {
    let refuse = |why: String| Err(Error::Unmergeable(why));
    let Some((first_name, _, first)) = parts.first() else {
        return refuse("there is nothing to merge".into());
    };
    let mut shards: Vec<Shard> = Vec::new();
    for (name, shard, identity) in parts {
        let Some(shard) = shard else {
            return refuse(format!(
                "{name} is not a shard: it was not run with --shard"
            ));
        };
        if identity != first || shards.first().is_some_and(|other| other.of != shard.of) {
            return refuse(format!(
                "{name} and {first_name} are from different {what} or options; run every shard \
                 with the same ones"
            ));
        }
        if shards.contains(shard) {
            return refuse(format!(
                "shard {shard} is repeated ({name}); give each shard once"
            ));
        }
        shards.push(*shard);
    }
    let of = shards[0].of;
    let all = (1..=of).map(|index| Shard { index, of });
    let missing = all.filter(|shard| !shards.contains(shard)).take(100);
    let missing = Vec::from_iter(missing.map(|shard| shard.to_string()));
    if missing.is_empty() {
        return Ok(());
    }
    let missing = words::list(&missing);
    refuse(format!(
        "missing: shard {missing}; give the folder of every shard"
    ))
}
