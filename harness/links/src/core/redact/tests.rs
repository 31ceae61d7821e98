//! What the redactor takes for a credential, and what it leaves alone.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;

use super::*;

fn hearing(name: &str, value: &str) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.overhear(name, value);
    redactor
}

#[test]
fn the_values_of_names_like_a_credentials_are_hidden_wherever_they_are_printed() {
    let names = "Authorization X-Api-Key apikey PRIVATE-TOKEN X-Vault-Token \
        Ocp-Apim-Subscription-Key api_key apiKey2 key client_secret user[password] PGPASSWORD \
        MYSQL_PWD DB_PASS PW STRIPE_KEY SECRET_KEY_BASE X-Amz-Signature AWS_SECRET_ACCESS_KEY \
        refresh_token REDISCLI_AUTH GITHUB_PAT CI_JOB_TOKEN COSMOS_PRIMARY_KEY session_id";
    for name in names.split_whitespace() {
        let hidden = hearing(name, "Zk39dLq7").text("with Zk39dLq7.");
        assert_eq!(hidden, "with [redacted].", "{name}");
    }
}

#[test]
fn ordinary_names_and_values_are_not_hidden() {
    let names = "PWD OLDPWD SSH_AUTH_SOCK PATH max_tokens Idempotency-Key idempotency_key \
        ClientToken pageToken next_page_token token_type TOKEN_URL PASSWORD_FILE author keyboard \
        Sec-WebSocket-Key WWW-Authenticate order_key token_id";
    for name in names.split_whitespace() {
        let shown = hearing(name, "Zk39dLq7").text("Zk39dLq7");
        assert_eq!(shown, "Zk39dLq7", "{name}");
    }
    for (name, value) in [
        ("TOKENIZERS_PARALLELISM", "false"),
        ("PGPASSWORD", "postgres"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/shop/account.json"),
        ("key", "order-42"),
        ("key", "3fa85f64-5717-4562-b3fc-2c963f66afa6"),
    ] {
        assert_eq!(hearing(name, value).text(value), value);
    }
    let url = hearing("DATABASE_URL", "mysql://payments:payments@db/x");
    assert_eq!(url.text("payments"), "payments");
}

/// Checks that what is between `«` and `»` is hidden, and nothing else. Returns the result.
#[track_caller]
fn hides(redactor: Redactor, text: &str) -> String {
    let parts: Vec<&str> = text.split(['«', '»']).collect();
    let hidden = Vec::from_iter(parts.iter().step_by(2).copied()).join("[redacted]");
    assert_eq!(redactor.text(&parts.concat()), hidden);
    hidden
}

#[test]
fn a_header_is_taken_apart() {
    let bearer = hearing("Authorization", "Bearer tok_12345");
    hides(bearer, "Bearer of «tok_12345»");
    let basic = format!("Basic {}", STANDARD.encode("alice:swordfish"));
    hides(hearing("Authorization", &basic), "alice has «swordfish»");
    let cookies = "theme=bright; session=s3cr3t; Path=/orders; Domain=localhost";
    let cookies = hearing("Set-Cookie", cookies);
    hides(cookies, "bright «s3cr3t» for localhost/orders");
    let aws = "AWS4-HMAC-SHA256 SignedHeaders=content-type;host, Signature=5d672d79c1";
    hides(hearing("Authorization", aws), "content-type «5d672d79c1»");
}

#[test]
fn a_credential_is_hidden_by_where_it_stands() {
    for text in [
        "> Set-Cookie: «a=b; Path=/»\r\n> Accept: */*",
        "> authorization: Bearer «abc»\n> X-Api-Key: «x»",
        "-H \"Authorization: Digest «username=\"a\", response=\"b\"»\" -d x",
        r#"{"Authorization": "Bearer «abc»", "pin": 1, "password":"«a b\"c»"}"#,
        r#""{\"api_key\": \"«abc»\"}""#,
        "[('x-auth-token', b'«a1b2c3»')] <Password>«x»</Password>",
        "postgres://app:«p@ss»@db:5432/x http://localhost:80/a@b redis://:«a/b»@db \
         https://«a1b2c3d4»@host",
        "jdbc:mysql://db/x?user=a&password=«hunter»&ssl=false Server=db;Pwd=«a»;Port=1",
        "GET /v1?key=«a1b2c3d4»&user%5Bpassword%5D=«a%20b»: 503",
        "TOKEN=«x» curl -fsS -u alice:«word» -b '«sid=1»' --oauth2-bearer «abc» url",
        "curl -fsSu «key»: url; mysql -uroot -p«word» shop; redis-cli -a «word»; pay --password \
         '«a b»' -p«Zk39dLq7»",
        "curl\0-u\0alice:«a b»\0--password=«c d»\0--api-key\0«e»\0url",
        "password: «swordfish»\naws_secret_access_key = «a1b2c3d4»\ncreate role a password '«b»'",
        "using «sk_live_abc», «AKIAIOSFODNN7EXAMPLE» and \
         «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln».",
        "map[X-Api-Key:[«a1b2»]] Config { password: Some(\"«a»\") } ['curl', '-u', \
         'me:«Zk39dLq7»']",
        "token=«ab=c1» next=1 password=«ab$1» {\"password\": \"«Blue horse»\"}",
        "curl url \\\n  -b «a=b»",
        "with API key «a1b2c3d4» at /bot123:«AAb»/send and root:«word»@tcp(db:3306)/shop",
        "-----BEGIN RSA PRIVATE KEY-----\n«MIIB\nAAAA»\n-----END RSA PRIVATE KEY-----",
    ] {
        let hidden = hides(Redactor::default(), text);
        assert_eq!(Redactor::default().text(&hidden), hidden);
    }
}

#[test]
fn variables_code_and_prose_are_kept() {
    for text in [
        "curl -H \"Authorization: Bearer $TOKEN\" -u \"$KEY:\" -H 'Cookie:' -d 'a' \
         postgres://a:$P@db?password=${P}",
        "{'Authorization': 'Bearer ' + t} {'Authorization': f'Bearer {t}'} ['password', 'name']",
        "token = read_token(); connect(password=password, token=self.token); if token == other:",
        "invalid token: expired (using password: YES); --token is required; token::parse",
        "curl url; other -b a=b password=ab$PW",
        "token: expired long ago\ninvalid token: expired",
        "max_tokens=100 Idempotency-Key: a1b2c3d4 {\"token\": null} key = order.key",
        "mkdir -p out; find . -print; docker run -u 1000:1000 -p8080:80; curl url; date -u +%H:%M",
        "POST /oauth/token #1, UPDATE users SET password = $1, PASS: test_charge",
    ] {
        assert_eq!(Redactor::default().text(text), text);
    }
}

#[test]
fn a_secret_is_found_in_its_encodings() {
    let secret = "Zk3 9+d/L'q\"7?é>>>~&";
    let hex: String = secret.bytes().map(|byte| format!("{byte:02X}")).collect();
    let wrapped = STANDARD.encode(format!("{}{secret}", "x".repeat(50)));
    let mut forms = vec![
        "Zk3%209%2Bd/L'q%227%3f%C3%A9%3E%3E%3E~%26".to_owned(),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        form_urlencoded::byte_serialize(STANDARD.encode(secret).as_bytes()).collect(),
        r#"Zk3 9\u002bd\/L'q\"7?\u00e9>>>~&"#.to_owned(),
        r#"Zk3\ 9+d/L\'q\"7\?\303\251\>\>\>~\&"#.to_owned(),
        r#"Zk3 9+d/L'\''q"7?é>>>~&"#.to_owned(),
        "Zk3 9+d/L&#x27;q&quot;7?é&gt;&gt;&gt;~&amp;".to_owned(),
        format!("{}\n{}", &wrapped[..76], &wrapped[76..]),
        format!("0x{hex}"),
        format!("a{}", hex.to_lowercase()),
    ];
    for before in ["", "a", "ab"] {
        forms.extend([
            STANDARD.encode(format!("{before}{secret}")),
            URL_SAFE_NO_PAD.encode(format!("{before}{secret}!")),
        ]);
    }
    for form in forms {
        let text = format!("sent {form} today");
        let disclosed = Redactor::disclosed(text.as_bytes(), &[secret, "another"]);
        assert_eq!(disclosed, [true, false], "{form}");
        let hidden = Redactor::new([secret.to_owned()]).text(&text);
        let (before, after) = hidden.split_once("[redacted]").expect(&hidden);
        assert!(before.starts_with("sent "), "{hidden}");
        assert!(after.ends_with(" today"), "{hidden}");
        let kept = before.len() + after.len();
        assert!(kept + secret.len() <= text.len(), "{hidden}");
    }
}

#[test]
fn a_piece_of_a_credential_is_hidden_but_not_the_plain_words_in_it() {
    let redactor = hearing("token", "payment-service-9f8e7d6c5b4a39281706");
    hides(redactor, "payment-service sent «8e7d6c5b4a392817»");
}

#[test]
fn names_do_not_change_with_what_is_learnt_and_two_stay_two() {
    let mut redactor = Redactor::new(["one".to_owned(), "one more".to_owned()]);
    redactor.overhear("token", "a1b2c3d4");
    let name = redactor.name("one, one more, a1b2c3d4");
    assert_eq!(name, "[redacted], [redacted 2], a1b2c3d4");
}

#[test]
fn what_one_clone_learns_the_others_know() {
    let first = Redactor::default();
    first
        .declaring([])
        .learn_from_output("Authorization: Bearer tok_12345\ntoken: expired");
    assert_eq!(first.text("tok_12345 expired"), "[redacted] expired");
}

#[test]
fn a_commands_cookies_and_passwords_are_hidden_wherever_else_they_stand() {
    let redactor = Redactor::default();
    redactor.learn_from_command("curl -b 'theme=bright; sid=s3cr3t' postgres://app:swordfish@db/x");
    hides(redactor, "bright «s3cr3t» app «swordfish»");
}

#[test]
fn a_password_that_is_a_word_is_hidden_unless_a_public_setting_is_that_word() {
    for (user, password, text) in [
        ("shop_owner", "shop_owner", "shop_owner"),
        ("other", "shop_owner", "«shop_owner»"),
        ("Zk39dLq7", "Zk39dLq7", "«Zk39dLq7»"),
    ] {
        let redactor = Redactor::default();
        let settings = [("DB_USER", user), ("DB_PASSWORD", password)];
        redactor.learn_from_settings(&settings.map(|(name, it)| (name.into(), it.into())));
        hides(redactor, text);
    }
}

proptest! {
    #[test]
    fn no_text_makes_it_panic_or_keeps_a_known_secret(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "token", "Cookie", "Bearer ", "-u", "-p", "--password", "curl ", "://", "@", ":",
            "=", " ", "\0", "\n", "\"", "'", "\\", "\\u00", "%", "%2", "&#", ";", "é",
            "a1", "[redacted", "]", "-----BEGIN", "-----", "Zk39dLq7", "/", "b",
        ]), 0..12),
    ) {
        let redactor = hearing("token", "Zk39dLq7");
        redactor.learn_from_command(&pieces.concat());
        prop_assert!(!redactor.text(&pieces.concat()).contains("Zk39dLq7"));
    }
}
