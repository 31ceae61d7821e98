//! A thread that is stopped under ptrace: its call, its memory, and the ways to resume it. It may
//! be killed at any moment; then every request here does nothing.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{c_int, c_long, user_regs_struct as Registers};
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use crate::tree;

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
const GET_SIGNAL_MASK: c_long = 0x420a;
const SET_SIGNAL_MASK: c_long = 0x420b;
const NO_CALL: c_long = -1;
/// From `ERESTART_RESTARTBLOCK` to `ERESTARTSYS`, which only a tracer ever sees.
pub(super) const INTERRUPTED: std::ops::RangeInclusive<i64> = -516..=-512;
const WORD: usize = 8;
/// Most paths fit in this, and it divides a page.
const PATH_CHUNK: u64 = 256;

/// A supervisor has one tracer, so this is the tracer's.
static STOPS_AT_EVERY_CALL: AtomicBool = AtomicBool::new(false);

/// A system call about to be made. Two that are equal, in one thread, are the same call.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Syscall {
    pub number: c_long,
    pub arguments: [u64; 6],
    pub is_32_bit: bool,
    /// The instruction and stack pointers.
    place: [u64; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Pointers {
    pub instruction: u64,
    pub stack: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

    /// Whether a thread that is resumed stops before and after each call, whatever the filter says.
    pub fn stop_at_every_call(stops: bool) {
        STOPS_AT_EVERY_CALL.store(stops, Relaxed);
    }

    pub fn resume(self) {
        self.deliver(0);
    }

    pub fn deliver(self, signal: c_int) {
        let request = match STOPS_AT_EVERY_CALL.load(Relaxed) {
            true => libc::PTRACE_SYSCALL,
            false => libc::PTRACE_CONT,
        };
        let _ = self.command(request as c_long, signal);
    }

    /// Leaves it stopped as an untraced thread would be, until SIGCONT.
    pub fn stay_stopped(self) {
        let _ = self.command(libc::PTRACE_LISTEN as c_long, 0);
    }

    pub fn run_and_stop_again(self) {
        let _ = self.command(libc::PTRACE_SYSCALL as c_long, 0);
    }

    pub fn is_stopped(self) -> bool {
        self.registers().is_ok()
    }

    pub fn name(self) -> String {
        let process = tree::live_process(self.0);
        process.map(|process| process.name).unwrap_or_default()
    }

    /// Has it make another call than the one that it is stopped before.
    pub fn change_call(self, number: c_long, arguments: &[u64; 6]) {
        self.edit_registers(|registers| {
            machine::set_arguments(registers, arguments);
            self.set_number(registers, number);
        });
    }

    /// Resumes it without making the call, which returns `error`.
    pub fn refuse(self, error: Errno) {
        self.edit_registers(|registers| {
            machine::set_result(registers, -(error as i64));
            self.set_number(registers, NO_CALL);
        });
        self.resume();
    }

    /// Resumes it, from before a call or after, as if `call` had had this result.
    pub fn finish_call(self, call: &Syscall, result: i64) {
        // The kernel needs the number to start an interrupted call again.
        let number = if INTERRUPTED.contains(&result) {
            call.number
        } else {
            NO_CALL
        };
        self.edit_registers(|registers| {
            machine::set_arguments(registers, &call.arguments);
            machine::set_result(registers, result);
            self.set_number(registers, number);
        });
        self.resume();
    }

    /// Resumes it, from before a call or after. It takes its pending signals, and if it lives it
    /// makes `call`.
    pub fn call_again(self, call: &Syscall) {
        self.rewind(call);
        self.resume();
    }

    /// The same, but it stays stopped.
    pub fn rewind(self, call: &Syscall) {
        self.edit_registers(|registers| {
            machine::set_arguments(registers, &call.arguments);
            machine::rewind(registers, call.number);
            self.set_number(registers, NO_CALL);
        });
    }

    /// Of the call that it is stopped after.
    pub fn result(self) -> nix::Result<i64> {
        Ok(machine::result(&self.registers()?))
    }

    pub fn pointers(self) -> nix::Result<Pointers> {
        let mut registers = self.registers()?;
        let [instruction, stack] = machine::pointers(&mut registers).map(|pointer| *pointer);
        Ok(Pointers { instruction, stack })
    }

    pub fn set_pointers(self, pointers: Pointers) {
        self.edit_registers(|registers| {
            let [instruction, stack] = machine::pointers(registers);
            *instruction = pointers.instruction;
            *stack = pointers.stack;
        });
    }

    /// Returns the mask as it was.
    pub fn swap_signal_mask(self, mask: u64) -> nix::Result<u64> {
        let mut old = 0_u64;
        // SAFETY: the kernel writes one word, to `old`.
        unsafe { self.request(GET_SIGNAL_MASK, WORD, &raw mut old as usize) }?;
        // SAFETY: the kernel reads one word, from `mask`.
        unsafe { self.request(SET_SIGNAL_MASK, WORD, &raw const mask as usize) }?;
        Ok(old)
    }

    /// The process that sent the signal which it is about to take, if that was for this thread alone.
    pub fn thread_signal_sender(self) -> Option<i32> {
        // `siginfo_t`, as `tgkill` fills it.
        let mut info = [0_i32; 32];
        let request = libc::PTRACE_GETSIGINFO as c_long;
        // SAFETY: the kernel writes 128 bytes, which is the size of `info`.
        unsafe { self.request(request, 0, info.as_mut_ptr() as usize) }.ok()?;
        let [_, _, code, _, sender, ..] = info;
        (code == libc::SI_TKILL).then_some(sender)
    }

    /// `ptrace_syscall_info`, in words: a header, the instruction and stack pointers, the number,
    /// the arguments.
    fn syscall_info(self) -> nix::Result<[u64; 11]> {
        let mut info = [0u64; 11];
        // SAFETY: the kernel writes no more than the size given.
        unsafe {
            self.request(
                GET_SYSCALL_INFO,
                size_of_val(&info),
                info.as_mut_ptr() as usize,
            )
        }?;
        Ok(info)
    }

    /// Of the two stops that a call makes with no filter, whether this is the first.
    pub fn is_before_a_call(self) -> bool {
        const ENTRY: u8 = 1;
        self.syscall_info().is_ok_and(|info| info[0] as u8 == ENTRY)
    }

    pub fn syscall(self) -> nix::Result<Syscall> {
        let [header, instruction, stack, number, arguments @ .., _] = self.syscall_info()?;
        let is_32_bit = (header >> 32) as u32 != ARCH || number as u32 & X32 != 0;
        Ok(Syscall {
            number: number as c_long,
            arguments,
            is_32_bit,
            place: [instruction, stack],
        })
    }

    /// If it does not, what cannot be read of a call is a bad argument, which the kernel refuses
    /// too.
    pub fn hides_memory(self, call: &Syscall) -> bool {
        self.peek((call.place[0] - 1) & !(WORD as u64 - 1)).is_err()
    }

    /// Whether the system hides its working folder and its descriptors from the tracer.
    pub fn hides_files(self) -> bool {
        std::fs::read_link(format!("/proc/{}/cwd", self.0)).is_err()
    }

    pub fn word_at(self, address: u64) -> Option<u64> {
        let bytes = self.read(address, WORD).ok()?;
        Some(u64::from_ne_bytes(bytes.try_into().ok()?))
    }

    pub fn path_at(self, mut address: u64) -> Option<OsString> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            // A read that crossed into the next page could fail, though the path ends before it.
            let length = PATH_CHUNK - address % PATH_CHUNK;
            for byte in self.read(address, length as usize).ok()? {
                if byte == 0 {
                    return Some(OsString::from_vec(path));
                }
                path.push(byte);
            }
            address += length;
        }
        None
    }

    /// Docker 20.10 refuses `process_vm_readv` where it allows ptrace, which reads a word at a
    /// time.
    pub fn read(self, address: u64, length: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let local = &mut [IoSliceMut::new(&mut bytes)];
        match process_vm_readv(Pid::from_raw(self.0), local, &remote(address, length)) {
            Ok(read) if read == length => Ok(bytes),
            Ok(_) | Err(Errno::EFAULT) => Err(Errno::EFAULT),
            Err(_) => {
                let words = self.words_around(address, length)?;
                Ok(words[address as usize % WORD..][..length].to_vec())
            }
        }
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let local = &[IoSlice::new(bytes)];
        match process_vm_writev(Pid::from_raw(self.0), local, &remote(address, bytes.len())) {
            Ok(written) if written == bytes.len() => return Ok(()),
            Ok(_) | Err(Errno::EFAULT) => return Err(Errno::EFAULT),
            Err(_) => {}
        }
        self.patch(address, bytes)
    }

    /// Writes even to code, of which the process then has a copy of its own.
    pub fn patch(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let offset = address as usize % WORD;
        let mut words = self.words_around(address, bytes.len())?;
        words[offset..][..bytes.len()].copy_from_slice(bytes);
        let places = (address as usize - offset..).step_by(WORD);
        for (word, place) in words.as_chunks().0.iter().zip(places) {
            let word = usize::from_ne_bytes(*word);
            // SAFETY: the address is the tracee's, and the word is passed by value.
            unsafe { self.request(libc::PTRACE_POKEDATA as c_long, place, word) }?;
        }
        Ok(())
    }

    /// The aligned words that hold these bytes.
    fn words_around(self, address: u64, length: usize) -> nix::Result<Vec<u8>> {
        let end = address.checked_add(length as u64).ok_or(Errno::EFAULT)?;
        let mut bytes = Vec::new();
        for place in (address - address % WORD as u64..end).step_by(WORD) {
            bytes.extend(self.peek(place).or(Err(Errno::EFAULT))?.to_ne_bytes());
        }
        Ok(bytes)
    }

    fn peek(self, address: u64) -> nix::Result<u64> {
        let mut word = 0_u64;
        let request = libc::PTRACE_PEEKDATA as c_long;
        // SAFETY: the kernel writes one word, to `word`. The other address is the tracee's.
        unsafe { self.request(request, address as usize, &raw mut word as usize) }?;
        Ok(word)
    }

    fn registers(self) -> nix::Result<Registers> {
        // SAFETY: the struct holds only integers.
        let mut registers: Registers = unsafe { std::mem::zeroed() };
        let request = libc::PTRACE_GETREGSET as c_long;
        self.register_set(request, libc::NT_PRSTATUS, &mut registers)?;
        Ok(registers)
    }

    fn edit_registers(self, edit: impl FnOnce(&mut Registers)) {
        if let Ok(mut registers) = self.registers() {
            edit(&mut registers);
            let request = libc::PTRACE_SETREGSET as c_long;
            let _ = self.register_set(request, libc::NT_PRSTATUS, &mut registers);
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn set_number(self, registers: &mut Registers, number: c_long) {
        registers.orig_rax = number as u64;
    }

    #[cfg(target_arch = "aarch64")]
    fn set_number(self, _: &mut Registers, number: c_long) {
        const NT_ARM_SYSTEM_CALL: c_int = 0x404;
        let request = libc::PTRACE_SETREGSET as c_long;
        let _ = self.register_set(request, NT_ARM_SYSTEM_CALL, &mut (number as c_int));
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

fn remote(address: u64, len: usize) -> [RemoteIoVec; 1] {
    let base = address as usize;
    [RemoteIoVec { base, len }]
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use libc::{c_long, user_regs_struct as Registers};

    pub fn result(registers: &Registers) -> i64 {
        registers.rax as i64
    }

    pub fn set_result(registers: &mut Registers, result: i64) {
        registers.rax = result as u64;
    }

    pub fn set_arguments(r: &mut Registers, arguments: &[u64; 6]) {
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = *arguments;
    }

    pub fn pointers(registers: &mut Registers) -> [&mut u64; 2] {
        [&mut registers.rip, &mut registers.rsp]
    }

    pub fn rewind(registers: &mut Registers, number: c_long) {
        registers.rax = number as u64;
        registers.rip -= 2;
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use libc::{c_long, user_regs_struct as Registers};

    pub fn result(registers: &Registers) -> i64 {
        registers.regs[0] as i64
    }

    pub fn set_result(registers: &mut Registers, result: i64) {
        registers.regs[0] = result as u64;
    }

    pub fn set_arguments(registers: &mut Registers, arguments: &[u64; 6]) {
        registers.regs[..6].copy_from_slice(arguments);
    }

    pub fn pointers(registers: &mut Registers) -> [&mut u64; 2] {
        [&mut registers.pc, &mut registers.sp]
    }

    /// The register that holds the number is never changed.
    pub fn rewind(registers: &mut Registers, _: c_long) {
        registers.pc -= 4;
    }
}
