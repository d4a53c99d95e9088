//! Data of two dimensions, as numbers or as a heat map. The engine chooses the window that has the
//! cursor, so the pane itself never scrolls.

use std::ops::Range;

use lanedb::view::snapshot::Wanted;
use lanedb::view::{GridCell, GridStyle, GridView, WantedGrid, rounded};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Action, Hint, Intent, Model, Motion, Pane, Row, RowAction, Selected, View};
use crate::panes::controls::keys::ValueAction;
use crate::panes::model::Radix;
use crate::panes::render::theme::Theme;

/// From the least heat to the greatest.
const SHADES: [&str; 5] = [" ", "░", "▒", "▓", "█"];
/// The row of column indices, and that of the cursor's value.
const OTHER_ROWS: usize = 2;

pub struct Grid;

/// The grid that the user has opened.
#[derive(Clone)]
pub struct OpenGrid {
    /// Those of the `grid` command.
    pub arguments: String,
    pub cursor: [u64; 2],
    pub style: GridStyle,
    /// The rows that the pane needs to show all of it.
    pub height: u16,
}

impl OpenGrid {
    pub fn new(view: &GridView) -> Self {
        let (arguments, cursor) = (view.arguments.clone(), view.cursor);
        Self { arguments, cursor, style: GridStyle::Numbers, height: height_of(view) }
    }
}

pub fn height_of(grid: &GridView) -> u16 {
    (grid.shape[0].min(1000) as usize + OTHER_ROWS) as u16
}

fn shown(model: &Model) -> Option<&GridView> {
    model.grid.as_ref().and(model.snapshot.grid.as_ref())?.as_ref().ok()
}

/// Numbers, the whole as a heat map, and then a heat map of single elements if that is another.
pub fn next_style(model: &Model) -> Option<Intent> {
    let (open, grid) = (model.grid.clone()?, shown(model)?);
    let style = match open.style {
        GridStyle::Numbers => GridStyle::Map,
        GridStyle::Map if grid.step != [1, 1] => GridStyle::Heat,
        GridStyle::Map | GridStyle::Heat => GridStyle::Numbers,
    };
    Some(Intent::Grid(Some(OpenGrid { style, ..open })))
}

/// The position of the cell whose indices are typed, as in "480 17" or "[480][17]".
pub fn position_named(model: &Model, text: &str) -> Result<[u64; 2], String> {
    let grid = shown(model).ok_or("There is no grid.")?;
    let words = text.split([' ', ',', '[', ']', '(', ')']).filter(|word| !word.is_empty());
    let indices: Result<Vec<i64>, _> = words.map(str::parse).collect();
    let first = [grid.rows[0] - grid.start[0] as i64, grid.columns[0] - grid.start[1] as i64];
    let position = |axis: usize, index: i64| {
        let position = u64::try_from(index.saturating_sub(first[axis])).ok();
        position.filter(|&it| it < grid.shape[axis]).ok_or_else(|| {
            let (what, last) = (["row", "column"][axis], first[axis] + grid.shape[axis] as i64 - 1);
            format!("There is no {what} {index}: they are {} to {last}.", first[axis])
        })
    };
    match indices.as_deref() {
        Ok(&[row]) => Ok([position(0, row)?, grid.cursor[1]]),
        Ok(&[row, column]) => Ok([position(0, row)?, position(1, column)?]),
        _ => Err("Give a row and a column, as in 480 17.".into()),
    }
}

fn move_to(model: &Model, cursor: [u64; 2]) -> Option<Intent> {
    Some(Intent::Grid(Some(OpenGrid { cursor, ..model.grid.clone()? })))
}

/// The row and the column of the window that have the cursor.
fn cursor_cell(grid: &GridView) -> [usize; 2] {
    [0, 1]
        .map(|axis| (grid.cursor[axis].saturating_sub(grid.start[axis]) / grid.step[axis]) as usize)
}

fn index_style(is_at_cursor: bool, theme: &Theme) -> Style {
    if is_at_cursor { theme.accent } else { theme.faint }
}

fn header(grid: &GridView, theme: &Theme) -> Line<'static> {
    let mut line = Line::from(" ".repeat(grid.margin));
    let labels = grid.columns.iter().map(i64::to_string);
    if grid.style == GridStyle::Numbers {
        let label = |(at, (label, width)): (usize, (String, &usize))| {
            Span::styled(format!("{label:>width$}"), index_style(at == cursor_cell(grid)[1], theme))
        };
        line.extend(labels.zip(&grid.widths).enumerate().map(label));
        return line;
    }
    // The cells are too narrow for an index each.
    let cell = grid.widths[0];
    let every = (labels.clone().map(|it| it.len() + 1).max().unwrap_or(1).div_ceil(cell))
        .next_power_of_two()
        .max(2);
    let fitting = labels.enumerate().step_by(every);
    let fitting =
        fitting.filter(|(at, label)| at * cell + label.len() <= grid.columns.len() * cell + 1);
    let text: String = fitting.map(|(_, label)| format!("{label:<0$}", every * cell)).collect();
    line + Span::styled(text.trim_end().to_owned(), theme.faint)
}

