//! A command line, read as options and operands. Nothing says which options take a value, so this
//! goes by what is usual.

use atmostonce_model::general_path;

use crate::Redactor;

/// Options that may stand before these programs' subcommands, and take the next word.
const VALUED: [(&str, &str); 7] = [
    ("aws", "--profile --region --output --color"),
    ("docker", "--context -c --host -H --config --log-level"),
    ("gcloud", "--project --account --configuration"),
    ("gh", "--repo -R"),
    ("git", "-C -c --git-dir --work-tree --namespace"),
    ("helm", "--namespace -n --kube-context --kubeconfig"),
    ("kubectl", "--namespace -n --context --kubeconfig"),
];

/// The options that usually hold an idempotency key.
const KEYS: [&str; 4] = [
    "--idempotency-key",
    "--idempotency-token",
    "--client-token",
    "--client-request-token",
];

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    pub program: &'a str,
    pub words: &'a [String],
}

impl<'a> Arguments<'a> {
    /// The program and its first plain word: `git commit`.
    pub fn name(self) -> String {
        match self.operands().into_iter().find(|word| is_plain(word)) {
            Some(word) => format!("{} {word}", self.program),
            None => self.program.to_owned(),
        }
    }

    /// The words that are no options, and are not known to be options' values.
    pub fn operands(self) -> Vec<&'a str> {
        let mut operands = Vec::new();
        let mut words = self.words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if word == "--" {
                operands.extend(words.by_ref());
            } else if !is_option(word) {
                operands.push(word);
            } else if self.takes_value(word) {
                words.next();
            }
        }
        operands
    }

    /// Each option, with what follows its `=` or else the next word, unless that is an option.
    pub fn options(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let words = self.words.iter().enumerate();
        let options = words.take_while(|(_, word)| *word != "--");
        options
            .filter(|(_, word)| is_option(word))
            .map(move |(at, word)| {
                let next = self.words.get(at + 1).filter(|next| !is_option(next));
                word.split_once('=')
                    .unwrap_or((word, next.map_or("", String::as_str)))
            })
    }

    /// The option that holds its idempotency key, and the key.
    pub fn key(self) -> Option<(&'a str, &'a str)> {
        self.options()
            .find(|(option, value)| KEYS.contains(option) && !value.is_empty())
    }

    /// All but the key, so that a retry under a new one is still the same request.
    pub fn without_key(self) -> impl Iterator<Item = &'a String> {
        let is_key = |word: &str| KEYS.contains(&word.split('=').next().unwrap_or(word));
        let follows_key = move |at: usize| at > 0 && KEYS.contains(&self.words[at - 1].as_str());
        let words = self.words.iter().enumerate();
        words.filter_map(move |(at, word)| (!is_key(word) && !follows_key(at)).then_some(word))
    }

    fn takes_value(self, option: &str) -> bool {
        let is_listed = |(program, options): &(&str, &str)| {
            *program == self.program && options.split(' ').any(|known| known == option)
        };
        let is_secret = |name: &str| !name.contains('=') && Redactor::is_credential(name);
        VALUED.iter().any(is_listed)
            || KEYS.contains(&option)
            || option.strip_prefix("--").is_some_and(is_secret)
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// A word such as a subcommand, and no path, address, number or generated id.
pub(super) fn is_plain(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && (word.chars()).all(|c| c.is_alphanumeric() || "-_:".contains(c))
        && general_path(word) == word
}
