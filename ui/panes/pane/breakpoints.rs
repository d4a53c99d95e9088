//! The list of breakpoints, and their marks in the code.

use std::ops::Range;

use lanedb::view::{BreakpointKind, BreakpointView};
use ratatui::text::{Line, Span};

use super::{Model, Pane, RowAction, Spot};
use crate::text::breakpoint_names;

pub struct Breakpoints;

/// The column that shows whether any breakpoint `is_here`, and whether it is on.
pub fn mark(model: &Model, is_here: impl Fn(&BreakpointView) -> bool) -> Span<'static> {
    let here = model.snapshot.breakpoints.iter().filter(|breakpoint| is_here(breakpoint));
    let symbol = match here.map(|breakpoint| breakpoint.enabled).max() {
        Some(true) => "●",
        Some(false) => "○",
        None => " ",
    };
    Span::styled(symbol, model.theme.breakpoint)
}

/// The command that deletes the breakpoints at `location`, or sets one if there are none. One
/// that was set on a line without code stands further down, and is known by its text.
pub fn toggle(model: &Model, location: &str, is_here: impl Fn(&BreakpointView) -> bool) -> String {
    let here = model.snapshot.breakpoints.iter().filter(|it| it.what == location || is_here(it));
    let numbers: String = here.map(|breakpoint| format!(" {}", breakpoint.number)).collect();
    if numbers.is_empty() { format!("break {location}") } else { format!("delete{numbers}") }
}

fn place(breakpoint: &BreakpointView) -> String {
    let what = &breakpoint.what;
    match &breakpoint.locations[..] {
        [] if matches!(breakpoint.kind, BreakpointKind::Breakpoint | BreakpointKind::Dprintf) => {
            format!("{what} (pending)")
        }
        [] => what.clone(),
        [site] => {
            let line =
                site.file.as_ref().zip(site.line).map(|(file, line)| format!("{file}:{line}"));
            let function = site.function.as_deref().unwrap_or("??");
            format!("{function}  {}", line.unwrap_or(site.address.to_string()))
        }
        sites => format!("{what} ({} locations)", sites.len()),
    }
}

impl Pane for Breakpoints {
    fn length(&self, model: &Model, _: usize) -> usize {
        model.snapshot.breakpoints.len()
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, _: usize) -> Vec<Line<'a>> {
        let theme = &model.theme;
        let line = |breakpoint: &BreakpointView| {
            let BreakpointView { number, hits, .. } = *breakpoint;
            let condition = breakpoint.condition.as_ref().map(|it| format!("  if {it}"));
            let hits = (hits > 0).then(|| format!("  hit {hits}×"));
            Line::from(vec![
                mark(model, |other| other.number == number),
                Span::raw(format!(" {number:<2} ")),
                Span::styled(format!("{} ", breakpoint_names(breakpoint.kind).1), theme.faint),
                Span::raw(place(breakpoint)),
                Span::styled(condition.unwrap_or_default(), theme.notable),
                Span::styled(hits.unwrap_or_default(), theme.faint),
            ])
        };
        model.snapshot.breakpoints[rows].iter().map(line).collect()
    }

    fn absence(&self, _: &Model) -> String {
        "No breakpoints; b sets one at the cursor in Source or Assembly.".into()
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let breakpoint = model.snapshot.breakpoints.get(cursor.row)?;
        let verb = match action {
            RowAction::Break => "delete",
            RowAction::Select if breakpoint.enabled => "disable",
            RowAction::Select => "enable",
            _ => return None,
        };
        Some(format!("{verb} {}", breakpoint.number))
    }
}
