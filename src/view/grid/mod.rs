//! Data of two dimensions as rows and columns, a window at a time.

mod block;
mod heat;
mod window;

use std::ops::Range;

use block::Block;
use serde::Serialize;
pub use window::{GridObserver, GridStyle, WantedGrid};

use super::compare::gap::Gap;
use super::compare::{NamedArray, rounded};
use crate::error::bail;
use crate::value::{Component, Element, Scope};
use crate::{Interrupter, Result};

/// A third dimension that is no longer than this holds the channels of a pixel.
const MOST_CHANNELS: u64 = 4;
/// The rows and the columns that an answer in text has at most.
const TEXT_WINDOW: u64 = 32;
/// The bytes of each array that a search reads at a time.
const SEARCH_BLOCK: u64 = 1 << 22;
const ROUNDED_DIGITS: usize = 5;

/// A row and a column, counted from 0.
pub type Position = [u64; 2];

/// One array, or two that are compared.
pub struct Grid {
    arrays: Vec<NamedArray>,
    /// What one cell holds.
    cell: Element,
    tolerance: u64,
    /// Where its variables are, if not in the selected frame.
    pub owner: Option<String>,
}

/// What a cell stands for: one element, or on a map of the whole a block of them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GridCell {
    /// `None` if it cannot be read. Empty on a heat map.
    pub value: Option<String>,
    /// That of the second array, if it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other: Option<String>,
    /// What a heat map shows: the value, or how far the two are apart.
    #[serde(skip)]
    pub heat: f64,
    /// Whether it is a NaN or an infinity.
    #[serde(skip)]
    pub is_odd: bool,
    #[serde(skip)]
    pub has_changed: bool,
}

/// A window of a grid.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GridView {
    /// What is shown, as in "image: 480x640 float".
    pub title: String,
    pub shape: [u64; 2],
    /// The indices of the rows and of the columns in the window.
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
    pub cells: Vec<Vec<GridCell>>,
    /// What `compare` says of two arrays.
    pub comparison: Vec<String>,
    /// Says so if the window is not all.
    pub note: Option<String>,
    /// The arguments of the command.
    #[serde(skip)]
    pub arguments: String,
    #[serde(skip)]
    pub is_comparison: bool,
    #[serde(skip)]
    pub style: GridStyle,
    /// The first cell's position, and the elements that a cell has in each direction.
    #[serde(skip)]
    pub start: Position,
    #[serde(skip)]
    pub step: [u64; 2],
    #[serde(skip)]
    pub cursor: Position,
    /// The expression for the element at the cursor, and its exact value.
    #[serde(skip)]
    pub selected: (String, String),
    /// Whether its variables are not the selected frame's, where that expression means something else.
    #[serde(skip)]
    pub is_of_other_frame: bool,
    /// The columns of the screen that the indices of the rows take, and each column.
    #[serde(skip)]
    pub margin: usize,
    #[serde(skip)]
    pub widths: Vec<usize>,
    /// The least and the greatest heat in the window.
    #[serde(skip)]
    pub scale: Option<(f64, f64)>,
}

/// How the numbers in a cell are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Digits {
    Exact,
    Rounded,
    Hex,
}

impl Grid {
    pub fn new(arrays: Vec<NamedArray>, tolerance: u64) -> Result<Self> {
        let Some(first @ NamedArray { name, elements }) = arrays.first() else {
            bail!("an argument is missing: an array")
        };
        arrays.iter().try_for_each(|other| first.check_like(other))?;
        let (counts, shape): (Vec<_>, _) = (elements.counts().collect(), elements.shape());
        let cell = match counts[..] {
            [] => bail!("{name} is one {}, and a grid has two dimensions", elements.element.name),
            [count] => bail!(
                "{name} has one dimension, of {count}; give its rows and columns: grid {name} ROWS COLUMNS"
            ),
            _ if counts.contains(&0) => bail!("{name} is empty: its shape is {shape}"),
            [_, _] => elements.element.clone(),
            [_, _, channels] if channels <= MOST_CHANNELS && !elements.is_fortran() => {
                elements.element.repeated(channels)?
            }
            _ => {
                let indices = elements.axes.iter().map(|axis| axis.first_index);
                let plane = match elements.is_fortran() {
                    true => format!(
                        "(:, :{})",
                        String::from_iter(indices.skip(2).map(|it| format!(", {it}")))
                    ),
                    false => "[0]".repeat(counts.len() - 2),
                };
                bail!(
                    "{name} has the shape {shape}; choose a plane, as in {}",
                    first.with_subscript(&plane)
                )
            }
        };
        Ok(Self { arrays, cell, tolerance, owner: None })
    }

    pub fn shape(&self) -> [u64; 2] {
        [0, 1].map(|axis| self.arrays[0].elements.axes[axis].count)
    }

    pub fn compared(&self) -> Option<(&[NamedArray; 2], u64)> {
        Some((self.arrays[..].try_into().ok()?, self.tolerance))
    }

    /// The corner of the grid as an answer in text, or else the part around `cursor`.
    pub fn excerpt(&self, cursor: Position, scope: Scope) -> Result<GridView> {
        let shape = self.shape();
        let window = [0, 1].map(|axis| {
            let is_near = cursor[axis] < TEXT_WINDOW;
            let start = if is_near { 0 } else { cursor[axis] - TEXT_WINDOW / 4 };
            let start = start.min(shape[axis].saturating_sub(TEXT_WINDOW));
            start..shape[axis].min(start + TEXT_WINDOW)
        });
        let block = Block::read(self, window.clone(), &window, scope)?;
        let row = |row| {
            let cell = |column| self.cell_at(&block, [row, column], Digits::Exact);
            window[1].clone().map(cell).collect()
        };
        let cells = window[0].clone().map(row).collect();
        let mut view = GridView { cells, ..self.frame(&window, [1, 1], cursor) };
        if window != shape.map(|count| 0..count) {
            let range = |it: &[i64]| format!("{} to {}", it[0], it[it.len() - 1]);
            let (rows, columns) = (range(&view.rows), range(&view.columns));
            view.note = Some(format!(
                "These are rows {rows} and columns {columns}; a slice shows others, and the panes all."
            ));
        }
        Ok(view)
    }

