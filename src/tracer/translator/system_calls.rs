//! The system calls that the runtime leaves to lanedb: those that change code, or that the
//! translator could not survive.

use std::mem::offset_of;
use std::ops::Range;

use lanedb_arch::register::General;
use lanedb_arch::state::GeneralState;
use lanedb_arch::translate::layout::{self, PAGE, Shared};

use super::Translation;
use super::writes::Access;
use crate::ThreadId;

const ARCH_SET_GS: u64 = 0x1001;
const PR_SET_SYSCALL_USER_DISPATCH: u64 = 59;

fn pages(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length).saturating_add(PAGE - 1) / PAGE * PAGE
}

/// The memory whose mappings a call changes.
fn changed_memory(number: i64, registers: &GeneralState) -> [Range<u64>; 2] {
    let [start, length, third, flags, fifth, _] = registers.system_call_arguments();
    let has = |flag: i32| flags & flag as u64 != 0;
    match number {
        libc::SYS_mmap if has(libc::MAP_FIXED) => [pages(start, length), 0..0],
        libc::SYS_mremap if has(libc::MREMAP_FIXED) => [pages(start, length), pages(fifth, third)],
        libc::SYS_mremap | libc::SYS_munmap | libc::SYS_mprotect | libc::SYS_pkey_mprotect => {
            [pages(start, length), 0..0]
        }
        _ => [0..0, 0..0],
    }
}

impl Translation {
    /// `registers` are those of a thread that stands at its `syscall` instruction.
    pub(super) fn before_system_call(
        &mut self,
        id: ThreadId,
        registers: &GeneralState,
        access: Access,
    ) {
        let number = i64::from(registers[General::Rax] as u32);
        let catches_overruns = self.engine.instrumentation.catches_overruns;
        let end = if catches_overruns { layout::RECORDS.end } else { layout::THREADS.end };
        let is_ours = |range: &Range<u64>| range.start < end && layout::RUNTIME < range.end;
        match number {
            libc::SYS_arch_prctl if registers[General::Rdi] == ARCH_SET_GS => {
                self.refuse(id, "it sets the GS register, which the translator needs");
            }
            libc::SYS_prctl if registers[General::Rdi] == PR_SET_SYSCALL_USER_DISPATCH => {
                self.refuse(id, "it has the kernel tell its system calls apart by their addresses");
            }
            libc::SYS_prctl if registers[General::Rdi] != libc::PR_SET_SECCOMP as u64 => {}
            libc::SYS_seccomp | libc::SYS_prctl => {
                access.write_word(layout::SHARED + offset_of!(Shared, stops_by_trap) as u64, 1);
            }
            libc::SYS_execve | libc::SYS_execveat => self.count_repeats(access),
            _ if changed_memory(number, registers).iter().any(is_ours) => {
                self.refuse(id, "it maps or unmaps memory at the translator's addresses");
            }
            _ => {}
        }
    }

    /// Whether the call has failed makes no difference, since it may have done part of its work.
    pub(super) fn after_system_call(&mut self, registers: &GeneralState, access: Access) {
        for range in changed_memory(registers[General::OrigRax] as i64, registers) {
            if !range.is_empty() && self.regions.remove(&range, access) {
                self.cache.retire(range.clone(), self.is_any_in_cache(), access);
                self.doubt_passed_sites(range.clone(), access);
                self.tables.forget_frame_rules(range, access);
                if self.tables.has_globals()
                    && registers[General::OrigRax] == libc::SYS_munmap as u64
                {
                    self.tables.update_globals(&self.engine, access);
                }
            }
        }
    }

    /// Call this when `code` may be replaced. What comes in its place has overruns of its own.
    pub(super) fn doubt_passed_sites(&mut self, code: Range<u64>, access: Access) {
        if self.tables.passes_any(code) {
            self.count_repeats(access);
            self.tables.forget_passed_sites(access);
        }
    }

    pub(super) fn count_repeats(&mut self, access: Access) {
        let repeats = &mut self.engine.repeats.borrow_mut();
        self.tables.count_repeats(access, |tag, count| *repeats.entry(tag).or_default() += count);
    }
}
