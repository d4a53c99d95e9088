//! Calls in expressions: choosing the function, and converting its arguments.

use super::syntax::{Node, Syntax, mistake};
use super::{Evaluator, operators};
use crate::error::{bail, error};
use crate::symbols::{Language, SymbolKind};
use crate::types::{FloatFormat, Kind, Signature, Type};
use crate::value::passing::{self, Argument};
use crate::value::{Absence, Content, Value};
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
        if let Some(result) =
            own_name.as_ref().map(|name| self.builtin(name, arguments)).transpose()?.flatten()
        {
            return Ok(result);
        }
        if let Syntax::Dollar(name) = &function.kind
            && matches!(self.value(function)?.ty.kind(), Kind::Void)
        {
            bail!("there is no function ${name} that takes these arguments");
        }
        let language = self.scope().language();
        let mut candidates = match (&function.kind, &own_name) {
            (Syntax::Member(object, name), _) if language != Language::Fortran => {
                let object = self.object(object)?;
                match self.member(object.clone(), name)? {
                    Ok(member) if member.ty.pointee().is_some() => vec![member],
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
            (Syntax::Name(_), Some(name)) if language == Language::Cpp => {
                self.scope().overloads(name)
            }
            _ => Vec::new(),
        };
        if candidates.len() < 2 && matches!(function.kind, Syntax::Name(_)) || candidates.is_empty()
        {
            candidates = vec![self.object(function)?];
        }
        if matches!(candidates[0].ty.kind(), Kind::Array(_)) && language == Language::Fortran {
            return self.section(candidates.remove(0), arguments);
        }
        let arguments = self.arguments(arguments)?;
        let operands: Vec<_> = candidates.iter().take(1).chain(&arguments).collect();
        if candidates[0].ty.record().is_some()
            && let Some(result) = self.required_operator("()", &operands)?
        {
            return Ok(result);
        }
        let function = best_overload(candidates, &arguments)?;
        self.call_at(&function, arguments, cast)
    }

    fn arguments(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.object(node)).collect()
    }

    fn call_method(
        &mut self,
        mut object: Value,
        name: &str,
        arguments: &[Node],
    ) -> Result<Option<Value>> {
        if object.ty.pointee().is_some() {
            object = self.dereference(object)?;
        }
        // A cell or an `Rc` has no length of its own.
        if matches!(name, "len" | "is_empty") || object.ty.is_followed_implicitly() {
            object = self.followed(object)?;
        }
        if arguments.is_empty()
            && let Some(result) = self.builtin_method(&object, name)?
        {
            return Ok(Some(result));
        }
        if let (Some(Content::Elements(_) | Content::Text(_)), "at", [index]) =
            (object.container(self.scope(), 0).map(|c| c.content), name, arguments)
        {
            return self.subscript(object, index).map(Some);
        }
        if matches!(object.container(self.scope(), 0).map(|c| c.content), Some(Content::Pointer(_)))
        {
            object = self.dereference(object)?;
        }
        let arguments = self.arguments(arguments)?;
        let Some((receiver, methods)) = self.methods(object, name)? else { return Ok(None) };
        let arguments: Vec<_> = [receiver].into_iter().chain(arguments).collect();
        let method = best_overload(methods, &arguments)?;
        self.call_at(&method, arguments, None).map(Some)
    }

    /// The overloads of a method that have code, after the first argument that they take.
    pub(super) fn methods(&self, object: Value, name: &str) -> Result<Option<(Value, Vec<Value>)>> {
        let scope = self.scope();
        // A virtual method is that of the whole object's class.
        let is_virtual = |class: &Value| {
            class.ty.record().is_some_and(|record| {
                record.methods().any(|method| {
                    method.name() == Some(name) && method.attr(gimli::DW_AT_virtuality).is_some()
                })
            })
        };
        let is_overridden = object.with_bases(scope).iter().any(is_virtual);
        let whole = object.dynamic_object(scope).filter(|_| is_overridden).unwrap_or(object);
        let found = whole.with_bases(scope).into_iter().find_map(|class| {
            let methods = scope.overloads(&format!("{}::{name}", class.ty.full_name()?));
            (!methods.is_empty()).then_some((class, methods))
        });
        let Some((class, methods)) = found else { return Ok(None) };
        let this = match class.address() {
            None if !self.is_dry => {
                bail!("the object is not in memory, so its methods cannot be called")
            }
            address => operators::pointer(&class.ty, address.unwrap_or_default()),
        };
        let takes_value = |method: &Value| {
            signature(method).is_some_and(|s| {
                s.parameters.first().is_some_and(|first| first.pointee().is_none())
            })
        };
        Ok(Some((if methods.iter().all(takes_value) { class } else { this }, methods)))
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
        let function = self.chosen_implementation(function)?;
        let entry = function.address().unwrap_or_default();
        let symbol = self.scope().modules().symbol_at(entry);
        let name = symbol.map_or(entry.to_string(), |symbol| symbol.name());
        let result = signature(&function).map(|signature| &signature.result).or(cast);
        let result = self.scope().completed(result.ok_or_else(|| error!("{name} has no debug information; cast the call to its return type, as in (int) {name}(…)"))?);
        if self.is_dry {
            return Ok(Value::absent(result, Absence::OptimisedOut));
        }
        if !passing::follows_convention(entry, self.scope()) {
            bail!("{name} cannot be called: the optimiser has changed how it takes its arguments");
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
        let language = function.ty.language();
        let prepare = |(index, value)| {
            self.argument(value, parameters.get(index), language)
                .map_err(|error| error!("argument {}: {error}", index + 1))
        };
        let arguments =
            arguments.into_iter().enumerate().map(prepare).collect::<Result<Vec<_>>>()?;
        let thread = self.frame.as_ref().ok_or(Error::NotRunning)?.thread;
        let returned = self.session.call_function(thread, entry, &arguments, &result, language);
        self.reload_frame();
        returned
    }

    /// glibc picks among versions of `strlen` and its kin by a function that returns one.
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
        let chosen = self.session.call_function(thread, entry, &[], &Type::long(), Language::C)?;
        Ok(Value::in_memory(ty, Address(chosen.number(self.scope())?.integer() as u64)))
    }

    fn argument(
        &mut self,
        value: Value,
        parameter: Option<&Type>,
        language: Language,
    ) -> Result<Argument> {
        let by_address = |value: Value| match value.address() {
            Some(address) => Argument::Direct(operators::pointer(&value.ty, address)),
            None => Argument::Copied(value),
        };
        let is_array = matches!(value.ty.kind(), Kind::Array(_));
        let Some(parameter) = parameter.map(|parameter| self.scope().completed(parameter)) else {
            if is_array {
                return Ok(by_address(value));
            }
            // C's default promotions.
            let value = self.operand(value)?;
            let ty = if value.ty.float_format() == Some(FloatFormat::Single) {
                Type::float(FloatFormat::Double)
            } else {
                operators::promoted(&value.ty)
            };
            return self.convert(value, &ty).map(Argument::Direct);
        };
        let referred = match parameter.kind() {
            Kind::Reference(target) => target.clone(),
            Kind::Pointer(_) if is_array => return Ok(by_address(value)),
            Kind::Array(_)
                if parameter
                    .dynamic_entry()
                    .is_some_and(|entry| entry.attr(gimli::DW_AT_data_location).is_some()) =>
            {
                bail!("an assumed-shape array cannot be passed")
            }
            Kind::Array(_) if is_array && !value.ty.to_string().starts_with("character") => {
                return Ok(by_address(value));
            }
            _ if language == Language::Fortran => parameter,
            _ if parameter.is_passed_by_reference() => {
                bail!("a {parameter} cannot be passed by value: that needs its copy constructor")
            }
            Kind::Vector { .. } if language == Language::Rust => {
                return self.convert(value, &parameter).map(Argument::Copied);
            }
            _ => return self.convert(value, &parameter).map(Argument::Direct),
        };
        match value.as_base(&referred, self.scope()) {
            Some(object) => Ok(by_address(object)),
            None if closeness(&value.ty, &referred) == EXACT => Ok(by_address(value)),
            None => self.convert(value, &referred).map(Argument::Copied),
        }
    }
}

