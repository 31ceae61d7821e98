//! Tells a method that only reads by its name. In doubt it is a write, which is then judged.

const SERVICES_THAT_READ: [&str; 3] = ["/grpc.channelz.", "/grpc.health.", "/grpc.reflection."];

const READS: [&str; 15] = [
    "count", "describe", "exists", "fetch", "find", "get", "has", "is", "list", "lookup", "ping",
    "query", "read", "search", "watch",
];

/// As in `BatchGet` and `StreamingRead`.
const MANNERS: [&str; 5] = ["batch", "bulk", "multi", "stream", "streaming"];

/// As in `GetOrCreate`, `FindAndModify` and `ReadModifyWriteRow`.
const DOES_MORE: [&str; 4] = ["and", "modify", "or", "then"];

/// `path` is `/SERVICE/METHOD`.
pub fn is_read(path: &str) -> bool {
    let words = words(path.rsplit('/').next().unwrap_or_default());
    let mut words = words.iter().map(String::as_str);
    let verb = words.find(|word| !MANNERS.contains(word));
    let only_reads = verb.is_some_and(|verb| READS.contains(&verb))
        && !words.any(|word| DOES_MORE.contains(&word));
    only_reads || SERVICES_THAT_READ.iter().any(|it| path.starts_with(it))
}

/// Whether a path is like `/shop.Till/Charge`, for where a request's type is no longer known.
pub fn looks_like_method(path: &str) -> bool {
    match path.split('/').collect::<Vec<_>>()[..] {
        ["", service, method] => service.contains('.') && method.starts_with(char::is_uppercase),
        _ => false,
    }
}

/// In lower case, of a name in camel case or with underscores.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() {
            spaced.push('_');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    let words = spaced.split('_').filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_qualified_service_and_a_capital_look_like_a_method() {
        let paths = ["/shop.Till/Charge", "/v1/Charges", "/v1.0/me", "/a.B/C/d"];
        assert_eq!(paths.map(looks_like_method), [true, false, false, false]);
    }

    #[test]
    fn a_method_reads_only_if_its_first_word_says_so_and_no_other_says_more() {
        let reads = "Get GetOrder getOrder list_orders BatchGetOrders StreamingRead GetV2";
        for method in reads.split(' ') {
            assert!(is_read(&format!("/shop.Till/{method}")), "{method}");
        }
        let writes = "Charge Listen Issue Checkout GetOrCreate ReadModifyWriteRow Batch SetList";
        for method in writes.split(' ') {
            assert!(!is_read(&format!("/shop.Get/{method}")), "{method}");
        }
        assert!(is_read("/grpc.health.v1.Health/Check"));
        assert!(is_read(
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        ));
    }
}
