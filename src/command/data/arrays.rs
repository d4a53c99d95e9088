//! Commands that show whole arrays: `compare` and `grid`.

use lanedb_arch::lane::LaneKind;

use crate::Result;
use crate::command::interpreter::{Command, DifferingElement, Interpreter};
use crate::command::parse::required;
use crate::command::reply::Reply;
use crate::debugger::Focus;
use crate::error::{bail, error};
use crate::expr::Evaluator;
use crate::types::{Kind, Type};
use crate::value::{Content, Elements, Scope, Shape, Value};
use crate::view::{self, Comparison, Grid, NamedArray};

/// `grid` compares all of two arrays that have at most so many elements.
const MOST_COMPARED_AT_ONCE: u64 = 1 << 24;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "compare EXPR EXPR [ULPS]",
        "Say where two arrays, containers, matrices or vectors differ by more than ULPS",
        compare,
    ),
    Command::new(
        "grid EXPR [EXPR] [ROWS COLUMNS [STRIDE] | ULPS]",
        "Show two dimensions as rows and columns, or where two such arrays differ; a pointer needs its shape",
        grid,
    ),
];

fn compare(session: &mut Interpreter, arguments: &str) -> Result<Reply> {
    let mut evaluator = session.evaluator();
    let (names, tolerance) = match evaluator.split_arguments(arguments)[..] {
        [a, b] => ([a, b], 0),
        [a, b, ulps] => ([a, b], count(&mut evaluator, ulps, "ULPS")?),
        [only]
            if !only.is_empty()
                && let Err(mistake) = evaluator.parse(only) =>
        {
            return Err(first_mistake(&evaluator, only).unwrap_or(mistake));
        }
        _ => bail!("give two arrays, as in: compare out expected, or compare p[0:n] q[0:n] 4"),
    };
    let operands = [operand(&mut evaluator, names[0])?, operand(&mut evaluator, names[1])?];
    let arrays = named_arrays(operands.into(), None, evaluator.scope())?;
    let arrays = [arrays[0].clone(), arrays[1].clone()];
    Ok(Reply::Comparison(compared(session, &arrays, tolerance)?.into()))
}

/// The mistake in the first word of a list, which keeps the list from being split.
fn first_mistake(evaluator: &Evaluator, list: &str) -> Option<crate::Error> {
    evaluator.parse(list.split(' ').next()?).err()
}

/// Compares, and keeps the first element that differs for `origin` and `watch`.
fn compared(session: &mut Interpreter, arrays: &[NamedArray; 2], ulps: u64) -> Result<Comparison> {
    let (interrupter, generation) =
        (session.debugger.interrupter.clone(), session.debugger.generation());
    let (comparison, value) =
        view::compare(arrays, ulps, session.evaluator().scope(), &interrupter)?;
    let program = session.debugger.program_path().map(Into::into);
    session.differing = (comparison.element.clone().zip(value))
        .map(|(text, value)| DifferingElement { text, value, generation, program });
    session.set_number("_differing", comparison.differing.min(i32::MAX as u64).into());
    Ok(comparison)
}

fn grid(session: &mut Interpreter, arguments: &str) -> Result<Reply> {
    let grid = session.grid(session.focus(), required(arguments, "an array of two dimensions")?)?;
    let is_small = |it: &(&[NamedArray; 2], _)| it.0[0].elements.count() <= MOST_COMPARED_AT_ONCE;
    let pair = grid.compared().filter(is_small);
    let comparison = pair.map(|(arrays, ulps)| compared(session, arrays, ulps)).transpose()?;
    let first = comparison.as_ref().and_then(|it| it.first.as_ref());
    let cursor = first.map_or([0, 0], |first| [first.position[0], first.position[1]]);
    let mut view = grid.excerpt(cursor, session.evaluator().scope())?;
    view.comparison = comparison.map_or(Vec::new(), |it| [vec![it.summary], it.notes].concat());
    view.arguments = arguments.into();
    session.grid_home = session.frame().ok().and_then(|it| Some(it.function?.name()));
    Ok(Reply::Grid(view.into()))
}

