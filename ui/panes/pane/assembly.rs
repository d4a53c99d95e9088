//! The instructions of the selected frame's function.

use std::ops::Range;

use lanedb::view::snapshot::Wanted;
use lanedb::view::{BreakpointView, ListingLine};
use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Home, Model, Pane, RowAction, Spot, breakpoints, lines_of, pointer};

/// From this width, whole addresses are shown beside the offsets.
const ROOM_FOR_ADDRESSES: usize = 64;

pub struct Assembly;

fn is_at(breakpoint: &BreakpointView, line: &ListingLine) -> bool {
    breakpoint.locations.iter().any(|site| site.address == line.address)
}

fn position(line: &ListingLine, width: usize) -> String {
    let offset = line.offset.map(|offset| format!("+{offset}"));
    match offset {
        Some(offset) if width >= ROOM_FOR_ADDRESSES => format!("{:x} {offset:>5}", line.address.0),
        Some(offset) => offset,
        None => format!("{:x}", line.address.0),
    }
}

impl Pane for Assembly {
    fn length(&self, model: &Model, _: usize) -> usize {
        model.snapshot.assembly.total
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, width: usize) -> Vec<Line<'a>> {
        let (code, theme) = (&model.snapshot.assembly, &model.theme);
        let shown = rows.clone().filter_map(|row| code.get(row));
        let digits = shown.map(|line| position(line, width).len()).fold(3, usize::max);
        lines_of(code, rows, |_, line| {
            let (mnemonic, operands) =
                line.text.split_at(line.text.find(' ').unwrap_or(line.text.len()));
            let (number, text) = if line.current {
                (theme.current, theme.strong)
            } else {
                (theme.faint, Style::new())
            };
            let comment = line.comment.as_ref().map(|comment| format!(" {comment}"));
            Line::from(vec![
                breakpoints::mark(model, |breakpoint| is_at(breakpoint, line)),
                pointer(line.current, theme),
                Span::styled(format!(" {:>digits$} ", position(line, width)), number),
                Span::styled(mnemonic, theme.mnemonic.patch(text)),
                Span::styled(operands, text),
                Span::styled(comment.unwrap_or_default(), theme.faint),
            ])
        })
    }

    fn absence(&self, model: &Model) -> String {
        match &model.snapshot.frame {
            Some(frame) => format!("There is no code at {}.", frame.address),
            None => "No code.".into(),
        }
    }

    fn subject(&self, model: &Model) -> Option<String> {
        let code = &model.snapshot.assembly;
        code.get(code.current?)?.symbol.clone()
    }

    fn home(&self, model: &Model, _: Size) -> Home {
        Home::Row(model.snapshot.assembly.current.unwrap_or(0))
    }

    fn want(&self, rows: Range<usize>, wanted: &mut Wanted) {
        wanted.assembly = rows;
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let line =
            model.snapshot.assembly.get(cursor.row).filter(|_| action == RowAction::Break)?;
        Some(breakpoints::toggle(model, &format!("*{}", line.address), |it| is_at(it, line)))
    }

    fn marks_hidden_rows(&self) -> bool {
        false
    }
}
