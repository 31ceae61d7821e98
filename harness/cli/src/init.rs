//! `init`: a commented scenario file from the flags of `run`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atmostonce_model::words;
use atmostonce_report::terminal::{Tone, status};
use atmostonce_report::text::shell_word;
use atmostonce_scenario::{Loader, OneLine};

use crate::args::InitArgs;
use crate::credentials;
use crate::exit::{Exit, Failure};
use crate::printer::print;

pub fn init(args: &InitArgs) -> Result<Exit, Failure> {
    let mut one_line = args.one_line.one_line();
    let is_example = one_line.command.is_empty();
    if is_example {
        let command = ["sh", "-c", "curl -fsS -d order=42 \"$API_URL/v1/charges\""]
            .map(str::to_owned)
            .into();
        one_line = OneLine {
            command,
            links: vec![(
                atmostonce_links::protocols::registry().0[0],
                "API_URL".to_owned(),
            )],
            ..one_line
        };
    }
    Loader::new(false).text(&one_line.text(None)?)?;
    let name = if is_example {
        "example".to_owned()
    } else {
        one_line.name()
    };
    let path = args
        .file
        .clone()
        .unwrap_or_else(|| Path::new("scenarios").join(format!("{name}.toml")));
    let cannot = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => Failure(format!(
            "{} exists already; name another file: atmostonce init FILE",
            path.display()
        )),
        _ => Failure(format!("cannot write {}: {error}", path.display())),
    };

    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let back = fs::create_dir_all(folder).and_then(|()| way_back(folder));
    let back = back.map_err(|error| {
        Failure(format!(
            "cannot make the folder {}: {error}",
            folder.display()
        ))
    })?;
    let (text, variables) = without_credentials(
        one_line,
        back.to_str().filter(|back| !back.is_empty() && !is_example),
    )?;
    File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(cannot)?;
    let shown = shell_word(&path.to_string_lossy());
    print(&status(
        Tone::Good,
        "Wrote",
        &format!("{shown}\nNext: atmostonce run {shown}"),
    ));
    if !variables.is_empty() {
        let note = format!(
            "The file leaves out the command's credentials. Set {} first.",
            words::list(&variables)
        );
        print(&status(Tone::Doubtful, "Note", &note));
    }
    Ok(Exit::Held)
}

/// The scenario's text, and the variables that it takes credentials from: scenario files get
/// committed.
fn without_credentials(
    one_line: OneLine,
    to_here: Option<&str>,
) -> Result<(String, Vec<String>), Failure> {
    let Some((command, variables)) = credentials::from_variables(&one_line.command) else {
        return Ok((one_line.text(to_here)?, Vec::new()));
    };
    let name_line = |one_line: &OneLine| format!("name = {}", toml::Value::from(one_line.name()));
    let in_shell = OneLine {
        command,
        ..one_line.clone()
    };
    Ok((
        in_shell
            .text(to_here)?
            .replacen(&name_line(&in_shell), &name_line(&one_line), 1),
        variables,
    ))
}

/// The relative path from a folder to the current one.
fn way_back(folder: &Path) -> io::Result<PathBuf> {
    let (from, to) = (
        folder.canonicalize()?,
        std::env::current_dir()?.canonicalize()?,
    );
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = from
        .components()
        .skip(shared)
        .map(|_| std::path::Component::ParentDir);
    Ok(up.chain(to.components().skip(shared)).collect())
}
