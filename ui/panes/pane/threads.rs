//! The threads of all processes.

use std::ops::Range;

use lanedb::view::snapshot::Wanted;
use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::super::cells::padded;
use super::{Home, Model, Pane, RowAction, Spot, lines_of, pointer, stack};

/// The kernel's limit for a thread's name, and a space.
const NAME_WIDTH: usize = 16;

pub struct Threads;

impl Pane for Threads {
    fn length(&self, model: &Model, _: usize) -> usize {
        model.snapshot.threads.total
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, _: usize) -> Vec<Line<'a>> {
        let theme = &model.theme;
        lines_of(&model.snapshot.threads, rows, |_, thread| {
            let start = [
                pointer(thread.current, theme),
                Span::raw(format!(" {:<4} ", thread.id)),
                Span::styled(format!("LWP {:<7} ", thread.tid), theme.faint),
                padded(thread.name.as_deref().unwrap_or(""), NAME_WIDTH, Style::new()),
            ];
            let frame = thread.frame.iter().flat_map(|frame| stack::describe(frame, theme));
            start.into_iter().chain(frame).collect()
        })
    }

    fn home(&self, model: &Model, _: Size) -> Home {
        Home::Row(model.snapshot.threads.current.unwrap_or(0))
    }

    fn want(&self, rows: Range<usize>, wanted: &mut Wanted) {
        wanted.threads = rows;
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let thread = model.snapshot.threads.get(cursor.row)?;
        (action == RowAction::Select).then(|| format!("thread {}", thread.id))
    }
}
