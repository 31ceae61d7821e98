//! Named time zones, which a new MySQL server lacks until its tables are filled.
//!
//! `mysql_tzinfo_to_sql` is not in every package, and its output takes seconds to load. These rows
//! come from the zone database that is built into the harness, for the years that a `TIMESTAMP` can
//! hold, with one copy of equal zones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::error::{Context, Result};
use crate::sql::server::Server;

/// Two days before 1970, so that the first local times are covered everywhere.
const FIRST: Timestamp = Timestamp::constant(-2 * 86_400, 0);
const LAST: Timestamp = Timestamp::constant(i32::MAX as i64, 0);

static INSERTS: LazyLock<String> = LazyLock::new(inserts);

/// From this second on, clocks are this many seconds ahead of UTC.
type Transition = (i64, i32);

/// An image may have filled the tables already.
pub(super) fn load(server: &Server) -> Result<()> {
    let loaded = server.admin(|admin| {
        let known = admin.run("select 1 from mysql.time_zone_name limit 1")?;
        if known.is_empty() {
            admin.run(&INSERTS)?;
        }
        Ok(())
    });
    loaded.context("cannot load MySQL's time zones")
}

fn inserts() -> String {
    let database = TimeZoneDatabase::bundled();
    let mut names_by_rules: BTreeMap<Vec<Transition>, Vec<String>> = BTreeMap::new();
    for name in database.available() {
        if let Ok(zone) = database.get(name.as_str()) {
            names_by_rules
                .entry(transitions(&zone))
                .or_default()
                .push(name.as_str().into());
        }
    }
    let [mut zones, mut names, mut types, mut times] = [const { Vec::new() }; 4];
    for (id, (transitions, zone_names)) in (1..).zip(&names_by_rules) {
        zones.push(format!("({id},'N')"));
        names.extend(zone_names.iter().map(|name| format!("('{name}',{id})")));
        let mut offsets = Vec::new();
        for (second, offset) in transitions {
            let index = offsets
                .iter()
                .position(|known| known == offset)
                .unwrap_or(offsets.len());
            if index == offsets.len() {
                offsets.push(*offset);
                types.push(format!("({id},{index},{offset},0,'')"));
            }
            times.push(format!("({id},{second},{index})"));
        }
    }
    let tables = [
        ("", zones),
        ("_name", names),
        ("_transition_type", types),
        ("_transition", times),
    ];
    tables
        .map(|(table, rows)| {
            format!(
                "insert into mysql.time_zone{table} values {}",
                rows.join(",")
            )
        })
        .join(";")
}

fn transitions(zone: &TimeZone) -> Vec<Transition> {
    let later = zone
        .following(FIRST)
        .take_while(|transition| transition.timestamp() <= LAST);
    let later = later.map(|transition| {
        (
            transition.timestamp().as_second(),
            transition.offset().seconds(),
        )
    });
    [(FIRST.as_second(), zone.to_offset(FIRST).seconds())]
        .into_iter()
        .chain(later)
        .collect()
}