impl Interpreter {
    /// What the arguments of `grid` mean in one frame.
    pub(in crate::command) fn grid(
        &mut self,
        focus: Option<Focus>,
        arguments: &str,
    ) -> Result<Grid> {
        let mut evaluator = self.debugger.evaluator(focus);
        let words: Vec<_> = arguments.split(' ').map(spaced_shape).collect();
        let arguments = words.join(" ");
        let (mut operands, mut numbers) = (Vec::new(), Vec::new());
        for text in evaluator.split_arguments(&arguments) {
            let (name, value) = operand(&mut evaluator, text)?;
            match value.ty.integer_signedness() {
                Some(_) if !operands.is_empty() => numbers.push(evaluator.number(value)?.integer()),
                _ if operands.len() < 2 && numbers.is_empty() => operands.push((name, value)),
                _ => bail!("{text} must be an integer, and not {}", value.ty),
            }
        }
        let count = |number: i128| {
            u64::try_from(number).map_err(|_| error!("the count {number} is negative"))
        };
        let (shape, tolerance) = match numbers[..] {
            [] => (None, 0),
            [ulps] if operands.len() == 2 => (None, count(ulps)?),
            [rows, columns] | [rows, columns, _] => {
                let stride = numbers.get(2).map(|&stride| stride as i64);
                (Some(Shape { rows: count(rows)?, columns: count(columns)?, stride }), 0)
            }
            _ => bail!("a shape is rows, columns and perhaps a stride, as in: grid pixels 480 640"),
        };
        if let Some((name, _)) =
            operands.iter().find(|it| shape.is_none() && it.1.ty.pointee().is_some())
        {
            bail!(
                "{name} is a pointer, which has no shape; give one: grid {name} ROWS COLUMNS [STRIDE]"
            );
        }
        Grid::new(named_arrays(operands, shape, evaluator.scope())?, tolerance)
    }
}

/// `480x640` as two numbers.
fn spaced_shape(word: &str) -> String {
    let is_count = |text: &str| text.parse::<u64>().is_ok_and(|count| count > 0);
    match word.split_once('x') {
        Some((rows, columns)) if is_count(rows) && is_count(columns) => format!("{rows} {columns}"),
        _ => word.into(),
    }
}

fn count(evaluator: &mut Evaluator, text: &str, what: &str) -> Result<u64> {
    let value = evaluator.evaluate_text(text).and_then(|value| evaluator.indexable(value))?;
    let number =
        value.ty.integer_signedness().map(|_| value.number(evaluator.scope())).transpose()?;
    let number = number.and_then(|number| u64::try_from(number.integer()).ok());
    number.ok_or_else(|| error!("{what} must be a whole number from 0 up, and not {text}"))
}

/// The array, the vector or the plain pointer that `text` stands for.
fn operand<'t>(evaluator: &mut Evaluator, text: &'t str) -> Result<(&'t str, Value)> {
    let value = evaluator.evaluate_text(text)?;
    // A literal is compared without its terminator.
    if let Some(count) = value
        .ty
        .as_array()
        .filter(|it| text.ends_with('"') && it.stride == 1)
        .and_then(|it| it.count)
    {
        return Ok((text, value.part(0, Type::character().array_of(count.saturating_sub(1)))));
    }
    // `&a` is all of `a`, but a pointer to an array may have any number of rows.
    let scope = evaluator.scope();
    let is_whole = |it: &Value| {
        it.container(scope, 0).is_some() || text.starts_with('&') && it.ty.as_array().is_some()
    };
    let whole = value.ty.pointee().and_then(|_| value.target(scope).ok()).filter(is_whole);
    let value =
        evaluator.indexable(whole.unwrap_or(value)).map_err(|cause| error!("{text}: {cause}"))?;
    Ok(match value.container(evaluator.scope(), 0).map(|container| container.content) {
        Some(Content::Pointer(pointer)) => (text, pointer),
        _ => (text, value),
    })
}

fn named_arrays(
    operands: Vec<(&str, Value)>,
    shape: Option<Shape>,
    scope: Scope,
) -> Result<Vec<NamedArray>> {
    let mut operands: Vec<_> =
        operands.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    if let [a, b] = &mut operands[..] {
        adopt_lanes(a, &b.1, scope);
        adopt_lanes(b, &a.1, scope);
    }
    let named = |(name, value): (String, Value)| {
        let elements = match shape {
            Some(shape) => Elements::shaped(&value, shape, scope),
            None if value.ty.pointee().is_some() => {
                bail!("{name} is a pointer, which has no length; give one, as in {name}[0:n]")
            }
            None => Elements::of(&value, scope),
        };
        let elements = elements.map_err(|cause| error!("{name}: {cause}"))?;
        Ok(NamedArray { name, elements })
    };
    operands.into_iter().map(named).collect()
}

/// A register or an `__m512i` does not say what its lanes are, and the other operand may.
fn adopt_lanes((name, value): &mut (String, Value), other: &Value, scope: Scope) {
    let inferred = |value: &Value| match value.ty.kind() {
        Kind::Vector { lane, is_inferred: true, .. } => lane.as_lane(),
        _ => None,
    };
    let Some(own) = inferred(value) else { return };
    let wanted = match inferred(other) {
        Some(lane) => Some(lane).filter(|lane| lane.kind() != LaneKind::Hex),
        None => Elements::of(other, scope).ok().and_then(|it| it.element.ty.as_element_lane()),
    };
    // Code that computes with floats has settled what they are.
    if let Some(wanted) = wanted.filter(|&it| it != own && !own.is_float()) {
        (*name, *value) = (format!("{name}.{wanted}"), value.with_lanes(wanted));
    }
}
