//! What keeps real time whatever the trial's clock does: programs without the shim, and peers
//! outside the trial.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use super::executable::{name_of, obstacle, real_path};
use super::memory::PAGE_NAME;
use super::page::{Note, Page};
use crate::launch::Launch;
use crate::network::Network;
use crate::view::View;
use crate::{sockets, tree};

/// The value that the command will see.
pub(super) fn variable(launch: &Launch, name: &str) -> Option<OsString> {
    let given = launch.env.iter().rfind(|(key, _)| key == name);
    given.map_or_else(|| std::env::var_os(name), |(_, value)| Some(value.clone()))
}

pub(super) fn program_of(launch: &Launch) -> Option<PathBuf> {
    let name = launch.argv.first()?;
    if name.as_bytes().contains(&b'/') {
        return Some(launch.dir.join(name));
    }
    std::env::split_paths(&variable(launch, "PATH")?)
        .map(|dir| launch.dir.join(dir).join(name))
        .find(|path| real_path(path, launch.view.as_ref()).is_some_and(|real| real.is_file()))
}

fn notes(page: &Page, kind: u32) -> impl Iterator<Item = &Note> {
    let all = page.notes.used().iter();
    all.filter(move |note| note.kind.load(SeqCst) == kind)
}

fn path_in(note: &Note) -> PathBuf {
    OsString::from_vec(note.text().collect()).into()
}

/// The first program, of those started so far, that the shim cannot reach.
pub(super) fn unreached_program(
    page: &Page,
    launched: &[PathBuf],
    view: Option<&View>,
) -> Option<String> {
    let started = notes(page, Note::EXECUTES).map(path_in);
    let mut programs = launched.iter().cloned().chain(started);
    programs.find_map(|it| obstacle(it, view)).or_else(|| {
        let name = name_of(&path_in(notes(page, Note::EXECUTES_BARE).next()?));
        Some(format!(
            "`{name}` is started without LD_PRELOAD or ATMOSTONCE_CLOCK"
        ))
    })
}

/// The first peer, of those connected to so far, that is neither the harness nor one of the trial's
/// programs.
pub(super) fn outside_peer(
    page: &Page,
    own_ports: &[u16],
    network: Option<&Network>,
) -> Option<String> {
    if page.overflowed.load(SeqCst) {
        return Some("a program has more timers or peers than can be followed".into());
    }
    if page.has_limited_streams.load(SeqCst) {
        return Some(
            "a program waits for a socket with a time limit through a `FILE` stream".into(),
        );
    }
    let peer = match network {
        // The shim sees only the addresses that programs give, and not where they lead.
        Some(network) => network.first_allowed()?.to_string(),
        None => noted_peer(page, own_ports)?,
    };
    Some(format!(
        "a program connects to {peer}, which is outside the trial"
    ))
}

fn noted_peer(page: &Page, own_ports: &[u16]) -> Option<String> {
    let listens = |kind, number| notes(page, kind).any(|note| note.number.load(SeqCst) == number);
    let by_port = notes(page, Note::CONNECTS_TO_PORT).find_map(|note| {
        let port = note.number.load(SeqCst) as u16;
        let host = sockets::ip_address(note.text().collect())?;
        let is_ours = own_ports.contains(&port) || listens(Note::LISTENS_ON_PORT, port.into());
        (!(is_ours && (host.is_loopback() || host.is_unspecified())))
            .then(|| SocketAddr::new(host, port).to_string())
    });
    by_port.or_else(|| {
        let is_ours = |pid| pid == std::process::id() || listens(Note::LISTENS_AS_PROCESS, pid);
        let note = notes(page, Note::CONNECTS_TO_PROCESS)
            .find(|note| !is_ours(note.number.load(SeqCst)))?;
        Some(path_in(note).display().to_string())
    })
}

pub(super) fn has_page(pid: i32) -> bool {
    tree::read(&format!("/proc/{pid}/maps"))
        .is_some_and(|maps| maps.contains(&*PAGE_NAME.to_string_lossy()))
}

/// Some event loops arm one by a direct system call, and then wait with no time limit.
pub(super) fn has_armed_timerfd(pid: i32) -> bool {
    tree::descriptors(pid)
        .filter(|(_, target)| target == "anon_inode:[timerfd]")
        .filter_map(|(fd, _)| tree::read(&format!("/proc/{pid}/fdinfo/{fd}")))
        .any(|info| !info.contains("it_value: (0, 0)"))
}
