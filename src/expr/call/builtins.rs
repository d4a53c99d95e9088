//! The functions that lanedb computes itself, so that they need no running program.

use regex_lite::Regex;

use crate::error::{Context, bail, error};
use crate::expr::Evaluator;
use crate::expr::check::{Checker, conversions};
use crate::expr::evaluate::{complex, compute, lanes, text};
use crate::expr::syntax::{Expression, Node, builtin_name};
use crate::lang::Feature;
use crate::lang::operator::Binary;
use crate::types::{Kind, Type};
use crate::value::{Container, Content, Value};
use crate::{Address, Error, Result};

#[rustfmt::skip]
const OWN_METHODS: [&str; 15] = [
    "size", "len", "length", "empty", "is_empty", "data", "c_str", "as_ptr", "get", "has_value",
    "value", "front", "back", "begin", "end",
];

impl Evaluator<'_> {
    /// `name(arguments)`, if lanedb has such a function.
    pub(in crate::expr) fn builtin(
        &mut self,
        name: &str,
        arguments: &[Node],
    ) -> Result<Option<Value>> {
        let has_intrinsics = self.scope().rules().has(Feature::Intrinsics);
        let long = |number: i128| Value::integer(Type::long(), number);
        Ok(Some(match (builtin_name(&self.scope().canonical(name)), arguments) {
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
                let numbers = self.numbers(numbers)?;
                let typed = Checker::new(self.scope()).classify(test, &numbers.ty)?;
                compute::run(&typed, &[&numbers], self.scope())?
            }
            ("$_streq", [a, b]) => {
                let (a, b) = (self.object(a)?, self.object(b)?);
                self.truth_value(text::bytes(&a, self.scope())? == text::bytes(&b, self.scope())?)
            }
            ("$_strlen", [string]) => {
                long(text::bytes(&self.object(string)?, self.scope())?.len() as i128)
            }
            ("$_isvoid", [value]) => {
                let is_void = matches!(self.value(value)?.ty.kind(), Kind::Void);
                Value::integer(Type::int(), is_void.into())
            }
            ("$_regex", [string, pattern]) => {
                let (string, pattern) = (self.string(string)?, self.string(pattern)?);
                let regex = Regex::new(&format!("^(?:{pattern})")).context("bad pattern")?;
                self.truth_value(regex.is_match(&string))
            }
            (test @ ("$_caller_is" | "$_any_caller_is"), [name, levels @ ..]) => {
                let name = self.string(name)?;
                let last = levels.first().map_or(Ok(1), |it| self.integer_of(it))?.max(0) as usize;
                let first = if test == "$_caller_is" { last } else { 0 };
                let frame = self.frame.as_ref().ok_or(Error::NotRunning)?;
                let levels = frame.level + first..frame.level + last + 1;
                let frames = self.host.debuggee().frames(frame.thread, levels)?;
                self.truth_value(
                    frames
                        .iter()
                        .any(|it| self.host.debuggee().function_name(it).as_ref() == Some(&name)),
                )
            }
            ("$_cast", [ty, value]) => {
                let (ty, value) = (self.type_of_node(ty)?, self.object(value)?);
                self.cast(value, &ty)?
            }
            ("$_dynamic_cast", [ty, pointer]) => self.dynamic_cast(ty, pointer)?,
            ("$_power", [base, exponent]) => self.power(base, exponent)?,
            ("$_complex", [real, imaginary]) => {
                complex::literal(self.numbers(real)?, self.numbers(imaginary)?, self.scope())?
            }
            ("$_creal", [number]) => complex::parts(&self.object(number)?).0,
            ("$_cimag", [number]) => complex::parts(&self.object(number)?).1,
            ("abs" | "fabs" | "fabsf", [numbers]) if !has_intrinsics => {
                return self.magnitudes(numbers);
            }
            (name, _) if has_intrinsics => return self.intrinsic(name, arguments),
            _ => return Ok(None),
        }))
    }

    fn string(&mut self, node: &Node) -> Result<String> {
        Ok(String::from_utf8_lossy(&text::bytes(&self.object(node)?, self.scope())?).into())
    }

    fn dynamic_cast(&mut self, ty: &Node, pointer: &Node) -> Result<Value> {
        let (ty, pointer) = (self.type_of_node(ty)?, self.operand_of(pointer)?);
        let (Some(class), Some(_)) = (ty.pointee(), pointer.ty.pointee()) else {
            bail!("dynamic_cast takes pointers or references to classes")
        };
        let (scope, is_void) = (self.scope(), matches!(class.kind(), Kind::Void));
        let object = pointer.target(scope)?;
        let is_null = object.address() == Some(Address(0));
        if !is_null && !self.is_dry {
            object.part(0, Type::character()).bytes(scope)?;
        }
        let whole = object.dynamic_object(scope).unwrap_or(object);
        let part = if is_void || is_null { Some(whole) } else { whole.as_base(class, scope) };
        Ok(Value::integer(ty, part.and_then(|it| it.address()).unwrap_or_default().0.into()))
    }

    /// A container's method without arguments, which the program has usually inlined away.
    pub(in crate::expr) fn builtin_method(
        &mut self,
        object: &Value,
        name: &str,
    ) -> Result<Option<Value>> {
        // A class of the user's may mean something else by a method of its own.
        if object.has_declared_printer(self.scope())
            && (self.declares_method(object, name) || !OWN_METHODS.contains(&name))
        {
            return Ok(None);
        }
        let array = self.indexable(object.clone())?;
        let container = object.container(self.scope(), 0);
        // When a condition is set, the container may not exist yet, and so cannot be recognised.
        if container.is_none()
            && self.is_dry
            && object.ty.is_of_library()
            && OWN_METHODS.contains(&name)
        {
            bail!(Unavailable, "the {} cannot be read here", object.ty);
        }
        let size = |count: u64| Value::integer(Type::integer(8, false), count.into());
        if let Some((_, count)) = container.iter().flat_map(|it| &it.counts).find(|it| it.0 == name)
        {
            return Ok(Some(Value::integer(Type::long(), (*count).into())));
        }
        let length = container.as_ref().and_then(Container::length);
        let length = length.or_else(|| conversions::dimensions(&array.ty).pop()?.count);
        let rank = container.as_ref().and_then(|it| Some(it.shape.as_ref()?.len()));
        let is_list = rank.is_none_or(|rank| rank == 1 && array.ty.is_contiguous());
        Ok(match (name, container.map(|container| container.content)) {
            ("size" | "len" | "length", _) => length.map(size),
            ("empty" | "is_empty", _) => length.map(|length| self.truth_value(length == 0)),
            ("data" | "as_ptr", _) if !is_list => {
                let levels =
                    std::iter::successors(Some(&array.ty), |it| Some(&it.as_array()?.element));
                let element = levels.take(1 + rank.unwrap_or(0)).last();
                element.zip(array.address()).map(|(element, first)| Value::pointer(element, first))
            }
            _ if !is_list => None,
            (
                "data" | "c_str" | "as_ptr" | "begin",
                Some(Content::Elements(array) | Content::Text(array)),
            ) => Some(self.operand(array)?),
            (
                "front" | "back",
                Some(Content::Elements(_) | Content::Text(_) | Content::Items { .. }),
            ) => {
                let last = length
                    .filter(|&length| length > 0)
                    .ok_or_else(|| error!("there are no elements"))?
                    - 1;
                let index =
                    Value::integer(Type::long(), if name == "back" { last.into() } else { 0 });
                Some(self.subscript(object.clone(), &Expression::of_value(name, index).root)?)
            }
            ("end", Some(Content::Elements(array) | Content::Text(array))) => {
                let (start, length) = (self.operand(array)?, length.unwrap_or(0));
                Some(self.combine(
                    Binary::Add,
                    &start,
                    &Value::integer(Type::long(), length.into()),
                )?)
            }
            ("get", Some(Content::Pointer(pointer))) => Some(pointer),
            ("has_value", Some(Content::Optional(inner))) => {
                Some(self.truth_value(inner.is_some()))
            }
            ("value", Some(Content::Optional(_))) => Some(self.dereference(object.clone())?),
            _ => None,
        })
    }
}
