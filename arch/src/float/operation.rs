//! What each lane of a floating-point instruction computes, and from which operands.

use crate::decode::mnemonic;
use crate::infer::operand_type;
use crate::lane::{LaneKind, LaneType};
use crate::operands::Operands;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    SquareRoot,
    /// The product of the first two and the third, each perhaps negated.
    Fused {
        negates_product: bool,
        subtracts: bool,
    },
    /// `min` or `max`.
    Choose(&'static str),
    /// `signals` if a quiet NaN is invalid too.
    Compare {
        signals: bool,
    },
    ToFloat {
        target: LaneType,
        rounding: Option<u8>,
    },
    ToInteger {
        target: LaneType,
        truncates: bool,
    },
    /// To a multiple of 2 to the minus `scale`.
    ToMultiple {
        control: u8,
        scale: u8,
    },
    /// The first times two to the second.
    Scale,
    Exponent,
    /// `refuses_negative` if a negative operand gives a NaN.
    Mantissa {
        refuses_negative: bool,
    },
    Range,
}

impl Operation {
    pub fn gives_float(self) -> bool {
        !matches!(self, Self::Compare { .. } | Self::ToInteger { .. })
    }
}

/// The work of one lane.
pub struct Step {
    pub operation: Operation,
    pub operands: Vec<u64>,
}

impl Step {
    pub fn formula(&self, input: LaneType) -> String {
        let texts: Vec<_> = self.operands.iter().map(|&bits| input.format(bits)).collect();
        let call = |name: &str| format!("{name}({})", texts.join(", "));
        match self.operation {
            Operation::Add => texts.join(" + "),
            Operation::Subtract => texts.join(" - "),
            Operation::Multiply => texts.join(" × "),
            Operation::Divide => texts.join(" / "),
            Operation::Fused { negates_product, subtracts } => {
                let product = texts[..2].join(" × ");
                let product = if negates_product { format!("-({product})") } else { product };
                format!("{product} {} {}", if subtracts { '-' } else { '+' }, texts[2])
            }
            Operation::SquareRoot => call("sqrt"),
            Operation::Choose(name) => call(name),
            Operation::Compare { .. } => call("compare"),
            Operation::ToFloat { target, .. } | Operation::ToInteger { target, .. } => {
                format!("{} to {target}", texts[0])
            }
            Operation::ToMultiple { .. } => call("round"),
            Operation::Scale => texts.join(" × 2^"),
            Operation::Exponent => call("exponent"),
            Operation::Mantissa { .. } => call("mantissa"),
            Operation::Range => call("range"),
        }
    }
}

/// The work of a whole instruction.
pub struct Plan {
    pub input: LaneType,
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn of(operands: Operands) -> Option<Self> {
        let name = mnemonic(operands.instruction);
        let name = name.strip_prefix('v').unwrap_or(&name);
        if let Some(types) = name.strip_prefix("cvt") {
            return Self::of_conversion(operands, types);
        }
        let (verb, suffix) = name.split_at_checked(name.len().checked_sub(2)?)?;
        let input = match suffix {
            "ps" | "ss" => LaneType::F32,
            "pd" | "sd" => LaneType::F64,
            "ph" | "sh" => LaneType::F16,
            _ => return None,
        };
        let immediate = operands.instruction.immediate8();
        let values = operands.values();
        let last =
            |count: usize| values.get(values.len().checked_sub(count)?..).map(<[u32]>::to_vec);
        let (operation, sources) = match verb {
            "add" | "hadd" | "addsub" => (Operation::Add, last(2)?),
            "sub" | "hsub" => (Operation::Subtract, last(2)?),
            "mul" => (Operation::Multiply, last(2)?),
            "div" => (Operation::Divide, last(2)?),
            "sqrt" => (Operation::SquareRoot, last(1)?),
            "min" => (Operation::Choose("min"), last(2)?),
            "max" => (Operation::Choose("max"), last(2)?),
            "comi" | "ucomi" => (Operation::Compare { signals: verb == "comi" }, last(2)?),
            // A string instruction has this name too, and no vector operand.
            "cmp" => {
                (Operation::Compare { signals: comparison_signals(immediate, operands) }, last(2)?)
            }
            "round" => (Operation::ToMultiple { control: immediate & 15, scale: 0 }, last(1)?),
            "rndscale" => {
                (Operation::ToMultiple { control: immediate & 15, scale: immediate >> 4 }, last(1)?)
            }
            "scalef" => (Operation::Scale, last(2)?),
            "getexp" => (Operation::Exponent, last(1)?),
            "getmant" => (Operation::Mantissa { refuses_negative: immediate & 8 != 0 }, last(1)?),
            "range" => (Operation::Range, last(2)?),
            _ => fused(verb)?,
        };
        let columns: Vec<_> = sources
            .iter()
            .map(|&source| operands.lanes(source, input.size()))
            .collect::<Option<_>>()?;
        let count = if suffix.starts_with('s') { 1 } else { columns.iter().map(Vec::len).min()? };
        let per_block = 16 / input.size();
        let step = |lane: usize| {
            let is_odd = lane % 2 == 1;
            let operation = match operation {
                Operation::Add if verb == "addsub" && !is_odd => Operation::Subtract,
                Operation::Fused { negates_product, .. }
                    if verb.contains("addsub") || verb.contains("subadd") =>
                {
                    Operation::Fused {
                        negates_product,
                        subtracts: is_odd == verb.contains("subadd"),
                    }
                }
                other => other,
            };
            let operands = match verb {
                "hadd" | "hsub" => {
                    let (block, pair) = (lane - lane % per_block, 2 * (lane % per_block));
                    columns[pair / per_block].get(block + pair % per_block..)?.get(..2)?.to_vec()
                }
                _ => {
                    columns.iter().map(|column| column.get(lane).copied()).collect::<Option<_>>()?
                }
            };
            Some(Step { operation, operands })
        };
        Some(Self { input, steps: (0..count).map(step).collect::<Option<_>>()? })
    }

