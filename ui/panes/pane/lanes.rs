//! The operands of the current instruction, lane by lane, and what is wrong with them.

use std::ops::Range;

use lanedb::diagnose::LaneState;
use lanedb::view::{LaneRow, LaneTable};
use lanedb_arch::lane::LaneType;
use lanedb_arch::register::Register;
use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::super::cells::{padded, wrap};
use super::{Home, Model, Pane, RowAction, Spot, Theme};
use crate::text::lane_sentence;
use crate::text::lanes::{Grid, label};

pub struct Lanes;

/// The pane's rows.
#[derive(Default)]
struct Sheet<'a> {
    /// Each with the operand that it shows, if it shows one.
    lines: Vec<(Line<'a>, Option<&'a LaneRow>)>,
    /// The block with the first guilty lane, or else the first, and what is said under it.
    chief: Range<usize>,
}

impl<'a> Sheet<'a> {
    fn new(model: &'a Model, width: usize) -> Self {
        let (finding, theme) = (&model.snapshot.finding, &model.theme);
        let mut sheet = Self::default();
        let hints = || finding.hints.iter().map(|hint| format!("Hint: {hint}"));
        let Some(table) = &model.snapshot.lanes else {
            sheet.say(finding.lanes.iter().filter_map(lane_sentence), theme.fault, width);
            sheet.say(hints(), theme.notable, width);
            sheet.chief = 0..sheet.lines.len();
            return sheet;
        };
        let grid = airy_grid(table, width);
        let guilty = table.states.iter().position(|&state| state == LaneState::Fault);
        for lanes in &grid.blocks {
            let (start, block) = (sheet.lines.len(), Block { table, grid: &grid, lanes, theme });
            sheet.lines.push((block.header(), None));
            let rows = table.rows.iter().filter(|row| row.cells.len() > lanes.start);
            sheet.lines.extend(rows.map(|row| (block.operand(row), Some(row))));
            let verdicts = finding.lanes.iter().filter(|verdict| lanes.contains(&verdict.lane));
            sheet.say(verdicts.filter_map(lane_sentence), theme.fault.not_bold(), width);
            if lanes.contains(&guilty.unwrap_or(0)) {
                sheet.say(hints(), theme.notable, width);
                sheet.chief = start..sheet.lines.len();
            }
        }
        sheet
    }

    fn say(&mut self, sentences: impl Iterator<Item = String>, style: Style, width: usize) {
        let rows = sentences.flat_map(|sentence| wrap(&sentence, width));
        self.lines.extend(rows.map(|row| (Line::styled(row, style), None)));
    }
}

/// The grid, with more space between its columns where there is room to spare.
fn airy_grid(table: &LaneTable, width: usize) -> Grid {
    let grid = Grid::new(table, width);
    let lanes = grid.blocks.first().map_or(1, |block| block.len());
    let notes = table.rows.iter().filter_map(|row| Some(row.variable.as_ref()?.len() + 1)).max();
    let room = width.saturating_sub(grid.label_width + 2 + notes.unwrap_or(0)) / lanes;
    let cell_width = room.saturating_sub(1).clamp(grid.cell_width, grid.cell_width + 2);
    Grid { cell_width, ..grid }
}

/// The lanes that stand side by side.
struct Block<'a> {
    table: &'a LaneTable,
    grid: &'a Grid,
    lanes: &'a Range<usize>,
    theme: &'a Theme,
}

