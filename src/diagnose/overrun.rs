//! Stops of `catch overrun`. The check has found that an access is bad; this says which lanes are, and
//! what they were meant for.

use std::ops::Range;

use lanedb_arch::access::{LaneAccess, MemoryOperand, Shape, memory_operands};
use lanedb_arch::decode::{branch_target, repeats};
use lanedb_arch::translate::layout::Violation;

use super::access::AccessChecker;
use super::checked_heap::{Block, CheckedHeap};
use super::object::{Object, ObjectKind, bytes};
use super::variable::{self, ArrayVariable};
use super::{Cause, FARTHEST_CALLER, FaultContext, Finding, LaneState, LaneVerdict, intrinsic};
use crate::Address;
use crate::value::lane_list;

pub fn caught(context: &FaultContext, violation: Violation) -> Finding {
    let (checker, heap) = (AccessChecker::new(context), CheckedHeap::of(context));
    let operand = guilty_operand(context, violation);
    let [start, end] = violation.object.map(Address);
    let block = heap.as_ref().and_then(|heap| match start < end {
        true => heap.block_at(start),
        false => meant_block(heap, Address(violation.address), operand.as_ref()),
    });
    let object = match block {
        Some(block) => Some(Object::of_block(block.range(), block.is_free())),
        None => Object::around(&checker, start).map(|it| Object { range: start..end, ..it }),
    };
    let object = object.map(|object| named(&checker, object, operand.as_ref()));
    let overrun =
        Overrun { context, violation, object, is_freed: block.is_some_and(Block::is_free) };
    let cause = if overrun.is_in_freed_block() { Cause::Freed } else { Cause::Overrun };
    let finding = match &operand {
        // No register has these lanes, so there is no table of them.
        _ if let Some((name, whole)) = overrun.split_intrinsic(operand.as_ref()) => {
            Finding::new(cause, overrun.of_lanes(&whole, cause, &format!(" of {name}")).summary)
        }
        Some(operand) if operand.shape != Shape::Scalar => overrun.of_lanes(operand, cause, ""),
        _ => Finding::new(cause, overrun.summary_without_lanes()),
    };
    Finding {
        object: overrun.object.as_ref().map(Object::extent),
        history: heap.zip(block).map(|(heap, block)| heap.history(block)).unwrap_or_default(),
        operand,
        ..finding
    }
}

/// `None` for a function's argument or a repeated instruction, which have no lanes.
fn guilty_operand(context: &FaultContext, violation: Violation) -> Option<MemoryOperand> {
    let instruction =
        context.instruction.filter(|it| violation.is_argument == 0 && !repeats(it))?;
    let has_address =
        |it: &MemoryOperand| it.lanes.iter().any(|lane| lane.address == violation.address);
    memory_operands(&instruction, &context.cpu)?.into_iter().find(has_address)
}

/// Between two blocks, a base register that points to the start of one tells better than distance does.
fn meant_block(
    heap: &CheckedHeap,
    address: Address,
    operand: Option<&MemoryOperand>,
) -> Option<Block> {
    let registers = operand.into_iter().flat_map(|it| it.base.into_iter().chain(it.offset));
    let started = registers.map(|it| Address(it.1)).find_map(|pointer| {
        heap.block_at(pointer).filter(|block| block.range().start == pointer && !block.is_free())
    });
    let is_indexed = operand.is_some_and(|it| it.shape == Shape::Indexed);
    heap.block_at(address).or(started.filter(|_| !is_indexed)).or_else(|| heap.block_near(address))
}

