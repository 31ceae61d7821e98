//! The machine code that the time handler copies into programs. It refers to nothing outside
//! itself, so it runs at any address.

use std::arch::global_asm;

use libc::c_long;

use crate::clock::page::SECOND;
use crate::clock::shared::{MARK, SKIPPING_CLOCKS};

/// Any call would do that containers allow and that programs seldom make.
pub(super) const STUB_CALL: c_long = libc::SYS_getpriority;

/// Where [`clocks`] has each function. The first word is left for the address of the offset.
pub(super) const CLOCK_GETTIME: usize = 16;
pub(super) const GETTIMEOFDAY: usize = 160;
pub(super) const TIME: usize = 288;

const STUB_SIZE: usize = 16;
const CLOCKS_SIZE: usize = 352;

// SAFETY: both are defined below, in read-only data, with these sizes.
unsafe extern "C" {
    safe static atmostonce_stub: [u8; STUB_SIZE];
    safe static atmostonce_clocks: [u8; CLOCKS_SIZE];
}

/// Makes [`STUB_CALL`] with the mark, which brings the thread to the tracer. The tracer has it make
/// that call again and again, putting others in its place, so nothing after it ever runs.
pub(super) fn stub() -> &'static [u8] {
    &atmostonce_stub
}

/// The vDSO's functions. Each asks the kernel, with the mark so as not to be stopped, and adds the
/// trial's offset. The mark is then wiped, or a later call of the program's might carry it.
pub(super) fn clocks() -> &'static [u8] {
    &atmostonce_clocks
}

#[cfg(target_arch = "x86_64")]
global_asm!(
    ".pushsection .rodata.atmostonce, \"a\"",
    ".balign 16",
    ".globl atmostonce_stub, atmostonce_clocks",
    ".hidden atmostonce_stub, atmostonce_clocks",
    "atmostonce_stub:",
    "    mov esi, {mark}",
    "    mov eax, {stub_call}",
    "    syscall",
    ".org atmostonce_stub + {stub_size}",
    "atmostonce_clocks:",
    "2:  .quad 0",
    ".org atmostonce_clocks + {at_clock_gettime}",
    "3:  endbr64",
    "    mov edx, {mark}",
    "    mov eax, {clock_gettime}",
    "    syscall",
    "    xor edx, edx",
    "    test rax, rax",
    "    jnz 4f",
    "    cmp edi, 31",
    "    ja 4f",
    "    mov ecx, {skipping}",
    "    bt ecx, edi",
    "    jnc 4f",
    "    mov rax, qword ptr [rip + 2b]",
    "    mov rax, qword ptr [rax]",
    "    add rax, qword ptr [rsi + 8]",
    "    mov ecx, {second}",
    "    div rcx",
    "    add qword ptr [rsi], rax",
    "    mov qword ptr [rsi + 8], rdx",
    "    xor eax, eax",
    "4:  ret",
    ".org atmostonce_clocks + {at_gettimeofday}",
    "    endbr64",
    "    mov edx, {mark}",
    "    mov eax, {gettimeofday}",
    "    syscall",
    "    xor edx, edx",
    "    test rax, rax",
    "    jnz 5f",
    "    test rdi, rdi",
    "    jz 5f",
    "    mov rax, qword ptr [rip + 2b]",
    "    mov rax, qword ptr [rax]",
    "    mov ecx, 1000",
    "    div rcx",
    "    xor edx, edx",
    "    add rax, qword ptr [rdi + 8]",
    "    mov ecx, 1000000",
    "    div rcx",
    "    add qword ptr [rdi], rax",
    "    mov qword ptr [rdi + 8], rdx",
    "    xor eax, eax",
    "5:  ret",
    ".org atmostonce_clocks + {at_time}",
    "    endbr64",
    "    sub rsp, 24",
    "    mov r8, rdi",
    "    xor edi, edi",
    "    mov rsi, rsp",
    "    call 3b",
    "    mov rax, qword ptr [rsp]",
    "    add rsp, 24",
    "    test r8, r8",
    "    jz 6f",
    "    mov qword ptr [r8], rax",
    "6:  ret",
    ".org atmostonce_clocks + {clocks_size}",
    ".popsection",
    mark = const MARK,
    skipping = const SKIPPING_CLOCKS,
    second = const SECOND,
    stub_call = const STUB_CALL,
    clock_gettime = const libc::SYS_clock_gettime,
    gettimeofday = const libc::SYS_gettimeofday,
    at_clock_gettime = const CLOCK_GETTIME,
    at_gettimeofday = const GETTIMEOFDAY,
    at_time = const TIME,
    stub_size = const STUB_SIZE,
    clocks_size = const CLOCKS_SIZE,
);

// This vDSO has no `time`. `hint 34` is the landing pad for an indirect call.
#[cfg(target_arch = "aarch64")]
global_asm!(
    ".pushsection .rodata.atmostonce, \"a\"",
    ".balign 16",
    ".globl atmostonce_stub, atmostonce_clocks",
    ".hidden atmostonce_stub, atmostonce_clocks",
    "atmostonce_stub:",
    "    movz x1, {mark} & 0xffff",
    "    movk x1, {mark} >> 16, lsl 16",
    "    mov x8, {stub_call}",
    "    svc 0",
    ".org atmostonce_stub + {stub_size}",
    "atmostonce_clocks:",
    "2:  .quad 0",
    ".org atmostonce_clocks + {at_clock_gettime}",
    "    hint 34",
    "    mov w3, w0",
    "    movz x2, {mark} & 0xffff",
    "    movk x2, {mark} >> 16, lsl 16",
    "    mov x8, {clock_gettime}",
    "    svc 0",
    "    mov x2, 0",
    "    cbnz x0, 4f",
    "    cmp w3, 31",
    "    b.hi 4f",
    "    mov w4, {skipping}",
    "    lsr w4, w4, w3",
    "    tbz w4, 0, 4f",
    "    ldr x4, 2b",
    "    ldr x4, [x4]",
    "    movz x7, {second} & 0xffff",
    "    movk x7, {second} >> 16, lsl 16",
    // Adds x4 to the time at x1, whose second has x7 parts.
    "3:  ldp x5, x6, [x1]",
    "    add x6, x6, x4",
    "    udiv x4, x6, x7",
    "    msub x6, x4, x7, x6",
    "    add x5, x5, x4",
    "    stp x5, x6, [x1]",
    "4:  ret",
    ".org atmostonce_clocks + {at_gettimeofday}",
    "    hint 34",
    "    mov x3, x0",
    "    movz x2, {mark} & 0xffff",
    "    movk x2, {mark} >> 16, lsl 16",
    "    mov x8, {gettimeofday}",
    "    svc 0",
    "    mov x2, 0",
    "    cbnz x0, 4b",
    "    cbz x3, 4b",
    "    mov x1, x3",
    "    ldr x4, 2b",
    "    ldr x4, [x4]",
    "    mov x7, 1000",
    "    udiv x4, x4, x7",
    "    mul x7, x7, x7",
    "    b 3b",
    ".org atmostonce_clocks + {clocks_size}",
    ".popsection",
    mark = const MARK,
    skipping = const SKIPPING_CLOCKS,
    second = const SECOND,
    stub_call = const STUB_CALL,
    clock_gettime = const libc::SYS_clock_gettime,
    gettimeofday = const libc::SYS_gettimeofday,
    at_clock_gettime = const CLOCK_GETTIME,
    at_gettimeofday = const GETTIMEOFDAY,
    stub_size = const STUB_SIZE,
    clocks_size = const CLOCKS_SIZE,
);
