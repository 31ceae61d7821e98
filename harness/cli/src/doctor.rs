//! `atmostonce doctor`: what this machine can run, and how to get the rest.

use std::fs::File;
use std::time::{Duration, Instant};

use atmostonce_report::terminal::{Tone, status};
use atmostonce_sandbox::{Clock, Daemon, Launch, Skip};
use atmostonce_servers as servers;

use crate::exit::Exit;
use crate::printer;

/// What is missing is no failure: most scenarios need only a part of all this.
pub fn doctor() -> Exit {
    let confined = "a program was kept from the network and from the real files";
    let unconfined = |why| format!("{why}\nOnly --no-sandbox can run here.");
    let sandbox = atmostonce_sandbox::sandbox_works();
    show(
        "Sandbox",
        sandbox.map(|()| confined.into()).map_err(unconfined),
    );
    show(
        "File points",
        atmostonce_sandbox::tracing_works().map(|()| "`[files.X]` links can trace programs".into()),
    );
    let real = |why| format!("{why}\nTrials wait in real time instead.");
    show(
        "Skipping clock",
        clock_skips()
            .map(|()| "idle time is skipped".into())
            .map_err(real),
    );
    let docker = servers::docker_version();
    show(
        "Docker",
        docker
            .as_ref()
            .map(|version| format!("engine {version}"))
            .map_err(ToString::to_string),
    );
    for &engine in servers::engines() {
        show(
            &format!("{engine}, native"),
            engine.native_version().map_err(|error| error.to_string()),
        );
        let image = engine.image();
        let container = match docker {
            Ok(_) if servers::has_image(&image) => Ok(format!("the image {image} is here")),
            Ok(_) => Err(format!(
                "the image {image} is not here yet\nGet it with `docker pull {image}`."
            )),
            Err(_) => Err("it needs Docker".into()),
        };
        show(&format!("{engine}, container"), container);
    }
    Exit::Held
}

fn show(what: &str, found: Result<String, String>) {
    printer::print(&match found {
        Ok(detail) => status(Tone::Good, "Available", &format!("{what}: {detail}")),
        Err(why) => status(Tone::Doubtful, "Missing", &format!("{what}: {why}")),
    });
}

/// Has a program sleep for an hour.
fn clock_skips() -> Result<(), String> {
    const LIMIT: Duration = Duration::from_secs(20);
    let start = || {
        let clock = Clock::new()?;
        let mut launch = Launch {
            argv: vec!["/bin/sleep".into(), "3600".into()],
            ..Launch::default()
        };
        clock.prepare(&mut launch);
        Ok((
            Daemon::start(&launch, File::options().write(true).open("/dev/null")?)?,
            clock,
        ))
    };
    let (sleeper, clock) = start().map_err(|error: std::io::Error| error.to_string())?;
    let probes = [sleeper.probe()];
    let started = Instant::now();
    while sleeper.exit().is_none() && started.elapsed() < LIMIT {
        if let Some(Skip::Unreachable(why)) = clock
            .look(&probes)
            .map(|quiet| clock.skip(&probes, quiet, None))
        {
            return Err(why);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let slept = sleeper.exit().is_some() && !clock.skipped().is_zero();
    slept
        .then_some(())
        .ok_or_else(|| "the clock could not shorten a `sleep`".into())
}
