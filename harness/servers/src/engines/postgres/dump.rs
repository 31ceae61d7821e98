//! Adapting the statements of a schema, such as `pg_dump` writes, to the template.

use atmostonce_sql::{Lexeme, Syntax, begins, lexemes, replace};

use super::quoting::quote;
use crate::error::Result;
use crate::sql::dialect::{Adapted, Destination};
use crate::sql::server::Server;
use crate::sql::session::Session;
use crate::sql::statements::{Client, Command};

/// Where rows are kept does not matter, and a dump sets the timeout to its default, on servers that
/// have none too.
const NEEDLESS: &[&str] = &["set default_tablespace", "set transaction_timeout = 0"];
const PRIVILEGES: &[&str] = &[
    "grant",
    "revoke",
    "alter default privileges",
    "comment on role",
    "set role",
    "set session authorization",
];
/// What may stand where the name of a role can.
const NOT_NAMES: &[&str] = &[
    "public",
    "current_user",
    "current_role",
    "session_user",
    "user",
    "all",
    "none",
    "default",
];

/// Commands of `psql` that change nothing in the database.
const IGNORED: &[&str] = &[
    "\\restrict",
    "\\unrestrict",
    "\\echo",
    "\\timing",
    "\\set on_error_stop",
    "\\encoding sql_ascii",
];

const SYNTAX: Syntax = Syntax::STANDARD;

pub(super) const PSQL: Client = Client {
    syntax: SYNTAX,
    command,
    dump_command: "pg_dump --format=plain --encoding=UTF8",
};

fn command<'a>(line: &'a str, word: &str) -> Option<(Command<'a>, usize)> {
    let starts = |start: &&str| {
        line.get(..start.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(start))
    };
    match word {
        "\\c" | "\\connect" => Some((Command::Connect(connected_to(line)), line.len())),
        _ => IGNORED
            .iter()
            .any(starts)
            .then_some((Command::Ignored, line.len())),
    }
}

/// The database in `\connect shop`, or in `\connect -reuse-previous=on "dbname='my shop'"`. A dash
/// keeps the present one.
fn connected_to(command: &str) -> Option<String> {
    let arguments = command.split_once([' ', '\t'])?.1.trim_start();
    let arguments = arguments
        .strip_prefix("-reuse-previous=on")
        .unwrap_or(arguments)
        .trim_start();
    let name = match lexemes(SYNTAX, arguments).next()? {
        quoted if quoted.text.starts_with(['"', '\'']) => quoted.name(),
        _ => arguments.split([' ', '\t', ';']).next()?.to_owned(),
    };
    let in_setting = name
        .strip_prefix("dbname=")
        .map(|value| value.trim_matches('\'').replace("\\'", "'"));
    Some(in_setting.unwrap_or(name)).filter(|name| name != "-")
}

pub(super) fn adapt(sql: &str, destination: &Destination) -> Adapted {
    if lexemes(SYNTAX, sql)
        .next()
        .is_none_or(|first| first.is_any(&["insert", "copy"]))
    {
        return Adapted::Unchanged;
    }
    let words: Vec<_> = lexemes(SYNTAX, sql).collect();
    let aliases = aliases(&words, destination);
    let makes_or_drops_itself = !aliases.is_empty() && words[0].is_any(&["create", "drop"]);
    if makes_or_drops_itself || NEEDLESS.iter().any(|start| begins(&words, start)) {
        return Adapted::Needless;
    }
    let renamed = replace(sql, aliases.iter().map(Lexeme::span), destination.database);
    if destination.is_confined {
        return if sets_own_parameter(&words, &aliases) {
            Adapted::Privileged(renamed)
        } else {
            confine(&renamed)
        };
    }
    Adapted::Run {
        sql: renamed,
        roles: roles(&words).iter().map(|role| role.name()).collect(),
    }
}

/// Makes a role that a statement names, if the server lacks it. The schema's session may be in
/// another role.
pub(super) fn provide_role(server: &Server, session: &mut Session, role: &str) -> Result<()> {
    let known = session.column("select rolname from pg_catalog.pg_roles")?;
    if known.iter().any(|known| known == role) {
        return Ok(());
    }
    server.execute(&format!("create role {}", quote(role)))
}

/// Has the one account stand for every role.
fn confine(sql: &str) -> Adapted {
    let words: Vec<_> = lexemes(SYNTAX, sql).collect();
    if managed_role(&words).is_some() || PRIVILEGES.iter().any(|start| begins(&words, start)) {
        return Adapted::AboutRoles;
    }
    // The account does not own an extension that takes a superuser. Such a one is there before the
    // statement runs.
    if begins(&words, "comment on extension") {
        return Adapted::Needless;
    }
    if begins(&words, "create extension") && !begins(&words, "create extension if") {
        return Adapted::to(replace(sql, [words[1].span()], "extension if not exists"));
    }
    Adapted::to(replace(
        sql,
        roles(&words).iter().map(Lexeme::span),
        "current_user",
    ))
}

/// `ALTER DATABASE shop SET "app.region" TO 'east'`, which takes a superuser since the server does
/// not know the name.
fn sets_own_parameter(words: &[Lexeme], aliases: &[Lexeme]) -> bool {
    let [_, _, database, set, name, to, value] = words else {
        return false;
    };
    let is_own = begins(words, "alter database")
        && aliases
            .first()
            .is_some_and(|alias| alias.span() == database.span());
    is_own
        && set.is("set")
        && name.text.contains('.')
        && to.is("to")
        && value.text.starts_with('\'')
}

