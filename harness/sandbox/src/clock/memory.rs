//! The shim and the page, in files that exist only in memory.
//!
//! Programs open them through the harness's `/proc` entry. So there is nothing to clean up, a
//! temporary folder that is mounted `noexec` does no harm, and the path has no space in it, which
//! `LD_PRELOAD` could not express.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use super::page::Page;

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const PAGE_SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Page>()).unwrap();
/// As it shows in the memory map of a process that the shim has reached.
pub(crate) const PAGE_NAME: &CStr = c"atmostonce-clock";

fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

pub(super) fn shim_path() -> io::Result<String> {
    static FILE: OnceLock<File> = OnceLock::new();
    if let Some(file) = FILE.get() {
        return Ok(path_of(file));
    }
    let mut file = File::from(memfd_create(c"atmostonce-shim", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(SHIM)?;
    File::open(path_of(&file))?;
    Ok(path_of(FILE.get_or_init(|| file)))
}

pub(super) struct SharedPage {
    file: File,
    page: NonNull<Page>,
}

// SAFETY: the page is all atomics, and any thread may unmap it.
unsafe impl Send for SharedPage {}
// SAFETY: as above.
unsafe impl Sync for SharedPage {}

impl SharedPage {
    pub fn new() -> io::Result<SharedPage> {
        let file = File::from(memfd_create(PAGE_NAME, MFdFlags::MFD_CLOEXEC)?);
        file.set_len(PAGE_SIZE.get() as u64)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let page = unsafe { mmap(None, PAGE_SIZE, access, MapFlags::MAP_SHARED, &file, 0) }?.cast();
        Ok(SharedPage { file, page })
    }

    /// Makes it all zeros again. Nobody may be using it meanwhile.
    pub fn clear(&self) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.set_len(PAGE_SIZE.get() as u64)
    }

    pub fn path(&self) -> String {
        path_of(&self.file)
    }
}

impl Deref for SharedPage {
    type Target = Page;

    fn deref(&self) -> &Page {
        // SAFETY: it is mapped until `self` is dropped. A page is all atomics, for which zeros are
        // valid.
        unsafe { self.page.as_ref() }
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        // SAFETY: this is the mapping from `new`, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.page.cast(), PAGE_SIZE.get()) };
    }
}
