//! Functions that left the stack by jumping to another, recovered from the code.
//!
//! If a call's target is not the function that runs in its frame, jumps lead from the one to the
//! other. They are reported only where the code allows a single way.

use iced_x86::{FlowControl, Instruction};
use lanedb_arch::decode::{LONGEST_INSTRUCTION, branch_target, decode};

use crate::Address;
use crate::symbols::Modules;
use crate::target::Memory;

/// The search gives up after reading this many functions.
const MOST_FUNCTIONS: usize = 32;
/// The lengths of `call target` and of `call [rip+slot]`.
const CALL_LENGTHS: [u64; 2] = [5, 6];

/// The addresses behind the jumps between the call that returns to `return_address` and the
/// function at `callee`, innermost first.
pub fn tail_calls(
    return_address: Address,
    callee: Address,
    modules: &Modules,
    memory: &dyn Memory,
) -> Vec<Address> {
    let mut search = Search { callee, modules, memory, budget: MOST_FUNCTIONS };
    let target = CALL_LENGTHS.into_iter().find_map(|length| {
        let call = search.instruction_at(return_address - length)?;
        let is_call = call.is_call_near() || call.is_call_near_indirect();
        search.target_of(&call).filter(|_| is_call && call.next_ip() == return_address.0)
    });
    target.and_then(|target| search.ways_from(target)?.pop()).unwrap_or_default()
}

struct Search<'a> {
    callee: Address,
    modules: &'a Modules,
    memory: &'a dyn Memory,
    budget: usize,
}

impl Search<'_> {
    fn instruction_at(&self, address: Address) -> Option<Instruction> {
        decode(&self.memory.read_up_to(address, LONGEST_INSTRUCTION), address.0)
    }

    /// Where a branch goes, if that is fixed or stands in the global offset table.
    fn target_of(&self, branch: &Instruction) -> Option<Address> {
        if !branch.is_ip_rel_memory_operand() {
            return branch_target(branch).map(Address);
        }
        let slot = Address(branch.ip_rel_memory_address());
        let (section, _) = self.modules.at(slot)?.section_at(slot)?;
        self.memory.read_u64(slot).ok().filter(|_| section.starts_with(".got")).map(Address)
    }

    /// The chain of jumps from `entry` to the callee, if any. `None` if there may be several.
    fn ways_from(&mut self, entry: Address) -> Option<Vec<Vec<Address>>> {
        if entry == self.callee {
            return Some(vec![Vec::new()]);
        }
        self.budget = self.budget.checked_sub(1)?;
        let module = self.modules.at(entry)?;
        let architecture = module.image.architecture()?;
        if module.is_in_stub(entry) {
            let jump = architecture
                .instructions(module.bytes_at(entry), entry.0)
                .find(|instruction| instruction.flow_control() != FlowControl::Next)?;
            let target = self.target_of(&jump)?;
            // A stub that is not bound yet has never been taken.
            return if module.is_in_stub(target) {
                Some(Vec::new())
            } else {
                self.ways_from(target)
            };
        }
        let function = self.modules.scopes_at(entry).into_iter().next()?;
        let ranges = Some(function).filter(|function| function.entry() == entry)?.ranges();
        let mut ways = Vec::new();
        for range in &ranges {
            let code = module.bytes_at(range.start).get(..(range.end - range.start) as usize)?;
            for jump in architecture.instructions(code, range.start.0).filter(is_jump) {
                let target = self.target_of(&jump)?;
                if !ranges.iter().any(|range| range.contains(&target)) {
                    let onward = self.ways_from(target)?.into_iter();
                    ways.extend(onward.map(|way| [way, vec![Address(jump.next_ip())]].concat()));
                }
            }
        }
        (ways.len() <= 1).then_some(ways)
    }
}

fn is_jump(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), UnconditionalBranch | ConditionalBranch | IndirectBranch)
}
