//! Names, arguments, batches and records, at their limits and just beyond.

use serde_json::{Value, json};
use subject_broker::{Endpoint, Name, Token};

use crate::rig::{Rig, expect_exit, preparation};

#[test]
fn a_name_is_one_short_and_visible_part_of_a_path() {
    for name in ["a", "A-z_0.9", &"x".repeat(128)] {
        assert!(name.parse::<Name>().is_ok(), "{name}");
    }
    for name in ["", ".a", "a/b", "a b", "é", &"x".repeat(129)] {
        assert!(name.parse::<Name>().is_err(), "{name}");
    }
}

#[test]
fn a_token_is_one_printable_word_and_is_never_shown() {
    assert_eq!(
        ["", "two words", "é"].map(|token| token.parse::<Token>().is_ok()),
        [false; 3]
    );
    let endpoint = Endpoint::new("http://broker", Some("hunter2\n".parse().unwrap())).unwrap();
    let shown = format!("{endpoint:?}");
    assert!(
        shown.contains("Some(Token)") && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_command_has_up_to_32_kib_its_folder_1_kib_and_its_timeout_a_day() {
    let rig = Rig::new(&[]).await;
    let text = |length| json!("x".repeat(length));
    let mut longest = preparation("t", "");
    longest["arguments"] =
        json!({ "command": text(32 * 1024), "cwd": text(1024), "timeout_ms": 86_400_000 });
    for (argument, value) in [
        ("command", text(32 * 1024 + 1)),
        ("command", json!(" \n")),
        ("cwd", text(1025)),
        ("cwd", json!("a\0")),
        ("timeout_ms", json!(86_400_001)),
    ] {
        let mut beyond = longest.clone();
        beyond["arguments"][argument] = value;
        assert_eq!(rig.post("t", "prepare", &beyond).await, 400, "{argument}");
    }
    assert_eq!(rig.post("t", "prepare", &longest).await, 200);
}

#[tokio::test]
async fn a_turn_has_up_to_128_calls() {
    let rig = Rig::new(&[]).await;
    assert!(
        expect_exit(rig.start_turn("t", &vec![Value::Null; 129]), 2)
            .await
            .contains("at most 128 calls")
    );
    expect_exit(rig.start_turn("t", &vec![Value::Null; 128]), 0).await;
    assert_eq!(rig.asked()[0]["results"].as_array().unwrap().len(), 128);
}

#[tokio::test]
async fn a_file_of_calls_is_read_up_to_32_mib() {
    let rig = Rig::with_broker_at(String::new()).await;
    let file = std::fs::File::create(rig.root.path().join("zeros")).unwrap();
    for (size, why) in [
        (32 << 20, "expected value"),
        ((32 << 20) + 1, "larger than 32 MiB"),
    ] {
        file.set_len(size).unwrap();
        assert!(
            rig.errors_of(&["turn", "s", "t", "--calls", "zeros"], 2)
                .await
                .contains(why),
            "{why}"
        );
    }
}

#[tokio::test]
async fn a_record_of_exactly_64_kib_is_admitted_and_one_more_byte_blocks() {
    let rig = Rig::new(&[]).await;
    let padded = |length| format!("head -c 9000 /dev/zero #{}", "x".repeat(length));
    let room = 64 * 1024 - rig.shell("a", &padded(0)).await.to_string().len();
    assert_eq!(
        rig.shell("b", &padded(room)).await.to_string().len(),
        64 * 1024
    );
    assert!(
        expect_exit(rig.start_shell("c", &padded(room + 1)), 3)
            .await
            .contains("takes 65537 bytes")
    );
}

#[tokio::test]
async fn a_command_must_leave_1_kib_of_its_record_beside_the_receipt() {
    let rig = Rig::new(&[]).await;
    // The other fields take about 130 bytes, and the receipt about 500.
    for (turn, left, status) in [("a", 1024 + 400, "refused"), ("b", 1024 + 900, "exited")] {
        let command = format!("#{}", "\u{1}".repeat((64 * 1024 - left) / r"\u0001".len()));
        assert_eq!(rig.shell(turn, &command).await["status"], status);
    }
}

#[tokio::test]
async fn two_long_streams_fill_the_preview_in_equal_parts() {
    let result = Rig::new(&[])
        .await
        .shell("t", "seq 10000; seq 10000 >&2")
        .await;
    let text = result["text"].as_str().unwrap();
    let (stdout, stderr) = text
        .split_once("\n[stdout]\n")
        .unwrap()
        .1
        .split_once("\n[stderr]\n")
        .unwrap();
    assert!(
        stdout.len().abs_diff(stderr.len()) <= 1 && text.len() == 8192,
        "{text}"
    );
    assert!(
        [stdout, stderr]
            .iter()
            .all(|part| part.starts_with("1\n2\n") && part.ends_with("9999\n10000\n"))
    );
}
