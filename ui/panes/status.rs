//! The lines above and below the panes: what has happened, and what the user can do.

use lanedb::control::{Detail, Reason};
use lanedb::target::Exit;
use lanedb::view::StopView;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Clear;

use super::app::{App, Mode};
use super::cells::{plain, put, put_all, wrap};
use super::keys::{self, GROUPS};
use super::theme::Theme;
use crate::text;

const MOST_HEADLINE_ROWS: usize = 3;
const MOST_CHOICES: usize = 200;
const MOST_CHOICE_ROWS: usize = 4;

/// The screen's area as that of the headline, the panes and the bottom line.
pub fn split(app: &App) -> [Rect; 3] {
    let top = (headline(app).len() as u16).min(app.area.height);
    let bottom = u16::from(app.area.height > top);
    let rows = [Constraint::Length(top), Constraint::Fill(1), Constraint::Length(bottom)];
    Layout::vertical(rows).areas(app.area)
}

/// A word for the state, its style, and a sentence.
fn state(app: &App) -> (String, Style, String) {
    let (model, theme) = (&app.model, &app.model.theme);
    let program = model.snapshot.program.as_deref();
    match (&model.stop, program) {
        _ if model.is_running => ("Running".into(), theme.current, program.unwrap_or("").into()),
        _ if app.job.as_ref().is_some_and(|job| job.is_slow) => {
            ("Working".into(), theme.accent, "Ctrl-C cancels".into())
        }
        (Some(stop), _) => stopped(stop, theme),
        _ if model.snapshot.frame.is_some() => ("Stopped".into(), theme.current, String::new()),
        (None, Some(name)) => {
            ("Ready".into(), theme.accent, format!("{name} is not running; r runs it"))
        }
        (None, None) => {
            ("lanedb".into(), theme.accent, "no program; type :file PROGRAM or :attach PID".into())
        }
    }
}

fn stopped(stop: &StopView, theme: &Theme) -> (String, Style, String) {
    let place = stop.frame.as_ref().map_or(String::new(), |frame| {
        let line = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
        format!("at {}", line.unwrap_or(frame.address.to_string()))
    });
    let (word, style, sentence) = match &stop.reason {
        Reason::Signal { signal, .. } => match &stop.why {
            Some(why) => (signal.to_string(), theme.fault, why.finding.summary.clone()),
            None => {
                (signal.to_string(), theme.notable, format!("{} {place}", signal.description()))
            }
        },
        Reason::Hit { hits } => match &hits[..] {
            [hit]
                if matches!(hit.detail, Detail::Breakpoint)
                    && hit.lanes.is_empty()
                    && hit.condition_error.is_none() =>
            {
                (format!("Breakpoint {}", hit.number), theme.current, place)
            }
            _ => {
                let said = text::headline(&stop.reason, None);
                let lines = said.lines().map(|line| line.trim_end_matches([',', '.', ' ']));
                let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
                ("Stopped".into(), theme.current, lines.join("; "))
            }
        },
        Reason::Interrupted => ("Interrupted".into(), theme.current, place),
        Reason::Stepped { .. } | Reason::Arrived => ("Stopped".into(), theme.current, place),
        Reason::ThreadEnded => ("Stopped".into(), theme.current, "the thread has ended".into()),
        Reason::Exited { exit, .. } => match exit {
            Exit::Code(0) => ("Exited".into(), theme.accent, "the program exited normally".into()),
            Exit::Code(code) => {
                ("Exited".into(), theme.notable, format!("the program exited with code {code}"))
            }
            Exit::Signal(signal) => {
                ("Exited".into(), theme.fault, format!("the program was ended by {signal}"))
            }
        },
    };
    let returned =
        stop.returned.as_ref().map(|(number, value)| format!(", returned ${number} = {value}"));
    (word, style, sentence + &returned.unwrap_or_default())
}

/// The sentence wraps, since a verdict must be read whole.
fn headline(app: &App) -> Vec<Line<'static>> {
    let (word, style, sentence) = state(app);
    let badge = Span::styled(format!(" {word} "), style.reversed());
    let indent = Span::raw(" ".repeat(badge.width()));
    let rows = wrap(&sentence, usize::from(app.area.width).saturating_sub(badge.width() + 1));
    let starts = [badge].into_iter().chain(std::iter::repeat(indent));
    let line = |(start, row)| {
        Line::from(vec![start, " ".into(), Span::styled(row, app.model.theme.strong)])
    };
    starts.zip(rows).take(MOST_HEADLINE_ROWS).map(line).collect()
}

