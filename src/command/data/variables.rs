//! Commands about variables and types, and the values that functions return.

use std::sync::Arc;

use regex_lite::Regex;

use crate::command::interpreter::{Command, Interpreter};
use crate::command::parse::{self, first_word, required};
use crate::command::reply::Reply;
use crate::error::{bail, error};
use crate::symbols::{Die, Macros};
use crate::types::{Kind, Type};
use crate::value::{Place, Scope, Value};
use crate::view::{Listed, Variable};
use crate::{Result, view};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "info locals [-t TYPE] [REGEX]",
        "Show the selected frame's variables, or those whose type and name match",
        |session, pattern| list(session, pattern, Listed::Locals),
    )
    .or(&["info lo"]),
    Command::new(
        "info args [-t TYPE] [REGEX]",
        "Show the selected frame's arguments",
        |session, pattern| list(session, pattern, Listed::Arguments),
    ),
    Command::new(
        "info common [NAME]",
        "Show the frame's Fortran common blocks, or this one",
        common_blocks,
    ),
    Command::new(
        "ptype[/o] EXPR | TYPE",
        "Show a type with its members; /o adds their offsets and the holes",
        describe_type,
    )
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
    Command::new(
        "info printers",
        "List the printers, in the order in which they are tried",
        |session, _| {
            Ok(Reply::table(
                &["Type", "From"],
                session.debugger.printers().list().into_iter().map(Vec::from),
            ))
        },
    )
    .or(&["info pretty-printer"]),
    Command::new("info symbol EXPR", "Name the function or variable at an address", symbol_at),
    Command::new("info address NAME", "Say where a variable or function is", whereabouts),
    Command::new(
        "info scope LOCATION",
        "List the variables that a function or a line has",
        scope_at,
    ),
    Command::new(
        "info macro NAME",
        "Show the definition of a macro; the program needs -g3",
        |session, name| {
            let definition = macros(session)?
                .get(name)
                .ok_or_else(|| error!(NotFound, "no macro \"{name}\" is defined here"))
                .cloned()?;
            Ok(Reply::message(format!("#define {name}{definition}")))
        },
    ),
    Command::new(
        "macro expand EXPR",
        "Show an expression with its macros expanded",
        |session, text| {
            let expanded = crate::expr::expand_macros(text, &*macros(session)?)?;
            Ok(Reply::message(format!("expands to: {expanded}")))
        },
    ),
    Command::new(
        "init-if-undefined $NAME = EXPR",
        "Set a convenience variable that has no value yet",
        initialise,
    ),
    Command::new("show values", "List the last ten values of the history", |session, _| {
        let numbered = session.debugger.values.history.iter().enumerate().rev().take(10).rev();
        let values =
            numbered.map(|(index, value)| ((index + 1).to_string(), value.clone())).collect();
        Ok(dollars(session, values, "No values yet."))
    }),
    Command::new("show convenience", "List the convenience variables", convenience),
];

fn list(session: &mut Interpreter, pattern: &str, listed: Listed) -> Result<Reply> {
    let frame = session
        .frame()
        .map_err(|_| error!("no frame is selected: the program is not being run"))?;
    if frame.function.is_none() {
        return Ok(Reply::message(
            "This frame has no debug information, so its variables are not known.",
        ));
    }
    let (types, names) = patterns(pattern)?;
    let mut variables = view::variable_views(&session.debugger, &frame, listed);
    variables.retain(|variable| {
        let type_name = variable.details.as_ref().map_or("", |it| &it.type_name);
        names.is_match(&variable.name) && types.is_match(type_name)
    });
    Ok(Reply::Variables {
        variables,
        none: if listed == Listed::Locals { "No locals." } else { "No arguments." },
    })
}

/// Reads `[-q] [-t TYPE] [--] [NAME]`.
fn patterns(arguments: &str) -> Result<(Regex, Regex)> {
    let (mut words, mut types) = (parse::words(arguments).into_iter().peekable(), "");
    while let Some(option) = words.next_if(|word| word.starts_with('-')) {
        match option {
            "-q" => {}
            "-t" => types = required(words.next().unwrap_or_default(), "a pattern for the type")?,
            "--" => break,
            _ => bail!("unknown option {option}; there are -t and -q"),
        }
    }
    let names = words.collect::<Vec<_>>().join(" ");
    Ok((parse::pattern(types.trim_matches(['"', '\'']))?, parse::pattern(&names)?))
}

