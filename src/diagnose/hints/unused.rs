//! Lanes that fault although the program does not want their results.

use lanedb_arch::access::Shape;
use lanedb_arch::decode::{mnemonic, register_uses};
use lanedb_arch::links::{Part, links};
use lanedb_arch::register::Register;
use lanedb_arch::semantics::{Routing, Semantics};

use super::{Hint, Steps, Support};
use crate::diagnose::fate::{Fate, fate};
use crate::diagnose::{Cause, FaultContext, Finding, OriginStep};
use crate::value::lane_list;

pub fn lanes(context: &FaultContext, finding: &Finding, steps: &Steps) -> Option<Hint> {
    let instruction = context.instruction?;
    let result = Register::from_decoded(instruction.op0_register())
        .filter(|register| matches!(register, Register::Vector { .. }))?;
    register_uses(&instruction).iter().find(|it| it.writes && it.register.overlaps(result))?;
    let bad: Vec<_> = finding.faulting_lanes().collect();
    (!bad.is_empty() && bad.len() < finding.lanes.len()).then_some(())?;
    let in_place = |size: usize| (bad.iter().map(|lane| lane * size).collect(), size);
    let (offsets, size): (Vec<_>, _) = match &finding.operand {
        Some(operand) if operand.shape == Shape::Indexed => in_place(operand.element_size as usize),
        Some(operand) => {
            let is_plain = operand.shape == Shape::Contiguous
                && operand.mask_protects
                && !Semantics::of(&instruction).routing().is_some_and(Routing::is_shuffle);
            let (sources, _) = in_place(operand.element_size as usize);
            is_plain
                .then(|| receiving_lanes(context, &sources, operand.element_size as usize))??
        }
        None if finding.cause == Cause::FpException => {
            in_place(Semantics::of(&instruction).result?.size())
        }
        None => return None,
    };
    let lanes = lane_list(bad.iter().copied());
    let is_float = finding.cause == Cause::FpException;
    let mend = match (is_float, instruction.is_vsib()) {
        (true, _) => float_advice(context),
        (false, true) => "Give that mask to a masked gather, or clamp the indices first.",
        (false, false) => "Use a masked or a narrower load.",
    };
    let filler = format!("The exception is in filler: the result of {lanes} is never used. {mend}");
    let (support, text) = match fate(context, result, &offsets, size) {
        Fate::Discarded { by, is_certain } => {
            let (name, own) = (mnemonic(&by), mnemonic(&instruction));
            let (support, verb) = match is_certain {
                true => (Support::Shown, "discards"),
                false => (Support::Pattern, "may be meant to discard"),
            };
            let mishap = if is_float { "raising the exception" } else { "faulting" };
            let text = format!(
                "A later {name} {verb} the result of {lanes}, but a blend or mask that comes \
                 after {own} does not stop it from {mishap}. {mend}"
            );
            (support, text)
        }
        Fate::Unused if is_float => (Support::Shown, filler),
        Fate::Unused => (Support::Fits, format!("The result of {lanes} is never used. {mend}")),
        Fate::Unknown if is_float && is_padding(steps) => (
            Support::Pattern,
            format!("In {lanes}, a narrow load has left zeros, which are probably filler. {mend}"),
        ),
        Fate::Used | Fate::Unknown => return None,
    };
    Some(Hint::new(support, text))
}

/// Where the result has lanes that are made from the elements at `offsets` in memory, and their size.
fn receiving_lanes(
    context: &FaultContext,
    offsets: &[usize],
    size: usize,
) -> Option<(Vec<usize>, usize)> {
    context.with_operands(|operands| {
        let links = links(operands)?;
        let is_bad = |part: &Part| {
            operands.is_memory(part.operand)
                && offsets.iter().any(|&at| part.bytes.start < at + size && at < part.bytes.end)
        };
        let receiving = links.inputs.iter().enumerate().filter(|it| it.1.iter().any(is_bad));
        Some((receiving.map(|it| it.0 * links.lane_size).collect(), links.lane_size))
    })
}

fn float_advice(context: &FaultContext) -> &'static str {
    let producer = context.producer_at(context.frame.call.pc).unwrap_or_default();
    match producer {
        _ if producer.contains("clang") && !producer.contains("rustc") => {
            "If the compiler made this vector code, -ffp-exception-behavior=maytrap stops it; in \
             your own, give such lanes harmless operands, such as 1."
        }
        _ if producer.starts_with("GNU") => {
            "If the compiler made this vector code, -fno-tree-vectorize stops it; in your own, \
             give such lanes harmless operands, such as 1."
        }
        _ => "Give such lanes harmless operands, such as 1.",
    }
}

/// Whether the value is the zero that a load of part of a register leaves above it.
fn is_padding(steps: &Steps) -> bool {
    let only_moves = steps.iter().all(|(_, it)| Semantics::of(it).routing().is_some());
    let is_narrow = |(step, instruction): &(&OriginStep, _)| {
        matches!(Semantics::of(instruction).routing(), Some(Routing::Scalar { .. }))
            && step.how.contains("constant")
    };
    only_moves && steps.last().is_some_and(is_narrow)
}
