//! Names and hashes that are the same on every run, although a path or a key may hold ids that a
//! program has generated. Links name operations with them, and servers name what they hold.

/// A hash that is the same on every machine.
pub fn fingerprint(parts: &[&[u8]]) -> u64 {
    parts.iter().fold(0, |seed, part| {
        xxhash_rust::xxh3::xxh3_64_with_seed(part, seed)
    })
}

/// The path, with `{id}` for each segment that looks generated.
pub fn general_path(path: &str) -> String {
    let general = |segment: &str| {
        let (stem, extension) = match segment.rsplit_once('.') {
            Some((stem, extension)) if extension.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                (stem, extension)
            }
            _ => (segment, ""),
        };
        match (looks_generated(stem), extension) {
            (false, _) => segment.to_owned(),
            (true, "") => "{id}".to_owned(),
            (true, extension) => format!("{{id}}.{extension}"),
        }
    };
    path.split('/').map(general).collect::<Vec<_>>().join("/")
}

fn looks_generated(segment: &str) -> bool {
    let segment = percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
    let is_number = digits(&segment) > 0 && !segment.chars().any(char::is_alphabetic);
    // As in `ch_1` and `cus_NffrFeUfNV2Hib`, but not `payment_intents` or `charges_v2`.
    let is_prefixed = segment.split_once('_').is_some_and(|(prefix, rest)| {
        let is_version = rest
            .strip_prefix('v')
            .is_some_and(|number| digits(number) == number.len());
        prefix.len() <= 6
            && !is_version
            && !rest.contains('_')
            && (digits(rest) > 0 || is_jumble(rest))
    });
    let is_token = |word: &str| {
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_version = word.starts_with('v') && (word.contains("alpha") || word.contains("beta"));
        let is_mixed = word.len() >= 8 && digit_runs(word) >= 2 && !is_version;
        digits(word) >= 4 || (word.len() >= 8 && is_hex) || is_mixed || is_jumble(word)
    };
    // URL-safe base 64 has dashes and underscores anywhere, which leave only short words.
    let is_base64 = segment.len() >= 16
        && segment
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        && segment.bytes().filter(u8::is_ascii_lowercase).count() >= 3
        && is_jumble(&segment.replace(['-', '_'], ""));
    is_number
        || is_prefixed
        || is_base64
        || segment
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_token)
}

fn digit_runs(word: &str) -> usize {
    word.split(|c: char| !c.is_ascii_digit())
        .filter(|run| !run.is_empty())
        .count()
}

/// Long, and with more capitals and digits than any name in camel case has.
fn is_jumble(word: &str) -> bool {
    let unusual = word
        .bytes()
        .filter(|byte| !byte.is_ascii_lowercase())
        .count();
    word.len() >= 12
        && unusual * 3 >= word.len()
        && !word.bytes().all(|byte| byte.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_segments_become_an_id() {
        let generated = [
            "42",
            "3fa85f64-5717-4562-b3fc-2c963f66afa6",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
            "ch_1",
            "cus_NffrFeUfNVxHib",
            "deadbeefcafe",
            "2026-12-25T10%3A00%3A00Z",
            "order-1766657331",
            "V1StGXR8Z5jdHi6BmyT",
            "Drmhze6EPc-v0fN_Bj-nAx",
        ];
        for segment in generated {
            assert_eq!(
                general_path(&format!("/v1/{segment}/pay")),
                "/v1/{id}/pay",
                "{segment}"
            );
        }
        assert_eq!(general_path("/orders/42.json"), "/orders/{id}.json");
    }

    #[test]
    fn ordinary_segments_stay() {
        let path = "/v1/v2beta1/v1alpha2/oauth2/payment_intents/charges_v2/s3/\
            batchGetDocuments/sha256/report.pdf/";
        for path in [
            path,
            "/Create-Payment-Intent/SEND_INVOICE_REMINDER_v2/send-SMS-to-customer",
        ] {
            assert_eq!(general_path(path), path);
        }
    }

    #[test]
    fn each_sign_of_an_id_is_enough_alone_and_its_near_miss_is_none() {
        for (generated, ordinary) in [
            ("ch_v2x", "ch_v2"),
            ("ch_x1", "ch_xy"),
            ("ab1cde2f", "ab12cdxf"),
            ("v1gamma2", "v1beta22"),
            ("x1beta22", "x1b2"),
            ("x1234", "x123"),
            ("deadbeef", "deadbee"),
            ("aBcDeFgHijkl", "aBcDeFghijkl"),
            ("aBcDeFgHijkl", "aBcDeFgHijk"),
            ("Ab-Cd-Ef-Gh-Ij-Kl", "AB-CD-EF-GH-Ij-Kl"),
            ("Ab-Cd-Ef-Gh-Ij-Kl", "Ab.Cd.Ef.Gh.Ij.Kl1"),
            ("ABCDEFGHIJKl", "ABCDEFGHIJKL"),
            ("42.5", "x.5"),
        ] {
            assert_eq!(general_path(generated), "{id}");
            assert_eq!(general_path(ordinary), ordinary);
        }
    }

    #[test]
    fn a_fingerprint_depends_on_each_part_and_on_where_it_ends() {
        let all = [[&b"a"[..], b"bc"], [b"ab", b"c"], [b"x", b"bc"]].map(|it| fingerprint(&it));
        assert!(all[0] != all[1] && all[0] != all[2]);
    }
}
