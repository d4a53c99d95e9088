//! One frame, from the state of the app alone.

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::symbols::merge::MergeStrategy;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType};

use super::app::{App, Mode};
use super::cells::{put, put_all, wrap};
use super::layout::Region;
use super::pane::{PaneId, output};
use super::{help, status};

pub fn draw(app: &App, frame: &mut Frame) {
    // The terminal has changed its size again, and another frame is on its way.
    if frame.area() != app.area {
        return;
    }
    let theme = &app.model.theme;
    let [top, middle, bottom] = status::split(app);
    status::draw_top(app, top, frame);
    for region in &app.regions {
        let border = Block::bordered().border_type(BorderType::Rounded).border_style(theme.border);
        frame.render_widget(border.merge_borders(MergeStrategy::Fuzzy), region.frame);
    }
    for region in app.regions.iter().filter(|region| !region.content().is_empty()) {
        draw_title(app, region, frame.buffer_mut());
        draw_content(app, region, frame.buffer_mut());
    }
    match app.mode {
        Mode::Help => help::draw(theme, middle, frame),
        Mode::Program => place_program_cursor(app, frame),
        _ => {}
    }
    status::draw_bottom(app, bottom, frame);
    if !theme.has_colour {
        frame.buffer_mut().set_style(app.area, Style::new().fg(Color::Reset).bg(Color::Reset));
    }
}

fn draw_title(app: &App, region: &Region, buffer: &mut Buffer) {
    let theme = &app.model.theme;
    let tab = |&pane: &PaneId| {
        let style = match pane {
            _ if pane == app.arrangement.focus => theme.focused_title,
            _ if pane == region.shown => theme.title,
            _ => theme.faint,
        };
        Span::styled(format!(" {pane:?} "), style)
    };
    let room = region.frame.width - 2;
    let mut title: Line = region.tabs.iter().map(tab).collect();
    if title.width() > room.into() {
        title = tab(&region.shown).into();
    }
    let subject = region.shown.pane().subject(&app.model).filter(|_| region.tabs.len() == 1);
    title.extend(subject.map(|subject| Span::raw(format!(" {subject} "))));
    let width = title.width().min(room.into()) as u16;
    let area = Rect { x: region.frame.x + 1, width, height: 1, ..region.frame };
    buffer.set_style(area, Style::reset());
    put(title, 0, area, buffer);
}

fn draw_content(app: &App, region: &Region, buffer: &mut Buffer) {
    let (model, theme) = (&app.model, &app.model.theme);
    let (pane, scroll, area) = (region.shown.pane(), app.scroll(region.shown), region.content());
    if scroll.visible().is_empty() {
        let rows = wrap(&pane.absence(model), area.width.into());
        return put_all(rows.into_iter().map(|row| Line::styled(row, theme.faint)), area, buffer);
    }
    let lines = pane.lines(model, scroll.visible(), area.width.into());
    for (line, row) in lines.into_iter().zip(area.rows()) {
        put(line, scroll.left, row, buffer);
    }
    if model.is_running && !pane.is_live() {
        buffer.set_style(area, theme.faint.fg(Color::Reset).not_bold());
    }
    if region.shown == app.arrangement.focus && pane.has_cursor() {
        let y = area.y + (scroll.cursor - scroll.top) as u16;
        buffer[(area.x - 1, y)].set_symbol("▎").set_style(theme.accent);
    }
    if pane.marks_hidden_rows() {
        let ends =
            [(scroll.top > 0, area.y, "↑"), (scroll.has_more_below(), area.bottom() - 1, "↓")];
        for (_, y, arrow) in ends.into_iter().filter(|end| end.0) {
            buffer[(area.right(), y)].set_symbol(arrow).set_style(theme.accent.not_dim());
        }
    }
}

fn place_program_cursor(app: &App, frame: &mut Frame) {
    let (scroll, (row, column)) = (app.scroll(PaneId::Output), output::cursor(&app.model));
    let area = app.content(PaneId::Output).filter(|area| column < area.width);
    if let Some(area) = area.filter(|_| scroll.visible().contains(&row)) {
        frame.set_cursor_position((area.x + column, area.y + (row - scroll.top) as u16));
    }
}
