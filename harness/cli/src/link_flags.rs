//! `--TABLE VAR` or `--TABLE PROGRAM`, a flag for each protocol of the registry.

use atmostonce_links::{Protocol, Reach, protocols};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

/// Each link's protocol, and its variable or its program.
pub struct LinkFlags(pub Vec<(&'static dyn Protocol, String)>);

fn with_flags() -> impl Iterator<Item = &'static dyn Protocol> {
    let all = protocols::registry().0.into_iter();
    all.filter(|protocol| !protocol.about().flag_help.is_empty())
}

impl Args for LinkFlags {
    fn augment_args(command: Command) -> Command {
        command.args(with_flags().map(|protocol| {
            let about = protocol.about();
            // A table may be called as another argument is, such as `command`.
            Arg::new(about.title)
                .long(about.table)
                .help(about.flag_help)
                .value_name(match protocol.reached_by() {
                    Reach::Address => "VAR",
                    Reach::Program => "PROGRAM",
                })
                .action(ArgAction::Append)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        LinkFlags::augment_args(command)
    }
}

impl FromArgMatches for LinkFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<LinkFlags, clap::Error> {
        let mut links = Vec::new();
        for protocol in with_flags() {
            let variables = matches.get_many::<String>(protocol.about().title);
            links.extend(
                variables
                    .into_iter()
                    .flatten()
                    .map(|variable| (protocol, variable.clone())),
            );
        }
        Ok(LinkFlags(links))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        LinkFlags::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
