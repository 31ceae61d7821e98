//! `merge`: the report that an unsharded run would have given.

use atmostonce_report::{Folder, ReplayNames, terminal};

use crate::args::MergeArgs;
use crate::credentials::hide_record;
use crate::exit::{Exit, Failure};
use crate::printer::print;
use crate::run;

pub fn merge(args: &MergeArgs) -> Result<Exit, Failure> {
    let shards = args
        .shards
        .iter()
        .map(|path| Folder::read(path).map(|records| (path.display().to_string(), records)));
    let records = atmostonce_report::merge(shards.collect::<Result<_, _>>()?)?;
    let records: Vec<_> = records.into_iter().map(hide_record).collect();
    let folder = Folder::prepare(&args.out)?;
    let mut names = ReplayNames::default();
    for record in &records {
        print(&run::heading(&record.outcome.name, &record.source));
        print(&terminal::outcome(
            &record.outcome,
            &run::replay_commands(&mut names, &record.outcome, &folder, ""),
        ));
    }
    Ok(run::conclude(&records, &folder))
}
