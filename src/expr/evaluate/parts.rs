//! Members, elements, lanes and slices.

use super::{arrays, compute, lanes, text};
use crate::error::{bail, error, suggestion};
use crate::expr::Evaluator;
use crate::expr::check::conversions;
use crate::expr::syntax::{Node, Syntax};
use crate::lang::Feature;
use crate::lang::operator::Binary;
use crate::types::{Array, DEEPEST_TYPE, Kind, Type};
use crate::value::{Content, MOST_ITEMS, Scope, Value};
use crate::{Error, Result};

pub(in crate::expr) const MOST_INDIRECTIONS: usize = 8;

impl Evaluator<'_> {
    /// `whole.name` or `whole->name`. The inner error says that there is no such member.
    pub(in crate::expr) fn member(
        &mut self,
        mut whole: Value,
        name: &str,
    ) -> Result<Result<Value, String>> {
        let (declared, name) = (whole.ty.clone(), &*self.scope().canonical(name));
        for _ in 0..MOST_INDIRECTIONS {
            let scope = self.scope();
            let of_dynamic_type = || whole.dynamic_object(scope)?.member(name, scope);
            if let Some(member) = whole.member(name, scope).or_else(of_dynamic_type) {
                return mutable_member(&whole, name, scope).unwrap_or(member).map(Ok);
            }
            if let Some(data) = whole.class_data(scope) {
                whole = data?;
                continue;
            }
            let is_smart = matches!(
                whole.container(scope, 0).map(|c| c.content),
                Some(Content::Pointer(_) | Content::Optional(_))
            );
            let leads_on = |target: &Type| !matches!(target.kind(), Kind::Void | Kind::Function(_));
            whole = match is_smart || whole.ty.pointee().is_some_and(leads_on) {
                true => self.dereference(whole)?,
                false if let Some(pointer) = self.overloaded("->", &[&whole])? => pointer,
                false => break,
            };
        }
        if whole.ty.rules().has(Feature::WholeArrays)
            && let Some(members) = arrays::member_of_each(&whole, name, self.scope())
        {
            return Ok(Ok(members));
        }
        let whole = self.indexable(whole.clone()).or_else(|mistake| {
            whole.has_declared_printer(self.scope()).then_some(whole).ok_or(mistake)
        })?;
        let is_vector = lanes::is_vector(&whole);
        Ok(lanes::view(&whole, name).ok_or_else(|| match is_vector {
            true => format!(
                "no lane type \"{name}\"; there are i8-i64, u8-u64, x8-x64, f16, bf16, f32, f64 and char"
            ),
            false => no_member(&declared, name, self.scope()),
        }))
    }

    /// What `value->` looks into: a class's `operator->` is applied until it gives a pointer.
    pub(in crate::expr) fn arrow(&mut self, mut value: Value) -> Result<Value> {
        for _ in 0..MOST_INDIRECTIONS {
            value = match value.container(self.scope(), 0).map(|container| container.content) {
                Some(Content::Pointer(pointer)) => return Ok(pointer),
                Some(Content::Optional(_)) => return self.dereference(value),
                _ if let Some(next) = self.overloaded("->", &[&value])? => self.referent(next)?,
                _ => break,
            };
        }
        Ok(value)
    }

    /// The vector or the array that a reference, a wrapper or a container stands for.
    pub fn indexable(&mut self, value: Value) -> Result<Value> {
        let value = self.referent(value).and_then(|value| self.followed(value))?;
        let scope = self.scope();
        let container = match value.printed(scope, 0) {
            Err(_) if self.is_dry => bail!(Unavailable, "the {} cannot be read here", value.ty),
            container => container?,
        };
        let content = container.map(|container| container.content);
        if content.is_none() && !self.is_dry {
            refuse_lost_container(&value)?;
        }
        Ok(match content {
            Some(Content::Elements(array) | Content::Text(array)) => array,
            _ => value.as_vector(scope).or_else(|| value.as_mask()).unwrap_or(value),
        })
    }

    pub(in crate::expr) fn subscript(&mut self, whole: Value, index: &Node) -> Result<Value> {
        let is_container = whole.ty.record().is_some();
        let whole = self.indexable(whole)?;
        if let (Syntax::List(subscripts), Kind::Array(_)) = (&index.kind, whole.ty.kind()) {
            return self.section(whole, subscripts);
        }
        if whole.ty.record().is_some() {
            return match whole.container(self.scope(), 0).map(|container| container.content) {
                Some(Content::Pointer(pointer)) => self.subscript(pointer, index),
                Some(_) => self.item(&whole, index),
                None => {
                    let index = self.object(index)?;
                    let item = self.required_operator("[]", &[&whole, &index])?;
                    self.referent(
                        item.ok_or_else(|| {
                            error!("a value of type {} cannot be indexed", whole.ty)
                        })?,
                    )
                }
            };
        }
        if let Some(lanes) = conversions::mask_lanes(&whole.ty) {
            let index = self.integer_of(index)?;
            let lane = u32::try_from(index)
                .ok()
                .filter(|&lane| lane < lanes)
                .ok_or_else(|| no_lane(index, lanes.into()))?;
            return whole.bit_field(lane, 1, Type::integer(4, false), self.scope());
        }
        let is_vector = lanes::is_vector(&whole);
        let (whole, array) = self.as_array(whole)?;
        if let Some((offset, count, stride)) = self.range_in(&array, index)? {
            let ty = match is_vector && stride == array.stride {
                true => array.element.vector_of(count * array.element.size()),
                false => Type::array(Array { count: Some(count), stride, ..array }).as_slice(),
            };
            return Ok(whole.part(offset, if whole.ty.is_slice() { ty.as_slice() } else { ty }));
        }
        let index = self.integer_of(index)?;
        let is_unchecked = whole.address().is_some()
            && !is_container
            && !is_vector
            && !whole.ty.is_slice()
            && self.scope().rules().has(Feature::DecayingArrays);
        let position = match self.position_in(&array, index) {
            Err(_) if is_unchecked => index.wrapping_sub(array.first_index),
            Err(_) if is_vector => return Err(no_lane(index, array.count.unwrap_or(0))),
            position => position?,
        };
        whole.element(&array, position, self.scope())
    }

    /// An item of a list or a set by its position, or of a map by its key.
    fn item(&mut self, container: &Value, index: &Node) -> Result<Value> {
        let kind = container.container(self.scope(), 0).map(|container| container.content);
        if let Some(Content::Items { count, .. }) = kind {
            let index = self.integer_of(index)?;
            let position =
                self.position_in(&Array::of(&Type::void(), Some(count)), index)? as usize;
            if position as u64 >= MOST_ITEMS {
                bail!(
                    Unsupported,
                    "item {position} cannot be reached: the limit is {MOST_ITEMS} items"
                );
            }
            if let Some(Content::Items { first, .. }) =
                container.container(self.scope(), position as u64 + 1).map(|c| c.content)
            {
                return first
                    .into_iter()
                    .nth(position)
                    .ok_or_else(|| error!("item {index} cannot be reached"));
            }
        }
        let Some(Content::Entries { count, first }) =
            container.container(self.scope(), MOST_ITEMS).map(|c| c.content)
        else {
            bail!("a value of type {} cannot be indexed", container.ty);
        };
        let wanted = self.object(index).and_then(|wanted| self.followed(wanted))?;
        let walked = first.len() as u64;
        for (key, value) in first {
            let (key, scope) = (self.followed(key)?, self.scope());
            let as_text = text::compare(Binary::Equal, &key, &wanted, scope)?;
            let is_equal = as_text
                .map_or_else(|| compute::compare(Binary::Equal, &key, &wanted, scope), Ok)?;
            if is_equal {
                return Ok(value);
            }
        }
        if walked < count {
            bail!("the key is not among the first {walked} of the map's {count} entries");
        }
        bail!(NotFound, "the map has no such key")
    }

    /// A subscript or a range for each dimension: `m[i, j]`, `m(i, j)` or `a(1:3, j)`.
    pub(in crate::expr) fn section(&mut self, whole: Value, subscripts: &[Node]) -> Result<Value> {
        if let Some((absence, true)) = whole.absence().filter(|_| !self.is_dry) {
            bail!("the array is {absence}");
        }
        let (mut ty, mut offset, mut kept) = (whole.ty.clone(), 0_i64, Vec::new());
        let is_fortran = self.scope().rules().has(Feature::CallSubscripts);
        let rank = match is_fortran {
            true => conversions::dimensions(&whole.ty).len(),
            false => std::iter::successors(ty.as_array(), |it| it.element.as_array()).count(),
        };
        let wrong_rank = || error!("{} needs {rank} subscripts", whole.ty);
        if subscripts.len() > rank || is_fortran && subscripts.len() < rank {
            return Err(wrong_rank());
        }
        let mut outermost_first: Vec<_> = subscripts.iter().collect();
        if is_fortran {
            outermost_first.reverse();
        }
        for subscript in outermost_first {
            let Kind::Array(array) = ty.kind().clone() else { return Err(wrong_rank()) };
            if array.stride == 0 && array.count.is_none() && !self.is_dry {
                bail!(Unavailable, "the array's shape is optimised out");
            }
            offset = offset.wrapping_add(match self.range_in(&array, subscript)? {
                Some((start, count, stride)) => {
                    kept.push((count, stride));
                    start
                }
                None => {
                    let index = self.integer_of(subscript)?;
                    self.position_in(&array, index)?.wrapping_mul(array.stride)
                }
            });
            ty = array.element;
        }
        let ty = kept.into_iter().rev().fold(ty, |element, (count, stride)| {
            Type::array(Array {
                element,
                count: Some(count),
                first_index: is_fortran.into(),
                stride,
            })
        });
        let is_slice =
            !is_fortran && subscripts.iter().any(|it| matches!(it.kind, Syntax::Range { .. }));
        let ty = if is_slice { ty.as_slice() } else { ty };
        whole.part(offset, ty).resolved(self.scope())
    }

    /// An array, a vector or what a pointer points to, as something to index.
    fn as_array(&mut self, whole: Value) -> Result<(Value, Array)> {
        match (whole.ty.kind(), whole.ty.lanes()) {
            (Kind::Array(array), _) => Ok((whole.clone(), array.clone())),
            (_, Some((lane, count))) => Ok((whole.clone(), Array::of(lane, Some(count)))),
            (Kind::Pointer(_), _) => {
                let first = self.dereference(whole)?;
                let array = Array::of(&first.ty, None);
                Ok((first, array))
            }
            _ => bail!("a value of type {} cannot be indexed", whole.ty),
        }
    }

    fn position_in(&self, array: &Array, index: i64) -> Result<i64> {
        let position = index.wrapping_sub(array.first_index);
        match array.count.filter(|&count| position as u64 >= count && !self.is_dry) {
            Some(count) => Err(out_of_bounds(index, array, count)),
            None => Ok(position),
        }
    }

    /// The offset, number and stride of the elements that `index` names, if it is a range.
    fn range_in(&mut self, array: &Array, index: &Node) -> Result<Option<(i64, u64, i64)>> {
        let Syntax::Range { first, end, is_inclusive, step } = &index.kind else { return Ok(None) };
        let first = first.as_ref().map_or(Ok(array.first_index), |node| self.integer_of(node))?;
        let end = end.as_ref().map(|node| self.integer_of(node)).transpose()?;
        let step = step.as_ref().map_or(Ok(1), |node| self.integer_of(node))?;
        let limit = array.count.map(|count| array.first_index.saturating_add(count as i64));
        let end = end.map(|end| end.saturating_add((*is_inclusive).into())).or(limit);
        let end = end.ok_or_else(|| {
            error!(Unavailable, "the length is not known, so the range needs an end")
        })?;
        // The first index that the range does not reach.
        let end = if step < 0 { end.saturating_sub(2) } else { end };
        if step == 0 {
            bail!("the step of a range cannot be 0");
        }
        if end != first && (end < first) != (step < 0) {
            bail!("the range ends before it starts");
        }
        let length = end.abs_diff(first).div_ceil(step.unsigned_abs());
        let last = first.wrapping_add((length as i64).wrapping_sub(1).wrapping_mul(step));
        let (lowest, highest) = if step < 0 { (last, first) } else { (first, last) };
        let is_below = lowest < array.first_index;
        if let Some(count) = array.count.filter(|_| is_below || Some(highest) >= limit) {
            return Err(out_of_bounds(if is_below { lowest } else { highest }, array, count));
        }
        let offset = first.wrapping_sub(array.first_index).wrapping_mul(array.stride);
        Ok(Some((offset, length, array.stride.wrapping_mul(step))))
    }
}

