//! The panes. Each turns the model into rows of text; frames, scrolling and focus are common.

mod assembly;
mod breakpoints;
pub mod console;
pub mod lanes;
pub mod output;
mod registers;
mod source;
mod stack;
mod threads;

use std::ops::Range;

use lanedb::view::snapshot::{Rows, Wanted};
use ratatui::layout::Size;
use ratatui::text::{Line, Span};

use super::keys::RowAction;
use super::model::Model;
use super::scroll::Home;
use super::theme::Theme;

/// A pane's name is its title. Tab visits them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PaneId {
    Source,
    Assembly,
    Registers,
    Lanes,
    Stack,
    Threads,
    Breakpoints,
    Output,
    Console,
}

impl PaneId {
    pub const ALL: [Self; 9] = {
        use PaneId::*;
        [Source, Assembly, Registers, Lanes, Stack, Threads, Breakpoints, Output, Console]
    };

    pub fn pane(self) -> &'static dyn Pane {
        match self {
            Self::Source => &source::Source,
            Self::Assembly => &assembly::Assembly,
            Self::Registers => &registers::Registers,
            Self::Lanes => &lanes::Lanes,
            Self::Stack => &stack::Stack,
            Self::Threads => &threads::Threads,
            Self::Breakpoints => &breakpoints::Breakpoints,
            Self::Output => &output::Output,
            Self::Console => &console::Console,
        }
    }
}

/// A row of a pane, which may depend on the pane's width.
#[derive(Clone, Copy)]
pub struct Spot {
    pub row: usize,
    pub width: usize,
}

pub trait Pane {
    /// The number of rows.
    fn length(&self, model: &Model, width: usize) -> usize;

    /// These rows. Their text may be anything: it is made harmless when it is drawn.
    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, width: usize) -> Vec<Line<'a>>;

    /// What is said when there are no rows.
    fn absence(&self, _model: &Model) -> String {
        "The program is not running.".into()
    }

    /// What follows the title.
    fn subject(&self, _model: &Model) -> Option<String> {
        None
    }

    fn home(&self, _model: &Model, _size: Size) -> Home {
        Home::Row(0)
    }

    /// Asks the engine for these rows, if the snapshot holds only those that are asked for.
    fn want(&self, _rows: Range<usize>, _wanted: &mut Wanted) {}

    /// The command line that does `action` at the cursor.
    fn command(&self, _action: RowAction, _model: &Model, _cursor: Spot) -> Option<String> {
        None
    }

    /// Whether it stays up to date while the program runs. The others fade.
    fn is_live(&self) -> bool {
        false
    }

    fn has_cursor(&self) -> bool {
        !self.is_live()
    }

    /// Whether arrows point to rows out of view. In code, there always are some.
    fn marks_hidden_rows(&self) -> bool {
        true
    }
}

/// The lines of `rows`. One that the engine has yet to send is blank.
fn lines_of<'a, T>(
    list: &'a Rows<T>,
    rows: Range<usize>,
    line: impl Fn(usize, &'a T) -> Line<'a>,
) -> Vec<Line<'a>> {
    rows.map(|row| list.get(row).map(|item| line(row, item)).unwrap_or_default()).collect()
}

/// The column that points to where the program stands.
fn pointer(is_current: bool, theme: &Theme) -> Span<'static> {
    Span::styled(if is_current { "▶" } else { " " }, theme.current)
}
