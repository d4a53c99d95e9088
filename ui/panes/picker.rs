//! Fuzzy pickers for files, functions and processes.

use std::cmp::Reverse;
use std::path::Path;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use lanedb::Session;
use lanedb::symbols::SourceLine;
use lanedb::tracer::running_processes;
use lanedb::view::snapshot::Visit;
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::Frame;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::cells::{plain, put, put_right, right_of};
use super::command_line::draw_input;
use super::draw;
use super::pane::Deed;
use super::scroll::{Motion, Scroll};
use super::theme::Theme;

const ENTRIES_AT_A_TIME: usize = 5000;
/// Nobody scrolls further than this: one types more.
const MOST_MATCHES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Catalogue {
    Files,
    Functions,
    Processes,
}

impl Catalogue {
    /// The entries, the likeliest first. This runs on the engine's thread.
    pub fn list(self, session: &Session) -> Vec<String> {
        match self {
            Self::Files => {
                let files = session.source_files().into_iter();
                let mut paths: Vec<String> = files.map(|it| it.to_string_lossy().into()).collect();
                paths.sort_by_key(|path| path.starts_with("/usr/") || path.starts_with("/rustc/"));
                paths
            }
            Self::Functions => session.function_names(),
            Self::Processes => {
                let newest_first = running_processes().into_iter().rev();
                newest_first.map(|it| format!("{:<8}{}", it.id.0, it.command_line)).collect()
            }
        }
    }
}

pub struct Picker {
    catalogue: Catalogue,
    input: Input,
    pattern: Pattern,
    matcher: Matcher,
    /// `None` until the engine has sent them.
    entries: Option<Vec<String>>,
    /// How many entries have been tried, and how many of those match.
    tried: usize,
    matching: usize,
    /// The best matches, each with its score.
    best: Vec<(Reverse<u32>, usize)>,
    pub scroll: Scroll,
}

impl Picker {
    pub fn new(catalogue: Catalogue) -> Self {
        let config = if catalogue == Catalogue::Files {
            Config::DEFAULT.match_paths()
        } else {
            Config::DEFAULT
        };
        let (input, pattern, entries, tried, matching, best, scroll) = Default::default();
        Self {
            catalogue,
            matcher: Matcher::new(config),
            input,
            pattern,
            entries,
            tried,
            matching,
            best,
            scroll,
        }
    }

    pub fn fill(&mut self, entries: Vec<String>) {
        self.entries = Some(entries);
        self.work();
    }

    pub fn has_work(&self) -> bool {
        self.entries.as_ref().is_some_and(|entries| self.tried < entries.len())
    }

    pub fn is_done(&self) -> bool {
        self.entries.is_some() && !self.has_work()
    }

    pub fn work(&mut self) {
        let (entries, mut letters) = (self.entries.as_deref().unwrap_or_default(), Vec::new());
        for (index, entry) in entries.iter().enumerate().skip(self.tried).take(ENTRIES_AT_A_TIME) {
            let score = self.pattern.score(Utf32Str::new(entry, &mut letters), &mut self.matcher);
            self.matching += usize::from(score.is_some());
            self.best.extend(score.map(|score| (Reverse(score), index)));
            self.tried += 1;
        }
        // Of equal matches, the shortest has the least that was not typed.
        let has_pattern = !self.input.value().is_empty();
        self.best
            .sort_by_key(|&(score, index)| (score, has_pattern.then_some(entries[index].len())));
        self.best.truncate(MOST_MATCHES);
        self.scroll.length = self.best.len();
    }