/// Gives the object the variable by which the program's innermost frames know it.
fn named(checker: &AccessChecker, object: Object, operand: Option<&MemoryOperand>) -> Object {
    let (context, range) = (checker.context, object.range.clone());
    let leads_to_it = |it: &ArrayVariable| it.address == range.start || range.contains(&it.address);
    let by_operand = operand.and_then(|it| Object::find(checker, it)?.variable).filter(leads_to_it);
    let levels = context.frame.level..context.frame.level + FARTHEST_CALLER;
    let frames = context.debuggee.frames(context.frame.thread, levels).unwrap_or_default();
    let own = frames.iter().find(|it| !it.is_intrinsic() && !context.debuggee.is_in_runtime(it));
    // The runtime's names for it mean nothing to the user.
    let by_operand =
        by_operand.filter(|_| own.is_none_or(|it| it.call_index == context.frame.call_index));
    let in_frames = || {
        let local =
            variable::arrays_in(context, own?).into_iter().find(|it| it.address == range.start);
        local.or_else(|| variable::global_pointer(context, &[range.start]))
    };
    Object { variable: by_operand.or(object.variable.clone()).or_else(in_frames), ..object }
}

struct Overrun<'a> {
    context: &'a FaultContext<'a>,
    violation: Violation,
    object: Option<Object>,
    is_freed: bool,
}

