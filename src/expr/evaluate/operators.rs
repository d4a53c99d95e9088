//! Operators: finding their operands, and handling those that the checker does not see, such as
//! strings, classes and complex numbers.

use super::{complex, compute, lanes, parts, text};
use crate::error::{bail, error};
use crate::expr::Evaluator;
use crate::expr::check::conversions;
use crate::expr::check::literals::{borrowed, is_unsuffixed, typed_like};
use crate::expr::syntax::{Node, Syntax};
use crate::lang::Feature;
use crate::lang::operator::{Binary, Unary};
use crate::types::{DEEPEST_TYPE, Kind, Type};
use crate::value::{Content, Place, Value};
use crate::{Address, Result};

impl Evaluator<'_> {
    pub(in crate::expr) fn unary(&mut self, operator: Unary, operand: &Node) -> Result<Value> {
        if operator == Unary::SizeOf {
            let ty = match &operand.kind {
                Syntax::Type(_) | Syntax::TypeOf { .. } => {
                    let ty = self.type_of_node(operand)?;
                    self.scope().completed(if let Kind::Reference(target) = ty.kind() {
                        target
                    } else {
                        &ty
                    })
                }
                _ => self.dry(|evaluator| evaluator.object(operand))?.ty,
            };
            return conversions::size_of(&ty);
        }
        let value = self.object(operand)?;
        if let Some(result) = self.overloaded_unary(operator, &value)? {
            return Ok(result);
        }
        match (operator, &value.place) {
            // Rust's `&a[1..3]` is how it writes the slice.
            (Unary::AddressOf, _)
                if value.ty.is_slice() && self.scope().rules().has(Feature::Borrows) =>
            {
                Ok(value)
            }
            (Unary::AddressOf, Place::Memory(address)) => Ok(Value::pointer(&value.ty, *address)),
            (Unary::AddressOf, _) if self.is_dry => Ok(Value::pointer(&value.ty, Address(1))),
            (Unary::AddressOf, Place::Register { register, .. }) => {
                bail!("the value has no address: it is in {register}")
            }
            (Unary::AddressOf, _) => match value.absence() {
                Some((absence, _)) => bail!("the value has no address: it is {absence}"),
                None => bail!("the value has no address: it is not in memory"),
            },
            (Unary::Dereference, _)
                if value.ty.is_slice() && !self.scope().rules().has(Feature::Borrows) =>
            {
                bail!("a slice is not a pointer; index it for one element")
            }
            (Unary::Dereference, _) if value.ty.is_slice() => Ok(value),
            (Unary::Dereference, _) => self.dereference(value),
            (Unary::Not, _)
                if value.ty.record().is_some()
                    && value.ty.as_vector().is_none()
                    && value.as_mask().is_none() =>
            {
                self.truth(value).map(|truth| self.truth_value(!truth))
            }
            _ => {
                let value = self.spread(value).and_then(|value| self.operand(value))?;
                match operator {
                    Unary::Not if value.ty.record().is_some() => {
                        self.truth(value).map(|truth| self.truth_value(!truth))
                    }
                    _ if operator != Unary::Not && complex::is_complex(&value) => {
                        complex::unary(operator, &value, self.scope())
                    }
                    _ => compute::unary(operator, &value, self.scope()),
                }
            }
        }
    }

    pub(in crate::expr) fn dereference(&mut self, value: Value) -> Result<Value> {
        match (value.container(self.scope(), 0).map(|container| container.content), value.ty.kind())
        {
            (Some(Content::Pointer(pointer)), _) => self.follow(pointer),
            (Some(Content::Optional(inner)), _) => {
                inner.ok_or_else(|| error!("the optional is empty"))
            }
            (Some(Content::Elements(array) | Content::Text(array)), _)
                if value.ty.rules().has(Feature::AutoDeref) =>
            {
                Ok(array)
            }
            (_, Kind::Pointer(target)) if matches!(target.kind(), Kind::Void) => {
                bail!("a void pointer cannot be followed; cast it first, as in *(int *) p")
            }
            (_, Kind::Pointer(_)) => self.follow(value),
            (_, Kind::Array(array)) => value.element(array, 0, self.scope()),
            (_, Kind::Function(_)) => Ok(value),
            (_, Kind::Integer { .. }) => {
                conversions::refuse_member_pointer(&value.ty)?;
                Ok(Value::in_memory(Type::int(), Address(self.number(value)?.integer() as u64)))
            }
            _ => {
                parts::refuse_lost_container(&value)?;
                let result = self.overloaded("*", &[&value])?;
                self.referent(
                    result
                        .ok_or_else(|| error!("a value of type {} is not a pointer", value.ty))?,
                )
            }
        }
    }

    pub(in crate::expr) fn binary(
        &mut self,
        operator: Binary,
        left: &Node,
        right: &Node,
    ) -> Result<Value> {
        if let (Binary::Repeat, Syntax::Name(name), Syntax::Name(word)) =
            (operator, &left.kind, &right.kind)
            && word == "entry"
            && let Some(value) = self.scope().parameter_at_entry(name)
        {
            self.uses_frame = true;
            return Ok(value);
        }
        if operator.keeps_type() || operator.is_comparison() {
            let may_infer =
                [left, right].iter().any(|it| is_unsuffixed(it) || borrowed(it).is_some());
            let (left, right) = match may_infer && self.scope().rules().has(Feature::Borrows) {
                true => self.inferred_operands(operator, left, right)?,
                false => (self.object(left)?, self.object(right)?),
            };
            return self.apply(operator, left, right);
        }
        let left = self.object(left)?;
        match operator {
            Binary::Comma => self.value(right),
            Binary::Repeat => {
                let address = left
                    .address()
                    .ok_or_else(|| error!("only values in memory can be extended with @"))?;
                let count = u64::try_from(self.integer_of(right)?).ok().filter(|&count| count > 0);
                let count = count.ok_or_else(|| error!("the count after @ must be positive"))?;
                // A loop could feed the result back in, and make a type of any depth.
                if conversions::dimensions(&left.ty).len() >= DEEPEST_TYPE {
                    bail!("an array has at most {DEEPEST_TYPE} dimensions");
                }
                Ok(Value::in_memory(left.ty.array_of(count).as_slice(), address))
            }
            _ => self.logical(operator, left, right),
        }
    }

    /// Both operands, where an unsuffixed number or a borrow depends on the other's type.
    fn inferred_operands(
        &mut self,
        operator: Binary,
        left: &Node,
        right: &Node,
    ) -> Result<(Value, Value)> {
        if operator.is_shift() {
            return Ok((self.object(left)?, self.object(right)?));
        }
        if let Some((left, right)) =
            borrowed(left).zip(borrowed(right)).filter(|_| operator.is_comparison())
        {
            return self.inferred_operands(operator, left, right);
        }
        let is_swapped = is_unsuffixed(left) || borrowed(left).is_some();
        let (first, second) = if is_swapped { (right, left) } else { (left, right) };
        let first = self.object(first)?;
        let second = borrowed(second).filter(|_| first.ty.is_rust_reference()).unwrap_or(second);
        let second = self.object_beside(&first, second)?;
        Ok(if is_swapped { (second, first) } else { (first, second) })
    }

    /// The value of `node`, whose unsuffixed literals take the type of `other`.
    pub(in crate::expr) fn object_beside(&mut self, other: &Value, node: &Node) -> Result<Value> {
        if !is_unsuffixed(node) {
            return self.object(node);
        }
        let ty = self.followed(other.clone())?.ty;
        let element = conversions::decay_target(&ty).or_else(|| Some(ty.lanes()?.0.clone()));
        let ty = element.filter(|_| ty.is_slice()).unwrap_or(ty);
        let typed = typed_like(node, &ty, self.scope())?;
        self.object(&typed)
    }

    /// An arithmetic operator or a comparison, on operands of any kind.
    fn apply(&mut self, operator: Binary, left: Value, right: Value) -> Result<Value> {
        if operator.is_comparison() && conversions::are_addresses(&left.ty, &right.ty) {
            let (left, right) = (self.operand(left)?, self.operand(right)?);
            return self.combine(operator, &left, &right);
        }
        let (left, right) = (self.followed(left)?, self.followed(right)?);
        if let Some(truth) = text::compare(operator, &left, &right, self.scope())? {
            return Ok(self.truth_value(truth));
        }
        // Rust's `==` says whether all elements are equal, and a mask is true if any is.
        let is_rust_equality = matches!(operator, Binary::Equal | Binary::NotEqual)
            && [&left, &right].iter().all(|it| matches!(it.ty.kind(), Kind::Array(_)))
            && self.scope().rules().has(Feature::Borrows);
        if is_rust_equality && !self.is_reducing {
            bail!("an array of Rust is not a pointer; to compare elements, use all(a == b)");
        }
        let (left, right) = self.spread_both(left, right)?;
        let is_whole = |ty: &Type| {
            matches!(ty.kind(), Kind::Array(_))
                && ![Feature::DecayingArrays, Feature::WholeArrays]
                    .iter()
                    .any(|&it| ty.rules().has(it))
        };
        if is_whole(&left.ty) || is_whole(&right.ty) {
            bail!("an array of Rust is not a pointer; to compare elements, use all(a == b)");
        }
        let [left, right] = [left, right].map(|it| self.plain_pointer(it));
        if let Some(result) = self.overloaded_binary(operator, &left, &right)? {
            return Ok(result);
        }
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        self.combine(operator, &left, &right)
    }

    /// The pointer in a smart pointer or an iterator, or else the value itself.
    fn plain_pointer(&self, value: Value) -> Value {
        match value.container(self.scope(), 0).map(|container| container.content) {
            Some(Content::Pointer(pointer)) if value.ty.rules().has(Feature::Classes) => pointer,
            _ => value,
        }
    }

    fn logical(&mut self, operator: Binary, left: Value, right: &Node) -> Result<Value> {
        let decides = operator == Binary::LogicalOr;
        let left = self.truths(left.as_mask().unwrap_or(left))?;
        // Two masks combine lane by lane, so a mask on the left decides nothing alone.
        if !conversions::is_mask(&left.ty) && self.truth(left.clone())? == decides && !self.is_dry {
            return Ok(self.truth_value(decides));
        }
        let right = self.object(right)?;
        let right = self.truths(right.as_mask().unwrap_or(right))?;
        match [&left, &right].map(|it| conversions::is_mask(&it.ty)) {
            _ if !conversions::are_combined_by_lane(&left.ty, &right.ty) => {
                let is_decided = conversions::is_mask(&left.ty) && self.truth(left)? == decides;
                let truth = if is_decided { decides } else { self.truth(right)? };
                Ok(self.truth_value(truth))
            }
            [true, true] => {
                let (left, right) = (self.operand(left)?, self.operand(right)?);
                self.combine(if decides { Binary::Or } else { Binary::And }, &left, &right)
            }
            // A scalar decides all lanes, or none.
            [false, true] => self.operand(right),
            [true, false] if self.truth(right.clone())? != decides => self.operand(left),
            [_, false] => self.truth(right).map(|truth| self.truth_value(truth)),
        }
    }

    pub(in crate::expr) fn combine(
        &mut self,
        operator: Binary,
        left: &Value,
        right: &Value,
    ) -> Result<Value> {
        let scope = self.scope();
        let is_complex = (complex::is_complex(left) || complex::is_complex(right))
            && !lanes::is_vector(left)
            && !lanes::is_vector(right);
        match operator {
            _ if !is_complex => compute::binary(operator, left, right, scope),
            Binary::Equal | Binary::NotEqual => Ok(self.truth_value(
                complex::are_equal(left, right, scope)? == (operator == Binary::Equal),
            )),
            _ => complex::arithmetic(operator, left, right, scope),
        }
    }

    pub(in crate::expr) fn conditional(
        &mut self,
        condition: &Node,
        chosen: &Node,
        otherwise: &Node,
    ) -> Result<Value> {
        let condition = self.spread_operand(condition)?;
        let is_mask = conversions::is_mask(&condition.ty) || lanes::is_vector(&condition);
        // Each branch is evaluated once: twice would repeat its effects, and double at each level.
        let (value, other) = if is_mask {
            let (a, b) = (self.spread_operand(chosen)?, self.spread_operand(otherwise)?);
            if let Some(blended) = lanes::blend(&condition, &a, &b, self.scope())? {
                return Ok(blended);
            }
            if self.truth(condition)? { (a, Ok(b)) } else { (b, Ok(a)) }
        } else {
            let (taken, other) =
                if self.truth(condition)? { (chosen, otherwise) } else { (otherwise, chosen) };
            (self.value(taken)?, self.dry(|evaluator| evaluator.operand_of(other)))
        };
        // Numbers convert to the type common to both branches.
        let Some(other) = other.ok().filter(|other| other.ty.is_numeric() && value.ty.is_numeric())
        else {
            return Ok(value);
        };
        let value = self.operand(value)?;
        Ok(value.number(self.scope())?.to_value(&conversions::common_type(&value.ty, &other.ty)?))
    }
}