/// The member `name` of a const object, without that `const`, if it must be `mutable`. The debug
/// information does not say so, but only such a member or a destructor makes a constant writable.
fn mutable_member(whole: &Value, name: &str, scope: Scope) -> Option<Result<Value>> {
    let record = whole.ty.record().filter(|_| whole.ty.is_const())?;
    let mut fields = record.stored_fields().filter(|field| !field.ty().is_const());
    let field = fields.next().filter(|it| it.is_named(name) && fields.next().is_none())?;
    let (address, modules) = (whole.address()?, scope.modules());
    let symbol = modules
        .symbol_at(address)
        .filter(|it| it.address == address && it.size == whole.ty.size())?;
    let is_constant = scope.global(&symbol.name())?.is_ok_and(|it| it.ty.is_const());
    let is_writable = modules.at(address)?.section_at(address)?.0 == ".data";
    (is_constant && is_writable && !whole.ty.is_passed_by_reference())
        .then(|| whole.field(field, scope))
}

/// A library's container that is optimised out cannot be recognised as one.
pub(in crate::expr) fn refuse_lost_container(value: &Value) -> Result<()> {
    match value.absence().filter(|_| value.ty.as_vector().is_none()) {
        Some((absence, _)) if value.ty.is_of_library() => {
            bail!("the value is {absence}")
        }
        _ => Ok(()),
    }
}

