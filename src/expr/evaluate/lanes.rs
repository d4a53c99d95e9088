//! Splitting, joining and blending vectors, and viewing them with other lanes.

use std::borrow::Borrow;

use lanedb_arch::lane::LaneType;

use crate::Result;
use crate::error::bail;
use crate::expr::check::conversions;
use crate::types::Type;
use crate::value::{Scope, Value};

pub fn is_vector(value: &Value) -> bool {
    value.ty.lanes().is_some()
}

/// A mask, or a vector of truths where there are too many for one.
pub fn mask_of(truths: Vec<bool>) -> Value {
    if truths.len() > 64 {
        let bytes: Vec<_> = truths.into_iter().map(u8::from).collect();
        return Value::new(Type::boolean().vector_of(bytes.len() as u64), bytes);
    }
    let bits = truths.iter().rev().fold(0, |bits, &truth| bits << 1 | i128::from(truth));
    Value::integer(Type::mask(truths.len() as u32), bits)
}

/// The lanes of a vector, or the truths of a mask.
pub fn split(vector: &Value, scope: Scope) -> Result<Vec<Value>> {
    if conversions::mask_lanes(&vector.ty).is_some() {
        let truths = true_lanes(vector, scope)?.into_iter().flatten();
        return Ok(truths.map(|it| Value::integer(Type::boolean(), it.into())).collect());
    }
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

/// `mask & vector`: as in GNU C, the lanes that the mask has, and zero in the others.
pub fn select(mask: &Value, vector: &Value, scope: Scope) -> Result<Value> {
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

/// `mask ? a : b`, lane by lane.
pub fn blend(
    mask: &Value,
    chosen: &Value,
    otherwise: &Value,
    scope: Scope,
) -> Result<Option<Value>> {
    let truths = true_lanes(mask, scope)?.unwrap_or_default();
    let is_slice = [mask, chosen, otherwise].iter().any(|it| it.ty.is_slice());
    let (lane, count) = match chosen.ty.lanes().or(otherwise.ty.lanes()) {
        _ if is_slice => (common_element(chosen, otherwise, truths.len())?, truths.len() as u64),
        Some((_, count)) if is_vector(mask) && count != truths.len() as u64 => {
            bail!("the mask has {} lanes and the vector {count}", truths.len())
        }
        Some((lane, count)) => (lane.clone(), count),
        None => return Ok(None),
    };
    let pick = |index: u64| {
        let source = if truths.get(index as usize) == Some(&true) { chosen } else { otherwise };
        source.lane(index).unwrap_or_else(|| source.clone())
    };
    let blended = join(&lane, (0..count).map(pick), scope)?;
    Ok(Some(if is_slice { blended.part(0, blended.ty.as_slice()) } else { blended }))
}

/// The type of `c ? a : b` for each of `count` elements.
fn common_element(a: &Value, b: &Value, count: usize) -> Result<Type> {
    let element = |value: &Value| match value.ty.lanes() {
        Some((_, own)) if own != count as u64 => {
            bail!("the slices have {count} and {own} elements")
        }
        lanes => Ok(lanes.map_or(&value.ty, |it| it.0).clone()),
    };
    conversions::common_type(&element(a)?, &element(b)?)
}

/// The lanes for which a mask or a vector is true. `None` for a scalar.
pub fn true_lanes(value: &Value, scope: Scope) -> Result<Option<Vec<bool>>> {
    if let Some(lanes) = conversions::mask_lanes(&value.ty) {
        let bits = value.number(scope)?.integer();
        return Ok(Some((0..lanes).map(|lane| bits >> lane & 1 == 1).collect()));
    }
    let is_true = |lane: &Value| Ok(!lane.number(scope)?.is_zero());
    is_vector(value).then(|| split(value, scope)?.iter().map(is_true).collect()).transpose()
}
