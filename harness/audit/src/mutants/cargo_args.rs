//! What cargo-mutants would pass to cargo, from its arguments and its own settings file, put into a
//! suite's commands.
//!
//! Without its features, a mutant in code that they turn on is never compiled, and seems to
//! survive.

use atmostonce_report::text::shell_word;

use crate::file::Suite;
use crate::test_command::Test;

/// A suite chooses its own packages, since scenarios run programs that only depend on the mutated
/// one. The audit chooses the folder.
const DROPPED: [&str; 4] = ["--no-run", "--verbose", "--package", "--target-dir"];

/// A build with one of these may leave out the programs that scenarios run.
const FOR_TESTS: [&str; 14] = [
    "--workspace",
    "--exclude",
    "--lib",
    "--bin",
    "--bins",
    "--test",
    "--tests",
    "--example",
    "--examples",
    "--bench",
    "--benches",
    "--all-targets",
    "--doc",
    "--no-fail-fast",
];

const REPEATABLE: [&str; 4] = ["--features", "-F", "--config", "-Z"];
const PROFILES: [&str; 4] = ["--profile", "--cargo-profile", "--release", "-r"];

/// A flag, and the words that follow it.
struct Flag(Vec<String>);

impl Flag {
    fn name(&self) -> &str {
        name_of(&self.0[0])
    }

    fn value(&self) -> Option<&str> {
        let attached = self.0[0].split_once('=').map(|(_, value)| value);
        attached.or(self.0.get(1).map(String::as_str))
    }
}

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

fn flags(words: &[String]) -> Vec<Flag> {
    let all = words.chunk_by(|_, next| !next.starts_with('-'));
    let all = all.map(|words| Flag(words.to_vec()));
    all.filter(|flag| !DROPPED.contains(&flag.name())).collect()
}

pub struct CargoArgs {
    building: Vec<Flag>,
    /// What is added when tests are run.
    testing: Vec<Flag>,
    /// What follows `--`, for the test programs.
    for_programs: Vec<String>,
}

impl CargoArgs {
    /// `build` and `test` are the arguments of `cargo test` in cargo-mutants' two steps.
    pub fn new(build: &[String], test: &[String]) -> CargoArgs {
        let shared = build.iter().filter(|word| *word != "--no-run").count();
        let more = test.get(shared..).unwrap_or_default();
        let mut more = more.splitn(2, |word| word == "--");
        let mut building = flags(build.split(|word| word == "--").next().unwrap_or_default());
        // cargo-mutants itself says this when it has no package to name.
        building.retain(|flag| flag.name() != "--workspace");
        let testing = flags(more.next().unwrap_or_default());
        CargoArgs {
            building,
            testing,
            for_programs: more.next().unwrap_or_default().to_vec(),
        }
    }

    /// The arguments that are for builds and tests alike.
    pub fn words(&self) -> String {
        let words = self.building.iter().flat_map(|flag| &flag.0);
        Vec::from_iter(words.map(|word| shell_word(word))).join(" ")
    }

    pub fn apply(&self, suite: &Suite) -> Suite {
        let mut suite = suite.clone();
        if let Some(build) = &mut suite.build {
            let folder = self.output_folder(build);
            *build = self.put_in(build);
            // Scenarios find their programs in target/debug, and must not find those of an earlier
            // build.
            if let Some(folder) = folder.filter(|_| !suite.scenarios.is_empty()) {
                *build = format!(
                    "{} && mkdir -p target/debug && find {} -maxdepth 1 -type f \
                     -perm -u+x -exec ln -f {{}} target/debug ';'",
                    build.trim_end(),
                    shell_word(&folder)
                );
            }
        }
        for test in &mut suite.tests {
            *test = Test::whole(&self.put_in(&test.command));
        }
        // These are only built, so they take none of the arguments for running tests.
        for command in &mut suite.cargo_tests.commands {
            let build = self.put_in(&format!("{command} --no-run"));
            *command = build.trim_end_matches(" --no-run").to_owned();
        }
        suite
    }

    /// Where these arguments move a build's programs to, if they do.
    fn output_folder(&self, command: &str) -> Option<String> {
        let has_its_own =
            |word: &str| PROFILES.contains(&name_of(word)) || name_of(word) == "--target";
        if !calls_cargo(command) || command.split_whitespace().any(has_its_own) {
            return None;
        }
        let flag = |names: &[&str]| self.building.iter().find(|it| names.contains(&it.name()));
        let profile = flag(&PROFILES).map(|flag| flag.value().unwrap_or("release"));
        let profile = match profile {
            None | Some("dev" | "test") => "debug",
            Some("bench") => "release",
            Some(other) => other,
        };
        match flag(&["--target"]).and_then(Flag::value) {
            Some(target) => Some(format!("target/{target}/{profile}")),
            None => (profile != "debug").then(|| format!("target/{profile}")),
        }
    }

