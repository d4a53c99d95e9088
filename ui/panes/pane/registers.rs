//! The registers, with those of the current instruction first.

use std::ops::Range;

use lanedb::view::RegisterView;
use lanedb::view::snapshot::Wanted;
use lanedb_arch::register::Register;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::super::cells::padded;
use super::{Model, Pane, RowAction, Spot, lanes, lines_of};

const NAME_WIDTH: usize = 7;
/// A larger number is more likely an address or a pattern of bits than a count.
const LARGEST_DECIMAL: u64 = 1 << 24;

pub struct Registers;

/// As many whole lanes as fit in `width`.
fn some_lanes(lanes: &[String], width: usize) -> String {
    let mut text = lanes.join(" ");
    if text.len() > width {
        let end = text[..width].rfind(' ').map_or(0, |space| space + 1);
        text.replace_range(end.., "…");
    }
    text
}

fn value(register: &RegisterView, width: usize) -> String {
    let is_large = |number: i64| number.unsigned_abs() > LARGEST_DECIMAL;
    match (&register.lanes, &register.raw) {
        (Some(lanes), _) if register.lane_type.is_some() => some_lanes(lanes, width),
        (_, Some(raw)) if matches!(register.name, Register::Mask(_)) => raw.clone(),
        (_, Some(raw)) if register.value.parse().is_ok_and(is_large) => raw.clone(),
        _ => register.value.clone(),
    }
}

impl Pane for Registers {
    fn length(&self, model: &Model, _: usize) -> usize {
        model.snapshot.registers.total
    }

    fn lines<'a>(&self, model: &'a Model, rows: Range<usize>, width: usize) -> Vec<Line<'a>> {
        let theme = &model.theme;
        lines_of(&model.snapshot.registers, rows, |row, register| {
            let weight =
                if row < model.snapshot.registers_in_use { theme.strong } else { Style::new() };
            let lane_type = register.lane_type.map(|it| format!("{it} ")).unwrap_or_default();
            let room = width.saturating_sub(NAME_WIDTH + lane_type.len());
            Line::from(vec![
                padded(&register.name.to_string(), NAME_WIDTH, theme.register.patch(weight)),
                Span::styled(lane_type, theme.faint),
                Span::styled(
                    value(register, room),
                    if register.bytes.is_some() { weight } else { theme.faint },
                ),
            ])
        })
    }

    fn want(&self, rows: Range<usize>, wanted: &mut Wanted) {
        wanted.registers = rows;
    }

    fn command(&self, action: RowAction, model: &Model, cursor: Spot) -> Option<String> {
        let register = model.snapshot.registers.get(cursor.row)?;
        lanes::retype(action, register.name, register.lane_type?)
    }

    fn marks_hidden_rows(&self) -> bool {
        false
    }
}
