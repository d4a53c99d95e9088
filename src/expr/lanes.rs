//! Lane-wise operators, masks and typed views of vectors.

use std::borrow::Borrow;

use lanedb_arch::lane::LaneType;
use rustc_apfloat::Float;

use super::operators;
use super::syntax::{Binary, Unary};
use crate::Result;
use crate::error::{bail, error};
use crate::symbols::Language;
use crate::types::{Kind, Type};
use crate::value::{Number, Scope, Value};

pub fn is_vector(value: &Value) -> bool {
    value.ty.lanes().is_some()
}

pub fn mask_lanes(value: &Value) -> Option<u32> {
    if let Kind::Mask { lanes } = value.ty.kind() { Some(*lanes) } else { None }
}

fn mask(lanes: u32, bits: i128) -> Value {
    Value::integer(Type::mask(lanes), bits & ((1 << lanes) - 1))
}

/// A mask, or a vector of truths where there are too many for one.
pub fn mask_of(truths: Vec<bool>) -> Value {
    if truths.len() > 64 {
        return vector_of_truths(truths);
    }
    mask(
        truths.len() as u32,
        truths.iter().rev().fold(0, |bits, &truth| bits << 1 | i128::from(truth)),
    )
}

fn vector_of_truths(truths: Vec<bool>) -> Value {
    let bytes: Vec<_> = truths.into_iter().map(u8::from).collect();
    Value::new(Type::boolean().vector_of(bytes.len() as u64), bytes)
}

/// A mask as a vector of truths. A scalar stays as it is.
fn as_truths(value: &Value, scope: Scope) -> Result<Value> {
    Ok(true_lanes(value, scope)?.map_or_else(|| value.clone(), vector_of_truths))
}

/// Whether [`mask_of`] could have made it.
pub fn is_mask(value: &Value) -> bool {
    mask_lanes(value).is_some()
        || value.ty.lanes().is_some_and(|(lane, _)| matches!(lane.kind(), Kind::Bool))
}

pub fn split(vector: &Value, scope: Scope) -> Result<Vec<Value>> {
    let vector = vector.fetched(scope)?;
    Ok((0..).map_while(|index| vector.lane(index)).collect())
}

/// Scalars, each converted to `lane`, as one vector.
pub fn join(
    lane: &Type,
    values: impl IntoIterator<Item = impl Borrow<Value>>,
    scope: Scope,
) -> Result<Value> {
    let mut bytes = Vec::new();
    for value in values {
        bytes.extend(value.borrow().number(scope)?.to_value(lane).bytes(scope)?.iter());
    }
    Ok(Value::new(lane.vector_of(bytes.len() as u64), bytes))
}

/// The bytes of `value` as lanes of the type `name`: `f32`, or gdb's `v16_float`.
pub fn view(value: &Value, name: &str) -> Option<Value> {
    let lane =
        LaneType::parse(name).map(Type::of_lane).or_else(|| gdb_lane(name, value.ty.size()))?;
    let size = value.ty.size();
    (size >= lane.size() && size <= 64 * 8 && size.is_multiple_of(lane.size()))
        .then(|| value.part(0, lane.vector_of(size)))
}

fn gdb_lane(name: &str, vector_size: u64) -> Option<Type> {
    let (count, element) = name.strip_prefix('v')?.split_once('_')?;
    let lane = Type::builtin(&match element {
        "float" => "f32".into(),
        "double" => "f64".into(),
        "half" => "f16".into(),
        "bfloat16" => "bf16".into(),
        _ => element.replace("int", "i"),
    })?;
    (count.parse::<u64>().ok()?.checked_mul(lane.size())? == vector_size).then_some(lane)
}

pub fn unary(operator: Unary, operand: &Value, scope: Scope) -> Result<Option<Value>> {
    if let (Some(lanes), Unary::Not | Unary::Complement) = (mask_lanes(operand), operator) {
        return Ok(Some(mask(lanes, !operand.number(scope)?.integer())));
    }
    let Some((lane, _)) = operand.ty.lanes() else { return Ok(None) };
    let lanes = split(operand, scope)?;
    if operator == Unary::Not {
        let zeros = lanes.iter().map(|lane| Ok(lane.number(scope)?.is_zero()));
        return Ok(Some(mask_of(zeros.collect::<Result<_>>()?)));
    }
    let results: Result<Vec<_>> =
        lanes.iter().map(|lane| operators::unary(operator, lane, scope)).collect();
    join(lane, &results?, scope).map(Some)
}

