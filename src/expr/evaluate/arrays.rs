//! Rows of values as operands: slices, and whole arrays in Fortran and within `any`, `all`, `isnan`
//! and `isinf`.

use super::lanes;
use crate::Result;
use crate::error::{bail, error};
use crate::expr::Evaluator;
use crate::expr::check::conversions;
use crate::expr::syntax::Node;
use crate::lang::Feature;
use crate::lang::operator::Binary;
use crate::types::{Array, Kind, Type};
use crate::value::{Scope, Value};

const MOST_ELEMENTS: u64 = 1 << 20;

impl Evaluator<'_> {
    /// The operand of a reduction such as `any`, in which operators work on each element.
    pub(in crate::expr) fn reduced(&mut self, node: &Node) -> Result<Value> {
        let outer = std::mem::replace(&mut self.is_reducing, true);
        let value = self.object(node).and_then(|value| self.spread(value));
        self.is_reducing = outer;
        value
    }

    /// An array or a container of numbers as a vector, if operators work on its elements here.
    pub(in crate::expr) fn spread(&mut self, value: Value) -> Result<Value> {
        let value = self.followed(value)?;
        match self.is_reducing || value.ty.is_slice() || value.ty.rules().has(Feature::WholeArrays)
        {
            true => self.elements_as_lanes(value),
            false => Ok(value),
        }
    }

    pub(in crate::expr) fn spread_operand(&mut self, node: &Node) -> Result<Value> {
        let value = self.object(node).and_then(|value| self.spread(value))?;
        self.operand(value)
    }

    /// Both operands of an operator. Beside a slice, a whole array stands for its elements too.
    pub(in crate::expr) fn spread_both(&mut self, a: Value, b: Value) -> Result<(Value, Value)> {
        if a.ty.is_slice() || b.ty.is_slice() {
            return Ok((self.elements_as_lanes(a)?, self.elements_as_lanes(b)?));
        }
        Ok((self.spread(a)?, self.spread(b)?))
    }

    fn elements_as_lanes(&mut self, value: Value) -> Result<Value> {
        let is_slice = value.ty.is_slice();
        if is_slice && !matches!(value.ty.kind(), Kind::Array(_)) {
            return Ok(value);
        }
        let array = self.indexable(value.clone())?;
        let (mut element, mut count) = (&array.ty, Some(1_u64));
        while let Kind::Array(dimension) = element.kind() {
            count = count.zip(dimension.count).map(|(a, b)| a.saturating_mul(b));
            element = &dimension.element;
        }
        let is_text = element.is_character() && value.ty.rules().has(Feature::WholeArrays);
        let is_number =
            (element.is_numeric() || element.pointee().is_some()) && (is_slice || !is_text);
        // As a pointer, such an array would give a number that means nothing.
        if !is_number && value.ty.as_array().is_some() && !value.ty.is_padded_string() {
            bail!(
                Unsupported,
                "operators work on each element of a {}, which is not a number",
                array.ty
            );
        }
        if !is_number || array.ty.as_array().is_none() {
            return Ok(value);
        }
        let marked = |row: Value| row.part(0, row.ty.as_slice());
        if self.is_dry {
            // Any values serve to find a type, and 1 can be divided by.
            let count = count.filter(|&it| it <= MOST_ELEMENTS).unwrap_or(1);
            let one = Value::integer(element.clone(), 1);
            let ones = std::iter::repeat_n(one, count as usize);
            return lanes::join(element, ones, self.scope()).map(marked);
        }
        if let Some((absence, _)) = array.absence() {
            bail!("the array is {absence}");
        }
        let count = count
            .ok_or_else(|| error!(Unavailable, "the array's length is not known; take a range"))?;
        if count > MOST_ELEMENTS {
            bail!("{count} elements are past the limit of {MOST_ELEMENTS}; take a range");
        }
        let mut bytes = Vec::new();
        if count > 0 {
            self.collect_elements(&array, &mut bytes)?;
        }
        let vector = Value::new(element.vector_of(bytes.len() as u64), bytes);
        Ok(marked(match element.kind() {
            Kind::Bool => {
                lanes::mask_of(lanes::true_lanes(&vector, self.scope())?.unwrap_or_default())
            }
            _ => vector,
        }))
    }

    /// A slice or a vector as the mask of its true elements. Anything else stays as it is.
    pub(in crate::expr) fn truths(&mut self, value: Value) -> Result<Value> {
        let value = self.spread(value)?;
        let value = value.as_vector(self.scope()).unwrap_or(value);
        match lanes::is_vector(&value) && !conversions::is_mask(&value.ty) {
            true => self.combine(Binary::NotEqual, &value, &Value::integer(Type::int(), 0)),
            false => Ok(value),
        }
    }

    /// Each element of a slice, converted to `ty`.
    pub(in crate::expr) fn each_as(&mut self, slice: Value, ty: &Type) -> Result<Value> {
        let row = self.operand(slice)?;
        let converted = lanes::join(ty, lanes::split(&row, self.scope())?, self.scope())?;
        Ok(converted.part(0, converted.ty.as_slice()))
    }

    /// What assigning `value` to a slice of `count` elements stores: a scalar is repeated.
    pub(in crate::expr) fn filling(
        &mut self,
        value: Value,
        element: &Type,
        count: u64,
    ) -> Result<Value> {
        let row = self.elements_as_lanes(value).and_then(|row| self.operand(row))?;
        let values = match lanes::is_vector(&row) || conversions::is_mask(&row.ty) {
            true => lanes::split(&row, self.scope())?,
            false if count <= MOST_ELEMENTS => vec![row; count as usize],
            false => bail!("{count} elements are past the limit of {MOST_ELEMENTS}"),
        };
        if values.len() as u64 != count && !self.is_dry {
            bail!("the slice has {count} elements, and there are {} values", values.len());
        }
        lanes::join(element, values, self.scope())
    }

    fn collect_elements(&mut self, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        match value.ty.kind() {
            Kind::Array(array) if !value.ty.is_contiguous() => (0..array.count.unwrap_or(0) as i64)
                .try_for_each(|position| {
                    let offset = position.wrapping_mul(array.stride);
                    self.collect_elements(&value.part(offset, array.element.clone()), bytes)
                }),
            _ => {
                self.note_input(value);
                bytes.extend(value.bytes(self.scope())?.iter());
                Ok(())
            }
        }
    }

    /// Fortran's `base ** exponent`, for a whole exponent.
    pub(in crate::expr) fn power(&mut self, base: &Node, exponent: &Node) -> Result<Value> {
        let (base, exponent) = (self.spread_operand(base)?, self.operand_of(exponent)?);
        if exponent.ty.integer_signedness().is_none() {
            bail!("the exponent must be an integer, not {}", exponent.ty);
        }
        let exponent = exponent.number(self.scope())?.integer();
        let (one, times) = (Value::integer(Type::int(), 1), exponent.unsigned_abs());
        let mut result = one.clone();
        for bit in (0..u128::BITS - times.leading_zeros()).rev() {
            result = self.combine(Binary::Multiply, &result, &result)?;
            if times >> bit & 1 == 1 {
                result = self.combine(Binary::Multiply, &result, &base)?;
            }
        }
        if exponent < 0 { self.combine(Binary::Divide, &one, &result) } else { Ok(result) }
    }
}

/// Fortran's `array%name`: that member of each element.
pub(in crate::expr) fn member_of_each(whole: &Value, name: &str, scope: Scope) -> Option<Value> {
    let Kind::Array(array) = whole.ty.kind() else { return None };
    let is_text = |ty: &Type| matches!(ty.kind(), Kind::Array(it) if it.element.is_character());
    let first = whole.part(0, array.element.clone());
    let inner = match first.member(name, scope) {
        Some(member) => member.ok().filter(|it| it.ty.is_scalar() || is_text(&it.ty))?,
        None => member_of_each(&first, name, scope)?,
    };
    let ty = Type::array(Array { element: inner.ty.clone(), first_index: 1, ..array.clone() });
    Some(Value::in_memory(ty, inner.address()?))
}
