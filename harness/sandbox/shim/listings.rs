//! Lists folders that the trial's view has not touched, without stopping for the tracer. As in
//! `files`, this only saves time: any other folder is the C library's, and the tracer sees it.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI64, AtomicPtr, AtomicUsize};

use crate::names::UNWATCHED;
use crate::{c_library, files};

const O_NONBLOCK_CLOEXEC: c_int = 0o4000 | 0o2_000_000;
const WORDS: usize = 1024;

unsafe extern "C" {
    fn fdopendir(descriptor: c_int) -> *mut c_void;
    fn dirfd(folder: *mut c_void) -> c_int;
    fn close(descriptor: c_int) -> c_int;
}

/// What has been read of one open folder. The C library's own state of it stays at the start.
struct Listing {
    /// Null while this is free.
    folder: AtomicPtr<c_void>,
    entries: UnsafeCell<[u64; WORDS]>,
    /// Both in words, to which the kernel aligns each entry.
    used: AtomicUsize,
    filled: AtomicUsize,
    position: AtomicI64,
}

// SAFETY: a program reads one open folder from one thread at a time.
unsafe impl Sync for Listing {}

/// More folders than this at once are left to the C library.
static LISTINGS: [Listing; 8] = [const {
    Listing {
        folder: AtomicPtr::new(null_mut()),
        entries: UnsafeCell::new([0; WORDS]),
        used: AtomicUsize::new(0),
        filled: AtomicUsize::new(0),
        position: AtomicI64::new(0),
    }
}; 8];

fn listing_of(folder: *mut c_void) -> Option<&'static Listing> {
    let is_its = |listing: &&Listing| listing.folder.load(SeqCst) == folder;
    LISTINGS.iter().find(is_its).filter(|_| !folder.is_null())
}

/// Hands a folder back to the C library.
fn forget(folder: *mut c_void) -> *mut c_void {
    if let Some(listing) = listing_of(folder) {
        listing.used.store(0, SeqCst);
        listing.filled.store(0, SeqCst);
        listing.position.store(0, SeqCst);
        listing.folder.store(null_mut(), SeqCst);
    }
    folder
}

unsafe fn open_untouched(path: *const c_void) -> Option<*mut c_void> {
    let descriptor = files::open_to_read(path, O_NONBLOCK_CLOEXEC).filter(|it| *it >= 0)?;
    let folder = fdopendir(descriptor);
    if folder.is_null() {
        close(descriptor);
        return None;
    }
    let claim = |listing: &Listing| {
        listing
            .folder
            .compare_exchange(null_mut(), folder, SeqCst, SeqCst)
    };
    let _ = LISTINGS.iter().find(|listing| claim(listing).is_ok());
    Some(folder)
}

unsafe fn next_entry(folder: *mut c_void) -> Option<*mut c_void> {
    let listing = listing_of(folder)?;
    let entries = listing.entries.get().cast::<u64>();
    let mut used = listing.used.load(SeqCst);
    if used >= listing.filled.load(SeqCst) {
        // The kernel reads only the lower half of the descriptor, and the filter the upper.
        let marked = i64::from(UNWATCHED) << 32 | i64::from(dirfd(folder));
        let read = system_call!(GETDENTS, marked, entries, WORDS * 8);
        if read <= 0 {
            if read < 0 {
                c_library::fail(-read as c_int);
            }
            return Some(null_mut());
        }
        listing.filled.store(read as usize / 8, SeqCst);
        used = 0;
    }
    // An entry begins with its inode, the position after it, and its own length.
    let entry = entries.add(used);
    let length = usize::from(*entry.add(2).cast::<u16>());
    listing.position.store(*entry.add(1) as i64, SeqCst);
    listing.used.store(used + length / 8, SeqCst);
    Some(entry.cast())
}

// `rewinddir` and `seekdir` return nothing in C, so their callers ignore the result.
stand_in! {
    fn opendir(path: *const c_void) -> *mut c_void {
        open_untouched(path).unwrap_or_else(|| next::opendir(path))
    }

    fn readdir(folder: *mut c_void) -> *mut c_void {
        next_entry(folder).unwrap_or_else(|| next::readdir(folder))
    }

    fn readdir64(folder: *mut c_void) -> *mut c_void {
        next_entry(folder).unwrap_or_else(|| next::readdir64(folder))
    }

    fn telldir(folder: *mut c_void) -> c_long {
        listing_of(folder).map_or_else(|| next::telldir(folder), |it| it.position.load(SeqCst))
    }

    fn rewinddir(folder: *mut c_void) -> c_int {
        next::rewinddir(forget(folder))
    }

    fn seekdir(folder: *mut c_void, position: c_long) -> c_int {
        next::seekdir(forget(folder), position)
    }

    fn closedir(folder: *mut c_void) -> c_int {
        next::closedir(forget(folder))
    }
}
