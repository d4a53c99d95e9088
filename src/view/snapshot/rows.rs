//! Long lists, of which only the rows near the screen are worked out.

use std::collections::BTreeMap;
use std::ops::Range;

/// Parts of a long list.
#[derive(Clone, Debug)]
pub struct Rows<T> {
    /// The length of the list. For a stack, as far as it has been unwound.
    pub total: usize,
    /// The row that is selected, or where the program stands.
    pub current: Option<usize>,
    known: BTreeMap<usize, T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { total: 0, current: None, known: BTreeMap::new() }
    }
}

impl<T> Rows<T> {
    /// Loads the `wanted` rows, and as many around the current one, to which the view may jump.
    pub(super) fn load(
        total: usize,
        current: Option<usize>,
        wanted: &Range<usize>,
        mut load: impl FnMut(Range<usize>) -> Vec<T>,
    ) -> Self {
        let reach = wanted.len() / 2;
        let near = current.map_or(0..0, |row| row.saturating_sub(reach)..row + reach);
        let before = near.start..near.end.min(wanted.start);
        let after = near.start.max(wanted.end)..near.end;
        let parts = [before, wanted.clone(), after].map(|part| part.start..part.end.min(total));
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        let known = parts.flat_map(|part| part.clone().zip(load(part))).collect();
        Self { total, current, known }
    }

    /// `None` for a row that was not asked for.
    pub fn get(&self, row: usize) -> Option<&T> {
        self.known.get(&row)
    }

    /// The rows that were asked for.
    pub fn known(&self) -> impl Iterator<Item = &T> {
        self.known.values()
    }
}
