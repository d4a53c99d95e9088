//! The list of keys that `?` lays over the panes.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Padding};

use super::cells::{padded, put_all};
use super::keys::{Binding, GROUPS};
use super::theme::Theme;

const WIDTH: u16 = 78;

pub fn draw(theme: &Theme, area: Rect, frame: &mut Frame) {
    let rows = GROUPS.iter().map(|group| group.len()).max().unwrap_or(0) as u16;
    let area = area.centered(Constraint::Length(WIDTH), Constraint::Length(rows + 2));
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.accent)
        .padding(Padding::horizontal(1))
        .title(Line::styled(" Keys ", theme.focused_title));
    let columns = Layout::horizontal([Constraint::Fill(1); GROUPS.len()]).split(block.inner(area));
    frame.render_widget(Clear, area);
    frame.render_widget(block, area);
    for (group, &column) in GROUPS.iter().zip(&*columns) {
        let width = group.iter().map(|binding| names(binding).chars().count()).max().unwrap_or(0);
        let line = |binding: &Binding| {
            Line::from(vec![padded(&names(binding), width + 2, theme.accent), binding.help.into()])
        };
        put_all(group.iter().map(line), column, frame.buffer_mut());
    }
}

fn names(binding: &Binding) -> String {
    binding.keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
