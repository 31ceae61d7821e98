//! When two requests, or two rows, are the same thing done twice.
//!
//! A retry often carries a new time or a new id. The two baselines show which fields those are, and
//! duplicates are counted by the rest.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Names of values that describe one try, and not what is being tried. They are compared without
/// case, `_` and `-`.
const OF_A_TRY: [&str; 18] = [
    "",
    "attempt",
    "attempts",
    "nonce",
    "oauthnonce",
    "oauthsignature",
    "oauthtimestamp",
    "retries",
    "retry",
    "retrycount",
    "sig",
    "signature",
    "timestamp",
    "traceid",
    "try",
    "ts",
    "xamzdate",
    "xamzsignature",
];

/// One named value of a request or a row. Only hashes are kept, so it holds none of the user's
/// data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    name: u64,
    value: u64,
}

impl Field {
    pub fn new(name: &str, value: &[u8]) -> Field {
        Field {
            name: xxh3_64(name.as_bytes()),
            value: xxh3_64(value),
        }
    }

    /// The field, unless it is a time or tells one try from the next. Two quick baselines can share
    /// such a value.
    pub fn lasting(name: &str, value: &[u8]) -> Option<Field> {
        let last = name.rsplit('.').next().unwrap_or_default();
        let passes = (!last.is_empty() && describes_a_try(last))
            || str::from_utf8(value).is_ok_and(is_a_time);
        (!passes).then(|| Field::new(name, value))
    }

    /// One hash for these fields, in any order.
    pub fn digest<'a>(fields: impl IntoIterator<Item = &'a Field>) -> u64 {
        let hashes = fields
            .into_iter()
            .map(|field| xxh3_64_with_seed(&field.value.to_le_bytes(), field.name));
        hashes.fold(0, u64::wrapping_add)
    }
}

/// Whether a value of this name is made anew for each try, as a signature or a cache-buster (`_`)
/// is.
pub fn describes_a_try(name: &str) -> bool {
    let letters = || {
        name.bytes()
            .filter(|byte| !b"_-".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    };
    OF_A_TRY.iter().any(|known| known.bytes().eq(letters()))
}

/// A date with a time of day, or the seconds, milliseconds, microseconds or nanoseconds from 1970
/// to a day in the years 2020 to 2039.
pub fn is_a_time(text: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'T' => byte == b'T' || byte == b' ',
        _ => byte == wanted,
    };
    const DATE: &str = "0000-00-00T00:00";
    let is_date = text.len() >= DATE.len() && text.bytes().zip(DATE.bytes()).all(fits);
    let whole = text.split('.').next().unwrap_or_default();
    let is_number =
        [10, 13, 16, 19].contains(&whole.len()) && whole.bytes().all(|byte| byte.is_ascii_digit());
    is_date || (is_number && ("16".."22").contains(&&whole[..2]))
}

/// What two baselines show of the requests or rows behind one effect.
#[derive(Debug, Clone)]
pub(crate) struct Likeness {
    /// The names of the fields whose values differed between the baselines.
    varying: BTreeSet<u64>,
    /// How many of each sort there were, going by the other fields.
    usual: BTreeMap<u64, u32>,
}

impl Likeness {
    pub fn learn(first: &[&[Field]], second: &[&[Field]]) -> Likeness {
        let mut balance: BTreeMap<Field, i64> = BTreeMap::new();
        for (all, weight) in [(first, 1), (second, -1)] {
            for field in all.iter().copied().flatten() {
                *balance.entry(*field).or_default() += weight;
            }
        }
        let varying = balance
            .into_iter()
            .filter(|(_, surplus)| *surplus != 0)
            .map(|(field, _)| field.name)
            .collect();
        let mut likeness = Likeness {
            varying,
            usual: BTreeMap::new(),
        };
        let sorts = likeness.sorts(first).into_iter();
        for (sort, count) in sorts.chain(likeness.sorts(second)) {
            let usual = likeness.usual.entry(sort).or_default();
            *usual = count.max(*usual);
        }
        likeness
    }

    /// The count and the limit, if there are more of one sort than in the baseline. A sort that the
    /// baseline did not have is held to its most frequent one.
    pub fn excess(&self, all: &[&[Field]]) -> Option<(u32, u32)> {
        let most = self.usual.values().copied().max().unwrap_or(1);
        let limit = |sort| self.usual.get(&sort).copied().unwrap_or(most);
        self.sorts(all)
            .into_iter()
            .map(|(sort, count)| (count, limit(sort)))
            .find(|(count, limit)| count > limit)
    }

    fn sorts(&self, all: &[&[Field]]) -> BTreeMap<u64, u32> {
        let mut counts = BTreeMap::new();
        // With no fields nothing is known of it, so it is like no other.
        for fields in all.iter().filter(|fields| !fields.is_empty()) {
            let steady = fields
                .iter()
                .filter(|field| !self.varying.contains(&field.name));
            *counts.entry(Field::digest(steady)).or_default() += 1;
        }
        counts
    }
}
