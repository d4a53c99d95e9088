//! C's operators on scalars, with C's conversions.

use rustc_apfloat::Float;

use super::syntax::{Binary, Unary};
use crate::error::{bail, error};
use crate::symbols::Language;
use crate::types::{IntegerStyle, Kind, Type};
use crate::value::{Number, Scope, Value, with_format};
use crate::{Address, Result};

/// The integer promotions.
pub fn promoted(ty: &Type) -> Type {
    match (ty.kind(), ty.integer_signedness()) {
        (_, Some(_)) if ty.size() < 4 => Type::int(),
        (Kind::Integer { style: IntegerStyle::Decimal | IntegerStyle::Hex, .. }, _) | (_, None) => {
            ty.clone()
        }
        (_, Some(signed)) => Type::integer(ty.size(), signed),
    }
}

/// The usual arithmetic conversions.
pub fn common_type(left: &Type, right: &Type) -> Result<Type> {
    let rank = |ty: &Type| match (ty.float_format(), ty.integer_signedness()) {
        (None, None) => Err(error!("a value of type {ty} is not a number")),
        (format, signed) => Ok((format, ty.size(), signed == Some(false))),
    };
    let (left, right) = (promoted(left), promoted(right));
    Ok(if rank(&right)? > rank(&left)? { right } else { left })
}

/// The type in which two scalars are compared.
pub fn comparison_type(left: &Type, right: &Type) -> Result<Type> {
    match left.pointee().or(right.pointee()) {
        Some(_) => Ok(Type::integer(8, false)),
        None => common_type(left, right),
    }
}

/// The type in which an arithmetic, bitwise or shift operator works, unless it moves a pointer.
pub fn arithmetic_type(operator: Binary, left: &Type, right: &Type, scope: Scope) -> Result<Type> {
    let right = if operator.is_shift() { left } else { right };
    let is_bitwise = matches!(operator, Binary::And | Binary::Or | Binary::Xor);
    let are_alike = match (left.kind(), right.kind()) {
        (Kind::Integer { signed: a, .. }, Kind::Integer { signed: b, .. }) => {
            a == b && left.size() == right.size()
        }
        (Kind::Bool, Kind::Bool) => is_bitwise,
        _ => false,
    };
    if are_alike && scope.language() == Language::Rust {
        return Ok(left.clone());
    }
    let as_integer = |ty: &Type| ty.pointee().map_or(ty.clone(), |_| Type::integer(8, false));
    common_type(&as_integer(left), &as_integer(right))
}

/// The type in which `-` and `~` work. Rust promotes nothing.
pub fn unary_type(ty: &Type, scope: Scope) -> Type {
    if is_rust_integer(ty, scope) { ty.clone() } else { promoted(ty) }
}

/// The type of a comparison's result.
pub fn truth_type(scope: Scope) -> Type {
    let is_c = matches!(scope.language(), Language::C | Language::Other);
    if is_c { Type::int() } else { Type::boolean() }
}

/// Whether Rust's rules hold for an integer, so that `!` inverts each of its bits.
pub fn is_rust_integer(ty: &Type, scope: Scope) -> bool {
    matches!(ty.kind(), Kind::Integer { .. }) && scope.language() == Language::Rust
}

pub fn size_of(ty: &Type) -> Result<Value> {
    if ty.record().is_some_and(|record| record.is_declaration()) {
        bail!("the size of {ty} is not known: the debug information only declares it");
    }
    Ok(Value::integer(Type::integer(8, false), ty.size().into()))
}

/// The bytes by which a pointer to `target` moves.
pub fn stride(target: &Type, scope: Scope) -> Result<i64> {
    match scope.completed(target).size() {
        0 => Err(error!("the size of {target} is not known, so its pointers cannot be moved")),
        size => Ok(size as i64),
    }
}

pub fn is_narrow_field(ty: &Type, bit_count: Option<u32>) -> bool {
    matches!(ty.kind(), Kind::Integer { .. } | Kind::Enum { .. })
        && bit_count.is_some_and(|bits| bits < 32)
}

/// What an array or a function points to in arithmetic.
pub fn decay_target(ty: &Type) -> Option<Type> {
    match ty.kind() {
        Kind::Array(array) => Some(array.element.clone()),
        Kind::Function(_) => Some(ty.clone()),
        _ => None,
    }
}

/// An array or function as the pointer that it stands for in arithmetic. A narrow bit-field
/// becomes an `int`, whatever type it was declared with.
pub fn decayed(value: Value, scope: Scope) -> Result<Value> {
    if is_narrow_field(&value.ty, value.bit_count()) {
        return Ok(value.number(scope)?.to_value(&Type::int()));
    }
    let Some(target) = decay_target(&value.ty) else { return Ok(value) };
    let address = value.address().ok_or_else(|| match value.absence() {
        Some((absence, _)) => error!("the value is {absence}"),
        None if target.is_character() => {
            error!("the string is not in the program's memory; to compare text, use $_streq(a, b)")
        }
        None => error!("the array is not in memory, so it has no address"),
    })?;
    Ok(pointer(&target, address))
}

pub fn pointer(target: &Type, address: Address) -> Value {
    Value::integer(target.pointer_to(), address.0.into())
}

