//! Where the panes go at a given size.

use lanedb::command::Layout;
use ratatui::layout::{Margin, Rect};

use super::pane::PaneId::{self, *};

/// From this width, Source, Assembly and Registers stand side by side.
const THREE_COLUMNS: u16 = 100;
const TWO_COLUMNS: u16 = 64;
/// From this width, Output and Console have a place of their own.
const TWO_TAB_GROUPS: u16 = 170;
/// The rows of code and of tabs that the lanes leave alone, if they can.
const LEAST_CODE: u16 = 5;
const LEAST_TABS: u16 = 2;
/// Below this height there is room for one pane only.
const THREE_ROWS: u16 = 12;

const LISTS: &[PaneId] = &[Stack, Threads, Breakpoints];
const STREAMS: &[PaneId] = &[Output, Console];

/// What the user has chosen to see.
#[derive(Clone)]
pub struct Arrangement {
    pub layout: Layout,
    pub focus: PaneId,
    pub is_zoomed: bool,
    /// Of panes that share a place, the one that comes first here is shown.
    order: Vec<PaneId>,
}

impl Default for Arrangement {
    fn default() -> Self {
        Self { layout: Layout::Split, focus: Source, is_zoomed: false, order: PaneId::ALL.into() }
    }
}

/// A framed place on the screen, which shows one of its tabs. Neighbours share their borders.
pub struct Region {
    pub frame: Rect,
    pub tabs: Vec<PaneId>,
    pub shown: PaneId,
}

impl Region {
    /// Inside the border, and the column for the cursor.
    pub fn content(&self) -> Rect {
        let inside = self.frame.inner(Margin::new(1, 1));
        Rect { x: inside.x + 1, width: inside.width.saturating_sub(1), ..inside }
    }
}

/// The columns that a pane as wide as the screen has for its content.
pub fn full_content_width(screen: Rect) -> usize {
    screen.width.saturating_sub(3).into()
}

/// The rows of content that panes ask for.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub all_lanes: u16,
    /// The guilty lane's block, with what is said about it.
    pub guilty_lanes: u16,
    /// An answer in the console that has not been put away.
    pub answer: u16,
}

impl Arrangement {
    /// Brings `pane` in front of the others that share its place.
    pub fn raise(&mut self, pane: PaneId) {
        self.order.retain(|&other| other != pane);
        self.order.insert(0, pane);
    }

    pub fn focus_on(&mut self, pane: PaneId) {
        self.raise(pane);
        self.focus = pane;
    }

    /// Whether `pane` has a place in this layout.
    pub fn has(&self, pane: PaneId) -> bool {
        match self.layout {
            Layout::Source => ![Assembly, Registers].contains(&pane),
            Layout::Assembly => ![Source, Registers].contains(&pane),
            Layout::Registers | Layout::Split => true,
        }
    }

    pub fn regions(&self, area: Rect, needs: Needs) -> Vec<Region> {
        if self.is_zoomed || area.height < THREE_ROWS {
            return vec![self.region(area, &[self.focus])];
        }
        let [code, lanes, _] = heights(area.height - 4, needs);
        let code_row = Rect { height: code + 2, ..area };
        let lanes_row = Rect { y: code_row.bottom() - 1, height: lanes + 2, ..area };
        let y = lanes_row.bottom() - 1;
        let tabs_row = Rect { y, height: area.bottom() - y, ..area };

        let mut regions = self.side_by_side(code_row, &self.code_columns(area.width));
        regions.push(self.region(lanes_row, &[Lanes]));
        regions.extend(match area.width {
            TWO_TAB_GROUPS.. => {
                self.side_by_side(tabs_row, &[(LISTS, area.width / 5 * 2), (STREAMS, 0)])
            }
            _ => vec![self.region(tabs_row, &[LISTS, STREAMS].concat())],
        });
        regions
    }

    /// The tabs and the width of each column. The last takes what is left.
    fn code_columns(&self, width: u16) -> Vec<(&'static [PaneId], u16)> {
        match (self.layout, width) {
            (Layout::Source, _) => vec![(&[Source], 0)],
            (Layout::Assembly, _) => vec![(&[Assembly], 0)],
            (_, ..TWO_COLUMNS) => vec![(&[Source, Assembly, Registers], 0)],
            (Layout::Registers, _) => vec![(&[Source, Assembly], width / 5 * 2), (&[Registers], 0)],
            (_, ..THREE_COLUMNS) => vec![(&[Source], width / 2), (&[Assembly, Registers], 0)],
            _ => {
                let registers = (width / 3).saturating_sub(16).max(25);
                let assembly = ((width - registers) / 5 * 2).clamp(42, 70);
                let source = width - registers - assembly;
                vec![(&[Source], source), (&[Assembly], assembly), (&[Registers], 0)]
            }
        }
    }

    fn side_by_side(&self, row: Rect, columns: &[(&[PaneId], u16)]) -> Vec<Region> {
        let mut x = row.x;
        let place = |(index, &(tabs, width)): (usize, &(&[PaneId], u16))| {
            let is_last = index + 1 == columns.len();
            let frame = Rect { x, width: if is_last { row.right() - x } else { width + 1 }, ..row };
            x += width;
            self.region(frame, tabs)
        };
        columns.iter().enumerate().map(place).collect()
    }

    fn region(&self, frame: Rect, tabs: &[PaneId]) -> Region {
        let mut candidates = [self.focus].into_iter().chain(self.order.iter().copied());
        let shown = candidates.find(|pane| tabs.contains(pane)).unwrap_or(self.focus);
        Region { frame, tabs: tabs.into(), shown }
    }
}

/// Shares `rows` of content among the code, the lanes and the tabs.
fn heights(rows: u16, needs: Needs) -> [u16; 3] {
    let spare = rows.saturating_sub(LEAST_CODE + LEAST_TABS);
    let lanes =
        if needs.all_lanes <= spare.min(rows / 2) { needs.all_lanes } else { needs.guilty_lanes };
    let lanes = lanes.clamp(1, spare.max(rows / 2));
    let usual_tabs = ((rows - lanes) / 4).clamp(1, 14);
    // An answer takes rows from the code first.
    let tabs = usual_tabs.max(needs.answer.min(rows - 4));
    let lanes = lanes.min((rows - tabs).saturating_sub(3)).max(1);
    [rows - tabs - lanes, lanes, tabs]
}
