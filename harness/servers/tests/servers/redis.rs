//! A Redis server for each trial.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use atmostonce_servers::{Database, Mode, Servers};

use crate::{at_url, in_image, local_image, spec_of};

/// The first line of the reply.
fn say(database: &Database, command: &str) -> String {
    let mut stream = TcpStream::connect(database.address()).unwrap();
    stream
        .write_all(format!("{command}\r\n").as_bytes())
        .unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn keys_scripts_and_settings_pass_neither_to_a_later_trial_nor_to_one_beside() {
    for (mode, spec) in [
        (Mode::Native, spec_of("redis")),
        (Mode::Container, local_image("redis")),
    ] {
        let servers = Servers::new(mode);
        let template = servers.template(&spec).unwrap();
        assert_eq!(servers.take_notes(), [""; 0]);
        let first = template.checkout().unwrap();
        let beside = template.checkout().unwrap();
        assert_eq!(say(&first, "INCR n"), ":1");
        assert_eq!(say(&beside, "INCR n"), ":1");

        let script = "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0";
        assert_eq!(say(&first, "EVAL 'return 1' 0"), ":1");
        assert_eq!(say(&first, script), ":1");
        let address = first.address();
        drop(first);
        let later = template.checkout().unwrap();
        assert_eq!(later.address(), address);
        assert_eq!(say(&later, "INCR n"), ":1");
        assert!(say(&later, script).starts_with("-NOSCRIPT"));

        assert_eq!(say(&later, "CONFIG SET maxmemory 1"), "+OK");
        drop((beside, later));
        assert_eq!(say(&template.checkout().unwrap(), "INCR n"), ":1");
    }
}

#[test]
fn with_no_image_redis_runs_natively_and_says_so() {
    let servers = Servers::new(Mode::Container);
    let spec = in_image("redis", "localhost/none");
    let template = servers.template(&spec).unwrap();
    assert_eq!(say(&template.checkout().unwrap(), "PING"), "+PONG");
    let note = "Redis runs natively, not in a container of localhost/none";
    assert!(servers.take_notes()[0].starts_with(note));
}

#[test]
fn a_users_redis_is_left_as_it_is() {
    let users = Servers::new(Mode::Native).template(&spec_of("redis"));
    let users = users.unwrap().checkout().unwrap();
    let spec = at_url("redis", users.url());
    let template = Servers::new(Mode::Auto).template(&spec).unwrap();
    assert_eq!(say(&template.checkout().unwrap(), "INCR n"), ":1");
    assert_eq!(say(&template.checkout().unwrap(), "INCR n"), ":2");
}