/// The members that can be named in a record, or through a pointer to one.
pub(in crate::expr) fn member_names(ty: &Type, scope: Scope) -> Vec<String> {
    let (mut names, mut waiting) = (Vec::new(), vec![ty.clone()]);
    for _ in 0..DEEPEST_TYPE {
        let Some(ty) = waiting.pop().map(|ty| scope.completed(&ty)) else { break };
        if let Kind::Pointer(target) | Kind::Reference(target) = ty.kind() {
            waiting.push(target.clone());
        }
        for field in ty
            .record()
            .into_iter()
            .flat_map(|record| record.fields())
            .filter(|field| !field.is_virtual_table())
        {
            if field.name.is_empty() {
                waiting.push(field.ty())
            } else {
                names.push(field.name.to_string())
            }
        }
    }
    names
}

pub(super) fn no_member(ty: &Type, name: &str, scope: Scope) -> String {
    let similar = suggestion(name, member_names(ty, scope));
    format!("a value of type {ty} has no member \"{name}\"{similar}")
}

fn no_lane(index: i64, count: u64) -> Error {
    error!("no lane {index}: there are {count}, numbered from 0")
}

fn out_of_bounds(index: i64, array: &Array, count: u64) -> Error {
    let last = i128::from(array.first_index) + i128::from(count) - 1;
    match count {
        0 => error!("index {index} is out of bounds: there are no elements"),
        _ => error!("index {index} is out of bounds: they are {} to {last}", array.first_index),
    }
}
