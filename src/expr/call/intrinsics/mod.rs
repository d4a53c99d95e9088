//! Fortran's intrinsic functions, and `abs` for the vectors of any language.

mod inquiry;
mod numeric;

use rustc_apfloat::Float;

use crate::Result;
use crate::error::{bail, error};
use crate::expr::Evaluator;
use crate::expr::check::conversions;
use crate::expr::evaluate::{complex, compute, lanes};
use crate::expr::syntax::Node;
use crate::lang::Feature;
use crate::lang::operator::Binary;
use crate::types::Type;
use crate::value::{Absence, Number, Scope, Value};

/// The intrinsics, and the arguments with which they are computed.
const FORMS: &[(&[&str], &str)] = &[
    (&["abs"], "a"),
    (&["mod"], "a, p"),
    (&["min", "max"], "a1, a2, …"),
    (&["minval", "maxval", "sum", "shape", "allocated"], "array"),
    (&["count", "any", "all"], "mask"),
    (&["associated"], "pointer"),
    (&["size", "lbound", "ubound"], "array [, dim]"),
];

impl Evaluator<'_> {
    /// `None` for a name that is no intrinsic, or that the program uses for something of its own.
    pub(in crate::expr) fn intrinsic(
        &mut self,
        name: &str,
        arguments: &[Node],
    ) -> Result<Option<Value>> {
        if self.scope().is_variable_nearby(name) {
            return Ok(None);
        }
        let is_inquiry = inquiry::NAMES.contains(&name);
        if is_inquiry || numeric::NAMES.contains(&name) {
            // Programs often have a `range` or a `dim` of their own.
            let own = self.scope().global(name).and_then(Result::ok);
            return match own.is_some_and(|it| it.ty.rules().has(Feature::Intrinsics)) {
                true => Ok(None),
                false if is_inquiry => self.inquire(name, arguments).map(Some),
                false => self.numeric_intrinsic(name, arguments).map(Some),
            };
        }
        Ok(Some(match (name, arguments) {
            ("abs", [numbers]) => magnitude(&self.numbers(numbers)?, self.scope())?,
            ("mod", [a, b]) => {
                let (a, b) = (self.numbers(a)?, self.numbers(b)?);
                self.combine(Binary::Remainder, &a, &b)?
            }
            ("min" | "max", [_, _, ..]) => {
                let all = arguments.iter().map(|node| self.numbers(node));
                extreme(name, all.collect::<Result<_>>()?, self.scope())?
            }
            ("minval" | "maxval", [array]) => extreme(name, self.elements(array)?, self.scope())?,
            ("sum", [array]) => {
                let elements = self.elements(array)?;
                let add = |sum, next| compute::binary(Binary::Add, &sum, next, self.scope());
                elements.iter().try_fold(Value::integer(Type::int(), 0), add)?
            }
            ("count", [mask]) => {
                let truths = lanes::true_lanes(&self.numbers(mask)?, self.scope())?;
                let truths = truths.ok_or_else(|| error!("count needs an array"))?;
                Value::integer(Type::long(), truths.into_iter().map(i128::from).sum())
            }
            ("allocated" | "associated", [array]) => {
                let value = self.value(array)?;
                let value = value.class_data(self.scope()).transpose()?.unwrap_or(value);
                let is_there = match value.absence() {
                    Some((Absence::NotAllocated | Absence::NotAssociated, _)) => false,
                    Some((absence, _)) => bail!("the value is {absence}"),
                    None => value.ty.pointee().is_none() || !self.number(value)?.is_zero(),
                };
                self.truth_value(is_there)
            }
            ("size" | "shape" | "lbound" | "ubound", [array, dimension @ ..])
                if dimension.len() < 2 && (name != "shape" || dimension.is_empty()) =>
            {
                self.bounds(name, array, dimension.first())?
            }
            _ => match FORMS.iter().find(|(names, _)| names.contains(&name)) {
                Some((_, arguments)) => bail!("lanedb computes only {name}({arguments})"),
                None => return Ok(None),
            },
        }))
    }

    /// `None` for a scalar that is for the program's own `abs` or `fabs`. C++'s overloads are mostly
    /// inlined away, and C's `abs` would cut the number to an `int`.
    pub(in crate::expr) fn magnitudes(&mut self, node: &Node) -> Result<Option<Value>> {
        let numbers = |this: &mut Self| this.spread_operand(node);
        let has_overloads = self.scope().rules().has(Feature::Classes);
        let is_wide = |ty: &Type| ty.float_format().is_some() || ty.is_numeric() && ty.size() > 4;
        let is_own = |value: Value| lanes::is_vector(&value) || has_overloads && is_wide(&value.ty);
        if !self.dry(numbers).is_ok_and(is_own) {
            return Ok(None);
        }
        magnitude(&numbers(self)?, self.scope()).map(Some)
    }

    pub(in crate::expr) fn numbers(&mut self, node: &Node) -> Result<Value> {
        let value = self.reduced(node)?;
        self.operand(value)
    }

    fn elements(&mut self, node: &Node) -> Result<Vec<Value>> {
        let array = self.numbers(node)?;
        if !lanes::is_vector(&array) {
            bail!("an array of numbers is needed, not {}", array.ty);
        }
        lanes::split(&array, self.scope())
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
                    .ok_or_else(|| error!(Unavailable, "the array's size is not known"))
            };
            Ok(match inquiry {
                "lbound" | "ubound" if dimension.count == Some(0) => (inquiry == "lbound").into(),
                "lbound" => dimension.first_index.into(),
                "ubound" => i128::from(dimension.first_index) + count()? - 1,
                _ => count()?,
            })
        };
        let all: Vec<i128> =
            conversions::dimensions(&array.ty).into_iter().map(answer).collect::<Result<_>>()?;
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
}

fn magnitude(value: &Value, scope: Scope) -> Result<Value> {
    if complex::is_complex(value) {
        return complex::magnitude(value, scope);
    }
    if let Some((lane, _)) = value.ty.lanes() {
        let each = lanes::split(value, scope)?.into_iter().map(|lane| magnitude(&lane, scope));
        return lanes::join(lane, each.collect::<Result<Vec<_>>>()?, scope);
    }
    let number = match value.number(scope)? {
        Number::Float(float) => Number::Float(float.abs()),
        Number::Signed(integer) => Number::Signed(integer.wrapping_abs()),
        unsigned => unsigned,
    };
    Ok(number.to_value(&value.ty))
}

/// The least or the greatest, as `name` says. Like gfortran's `maxval`, it passes over NaNs.
fn extreme(name: &str, values: Vec<Value>, scope: Scope) -> Result<Value> {
    let beats = if name.starts_with("min") { Binary::Less } else { Binary::Greater };
    let mut values = values.into_iter();
    let first = values.next().ok_or_else(|| error!("{name} needs at least one element"))?;
    values.try_fold(first, |best, next| {
        let is_nan = matches!(best.number(scope)?, Number::Float(float) if float.is_nan());
        Ok(if is_nan || compute::compare(beats, &next, &best, scope)? { next } else { best })
    })
}
