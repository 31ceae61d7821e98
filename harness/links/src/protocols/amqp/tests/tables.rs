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
