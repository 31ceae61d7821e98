//! Puts a program's vDSO on the trial's clock, so that reading the time costs no stop. Go reads it
//! at every turn of its scheduler.
//!
//! The program gets a private copy of each page that is written, as under a debugger. The new
//! functions go where the section headers were, which no loader reads, and the symbols are pointed
//! at them before anything has looked one up.

use std::mem::offset_of;

use object::NativeEndian;
use object::elf::{FileHeader64, SHT_DYNSYM, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::code;
use crate::supervisor::trace::tracee::Tracee;

const NATIVE: NativeEndian = NativeEndian {};

type Header = FileHeader64<NativeEndian>;
type Symbol = Sym64<NativeEndian>;

/// `offset` is where the program has the trial's offset. After `None` the vDSO must not be used.
pub(super) fn patch(tracee: Tracee, base: u64, offset: u64) -> Option<()> {
    let head = tracee.read(base, size_of::<Header>()).ok()?;
    let header = Header::parse(&*head).ok()?;
    let headers = u64::from(header.e_shnum(NATIVE)) * u64::from(header.e_shentsize(NATIVE));
    let end = header.e_shoff(NATIVE) + headers;
    let place = header.e_shoff(NATIVE).next_multiple_of(16);
    let mut code = code::clocks().to_vec();
    if place + code.len() as u64 > end {
        return None;
    }
    let image = tracee.read(base, end as usize).ok()?;
    let patch = |at: u64, bytes: &[u8]| tracee.patch(base + at, bytes).ok();
    code[..8].copy_from_slice(&offset.to_ne_bytes());
    patch(place, &code)?;
    for (field, function) in symbols(&image)? {
        patch(field, &(place + function as u64).to_ne_bytes())?;
    }
    patch(offset_of!(Header, e_shoff) as u64, &[0; 8])?;
    patch(offset_of!(Header, e_shnum) as u64, &[0; 4])
}

/// Where each symbol that tells the time has its value, and where the new code has that function.
fn symbols(image: &[u8]) -> Option<Vec<(u64, usize)>> {
    let header = Header::parse(image).ok()?;
    // Otherwise a symbol's value would not be its place in the image.
    let first_segment = header.program_headers(NATIVE, image).ok()?.first()?;
    if first_segment.p_vaddr.get(NATIVE) != first_segment.p_offset.get(NATIVE) {
        return None;
    }
    let sections = header.sections(NATIVE, image).ok()?;
    let table = sections.symbols(NATIVE, image, SHT_DYNSYM).ok()?;
    let start = sections.section(table.section()).ok()?.sh_offset(NATIVE);
    let found = table.iter().enumerate().filter_map(|(index, symbol)| {
        let name = str::from_utf8(symbol.name(NATIVE, table.strings()).ok()?).ok()?;
        let function = match name
            .trim_start_matches("__vdso_")
            .trim_start_matches("__kernel_")
        {
            "clock_gettime" => code::CLOCK_GETTIME,
            "gettimeofday" => code::GETTIMEOFDAY,
            "time" if cfg!(target_arch = "x86_64") => code::TIME,
            _ => return None,
        };
        let field = index * size_of::<Symbol>() + offset_of!(Symbol, st_value);
        Some((start + field as u64, function))
    });
    Some(found.collect())
}