fn common_blocks(session: &mut Interpreter, wanted: &str) -> Result<Reply> {
    let (frame, format) = (session.frame()?, session.debugger.options.format);
    let scope = Scope::of_frame(session.debuggee(), &frame);
    let is_wanted = |block: &Die| {
        block.tag() == gimli::DW_TAG_common_block
            && (wanted.is_empty() || block.name().is_some_and(|it| it.eq_ignore_ascii_case(wanted)))
    };
    let (locals, mut lines, mut last_block) = (scope.locals(), Vec::new(), None);
    for local in &locals {
        let Some(block) = local.die.get().parent().filter(is_wanted) else { continue };
        if last_block.replace(block) != Some(block) {
            lines.push(match block.name().filter(|&name| name != "__BLNK__") {
                Some(name) => format!("Contents of F77 COMMON block {name}:"),
                None => "Contents of blank COMMON block:".into(),
            });
        }
        let variable =
            Variable::new(local.name.to_string(), scope.read_local(local), scope, format);
        lines.push(format!("{} = {}", variable.name, variable.value));
    }
    match (lines.is_empty(), wanted) {
        (true, "") => Ok(Reply::message("No common blocks.")),
        (true, _) => bail!(NotFound, "no common block \"{wanted}\" here"),
        _ => Ok(Reply::message(lines.join("\n"))),
    }
}

fn type_of(session: &mut Interpreter, text: &str) -> Result<(Type, bool)> {
    session.evaluator().type_of(if text.is_empty() { "$" } else { text })
}

fn describe_type(session: &mut Interpreter, arguments: &str) -> Result<Reply> {
    let (flags, text) = arguments.strip_prefix('/').map_or(("", arguments), first_word);
    // Types are always raw, which is what /r asks of gdb.
    if !flags.chars().all(|flag| "or".contains(flag)) {
        bail!("unknown modifier /{flags}; there is /o");
    }
    let (ty, _) = type_of(session, text)?;
    let evaluator = session.evaluator();
    let ty = match ty.pointee() {
        Some(target) if target.record().is_some_and(|it| it.is_declaration()) => evaluator
            .scope()
            .completed(target)
            .qualified_like(target)
            .pointer_to()
            .qualified_like(&ty),
        _ => evaluator.scope().completed(&ty),
    };
    let layout = flags.contains('o').then(|| ty.pointee().unwrap_or(&ty).layout()).flatten();
    Ok(Reply::message(layout.unwrap_or_else(|| format!("type = {}", ty.expanded()))))
}

fn scope_at(session: &mut Interpreter, place: &str) -> Result<Reply> {
    let sites = session
        .location(required(place, "a function or a line")?)?
        .existing_sites(&session.modules())?;
    let frame =
        session.debuggee().imagined_frame(session.process(), sites[0].address, sites[0].depth);
    let frame = frame.filter(|frame| frame.function.is_some());
    let frame = frame
        .ok_or_else(|| error!(Unavailable, "{place} has no debug information; build with -g"))?;
    let rows = Scope::of_frame(session.debuggee(), &frame).locals().into_iter().map(|local| {
        let (ty, kind) =
            (Type::of(local.die.get()), if local.is_parameter { "argument" } else { "local" });
        let size = ty.dynamic_entry().map_or(ty.size().to_string(), |_| "varies".into());
        vec![local.name.to_string(), kind.into(), size, ty.to_string()]
    });
    Ok(Reply::table(&["Name", "Kind", "Size", "Type"], rows))
}

fn macros(session: &mut Interpreter) -> Result<Arc<Macros>> {
    session
        .evaluator()
        .scope()
        .macros()
        .ok_or_else(|| error!(Unavailable, "no macros are recorded here; build with -g3"))
}

fn initialise(session: &mut Interpreter, text: &str) -> Result<Reply> {
    let name = text.split_once('=').and_then(|(name, _)| name.trim().strip_prefix('$'));
    let name = name.ok_or_else(|| error!("give an assignment: init-if-undefined $count = 0"))?;
    if !session.debugger.values.convenience.contains_key(name) {
        session.evaluator().evaluate_text(text)?;
    }
    Ok(Reply::NOTHING)
}

fn symbol_at(session: &mut Interpreter, text: &str) -> Result<Reply> {
    let address = session.evaluator().address(required(text, "an address")?)?;
    let modules = session.modules();
    let Some((module, symbol)) = modules.at(address).zip(modules.symbol_at(address)) else {
        return Ok(Reply::message(format!("No symbol matches {text}.")));
    };
    let offset = Some(address - symbol.address)
        .filter(|&offset| offset > 0)
        .map(|offset| format!(" + {offset}"));
    let section = module.section_at(address).map(|section| format!(" in section {}", section.0));
    let library = (Some(module) != modules.main().as_ref())
        .then(|| format!(" of {}", module.image.path().display()));
    Ok(Reply::message(
        [Some(symbol.name()), offset, section, library].into_iter().flatten().collect::<String>(),
    ))
}

fn whereabouts(session: &mut Interpreter, name: &str) -> Result<Reply> {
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

fn convenience(session: &mut Interpreter, _: &str) -> Result<Reply> {
    let all = session.debugger.values.convenience.clone().into_iter().collect();
    Ok(dollars(session, all, "No convenience variables."))
}

fn dollars(session: &mut Interpreter, all: Vec<(String, Value)>, none: &'static str) -> Reply {
    let format = session.debugger.options.format;
    let evaluator = session.evaluator();
    let view = |(name, value): (String, Value)| {
        let value = value.check_not_lost().map(|()| value);
        Variable::new(format!("${name}"), value, evaluator.scope(), format)
    };
    Reply::Variables { variables: all.into_iter().map(view).collect(), none }
}
