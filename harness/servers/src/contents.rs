//! What all engines share in reading a database's contents, from which the model infers effects
//! when a scenario declares none.

use atmostonce_model::is_a_time;

/// Each value as text, or `None` for NULL. Bytes that are not UTF-8 are written as `0x` and
/// hexadecimal digits.
pub type Rows = Vec<Vec<Option<String>>>;

/// The rows of a table, or the items of a key, that are read. Of a larger one, only the size is.
pub(crate) const MOST_ROWS: usize = 20_000;

/// The last words of the names of numbers that are no amounts: they name something, or keep a
/// program's own books.
const NO_AMOUNTS: &str = "at attempt attempts code deadline duration elapsed epoch expires \
    expiry fence generation id kind latency ms no number phase pid port position priority ref \
    retries retry revision seconds seq sequence stage state status step time timestamp token \
    tries ts type until version";

/// Whether a number of this name can be an amount, which doing something twice would move twice.
pub(crate) fn names_an_amount(name: &str) -> bool {
    let word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let is_hump =
        |(at, c): &(usize, char)| c.is_uppercase() && word[..*at].ends_with(char::is_lowercase);
    let last = &word[word.char_indices().rfind(is_hump).map_or(0, |(at, _)| at)..];
    let counts_tries = ["attempt", "retry", "retries"]
        .iter()
        .any(|stem| name.to_lowercase().contains(stem));
    !counts_tries
        && !NO_AMOUNTS
            .split_whitespace()
            .any(|other| other.eq_ignore_ascii_case(last))
}

pub(crate) fn amount(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !is_a_time(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_states_and_counts_of_tries_are_no_amounts() {
        for name in [
            "balance",
            "paid",
            "stock_left",
            "totalAmount",
            "credits:42",
            "format",
        ] {
            assert!(names_an_amount(name), "{name}");
        }
        for name in [
            "id",
            "order_id",
            "orderId",
            "STATUS",
            "retry_count",
            "lock_version",
            "createdAt",
            "job:state",
        ] {
            assert!(!names_an_amount(name), "{name}");
        }
    }
}
