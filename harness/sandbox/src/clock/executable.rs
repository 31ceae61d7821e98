//! Tells from a program's file alone whether the shim can put it on the trial's clock.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};
use object::elf::{ELF_NOTE_GO, FileHeader64, NT_GO_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, NativeEndian, ReadCache};

use crate::view::View;

const NATIVE: NativeEndian = NativeEndian {};
/// The kernel's limit on scripts that are each other's interpreters.
const MAX_INTERPRETERS: usize = 4;

pub(super) fn name_of(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// A trial may have built or replaced the program.
pub(super) fn real_path(program: &Path, view: Option<&View>) -> Option<PathBuf> {
    view.map_or(Some(program.into()), |view| view.real_path(program).ok())
}

/// Why the shim cannot reach this program, or the interpreter that runs it.
pub(super) fn obstacle(mut program: PathBuf, view: Option<&View>) -> Option<String> {
    for _ in 0..=MAX_INTERPRETERS {
        let file = File::open(real_path(&program, view)?).ok()?;
        let mut head = [0; 256];
        let length = file.read_at(&mut head, 0).ok()?;
        let Some(line) = head[..length].strip_prefix(b"#!") else {
            return binary_obstacle(&file).map(|why| format!("`{}` {why}", name_of(&program)));
        };
        let mut words = line.split(u8::is_ascii_whitespace);
        program = OsStr::from_bytes(words.find(|word| !word.is_empty())?).into();
    }
    None
}

fn binary_obstacle(file: &File) -> Option<&'static str> {
    let data = &ReadCache::new(file);
    if FileKind::parse(data).ok()? == FileKind::Elf32 {
        return Some("is a 32-bit program");
    }
    let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
    let mut segments = header.program_headers(NATIVE, data).ok()?.iter();
    let is_go = (segments.clone())
        .filter_map(|segment| segment.notes(NATIVE, data).ok()?)
        .flat_map(|notes| notes.map_while(Result::ok))
        .any(|note| note.name() == ELF_NOTE_GO && note.n_type(NATIVE) == NT_GO_BUILD_ID);
    if is_go {
        return Some("is a Go program, which reads the time without the C library");
    }
    let Some(loader) = segments.find_map(|it| it.interpreter(NATIVE, data).ok()?) else {
        return Some("is statically linked");
    };
    if String::from_utf8_lossy(loader).contains("musl") != cfg!(target_env = "musl") {
        return Some("uses another C library than atmostonce does");
    }
    let owner = file.metadata().ok()?;
    let changes_user = owner.mode() & libc::S_ISUID != 0 && owner.uid() != geteuid().as_raw();
    let changes_group = owner.mode() & libc::S_ISGID != 0 && owner.gid() != getegid().as_raw();
    (changes_user || changes_group).then_some("runs as another user or group")
}
