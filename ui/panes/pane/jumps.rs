//! The arrows from jumps to their targets.

use std::ops::{Range, RangeInclusive};

use ratatui::style::Style;
use ratatui::text::Span;

/// Between two rows of a listing.
#[derive(Clone, Copy)]
pub struct Jump {
    pub from: usize,
    pub to: usize,
}

impl Jump {
    fn rows(self) -> RangeInclusive<usize> {
        self.from.min(self.to)..=self.from.max(self.to)
    }

    fn crosses(self, other: Self) -> bool {
        self.rows().start() <= other.rows().end() && other.rows().start() <= self.rows().end()
    }
}

/// Jumps on tracks, of which the first is nearest to the code.
pub struct Arrows {
    tracks: Vec<Vec<Jump>>,
    /// The row whose jump stands out.
    chief: Option<usize>,
}

impl Arrows {
    /// The jumps with an end in `view`, for as far as `tracks` suffice. Short ones go inside.
    pub fn new(jumps: &[Jump], view: &Range<usize>, tracks: usize, chief: Option<usize>) -> Self {
        let is_seen = |jump: &Jump| view.contains(&jump.from) || view.contains(&jump.to);
        let mut seen: Vec<_> = jumps.iter().copied().filter(is_seen).collect();
        seen.sort_by_key(|jump| jump.from.abs_diff(jump.to));
        let mut tracks = vec![Vec::new(); tracks];
        for jump in seen {
            let is_free = |track: &Vec<Jump>| !track.iter().any(|other| other.crosses(jump));
            let free = tracks.iter().position(is_free);
            let outermost = tracks.len().checked_sub(1).filter(|_| Some(jump.from) == chief);
            if let Some(track) = free.or(outermost).map(|index| &mut tracks[index]) {
                track.retain(|other| !other.crosses(jump) || Some(jump.from) != chief);
                track.push(jump);
            }
        }
        Self { tracks, chief }
    }

    /// One column for each track, and one for the arrow's head.
    pub fn beside(&self, row: usize, usual: Style, chief: Style) -> Vec<Span<'static>> {
        let style = |jump: &Jump| if Some(jump.from) == self.chief { chief } else { usual };
        // The line that runs from a track to the code, and whether an arrow ends there.
        let (mut line, mut head, mut spans) = (None, None, Vec::new());
        for track in self.tracks.iter().rev() {
            let jump = track.iter().find(|jump| jump.rows().contains(&row));
            let end = jump.filter(|jump| jump.from == row || jump.to == row);
            spans.push(match (jump, end, line) {
                (_, Some(jump), None) if row < *jump.rows().end() => Span::styled("╭", style(jump)),
                (_, Some(jump), None) => Span::styled("╰", style(jump)),
                (_, Some(jump), _) if row < *jump.rows().end() => Span::styled("┬", style(jump)),
                (_, Some(jump), _) => Span::styled("┴", style(jump)),
                (_, _, Some(line)) => Span::styled("─", line),
                (Some(jump), ..) => Span::styled("│", style(jump)),
                _ => Span::raw(" "),
            });
            line = line.filter(|&line| line == chief).or(end.map(style)).or(line);
            head = head.or(end.filter(|jump| jump.to == row));
        }
        let last = line.map(|line| Span::styled(if head.is_some() { "▸" } else { "─" }, line));
        spans.extend((!self.tracks.is_empty()).then(|| last.unwrap_or(" ".into())));
        spans
    }
}
