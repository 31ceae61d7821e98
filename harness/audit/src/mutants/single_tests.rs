//! Turns a table's `cargo_tests` into a command for each test, so that the runner can start with
//! the one that is likeliest to catch a mutant, and stop there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use atmostonce_report::text::shell_word;
use atmostonce_scenario::TomlFile;
use serde::Deserialize;

use super::tool::Mutant;
use crate::command::{capture, in_shell};
use crate::context::Context;
use crate::error::Error;
use crate::file::CargoTests;
use crate::test_command::{Test, quoted};

/// The line of cargo's JSON that announces a program.
#[derive(Deserialize)]
struct Artifact {
    executable: String,
    manifest_path: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

#[derive(Deserialize)]
struct Manifest {
    package: Package,
}

#[derive(Deserialize)]
struct Package {
    name: String,
}

/// Builds the tests in the unchanged copy, and lists them. `mutants` are all of the table's.
pub fn list(
    context: &Context,
    tests: &CargoTests,
    mutants: &HashMap<String, Mutant>,
) -> Result<Vec<Test>, Error> {
    let mut all = Vec::new();
    for command in &tests.commands {
        let before = all.len();
        let build = Test::whole(command).build.unwrap_or_default();
        let in_json = format!("{build} --message-format=json-render-diagnostics");
        let built = output(context, &in_json)?;
        for artifact in built.lines().flat_map(serde_json::from_str::<Artifact>) {
            let folder = artifact.manifest_path.with_file_name("");
            // `--workspace --lib` also builds the unit tests of every package that is not mutated.
            let is_inside = |it: &Mutant| context.copy.dir.join(&it.file).starts_with(&folder);
            let can_notice = artifact.target.kind == ["test"] || mutants.values().any(is_inside);
            if !artifact.profile.test || !can_notice {
                continue;
            }
            let program = format!(
                "cd {} && CARGO_MANIFEST_DIR=\"$PWD\" CARGO_PKG_NAME={} {} {}",
                shell_word(&folder.to_string_lossy()),
                shell_word(&package_name(&artifact.manifest_path)?),
                tests.wrapper.trim(),
                shell_word(&artifact.executable)
            );
            let listed = output(context, &format!("{program} --list --format=terse"))?;
            let names = listed.lines().filter_map(|it| it.strip_suffix(": test"));
            let wanted = names.filter(|name| !tests.skip.iter().any(|part| name.contains(part)));
            all.extend(wanted.map(shell_word).map(|name| Test {
                shown: format!("{command} -- --exact {name}"),
                command: format!("{program} --exact {name}"),
                build: Some(build.clone()),
                part_of: Some(command.clone()),
            }));
        }
        if all.len() == before {
            let why = "has no test of the mutated code; take it out of `cargo_tests.commands`";
            return Err(Error::Other(format!("{} {why}", quoted(command))));
        }
    }
    Ok(all)
}

fn package_name(manifest: &Path) -> Result<String, Error> {
    let manifest: Manifest = TomlFile::read(manifest)?.parse()?;
    Ok(manifest.package.name)
}

fn output(context: &Context, command: &str) -> Result<String, Error> {
    let (ran, stdout) = capture(context, in_shell(command))?;
    if !ran.passed() {
        let command = context.copy.without_path(&quoted(command));
        return Err(format!("{command} fails in the unchanged copy:\n{}", ran.output).into());
    }
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}
