//! The line after `:`, with its history and completion.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent};
use rustyline::history::{FileHistory, History};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

/// What a key has led to.
pub enum Edit {
    Editing,
    Left,
    /// With the text before the cursor.
    WantsCompletion(String),
    Entered(String),
}

#[derive(Default)]
pub struct CommandLine {
    pub input: Input,
    /// The ways to go on, when a completion has found several.
    pub choices: Vec<String>,
    /// Shared with the line prompt.
    history: FileHistory,
    history_file: Option<PathBuf>,
    /// How many entries back the line is, and what had been typed before going there.
    age: usize,
    draft: String,
    /// The text before the cursor when a completion was asked for.
    completing: String,
}

impl CommandLine {
    pub fn new(history_file: Option<PathBuf>) -> Self {
        let mut history = FileHistory::new();
        // History is a convenience: a missing or read-only home folder only goes without it.
        let _ = history.set_max_len(1000);
        let _ = history_file.as_ref().map(|file| history.load(file));
        Self { history, history_file, ..Self::default() }
    }

    pub fn press(&mut self, key: KeyEvent) -> Edit {
        self.choices.clear();
        match key.code {
            KeyCode::Enter => return Edit::Entered(self.enter()),
            KeyCode::Backspace if self.input.value().is_empty() => return Edit::Left,
            KeyCode::Esc => {
                self.clear();
                return Edit::Left;
            }
            KeyCode::Tab => {
                self.completing = self.before_cursor();
                return Edit::WantsCompletion(self.completing.clone());
            }
            KeyCode::Up => self.recall(self.history.len().min(self.age + 1)),
            KeyCode::Down => self.recall(self.age.saturating_sub(1)),
            _ => drop(self.input.handle_event(&Event::Key(key))),
        }
        Edit::Editing
    }

    pub fn clear(&mut self) {
        self.input.reset();
        self.choices.clear();
        self.age = 0;
    }

    /// Puts in as much as all `words` share, unless the user has typed on.
    pub fn complete(&mut self, start: usize, words: Vec<String>) {
        let before = self.before_cursor();
        let Some(first) = words.first().filter(|_| before == self.completing) else { return };
        let is_shared = |&end: &usize| words.iter().all(|word| word.starts_with(&first[..end]));
        let ends = first.char_indices().map(|(at, letter)| at + letter.len_utf8());
        let shared = &first[..ends.take_while(is_shared).last().unwrap_or(0)];
        let space = if words.len() == 1 && !shared.ends_with(['/', ':']) { " " } else { "" };
        let completed = format!("{}{}{space}", &before[..start], super::cells::plain(shared));
        let line = format!("{completed}{}", &self.input.value()[before.len()..]);
        self.input = Input::new(line).with_cursor(completed.chars().count());
        if words.len() > 1 {
            self.choices = words;
        }
    }

    fn before_cursor(&self) -> String {
        self.input.value().chars().take(self.input.cursor()).collect()
    }

    fn enter(&mut self) -> String {
        let line = self.input.value().to_owned();
        self.clear();
        let _ = self.history.add(&line);
        if let Some(file) = &self.history_file {
            let _ = (file.parent().map(std::fs::create_dir_all), self.history.append(file));
        }
        line
    }

    fn recall(&mut self, age: usize) {
        if self.age == 0 {
            self.draft = self.input.value().into();
        }
        self.age = age;
        let entry = age.checked_sub(1).and_then(|back| self.history.iter().nth_back(back));
        self.input = Input::new(entry.unwrap_or(&self.draft).clone());
    }
}
