//! The variables of a frame.

use lanedb_arch::register::Register;
use serde::Serialize;

use crate::debuggee::Frame;
use crate::value::{Place, Renderer, Scope, Value};
use crate::{Result, Session};

/// A name and its value as text.
#[derive(Clone, Debug, Serialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// Which variables a list has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    Locals,
    Arguments,
    /// As in a backtrace, where only scalars are spelled out.
    BriefArguments,
}

/// The variables that are in registers.
pub struct RegisterVariables(Vec<(Register, &'static str)>);

impl RegisterVariables {
    /// The variable in `register`, at whatever width that is named.
    pub fn name_of(&self, register: Register) -> Option<String> {
        let is_same = |other: Register| match (register, other) {
            (Register::Vector { number, .. }, Register::Vector { number: other, .. }) => {
                number == other
            }
            (Register::General { word, .. }, Register::General { word: other, .. }) => {
                word == other
            }
            _ => register == other,
        };
        self.0.iter().find(|held| is_same(held.0)).map(|held| held.1.into())
    }
}

impl Session {
    /// The frame's parameters, or its other variables from the innermost block outwards.
    pub(crate) fn variables(
        &self,
        frame: &Frame,
        parameters: bool,
    ) -> Vec<(&'static str, Result<Value>)> {
        let scope = Scope::of_frame(&self.debuggee, frame);
        let locals = scope.locals().into_iter().filter(|local| local.is_parameter == parameters);
        locals
            .map(|local| {
                (
                    local.name,
                    scope
                        .read_local(local)
                        .map(|value| self.values.formatted(local.name, value, scope)),
                )
            })
            .collect()
    }

    pub(crate) fn variable_views(&self, frame: &Frame, listed: Listed) -> Vec<Variable> {
        let view = |(name, value): (&str, Result<Value>)| {
            let format = crate::value::Format { letter: None, ..self.settings.format };
            let mut renderer = Renderer::new(Scope::of_frame(&self.debuggee, frame), format);
            let value = match value {
                Ok(value) if listed == Listed::BriefArguments => renderer.brief(&value),
                Ok(value) => renderer.text(&value),
                Err(error) => format!("<{error}>"),
            };
            Variable { name: name.into(), value }
        };
        self.variables(frame, listed != Listed::Locals).into_iter().map(view).collect()
    }

    pub(crate) fn register_variables(&self, frame: &Frame) -> RegisterVariables {
        let scope = Scope::of_frame(&self.debuggee, frame);
        let held = scope.locals().into_iter().filter_map(|local| {
            match scope.read_local(local).ok()?.place {
                Place::Register { register, .. } => Some((register, local.name)),
                _ => None,
            }
        });
        RegisterVariables(held.collect())
    }
}
