//! Faults of memory operands: which lanes cannot be accessed, and why.

use lanedb_arch::access::{LaneAccess, MemoryOperand, Shape};

use super::access::{Judge, Obstacle, Refusal};
use super::object::Object;
use super::{Cause, Finding, LaneState, LaneVerdict, Scene, hints};
use crate::value::lane_list;
use crate::{Address, PAGE_SIZE};

/// Judges every operand, and reports the first that is at fault.
pub fn examine(scene: &Scene, operands: &[MemoryOperand]) -> Finding {
    let judge = Judge::new(scene);
    let mut findings: Vec<_> =
        operands.iter().map(|operand| examine_operand(scene, &judge, operand)).collect();
    let first = findings.iter().position(|finding| finding.cause != Cause::None).unwrap_or(0);
    if findings.is_empty() {
        Finding::new(Cause::None, "this instruction touches no memory".into())
    } else {
        findings.swap_remove(first)
    }
}

fn examine_operand(scene: &Scene, judge: &Judge, operand: &MemoryOperand) -> Finding {
    let refusal = |lane: &LaneAccess| {
        judge.refusal(Address(lane.address), operand.element_size, operand.writes)
    };
    let refusals: Vec<_> =
        operand.lanes.iter().map(|lane| refusal(lane).filter(|_| lane.enabled)).collect();
    let first_bad = refusals.iter().position(Option::is_some);
    // The CPU has done the lanes below the first bad one, and cleared their mask bits.
    let done_below =
        first_bad.filter(|_| operand.shape == Shape::Indexed && scene.fault.is_some()).unwrap_or(0);
    let verdict =
        |(number, (lane, refusal)): (usize, (&LaneAccess, &Option<Refusal>))| LaneVerdict {
            lane: number,
            state: match (refusal, lane.enabled) {
                (Some(_), _) => LaneState::Fault,
                (None, true) => LaneState::Ok,
                (None, false) if number < done_below => LaneState::DoneOrOff,
                (None, false) => LaneState::Off,
            },
            index: lane.index,
            address: Some(Address(lane.address)),
            outside_object: None,
            reason: refusal
                .map(|refusal| format!("{} is {}", refusal.at, refusal.obstacle.phrase())),
        };
    let mut lanes: Vec<_> = operand.lanes.iter().zip(&refusals).enumerate().map(verdict).collect();
    lanes.retain(|_| operand.shape != Shape::Scalar);
    let Some((number, refusal)) = first_bad.and_then(|number| Some((number, refusals[number]?)))
    else {
        return Finding {
            lanes,
            ..Finding::new(
                Cause::None,
                "all the memory that this instruction touches is accessible".into(),
            )
        };
    };
    let lane = &operand.lanes[number];
    let subject = match (operand.shape, lane.index) {
        (Shape::Scalar, _) => "the instruction".into(),
        (_, Some(index)) if !holds_pointers(operand) => format!("lane {number} (index {index})"),
        _ => format!("lane {number}"),
    };
    let verb = match (scene.fault.is_some(), operand.writes) {
        (true, true) => "writes",
        (true, false) => "reads",
        (false, true) => "is about to write",
        (false, false) => "is about to read",
    };
    let others: Vec<_> =
        (number + 1..refusals.len()).filter(|&other| refusals[other].is_some()).collect();
    let also = match others.len() {
        0 => String::new(),
        count => {
            format!("; {} {} bad too", lane_list(others), if count == 1 { "is" } else { "are" })
        }
    };
    let object = Object::find(judge, operand);
    Finding {
        cause: refusal.obstacle.cause(),
        summary: format!(
            "{subject} {verb} {}{also}",
            whereabouts(operand, Address(lane.address), refusal, object.as_ref())
        ),
        hints: hints::for_operand(judge, operand, &lanes),
        lanes,
    }
}

/// Whether the "indices" are whole addresses.
fn holds_pointers(operand: &MemoryOperand) -> bool {
    operand.origin < PAGE_SIZE && operand.scale == 1
}

fn whereabouts(
    operand: &MemoryOperand,
    address: Address,
    refusal: Refusal,
    object: Option<&Object>,
) -> String {
    let overrun = object
        .filter(|_| refusal.obstacle != Obstacle::NonCanonical)
        .and_then(|o| o.overrun(address, operand.element_size));
    let is_null =
        address.0 < 16 * PAGE_SIZE && refusal.obstacle == Obstacle::Unmapped && object.is_none();
    match overrun {
        Some(overrun) => overrun,
        None if is_null && address.0 == 0 => "through a null pointer".into(),
        None if is_null => format!("address {address}: a null pointer plus {}", address.0),
        None if refusal.at == address => {
            format!("{address}, which is {}", refusal.obstacle.phrase())
        }
        None => {
            format!("from {address} into {}, which is {}", refusal.at, refusal.obstacle.phrase())
        }
    }
}
