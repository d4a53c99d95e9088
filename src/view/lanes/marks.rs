//! Carrying a verdict from the instruction's lanes to those of each operand, which may be narrower
//! or lie elsewhere.

use std::ops::Range;

use lanedb_arch::access::{MemoryOperand, Shape};
use lanedb_arch::links::{Links, Part, has_lanes_in_result, sources};
use lanedb_arch::operands::Operands;
use lanedb_arch::semantics::Semantics;

use super::LaneRow;
use crate::diagnose::{Cause, LaneState, LaneVerdict};

pub struct Marks<'a> {
    operands: Operands<'a>,
    /// The memory operand, if it has lanes. Those are then the instruction's.
    memory: Option<&'a MemoryOperand>,
    links: Option<Links>,
    instruction: Vec<LaneState>,
    result: Vec<LaneState>,
    /// Whether the verdict is on memory, and not on arithmetic.
    blames_memory: bool,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn bytes_of(lane: usize, size: usize) -> Range<usize> {
    lane * size..(lane + 1) * size
}

/// The state of something that several lanes share. With none, nothing is wrong with it.
fn combined(states: impl Iterator<Item = LaneState>) -> LaneState {
    let order = [LaneState::Fault, LaneState::Ok, LaneState::DoneOrOff, LaneState::Off];
    let rank = |state: &LaneState| order.iter().position(|other| other == state);
    states.min_by_key(rank).unwrap_or(LaneState::Ok)
}

impl<'a> Marks<'a> {
    /// `enabled` has the bits of the mask, and `lanes` is how many lanes the instruction has.
    pub fn new(
        operands: Operands<'a>,
        cause: Cause,
        verdicts: &[LaneVerdict],
        memory: Option<&'a MemoryOperand>,
        links: Option<Links>,
        enabled: u64,
        lanes: usize,
    ) -> Self {
        let count = links.as_ref().map_or(lanes, |links| links.inputs.len());
        let by_mask = |lane: usize| match enabled.unbounded_shr(lane as u32) & 1 {
            0 if lane < count => LaneState::Off,
            _ => LaneState::Ok,
        };
        let judged = |lane: usize| verdicts.get(lane).map_or(by_mask(lane), |it| it.state);
        let blames_memory = memory.is_some() && cause != Cause::FpException;
        let instruction = (0..lanes).map(judged).collect();
        let mut marks =
            Self { operands, memory, links, instruction, result: Vec::new(), blames_memory };
        let of_result = |lane: usize| match &marks.links {
            Some(links) if blames_memory && marks.touches_bad_memory(links, lane) => {
                LaneState::Fault
            }
            Some(_) if blames_memory => by_mask(lane),
            _ => judged(lane),
        };
        marks.result = (0..count).map(of_result).collect();
        marks
    }

    /// In the numbers that the verdict uses.
    pub fn instruction(&self) -> &[LaneState] {
        &self.instruction
    }

    /// For each bit of the mask.
    pub fn result(&self) -> &[LaneState] {
        &self.result
    }

    fn of_memory(&self, bytes: &Range<usize>) -> LaneState {
        let size = self.memory.map_or(1, |memory| memory.element_size as usize);
        let lanes = self.instruction.iter().enumerate();
        combined(lanes.filter(|it| overlap(&bytes_of(it.0, size), bytes)).map(|it| *it.1))
    }

    fn touches_bad_memory(&self, links: &Links, lane: usize) -> bool {
        let stored = Part { operand: 0, bytes: bytes_of(lane, links.lane_size) };
        let mut parts = links.inputs[lane].iter().chain([&stored]);
        parts.any(|it| {
            self.operands.is_memory(it.operand) && self.of_memory(&it.bytes) == LaneState::Fault
        })
    }

    /// The state of each of the row's cells.
    pub fn of_operand(&self, row: &LaneRow) -> Vec<LaneState> {
        let Some(size) = row.lane_type.map(|lane_type| lane_type.size()) else { return Vec::new() };
        let cells = (0..row.cells.len()).map(|cell| bytes_of(cell, size));
        let is_memory = row.operands.iter().any(|&operand| self.operands.is_memory(operand));
        match (self.memory, &self.links) {
            (Some(memory), _) if is_memory && memory.shape == Shape::Packed => {
                let lanes = memory.lanes.iter().zip(&self.instruction);
                lanes.filter(|it| it.0.enabled).map(|it| *it.1).collect()
            }
            _ if is_memory && self.blames_memory => cells.map(|it| self.of_memory(&it)).collect(),
            (_, Some(links)) => cells.map(|bytes| self.of_linked(links, row, &bytes)).collect(),
            (_, None) if self.keeps_lanes() && row.cells.len() == self.instruction.len() => {
                self.instruction.clone()
            }
            (_, None) => Vec::new(),
        }
    }

    /// Whether lanes with the same number belong together, where no links say so.
    fn keeps_lanes(&self) -> bool {
        let instruction = self.operands.instruction;
        instruction.is_vsib()
            || instruction.encoding() == iced_x86::EncodingKind::MVEX
            || Semantics::of(instruction).routing().is_some_and(|it| !it.is_shuffle())
    }

    fn of_linked(&self, links: &Links, row: &LaneRow, bytes: &Range<usize>) -> LaneState {
        let instruction = self.operands.instruction;
        let is_result = row.operands.contains(&0)
            && has_lanes_in_result(instruction)
            && !sources(self.operands).iter().any(|source| row.operands.contains(source));
        let is_linked = |lane: &usize| match is_result {
            true => overlap(&bytes_of(*lane, links.lane_size), bytes),
            false => links.inputs[*lane]
                .iter()
                .any(|part| row.operands.contains(&part.operand) && overlap(&part.bytes, bytes)),
        };
        let is_stored = self.blames_memory && self.operands.is_memory(0);
        let state = |lane: usize| match &links.inputs[lane][..] {
            // A move such as `movhps` stores several cells as one lane, each to a place of its own.
            [part]
                if is_stored
                    && part.bytes.len() == links.lane_size
                    && bytes.len() < links.lane_size =>
            {
                let start = lane * links.lane_size + bytes.start.saturating_sub(part.bytes.start);
                self.of_memory(&(start..start + bytes.len()))
            }
            _ => self.result[lane],
        };
        combined((0..links.inputs.len()).filter(is_linked).map(state))
    }
}
