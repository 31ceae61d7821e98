//! The keys of a Redis server, as collections. The only module that uses the redis crate.

use std::time::Duration;

use atmostonce_model::{Collection, Field, Keys, Row, fingerprint, general_path};
use redis::{Client, Connection, RedisResult, cmd, pipe};

use crate::contents::{MOST_ROWS, amount, names_an_amount};

const LIMIT: Duration = Duration::from_secs(30);

/// The longest that a number is as text.
const DIGITS: usize = 40;

type Bytes = Vec<u8>;

/// On a server of the harness's own, every database is the trial's. On another, only the one in the
/// URL is.
pub(super) fn read(link: &str, url: &str, whole_server: bool) -> RedisResult<Vec<Collection>> {
    let mut server = Client::open(url)?.get_connection_with_timeout(LIMIT)?;
    server.set_read_timeout(Some(LIMIT))?;
    if !whole_server {
        return database(&mut server, link, "");
    }
    let keyspace: String = cmd("INFO").arg("keyspace").query(&mut server)?;
    let mut all = Vec::new();
    for (number, _) in keyspace
        .lines()
        .filter_map(|line| line.strip_prefix("db")?.split_once(':'))
    {
        cmd("SELECT").arg(number).exec(&mut server)?;
        all.extend(database(&mut server, link, number)?);
    }
    Ok(all)
}

fn database(server: &mut Connection, link: &str, number: &str) -> RedisResult<Vec<Collection>> {
    let mut collections = Vec::new();
    for key in scan(server)? {
        let (kind, lifetime): (String, i64) = pipe()
            .cmd("TYPE")
            .arg(&key)
            .cmd("PTTL")
            .arg(&key)
            .query(server)?;
        let text = String::from_utf8_lossy(&key);
        let general = general_path(&text.replace(':', "/:/")).replace("/:/", ":");
        let name = format!("{number} {text}");
        let mut collection = Collection {
            link: link.to_owned(),
            adding: None,
            moving: String::new(),
            keys: Keys::Natural,
            passing: false,
            size: 0,
            rows: Vec::new(),
            name,
        };
        match kind.as_str() {
            "list" => list(server, &key, &general, &mut collection)?,
            "stream" => stream(server, &key, &general, &mut collection)?,
            "string" | "hash" | "zset" => {
                // A number that expires is a lock, a cached value or a rate limit.
                collection.passing = lifetime >= 0 || !names_an_amount(&text);
                numbers(server, &key, (&kind, &general), &mut collection)?;
            }
            _ => continue,
        }
        collections.push(collection);
    }
    Ok(collections)
}

fn scan(server: &mut Connection) -> RedisResult<Vec<Bytes>> {
    let mut keys = Vec::new();
    let mut cursor = 0_u64;
    loop {
        let (next, found): (u64, Vec<Bytes>) = cmd("SCAN")
            .arg(cursor)
            .arg("COUNT")
            .arg(1000)
            .query(server)?;
        keys.extend(found);
        if keys.len() > MOST_ROWS {
            return Err(std::io::Error::other(format!("it has more than {MOST_ROWS} keys")).into());
        }
        cursor = next;
        if cursor == 0 {
            keys.sort();
            keys.dedup();
            return Ok(keys);
        }
    }
}

fn list(
    server: &mut Connection,
    key: &[u8],
    general: &str,
    into: &mut Collection,
) -> RedisResult<()> {
    into.adding = Some(format!("RPUSH {general}"));
    into.keys = Keys::None;
    into.size = cmd("LLEN").arg(key).query(server)?;
    if into.size <= MOST_ROWS {
        let items: Vec<Bytes> = cmd("LRANGE").arg(key).arg(0).arg(-1).query(server)?;
        into.size = items.len();
        into.rows = items
            .iter()
            .map(|item| row(key, &[], item_fields(item)))
            .collect();
    }
    Ok(())
}

/// An item that is a JSON object has its own fields, of which some may be ids and times.
fn item_fields(item: &[u8]) -> Vec<Field> {
    let Ok(serde_json::Value::Object(fields)) = serde_json::from_slice(item) else {
        return vec![Field::new("", item)];
    };
    let text = |value: &serde_json::Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    fields
        .iter()
        .filter_map(|(name, value)| Field::lasting(name, text(value).as_bytes()))
        .collect()
}

fn stream(
    server: &mut Connection,
    key: &[u8],
    general: &str,
    into: &mut Collection,
) -> RedisResult<()> {
    into.adding = Some(format!("XADD {general}"));
    into.keys = Keys::Generated;
    into.size = cmd("XLEN").arg(key).query(server)?;
    if into.size <= MOST_ROWS {
        let entries: Vec<redis::Value> = cmd("XRANGE").arg(key).arg("-").arg("+").query(server)?;
        into.size = entries.len();
        for entry in entries {
            let (id, pairs): (Bytes, Vec<(Bytes, Bytes)>) = redis::from_redis_value(entry)?;
            let fields = pairs
                .iter()
                .filter_map(|(name, value)| Field::lasting(&String::from_utf8_lossy(name), value));
            into.rows.push(row(key, &id, fields.collect()));
        }
    }
    Ok(())
}

fn numbers(
    server: &mut Connection,
    key: &[u8],
    (kind, general): (&str, &str),
    into: &mut Collection,
) -> RedisResult<()> {
    let (verb, pairs): (&str, Vec<(Bytes, Bytes)>) = match kind {
        "hash" => ("HINCRBY", cmd("HGETALL").arg(key).query(server)?),
        "zset" => (
            "ZINCRBY",
            cmd("ZRANGE")
                .arg(key)
                .arg(0)
                .arg(MOST_ROWS)
                .arg("WITHSCORES")
                .query(server)?,
        ),
        _ => (
            "INCRBY",
            vec![(
                Vec::new(),
                cmd("GETRANGE").arg(key).arg(0).arg(DIGITS).query(server)?,
            )],
        ),
    };
    into.moving = format!("{verb} {general}");
    for (field, value) in pairs {
        let is_amount = names_an_amount(&String::from_utf8_lossy(&field));
        if let Some(number) = amount(&String::from_utf8_lossy(&value)).filter(|_| is_amount) {
            into.rows.push(Row {
                numbers: vec![("".into(), number)],
                ..row(key, &field, Vec::new())
            });
        }
    }
    into.size = into.rows.len();
    Ok(())
}

fn row(key: &[u8], id: &[u8], mut fields: Vec<Field>) -> Row {
    fields.push(Field::new(":key", key));
    Row {
        key: fingerprint(&[key, id]),
        likeness: 0,
        fields,
        numbers: Vec::new(),
    }
}