/// `None` unless an operand is a vector, or the operator combines masks.
pub fn binary(
    operator: Binary,
    left: &Value,
    right: &Value,
    scope: Scope,
) -> Result<Option<Value>> {
    // Fortran's `.eqv.` compares logical arrays element by element.
    if operator.is_comparison() && scope.language() == Language::Fortran {
        let is_logical =
            |it: &Value| mask_lanes(it).is_some() || matches!(it.ty.kind(), Kind::Bool);
        if is_logical(left) && is_logical(right) && mask_lanes(left).or(mask_lanes(right)).is_some()
        {
            return binary(operator, &as_truths(left, scope)?, &as_truths(right, scope)?, scope);
        }
    }
    let Some((lane, count)) = left.ty.lanes().or(right.ty.lanes()) else {
        return combine_masks(operator, left, right, scope);
    };
    match (is_mask(left), is_mask(right)) {
        (true, false) if is_vector(right) => return select(operator, left, right, scope).map(Some),
        (false, true) if is_vector(left) => return select(operator, right, left, scope).map(Some),
        _ => {}
    }
    let spread = |operand: &Value| match operand.ty.lanes() {
        Some((_, other)) if other != count => {
            Err(error!("the vectors have {count} and {other} lanes"))
        }
        Some(_) => split(operand, scope),
        // As in GNU C, `v == 0.1` compares with the float nearest to 0.1.
        None if lane.float_format().is_some() => {
            Ok(vec![operand.number(scope)?.to_value(lane); count as usize])
        }
        None => Ok(vec![operand.fetched(scope)?; count as usize]),
    };
    let pairs = spread(left)?.into_iter().zip(spread(right)?);
    if operator.is_comparison() {
        let truths = pairs.map(|(a, b)| operators::compare(operator, &a, &b, scope));
        return Ok(Some(mask_of(truths.collect::<Result<_>>()?)));
    }
    let in_lane = |index, error| error!("lane {index}: {error}");
    let results = pairs.enumerate().map(|(i, (a, b))| {
        operators::arithmetic(operator, &a, &b, scope).map_err(|e| in_lane(i, e))
    });
    let results: Vec<_> = results.collect::<Result<_>>()?;
    join(result_lane(lane, results.first().map(|first| &first.ty)), &results, scope).map(Some)
}

/// `mask & vector`: as in GNU C, the lanes that the mask has, and zero in the others.
fn select(operator: Binary, mask: &Value, vector: &Value, scope: Scope) -> Result<Value> {
    if operator != Binary::And {
        bail!("only & combines a mask with a vector; to choose between lanes, use mask ? a : b");
    }
    let (truths, lanes) = (true_lanes(mask, scope)?.unwrap_or_default(), split(vector, scope)?);
    if truths.len() < lanes.len() || truths[lanes.len()..].contains(&true) {
        bail!("the mask has {} lanes and the vector {}", truths.len(), lanes.len());
    }
    let mut bytes = Vec::new();
    for (lane, is_chosen) in lanes.iter().zip(truths) {
        bytes.extend(lane.bytes(scope)?.iter().map(|&byte| if is_chosen { byte } else { 0 }));
    }
    Ok(Value::new(vector.ty.clone(), bytes).with_settled_lanes())
}

/// Integer lanes keep their width. They widen only to hold an address or a fraction.
pub fn result_lane<'a>(lane: &'a Type, computed: Option<&'a Type>) -> &'a Type {
    let widens = |ty: &&Type| ty.integer_signedness().is_none() || ty.size() > lane.size().max(4);
    computed.filter(widens).unwrap_or(lane)
}

/// If `operator` combines two masks lane by lane: its bitwise form, and the lanes of the result.
pub fn mask_combination(operator: Binary, left: &Type, right: &Type) -> Option<(Binary, u32)> {
    let (&Kind::Mask { lanes: a }, &Kind::Mask { lanes: b }) = (left.kind(), right.kind()) else {
        return None;
    };
    match operator {
        Binary::And | Binary::LogicalAnd => Some((Binary::And, a.min(b))),
        Binary::Or | Binary::LogicalOr => Some((Binary::Or, a.max(b))),
        Binary::Xor => Some((Binary::Xor, a.max(b))),
        _ => None,
    }
}

fn combine_masks(
    operator: Binary,
    left: &Value,
    right: &Value,
    scope: Scope,
) -> Result<Option<Value>> {
    let Some((operator, lanes)) = mask_combination(operator, &left.ty, &right.ty) else {
        return Ok(None);
    };
    let bits = operators::arithmetic(operator, left, right, scope)?.number(scope)?.integer();
    Ok(Some(mask(lanes, bits)))
}

/// `mask ? a : b`, lane by lane.
pub fn blend(
    mask: &Value,
    chosen: &Value,
    otherwise: &Value,
    scope: Scope,
) -> Result<Option<Value>> {
    let Some((lane, count)) = chosen.ty.lanes().or(otherwise.ty.lanes()) else { return Ok(None) };
    let bits = mask.number(scope)?.integer();
    let pick = |index: u64| {
        let source = if bits.unbounded_shr(index as u32) & 1 == 1 { chosen } else { otherwise };
        source.lane(index).unwrap_or_else(|| source.clone())
    };
    join(lane, (0..count).map(pick), scope).map(Some)
}

/// The lanes for which a mask or a vector is true. `None` for a scalar.
pub fn true_lanes(value: &Value, scope: Scope) -> Result<Option<Vec<bool>>> {
    if let Some(lanes) = mask_lanes(value) {
        let bits = value.number(scope)?.integer();
        return Ok(Some((0..lanes).map(|lane| bits >> lane & 1 == 1).collect()));
    }
    let is_true = |lane: &Value| Ok(!lane.number(scope)?.is_zero());
    is_vector(value).then(|| split(value, scope)?.iter().map(is_true).collect()).transpose()
}

/// `isnan` or `isinf`: a mask for a vector, and 0 or 1 for a scalar.
pub fn classify(name: &str, argument: &Value, scope: Scope) -> Result<Value> {
    let test = |value: &Value| match value.number(scope)? {
        Number::Float(float) => {
            Ok(if name == "isnan" { float.is_nan() } else { float.is_infinite() })
        }
        _ => Err(error!(
            "{name} needs floating-point values, and these are {}; add .f32 or .f64",
            value.ty
        )),
    };
    match is_vector(argument) {
        true => Ok(mask_of(split(argument, scope)?.iter().map(test).collect::<Result<_>>()?)),
        false => Ok(Value::integer(Type::int(), test(argument)?.into())),
    }
}