    /// A view without its cells.
    fn frame(&self, window: &[Range<u64>; 2], step: [u64; 2], cursor: Position) -> GridView {
        let elements = &self.arrays[0].elements;
        let [rows, columns] = [0, 1].map(|axis| {
            let positions = window[axis].clone().step_by(step[axis] as usize);
            positions.map(|at| self.index(axis, at)).collect()
        });
        let names: Vec<_> = self.arrays.iter().map(|it| &*it.name).collect();
        let owner = self.owner.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
        GridView {
            title: format!("{}{owner}: {}", names.join(" and "), elements.description()),
            shape: self.shape(),
            is_comparison: self.arrays.len() > 1,
            is_of_other_frame: self.owner.is_some(),
            start: window.each_ref().map(|range| range.start),
            rows,
            columns,
            step,
            cursor,
            ..GridView::default()
        }
    }

    fn index(&self, axis: usize, position: u64) -> i64 {
        self.arrays[0].elements.axes[axis].first_index.wrapping_add(position as i64)
    }

    fn cell_at(&self, block: &Block, position: Position, digits: Digits) -> GridCell {
        let Some((a, b)) = block.at(position) else { return GridCell::default() };
        let (heat, is_odd, differs) = self.measure(a, b);
        let text =
            |bytes: &[u8]| self.cell.text(bytes, |part, bytes| number_text(part, bytes, digits));
        let other = b.filter(|_| differs).map(text);
        GridCell { value: Some(text(a)), other, heat, is_odd, has_changed: false }
    }

    /// A cell's heat, whether it is not finite, and whether it differs from the other array's.
    #[inline]
    fn measure(&self, a: &[u8], b: Option<&[u8]>) -> (f64, bool, bool) {
        let number = |part: &Component| part.number(part.bits(a));
        let value = match &self.cell.components[..] {
            [only] => number(only),
            [real, imaginary] if self.cell.is_complex() => number(real).hypot(number(imaginary)),
            all => all.iter().map(number).sum::<f64>() / all.len() as f64,
        };
        let Some(b) = b else { return (value, !value.is_finite(), false) };
        let gap = if a == b { Gap::default() } else { Gap::of_elements(&self.cell, a, b).0 };
        let differs = gap.exceeds(self.tolerance.into());
        let is_odd = !value.is_finite() || differs && gap.ulps == 0;
        (if differs { gap.absolute } else { 0.0 }, is_odd, differs)
    }

    /// Row by row, the nearest cell beyond `from` that differs, or in one array is not finite.
    pub fn find(
        &self,
        from: Position,
        is_backwards: bool,
        scope: Scope,
        interrupter: &Interrupter,
    ) -> Result<Position> {
        let [rows, columns] = self.shape();
        let most = (SEARCH_BLOCK / self.cell.size as u64).max(1);
        let size = [(most / columns).max(1), columns.min(most)];
        let blocks = [rows.div_ceil(size[0]), columns.div_ceil(size[1])];
        let mut number = Some(from[0] / size[0] * blocks[1] + from[1] / size[1]);
        while let Some(at) = number.filter(|&it| it < blocks[0] * blocks[1]) {
            interrupter.check()?;
            let start = [at / blocks[1] * size[0], at % blocks[1] * size[1]];
            let window = [0, 1].map(|it| start[it]..self.shape()[it].min(start[it] + size[it]));
            let block = Block::read_whole(self, window.clone(), scope)?;
            let is_it = |&position: &Position| {
                let is_beyond = if is_backwards { position < from } else { position > from };
                is_beyond
                    && block.at(position).is_some_and(|(a, b)| {
                        let (_, is_odd, differs) = self.measure(a, b);
                        if b.is_some() { differs } else { is_odd }
                    })
            };
            let [rows, columns] = window;
            let is_suspect = |row: &u64| {
                block
                    .run(*row, &columns)
                    .is_some_and(|(a, b)| b.map_or_else(|| !self.cell.are_finite(a), |b| a != b))
            };
            let mut all = rows
                .filter(is_suspect)
                .flat_map(|row| columns.clone().map(move |column| [row, column]));
            if let Some(found) = if is_backwards { all.rfind(is_it) } else { all.find(is_it) } {
                return Ok(found);
            }
            number = at.checked_add_signed(if is_backwards { -1 } else { 1 });
        }
        let what = if self.arrays.len() > 1 { "difference" } else { "NaN or infinity" };
        bail!(
            NotFound,
            "There is no {what} {} this cell.",
            if is_backwards { "before" } else { "after" }
        )
    }
}

fn number_text(part: &Component, bytes: &[u8], digits: Digits) -> String {
    let bits = part.bits(bytes);
    if digits == Digits::Hex {
        return format!("{bits:0width$x}", width = 2 * part.size);
    }
    let (exact, number) = (part.text(bytes), part.number(bits));
    let is_long = part.is_float() && number.is_normal() && exact.len() > ROUNDED_DIGITS + 2;
    // Zeros in the place of whole digits would look exact.
    let whole_digits = if number.abs() < 1e10 { number.abs().log10() as usize + 1 } else { 0 };
    match digits == Digits::Rounded && is_long {
        true if whole_digits >= ROUNDED_DIGITS => format!("{number:.0}"),
        true => rounded(number, ROUNDED_DIGITS),
        false => exact,
    }
}