    fn put_in(&self, command: &str) -> String {
        let mut changed = String::new();
        let mut rest = command;
        while let Some(call) = Call::first_in(rest) {
            changed += call.start;
            changed += &self.arguments_of(&call);
            rest = call.rest;
        }
        changed + rest
    }

    /// cargo refuses most flags that are given twice, so the command's own win.
    fn arguments_of(&self, call: &Call) -> String {
        let words = || call.arguments.split_whitespace();
        let own = Vec::from_iter(words().take_while(|word| *word != "--").map(name_of));
        let is_test = matches!(call.verb, "test" | "nextest run");
        let runs_tests = is_test && !own.contains(&"--no-run");
        let is_wanted = |flag: &&Flag| {
            let name = flag.name();
            let has_profile =
                PROFILES.contains(&name) && own.iter().any(|word| PROFILES.contains(word));
            let is_given = has_profile || (own.contains(&name) && !REPEATABLE.contains(&name));
            !is_given && (is_test || !FOR_TESTS.contains(&name))
        };
        let testing = self.testing.iter().filter(|_| runs_tests);
        let added = self.building.iter().chain(testing).filter(is_wanted);
        let mut text = String::new();
        for mut word in added.flat_map(|flag| flag.0.clone()) {
            // nextest has a `--profile` of its own.
            if call.verb == "nextest run" && name_of(&word) == "--profile" {
                word = word.replacen("--", "--cargo-", 1);
            }
            text += &format!(" {}", shell_word(&word));
        }
        text += call.arguments;
        if runs_tests && !self.for_programs.is_empty() {
            if !words().any(|word| word == "--") {
                text += " --";
            }
            for word in &self.for_programs {
                text += &format!(" {}", shell_word(word));
            }
        }
        text
    }
}

pub fn calls_cargo(command: &str) -> bool {
    Call::first_in(command).is_some()
}

/// A call of cargo in a shell command.
struct Call<'a> {
    /// The command up to the end of the verb.
    start: &'a str,
    verb: &'static str,
    arguments: &'a str,
    rest: &'a str,
}

impl Call<'_> {
    fn first_in(command: &str) -> Option<Call<'_>> {
        let is_in_word = |c: char| c.is_alphanumeric() || "-_".contains(c);
        command.match_indices("cargo ").find_map(|(at, cargo)| {
            if command[..at].ends_with(is_in_word) {
                return None;
            }
            let mut words = command[at + cargo.len()..].trim_start();
            // A toolchain.
            if words.starts_with('+') {
                words = words.split_once(' ')?.1;
            }
            let verbs = ["build", "test", "nextest run", "run", "check"];
            let verb = verbs.into_iter().find(|verb| words.starts_with(verb))?;
            let (start, after) = command.split_at(command.len() - words.len() + verb.len());
            let (arguments, rest) = after.split_at(length_of_arguments(after));
            (!after.starts_with(is_in_word)).then_some(Call {
                start,
                verb,
                arguments,
                rest,
            })
        })
    }
}

fn length_of_arguments(text: &str) -> usize {
    let is_closed = |text: &str, quote: char| text.matches(quote).count().is_multiple_of(2);
    let before = text
        .match_indices([';', '&', '|', '<', '>', ')', '\n'])
        .map(|(at, _)| &text[..at])
        .find(|before| {
            !before.ends_with('\\') && is_closed(before, '"') && is_closed(before, '\'')
        });
    let arguments = before.map_or(text, |before| before.strip_suffix(" 2").unwrap_or(before));
    arguments.trim_end().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put_in(command: &str, for_both: &str, for_tests: &str) -> String {
        let words = |text: String| Vec::from_iter(text.split_whitespace().map(str::to_owned));
        let both = format!("--verbose --package=pay@0.1.0 {for_both}");
        let build = words(format!("--no-run {both}"));
        CargoArgs::new(&build, &words(format!("{both} {for_tests}"))).put_in(command)
    }

    #[test]
    fn each_call_of_cargo_gets_the_arguments_that_suit_it() {
        let command = "cargo build -p pay && cargo +stable test a 2>&1 | tail";
        assert_eq!(
            put_in(command, "--features=x --lib", "b -- --ignored"),
            "cargo build --features=x -p pay && cargo +stable test --features=x --lib \
             b a -- --ignored 2>&1 | tail"
        );
        let nextest = put_in("cargo nextest run", "--profile=quick", "");
        assert_eq!(nextest, "cargo nextest run --cargo-profile=quick");
    }

    #[test]
    fn a_commands_own_flags_win_and_the_output_stays_in_the_copy() {
        let command = "cargo test --release --all-features; my-cargo test; cargo tester";
        let flags = "--profile=quick --all-features --target-dir /elsewhere";
        assert_eq!(put_in(command, flags, ""), command);
    }
}
