//! System calls: the runtime's own, and which of the program's lanedb must see.

use core::arch::asm;
use core::ops::Range;

use crate::layout::{self, Context, Request};
use crate::memory::{self, read};
use crate::{Thread, recording};

const MMAP: u64 = 9;
const MPROTECT: u64 = 10;
const MUNMAP: u64 = 11;
const RT_SIGRETURN: u64 = 15;
const MREMAP: u64 = 25;
const MADVISE: u64 = 28;
const CLONE: u64 = 56;
const EXECVE: u64 = 59;
const RT_SIGPENDING: u64 = 127;
const MLOCKALL: u64 = 151;
const PRCTL: u64 = 157;
const ARCH_PRCTL: u64 = 158;
const GETTID: u64 = 186;
const TKILL: u64 = 200;
const SECCOMP: u64 = 317;
const EXECVEAT: u64 = 322;
const PKEY_MPROTECT: u64 = 329;
const RSEQ: u64 = 334;
const CLONE3: u64 = 435;

const SIGCONT: u64 = 18;
const SIGSTOP: u64 = 19;
const MAP_FIXED: u64 = 0x10;
const MREMAP_FIXED: u64 = 2;
const PR_SET_SECCOMP: u64 = 22;
const PR_SET_SYSCALL_USER_DISPATCH: u64 = 59;
const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const ENOSYS: i64 = 38;

pub fn call(number: u64, [first, second, third]: [u64; 3]) -> i64 {
    let result;
    // SAFETY: the calls made here touch only the memory that they are given.
    unsafe {
        asm!(
            "syscall",
            inout("rax") number => result, in("rdi") first, in("rsi") second, in("rdx") third,
            out("rcx") _, out("r11") _,
        );
    }
    result
}

/// Returns whether the system grants that much memory.
pub fn make_writable(pages: Range<u64>) -> bool {
    const READ_AND_WRITE: u64 = 3;
    call(MPROTECT, [pages.start, pages.end - pages.start, READ_AND_WRITE]) == 0
}

/// Gives pages back, which then read as zeros. That fails for locked ones.
pub fn discard(start: u64, length: u64) -> bool {
    const DONTNEED: u64 = 4;
    call(MADVISE, [start, length, DONTNEED]) == 0
}

/// Stops the thread for lanedb, which sends it on from the program's registers.
///
/// A trap would reset the program's action for a SIGTRAP that is blocked or ignored, and SIGSTOP can be
/// neither. But sending it would drop a pending SIGCONT.
pub fn stop(context: &mut Context, request: Request) -> ! {
    context.request = request as u64;
    let is_continue_pending = || {
        let mut pending = 0_u64;
        call(RT_SIGPENDING, [(&raw mut pending).expose_provenance() as u64, 8, 0]);
        pending >> (SIGCONT - 1) & 1 == 1
    };
    loop {
        recording::leave_if_orphan(context, request);
        if read::<u64>(memory::STOPS_BY_TRAP) != 0 || is_continue_pending() {
            // SAFETY: it is an int3 and a return.
            unsafe { asm!("call stop_by_trap", in("rdi") &raw const *context) }
        } else {
            // SAFETY: it is a system call and a return.
            unsafe {
                asm!(
                    "call stop_by_signal",
                    inout("rax") TKILL => _, in("rdi") call(GETTID, [0; 3]), in("rsi") SIGSTOP,
                    in("rdx") &raw const *context, out("rcx") _, out("r11") _,
                );
            }
        }
    }
}

/// Runs before each of the program's system calls.
pub fn screen_call(thread: &mut Thread) {
    let (frame, fourth) = (&mut *thread.frame, thread.context.r10);
    let concerns_lanedb = || is_code_or_own(frame.rdi..frame.rdi.saturating_add(frame.rsi));
    let mut result = None;
    let must_be_seen = match u64::from(frame.rax as u32) {
        RSEQ | MLOCKALL | ARCH_PRCTL if recording::is_late() => true,
        // The kernel would look for restartable sequences at their own addresses, and a shadow stack
        // would see no calls. Programs do without both on older kernels.
        number if number == RSEQ || number == ARCH_PRCTL && frame.rdi == ARCH_SHSTK_ENABLE => {
            result = Some(-ENOSYS);
            false
        }
        // It would try to fill terabytes of shadow.
        MLOCKALL => {
            result = Some(0);
            false
        }
        MMAP => fourth & MAP_FIXED != 0 && concerns_lanedb(),
        MREMAP => fourth & MREMAP_FIXED != 0 || concerns_lanedb(),
        MPROTECT | PKEY_MPROTECT | MUNMAP => concerns_lanedb(),
        PRCTL => matches!(frame.rdi, PR_SET_SECCOMP | PR_SET_SYSCALL_USER_DISPATCH),
        CLONE..=EXECVE | CLONE3 | EXECVEAT | RT_SIGRETURN | ARCH_PRCTL | SECCOMP => true,
        _ => false,
    };
    if must_be_seen || result.is_none() && recording::is_on() {
        stop(thread.context, Request::SystemCall);
    }
    if let Some(result) = result {
        frame.rax = result as u64;
        thread.context.link += layout::SKIPPED_JUMP;
    }
}

fn is_code_or_own(range: Range<u64>) -> bool {
    let overlaps = |[start, end]: [u64; 2]| start < range.end && range.start < end;
    let count: u64 = read(memory::CODE_RANGE_COUNT);
    count > layout::MOST_CODE_RANGES as u64
        || overlaps([layout::RUNTIME, layout::RECORDS.end])
        || (0..count).any(|index| overlaps(read(memory::CODE_RANGES + 16 * index)))
}