/// A cell that differs stands between bars and the cursor's between brackets, as in Lanes.
fn numbers(grid: &GridView, row: usize, theme: &Theme) -> Vec<Span<'static>> {
    let (cells, [cursor_row, cursor]) = (&grid.cells[row], cursor_cell(grid));
    let differs = |at: usize| cells.get(at).is_some_and(|cell| cell.other.is_some());
    let edge = |at: usize| match (at.checked_sub(1).is_some_and(differs), differs(at)) {
        _ if row == cursor_row && at == cursor => Span::styled("[", theme.accent),
        _ if row == cursor_row && at == cursor + 1 => Span::styled("]", theme.accent),
        (false, true) => Span::styled("▕", theme.fault),
        (true, false) => Span::styled("▏", theme.fault),
        (true, true) => Span::styled("│", theme.fault),
        (false, false) => Span::raw(" "),
    };
    let spans = |(at, (cell, width)): (usize, (&GridCell, &usize))| {
        let text = cell.value.clone().unwrap_or("?".into());
        let style = match () {
            _ if cell.other.is_some() => theme.fault.patch(theme.fault_row),
            _ if cell.value.is_none() || grid.is_comparison || text == "0" => theme.faint,
            _ => Style::new(),
        };
        let style = match (cell.has_changed, cell.other.is_some()) {
            (true, false) => theme.changed,
            (true, true) => style.underlined(),
            (false, _) => style,
        };
        let style = if cell.is_odd { style.patch(theme.notable.bold().reversed()) } else { style };
        [
            edge(at),
            " ".repeat(width.saturating_sub(text.width() + 1)).into(),
            Span::styled(text, style),
        ]
    };
    cells.iter().zip(&grid.widths).enumerate().flat_map(spans).chain([edge(cells.len())]).collect()
}

/// A shade, and a colour that hides it where the terminal has enough of them.
fn shade(level: f64, theme: &Theme) -> Span<'static> {
    let shade = SHADES[(level.clamp(0.0, 1.0) * (SHADES.len() - 1) as f64).round() as usize];
    Span::styled(shade, theme.heat(level))
}

fn heat(grid: &GridView, row: usize, theme: &Theme) -> Vec<Span<'static>> {
    let (least, greatest) = grid.scale.unwrap_or_default();
    let spans = |(at, cell): (usize, &GridCell)| {
        // Halves, since the range of two large numbers may overflow.
        let level = (cell.heat / 2.0 - least / 2.0) / (greatest / 2.0 - least / 2.0);
        let level = if level.is_finite() { level } else { 0.5 };
        let [first, second] = match () {
            _ if cell.value.is_none() => ["?", "?"].map(|it| Span::styled(it, theme.faint)),
            _ if cell.is_odd => {
                ["!", "!"].map(|it| Span::styled(it, theme.notable.bold().reversed()))
            }
            _ if grid.is_comparison && cell.other.is_none() => {
                ["·", " "].map(|it| Span::styled(it, theme.faint))
            }
            // The least difference must stand out from none.
            _ if grid.is_comparison => [(); 2].map(|()| shade(0.5 + level / 2.0, theme)),
            _ => [(); 2].map(|()| shade(level, theme)),
        };
        let ink = theme.ink_on(second.style);
        match [row, at] == cursor_cell(grid) {
            true => ["[", "]"].map(|it| Span::styled(it, ink.bold())),
            false if cell.has_changed => [first, Span::styled("'", ink)],
            false => [first, second],
        }
    };
    grid.cells[row].iter().enumerate().flat_map(spans).collect()
}

/// The element at the cursor, and the scale of a heat map.
fn footer(grid: &GridView, view: View) -> Line<'static> {
    let (theme, (name, value)) = (&view.model.theme, &grid.selected);
    let mut line = Line::from(vec![
        Span::styled(name.clone(), theme.function.bold()),
        format!(" = {value}").into(),
    ]);
    let mut legend = Line::default();
    if let Some((least, greatest)) = grid.scale.filter(|it| !grid.is_comparison || it.1 > 0.0) {
        let lowest = if grid.is_comparison { 0.5 } else { 0.0 };
        let start =
            if grid.is_comparison { "apart by up to ".into() } else { rounded(least, 4) + " " };
        legend.push_span(Span::styled(start, theme.faint));
        legend.extend((0..8).map(|at| shade(lowest + (1.0 - lowest) * f64::from(at) / 7.0, theme)));
        legend.push_span(Span::styled(format!(" {}", rounded(greatest, 4)), theme.faint));
    }
    if let Some(gap) =
        view.width.checked_sub(line.width() + legend.width() + 1).filter(|&gap| gap > 1)
    {
        line.push_span(" ".repeat(gap));
        line.extend(legend);
    }
    line
}

