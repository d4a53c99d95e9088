//! The past of a thread as a recording has it.

use iced_x86::{Code, FlowControl, Instruction};
use lanedb_arch::decode::{LONGEST_INSTRUCTION, decode};
use lanedb_arch::register::{General, Register};
use lanedb_arch::state::CpuState;

use super::History;
use crate::Address;
use crate::record::Cursor;
use crate::target::Memory;

pub struct Recorded<'a>(pub Cursor<'a>);

impl History for Recorded<'_> {
    fn back(&mut self) -> Result<Instruction, &'static str> {
        let later = self.cpu().general[General::Rip];
        self.0.back().then_some(()).ok_or("the recording starts here")?;
        let pc = self.cpu().general[General::Rip];
        let mut instruction = decode(&self.0.read_up_to(Address(pc), LONGEST_INSTRUCTION), pc)
            .ok_or("an instruction cannot be decoded")?;
        // At the entry to a signal handler, the instruction has not run.
        if instruction.flow_control() == FlowControl::Next
            && ![pc, instruction.next_ip()].contains(&later)
        {
            instruction = Instruction::with(Code::Nopd);
            instruction.set_ip(pc);
        }
        Ok(instruction)
    }

    fn cpu(&self) -> &CpuState {
        self.0.cpu()
    }

    fn knows(&self, _: Register) -> bool {
        true
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.0.read_exact(Address(address), buffer).is_ok()
    }
}
