//! Lowering C's operators on scalars. The types come from the evaluator's own rules.

use lanedb_arch::stub::{Conversion, Float, Integer, Precision, Term};
use rustc_apfloat::Float as _;

use super::Lowering;
use crate::Result;
use crate::error::{bail, error};
use crate::expr::operators;
use crate::expr::syntax::{Binary, Unary};
use crate::types::{FloatFormat, Kind, Type};
use crate::value::{Symbolic, Value, with_format};

fn sign_bit(float: &Type) -> u64 {
    1 << (8 * float.size().clamp(1, 8) - 1)
}

/// The bits of a float without its sign.
fn magnitude(float: &Symbolic) -> Result<Term> {
    Ok(float.word()?.with(Integer::And, sign_bit(&float.ty) - 1))
}

pub fn is_zero(value: &Symbolic) -> Result<Term> {
    Ok(if value.ty.float_format().is_some() { magnitude(value) } else { value.word() }?.is_zero())
}

/// `isnan` or `isinf`.
pub fn classify(wants_nan: bool, value: &Symbolic) -> Result<Term> {
    let format = value.ty.float_format().ok_or_else(|| error!("{} is not a float", value.ty))?;
    let infinity = Term::from(with_format!(format, F => F::INFINITY.to_bits()) as u64);
    let test = if wants_nan { Integer::Less { signed: false } } else { Integer::Equal };
    Ok(infinity.with(test, magnitude(value)?))
}

fn precision(ty: &Type) -> Result<Precision> {
    match ty.float_format() {
        Some(FloatFormat::Single) => Ok(Precision::Single),
        Some(FloatFormat::Double) => Ok(Precision::Double),
        _ => bail!("it computes in {ty}"),
    }
}

/// A float in a format that every CPU computes in, with the same value.
fn native(float: &Symbolic) -> Result<(Term, Precision)> {
    let word = float.word()?;
    let single = match float.ty.float_format() {
        Some(FloatFormat::Brain) => word.with(Integer::ShiftLeft, 16),
        Some(FloatFormat::Half) => {
            let moved = magnitude(float)?.with(Integer::ShiftLeft, 13);
            let is_finite = magnitude(float)?.with(Integer::Less { signed: false }, 0x7c00);
            // The biases of the two exponents differ by 112.
            let scale = u64::from(2_f32.powi(112).to_bits()).into();
            let finite = moved.clone().with_float(Float::Multiply, Precision::Single, scale);
            let special = moved.with(Integer::Or, u64::from(f32::INFINITY.to_bits()));
            let sign = word.with(Integer::And, 0x8000).with(Integer::ShiftLeft, 16);
            is_finite.choose(finite, special).with(Integer::Or, sign)
        }
        _ => return Ok((word, precision(&float.ty)?)),
    };
    Ok((single, Precision::Single))
}

fn integer_to_float(integer: &Symbolic, to: Precision) -> Result<Term> {
    let (word, convert) = (integer.word()?, Conversion::FromSigned(to));
    if integer.ty.size() < 8 || integer.ty.integer_signedness() == Some(true) {
        return Ok(word.converted(convert));
    }
    // Halving keeps the lowest bit, which decides how a tie is rounded.
    let half = word.clone().with(Integer::ShiftRight { signed: false }, 1);
    let half = half.with(Integer::Or, word.clone().with(Integer::And, 1)).converted(convert);
    let is_large = word.clone().with(Integer::Less { signed: true }, 0);
    Ok(is_large.choose(half.clone().with_float(Float::Add, to, half), word.converted(convert)))
}

pub fn integer_operator(operator: Binary, signed: bool) -> Result<Integer> {
    Ok(match operator {
        Binary::Add => Integer::Add,
        Binary::Subtract => Integer::Subtract,
        Binary::Multiply => Integer::Multiply,
        Binary::Divide => Integer::Divide { signed },
        Binary::Remainder => Integer::Remainder { signed },
        Binary::ShiftLeft => Integer::ShiftLeft,
        Binary::ShiftRight => Integer::ShiftRight { signed },
        Binary::And => Integer::And,
        Binary::Or => Integer::Or,
        Binary::Xor => Integer::Xor,
        _ => bail!("it has a logical operator on a vector"),
    })
}