pub fn draw_top(app: &App, area: Rect, frame: &mut Frame) {
    let (snapshot, theme) = (&app.model.snapshot, &app.model.theme);
    let lines = headline(app);
    let used = lines.last().map_or(0, Line::width);
    put_all(lines, area, frame.buffer_mut());

    let selected = snapshot.frame.as_ref().zip(snapshot.threads.current);
    let Some((selected, thread)) = selected.filter(|_| !app.model.is_running) else { return };
    let function = Span::styled(plain(selected.function.as_deref().unwrap_or("")), theme.function);
    let thread = format!("  thread {}/{} ", thread + 1, snapshot.threads.total);
    let thread = Span::styled(thread, theme.faint);
    let choices = [Line::from(vec![function, thread.clone()]), thread.into()];
    let fitting = choices.into_iter().find(|line| used + 2 + line.width() <= area.width.into());
    if let Some((line, row)) = fitting.zip(area.rows().next_back()) {
        let width = line.width() as u16;
        put(line, 0, Rect { x: row.right() - width, width, ..row }, frame.buffer_mut());
    }
}

pub fn draw_bottom(app: &App, area: Rect, frame: &mut Frame) {
    let theme = &app.model.theme;
    let hints = |hints: &[(&str, &'static str)]| {
        hint_line(hints.iter().map(|&(key, word)| (key.to_owned(), word)), theme)
    };
    let line = match (app.mode, &app.message) {
        (Mode::CommandLine, _) => return draw_command_line(app, area, frame),
        (Mode::Confirm, _) => {
            let question = Span::styled(" Quit and kill the program? ", theme.fault);
            let answers = hints(&[("y", "yes"), ("n", "no")]);
            [question].into_iter().chain(answers).collect()
        }
        (Mode::Program, _) => {
            let notice = Span::styled(" Keys go to the program. ", theme.strong);
            let ways_out = hints(&[("Esc", "leave"), ("Ctrl-C", "interrupt")]);
            [notice].into_iter().chain(ways_out).collect()
        }
        (Mode::Help, _) => hints(&[("Esc", "close")]),
        (Mode::Panes, Some((text, tone))) => Line::styled(format!(" {text}"), tone.style(theme)),
        (Mode::Panes, None) => key_hints(app, area.width.into()),
    };
    put(line, 0, area, frame.buffer_mut());
}

fn hint_line(hints: impl Iterator<Item = (String, &'static str)>, theme: &Theme) -> Line<'static> {
    let spans =
        |(key, word)| [Span::styled(format!(" {key}"), theme.accent), format!(" {word} ").into()];
    hints.flat_map(spans).collect()
}

fn key_hints(app: &App, width: usize) -> Line<'static> {
    let [mut optional, essential] = GROUPS.map(|group| keys::hints(group, app.situation()));
    loop {
        let line = hint_line(optional.iter().chain(&essential).cloned(), &app.model.theme);
        if line.width() <= width || optional.pop().is_none() {
            return line;
        }
    }
}

fn draw_command_line(app: &App, area: Rect, frame: &mut Frame) {
    let (input, theme) = (&app.command_line.input, &app.model.theme);
    let sign = if app.model.snapshot.is_in_block { ">" } else { ":" };
    put(Line::styled(sign, theme.accent), 0, area, frame.buffer_mut());
    let field = Rect { x: area.x + 1, width: area.width.saturating_sub(1), ..area };
    if field.is_empty() {
        return;
    }
    let left = input.visual_scroll(usize::from(field.width).saturating_sub(2));
    put(input.value().into(), left, field, frame.buffer_mut());
    frame.set_cursor_position((
        field.x + input.visual_cursor().saturating_sub(left) as u16,
        field.y,
    ));

    let choices = &app.command_line.choices;
    if !choices.is_empty() {
        let listed = choices[..choices.len().min(MOST_CHOICES)].join("  ");
        let mut rows = wrap(&listed, field.width.into());
        if rows.len() > MOST_CHOICE_ROWS || choices.len() > MOST_CHOICES {
            rows.truncate(MOST_CHOICE_ROWS - 1);
            rows.push(format!("… {} in all", choices.len()));
        }
        let height = area.y.min(rows.len() as u16);
        let above = Rect { y: area.y - height, height, ..area };
        frame.render_widget(Clear, above);
        let lines = rows.into_iter().map(|row| Line::styled(row, theme.register));
        put_all(lines, Rect { x: field.x, width: field.width, ..above }, frame.buffer_mut());
    }
}
