//! Whether a process that is held has anything which its forks would share, or would get wrong.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem::Finder;

use crate::clock::PAGE_NAME;
use crate::tree;
use crate::view::Spec;

/// Reading more memory than this would cost more than a copy saves.
const MOST_MEMORY: u64 = 4 << 30;
const CHUNK: u64 = 1 << 20;
/// How many words of a lock may lie before the id of its owner, and after it.
const BEFORE: usize = 6;
const AFTER: usize = 2;

struct Mapping<'a> {
    addresses: Range<u64>,
    /// Its first line in `smaps`, which ends with its file.
    heading: &'a str,
    flags: Vec<&'a str>,
}

pub(super) fn holds(pid: i32, view: &Spec) -> bool {
    if view.has_shared_changes() {
        return false;
    }
    let Some(smaps) = tree::read(&format!("/proc/{pid}/smaps")) else {
        return false;
    };
    let ours = [
        PAGE_NAME.to_string_lossy().into_owned(),
        view.names_file().display().to_string(),
    ];
    let mut writable = Vec::new();
    for mapping in mappings(&smaps) {
        let has = |flag| mapping.flags.contains(&flag);
        if has("sh") && !ours.iter().any(|file| mapping.heading.contains(file)) {
            return false;
        }
        if has("wr") && !has("sh") {
            writable.push(mapping.addresses);
        }
    }
    writable.iter().map(|it| it.end - it.start).sum::<u64>() <= MOST_MEMORY
        && owns_a_lock(pid, writable).is_ok_and(|owns| !owns)
}

fn mappings(smaps: &str) -> Vec<Mapping<'_>> {
    let mut all: Vec<Mapping> = Vec::new();
    for line in smaps.lines() {
        if let (Some(flags), Some(last)) = (line.strip_prefix("VmFlags:"), all.last_mut()) {
            last.flags = flags.split_ascii_whitespace().collect();
        } else if let Some(addresses) = addresses_in(line) {
            all.push(Mapping {
                addresses,
                heading: line,
                flags: Vec::new(),
            });
        }
    }
    all
}

fn addresses_in(heading: &str) -> Option<Range<u64>> {
    let (start, end) = heading.split_once(' ')?.0.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}

/// Some of glibc's locks note their owner's id, so a copy could not let go of them. The loader holds
/// one while a library's constructor runs.
fn owns_a_lock(pid: i32, writable: Vec<Range<u64>>) -> std::io::Result<bool> {
    let memory = File::open(format!("/proc/{pid}/mem"))?;
    let id = pid.to_ne_bytes();
    let finder = Finder::new(&id);
    let mut buffer = vec![0; CHUNK as usize + 4 * (BEFORE + AFTER)];
    for range in writable {
        for start in range.clone().step_by(CHUNK as usize) {
            let length = buffer.len().min((range.end - start) as usize);
            let bytes = &mut buffer[..length];
            memory.read_exact_at(bytes, start)?;
            let words: &[[u8; 4]] = bytes.as_chunks().0;
            let mut places = finder.find_iter(bytes).filter(|at| at % 4 == 0);
            if places.any(|at| is_owner_of_a_lock(words, at / 4)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The layouts are part of glibc's ABI, and the same on both architectures.
fn is_owner_of_a_lock(words: &[[u8; 4]], at: usize) -> bool {
    let word = |by| Some(u32::from_ne_bytes(*words.get(at.checked_add_signed(by)?)?));
    let [lock, count, users, kind] = [-2, -1, 1, 2].map(word);
    let is_recursive = kind.is_some_and(|kind| kind & 3 == 1) && count > Some(0);
    let checks_errors = kind.is_some_and(|kind| kind & 3 == 2) && count == Some(0);
    let is_mutex = users == Some(1) && kind < Some(1024);
    let is_robust = lock == word(0);
    let is_write_lock = [-6, -4, -3].map(word) == [3, 1, 1].map(Some);
    is_write_lock || is_mutex && (is_robust || lock == Some(1) && (is_recursive || checks_errors))
}