/// The places where the file's own database is named.
fn aliases<'a>(words: &[Lexeme<'a>], destination: &Destination) -> Vec<Lexeme<'a>> {
    let is_about_database = words
        .get(1)
        .is_some_and(|word| word.is_any(&["database", "role", "user"]))
        || words[0].is_any(&["grant", "revoke", "comment", "security"]);
    let names = (0..words.len())
        .filter(|at| is_about_database && words[*at].is("database"))
        .filter_map(|at| {
            let is_conditional = begins(&words[at..], "database if exists");
            words.get(at + if is_conditional { 3 } else { 1 })
        });
    names
        .filter(|name| Some(&*name.name()) == destination.alias)
        .copied()
        .collect()
}

/// The role that the statement creates, alters or drops, unless that is the session's own.
fn managed_role<'a>(words: &[Lexeme<'a>]) -> Option<Lexeme<'a>> {
    let [verb, noun, name, ..] = words else {
        return None;
    };
    let manages =
        verb.is_any(&["create", "alter", "drop"]) && noun.is_any(&["role", "user", "group"]);
    Some(*name).filter(|name| manages && !name.is("mapping") && !name.is_any(NOT_NAMES))
}

/// The roles that the statement expects to exist, in the order of the text.
fn roles<'a>(words: &[Lexeme<'a>]) -> Vec<Lexeme<'a>> {
    let starts = |start: &str| begins(words, start);
    let has = |word: &str| words.iter().any(|token| token.is(word));
    let leads: &[&str] = if has("rename") {
        &[]
    } else if starts("grant") && !has("on") {
        &["grant", "to", "granted by"]
    } else if starts("grant") || starts("revoke") || starts("alter default privileges") {
        &["for role", "for user", "to", "from", "granted by"]
    } else if starts("create policy") || starts("alter policy") {
        &["to"]
    } else if starts("create schema") || starts("set session authorization") {
        &["authorization"]
    } else if starts("create user mapping") {
        &["for"]
    } else if starts("set role") || starts("alter role") {
        &["role"]
    } else if starts("alter") {
        &["owner to"]
    } else {
        &[]
    };
    let mut roles = Vec::new();
    let mut depth = 0;
    for (at, word) in words.iter().enumerate() {
        depth += i32::from(word.is("(")) - i32::from(word.is(")"));
        if let Some(lead) = leads
            .iter()
            .find(|lead| depth == 0 && begins(&words[at..], lead))
        {
            roles.extend(list(&words[at + lead.split(' ').count()..]));
        }
    }
    roles
}

/// The names in the list that `words` begins with.
fn list<'a>(words: &[Lexeme<'a>]) -> Vec<Lexeme<'a>> {
    let mut names = Vec::new();
    let mut words = words
        .iter()
        .filter(|word| !word.is_any(&["group", "=", "to"]));
    while let Some(name) = words.next() {
        names.extend(Some(name).filter(|name| !name.is_any(NOT_NAMES)));
        if !words.next().is_some_and(|next| next.is(",")) {
            break;
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(sql: &str, is_confined: bool) -> Adapted {
        adapt(
            sql,
            &Destination {
                database: "ours",
                alias: Some("shop"),
                is_confined,
            },
        )
    }

    #[test]
    fn roles_are_found_where_a_dump_names_them_and_nowhere_else() {
        for (sql, expected) in [
            (r#"ALTER FUNCTION f(a int) OWNER TO "A ""b""#, r#"A "b"#),
            (
                "GRANT SELECT(a),UPDATE(b) ON TABLE t TO A, PUBLIC, b WITH GRANT OPTION",
                "a b",
            ),
            (
                "ALTER DEFAULT PRIVILEGES FOR ROLE a IN SCHEMA s REVOKE ALL ON TABLES FROM b",
                "a b",
            ),
            (
                "CREATE POLICY p ON t FOR SELECT TO a, b USING ((x similar to y))",
                "a b",
            ),
            ("SET SESSION AUTHORIZATION 'A'", "A"),
            ("grant a to b", "a b"),
            ("alter table t rename owner to supervisor", ""),
            ("comment on table t is 'grant all to a'", ""),
        ] {
            let Adapted::Run { roles, .. } = adapted(sql, false) else {
                panic!("{sql}")
            };
            assert_eq!(roles.join(" "), expected, "{sql}");
        }
    }

    #[test]
    fn only_the_files_own_database_becomes_the_template() {
        for sql in [
            "DROP DATABASE IF EXISTS shop",
            "CREATE DATABASE \"shop\" WITH TEMPLATE = template0",
        ] {
            assert_eq!(adapted(sql, true), Adapted::Needless);
        }
        for (sql, expected) in [
            (
                "ALTER DATABASE Shop OWNER TO clerk",
                "ALTER DATABASE ours OWNER TO current_user",
            ),
            ("drop database other", "drop database other"),
            (
                "create table t (database shop)",
                "create table t (database shop)",
            ),
        ] {
            assert_eq!(adapted(sql, true), Adapted::to(expected.into()));
        }
    }
}