    /// `types` is what follows "cvt", as in `tps2dq`.
    fn of_conversion(operands: Operands, types: &str) -> Option<Self> {
        let (instruction, source) = (operands.instruction, *operands.values().last()?);
        let (from, to) = types.split_once('2').filter(|(from, _)| !from.starts_with("ne"))?;
        let size_of =
            |operand: u32| Some(instruction.op_register(operand).size()).filter(|&size| size > 0);
        let general = |name: &str, size: Option<usize>| {
            let kind = if name.starts_with('u') { LaneKind::Unsigned } else { LaneKind::Signed };
            LaneType::new(kind, size.unwrap_or(instruction.memory_size().size()))
        };
        let typed = |name: &str, operand| match name {
            "si" | "usi" => general(name, size_of(operand)),
            _ => operand_type(instruction, operand)
                .map(|evidence| evidence.lane_type)
                .filter(|_| !name.ends_with("pi")),
        };
        let (input, target) = (typed(from.trim_start_matches('t'), source)?, typed(to, 0)?);
        let operation = match target.is_float() {
            true => Operation::ToFloat {
                target,
                rounding: (to == "ph" && instruction.op_count() == 3)
                    .then(|| instruction.immediate8() & 7)
                    .filter(|&mode| mode < 4),
            },
            false => Operation::ToInteger { target, truncates: from.starts_with('t') },
        };
        let is_scalar = [from.trim_start_matches('t'), to].iter().any(|name| name.starts_with('s'));
        let room = size_of(0).unwrap_or(instruction.memory_size().size()) / target.size();
        let lanes = operands.lanes(source, input.size())?.into_iter().take(if is_scalar {
            1
        } else {
            room
        });
        Some(Self {
            input,
            steps: lanes.map(|bits| Step { operation, operands: vec![bits] }).collect(),
        })
    }
}

/// Less-than and its kin refuse a quiet NaN, and equality does not. Bit 4 swaps that.
fn comparison_signals(predicate: u8, operands: Operands) -> bool {
    let is_legacy = operands.instruction.encoding() == iced_x86::EncodingKind::Legacy;
    matches!(predicate & 3, 1 | 2) != (predicate & 16 != 0 && !is_legacy)
}

/// A fused multiply-add, whose digits name the operands that are multiplied and added.
fn fused(verb: &str) -> Option<(Operation, Vec<u32>)> {
    let (kind, order) = verb.split_at_checked(verb.len().checked_sub(3)?)?;
    let (negates_product, action) = kind
        .strip_prefix("fnm")
        .map(|action| (true, action))
        .or(kind.strip_prefix("fm").map(|action| (false, action)))?;
    let sources =
        order.chars().map(|digit| digit.to_digit(4)?.checked_sub(1)).collect::<Option<_>>()?;
    Some((Operation::Fused { negates_product, subtracts: action == "sub" }, sources))
}
