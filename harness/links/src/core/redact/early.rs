//! Plans that are printed while a run goes on.
//!
//! A later trial may yet show that a word in a point's name is a credential, and what has been
//! printed cannot be taken back. So until the run is over, only plain words are shown.

use atmostonce_model::{Fault, Plan, Point};

use super::hiding::redactor;
use super::known::SHORTEST;

/// The plan, with `...` for each word that might be a credential.
pub fn hide_early(plan: &Plan) -> String {
    let point = |point: &Point| Point {
        operation: plain_words(&redactor().text(&point.operation)),
        ..point.clone()
    };
    let fault = |fault: &Fault| Fault {
        at: point(&fault.at),
        until: fault.until.as_ref().map(point),
        ..fault.clone()
    };
    redactor().text(&Plan::from_iter(plan.faults().map(fault)).to_string())
}

fn plain_words(operation: &str) -> String {
    let segment = |text| if is_plain(text) { text } else { "..." };
    let word = |word| Vec::from_iter(str::split(word, '/').map(segment)).join("/");
    Vec::from_iter(operation.split(' ').map(word)).join(" ")
}

/// Too short to be a credential, or made of short words that are each in one case or capitalised.
fn is_plain(segment: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    let is_word = |word: &str| {
        let rest = word.strip_prefix(|c: char| c.is_ascii_uppercase());
        let is_lower = rest.unwrap_or(word).chars().all(|c| c.is_ascii_lowercase());
        word.len() <= LONGEST_WORD && (is_lower || word.chars().all(|c| c.is_ascii_uppercase()))
    };
    segment.len() < SHORTEST || segment.split(|c| "_-.(){}[]".contains(c)).all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_is_not_plain_waits_for_the_end_of_the_run() {
        let early = |fault: &str| hide_early(&Plan::from_iter([fault.parse().unwrap()]));
        for plain in [
            "crash at web:api POST /v1/payment_intents/{id} #1",
            "crash at db COMMIT (UPDATE orders) #2",
        ] {
            assert_eq!(early(plain), plain);
        }
        assert_eq!(
            early("crash at script effect grant Qm7xw2Lp #1"),
            "crash at script effect grant ... #1"
        );
    }
}