impl Lowering<'_> {
    /// The word of `value` once it is converted to the scalar type `ty`.
    pub(super) fn converted(self, value: &Symbolic, ty: &Type) -> Result<Term> {
        let word = value.word()?;
        if let Some(bits) = word.constant() {
            let number = Value::integer(value.ty.clone(), bits.into()).number(self.scope)?;
            return Symbolic::constant(&number.to_value(ty), self.scope)?.word();
        }
        let bits = match (value.ty.float_format(), ty.float_format()) {
            _ if matches!(ty.kind(), Kind::Bool) => is_zero(value)?.is_zero(),
            (from, to) if from == to => word,
            (None, _) => integer_to_float(value, precision(ty)?)?,
            (_, None) => {
                native(value).map(|(it, from)| it.converted(Conversion::ToSigned(from)))?
            }
            _ => match (native(value)?, precision(ty)?) {
                ((word, from), to) if from == to => word,
                ((word, _), to) => word.converted(Conversion::ToPrecision(to)),
            },
        };
        Symbolic::computed(ty.clone(), bits).word()
    }

    pub(super) fn scalar_unary(self, operator: Unary, operand: &Symbolic) -> Result<Symbolic> {
        let (ty, word) = (operators::unary_type(&operand.ty, self.scope), operand.word()?);
        let result = match (operator, ty.float_format().is_some()) {
            (Unary::Negate, true) => word.with(Integer::Xor, sign_bit(&ty)),
            (Unary::Negate, false) => word.with(Integer::Multiply, u64::MAX),
            (Unary::Complement, true) => bail!("~ needs an integer"),
            (Unary::Complement, false) => word.with(Integer::Xor, u64::MAX),
            _ => word,
        };
        Ok(Symbolic::computed(ty, result))
    }

    /// 1 if a comparison of two scalars holds, and otherwise 0.
    pub(super) fn compare(
        self,
        operator: Binary,
        left: &Symbolic,
        right: &Symbolic,
    ) -> Result<Term> {
        if let Some((a, b)) = left.ty.pointee().zip(right.ty.pointee())
            && self.scope.steps_to_base(a, b).or(self.scope.steps_to_base(b, a)).is_some()
        {
            bail!("it compares pointers to a class and its base");
        }
        let ty = operators::comparison_type(&left.ty, &right.ty)?;
        let (a, b) = (self.converted(left, &ty)?, self.converted(right, &ty)?);
        let is_mirrored = matches!(operator, Binary::Greater | Binary::GreaterOrEqual);
        let (a, b) = if is_mirrored { (b, a) } else { (a, b) };
        let test = match operator {
            Binary::Less | Binary::Greater => Float::Less,
            Binary::LessOrEqual | Binary::GreaterOrEqual => Float::LessOrEqual,
            _ => Float::Equal,
        };
        let holds = match (ty.integer_signedness(), test) {
            (Some(signed), Float::Less) => a.with(Integer::Less { signed }, b),
            (Some(signed), Float::LessOrEqual) => b.with(Integer::Less { signed }, a).is_zero(),
            (Some(_), _) => a.with(Integer::Equal, b),
            (None, _) => {
                let [a, b] = [a, b].map(|word| native(&Symbolic::computed(ty.clone(), word)));
                let (a, precision) = a?;
                a.with_float(test, precision, b?.0)
            }
        };
        Ok(if operator == Binary::NotEqual { holds.is_zero() } else { holds })
    }

    pub(super) fn arithmetic(
        self,
        operator: Binary,
        left: &Symbolic,
        right: &Symbolic,
    ) -> Result<Symbolic> {
        if let Some(result) = self.pointer_arithmetic(operator, left, right)? {
            return Ok(result);
        }
        let ty = operators::arithmetic_type(operator, &left.ty, &right.ty, self.scope)?;
        let a = self.converted(left, &ty)?;
        let result = match ty.integer_signedness() {
            Some(signed) if right.ty.float_format().is_none() => {
                let b = match operator.is_shift() {
                    true => right.word()?.checked_below(8 * ty.size()),
                    false => self.converted(right, &ty)?,
                };
                a.with(integer_operator(operator, signed)?, b)
            }
            _ => {
                let operator = match operator {
                    Binary::Add => Float::Add,
                    Binary::Subtract => Float::Subtract,
                    Binary::Multiply => Float::Multiply,
                    Binary::Divide => Float::Divide,
                    _ => bail!("an operator needs integers"),
                };
                a.with_float(operator, precision(&ty)?, self.converted(right, &ty)?)
            }
        };
        Ok(Symbolic::computed(ty, result))
    }

    fn pointer_arithmetic(
        self,
        operator: Binary,
        left: &Symbolic,
        right: &Symbolic,
    ) -> Result<Option<Symbolic>> {
        let stride = |target| operators::stride(target, self.scope).map(|size| size as u64);
        Ok(Some(match (operator, left.ty.pointee(), right.ty.pointee()) {
            (Binary::Subtract, Some(a), Some(b)) if a.size() == b.size() => {
                let distance = left.word()?.with(Integer::Subtract, right.word()?);
                let count = distance.with(Integer::Divide { signed: true }, stride(a)?);
                Symbolic::computed(Type::long(), count)
            }
            (Binary::Add, None, Some(_)) => return self.pointer_arithmetic(operator, right, left),
            (Binary::Add | Binary::Subtract, Some(target), _) => {
                if right.ty.integer_signedness().is_none() {
                    bail!("it moves a pointer by a value of type {}", right.ty);
                }
                let bytes = right.word()?.with(Integer::Multiply, stride(target)?);
                let moved = left.word()?.with(integer_operator(operator, false)?, bytes);
                Symbolic::computed(left.ty.clone(), moved)
            }
            _ => return Ok(None),
        }))
    }
}
