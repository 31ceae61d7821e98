//! The short text that a model sees of a command's result.

use crate::{Extent, Outcome};

pub(super) const LIMIT: usize = 8 * 1024;

/// The first and the last [`LIMIT`] bytes of a stream. They overlap if it is short.
pub(super) struct Excerpt {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub length: u64,
    pub extent: Extent,
}

pub(super) fn preview(outcome: &Outcome, stdout: &Excerpt, stderr: &Excerpt) -> String {
    let status = format!("[{outcome}]");
    let out = stdout.title("stdout");
    let err = stderr.title("stderr");
    let room = LIMIT - status.len() - out.len() - err.len();
    // Each stream gets half, and whatever the other does not need.
    let for_stderr = stderr
        .need()
        .min((room / 2).max(room.saturating_sub(stdout.need())));
    [
        status,
        out,
        stdout.within(room - for_stderr),
        err,
        stderr.within(for_stderr),
    ]
    .concat()
}

impl Excerpt {
    fn title(&self, name: &str) -> String {
        match self.extent {
            Extent::Complete if self.length == 0 => String::new(),
            Extent::Complete => format!("\n[{name}]\n"),
            _ => format!(
                "\n[{name}, partial: it had not ended at byte {}]\n",
                self.length
            ),
        }
    }

    /// Replacing invalid bytes makes text longer, so sizes are taken after decoding. The head of a
    /// longer stream is already more than there is room for.
    fn need(&self) -> usize {
        String::from_utf8_lossy(&self.head).len()
    }

    fn within(&self, room: usize) -> String {
        let head = String::from_utf8_lossy(&self.head);
        let tail = String::from_utf8_lossy(&self.tail);
        if self.need() <= room {
            return head.into_owned();
        }
        let head = &head[..head.floor_char_boundary(room / 4)];
        let gap = format!("\n[... gap; the stream has {} bytes ...]\n", self.length);
        let from =
            tail.ceil_char_boundary(tail.len().saturating_sub(room - head.len() - gap.len()));
        [head, &gap, &tail[from..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(stdout: &[u8], stderr: &[u8]) -> String {
        let excerpt = |bytes: &[u8]| Excerpt {
            head: bytes[..bytes.len().min(LIMIT)].to_vec(),
            tail: bytes[bytes.len().saturating_sub(LIMIT)..].to_vec(),
            length: bytes.len() as u64,
            extent: Extent::Complete,
        };
        preview(
            &Outcome::Exited { code: 7 },
            &excerpt(stdout),
            &excerpt(stderr),
        )
    }

    #[test]
    fn short_output_is_shown_whole_with_the_exit_code() {
        assert_eq!(
            of(b"out", b"err"),
            "[exit code 7]\n[stdout]\nout\n[stderr]\nerr"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn long_text_keeps_its_head_and_its_true_end_and_no_character_is_cut(
            unit in "[aé語🦀]{1,9}", extra in 0..30_000_usize,
        ) {
            let text = unit.repeat((LIMIT + extra) / unit.len()) + "THE END";
            let shown = of(text.as_bytes(), b"");
            let (head, rest) = shown.strip_prefix("[exit code 7]\n[stdout]\n").unwrap().split_once("\n[... gap").unwrap();
            let tail = rest.split_once("...]\n").unwrap().1;
            prop_assert!(text.starts_with(head) && (2000..=2048).contains(&head.len()));
            prop_assert!(text.ends_with(tail) && tail.len() > 6000);
            prop_assert!(shown.len() <= 8192);
        }

        #[test]
        fn any_two_streams_fit_in_8_kib(unit: Vec<u8>, out in 0..12_000_usize, err in 0..12_000_usize) {
            let bytes = |length| unit.iter().copied().cycle().take(length).collect::<Vec<_>>();
            prop_assert!(of(&bytes(out), &bytes(err)).len() <= 8192);
        }
    }
}
