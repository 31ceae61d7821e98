//! `record`: one run against the real HTTP servers, kept as a HAR file, and a scenario in which
//! that answers for them.

use std::path::Path;

use atmostonce_links::Server;
use atmostonce_links::protocols::http::{HttpProtocol, Recorder};
use atmostonce_model::words;
use atmostonce_report::terminal::{Tone, status};
use atmostonce_scenario::Loader;

use crate::args::InitArgs;
use crate::exit::{Exit, Failure};
use crate::printer::{error, print};
use crate::survey::{self, Draft};

pub fn record(args: &InitArgs) -> Result<Exit, Failure> {
    let mut one_line = args.one_line.one_line();
    let usual = Path::new("scenarios").join(format!("{}.toml", one_line.name()));
    let path = args.file.clone().unwrap_or(usual);
    if path.extension().is_some_and(|extension| extension == "har") {
        let why = "FILE is the scenario, as in pay.toml; the HAR file goes beside it";
        return Err(Failure(why.into()));
    }
    // What is sent now cannot be sent again, so nothing may be in the files' way afterwards.
    let draft = Draft::at(&path)?;
    let har = Draft::at(&path.with_extension("har"))?;

    let recorder = Recorder::default();
    let recording = HttpProtocol {
        recorder: Some(recorder.clone()),
    };
    let mut loader = Loader::new(args.allow_remote);
    loader.registry.replace(Box::leak(Box::new(recording)));
    let (found, trouble) = survey::take(&one_line, &loader, args)?;
    if recorder.count() == 0 {
        let why = trouble.unwrap_or("the command made no HTTP request to a host".into());
        return Err(Failure(format!("nothing was recorded: {why}")));
    }
    har.save(&recorder.har())?;
    let requests = words::count(recorder.count(), "request");
    print(&status(
        Tone::Good,
        "Recorded",
        &format!("{requests} in {}", har.shown()),
    ));

    for (mut link, server) in found {
        if matches!(server, Server::Outside { .. }) {
            link.keys.insert("recording".into(), har.file_name().into());
        }
        one_line.found.push(link);
    }
    let exit = draft.write(one_line, true)?;
    let Some(why) = trouble else { return Ok(exit) };
    error(&format!("the recording may be incomplete: {why}"));
    Ok(Exit::Error)
}
