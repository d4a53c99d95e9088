//! Turning text into the cells of the screen. All text goes through [`put`], which makes it
//! harmless.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::harmless;

const TAB_WIDTH: usize = 8;
/// How far a pane scrolls sideways. Nothing beyond is looked at, however long the line.
pub const LONGEST_LINE: usize = 4096;

/// `text` as one harmless line, with its tabs expanded.
pub fn plain(text: &str) -> String {
    let (mut line, mut column) = (String::new(), 0);
    for piece in harmless(text).replace('\n', "^J").split_inclusive('\t') {
        let words = piece.trim_end_matches('\t');
        column += words.width();
        let gap = if words == piece { 0 } else { TAB_WIDTH - column % TAB_WIDTH };
        line += words;
        line += &" ".repeat(gap);
        column += gap;
    }
    line
}

/// Draws `line` from its column `left` in the first row of `area`. An ellipsis marks a cut.
pub fn put(mut line: Line, left: usize, area: Rect, buffer: &mut Buffer) {
    let area = Rect { height: area.height.min(1), ..area }.intersection(buffer.area);
    if area.is_empty() {
        return;
    }
    for span in &mut line.spans {
        let end = span.content.floor_char_boundary(4 * LONGEST_LINE);
        span.content = plain(&span.content[..end]).into();
    }
    let is_cut = line.width() > left + usize::from(area.width);
    Paragraph::new(line).scroll((0, left as u16)).render(area, buffer);
    if is_cut {
        let last = area.right() - 1;
        // The ellipsis would be hidden behind the second half of a wide character.
        if last > area.x && buffer[(last - 1, area.y)].symbol().width() > 1 {
            buffer[(last - 1, area.y)].set_symbol(" ");
        }
        buffer[(last, area.y)].set_symbol("…");
    }
}

/// Draws `lines` from the top of `area`.
pub fn put_all<'a>(lines: impl IntoIterator<Item = Line<'a>>, area: Rect, buffer: &mut Buffer) {
    lines.into_iter().zip(area.rows()).for_each(|(line, row)| put(line, 0, row, buffer));
}

/// `text` in rows of at most `width` columns, broken after spaces where it has them.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for word in plain(text).split_inclusive(' ') {
        let mut needed = word.trim_end().width();
        for character in word.chars() {
            let own = character.width().unwrap_or(0);
            if used > 0 && character != ' ' && used + needed.max(own) > width {
                rows.push(std::mem::take(&mut row).trim_end().into());
                used = 0;
            }
            row.push(character);
            (used, needed) = (used + own, 0);
        }
    }
    rows.push(row.trim_end().into());
    rows
}

/// `text` with spaces after it up to `width` columns.
pub fn padded(text: &str, width: usize, style: Style) -> Span<'static> {
    let text = plain(text);
    Span::styled(format!("{text}{}", " ".repeat(width.saturating_sub(text.width()))), style)
}
