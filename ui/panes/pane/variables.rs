//! Locals and Watches: values as trees.

use std::borrow::Cow;
use std::ops::Range;

use lanedb::view::ValueKind;
use lanedb::view::snapshot::{Rows, Snapshot, VariableRow, Wanted};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{
    Action, Hint, Intent, Model, Motion, Pane, Row, RowAction, ScrollTarget, Selected, View, lanes,
    rows_of,
};
use crate::panes::controls::keys::ValueAction::{Display, Edit, Grid, Memory, Pin};
use crate::panes::render::cells::{padded, shortened};

/// The children that one unfolding adds.
const CHILDREN: u64 = 100;
const LONGEST_NAME: usize = 24;

#[derive(Clone, Copy)]
pub enum Variables {
    Locals,
    Watches,
}

fn indented_name(row: &VariableRow) -> (usize, &str) {
    (2 * row.path.len().saturating_sub(1), row.path.last().map_or("", String::as_str))
}

impl Variables {
    fn list(self, snapshot: &Snapshot) -> &Rows<VariableRow> {
        match self {
            Self::Locals => &snapshot.locals,
            Self::Watches => &snapshot.watches,
        }
    }

    fn at_cursor<'a>(self, view: View<'a>) -> Option<&'a VariableRow> {
        self.list(&view.model.snapshot).get(view.cursor)
    }

    fn has_changed(self, row: &VariableRow, model: &Model) -> bool {
        let function =
            |snapshot: &Snapshot| snapshot.frame.as_ref().map(|it| (it.level, it.function.clone()));
        let earlier = self.list(&model.earlier).known().find(|earlier| earlier.path == row.path);
        let is_comparable =
            row.display.is_some() || function(&model.earlier) == function(&model.snapshot);
        is_comparable
            && earlier.is_some_and(|it| it.value != row.value)
            && row.kind != ValueKind::Unavailable
    }

    fn row<'a>(self, row: &'a VariableRow, name_width: usize, view: View<'a>) -> Row<'a> {
        let (model, theme, (indent, name)) = (view.model, &view.model.theme, indented_name(row));
        let sign = match (row.has_children, model.unfolded.contains_key(&row.path)) {
            (false, _) => " ",
            (true, false) => "▸",
            (true, true) => "▾",
        };
        let mut line = Line::from(vec![
            Span::styled(format!("{:indent$}{sign} ", ""), theme.faint),
            padded(&format!("{name} "), name_width.saturating_sub(indent) + 1, theme.function),
        ]);
        // What would change the program is evaluated once at a stop, and not by the panes.
        let mut displays = model.stop.iter().flat_map(|stop| &stop.displays);
        let at_stop = displays
            .find(|it| Some(it.number) == row.display && row.type_name.is_empty() && indent == 0);
        let at_stop = at_stop.filter(|_| row.kind == ValueKind::Unavailable);
        let value = at_stop.map_or(&row.value, |it| &it.value);
        let is_missing = at_stop.map_or(row.kind == ValueKind::Unavailable, |it| it.has_failed);
        let more = if row.has_more_after { "  Enter shows more" } else { "" };
        let room = (view.left + view.width).saturating_sub(line.width() + more.len());
        let style = match () {
            _ if self.has_changed(row, model) => theme.changed,
            _ if is_missing => theme.faint,
            _ => Style::new(),
        };
        line.extend([
            Span::styled(shortened(value, room), style),
            Span::styled(more, theme.accent),
        ]);
        Row::new("", line)
    }

    /// Rows without their types.
    fn untyped_rows<'a>(self, view: View<'a>, rows: Range<usize>) -> Vec<Row<'a>> {
        let list = self.list(&view.model.snapshot);
        let names = rows.clone().filter_map(|row| list.get(row)).map(indented_name);
        let name_width = names.map(|(indent, name)| indent + name.width()).max().unwrap_or(0);
        rows_of(list, rows, |_, row| self.row(row, name_width.min(LONGEST_NAME) + 1, view))
    }
}

/// Puts a type at the right edge, if the value leaves room for it.
fn add_type(line: &mut Line, name: &str, view: View) {
    let gap = (view.left + view.width).checked_sub(line.width() + name.width() + 1);
    let gap = gap.filter(|&gap| gap >= 2 && name.len() <= view.width / 2);
    line.extend(gap.map(|gap| Span::styled(format!("{:gap$}{name}", ""), view.model.theme.faint)));
}

