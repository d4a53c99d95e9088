//! The functions that lanedb computes itself, so that they need no running program.

use super::syntax::{Binary, Node};
use super::{Evaluator, complex, lanes, parts, text};
use crate::Result;
use crate::error::{bail, error};
use crate::symbols::Language;
use crate::types::Type;
use crate::value::{Absence, Content, Value};

impl Evaluator<'_> {
    /// `name(arguments)`, if lanedb has such a function.
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Node]) -> Result<Option<Value>> {
        let is_fortran = self.scope().language() == Language::Fortran;
        let long = |number: i128| Value::integer(Type::long(), number);
        Ok(Some(match (&*self.scope().canonical(name), arguments) {
            ("any", [mask]) => {
                let mask = self.reduced(mask)?;
                self.truth(mask).map(|truth| self.truth_value(truth))?
            }
            ("all", [mask]) => {
                let mask = self.reduced(mask).and_then(|mask| self.operand(mask))?;
                let lanes = lanes::true_lanes(&mask, self.scope())?;
                let is_any = self.truth(mask)?;
                let truth = lanes.map_or(is_any, |lanes| !lanes.contains(&false));
                self.truth_value(truth)
            }
            (test @ ("isnan" | "isinf"), [numbers]) => {
                let numbers = self.reduced(numbers)?;
                lanes::classify(test, &self.operand(numbers)?, self.scope())?
            }
            ("$_streq", [a, b]) => {
                let (a, b) = (self.object(a)?, self.object(b)?);
                self.truth_value(text::bytes(&a, self.scope())? == text::bytes(&b, self.scope())?)
            }
            ("$_strlen", [string]) => {
                long(text::bytes(&self.object(string)?, self.scope())?.len() as i128)
            }
            ("$_power", [base, exponent]) => self.power(base, exponent)?,
            ("mod", [a, b]) if is_fortran => {
                let (a, b) = (self.reduced(a)?, self.reduced(b)?);
                let (a, b) = (self.operand(a)?, self.operand(b)?);
                self.combine(Binary::Remainder, &a, &b)?
            }
            ("$_creal", [number]) => complex::parts(&self.object(number)?).0,
            ("$_cimag", [number]) => complex::parts(&self.object(number)?).1,
            ("allocated" | "associated", [array]) if is_fortran => {
                let absence = self.value(array)?.absence().map(|absence| absence.0);
                if absence == Some(Absence::OptimisedOut) {
                    bail!("the value is {}", Absence::OptimisedOut);
                }
                self.truth_value(absence.is_none())
            }
            (inquiry @ ("size" | "shape" | "lbound" | "ubound"), [array, dimension @ ..])
                if is_fortran =>
            {
                self.bounds(inquiry, array, dimension.first())?
            }
            _ => return Ok(None),
        }))
    }

    fn bounds(&mut self, inquiry: &str, array: &Node, dimension: Option<&Node>) -> Result<Value> {
        let array = self.value(array)?;
        if let Some((absence, _)) = array.absence() {
            bail!("the array is {absence}");
        }
        let answer = |dimension: crate::types::Array| {
            let count = || {
                dimension
                    .count
                    .map(i128::from)
                    .ok_or_else(|| error!("the array's size is not known"))
            };
            Ok(match inquiry {
                "lbound" => dimension.first_index.into(),
                "ubound" => i128::from(dimension.first_index) + count()? - 1,
                _ => count()?,
            })
        };
        let all: Vec<i128> =
            parts::dimensions(&array.ty).into_iter().map(answer).collect::<Result<_>>()?;
        let long = |number: i128| Value::integer(Type::long(), number);
        match dimension.map(|node| self.integer_of(node)).transpose()? {
            _ if all.is_empty() => bail!("{inquiry} needs an array"),
            Some(number) => all
                .get((number as usize).wrapping_sub(1))
                .copied()
                .map(long)
                .ok_or_else(|| error!("the array has no dimension {number}")),
            None if inquiry == "size" => Ok(long(all.into_iter().fold(1, i128::saturating_mul))),
            None => {
                let values: Vec<_> = all.into_iter().map(long).collect();
                Ok(lanes::join(&Type::long(), &values, self.scope())?
                    .part(0, Type::long().array_of(values.len() as u64)))
            }
        }
    }

    /// A container's method without arguments, which the program has usually inlined away.
    pub(super) fn builtin_method(&mut self, object: &Value, name: &str) -> Result<Option<Value>> {
        let array = self.indexable(object.clone())?;
        let container = object.container(self.scope(), 0);
        let length = parts::dimensions(&array.ty)
            .pop()
            .and_then(|outer| outer.count)
            .or_else(|| container.as_ref()?.length());
        Ok(match (name, container.map(|container| container.content)) {
            ("size" | "len" | "length", _) => {
                length.map(|length| Value::integer(Type::integer(8, false), length.into()))
            }
            ("empty" | "is_empty", _) => length.map(|length| self.truth_value(length == 0)),
            (
                "data" | "c_str" | "as_ptr",
                Some(Content::Elements(array) | Content::Text(array)),
            ) => Some(self.operand(array)?),
            ("get", Some(Content::Pointer(pointer))) => Some(pointer),
            ("has_value", Some(Content::Optional(inner))) => {
                Some(self.truth_value(inner.is_some()))
            }
            ("value", Some(Content::Optional(_))) => Some(self.dereference(object.clone())?),
            _ => None,
        })
    }
}
