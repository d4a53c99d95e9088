//! Where functions take and return values.

mod choice;
mod code;
mod evidence;
mod plan;

use gimli::AttributeValue;
use lanedb_arch::decode::branch_target;
use lanedb_arch::register::{General, Register};
use lanedb_arch::state::CpuState;

pub use self::choice::{Need, plan_at};
pub use self::plan::{Call, Home, Plan};
use self::plan::{Slot, follows_system_abi, rust_words};
use super::{Scope, Value};
use crate::symbols::{Die, Function, Language};
use crate::types::{FloatFormat, Kind, Type, parameters_of};
use crate::{Address, FileAddress, Result};

/// How an argument is passed.
pub enum Argument {
    Direct(Value),
    /// One that a variadic function's `...` takes.
    Extra(Value),
    /// The address of this byte of a copy on the stack.
    Copied(Value, u64),
}

/// The type in which a function of type `function` receives a `parameter`.
pub fn passed_type(parameter: &Type, function: &Type) -> Type {
    match parameter.float_format() {
        Some(FloatFormat::Single) if function.promotes_arguments() => {
            Type::float(FloatFormat::Double)
        }
        _ if parameter.is_passed_by_reference() => parameter.pointer_to(),
        _ => parameter.clone(),
    }
}

/// A plan that is right about where `function` returns its `result`.
pub fn result_plan(function: &Function, result: &Type, scope: Scope) -> Result<Plan> {
    let ty = Type::from_entry(function.die());
    let passed = |parameter| passed_type(&scope.completed(parameter), &ty);
    let arguments: Vec<_> = match ty.kind() {
        Kind::Function(Some(signature)) => signature.parameters.iter().map(passed).collect(),
        _ => Vec::new(),
    };
    let call = Call {
        language: function.language(),
        arguments: &arguments,
        named: arguments.len(),
        result,
    };
    plan_at(function.entry(), &call, Need::Result, scope)
}

/// Puts the `bytes` of a value in its registers. `None` if the processor lacks one.
pub fn put(slots: &[Slot], ty: &Type, bytes: &[u8], cpu: &mut CpuState) -> Option<()> {
    // Compilers count on narrow integers being extended.
    let is_negative =
        ty.integer_signedness() == Some(true) && bytes.last().is_some_and(|top| top >> 7 == 1);
    for (range, register, offset) in slots.iter().cloned() {
        if matches!(register, Register::General { .. }) {
            cpu.write(register, 0, &[if is_negative { 0xff } else { 0 }; 8])?;
        }
        cpu.write(register, offset, bytes.get(range)?)?;
    }
    Some(())
}

/// Whether it is known how `language` passes a value of this type. Rust promises nothing, and
/// only its simplest and its largest values have stayed the same across versions.
pub fn is_known(ty: &Type, language: Language) -> bool {
    if ty.record().is_some_and(|record| record.is_declaration()) {
        return false;
    }
    follows_system_abi(language)
        || ty.is_scalar()
        || rust_words(ty).is_some()
        || ty.size() > 32
        || ty.lanes().is_some()
}

/// What a function has just returned, if that can be told. `room` is the address that the caller
/// has passed for a result in memory, if that is known.
pub fn returned(ty: &Type, plan: &Plan, cpu: &CpuState, room: Option<Address>) -> Option<Value> {
    let Some(slots) = &plan.result else { return Some(Value::in_memory(ty.clone(), room?)) };
    let mut bytes = vec![0; ty.size() as usize];
    for (range, register, offset) in slots.iter().cloned() {
        let length = range.len();
        bytes.get_mut(range)?.copy_from_slice(cpu.read(register)?.get(offset..offset + length)?);
    }
    Some(Value::new(ty.clone(), bytes))
}

/// The room for the result of the function at `entry`, which has just returned. It should be in rax,
/// but LLVM leaves that out of functions that no other object calls, so the caller's code comes first.
pub fn result_room(
    entry: Address,
    language: Language,
    cpu: &CpuState,
    scope: Scope,
) -> Option<Address> {
    let rax = Address(cpu.general[General::Rax]);
    match scope.debuggee.first_argument_passed(scope.process, cpu) {
        Some((call, room)) if branch_target(&call) == Some(entry.0) || room == rax => Some(room),
        _ => follows_system_abi(language).then_some(rax),
    }
}

/// Makes `cpu` return `bytes`. `None` for a value that goes in memory or on the x87 stack.
pub fn set_returned(ty: &Type, bytes: &[u8], plan: &Plan, cpu: &mut CpuState) -> Option<()> {
    let is_x87 = plan.outputs().any(|it| matches!(it, Register::X87(_)));
    put(plan.result.as_ref().filter(|_| !is_x87)?, ty, bytes, cpu)
}

/// Whether the function at `entry` still takes and returns what its declaration says.
pub fn follows_declaration(entry: Address, scope: Scope) -> bool {
    let modules = scope.modules();
    let is_clone = modules.symbol_at(entry).is_some_and(|symbol| {
        [".isra", ".constprop", ".part"].iter().any(|mark| symbol.raw.contains(mark))
    });
    let scopes = modules.scopes_at(entry);
    let convention = scopes
        .first()
        .and_then(|function| function.die().inherited_attr(gimli::DW_AT_calling_convention));
    !is_clone
        && !matches!(convention, Some((_, AttributeValue::CallingConvention(gimli::DW_CC_nocall))))
}

/// Whether LLVM may have made the function at `entry` take a value in place of a pointer to it. It
/// does not say so, but the pointer then has no location.
pub fn has_promoted_argument(entry: Address, scope: Scope) -> bool {
    let Some(function) = scope.modules().scopes_at(entry).into_iter().next() else { return false };
    let (die, pc) = (function.die(), Some(FileAddress((entry - function.module().bias).0)));
    let is_lost = |parameter: Die| {
        Type::of(parameter).pointee().is_some()
            && parameter.expression_at(gimli::DW_AT_location, pc).is_none()
    };
    die.producer().is_some_and(|it| it.contains("clang"))
        && die.inherited_attr(gimli::DW_AT_external).is_none()
        && parameters_of(die).any(is_lost)
}