impl Pane for Variables {
    fn length(&self, view: View) -> usize {
        self.list(&view.model.snapshot).total
    }

    fn rows<'a>(&self, view: View<'a>, rows: Range<usize>) -> Vec<Row<'a>> {
        let (list, mut shown) =
            (self.list(&view.model.snapshot), self.untyped_rows(view, rows.clone()));
        for (row, index) in shown.iter_mut().zip(rows) {
            add_type(&mut row.text, list.get(index).map_or("", |it| &it.type_name), view);
        }
        shown
    }

    fn texts<'a>(&self, view: View<'a>, rows: Range<usize>) -> Vec<Option<Cow<'a, str>>> {
        self.untyped_rows(view, rows).into_iter().map(Row::into_text).collect()
    }

    fn absence(&self, model: &Model) -> String {
        match (self, &model.snapshot.frame) {
            (Self::Watches, _) => "No watches; :display EXPR adds one.".into(),
            (_, Some(frame)) if frame.line.is_none() => {
                "This code has no debug information.".into()
            }
            (_, Some(_)) => "No variables here.".into(),
            (_, None) => "The program is not running.".into(),
        }
    }

    fn home(&self, _: View) -> ScrollTarget {
        ScrollTarget::Stay
    }

    fn want(&self, _: View, rows: Range<usize>, wanted: &mut Wanted) {
        match self {
            Self::Locals => wanted.locals = rows,
            Self::Watches => wanted.watches = rows,
        }
    }

    fn act(&self, action: RowAction, view: View) -> Option<Intent> {
        let (row, unfolded) = (self.at_cursor(view)?, &view.model.unfolded);
        let parent = &row.path[..row.path.len() - 1];
        match action {
            RowAction::Select if row.has_more_after => {
                Some(Intent::Unfold(parent.into(), unfolded.get(parent).map(|shown| 2 * shown)))
            }
            RowAction::Select if unfolded.contains_key(&row.path) => self.steer(Motion::Left, view),
            RowAction::Select => self.steer(Motion::Right, view),
            RowAction::Remove => Some(Intent::Run(format!("undisplay {}", row.display?))),
            _ if row.expression.is_empty() => None,
            _ => row.lane_type.and_then(|_| lanes::retype(action, &row.expression, Vec::new())),
        }
    }

    fn steer(&self, motion: Motion, view: View) -> Option<Intent> {
        let row = self.at_cursor(view)?;

        match (motion, view.model.unfolded.contains_key(&row.path)) {
            (Motion::Right, false) if row.has_children => {
                Some(Intent::Unfold(row.path.clone(), Some(CHILDREN)))
            }
            (Motion::Right, true) => Some(Intent::GoToRow(view.cursor + 1)),
            // The names would scroll out of view, which only a value that is cut is worth.
            (Motion::Right, false) if row.value.width() + LONGEST_NAME < view.left + view.width => {
                Some(Intent::GoToRow(view.cursor))
            }
            (Motion::Left, _) if view.left > 0 => None,
            (Motion::Left, true) => Some(Intent::Unfold(row.path.clone(), None)),
            (Motion::Left, false) => row.parent.map(Intent::GoToRow),
            _ => None,
        }
    }

    fn click(&self, column: usize, view: View) -> Option<Intent> {
        let is_on_sign = column.abs_diff(indented_name(self.at_cursor(view)?).0) <= 1;
        self.act(RowAction::Select, view).filter(|_| is_on_sign)
    }

    fn selected(&self, view: View) -> Option<Selected> {
        self.at_cursor(view).map(|row| Selected::of(row.expression.clone()))
    }

    fn hints(&self) -> &'static [Hint] {
        const HINTS: &[Hint] = &[
            (Action::AtCursor(RowAction::Remove), "remove"),
            (Action::AtCursor(RowAction::Select), "unfold"),
            (Action::OnValue(Display), "add watch"),
            (Action::OnValue(Edit), "edit"),
            (Action::OnValue(Pin), "pin"),
            (Action::OnValue(Memory), "memory"),
            (Action::OnValue(Grid), "grid"),
        ];
        if matches!(self, Self::Watches) { HINTS } else { &HINTS[1..] }
    }
}