pub fn unary(operator: Unary, operand: &Value, scope: Scope) -> Result<Value> {
    let ty = unary_type(&operand.ty, scope);
    let number = match (operator, operand.number(scope)?) {
        (Unary::Negate, Number::Float(value)) => Number::Float(-value),
        (Unary::Negate, number) => Number::Signed(number.integer().wrapping_neg()),
        (Unary::Complement, Number::Float(_)) => bail!("~ needs an integer"),
        (Unary::Complement, number) => Number::Signed(!number.integer()),
        (_, number) => number,
    };
    Ok(number.to_value(&ty))
}

/// Whether a comparison of two scalars holds.
pub fn compare(operator: Binary, left: &Value, right: &Value, scope: Scope) -> Result<bool> {
    let as_base =
        |derived: &Value, base: &Value| derived.pointer_to_base(base.ty.pointee()?, scope);
    let (new_left, new_right) =
        (as_base(left, right).transpose()?, as_base(right, left).transpose()?);
    let (left, right) = (new_left.as_ref().unwrap_or(left), new_right.as_ref().unwrap_or(right));
    let ty = comparison_type(&left.ty, &right.ty)?;
    let order = match (converted(left, &ty, scope)?, converted(right, &ty, scope)?) {
        (Number::Float(a), Number::Float(b)) => a.partial_cmp(&b),
        (Number::Unsigned(a), Number::Unsigned(b)) => Some(a.cmp(&b)),
        (a, b) => Some(a.integer().cmp(&b.integer())),
    };
    Ok(operator.holds(order))
}

fn converted(value: &Value, ty: &Type, scope: Scope) -> Result<Number> {
    value.number(scope)?.to_value(ty).number(scope)
}

/// An arithmetic, bitwise or shift operator on two scalars.
pub fn arithmetic(operator: Binary, left: &Value, right: &Value, scope: Scope) -> Result<Value> {
    if let Some(result) = pointer_arithmetic(operator, left, right, scope)? {
        return Ok(result);
    }
    let ty = arithmetic_type(operator, &left.ty, &right.ty, scope)?;
    let a = converted(left, &ty, scope)?;
    let b = if operator.is_shift() { right.number(scope)? } else { converted(right, &ty, scope)? };
    let Some(format) = ty.float_format().or(right.ty.float_format()) else {
        return Ok(Value::integer(
            ty.clone(),
            integer_arithmetic(operator, a, b.integer(), ty.size())?,
        ));
    };
    let bits = with_format!(format, F => {
        let (a, b) = (F::from_bits(a.float_bits(format)), F::from_bits(b.float_bits(format)));
        let result = match operator {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Multiply => a * b,
            Binary::Divide => a / b,
            Binary::Remainder if matches!(scope.language(), Language::Fortran | Language::Rust) => a.c_fmod(b),
            _ => bail!("this operator needs integers"),
        };
        // The NaN that x86 makes has its sign set.
        let is_new_nan = result.value.is_nan() && !a.is_nan() && !b.is_nan();
        if is_new_nan { -F::NAN } else { result.value }.to_bits()
    });
    Ok(Value::integer(ty, bits as i128))
}

fn integer_arithmetic(operator: Binary, left: Number, b: i128, size: u64) -> Result<i128> {
    let (a, is_signed) = (left.integer(), matches!(left, Number::Signed(_)));
    Ok(match operator {
        Binary::Divide | Binary::Remainder if b == 0 => bail!("division by zero"),
        Binary::ShiftLeft | Binary::ShiftRight if !(0..8 * i128::from(size)).contains(&b) => {
            bail!("a shift by {b} is undefined for a value of {} bits", 8 * size)
        }
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide if is_signed => a.wrapping_div(b),
        Binary::Divide => (a as u128 / b as u128) as i128,
        Binary::Remainder if is_signed => a.wrapping_rem(b),
        Binary::Remainder => (a as u128 % b as u128) as i128,
        Binary::ShiftLeft => a << b,
        Binary::ShiftRight if is_signed => a >> b,
        Binary::ShiftRight => (a as u128 >> b) as i128,
        Binary::And => a & b,
        Binary::Or => a | b,
        _ => a ^ b,
    })
}

fn pointer_arithmetic(
    operator: Binary,
    left: &Value,
    right: &Value,
    scope: Scope,
) -> Result<Option<Value>> {
    let integer = |value: &Value| match value.number(scope)? {
        Number::Float(_) => Err(error!("a pointer cannot be moved by a floating-point number")),
        number => Ok(number.integer() as i64),
    };
    let size = |target: &Type| stride(target, scope);
    Ok(Some(match (operator, left.ty.kind(), right.ty.kind()) {
        (Binary::Subtract, Kind::Pointer(a), Kind::Pointer(b)) if a.size() == b.size() => {
            let distance = integer(left)?.wrapping_sub(integer(right)?);
            Value::integer(Type::long(), distance.wrapping_div(size(a)?).into())
        }
        (Binary::Add | Binary::Subtract, Kind::Pointer(_), Kind::Pointer(_)) => {
            bail!(
                "{} and {} cannot be combined: only pointers to equal sizes can be subtracted",
                left.ty,
                right.ty
            )
        }
        (Binary::Add, _, Kind::Pointer(_)) => {
            return pointer_arithmetic(operator, right, left, scope);
        }
        (Binary::Add | Binary::Subtract, Kind::Pointer(target), _) => {
            let bytes = integer(right)?.wrapping_mul(size(target)?);
            let bytes = if operator == Binary::Add { bytes } else { bytes.wrapping_neg() };
            Value::integer(left.ty.clone(), integer(left)?.wrapping_add(bytes).into())
        }
        _ => return Ok(None),
    }))
}
