//! The frames of the selected thread.

use std::ops::Range;

use lanedb::view::FrameView;
use lanedb::view::snapshot::Wanted;
use ratatui::layout::Size;
use ratatui::text::{Line, Span};

use super::{Home, Model, Pane, RowAction, Spot, Theme, lines_of, pointer};

pub struct Stack;

/// A frame's function and place.
pub fn describe<'a>(frame: &'a FrameView, theme: &Theme) -> Vec<Span<'a>> {
    if frame.signal_frame {
        return vec![Span::styled("<signal handler called>", theme.notable)];
    }
    let mut spans = vec![Span::styled(frame.function.as_deref().unwrap_or("??"), theme.function)];
    let arguments: Vec<_> =
        frame.arguments.iter().map(|it| format!("{}={}", it.name, it.value)).collect();
    spans.extend((!arguments.is_empty()).then(|| format!(" ({})", arguments.join(", ")).into()));
    spans.push(Span::raw(match (&frame.file, frame.line, &frame.library) {
        (Some(file), Some(line), _) => format!("  {file}:{line}"),
        (.., Some(library)) => format!("  {} in {library}", frame.address),
        _ => format!("  {}", frame.address),
    }));
    spans.extend(frame.inlined.then(|| Span::styled("  inlined", theme.faint)));
    spans.extend(frame.guessed.then(|| Span::styled("  guessed", theme.notable)));
    spans
}

impl Pane for Stack {
    fn length(&self, model: &Model, _: usize) -> usize {
        model.snapshot.stack.total
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, _: usize) -> Vec<Line<'a>> {
        let (stack, theme) = (&model.snapshot.stack, &model.theme);
        let digits = rows.end.saturating_sub(1).to_string().len();
        lines_of(stack, rows, |level, frame| {
            let number = Span::styled(format!(" #{level:<digits$} "), theme.faint);
            let start = [pointer(stack.current == Some(level), theme), number];
            start.into_iter().chain(describe(frame, theme)).collect()
        })
    }

    fn home(&self, model: &Model, _: Size) -> Home {
        Home::Row(model.snapshot.stack.current.unwrap_or(0))
    }

    fn want(&self, rows: Range<usize>, wanted: &mut Wanted) {
        wanted.stack = rows;
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let exists = cursor.row < model.snapshot.stack.total;
        (action == RowAction::Select && exists).then(|| format!("frame {}", cursor.row))
    }
}
