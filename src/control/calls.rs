//! Running through calls and out of them, however they end: by return, longjmp or exception.

use std::collections::BTreeSet;

use iced_x86::FlowControl;
use lanedb_arch::register::General;

use super::{Flow, Location, Reason, Runner, Site};
use crate::error::error;
use crate::target::Memory;
use crate::{Address, Result};

const LONG_JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];
/// Personality routines, C++'s and Rust's, tell the unwinder through this where a handler starts.
const SET_LANDING_PAD: [&str; 1] = ["_Unwind_SetIP"];
/// Where a jmp_buf holds the pc, and the thread control block the key that glibc scrambles it with.
const JUMP_BUFFER_PC: u64 = 7 * 8;
const POINTER_GUARD: u64 = 0x30;

/// The functions through which control leaves frames without returning.
pub(super) struct Escapes {
    long_jumps: Location,
    landing_pads: Location,
}

impl Default for Escapes {
    fn default() -> Self {
        Self {
            long_jumps: Location::entry_of(&LONG_JUMPS),
            landing_pads: Location::entry_of(&SET_LANDING_PAD),
        }
    }
}

impl Runner<'_> {
    /// The stack pointer before the innermost call. It is lower in deeper calls.
    pub(super) fn frame_address(&self) -> Result<Address> {
        let debuggee = &self.session.debuggee;
        let cfa = debuggee.call_frame(self.thread, 0)?.and_then(|call| call.cfa);
        cfa.map_or_else(
            || Ok(Address(debuggee.target().general_state(self.thread)?[General::Rsp]) + 8),
            Ok,
        )
    }

    /// Runs until the thread is in a frame at or above `floor`: at one of `addresses`, or where a
    /// longjmp or an exception has taken it. `anywhere` counts in deeper frames too.
    pub(super) fn run_to_frame(
        &mut self,
        addresses: &BTreeSet<Address>,
        floor: Address,
        anywhere: &[Address],
    ) -> Flow<()> {
        let modules = self.session.debuggee.modules(self.process);
        let entries = |location: &Location| {
            location.sites(&modules).iter().map(|site| site.address).collect::<Vec<_>>()
        };
        let escapes = &self.session.breakpoints.escapes;
        let (long_jumps, landing_pads) =
            (entries(&escapes.long_jumps), entries(&escapes.landing_pads));
        let mut goals = addresses.clone();
        loop {
            let traps = goals
                .iter()
                .chain(anywhere)
                .chain(&long_jumps)
                .chain(&landing_pads)
                .copied()
                .collect();
            let pc = self.run_to(&traps)?;
            if anywhere.contains(&pc) || goals.contains(&pc) && self.frame_address()? >= floor {
                return Ok(());
            }
            let registers = self.session.debuggee.target().general_state(self.thread)?;
            let memory = self.session.debuggee.memory(self.process);
            let mut landings = Vec::new();
            if landing_pads.contains(&pc) {
                landings.push(registers[General::Rsi]);
            } else if long_jumps.contains(&pc)
                && let Ok(saved) =
                    memory.read_u64(Address(registers[General::Rdi]) + JUMP_BUFFER_PC)
            {
                let guard = memory.read_u64(Address(registers[General::FsBase]) + POINTER_GUARD);
                landings.extend([saved, saved.rotate_right(17) ^ guard.unwrap_or_default()]);
            }
            let modules = self.session.debuggee.modules(self.process);
            let is_code = |&address: &Address| {
                modules.at(address).is_some_and(|module| module.is_code(address))
            };
            goals.extend(landings.into_iter().map(Address).find(is_code));
        }
    }

    /// Where the real call at `index` returns to, and the lowest frame address outside it.
    fn way_out(&self, index: usize) -> Result<(Address, Address)> {
        let debuggee = &self.session.debuggee;
        let (call, caller) = (
            debuggee.call_frame(self.thread, index)?,
            debuggee.call_frame(self.thread, index + 1)?,
        );
        let (call, caller) =
            call.zip(caller).ok_or_else(|| error!("this frame has no caller that can be found"))?;
        // A handler may run on another stack, whose addresses say nothing about depth.
        let floor = if caller.is_signal_trampoline { None } else { call.cfa.map(|cfa| cfa + 1) };
        Ok((caller.pc, floor.unwrap_or_default()))
    }

    /// Runs until the real call at `index` is over.
    pub(super) fn run_out_of_call(&mut self, index: usize) -> Flow<()> {
        let (address, floor) = self.way_out(index)?;
        self.run_to_frame(&[address].into(), floor, &[])
    }

    /// One instruction, and all of a call.
    pub(super) fn step_over_instruction(&mut self) -> Flow<()> {
        let instruction = self.session.debuggee.instruction_at(self.process, self.pc()?);
        match instruction
            .filter(|i| matches!(i.flow_control(), FlowControl::Call | FlowControl::IndirectCall))
        {
            Some(call) if call.code() != iced_x86::Code::Syscall => {
                let floor = self.frame_address()?;
                self.run_to_frame(&[Address(call.next_ip())].into(), floor, &[])
            }
            _ => self.step_instruction(false),
        }
    }

    /// `finish`: runs until the frame at `level` is over. Returns whether it returned a value to
    /// its caller, as opposed to being inlined or left by a jump.
    pub fn finish(&mut self, level: usize) -> Flow<bool> {
        let frame = self.session.debuggee.frame(self.thread, level)?;
        if !frame.is_inlined() {
            let (address, _) = self.way_out(frame.call_index)?;
            self.run_out_of_call(frame.call_index)?;
            self.show_caller_of_next_call()?;
            return Ok(self.pc()? == address);
        }
        if let Some(inner_call) = frame.call_index.checked_sub(1) {
            self.run_out_of_call(inner_call)?;
        }
        self.leave_inlined(&frame).map(|()| false)
    }

    /// Right after a return, an inlined call that starts here has not been entered yet.
    pub(super) fn show_caller_of_next_call(&mut self) -> Result<()> {
        let pc = self.pc()?;
        let modules = self.session.debuggee.modules(self.process);
        let (before, now) = (modules.scopes_at(pc - 1), modules.scopes_at(pc));
        let depth = before.iter().zip(&now).take_while(|(a, b)| a == b).count();
        self.session.debuggee.set_shown_depth(self.thread, pc, depth);
        Ok(())
    }

    /// `advance`, and `until` with a location, which counts only outside deeper calls. Both stop
    /// too when the frame at `level` returns.
    pub fn run_to_sites(
        &mut self,
        sites: &[Site],
        level: usize,
        in_any_frame: bool,
    ) -> Flow<Reason> {
        let frame = self.session.debuggee.frame(self.thread, level)?;
        let addresses: Vec<_> = sites.iter().map(|site| site.address).collect();
        let way_out = self.way_out(frame.call_index).ok();
        let goals = addresses.iter().copied().chain(way_out.map(|way| way.0)).collect();
        let own_frame = frame.call.cfa.unwrap_or_default();
        loop {
            self.run_to_frame(&goals, own_frame, if in_any_frame { &addresses } else { &[] })?;
            let pc = self.pc()?;
            if let Some(site) = sites.iter().find(|site| site.address == pc) {
                self.session.debuggee.set_shown_depth(
                    self.thread,
                    pc,
                    site.depth.unwrap_or(usize::MAX),
                );
                return Ok(Reason::Arrived);
            }
            // In a recursive function, the way out is also where its own calls return to.
            if self.frame_address()? > own_frame {
                return Ok(Reason::Arrived);
            }
        }
    }
}