impl Overrun<'_> {
    fn range(&self) -> Range<Address> {
        self.object.as_ref().map_or(Address(0)..Address(0), |object| object.range.clone())
    }

    fn is_in_freed_block(&self) -> bool {
        let (range, address) = (self.range(), Address(self.violation.address));
        self.is_freed && address <= range.end && range.start < address + self.violation.size.max(1)
    }

    fn verb(&self) -> &'static str {
        if self.violation.writes == 0 { "reads" } else { "writes" }
    }

    fn element_name(&self, address: Address, operand: Option<&MemoryOperand>) -> Option<String> {
        let variable = self.object.as_ref()?.variable.as_ref()?;
        match operand.filter(|operand| operand.shape == Shape::Indexed) {
            Some(operand) => variable.element_from(Address(operand.origin), address),
            None => variable.element_at(address),
        }
    }

    /// The element to blame for an access of `size` bytes, which may be wider and begin at a sound one.
    fn bad_element(
        &self,
        address: Address,
        size: u64,
        operand: Option<&MemoryOperand>,
    ) -> Option<String> {
        let (end, variable) = (self.range().end, self.object.as_ref()?.variable.as_ref()?);
        let is_between = |stride: u64| (end - variable.address).checked_rem(stride) == Some(0);
        let crosses = !self.is_freed && address < end && end < address + size;
        let starts_at_end = crosses && variable.stride().is_some_and(is_between);
        self.element_name(if starts_at_end { end } else { address }, operand)
    }

    /// Completes "… lies": "just past the end of a heap block of 84 bytes".
    fn whereabouts(&self, address: Address, size: u64) -> String {
        let Some(object) = &self.object else { return "in the heap, but in no block".into() };
        let article = if object.kind == ObjectKind::Heap { "a " } else { "" };
        let description = format!("{article}{}", object.description);
        let outside =
            Object { description: description.clone(), ..object.clone() }.overrun(address, size);
        outside.unwrap_or_else(|| match address - object.range.start {
            0 => format!("at the start of {description}"),
            offset => format!("{} into {description}", bytes(offset)),
        })
    }

    fn place(&self, address: Address, size: u64, operand: Option<&MemoryOperand>) -> String {
        let name = self.bad_element(address, size, operand).map(|name| format!("{name}, "));
        name.unwrap_or_default() + &self.whereabouts(address, size)
    }

    fn is_guilty(&self, operand: &MemoryOperand, number: usize, lane: &LaneAccess) -> bool {
        let is_outside = |object: &Object| {
            self.is_freed || !object.holds(Address(lane.address), operand.element_size)
        };
        match operand.shape {
            Shape::Indexed => self.violation.lanes >> number & 1 == 1,
            _ => lane.enabled && self.object.as_ref().is_none_or(is_outside),
        }
    }

    /// The intrinsic of whose access `piece` is only a part.
    fn split_intrinsic(&self, piece: Option<&MemoryOperand>) -> Option<(String, MemoryOperand)> {
        let stride = self.object.as_ref()?.variable.as_ref().and_then(ArrayVariable::stride);
        let size = |it: &MemoryOperand| it.element_size * it.lanes.len() as u64;
        intrinsic::whole_access(self.context, stride)
            .filter(|(_, whole)| piece.is_none_or(|piece| size(piece) < size(whole)))
    }

    /// `owner` follows the number of the first bad lane.
    fn of_lanes(&self, operand: &MemoryOperand, cause: Cause, owner: &str) -> Finding {
        let size = operand.element_size;
        let verdict = |(number, lane): (usize, &LaneAccess)| {
            let (address, is_guilty) =
                (Address(lane.address), self.is_guilty(operand, number, lane));
            let name =
                || self.bad_element(address, size, Some(operand)).unwrap_or(address.to_string());
            LaneVerdict {
                lane: number,
                state: match lane.enabled {
                    _ if is_guilty => LaneState::Fault,
                    true => LaneState::Ok,
                    false => LaneState::Off,
                },
                index: lane.index,
                address: (lane.enabled || operand.shape != Shape::Packed).then_some(address),
                outside_object: Some(is_guilty),
                reason: is_guilty
                    .then(|| format!("{} lies {}", name(), self.whereabouts(address, size))),
            }
        };
        let lanes: Vec<_> = operand.lanes.iter().enumerate().map(verdict).collect();
        let mut guilty = lanes.iter().filter(|it| it.state == LaneState::Fault).map(|it| it.lane);
        let Some(first) = guilty.next() else {
            return Finding::new(cause, self.summary_without_lanes());
        };
        let place = self.place(Address(operand.lanes[first].address), size, Some(operand));
        let others: Vec<_> = guilty.collect();
        let also = match others.len() {
            0 => String::new(),
            count => {
                format!("; {} {} bad too", lane_list(others), if count == 1 { "is" } else { "are" })
            }
        };
        Finding {
            lanes,
            ..Finding::new(cause, format!("lane {first}{owner} {} {place}{also}", self.verb()))
        }
    }

    fn summary_without_lanes(&self) -> String {
        let (address, size) = (Address(self.violation.address), self.violation.size);
        let is_repeated = self.context.instruction.is_some_and(|it| repeats(&it));
        if self.violation.is_argument == 0 && !is_repeated {
            return format!("the instruction {} {}", self.verb(), self.place(address, size, None));
        }
        let subject = if self.violation.is_argument == 0 {
            "the instruction".into()
        } else {
            self.function_name()
        };
        let from = self
            .element_name(address, None)
            .map(|name| format!(" from {name}"))
            .unwrap_or_default();
        match size {
            0 if self.is_freed && address == self.range().start => {
                format!(
                    "{subject} is given a heap block of {} that has been freed already",
                    bytes(self.range().end - address)
                )
            }
            0 => format!("{subject} is given a pointer that lies {}", self.whereabouts(address, 1)),
            _ => format!(
                "{subject} {} {}{from}, {}",
                self.verb(),
                bytes(size),
                self.whereabouts(address, size)
            ),
        }
    }

    /// As its caller knows it. The C library's own names are those of one version among many.
    fn function_name(&self) -> String {
        let (debuggee, process) = (self.context.debuggee, self.context.frame.process);
        let (modules, pc) = (debuggee.modules(process), self.context.frame.call.pc);
        let call = debuggee.instruction_before(process, Address(self.violation.site));
        let called =
            call.as_ref().and_then(branch_target).and_then(|at| modules.symbol_at(Address(at)));
        let stub = called.and_then(|it| Some(it.name().strip_suffix("@plt")?.to_owned()));
        let own = || modules.symbol_at(pc).map(|symbol| symbol.name());
        stub.filter(|name| !name.starts_with('*'))
            .or_else(own)
            .unwrap_or("a function of the C library".into())
    }
}
