//! Finding the functions that the shim stands in for.

use core::ffi::{CStr, c_char, c_void};

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *mut c_char;
    #[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
}

/// `name` ends with a zero byte.
pub unsafe fn look_up(name: &str) -> *mut c_void {
    // These have an older version with another layout, which is the one that some releases of
    // `dlsym` return.
    #[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
    if let Some(version) = match name {
        "pthread_cond_timedwait\0" => Some(c"GLIBC_2.3.2"),
        "timer_create\0" | "timer_settime\0" | "timer_gettime\0" | "timer_delete\0" => {
            Some(c"GLIBC_2.3.3")
        }
        _ => None::<&CStr>,
    } {
        return forget_error(dlvsym(RTLD_NEXT, name.as_ptr().cast(), version.as_ptr()));
    }
    forget_error(dlsym(
        RTLD_NEXT,
        CStr::from_bytes_with_nul_unchecked(name.as_bytes()).as_ptr(),
    ))
}

unsafe fn forget_error(address: *mut c_void) -> *mut c_void {
    if address.is_null() {
        dlerror();
    }
    address
}

/// Exports each function. In the module, `next::NAME` calls the one that it hides, and `find` looks
/// them all up, which is done at the start because `dlsym` takes a lock.
macro_rules! stand_in {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result $body
        )*

        #[allow(non_upper_case_globals)]
        mod address {
            use core::{ffi::c_void, ptr::null_mut, sync::atomic::AtomicPtr};
            $(pub static $name: AtomicPtr<c_void> = AtomicPtr::new(null_mut());)*
        }

        #[allow(dead_code)]
        pub mod next {
            use super::*;
            use core::sync::atomic::Ordering::Relaxed;
            $(pub unsafe fn $name($($argument: $type),*) -> $result {
                let mut address = address::$name.load(Relaxed);
                if address.is_null() {
                    address = crate::next::look_up(concat!(stringify!($name), "\0"));
                }
                if address.is_null() {
                    return crate::c_library::fail(crate::kernel::ENOSYS) as $result;
                }
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                core::mem::transmute::<*mut core::ffi::c_void, Function>(address)($($argument),*)
            })*
        }

        pub unsafe fn find() {
            use core::sync::atomic::Ordering::Relaxed;
            use crate::next::look_up;
            $(address::$name.store(look_up(concat!(stringify!($name), "\0")), Relaxed);)*
        }
    };
}