impl Pane for Grid {
    fn length(&self, view: View) -> usize {
        shown(view.model).map_or(0, |grid| grid.cells.len() + OTHER_ROWS)
    }

    fn rows<'a>(&self, view: View<'a>, rows: Range<usize>) -> Vec<Row<'a>> {
        let (Some(grid), theme) = (shown(view.model), &view.model.theme) else { return Vec::new() };
        let line = |row: usize| match row.checked_sub(1) {
            None => header(grid, theme),
            Some(row) if row >= grid.cells.len() => footer(grid, view),
            Some(row) => {
                let label = format!("{:>1$} ", grid.rows[row], grid.margin - 1);
                let label = Span::styled(label, index_style(row == cursor_cell(grid)[0], theme));
                let cells = if grid.style == GridStyle::Numbers { numbers } else { heat };
                [label].into_iter().chain(cells(grid, row, theme)).collect()
            }
        };
        rows.map(|row| Row::new("", line(row))).collect()
    }

    fn absence(&self, model: &Model) -> String {
        match (&model.grid, &model.snapshot.grid) {
            (Some(open), Some(Err(error))) => format!("grid {}: {error}", open.arguments),
            _ => String::new(),
        }
    }

    fn subject(&self, model: &Model, room: usize) -> Option<String> {
        let grid = shown(model)?;
        let [rows, columns] = grid.step;
        let scale = (grid.step != [1, 1]).then(|| format!(" · {rows}x{columns} to a cell"));
        let subject = format!("{}{}", grid.title, scale.unwrap_or_default());
        Some(crate::panes::render::cells::shortened(&subject, room))
    }

    fn want(&self, view: View, _: Range<usize>, wanted: &mut Wanted) {
        wanted.grid = view.model.grid.as_ref().map(|open| WantedGrid {
            arguments: open.arguments.clone(),
            cursor: open.cursor,
            style: open.style,
            is_hex: view.model.look.radix == Radix::Hex,
            height: view.height.saturating_sub(OTHER_ROWS),
            width: view.width,
        });
    }

    fn act(&self, action: RowAction, view: View) -> Option<Intent> {
        match action {
            RowAction::Remove => Some(Intent::Grid(None)),
            RowAction::Select => {
                Some(Intent::Propose(format!("set var {} = ", self.selected(view)?.part)))
            }
            _ => None,
        }
    }

    fn steer(&self, motion: Motion, view: View) -> Option<Intent> {
        let grid = shown(view.model)?;
        let (page, far) =
            ([grid.rows.len() as i64, grid.columns.len() as i64], i64::from(i32::MAX));
        let cells = match motion {
            Motion::Up => [-1, 0],
            Motion::Down => [1, 0],
            Motion::Left => [0, -1],
            Motion::Right => [0, 1],
            Motion::PageUp => [-page[0], 0],
            Motion::PageDown => [page[0], 0],
            Motion::PageLeft => [0, -page[1]],
            Motion::PageRight => [0, page[1]],
            Motion::Start => [-far, -far],
            Motion::End => [far, far],
        };
        let from = view.model.grid.as_ref()?.cursor;
        let moved = |axis: usize| {
            let (last, by) =
                (grid.shape[axis] - 1, cells[axis].saturating_mul(grid.step[axis] as i64));
            from[axis].min(last).saturating_add_signed(by).min(last)
        };
        move_to(view.model, [0, 1].map(moved))
    }

    fn click(&self, column: usize, view: View) -> Option<Intent> {
        let grid = shown(view.model)?;
        let row = view.cursor.checked_sub(1).filter(|&row| row < grid.cells.len())?;
        let mut end = grid.margin;
        let column = grid.widths.iter().position(|width| {
            end += width;
            end > column
        })?;
        move_to(
            view.model,
            [0, 1].map(|axis| grid.start[axis] + [row, column][axis] as u64 * grid.step[axis]),
        )
    }

    fn selected(&self, view: View) -> Option<Selected> {
        let grid = shown(view.model)?;
        Some(Selected::of(if grid.is_of_other_frame {
            String::new()
        } else {
            grid.selected.0.clone()
        }))
    }

    fn hints(&self) -> &'static [Hint] {
        &[
            (Action::HeatMap, "heat map"),
            (Action::NextMatch, "next odd cell"),
            (Action::Search, "go to"),
            (Action::Zoom, "zoom"),
            (Action::AtCursor(RowAction::Remove), "close"),
            (Action::OnValue(ValueAction::Edit), "edit"),
            (Action::OnValue(ValueAction::Watchpoint), "watch"),
        ]
    }

    fn has_cursor(&self) -> bool {
        false
    }
}