pub(super) fn signature(function: &Value) -> Option<&Signature> {
    if let Kind::Function(signature) = function.ty.kind() { signature.as_deref() } else { None }
}

const EXACT: u32 = 3;

/// How well an argument suits a parameter: from 0, not at all, to [`EXACT`].
pub(super) fn closeness(argument: &Type, parameter: &Type) -> u32 {
    let is_number = |ty: &Type| ty.integer_signedness().is_some() || ty.float_format().is_some();
    match (argument.kind(), parameter.kind()) {
        (_, Kind::Reference(target)) => closeness(argument, target),
        (
            Kind::Pointer(a) | Kind::Array(crate::types::Array { element: a, .. }),
            Kind::Pointer(b),
        ) => closeness(a, b).max(1),
        (Kind::Record(_), Kind::Record(_)) => {
            if argument.full_name() == parameter.full_name() {
                EXACT
            } else {
                1
            }
        }
        (Kind::Vector { lane: a, .. }, Kind::Vector { lane: b, .. })
            if argument.size() == parameter.size() =>
        {
            closeness(a, b)
        }
        (Kind::Integer { .. }, Kind::Pointer(_)) => 1,
        _ if !is_number(argument) || !is_number(parameter) => u32::from(
            std::mem::discriminant(argument.kind()) == std::mem::discriminant(parameter.kind()),
        ),
        _ if argument.as_lane() == parameter.as_lane() && argument.size() == parameter.size() => {
            EXACT
        }
        _ => 1 + u32::from(argument.float_format().is_some() == parameter.float_format().is_some()),
    }
}

pub(super) fn best_overload(mut candidates: Vec<Value>, arguments: &[Value]) -> Result<Value> {
    if candidates.len() == 1 {
        return Ok(candidates.remove(0));
    }
    let score = |function: &Value| {
        let signature = signature(function)
            .filter(|s| s.parameters.len() == arguments.len() || s.is_variadic)?;
        let each = arguments.iter().zip(&signature.parameters).map(|(argument, parameter)| {
            Some(closeness(&argument.ty, parameter)).filter(|&score| score > 0)
        });
        each.sum::<Option<u32>>()
    };
    let best = candidates
        .iter()
        .rev()
        .filter(|function| score(function).is_some())
        .max_by_key(|function| score(function));
    best.cloned().ok_or_else(|| {
        let all: Vec<_> = candidates.iter().map(|function| function.ty.to_string()).collect();
        error!("no overload takes these arguments; there are: {}", all.join("; "))
    })
}
