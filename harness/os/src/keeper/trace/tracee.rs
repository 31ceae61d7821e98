//! A thread that is stopped under ptrace. It may be killed at any moment; then every request here does nothing.

use std::ffi::OsString;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStringExt;

use libc::{c_int, c_long};
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little")))]
compile_error!("atmostonce runs on x86_64 and aarch64 only");

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
pub(super) const ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

const GET_SYSCALL_INFO: c_long = 0x420e;
const PAGE: usize = 4096;

/// A system call about to be made. Two that are equal, in one thread, are the same call.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Syscall {
    pub number: c_long,
    pub arguments: [u64; 6],
    place: [u64; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tracee(pub i32);

impl Tracee {
    pub fn seize(self) -> nix::Result<()> {
        let follow = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        let report = libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        self.command(libc::PTRACE_SEIZE as c_long, follow | report | libc::PTRACE_O_EXITKILL)
    }

    pub fn resume(self) {
        self.deliver(0);
    }

    pub fn deliver(self, signal: c_int) {
        let _ = self.command(libc::PTRACE_CONT as c_long, signal);
    }

    /// Leaves it stopped as an untraced thread would be, until SIGCONT.
    pub fn stay_stopped(self) {
        let _ = self.command(libc::PTRACE_LISTEN as c_long, 0);
    }

    pub fn run_and_stop_again(self) {
        let _ = self.command(libc::PTRACE_SYSCALL as c_long, 0);
    }

    /// Resumes it without making the call, which returns `error`.
    pub fn refuse(self, error: Errno) {
        self.skip(|registers| machine::set_result(registers, -(error as i64)));
    }

    /// Resumes it without making the call. It takes its pending signals, and if it lives it makes the call again.
    pub fn step_back(self) {
        self.skip(machine::rewind);
    }

    pub fn syscall(self) -> nix::Result<Syscall> {
        // `ptrace_syscall_info`, in words: a header, the instruction and stack pointers, the number, the arguments.
        let mut info = [0u64; 11];
        // SAFETY: the kernel writes no more than the size given.
        unsafe { self.request(GET_SYSCALL_INFO, size_of_val(&info), info.as_mut_ptr() as usize) }?;
        let [_, instruction, stack, number, arguments @ .., _] = info;
        Ok(Syscall { number: number as c_long, arguments, place: [instruction, stack] })
    }

    pub fn word_at(self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address as usize, &mut word).then_some(u64::from_ne_bytes(word))
    }

    pub fn path_at(self, address: u64) -> Option<OsString> {
        let mut path = Vec::new();
        while path.len() <= libc::PATH_MAX as usize {
            // A page at a time, because the page after the path's end may not be mapped.
            let (start, from) = (path.len(), (address as usize).checked_add(path.len())?);
            path.resize(start + PAGE - from % PAGE, 0);
            self.read(from, &mut path[start..]).then_some(())?;
            if let Some(end) = path.iter().position(|&byte| byte == 0) {
                path.truncate(end);
                return Some(OsString::from_vec(path));
            }
        }
        None
    }

    fn read(self, base: usize, into: &mut [u8]) -> bool {
        let len = into.len();
        process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(into)], &[RemoteIoVec { base, len }]) == Ok(len)
    }

    fn skip(self, edit: impl FnOnce(&mut libc::user_regs_struct)) {
        // SAFETY: the struct holds only integers.
        let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        if self.register_set(libc::PTRACE_GETREGSET as c_long, libc::NT_PRSTATUS, &mut registers).is_ok() {
            edit(&mut registers);
            machine::cancel_syscall(self, &mut registers);
            let _ = self.register_set(libc::PTRACE_SETREGSET as c_long, libc::NT_PRSTATUS, &mut registers);
        }
        self.resume();
    }

    /// `T` must hold only integers.
    fn register_set<T: Copy>(self, request: c_long, set: c_int, registers: &mut T) -> nix::Result<()> {
        let mut buffer = libc::iovec { iov_len: size_of::<T>(), iov_base: std::ptr::from_mut(registers).cast() };
        // SAFETY: the kernel stays within `buffer`, which describes `registers`.
        unsafe { self.request(request, set as usize, &raw mut buffer as usize) }
    }

    fn command(self, request: c_long, value: c_int) -> nix::Result<()> {
        // SAFETY: these requests take no pointer.
        unsafe { self.request(request, 0, value as usize) }
    }

    /// # Safety
    /// Where the request takes `address` or `data` for a pointer, it must be valid.
    unsafe fn request(self, request: c_long, address: usize, data: usize) -> nix::Result<()> {
        // SAFETY: the caller's promise.
        Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(self.0), address, data) })
            .map(drop)
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    pub fn set_result(registers: &mut libc::user_regs_struct, result: i64) {
        registers.rax = result as u64;
    }

    pub fn rewind(registers: &mut libc::user_regs_struct) {
        registers.rax = registers.orig_rax;
        registers.rip -= 2;
    }

    pub fn cancel_syscall(_: super::Tracee, registers: &mut libc::user_regs_struct) {
        registers.orig_rax = u64::MAX;
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;

    pub fn set_result(registers: &mut libc::user_regs_struct, result: i64) {
        registers.regs[0] = result as u64;
    }

    pub fn rewind(registers: &mut libc::user_regs_struct) {
        registers.pc -= 4;
    }

    pub fn cancel_syscall(tracee: super::Tracee, _: &mut libc::user_regs_struct) {
        let _ = tracee.register_set(libc::PTRACE_SETREGSET as libc::c_long, NT_ARM_SYSTEM_CALL, &mut -1_i32);
    }
}
