//! What conversations are played to. Each target has its own in `fuzz/seeds/NAME`.

use super::driver::Step;

pub struct Target {
    pub name: &'static str,
    /// A table and its keys. With none, it is the front.
    pub link: Option<(&'static str, &'static str)>,
    /// The steps that one of a conversation's stands for.
    pub expand: fn(&Step) -> Vec<Step>,
}

const fn link(name: &'static str, table: &'static str, keys: &'static str) -> Target {
    Target {
        name,
        link: Some((table, keys)),
        expand: |step| vec![step.clone()],
    }
}

const UPSTREAM: &str = r#"{ upstream = "server" }"#;

const HTTP_ROUTES: &str = r#"{ upstream = "server", route = [
    { request = "POST /pay/{id}", effect = "pay {path.id} {body.order}" },
    { request = "POST /mcp", effect = "call {body.params.name}" },
] }"#;

const SMTP_ROUTES: &str = r#"{ route = [
    { request = "DATA to *@b.test", effect = "{body.to} {body}", point = "{header.Subject}" },
] }"#;

pub const TARGETS: &[Target] = &[
    Target {
        link: None,
        ..link("front", "", "")
    },
    link("http", "http", "{}"),
    link("http-upstream", "http", HTTP_ROUTES),
    link("http2", "http", "{}"),
    link("http2-upstream", "http", UPSTREAM),
    link("postgres", "postgres", "{}"),
    link("mysql", "mysql", "{}"),
    Target {
        expand: as_postgres_query,
        ..link("postgres-sql", "postgres", "{}")
    },
    Target {
        expand: as_mysql_query,
        ..link("mysql-sql", "mysql", "{}")
    },
    link("redis", "redis", "{}"),
    link("smtp", "smtp", SMTP_ROUTES),
    link("smtp-upstream", "smtp", UPSTREAM),
    link("amqp", "amqp", "{}"),
    link("tcp", "tcp", UPSTREAM),
    link("command", "command", r#"{ program = "git" }"#),
    link("mcp", "mcp", r#"{ program = "till" }"#),
];

/// A step marked `?` is SQL, which the server accepts. So a change to it need not mend a length.
fn as_postgres_query(step: &Step) -> Vec<Step> {
    let (b'?', sql) = step else {
        return vec![step.clone()];
    };
    let length = (sql.len() as u32 + 5).to_be_bytes();
    let query = [b"Q", &length[..], sql, b"\0"].concat();
    let reply = b"C\0\0\0\x07OK\0Z\0\0\0\x05I".to_vec();
    vec![(b'>', query), (b'<', reply)]
}

fn as_mysql_query(step: &Step) -> Vec<Step> {
    let (b'?', sql) = step else {
        return vec![step.clone()];
    };
    let header = (sql.len() as u32 + 1).to_le_bytes();
    let query = [&header[..], b"\x03", sql].concat();
    let reply = b"\x07\0\0\x01\0\0\0\x02\0\0\0".to_vec();
    vec![(b'>', query), (b'<', reply)]
}
