//! Calls in expressions: choosing the function, and converting its arguments.

mod builtins;
mod intrinsics;
mod matrix_views;
mod member_pointers;
mod methods;
mod operators;
mod overloads;

use super::Evaluator;
use super::check::conversions;
use super::syntax::{Node, Syntax, mistake};
use crate::error::{bail, error};
use crate::lang::{Feature, Rules};
use crate::symbols::{Language, SymbolKind};
use crate::types::{FloatFormat, Kind, Signature, Type};
use crate::value::passing::Argument;
use crate::value::{Absence, Value, passing};
use crate::{Address, Error, Result};

impl Evaluator<'_> {
    /// `function(arguments)`. `cast` is the type that the result is about to be cast to.
    pub(super) fn call(
        &mut self,
        function: &Node,
        arguments: &[Node],
        cast: Option<&Type>,
    ) -> Result<Value> {
        let own_name = match &function.kind {
            Syntax::Name(name) if self.scope().local(name).is_none() => Some(name.clone()),
            Syntax::Dollar(name) => Some(format!("${name}")),
            _ => None,
        };
        if let Some(name) = &own_name
            && let Some(object) = self.scope().object_with_method(name)
            && let Some(result) = self.call_declared_method(object, name, arguments)?
        {
            return Ok(result);
        }
        if let Some(result) =
            own_name.as_ref().map(|name| self.builtin(name, arguments)).transpose()?.flatten()
        {
            return Ok(result);
        }
        if let Syntax::Dollar(name) = &function.kind
            && matches!(self.value(function)?.ty.kind(), Kind::Void)
        {
            bail!(NotFound, "there is no function ${name} that takes these arguments");
        }
        let rules = self.scope().rules();
        let mut candidates = match (&function.kind, &own_name) {
            (Syntax::MemberAt(object, pointer), _) => {
                let (object, pointer) = (self.object(object)?, self.object(pointer)?);
                if member_pointers::is_to_method(&pointer) {
                    return self.call_method_at(object, &pointer, arguments);
                }
                vec![self.member_at(object, &pointer)?]
            }
            (Syntax::Member(object, name), _) if !rules.has(Feature::CallSubscripts) => {
                let object = self.object(object)?;
                // Looking for a member would call the object's `operator->`.
                let member =
                    match rules.has(Feature::AutoDeref) || self.declares_method(&object, name) {
                        true => None,
                        false => self.member(object.clone(), name)?.ok(),
                    };
                match member {
                    Some(member) if member.ty.pointee().is_some() => vec![member],
                    _ => return self.call_method(object, name, arguments)?.ok_or_else(|| {
                        mistake(
                            "",
                            function.at,
                            format!(
                                "no method \"{name}\" can be called here; it may exist only inlined"
                            ),
                        )
                    }),
                }
            }
            (Syntax::Name(_), Some(name)) if rules.has(Feature::Classes) => {
                self.scope().overloads(name)
            }
            _ => Vec::new(),
        };
        if candidates.len() < 2 && matches!(function.kind, Syntax::Name(_)) || candidates.is_empty()
        {
            let callee = self.object(function)?;
            candidates = vec![if rules.has(Feature::TransparentPointers) {
                self.followed(callee)?
            } else {
                callee
            }];
        }
        if matches!(candidates[0].ty.kind(), Kind::Array(_)) && rules.has(Feature::CallSubscripts) {
            let has_strings =
                candidates[0].ty.as_array().is_some_and(|it| it.element.is_padded_string());
            if has_strings && matches!(function.kind, Syntax::Call { .. }) {
                bail!(Unsupported, "a substring can be taken of only one element");
            }
            return self.section(candidates.remove(0), arguments);
        }
        let shape = candidates[0].container(self.scope(), 0).and_then(|it| it.shape);
        // A class of the user's may mean something else by its own `operator()`.
        let is_own = || {
            candidates[0].has_declared_printer(self.scope())
                && self.declares_method(&candidates[0], "operator()")
        };
        if shape.is_some_and(|shape| shape.len() == arguments.len()) && !is_own() {
            let array = self.indexable(candidates.remove(0))?;
            return self.section(array, arguments);
        }
        let arguments = self.arguments(arguments)?;
        let operands: Vec<_> = candidates.iter().take(1).chain(&arguments).collect();
        if candidates[0].ty.record().is_some()
            && let Some(result) = self.required_operator("()", &operands)?
        {
            return Ok(result);
        }
        // C++ also looks in the namespaces of the arguments' types.
        if let Some(name) = own_name.filter(|_| rules.has(Feature::Classes))
            && arguments
                .iter()
                .any(|it| !it.ty.is_numeric() || matches!(it.ty.kind(), Kind::Enum { .. }))
        {
            let all = self.scope().overloads_for(&name, &arguments);
            candidates = if all.is_empty() { candidates } else { all };
        }
        let function = overloads::best(candidates, &arguments, self.scope())?;
        self.call_at(&function, arguments, cast)
    }

    pub(super) fn arguments(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.object(node)).collect()
    }

    /// Calls a function, or what a pointer points to.
    pub(super) fn call_at(
        &mut self,
        function: &Value,
        arguments: Vec<Value>,
        cast: Option<&Type>,
    ) -> Result<Value> {
        let function = match function.ty.kind() {
            Kind::Function(_) => function.clone(),
            Kind::Pointer(target) if matches!(target.kind(), Kind::Function(_)) => {
                self.dereference(function.clone())?
            }
            _ => bail!("a value of type {} cannot be called", function.ty),
        };
        if function.absence().is_some() && !self.is_dry {
            bail!(
                NotFound,
                "the method that takes these arguments has no code; it may exist only inlined"
            );
        }
        let function = self.chosen_implementation(function)?;
        let entry = function.address().unwrap_or_default();
        let modules = self.scope().modules();
        let symbol = modules.symbol_at(entry);
        let name = symbol.map_or(entry.to_string(), |symbol| symbol.name());
        let result = signature(&function).map(|signature| &signature.result).or(cast);
        let result = self.scope().completed(result.ok_or_else(|| error!(Unavailable, "{name} has no debug information; cast the call to its return type, as in (int) {name}(…)"))?);
        if self.is_dry {
            return Ok(Value::absent(result, Absence::OptimisedOut));
        }
        if !passing::follows_declaration(entry, self.scope())
            || passing::has_promoted_argument(entry, self.scope())
        {
            bail!(
                Unsupported,
                "{name} cannot be called: the optimiser has changed how it takes its arguments"
            );
        }
        let (parameters, is_open) =
            signature(&function).map_or((&[][..], true), |s| (&s.parameters, s.is_variadic));
        if arguments.len() < parameters.len() || arguments.len() > parameters.len() && !is_open {
            bail!(
                "{name} takes {} argument{}, not {}",
                parameters.len(),
                if parameters.len() == 1 { "" } else { "s" },
                arguments.len()
            );
        }
        let (language, rules) = (function.ty.language(), function.ty.rules());
        let is_described = signature(&function).is_some();
        // As in gdb, the arguments stand for the prototype that is missing.
        let keeps_floats = !is_described && !name.contains("printf");
        let prepare = |(index, value): (usize, Value)| {
            if keeps_floats && value.ty.float_format().is_some() {
                return self.operand(value).map(Argument::Direct);
            }
            let is_by_value = rules
                .has(Feature::PassByReference)
                .then(|| self.scope().takes_by_value(entry, index));
            let argument =
                self.argument(value, parameters.get(index), rules, is_by_value.flatten());
            argument
                .and_then(|argument| match argument {
                    Argument::Direct(value) if is_described && index >= parameters.len() => {
                        Ok(Argument::Extra(value))
                    }
                    Argument::Direct(value) if value.ty.float_format().is_some() => {
                        let ty = passing::passed_type(&value.ty, &function.ty);
                        self.convert(value, &ty).map(Argument::Direct)
                    }
                    other => Ok(other),
                })
                .map_err(|error| error!("argument {}: {error}", index + 1))
        };
        let arguments =
            arguments.into_iter().enumerate().map(prepare).collect::<Result<Vec<_>>>()?;
        let thread = self.frame.as_ref().ok_or(Error::NotRunning)?.thread;
        let returned = self.host.call_function(thread, entry, &arguments, &result, language);
        self.reload_frame();
        returned
    }

    /// For an indirect function such as glibc's `strlen`, the version that its resolver returns.
    fn chosen_implementation(&mut self, function: Value) -> Result<Value> {
        let (entry, modules) = (function.address().unwrap_or_default(), self.scope().modules());
        let is_chooser = |name: &str| {
            modules.at(entry).is_some_and(|module| {
                module
                    .symbols_named(name)
                    .iter()
                    .any(|s| s.kind == SymbolKind::Indirect && s.address == entry)
            })
        };
        let is_chooser = modules.symbol_at(entry).is_some_and(|symbol| {
            symbol.kind == SymbolKind::Indirect || is_chooser(symbol.raw.trim_end_matches("_ifunc"))
        });
        if !is_chooser {
            return Ok(function);
        }
        let described = self.scope().function_at(entry);
        let ty = signature(&described)
            .and_then(|s| s.result.pointee())
            .filter(|ty| matches!(ty.kind(), Kind::Function(_)));
        let ty = ty.cloned().unwrap_or_else(Type::unknown_function);
        if self.is_dry {
            return Ok(Value::in_memory(ty, entry));
        }
        let thread = self.frame.as_ref().ok_or(Error::NotRunning)?.thread;
        let chosen = self.host.call_function(thread, entry, &[], &Type::long(), Language::C)?;
        Ok(Value::in_memory(ty, Address(chosen.number(self.scope())?.integer() as u64)))
    }

    /// `is_by_value` says how Fortran takes it, if that is known.
    fn argument(
        &mut self,
        value: Value,
        parameter: Option<&Type>,
        rules: &dyn Rules,
        is_by_value: Option<bool>,
    ) -> Result<Argument> {
        if let Some(copy) = methods::temporary_behind(&value) {
            return copy;
        }
        let wants_target = rules.has(Feature::PassByReference)
            && parameter.is_some_and(|it| it.pointee().is_none());
        let value = if wants_target { self.followed(value)? } else { value };
        let by_address = |value: Value| match value.address() {
            Some(address) => Ok(Argument::Direct(Value::pointer(&value.ty, address))),
            None => copied(value, 0),
        };
        let is_array = matches!(value.ty.kind(), Kind::Array(_));
        let Some(parameter) = parameter.map(|parameter| self.scope().completed(parameter)) else {
            if is_array {
                return by_address(value);
            }
            // C's default promotions.
            let value = self.operand(value)?;
            let ty = if value.ty.float_format() == Some(FloatFormat::Single) {
                Type::float(FloatFormat::Double)
            } else {
                conversions::promoted(&value.ty)
            };
            return self.convert(value, &ty).map(Argument::Direct);
        };
        let referred = match parameter.kind() {
            Kind::Reference(target) => target.clone(),
            Kind::Pointer(_) if is_array => return by_address(value),
            Kind::Array(_)
                if parameter
                    .dynamic_entry()
                    .is_some_and(|entry| entry.attr(gimli::DW_AT_data_location).is_some()) =>
            {
                bail!(Unsupported, "an assumed-shape array cannot be passed")
            }
            Kind::Array(_) if is_array && !value.ty.to_string().starts_with("character") => {
                return by_address(value);
            }
            _ if rules.has(Feature::PassByReference) => match is_by_value {
                Some(true) => return self.convert(value, &parameter).map(Argument::Direct),
                Some(false) => parameter,
                None => bail!(
                    Unavailable,
                    "the debug information does not say whether it is passed by value"
                ),
            },
            _ if parameter.is_passed_by_reference() => {
                bail!(
                    Unsupported,
                    "a {parameter} cannot be passed by value: that needs its copy constructor"
                )
            }
            Kind::Vector { .. } if rules.has(Feature::UnstableAbi) => {
                return self.convert(value, &parameter).and_then(|value| copied(value, 0));
            }
            _ => return self.convert(value, &parameter).map(Argument::Direct),
        };
        let is_same_number = value
            .ty
            .as_lane()
            .is_some_and(|it| referred.as_lane() == Some(it) && referred.pointee().is_none());
        match value.as_base(&referred, self.scope()) {
            Some(object) => by_address(object),
            None if value.ty.is_same_as(&referred) || is_same_number => by_address(value),
            None => self.convert(value, &referred).and_then(|value| copied(value, 0)),
        }
    }
}

/// A pointer to byte `offset` of a copy of `value`.
fn copied(value: Value, offset: u64) -> Result<Argument> {
    if value.ty.is_spoilt_by_copying() {
        bail!(
            Unsupported,
            "the {} is not in memory, and only its constructors can move it",
            value.ty
        );
    }
    Ok(Argument::Copied(value, offset))
}

pub(super) fn signature(function: &Value) -> Option<&Signature> {
    if let Kind::Function(signature) = function.ty.kind() { signature.as_deref() } else { None }
}
