//! What names mean: registers, the value history, convenience variables and the program's symbols.

use std::collections::BTreeMap;

use lanedb_arch::lane::LaneType;
use lanedb_arch::register::Register;

use super::parser::Vocabulary;
use crate::Result;
use crate::debuggee::{Code, Debuggee, Frame};
use crate::error::{bail, error, suggestion};
use crate::symbols::{Language, SymbolKind};
use crate::types::Type;
use crate::value::{Absence, Place, Scope, Value};

/// What the user has computed, named and chosen.
#[derive(Default)]
pub struct Values {
    pub history: Vec<Value>,
    pub convenience: BTreeMap<String, Value>,
    /// Lane types fixed with `format`, by variable name or as `$v3` for a vector register.
    pub lane_types: BTreeMap<String, LaneType>,
}

impl Values {
    /// The key in [`Self::lane_types`] of a register, whatever width it is named with.
    pub fn register_key(number: u8) -> String {
        format!("$v{number}")
    }

    /// Adds to the history, and returns the number that `$N` finds it by.
    pub fn remember(&mut self, value: Value) -> usize {
        self.history.push(value);
        self.history.len()
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.convenience.insert(name.into(), value.at(Place::Nowhere));
    }

    /// The lane type of a vector register: the user's choice, or what `code` says.
    pub fn register_lanes(&self, code: &Code, frame: &Frame, number: u8) -> LaneType {
        let chosen = self.lane_types.get(&Self::register_key(number)).copied();
        chosen
            .or_else(|| Some(code.lane_type(frame.call.pc, number)?.lane_type))
            .unwrap_or(LaneType::X32)
    }

    /// `$`, `$$`, `$$3` or `$3`, given without the first `$`.
    fn in_history(&self, name: &str) -> Option<Result<Value>> {
        let count = self.history.len();
        let number = match name.strip_prefix('$') {
            Some("") => count.checked_sub(1),
            Some(back) => count.checked_sub(back.parse().ok()?),
            None if name.is_empty() || name == "0" => Some(count),
            None => Some(name.parse().ok()?),
        };
        let value = number.and_then(|number| self.history.get(number.checked_sub(1)?));
        Some(
            value
                .cloned()
                .ok_or_else(|| error!("the history has no ${name}: it holds {count} values")),
        )
    }

    pub(super) fn dollar(&self, name: &str, scope: Scope) -> Result<Value> {
        if let Some(value) = self.in_history(name) {
            return value;
        }
        if Register::parse(name, 64).is_some() {
            let Some(frame) = scope.frame else {
                bail!("there are no registers: the program is not being run")
            };
            let size =
                if name.starts_with(['v', 'V']) { scope.debuggee.vector_size(frame) } else { 64 };
            let register =
                Register::parse(name, size).ok_or_else(|| error!("no register ${name}"))?;
            let lanes = |number| {
                self.register_lanes(
                    &scope.debuggee.code_around(frame.process, frame.call.pc),
                    frame,
                    number,
                )
            };
            return register_value(scope.debuggee, frame, register, lanes);
        }
        let value =
            self.convenience.get(name).cloned().unwrap_or_else(|| Value::new(Type::void(), [0]));
        let is_register_like = ["xmm", "ymm", "zmm"]
            .iter()
            .any(|p| name.strip_prefix(p).is_some_and(|n| n.parse::<u32>().is_ok()));
        if is_register_like {
            bail!("no register ${name}: they are numbered from 0 to 31");
        }
        Ok(value.at(Place::Convenience { name: name.into(), offset: None }))
    }
}

/// `register` as it is in `frame`. `lanes` gives the lane type of a vector register by its number.
pub fn register_value(
    debuggee: &Debuggee,
    frame: &Frame,
    register: Register,
    lanes: impl FnOnce(u8) -> LaneType,
) -> Result<Value> {
    let ty = Type::of_register(register, lanes);
    let value = match debuggee.read_register(frame, register)? {
        Some(bytes) => Value::new(ty, bytes),
        None => Value::absent(ty, Absence::NotSaved),
    };
    Ok(value.at(Place::Register { register, offset: 0 }))
}

pub(super) fn local(_name: &str, _scope: Scope) -> Option<Result<Value>> {
    None
}

/// The variable or function called `name`.
pub(super) fn find(name: &str, scope: Scope) -> Result<Option<Value>> {
    let modules = scope.modules();
    let Some(symbol) = modules.iter().find_map(|module| module.symbols_named(name).pop()) else {
        return Ok(None);
    };
    let ty = match symbol.kind {
        SymbolKind::Data if matches!(symbol.size, 4 | 8) => Type::integer(symbol.size, true),
        SymbolKind::Data => Type::integer(1, false).array_of(symbol.size),
        _ => Type::unknown_function(),
    };
    Ok(Some(Value::in_memory(ty, symbol.address)))
}

/// The names that an expression could use here.
pub(super) fn visible(scope: Scope) -> Vec<String> {
    scope.modules().main().map(|main| main.function_names()).unwrap_or_default()
}

pub(super) fn not_found(name: &str, scope: Scope) -> String {
    let register = Register::parse(name, 64).map(|_| format!("; the register is ${name}"));
    format!(
        "no symbol \"{name}\" here{}",
        register.unwrap_or_else(|| suggestion(name, visible(scope)))
    )
}

/// Checks that `text` could be evaluated at a breakpoint's `site`, or else in the selected frame.
pub fn check_at(
    session: &crate::Session,
    _site: Option<&crate::control::Site>,
    text: &str,
) -> Result<()> {
    let frame = session.frame().ok();
    let scope =
        Scope { debuggee: &session.debuggee, process: session.process(), frame: frame.as_ref() };
    super::parser::parse(text, &scope).map(drop)
}

impl Vocabulary for Scope<'_> {
    fn language(&self) -> Language {
        self.frame
            .and_then(|frame| frame.function)
            .map_or(Language::C, |function| function.language())
    }

    fn type_named(&self, name: &str, _tag: Option<&str>) -> Option<Type> {
        Type::builtin(name)
    }

    fn is_variable(&self, name: &str) -> bool {
        find(name, *self).is_ok_and(|found| found.is_some())
    }
}
