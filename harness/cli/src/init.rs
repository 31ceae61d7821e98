//! `init`: a commented scenario file, from the flags of `run` and from what the command does.

use std::path::Path;

use atmostonce_links::protocols;
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::{Loader, OneLine};

use crate::args::InitArgs;
use crate::exit::{Exit, Failure};
use crate::printer::print;
use crate::survey::{self, Draft};
use crate::usage;

pub fn init(args: &InitArgs) -> Result<Exit, Failure> {
    let mut one_line = args.one_line.one_line();
    let is_example = one_line.command.is_empty();
    if is_example {
        usage::refuse(
            &args.one_line.flags(),
            "without a command; give one after `--`",
        )?;
    }
    let name = if is_example {
        "example".to_owned()
    } else {
        one_line.name()
    };
    let usual = Path::new("scenarios").join(format!("{name}.toml"));
    let draft = Draft::at(args.file.as_deref().unwrap_or(&usual))?;
    if is_example {
        let command = ["sh", "-c", "curl -fsS -d order=42 \"$API_URL/v1/charges\""];
        let example = OneLine {
            command: command.map(str::to_owned).into(),
            links: vec![(protocols::registry().0[0], "API_URL".to_owned())],
            ..one_line
        };
        return draft.write(example, false);
    }
    let (found, trouble) = survey::take(&one_line, &Loader::new(args.allow_remote), args)?;
    if let Some(why) = trouble {
        let note = format!("The file may lack links, because the run went wrong: {why}");
        print(&status(Tone::Doubtful, "Note", &note));
    }
    one_line.found = found.into_iter().map(|(link, _)| link).collect();
    draft.write(one_line, true)
}
