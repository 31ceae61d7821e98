//! A thread that is stopped under ptrace. It may be killed at any moment; then every request here
//! does nothing.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use libc::{c_int, c_long};
use nix::errno::Errno;

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little"
)))]
compile_error!("atmostonce runs on x86_64 and aarch64 only");

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
pub(super) const ARCH: u32 = if cfg!(target_arch = "x86_64") {
    0xc000_003e
} else {
    0xc000_00b7
};

/// Marks the calls of x32, which has 32-bit pointers and the architecture of x86_64.
pub(super) const X32: u32 = 0x4000_0000;

const GET_SYSCALL_INFO: c_long = 0x420e;
const WORD: u64 = 8;

/// A system call about to be made. Two that are equal, in one thread, are the same call.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Syscall {
    pub number: c_long,
    pub arguments: [u64; 6],
    pub is_32_bit: bool,
    /// The instruction and stack pointers.
    place: [u64; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tracee(pub i32);

impl Tracee {
    pub fn seize(self) -> nix::Result<()> {
        let follow =
            libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
        let report =
            libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        self.command(
            libc::PTRACE_SEIZE as c_long,
            follow | report | libc::PTRACE_O_EXITKILL,
        )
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

    /// Resumes it without making the call. It takes its pending signals, and if it lives it makes
    /// the call again.
    pub fn step_back(self) {
        self.skip(machine::rewind);
    }

    pub fn syscall(self) -> nix::Result<Syscall> {
        // `ptrace_syscall_info`, in words: a header, the instruction and stack pointers, the
        // number, the arguments.
        let mut info = [0u64; 11];
        // SAFETY: the kernel writes no more than the size given.
        unsafe {
            self.request(
                GET_SYSCALL_INFO,
                size_of_val(&info),
                info.as_mut_ptr() as usize,
            )
        }?;
        let [header, instruction, stack, number, arguments @ .., _] = info;
        let is_32_bit = (header >> 32) as u32 != ARCH || number as u32 & X32 != 0;
        Ok(Syscall {
            number: number as c_long,
            arguments,
            is_32_bit,
            place: [instruction, stack],
        })
    }

    /// Whether the system hides its memory or its files from the tracer. If not, what cannot be
    /// read of a call is a bad argument, which the kernel refuses too.
    pub fn is_hidden(self, call: &Syscall) -> bool {
        let files = std::fs::read_link(format!("/proc/{}/cwd", self.0));
        // Asked last, because a thread that has been killed meanwhile hides nothing.
        match self.peek(call.place[0] - 1) {
            Ok(_) => files.is_err(),
            Err(error) => error != Errno::ESRCH,
        }
    }

    pub fn word_at(self, address: u64) -> Option<u64> {
        let bytes: Vec<u8> = self.bytes_from(address).take(WORD as usize).collect();
        Some(u64::from_ne_bytes(bytes.try_into().ok()?))
    }

    pub fn path_at(self, address: u64) -> Option<OsString> {
        let mut path = Vec::new();
        for byte in self.bytes_from(address).take(libc::PATH_MAX as usize) {
            if byte == 0 {
                return Some(OsString::from_vec(path));
            }
            path.push(byte);
        }
        None
    }

    /// Its memory, up to the first page that is not mapped.
    fn bytes_from(self, address: u64) -> impl Iterator<Item = u8> {
        let words = (address..u64::MAX)
            .step_by(WORD as usize)
            .map_while(move |address| self.peek(address).ok());
        words
            .flat_map(u64::to_ne_bytes)
            .skip((address % WORD) as usize)
    }

    /// The aligned word that holds this address. `process_vm_readv` would be quicker, but Docker
    /// 20.10 refuses it where it allows ptrace.
    fn peek(self, address: u64) -> nix::Result<u64> {
        let aligned = (address - address % WORD) as usize;
        let mut word = 0_u64;
        // SAFETY: the kernel writes one word, to `word`. The other address is the tracee's.
        unsafe {
            self.request(
                libc::PTRACE_PEEKDATA as c_long,
                aligned,
                &raw mut word as usize,
            )
        }?;
        Ok(word)
    }

    fn skip(self, edit: impl FnOnce(&mut libc::user_regs_struct)) {
        // SAFETY: the struct holds only integers.
        let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        if self
            .register_set(
                libc::PTRACE_GETREGSET as c_long,
                libc::NT_PRSTATUS,
                &mut registers,
            )
            .is_ok()
        {
            edit(&mut registers);
            machine::cancel_syscall(self, &mut registers);
            let _ = self.register_set(
                libc::PTRACE_SETREGSET as c_long,
                libc::NT_PRSTATUS,
                &mut registers,
            );
        }
        self.resume();
    }

    /// `T` must hold only integers.
    fn register_set<T: Copy>(
        self,
        request: c_long,
        set: c_int,
        registers: &mut T,
    ) -> nix::Result<()> {
        let mut buffer = libc::iovec {
            iov_len: size_of::<T>(),
            iov_base: std::ptr::from_mut(registers).cast(),
        };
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
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_ptrace,
                request,
                c_long::from(self.0),
                address,
                data,
            )
        })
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
        let _ = tracee.register_set(
            libc::PTRACE_SETREGSET as libc::c_long,
            NT_ARM_SYSTEM_CALL,
            &mut -1_i32,
        );
    }
}