    pub fn press(&mut self, key: KeyEvent) {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Up | KeyCode::BackTab => self.scroll.apply(Motion::Up),
            KeyCode::Down | KeyCode::Tab => self.scroll.apply(Motion::Down),
            KeyCode::Char('p') if is_control => self.scroll.apply(Motion::Up),
            KeyCode::Char('n') if is_control => self.scroll.apply(Motion::Down),
            KeyCode::PageUp => self.scroll.apply(Motion::PageUp),
            KeyCode::PageDown => self.scroll.apply(Motion::PageDown),
            _ if self.input.handle_event(&Event::Key(key)).is_some_and(|change| change.value) => {
                self.pattern.reparse(self.input.value(), CaseMatching::Smart, Normalization::Smart);
                (self.tried, self.matching) = (0, 0);
                self.best.clear();
                self.scroll.select(0);
                self.work();
            }
            _ => {}
        }
    }

    /// Puts the cursor on the entry at `place`, if there is one.
    pub fn point_at(&mut self, place: Position, screen: Rect) -> bool {
        let row = list_area(screen).rows().position(|row| row.contains(place));
        let row = row.map(|row| self.scroll.top + row).filter(|&row| row < self.best.len());
        row.inspect(|&row| self.scroll.select(row)).is_some()
    }

    pub fn fit(&mut self, screen: Rect) {
        self.scroll.fit(self.best.len(), list_area(screen).height.into(), true);
    }

    pub fn deed(&self) -> Option<Deed> {
        let entry = self.entry(self.scroll.cursor)?;
        Some(match self.catalogue {
            Catalogue::Files => {
                Deed::Visit(Visit::Line(SourceLine { file: Path::new(entry).into(), line: 1 }))
            }
            Catalogue::Functions => Deed::Visit(Visit::Function(entry.into())),
            Catalogue::Processes => Deed::Run(format!("attach {}", entry.split(' ').next()?)),
        })
    }

    fn entry(&self, row: usize) -> Option<&str> {
        Some(&self.entries.as_ref()?[self.best.get(row)?.1])
    }

    /// An entry with its matching letters marked. The end of a path says more than its start.
    fn line(
        &self,
        entry: &str,
        width: usize,
        theme: &Theme,
        matcher: &mut Matcher,
    ) -> Line<'static> {
        let text = plain(&entry[..entry.floor_char_boundary(4096)]);
        let (letters, mut marked): (Vec<_>, _) = (text.chars().collect(), Vec::new());
        self.pattern.indices(Utf32Str::Unicode(&letters), matcher, &mut marked);
        let (skipped, faint) = match self.catalogue {
            Catalogue::Files => {
                let folder =
                    letters.iter().rposition(|&letter| letter == '/').map_or(0, |at| at + 1);
                ((letters.len() + 1).saturating_sub(width), folder)
            }
            Catalogue::Functions => (0, 0),
            Catalogue::Processes => (0, text.find(' ').unwrap_or(0)),
        };
        let span = |(index, letter): (usize, &char)| {
            let usual = if index < faint { theme.faint } else { Style::new() };
            let style =
                if marked.contains(&(index as u32)) { theme.accent.underlined() } else { usual };
            Span::styled(letter.to_string(), style)
        };
        let ellipsis = (skipped > 0).then(|| Span::styled("…", theme.faint));
        ellipsis
            .into_iter()
            .chain(letters.iter().enumerate().skip(skipped).take(width + 1).map(span))
            .collect()
    }

    pub fn draw(&self, theme: &Theme, screen: Rect, frame: &mut Frame) {
        let title = match self.catalogue {
            Catalogue::Files => "Open a file",
            Catalogue::Functions => "Go to a function",
            Catalogue::Processes => "Attach to a process",
        };
        let first_row = Rect { height: 1, ..draw::window(title, theme, area(screen), frame) }
            .intersection(screen);
        draw_input("› ", &self.input, theme, first_row, frame);
        let count = match &self.entries {
            Some(all) if self.has_work() => format!("matching… {}%", 100 * self.tried / all.len()),
            Some(all) => format!("{} of {}", self.matching, all.len()),
            None => "loading…".into(),
        };
        let (buffer, mut matcher) = (frame.buffer_mut(), Matcher::new(self.matcher.config.clone()));
        put_right(
            Span::styled(count, theme.faint).into(),
            self.input.value().len() + 4,
            first_row,
            buffer,
        );
        for (row, place) in self.scroll.visible().zip(list_area(screen).rows()) {
            if row == self.scroll.cursor {
                buffer.set_style(place, theme.cursor_row.bold());
                put(Span::styled("▶", theme.accent).into(), 0, place, buffer);
            }
            let place = right_of(place, 2);
            let line = self
                .entry(row)
                .map(|entry| self.line(entry, place.width.into(), theme, &mut matcher));
            put(line.unwrap_or_default(), 0, place, buffer);
        }
    }
}

fn area(screen: Rect) -> Rect {
    screen.centered(
        Constraint::Length((screen.width / 5 * 3).max(74)),
        Constraint::Length((screen.height / 5 * 3).max(14)),
    )
}

fn list_area(screen: Rect) -> Rect {
    let inside = draw::inside_window(area(screen));
    Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside }
}
