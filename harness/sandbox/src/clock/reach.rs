//! What keeps real time whatever the trial's clock does: programs without the shim, and peers
//! outside the trial.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use nix::unistd::{getegid, geteuid};

use super::memory::PAGE_NAME;
use super::page::{Note, Page};
use crate::message::Launch;
use crate::tree;

/// The kernel's limit on scripts that are each other's interpreters.
const MAX_INTERPRETERS: usize = 4;

/// The value that the command will see.
pub(super) fn variable(launch: &Launch, name: &str) -> Option<OsString> {
    launch
        .env
        .iter()
        .rfind(|(key, _)| key == name)
        .map(|(_, value)| value.clone())
        .or_else(|| std::env::var_os(name))
}

pub(super) fn program_of(launch: &Launch) -> Option<PathBuf> {
    let name = launch.argv.first()?;
    if name.as_bytes().contains(&b'/') {
        return Some(launch.dir.join(name));
    }
    std::env::split_paths(&variable(launch, "PATH")?)
        .map(|dir| launch.dir.join(dir).join(name))
        .find(|path| path.is_file())
}

fn notes(page: &Page, kind: u32) -> impl Iterator<Item = &Note> {
    page.notes
        .used()
        .iter()
        .filter(move |note| note.kind.load(SeqCst) == kind)
}

fn path_in(note: &Note) -> PathBuf {
    OsString::from_vec(note.text().collect()).into()
}

fn name_of(program: &Path) -> String {
    program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The first program, of those started so far, that the shim cannot reach.
pub(super) fn unreached_program(page: &Page, launched: &[PathBuf]) -> Option<String> {
    let mut programs = launched
        .iter()
        .cloned()
        .chain(notes(page, Note::EXECUTES).map(path_in));
    programs.find_map(obstacle).or_else(|| {
        let bare = path_in(notes(page, Note::EXECUTES_BARE).next()?);
        Some(format!(
            "`{}` is started without LD_PRELOAD or ATMOSTONCE_CLOCK",
            name_of(&bare)
        ))
    })
}

fn obstacle(mut program: PathBuf) -> Option<String> {
    for _ in 0..=MAX_INTERPRETERS {
        let (file, mut head) = (File::open(&program).ok()?, [0; 256]);
        let length = file.read_at(&mut head, 0).ok()?;
        let Some(line) = head[..length].strip_prefix(b"#!") else {
            return binary_obstacle(&file, &head)
                .map(|obstacle| format!("`{}` {obstacle}", name_of(&program)));
        };
        program = OsStr::from_bytes(
            line.split(u8::is_ascii_whitespace)
                .find(|word| !word.is_empty())?,
        )
        .into();
    }
    None
}

fn binary_obstacle(file: &File, head: &[u8; 256]) -> Option<&'static str> {
    if *head.strip_prefix(b"\x7fELF")?.first()? != libc::ELFCLASS64 {
        return Some("is a 32-bit program");
    }
    let word = |bytes: &[u8], at: usize| Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let mut table = vec![0; size_of::<libc::Elf64_Phdr>() * usize::from(word(head, 56)? as u16)];
    file.read_exact_at(&mut table, word(head, 32)?).ok()?;
    let segments = |kind: u32| {
        let entries = table.chunks(size_of::<libc::Elf64_Phdr>());
        entries
            .filter(move |entry| entry.starts_with(&kind.to_ne_bytes()))
            .filter_map(|entry| {
                let mut content = vec![0; word(entry, 32)?.min(4096) as usize];
                file.read_exact_at(&mut content, word(entry, 8)?)
                    .ok()
                    .map(|()| content)
            })
    };
    let has =
        |content: &[u8], part: &[u8]| content.windows(part.len()).any(|window| window == part);
    // The note with Go's build id has the type 4 and the name "Go".
    if segments(libc::PT_NOTE).any(|notes| has(&notes, b"\x04\0\0\0Go\0\0")) {
        return Some("is a Go program, which reads the time without the C library");
    }
    let Some(loader) = segments(libc::PT_INTERP).next() else {
        return Some("is statically linked");
    };
    if has(&loader, b"musl") != cfg!(target_env = "musl") {
        return Some("uses another C library than atmostonce does");
    }
    let owner = file.metadata().ok()?;
    let changes_user = owner.mode() & libc::S_ISUID != 0 && owner.uid() != geteuid().as_raw();
    let changes_group = owner.mode() & libc::S_ISGID != 0 && owner.gid() != getegid().as_raw();
    (changes_user || changes_group).then_some("runs as another user or group")
}

/// The first peer, of those connected to so far, that is neither the harness nor one of the trial's
/// programs.
pub(super) fn outside_peer(page: &Page, own_ports: &[u16]) -> Option<String> {
    if page.overflowed.load(SeqCst) {
        return Some("a program has more timers or peers than can be followed".into());
    }
    if page.has_limited_streams.load(SeqCst) {
        return Some(
            "a program waits for a socket with a time limit through a `FILE` stream".into(),
        );
    }
    let listens = |kind, number| notes(page, kind).any(|note| note.number.load(SeqCst) == number);
    let by_port = notes(page, Note::CONNECTS_TO_PORT).find_map(|note| {
        let port = note.number.load(SeqCst) as u16;
        let host = match <[u8; 4]>::try_from(note.text().collect::<Vec<u8>>()) {
            Ok(four) => IpAddr::from(four),
            Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
        };
        let is_ours = own_ports.contains(&port) || listens(Note::LISTENS_ON_PORT, port.into());
        (!(is_ours && (host.is_loopback() || host.is_unspecified())))
            .then(|| SocketAddr::new(host, port).to_string())
    });
    let peer = by_port.or_else(|| {
        let is_ours = |pid| pid == std::process::id() || listens(Note::LISTENS_AS_PROCESS, pid);
        let note = notes(page, Note::CONNECTS_TO_PROCESS)
            .find(|note| !is_ours(note.number.load(SeqCst)))?;
        Some(path_in(note).display().to_string())
    })?;
    Some(format!(
        "a program connects to {peer}, which is outside the trial"
    ))
}

pub(super) fn has_page(pid: i32) -> bool {
    tree::read(&format!("/proc/{pid}/maps"))
        .is_some_and(|maps| maps.contains(&*PAGE_NAME.to_string_lossy()))
}

/// Some event loops arm one by a direct system call, and then wait with no time limit.
pub(super) fn has_armed_timerfd(pid: i32) -> bool {
    tree::numbered_entries(format!("/proc/{pid}/fd"))
        .into_iter()
        .any(|fd| {
            fs::read_link(format!("/proc/{pid}/fd/{fd}"))
                .is_ok_and(|target| target.as_os_str() == "anon_inode:[timerfd]")
                && tree::read(&format!("/proc/{pid}/fdinfo/{fd}"))
                    .is_some_and(|info| !info.contains("it_value: (0, 0)"))
        })
}
