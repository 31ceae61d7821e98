use crate::core::bench::read;

#[test]
fn a_table_that_cannot_work_is_refused_with_the_reason() {
    let route = |keys: &str| format!("{{ route = [{{ {keys} }}] }}");
    let publish = |keys: &str| route(&format!("request = 'publish a', {keys}"));
    for (table, why) in [
        ("{ harmless = ['pubish a'] }".to_owned(), "`publish`"),
        (
            "{ upstream = 'amqp://localhost', restart = true }".to_owned(),
            "only its own broker",
        ),
        (route("request = 'ack a'"), "published messages"),
        (publish("limit = 2"), "`limit` needs an `effect`"),
        (publish("effect = 'e', dedupe = true"), "name the key"),
        (publish("effect = '{query.q}'"), "no query"),
        (publish("effect = '{path.id}'"), "has no `{id}`"),
    ] {
        let message = read("amqp", &table).err().unwrap().message;
        assert!(message.contains(why), "{table}: {message}");
    }
}

#[test]
fn only_an_upstream_makes_the_broker_the_users_own() {
    for (table, is_users) in [("{ upstream = 'amqp://localhost' }", true), ("{}", false)] {
        let crate::Server::Managed(server) = read("amqp", table).ok().unwrap().server else {
            panic!("{table} has no broker");
        };
        assert_eq!([server.url.is_some(), server.is_shared], [is_users; 2]);
    }
}
