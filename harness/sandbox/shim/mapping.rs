//! Memory that the harness shares through a file, whose path is in a variable.

use core::ffi::{CStr, c_void};
use core::ptr::{dangling_mut, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::SeqCst;

use crate::{c_library, kernel};

/// `T` must be all atomics, for which any bytes are valid.
pub struct Mapping<T> {
    variable: &'static CStr,
    /// Null until the first use, and dangling if there is no such file.
    address: AtomicPtr<T>,
}

impl<T> Mapping<T> {
    pub const fn new(variable: &'static CStr) -> Self {
        let address = AtomicPtr::new(null_mut());
        Mapping { variable, address }
    }

    /// Maps it on first use, because other libraries' constructors run before this one's.
    pub fn get(&self) -> Option<&'static T> {
        if self.address.load(SeqCst).is_null() {
            let path = unsafe { c_library::getenv(self.variable.as_ptr()) };
            let mapped =
                (!path.is_null()).then(|| unsafe { kernel::map_shared(path, size_of::<T>()) });
            let mapped = mapped.flatten().map_or(dangling_mut(), <*mut c_void>::cast);
            let _ = self
                .address
                .compare_exchange(null_mut(), mapped, SeqCst, SeqCst);
        }
        let address = self.address.load(SeqCst);
        (address != dangling_mut()).then(|| unsafe { &*address })
    }
}
