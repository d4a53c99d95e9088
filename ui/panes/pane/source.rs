//! The source file of the selected frame.

use std::ops::Range;

use lanedb::view::snapshot::SourceView;
use lanedb::view::{BreakpointView, SiteView, file_name};
use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Home, Model, Pane, RowAction, Spot, breakpoints, pointer};

pub struct Source;

fn text(model: &Model) -> Option<(&SourceView, &[String])> {
    let source = model.snapshot.source.as_ref()?;
    Some((source, &source.text.as_ref()?.lines))
}

fn is_at(breakpoint: &BreakpointView, source: &SourceView, row: usize) -> bool {
    let is_here = |site: &SiteView| {
        site.line == Some(row as u32 + 1) && site.path.as_ref() == Some(&source.place.file)
    };
    breakpoint.locations.iter().any(is_here)
}

impl Pane for Source {
    fn length(&self, model: &Model, _: usize) -> usize {
        text(model).map_or(0, |(_, lines)| lines.len())
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, _: usize) -> Vec<Line<'a>> {
        let (Some((source, lines)), theme) = (text(model), &model.theme) else { return Vec::new() };
        let digits = lines.len().to_string().len();
        let line = |row: usize| {
            let is_current =
                model.snapshot.frame.is_some() && source.place.line as usize == row + 1;
            let (number, code) = if is_current {
                (theme.current, theme.strong)
            } else {
                (theme.faint, Style::new())
            };
            Line::from(vec![
                breakpoints::mark(model, |breakpoint| is_at(breakpoint, source, row)),
                pointer(is_current, theme),
                Span::styled(format!("{:>width$} ", row + 1, width = digits + 1), number),
                Span::styled(&lines[row], code),
            ])
        };
        rows.map(line).collect()
    }

    fn absence(&self, model: &Model) -> String {
        match &model.snapshot.source {
            Some(SourceView { place, text: None }) => {
                format!("Cannot find {}; name its folder with :directory", place.file.display())
            }
            Some(_) => "The file is empty.".into(),
            None if model.snapshot.assembly.total == 0 => "No source.".into(),
            None => "This code has no line information; build it with -g.".into(),
        }
    }

    fn subject(&self, model: &Model) -> Option<String> {
        Some(file_name(&model.snapshot.source.as_ref()?.place.file))
    }

    fn home(&self, model: &Model, _: Size) -> Home {
        Home::Row(text(model).map_or(0, |(source, _)| source.place.line.saturating_sub(1) as usize))
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let (source, _) = text(model).filter(|_| action == RowAction::Break)?;
        let location = format!("{}:{}", source.place.file.display(), cursor.row + 1);
        Some(breakpoints::toggle(model, &location, |it| is_at(it, source, cursor.row)))
    }

    fn marks_hidden_rows(&self) -> bool {
        false
    }
}
