//! A test command, as the guards file gives it and as reports name it. `test` runs and judges it.

use atmostonce_links::redactor;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    /// The command as reports show it.
    pub shown: String,
    pub command: String,
    /// Compiles it, so that compiling is neither judged nor timed as the test.
    pub build: Option<String>,
    /// The command that runs this and its siblings, if it is one test of many.
    pub part_of: Option<String>,
}

impl Test {
    pub fn whole(command: &str) -> Test {
        Test {
            shown: command.to_owned(),
            command: command.to_owned(),
            build: build_of(command),
            part_of: None,
        }
    }

    /// Its name in lists, which hundreds of single tests would swamp.
    pub fn label(&self) -> String {
        quoted(self.part_of.as_ref().unwrap_or(&self.shown))
    }
}

/// The command that only compiles a plain `cargo test`.
fn build_of(test: &str) -> Option<String> {
    let rest = test.trim().strip_prefix("cargo test")?;
    let plain = (rest.is_empty() || rest.starts_with(' '))
        && !rest.contains([';', '&', '|', '<', '>', '\n'])
        && !rest.contains("--doc")
        && !rest.contains("--no-run");
    plain.then(|| format!("cargo test --no-run{rest}"))
}

/// A command as reports name it.
pub fn quoted(command: &str) -> String {
    format!("`{}`", redactor().text(command.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_cargo_test_is_built_apart() {
        let build = build_of("cargo test -p pay -- --exact a").unwrap();
        assert_eq!(build, "cargo test --no-run -p pay -- --exact a");
        for other in ["cargo test --doc", "cargo test && x", "cargo tests"] {
            assert_eq!(build_of(other), None);
        }
    }
}