impl Block<'_> {
    fn header(&self) -> Line<'static> {
        let label = vec![padded("lane", self.grid.label_width + 1, self.theme.faint)];
        self.line(label, |lane| Span::styled(lane.to_string(), self.theme.faint))
    }

    fn operand(&self, row: &LaneRow) -> Line<'static> {
        let theme = self.theme;
        let name = Span::styled(row.name.clone(), theme.register);
        let room = (self.grid.label_width + 1).saturating_sub(name.width());
        let lane_type = padded(&label(row)[row.name.len()..], room, theme.faint);
        let mut line = self.line(vec![name, lane_type], |lane| {
            let Some(cell) = row.cells.get(lane) else { return Span::default() };
            let text = match (row.lane_type, cell.bits) {
                (None, Some(0)) => "·",
                (None, Some(_)) => "■",
                _ => &cell.text,
            };
            let style = match self.table.states.get(lane) {
                Some(LaneState::Off | LaneState::DoneOrOff) => theme.faint,
                _ if cell.oddity.is_some() => theme.notable.bold(),
                _ => Style::new(),
            };
            Span::styled(text.to_owned(), style)
        });
        line.extend(
            row.variable.as_ref().map(|name| Span::styled(format!(" {name}"), theme.function)),
        );
        line
    }

    /// A guilty lane stands between bars, which show without colour too.
    fn line(
        &self,
        mut spans: Vec<Span<'static>>,
        cell: impl Fn(usize) -> Span<'static>,
    ) -> Line<'static> {
        let is_guilty = |lane: usize| {
            self.lanes.contains(&lane) && self.table.states.get(lane) == Some(&LaneState::Fault)
        };
        let edge = |lane: usize| {
            let is_bar = is_guilty(lane) || lane.checked_sub(1).is_some_and(is_guilty);
            Span::styled(if is_bar { "┃" } else { " " }, self.theme.fault)
        };
        for lane in self.lanes.clone() {
            let cell = cell(lane);
            let style = if is_guilty(lane) { self.theme.fault } else { cell.style };
            let text = format!("{:>width$}", cell.content, width = self.grid.cell_width);
            spans.extend([edge(lane), Span::styled(text, style)]);
        }
        spans.push(edge(self.lanes.end));
        spans.into()
    }
}

/// The rows that all blocks need at this width, and that the chief one needs.
pub fn heights(model: &Model, width: usize) -> (u16, u16) {
    let sheet = Sheet::new(model, width);
    let rows = |count: usize| count.try_into().unwrap_or(u16::MAX);
    (rows(sheet.lines.len()), rows(sheet.chief.len()))
}

/// The command that gives a vector register another lane type. Those of one size come together.
pub fn retype(action: RowAction, register: Register, now: LaneType) -> Option<String> {
    let mut types: Vec<_> = LaneType::all().collect();
    types.sort_by_key(|lane_type| lane_type.size());
    let next = types.iter().cycle().skip_while(|&&lane_type| lane_type != now).nth(1)?;
    match action {
        RowAction::NextLaneType => Some(format!("format ${register} {next}")),
        RowAction::InferLaneType => Some(format!("format ${register} auto")),
        _ => None,
    }
}

impl Pane for Lanes {
    fn length(&self, model: &Model, width: usize) -> usize {
        Sheet::new(model, width).lines.len()
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, width: usize) -> Vec<Line<'a>> {
        Sheet::new(model, width).lines.drain(rows).map(|(line, _)| line).collect()
    }

    fn absence(&self, model: &Model) -> String {
        match model.snapshot.frame {
            Some(_) => "This instruction has no vector operands.".into(),
            None => "The operands of a vector instruction appear here.".into(),
        }
    }

    fn subject(&self, model: &Model) -> Option<String> {
        let code = model.snapshot.lanes.as_ref().map(|_| &model.snapshot.assembly)?;
        Some(code.get(code.current?)?.text.clone())
    }

    fn home(&self, model: &Model, size: Size) -> Home {
        let chief = Sheet::new(model, size.width.into()).chief;
        Home::Rows(chief.start, chief.end)
    }

    /// Acts on the first vector register from the cursor on.
    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let lines = Sheet::new(model, cursor.width).lines;
        let mut operands = lines.iter().skip(cursor.row).chain(&lines).filter_map(|line| line.1);
        let (register, now) = operands.find_map(|row| row.register.zip(row.lane_type))?;
        retype(action, register, now)
    }
}
