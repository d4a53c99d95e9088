//! Commands about variables and types, and the values that functions return.

use lanedb_arch::state::CpuState;

use super::table::Command;
use super::{Reply, required};
use crate::debuggee::Frame;
use crate::error::{bail, error};
use crate::symbols::Function;
use crate::types::{Kind, Type};
use crate::value::{Place, Renderer, Scope, passing};
use crate::view::Listed;
use crate::{Address, Result, Session};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "info locals [REGEX]",
        "Show the selected frame's variables",
        |session, pattern| list(session, pattern, Listed::Locals),
    )
    .or(&["info lo"]),
    Command::new("info args [REGEX]", "Show the selected frame's arguments", |session, pattern| {
        list(session, pattern, Listed::Arguments)
    }),
    Command::new("ptype EXPR | TYPE", "Show a type with its members", |session, text| {
        let (ty, _) = type_of(session, text)?;
        Ok(Reply::message(format!(
            "type = {}",
            session.evaluator().scope().completed(&ty).expanded()
        )))
    })
    .or(&["pt"]),
    Command::new(
        "whatis EXPR | TYPE",
        "Show the name of a type, or what a typedef stands for",
        |session, text| {
            let (ty, is_named) = type_of(session, text)?;
            Ok(Reply::message(format!(
                "type = {}",
                ty.typedef_target().filter(|_| is_named).unwrap_or(&ty)
            )))
        },
    ),
    Command::new("info symbol EXPR", "Name the function or variable at an address", symbol_at),
    Command::new("info address NAME", "Say where a variable or function is", whereabouts),
    Command::new("show convenience", "List the convenience variables", convenience),
];

fn list(session: &mut Session, pattern: &str, listed: Listed) -> Result<Reply> {
    let frame = session
        .frame()
        .map_err(|_| error!("no frame is selected: the program is not being run"))?;
    if frame.function.is_none() {
        bail!("this frame has no debug information, so its variables are not known");
    }
    let pattern = regex_lite::Regex::new(pattern).map_err(|cause| error!("{pattern}: {cause}"))?;
    let mut variables = session.variable_views(&frame, listed);
    variables.retain(|variable| pattern.is_match(&variable.name));
    Ok(Reply::Variables {
        variables,
        none: if listed == Listed::Locals { "No locals." } else { "No arguments." },
    })
}

fn type_of(session: &mut Session, text: &str) -> Result<(Type, bool)> {
    session.evaluator().type_of(if text.is_empty() { "$" } else { text })
}

fn symbol_at(session: &mut Session, text: &str) -> Result<Reply> {
    let address = session.evaluator().address(required(text, "an address")?)?;
    let modules = session.debuggee.modules(session.process());
    let Some((module, symbol)) = modules.at(address).zip(modules.symbol_at(address)) else {
        return Ok(Reply::message(format!("No symbol matches {text}.")));
    };
    let offset = Some(address - symbol.address)
        .filter(|&offset| offset > 0)
        .map(|offset| format!(" + {offset}"));
    let section = module.section_at(address).map(|section| format!(" in section {}", section.0));
    let library =
        (Some(module) != modules.main()).then(|| format!(" of {}", module.image.path().display()));
    Ok(Reply::message(
        [Some(symbol.name()), offset, section, library].into_iter().flatten().collect::<String>(),
    ))
}

fn whereabouts(session: &mut Session, name: &str) -> Result<Reply> {
    let value = session.evaluator().evaluate_text(required(name, "a name")?)?;
    let kind =
        if matches!(value.ty.kind(), Kind::Function(_)) { "a function" } else { "a variable" };
    let place = match (&value.place, value.absence()) {
        (Place::Memory(address), _) => format!("{kind} at address {address}"),
        (Place::Register { register, .. }, _) => format!("a variable in ${register}"),
        (_, Some((absence, true))) => absence.to_string(),
        (Place::Pieces(_), _) => "a variable in several pieces".into(),
        _ => "a value that is computed, and stored nowhere".into(),
    };
    Ok(Reply::message(format!("Symbol \"{name}\" is {place}.")))
}

fn convenience(session: &mut Session, _: &str) -> Result<Reply> {
    let (all, format) = (session.values.convenience.clone(), session.settings.format);
    let evaluator = session.evaluator();
    let view = |(name, value)| crate::view::Variable {
        name: format!("${name}"),
        value: Renderer::new(evaluator.scope(), format).text(&value),
    };
    Ok(Reply::Variables {
        variables: all.into_iter().map(view).collect(),
        none: "No convenience variables.",
    })
}

impl Session {
    fn result_type(&self, function: Function) -> Type {
        Scope { debuggee: &self.debuggee, process: self.process(), frame: None }
            .completed(&Type::of(function.die()))
    }

    /// What `function` has just returned, with its number in the history.
    pub(super) fn returned_value(&mut self, function: Function) -> Option<(usize, String)> {
        let (ty, frame) = (self.result_type(function), self.frame().ok()?);
        let scope = Scope::of_frame(&self.debuggee, &frame);
        if matches!(ty.kind(), Kind::Void) {
            return None;
        }
        let cpu = self.debuggee.cpu_state(&frame).ok()??;
        let Some(value) = passing::returned(&ty, function.language(), &cpu)
            .filter(|_| keeps_result(function.entry(), scope))
        else {
            self.notify(format!("The function returned a {ty}, but where it put it is not known."));
            return None;
        };
        // An __m512i comes back in zmm0, and gets the lanes that the caller uses it with.
        let in_register = Place::Register {
            register: lanedb_arch::register::Register::Vector { number: 0, size: 64 },
            offset: 0,
        };
        let vector = value
            .address()
            .is_none()
            .then(|| value.clone().at(in_register).as_vector(scope))
            .flatten();
        let value = vector.map_or(value, |vector| vector.at(Place::Nowhere).with_settled_lanes());
        let text = Renderer::new(scope, self.settings.format)
            .standalone(&value)
            .unwrap_or_else(|error| format!("<{error}>"));
        Some((self.remember(value), text))
    }

    /// Puts the value of `text` where the function of `frame` returns its result.
    pub(super) fn set_return_value(
        &mut self,
        frame: &Frame,
        text: &str,
        cpu: &mut CpuState,
    ) -> Result<()> {
        let declared = frame.function.map(|function| self.result_type(function));
        let mut evaluator = self.evaluator();
        let value = evaluator.evaluate_text(text)?;
        let ty = declared.unwrap_or(value.ty.clone());
        if matches!(ty.kind(), Kind::Void) {
            bail!("this function returns no value");
        }
        let bytes = evaluator.convert(value, &ty)?.bytes(evaluator.scope())?;
        passing::set_returned(&ty, &bytes, evaluator.scope().language(), cpu)
            .ok_or_else(|| error!("a {ty} is not returned in registers that lanedb can set"))
    }
}

/// A copy of a function for constant arguments still returns its result; other copies may not.
fn keeps_result(entry: Address, scope: Scope) -> bool {
    let is_specialised = scope
        .modules()
        .symbol_at(entry)
        .is_some_and(|symbol| symbol.raw.contains(".constprop") && !symbol.raw.contains(".isra"));
    is_specialised || passing::follows_convention(entry, scope)
}
