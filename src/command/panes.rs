//! What the panes need beyond the views: the values of displays and of typed expressions.

use lanedb_arch::register::Register;

use super::data::{display_texts, display_value};
use super::interpreter::Interpreter;
use crate::debugger::Focus;
use crate::symbols::Function;
use crate::view::snapshot::{Observer, Pinned, Snapshot, Wanted, Watched};
use crate::view::{self, Grid, LaneRow, WantedGrid};
use crate::{Address, Result};

/// How far up the stack the variables of a grid are looked for.
const MOST_CALLERS: usize = 12;

impl Interpreter {
    pub fn snapshot(&mut self, observer: &mut Observer, wanted: &Wanted) -> Snapshot {
        self.has_panes = true;
        let (watched, mut pins) =
            self.without_effects(|it| (it.watched(), it.pinned(&wanted.pins)));
        let snapshot = observer.snapshot(&self.debugger, self.focus(), wanted, watched);
        let mut rows: Vec<_> = pins.iter_mut().filter_map(|pin| pin.row.as_mut().ok()).collect();
        for row in &mut rows {
            let mask = snapshot.masks.iter().find(|it| it.integer.is_some() && it.is_same_as(row));
            mask.into_iter().for_each(|mask| row.spread_bits(mask.cells.len()));
        }
        LaneRow::align_masks(&mut rows);
        let grid = wanted.grid.as_ref().map(|wanted| {
            let grid = self.without_effects(|it| it.grid_in_sight(&wanted.arguments))?;
            let time = [self.debugger.generation(), self.script.commands_run];
            observer.grid.view(&grid, wanted, time, self.evaluator().scope())
        });
        Snapshot { pins, grid, is_in_block: self.is_in_block(), ..snapshot }
    }

    /// The nearest cell of a grid, beyond its cursor, that differs or is not finite.
    pub fn search_grid(&mut self, wanted: &WantedGrid, is_backwards: bool) -> Result<[u64; 2]> {
        let grid = self.without_effects(|it| it.grid_in_sight(&wanted.arguments))?;
        let interrupter = self.debugger.interrupter.clone();
        interrupter.reset();
        grid.find(wanted.cursor, is_backwards, self.evaluator().scope(), &interrupter)
    }

    /// A grid stays in view during a call from the function that has its variables.
    fn grid_in_sight(&mut self, arguments: &str) -> Result<Grid> {
        let mut own = self.grid(self.focus(), arguments);
        if let (Ok(grid), None) = (&mut own, self.focus()) {
            grid.owner = Some("the program's file".into());
        }
        let Some(Focus { thread, level }) = self.focus() else { return own };
        let frames = self.debugger.debuggee().frames(thread, level..level + MOST_CALLERS + 1)?;
        // A callee may have variables with the same names.
        let home = frames.iter().position(|it| {
            it.function.is_some() && it.function.as_ref().map(Function::name) == self.grid_home
        });
        let callers = match home {
            Some(distance @ 1..) => &frames[distance..],
            _ if own.is_ok() => return own,
            _ => frames.get(1..).unwrap_or_default(),
        };
        for frame in callers {
            let focus = Some(Focus { thread, level: frame.level });
            if let Ok(mut grid) = self.grid(focus, arguments) {
                grid.owner = view::bare_frame_view(&self.debugger, frame).function;
                return Ok(grid);
            }
        }
        own
    }

    /// Where an expression points, or else where its value lies.
    pub fn locate(&mut self, expression: &str) -> Result<Address> {
        self.without_effects(|session| {
            let mut evaluator = session.evaluator();
            let value = evaluator.evaluate_text(expression)?;
            let is_pointer = value.ty.pointee().is_some()
                || value.ty.size() == 8 && value.ty.integer_signedness().is_some();
            value
                .address()
                .filter(|_| !is_pointer)
                .map_or_else(|| evaluator.address(expression), Ok)
        })
    }

    /// The panes evaluate as often as they need to, so nothing that they evaluate may have effects.
    fn without_effects<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let saved = self.debugger.forbid_effects();
        let result = work(self);
        self.debugger.allow_effects(saved);
        result
    }

    fn watched(&mut self) -> Vec<Watched> {
        let displays = display_texts(self);
        let watched = |(number, expression): (u32, String)| {
            // With a /FORMAT, it is shown as `display` shows it.
            let shown = expression
                .starts_with('/')
                .then(|| display_value(self, number, expression.clone()));
            let (value, formatted) = match shown.transpose() {
                Ok(formatted) => (self.evaluator().evaluate_text(&expression), formatted),
                Err(error) => (Err(error), None),
            };
            Watched { number, expression, value, formatted }
        };
        displays.into_iter().map(watched).collect()
    }

    fn pinned(&mut self, expressions: &[String]) -> Vec<Pinned> {
        let mut evaluator = self.evaluator();
        let pin = |expression: &String| {
            let value = evaluator.evaluate_text(expression).and_then(|it| evaluator.indexable(it));
            let rows =
                value.and_then(|it| LaneRow::all_of_value(expression, &it, evaluator.scope()));
            let register =
                expression.strip_prefix(['$', '%']).and_then(|it| Register::parse(it, 64));
            let rows = match rows {
                Ok(rows) => rows.into_iter().map(|row| Ok(LaneRow { register, ..row })).collect(),
                Err(error) => vec![Err(error)],
            };
            Vec::from_iter(
                rows.into_iter().map(|row| Pinned { expression: expression.clone(), row }),
            )
        };
        expressions.iter().flat_map(pin).collect()
    }
}
