//! Likely mistakes behind a bad lane, each with its evidence.

use lanedb_arch::access::MemoryOperand;

use super::access::Judge;
use super::{LaneState, LaneVerdict};
use crate::Address;

pub fn for_operand(judge: &Judge, operand: &MemoryOperand, lanes: &[LaneVerdict]) -> Vec<String> {
    let mut bad = lanes.iter().filter(|lane| lane.state == LaneState::Fault);
    bad.find_map(|lane| unsigned_index(judge, operand, lane)).into_iter().collect()
}

/// The CPU sign-extends 32-bit indices, whatever type the program gave them.
fn unsigned_index(judge: &Judge, operand: &MemoryOperand, lane: &LaneVerdict) -> Option<String> {
    let index = lane.index.filter(|&index| index < 0 && operand.index_size == 4)?;
    let unsigned = index as u32;
    let address = Address(operand.origin) + u64::from(unsigned) * operand.scale;
    judge.refusal(address, operand.element_size, operand.writes).is_none().then(|| {
        format!(
            "Lane {}'s index {index} would be valid if read as unsigned: {unsigned} ({unsigned:#x}) gives {address}. \
             32-bit indices are sign-extended; use 64-bit indices, or move the base.",
            lane.lane
        )
    })
}
