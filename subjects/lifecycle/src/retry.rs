//! A plugin's request for another attempt, and how several are merged.

use serde::Deserialize;

/// Asks for another attempt.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Retry {
    /// What the agent should do differently.
    #[serde(default)]
    pub instruction: String,
    /// Requests of one plugin with the same key share a budget. Those with no key share one too.
    pub key: Option<String>,
    /// How many more attempts this key may cause in one run. The default is 1.
    pub max: Option<u32>,
}

/// The requests that count, in the order of their plugins, each with its plugin's position.
///
/// All are kept, so that one whose budget is spent does not hide the next.
pub(crate) fn merge(decisions: Vec<Option<Retry>>) -> Vec<(usize, Retry)> {
    let asked = decisions
        .into_iter()
        .enumerate()
        .filter_map(|(plugin, retry)| Some((plugin, retry?)));
    asked
        .filter(|(_, retry)| !is_blank(&retry.instruction))
        .collect()
}

fn is_blank(instruction: &str) -> bool {
    instruction
        .chars()
        .all(|c| c.is_whitespace() || c == '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_drops_empty_instructions_and_keeps_valid_ones_in_any_order() {
        let choices = [
            (None, false),
            (Some(""), false),
            (Some("\u{feff} \r\n"), false),
            (Some("直して"), true),
        ];
        for number in 0..choices.len().pow(3) {
            let hooks = [number % 4, number / 4 % 4, number / 16].map(|choice| choices[choice]);
            let retry = |text: &str| Retry {
                instruction: text.into(),
                key: None,
                max: None,
            };
            let merged = merge(
                hooks
                    .iter()
                    .map(|(instruction, _)| instruction.map(retry))
                    .collect(),
            );
            let valid: Vec<_> = (0..3)
                .filter(|&hook| hooks[hook].1)
                .map(|hook| (hook, retry("直して")))
                .collect();
            assert_eq!(merged, valid, "{hooks:?}");
        }
    }
}
