//! The exceptions that x86 raises for one operation.

use rustc_apfloat::ieee::{Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use super::Exceptions;
use super::operation::{Operation, Step};
use crate::lane::{LaneKind, LaneType, sign_extend};

const DENORMALS_ARE_ZERO: u32 = 1 << 6;
const FLUSH_TO_ZERO: u32 = 1 << 15;
const ROUNDING_SHIFT: u32 = 13;

/// What MXCSR says about arithmetic.
#[derive(Clone, Copy)]
struct Mode(u32);

impl Mode {
    /// `chosen` is an instruction's own rounding, in MXCSR's encoding.
    fn rounding(self, chosen: Option<u8>) -> Round {
        let bits = chosen.map_or(self.0 >> ROUNDING_SHIFT, u32::from) & 3;
        [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero]
            [bits as usize]
    }

    /// The exceptions of a rounded result. A tiny one underflows even if it is exact, unless the
    /// exception is masked and the result is kept.
    fn of_result<F: Float>(self, result: StatusAnd<F>) -> Exceptions {
        let has = |status| result.status.contains(status);
        let is_tiny = result.value.is_denormal() || has(Status::UNDERFLOW);
        let is_flushed = is_tiny && self.0 & FLUSH_TO_ZERO != 0 && F::BITS > 16;
        let is_unmasked = Exceptions::unmasked(self.0).contains(Exceptions::UNDERFLOW);
        Exceptions::INVALID.when(has(Status::INVALID_OP))
            | Exceptions::DIVIDE.when(has(Status::DIV_BY_ZERO))
            | Exceptions::OVERFLOW.when(has(Status::OVERFLOW))
            | Exceptions::UNDERFLOW
                .when(is_tiny && (is_unmasked || is_flushed || has(Status::INEXACT)))
            | Exceptions::INEXACT.when(has(Status::INEXACT) || is_flushed)
    }

    /// The exceptions of `compute`, which takes the way of rounding.
    fn of_rounded<F: Float>(
        self,
        chosen: Option<u8>,
        compute: impl Fn(Round) -> StatusAnd<F>,
    ) -> Exceptions {
        let result = compute(self.rounding(chosen));
        // The library does not call it an overflow when rounding stops at the largest number.
        let beyond = || {
            [Round::TowardPositive, Round::TowardNegative, Round::NearestTiesToEven]
                .iter()
                .filter(|&&round| compute(round).value.is_infinite())
                .count()
                == 2
        };
        self.of_result(result) | Exceptions::OVERFLOW.when(result.value.is_largest() && beyond())
    }
}

pub fn raised(step: &Step, input: LaneType, mxcsr: u32) -> Exceptions {
    match (input, step.operation) {
        (LaneType::F16, _) => raised_in::<Half>(step, Mode(mxcsr & !DENORMALS_ARE_ZERO)),
        (LaneType::F32, _) => raised_in::<Single>(step, Mode(mxcsr)),
        (LaneType::F64, _) => raised_in::<Double>(step, Mode(mxcsr)),
        (_, Operation::ToFloat { target, .. }) => {
            let bits = step.operands[0];
            let integer = if input.kind() == LaneKind::Signed {
                sign_extend(bits, input.size()).into()
            } else {
                bits.into()
            };
            narrowed(Quad::from_i128(integer).value, target, None, Mode(mxcsr))
        }
        _ => Exceptions::NONE,
    }
}

fn narrowed(value: Quad, target: LaneType, rounding: Option<u8>, mode: Mode) -> Exceptions {
    match target.size() {
        2 => mode.of_rounded::<Half>(rounding, |round| value.convert_r(round, &mut false)),
        4 => mode.of_rounded::<Single>(rounding, |round| value.convert_r(round, &mut false)),
        _ => mode.of_rounded::<Double>(rounding, |round| value.convert_r(round, &mut false)),
    }
}

fn raised_in<F: Float + FloatConvert<Quad>>(step: &Step, mode: Mode) -> Exceptions {
    use Operation::*;
    let read = |&bits: &u64| match F::from_bits(bits.into()) {
        value if value.is_denormal() && mode.0 & DENORMALS_ARE_ZERO != 0 => {
            F::ZERO.copy_sign(value)
        }
        value => value,
    };
    let values: Vec<F> = step.operands.iter().map(read).collect();
    let [a, b, c] = [0, 1, 2].map(|index| values.get(index).copied().unwrap_or(F::ZERO));
    if values.iter().any(|value| value.is_nan()) {
        let refuses_quiet =
            matches!(step.operation, Choose(_) | Compare { signals: true } | ToInteger { .. });
        return Exceptions::INVALID
            .when(refuses_quiet || values.iter().any(|value| value.is_signaling()));
    }
    let wide = |value: F| -> Quad { value.convert(&mut false).value };
    let raised = match step.operation {
        Add => mode.of_rounded(None, |round| a.add_r(b, round)),
        Subtract => mode.of_rounded(None, |round| a.sub_r(b, round)),
        Multiply => mode.of_rounded(None, |round| a.mul_r(b, round)),
        Divide => mode.of_rounded(None, |round| a.div_r(b, round)),
        Fused { negates_product, subtracts } => mode.of_rounded(None, |round| {
            if negates_product { -a } else { a }.mul_add_r(b, if subtracts { -c } else { c }, round)
        }),
        SquareRoot if a.is_negative() && !a.is_zero() => Exceptions::INVALID,
        SquareRoot => Exceptions::INEXACT.when(!has_exact_root(wide(a))),
        ToFloat { target, rounding } => narrowed(wide(a), target, rounding, mode),
        ToInteger { target, truncates } => {
            let (round, bits) = (
                if truncates { Round::TowardZero } else { mode.rounding(None) },
                8 * target.size(),
            );
            let whole = a.round_to_integral(round);
            let fits = match target.kind() {
                LaneKind::Signed => whole.value.to_i128(bits).status == Status::OK,
                _ => {
                    whole.value.is_zero()
                        || !whole.value.is_negative()
                            && whole.value.to_u128(bits).status == Status::OK
                }
            };
            return if fits {
                Exceptions::INEXACT.when(whole.value != a)
            } else {
                Exceptions::INVALID
            };
        }
        ToMultiple { control, scale } => {
            let scaled = wide(a).scalbn(scale.into());
            return Exceptions::INEXACT
                .when(control & 8 == 0 && a.is_finite() && !scaled.is_integer());
        }
        Scale if a.is_zero() && b == F::INFINITY || a.is_infinite() && b == -F::INFINITY => {
            Exceptions::INVALID
        }
        Scale if a.is_finite_non_zero() && b.is_finite() => {
            let power = b
                .round_to_integral(Round::TowardNegative)
                .value
                .to_i128(32)
                .value
                .clamp(-9000, 9000);
            let same = LaneType::new(LaneKind::Float, F::BITS / 8).unwrap_or(LaneType::F64);
            narrowed(wide(a).scalbn(power as i32), same, None, mode)
        }
        Mantissa { refuses_negative } => {
            Exceptions::INVALID.when(refuses_negative && a.is_negative() && !a.is_zero())
        }
        Choose(_) | Compare { .. } | Scale | Exponent | Range => Exceptions::NONE,
    };
    // An invalid operation or a division by zero hides a denormal operand.
    let is_hidden = !(raised & (Exceptions::INVALID | Exceptions::DIVIDE)).is_empty();
    let checked = if step.operation == Scale { &values[..1] } else { &values };
    let is_exempt =
        F::BITS == 16 && matches!(step.operation, ToFloat { target: LaneType::F32, .. });
    raised
        | Exceptions::DENORMAL
            .when(!is_hidden && !is_exempt && checked.iter().any(|value| value.is_denormal()))
}

fn has_exact_root(value: Quad) -> bool {
    let narrow: Double = value.convert(&mut false).value;
    let root = f64::from_bits(narrow.to_bits() as u64).sqrt();
    let root: Quad = Double::from_bits(root.to_bits().into()).convert(&mut false).value;
    (root * root).value == value
}
