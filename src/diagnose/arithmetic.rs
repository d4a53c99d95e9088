//! Floating-point exceptions, lane by lane, and integer divisions that fail.

use iced_x86::Mnemonic;
use lanedb_arch::float::{Exceptions, LaneOutcome, outcomes};
use lanedb_arch::lane::{little_endian, sign_extend};
use lanedb_arch::register::General;

use super::{Cause, FaultContext, Finding, FloatCatch, LaneState, LaneVerdict};
use crate::Address;
use crate::value::lane_list;

/// The x87 status word's summary of unmasked exceptions.
const X87_ERROR: u64 = 1 << 7;

/// What the instruction raises that is unmasked, if anything.
pub fn examine(context: &FaultContext) -> Option<Finding> {
    let unmasked =
        Exceptions::unmasked(context.cpu.vector.as_ref().map_or(u32::MAX, |vector| vector.mxcsr));
    let in_lanes = || of_lanes(&context.with_operands(outcomes)?, |lane| lane.raised & unmasked);
    integer_division(context).or_else(in_lanes).or_else(|| unmodelled(context, unmasked))
}

/// At a stop of `catch nan` or `catch fp`.
pub fn caught(context: &FaultContext, catch: FloatCatch) -> Finding {
    let lanes = context
        .with_operands(outcomes)
        .and_then(|lanes| of_lanes(&lanes, |lane| catch.in_lane(lane)));
    lanes.unwrap_or_else(|| {
        Finding::new(
            Cause::FpException,
            "the instruction raises an exception, and lanedb cannot tell its lanes apart".into(),
        )
    })
}

/// Blames the lanes for which `caught` is not empty.
fn of_lanes(lanes: &[LaneOutcome], caught: impl Fn(&LaneOutcome) -> Exceptions) -> Option<Finding> {
    let mut guilty = (0..lanes.len()).filter(|&lane| !caught(&lanes[lane]).is_empty());
    let first = guilty.next()?;
    let reason = |lane: &LaneOutcome| match lane.makes_nan {
        true => format!("{} makes a NaN ({})", lane.formula, caught(lane)),
        false => format!("{} ({})", lane.formula, caught(lane)),
    };
    let verdict = |(number, lane): (usize, &LaneOutcome)| {
        let is_guilty = !caught(lane).is_empty();
        let state = if is_guilty {
            LaneState::Fault
        } else if lane.enabled {
            LaneState::Ok
        } else {
            LaneState::Off
        };
        LaneVerdict {
            lane: number,
            state,
            index: None,
            address: None,
            outside_object: None,
            reason: is_guilty.then(|| reason(lane)),
        }
    };
    if lanes.len() == 1 {
        return Some(Finding::new(Cause::FpException, reason(&lanes[0])));
    }
    let kind = |lane: usize| (lanes[lane].makes_nan, caught(&lanes[lane]));
    let (alike, unlike): (Vec<_>, Vec<_>) = guilty.partition(|&lane| kind(lane) == kind(first));
    let raised = unlike.iter().fold(Exceptions::NONE, |all, &lane| all | kind(lane).1);
    let alike = (!alike.is_empty()).then(|| format!("; also {}", lane_list(alike)));
    let unlike = (!unlike.is_empty()).then(|| format!("; {raised} in {}", lane_list(unlike)));
    let also: String = alike.into_iter().chain(unlike).collect();
    let summary = format!("lane {first}: {}{also}", reason(&lanes[first]));
    Some(Finding {
        lanes: lanes.iter().enumerate().map(verdict).collect(),
        ..Finding::new(Cause::FpException, summary)
    })
}

/// The x87 reports an exception at its next instruction. Of others, only MXCSR's flags are known.
fn unmodelled(context: &FaultContext, unmasked: Exceptions) -> Option<Finding> {
    let vector = context.cpu.vector.as_ref().filter(|_| context.fault.is_some())?;
    let [control, status, pointer] =
        [0..2, 2..4, 8..16].map(|field| little_endian(&vector.x87[field]));
    let summary = if status & X87_ERROR != 0 {
        let place = if pointer == 0 {
            "before this one".into()
        } else {
            format!("at {}", Address(pointer))
        };
        format!(
            "{} in the x87 instruction {place}",
            Exceptions((status & !control) as u32) & Exceptions::ALL
        )
    } else {
        let flagged = Some(Exceptions(vector.mxcsr) & unmasked)
            .filter(|flagged| !flagged.is_empty() && context.with_operands(outcomes).is_none())?;
        format!(
            "MXCSR has {flagged} flagged, perhaps from earlier too; lanedb cannot tell this \
             instruction's lanes apart"
        )
    };
    Some(Finding::new(Cause::FpException, summary))
}

fn integer_division(context: &FaultContext) -> Option<Finding> {
    let is_signed = match context.instruction?.mnemonic() {
        Mnemonic::Idiv => true,
        Mnemonic::Div => false,
        _ => return None,
    };
    let bytes = context.with_operands(|operands| operands.bytes(0))?;
    let (bits, general) = (8 * bytes.len() as u32, &context.cpu.general);
    let high = if bits == 8 { general[General::Rax] >> 8 } else { general[General::Rdx] };
    let widened = |word: u64| {
        if is_signed {
            sign_extend(word, bytes.len()).into()
        } else {
            i128::from(word & u64::MAX >> (64 - bits))
        }
    };
    let (dividend, divisor) = (
        widened(high) << bits | i128::from(general[General::Rax] & u64::MAX >> (64 - bits)),
        widened(little_endian(&bytes)),
    );
    let fits = match is_signed {
        true => dividend
            .checked_div(divisor)
            .is_some_and(|quotient| quotient == widened(quotient as u64)),
        false => widened(high) < divisor,
    };
    let dividend = if is_signed { dividend.to_string() } else { (dividend as u128).to_string() };
    let summary = if divisor == 0 {
        format!("integer division of {dividend} by zero")
    } else {
        format!("the quotient of {dividend} / {divisor} does not fit in {bits} bits")
    };
    (!fits).then(|| Finding::new(Cause::IntegerDivision, summary))
}
