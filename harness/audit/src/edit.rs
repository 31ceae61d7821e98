//! Takes a guard out of a file's bytes, whatever its encoding and line ends.

use std::fs;
use std::path::Path;

use crate::file::NamedGuard;

const LONGEST: u64 = 64 * 1024 * 1024;

#[derive(Debug, PartialEq)]
pub struct Edit {
    pub line: usize,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}

impl Edit {
    /// The error says why the change does not apply to the file below this root.
    pub fn of(guard: &NamedGuard, root: &Path) -> Result<Edit, String> {
        let path = root.join(&guard.file);
        let name = guard.file.display();
        let unreadable = |error| format!("cannot read {name}: {error}. `file` starts at `root`");
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if !metadata.is_file() || metadata.len() > LONGEST {
            return Err(format!("{name} is not a source file of up to 64 MiB"));
        }
        Edit::in_bytes(
            fs::read(&path).map_err(unreadable)?,
            &guard.find,
            &guard.replace,
        )
    }

    fn in_bytes(before: Vec<u8>, find: &str, replace: &str) -> Result<Edit, String> {
        let find = find.replace("\r\n", "\n");
        let replace = replace.replace("\r\n", "\n");
        if find.is_empty() || find == replace {
            return Err(
                "`find` is empty or the same as `replace`, so no guard is taken out".into(),
            );
        }
        let line_at = |start: usize| {
            before[..start]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count()
                + 1
        };
        let mut found = (0..before.len())
            .filter_map(|start| Some(start..match_at(&before, start, find.as_bytes())?));
        let Some(place) = found.next() else {
            return Err(format!(
                "`find` does not occur in the file{}",
                near_miss(&before, &find)
            ));
        };
        if let Some(second) = found.next() {
            let first = line_at(place.start);
            let second = line_at(second.start);
            return Err(format!(
                "`find` occurs more than once, on lines {first} and {second}; make it longer"
            ));
        }
        let line_end = before[place.start..]
            .iter()
            .position(|byte| *byte == b'\n')
            .map(|at| place.start + at);
        let crlf = before[..line_end.map_or(before.len(), |at| at + 1)].ends_with(b"\r\n");
        let replace = if crlf {
            replace.replace('\n', "\r\n")
        } else {
            replace
        };
        let after = [
            &before[..place.start],
            replace.as_bytes(),
            &before[place.end..],
        ]
        .concat();
        Ok(Edit {
            line: line_at(place.start),
            before,
            after,
        })
    }
}

/// Where `wanted` ends, if it starts here. Its line ends match either kind.
fn match_at(text: &[u8], start: usize, wanted: &[u8]) -> Option<usize> {
    if start > 0 && text[start - 1..].starts_with(b"\r\n") {
        return None;
    }
    wanted.iter().try_fold(start, |at, byte| match &text[at..] {
        [b'\r', b'\n', ..] if *byte == b'\n' => Some(at + 2),
        rest => (rest.first() == Some(byte)).then_some(at + 1),
    })
}

/// A formatter is the usual reason that a change stops applying.
fn near_miss(text: &[u8], find: &str) -> &'static str {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    if squeeze(&String::from_utf8_lossy(text)).contains(&squeeze(find)) {
        ", though it does with other white space; copy it from the file again"
    } else {
        "; update the guard, or remove it"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &[u8], find: &str, replace: &str) -> Result<(usize, Vec<u8>), String> {
        Edit::in_bytes(text.to_vec(), find, replace).map(|edit| (edit.line, edit.after))
    }

    #[test]
    fn a_file_keeps_its_line_ends_and_its_encoding() {
        assert_eq!(
            edited(b"\xe9\r\nb\r\nc\r\n", "b\nc\n", "x\ny\n"),
            Ok((2, b"\xe9\r\nx\r\ny\r\n".to_vec()))
        );
        assert_eq!(edited(b"a\r\nb\r\n", "\nb", ""), Ok((1, b"a\r\n".to_vec())));
        assert_eq!(
            edited(b"a\nb\n", "a\r\nb", "c\r\nd"),
            Ok((1, b"c\nd\n".to_vec()))
        );
    }

    #[test]
    fn occurrences_that_overlap_are_two() {
        assert!(
            edited(b"aaa", "aa", "")
                .unwrap_err()
                .contains("more than once")
        );
    }

    #[test]
    fn a_change_that_changes_nothing_does_not_apply() {
        assert!(edited(b"a", "a", "a").is_err() && edited(b"a", "", "b").is_err());
    }

    #[test]
    fn reformatted_code_is_pointed_out() {
        assert!(
            edited(b"f(\n  a)", "f(a)", "")
                .unwrap_err()
                .contains("other white space")
        );
    }
}
