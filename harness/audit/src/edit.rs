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
        let before = fs::read(&path).map_err(unreadable)?;
        Edit::in_bytes(before, &guard.find, &guard.replace)
    }

    fn in_bytes(before: Vec<u8>, find: &str, replace: &str) -> Result<Edit, String> {
        let find = find.replace("\r\n", "\n");
        let mut replace = replace.replace("\r\n", "\n");
        if find.is_empty() || find == replace {
            let why = "`find` is empty or the same as `replace`, so no guard is taken out";
            return Err(why.into());
        }
        let line_at = |start: usize| before[..start].split(|byte| *byte == b'\n').count();
        let mut found = (0..before.len())
            .filter_map(|start| Some(start..match_at(&before, start, find.as_bytes())?));
        let Some(place) = found.next() else {
            let fix = near_miss(&before, &find);
            return Err(format!("`find` does not occur in the file{fix}"));
        };
        let line = line_at(place.start);
        if let Some(second) = found.next().map(|second| line_at(second.start)) {
            return Err(format!(
                "`find` occurs more than once, on lines {line} and {second}; make it longer"
            ));
        }
        let line_end = (place.start..before.len()).find(|at| before[*at] == b'\n');
        if before[..line_end.map_or(before.len(), |at| at + 1)].ends_with(b"\r\n") {
            replace = replace.replace('\n', "\r\n");
        }
        let mut after = before.clone();
        after.splice(place, replace.bytes());
        Ok(Edit {
            line,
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

    #[test]
    fn a_file_keeps_its_line_ends_and_its_encoding() {
        let edited = |text: &[u8], find, replace, line, after: &[u8]| {
            let edit = Edit::in_bytes(text.to_vec(), find, replace).unwrap();
            assert_eq!((edit.line, &*edit.after), (line, after));
        };
        let not_utf8 = b"\xe9\r\nb\r\nc\r\n";
        edited(not_utf8, "b\nc\n", "x\ny\n", 2, b"\xe9\r\nx\r\ny\r\n");
        edited(b"a\r\nb\r\n", "\nb", "", 1, b"a\r\n");
        edited(b"a\nb\n", "a\r\nb", "c\r\nd", 1, b"c\nd\n");
    }

    #[test]
    fn a_change_that_overlaps_itself_changes_nothing_or_was_reformatted_says_so() {
        for (text, find, replace, why) in [
            ("aaa", "aa", "", "more than once"),
            ("a", "a", "a", "no guard is taken out"),
            ("a", "", "b", "no guard is taken out"),
            ("f(\n  a)", "f(a)", "", "other white space"),
        ] {
            let error = Edit::in_bytes(text.into(), find, replace).unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }
}
