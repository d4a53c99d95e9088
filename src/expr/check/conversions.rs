//! The implicit conversions, and what else both back ends ask about types.

use crate::Result;
use crate::error::{bail, error};
use crate::types::{Array, DEEPEST_TYPE, IntegerStyle, Kind, Type};
use crate::value::Value;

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

pub fn size_of(ty: &Type) -> Result<Value> {
    if ty.is_only_declared() {
        bail!(Unavailable, "the size of {ty} is not known: the debug information only declares it");
    }
    if ty.record().is_some() && ty.dynamic_entry().is_some() {
        bail!("the size of {ty} varies, and cannot be worked out here");
    }
    Ok(Value::integer(Type::integer(8, false), ty.size().into()))
}

/// A pointer to a member is held as an integer, but zero is not its null.
pub fn refuse_member_pointer(ty: &Type) -> Result<()> {
    if ty.member_pointer().is_some() {
        bail!(
            "a pointer to a member can only be followed, as in object.*pointer, or compared with another"
        );
    }
    Ok(())
}

/// Whether it is a bit-field that becomes an `int`, whatever type it was declared with.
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

/// The dimensions of a Fortran array, in the order of its subscripts. A string is one element,
/// unless it stands alone.
pub fn dimensions(ty: &Type) -> Vec<Array> {
    let as_array =
        |ty: &Type| if let Kind::Array(array) = ty.kind() { Some(array.clone()) } else { None };
    let inner =
        |array: &Array| as_array(&array.element).filter(|inner| !inner.element.is_character());
    let mut all: Vec<_> = std::iter::successors(as_array(ty), inner).take(DEEPEST_TYPE).collect();
    all.reverse();
    all
}

/// How far an integer type reaches below and above zero.
pub fn magnitudes(ty: &Type) -> (u128, u128) {
    let signed = ty.integer_signedness() == Some(true);
    let largest = u128::MAX >> (128 - 8 * ty.size().clamp(1, 16) + u64::from(signed));
    (if signed { largest + 1 } else { 0 }, largest)
}

/// Whether one is a Rust reference and the other a raw pointer, so that they compare as addresses.
pub fn are_addresses(left: &Type, right: &Type) -> bool {
    left.pointee().and(right.pointee()).is_some()
        && left.is_rust_reference() != right.is_rust_reference()
}

pub fn mask_lanes(ty: &Type) -> Option<u32> {
    if let Kind::Mask { lanes } = ty.kind() { Some(*lanes) } else { None }
}

/// A mask, or the vector of booleans that stands for one of more than 64 lanes.
pub fn is_mask(ty: &Type) -> bool {
    mask_lanes(ty).is_some()
        || ty.lanes().is_some_and(|(lane, _)| matches!(lane.kind(), Kind::Bool))
}

/// Whether `&&` and `||` work lane by lane on these. Without lanes of lanedb's making, they mean what
/// they mean in the program.
pub fn are_combined_by_lane(left: &Type, right: &Type) -> bool {
    [left, right].iter().any(|ty| ty.lanes().is_some() || is_mask(ty) && !ty.is_declared_mask())
}

pub fn all_lanes(count: u32) -> u64 {
    u64::MAX.unbounded_shr(64_u32.saturating_sub(count))
}
