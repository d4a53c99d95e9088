//! What a key does, in each mode.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::{App, Effect, Mode};
use super::command_line::Edit;
use super::engine::Request;
use super::keys::{self, Action, RowAction};
use super::pane::console::Tone;
use super::pane::{PaneId, Spot};
use super::program_terminal::key_bytes;
use super::screen::Suspension;

impl App {
    pub fn press(&mut self, key: KeyEvent) {
        // Escape with another key close behind it looks like Alt.
        if key.modifiers.contains(KeyModifiers::ALT) {
            self.press(KeyCode::Esc.into());
            return self.press(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        }
        match keys::action(key.into(), self.situation()) {
            Some(action @ (Action::Interrupt | Action::Suspend | Action::Repaint)) => {
                self.act(action)
            }
            _ => {
                self.held_keys.push_back(key);
                self.release_keys();
            }
        }
    }

    pub fn release_keys(&mut self) {
        while self.quiet_since().is_none()
            && !self.has_quit
            && let Some(key) = self.held_keys.pop_front()
        {
            self.message = None;
            self.handle(key);
            self.arrange(self.area);
        }
    }

    fn handle(&mut self, key: KeyEvent) {
        match self.mode {
            Mode::Panes => {
                if let Some(action) = keys::action(key.into(), self.situation()) {
                    self.act(action);
                }
            }
            Mode::CommandLine => self.edit(key),
            Mode::Program if key.code != KeyCode::Esc => {
                let bytes = key_bytes(key, self.model.output.lock().parser.screen());
                self.scroll_mut(PaneId::Output).has_been_home = false;
                self.effects.push(Effect::Type(bytes));
            }
            Mode::Confirm if matches!(key.code, KeyCode::Char('y' | 'Y')) => self.has_quit = true,
            Mode::Program | Mode::Help | Mode::Confirm => self.mode = Mode::Panes,
        }
    }

    fn edit(&mut self, key: KeyEvent) {
        match self.command_line.press(key) {
            Edit::Editing => {}
            Edit::Left => self.mode = Mode::Panes,
            Edit::WantsCompletion(_) if self.is_busy() => {}
            Edit::WantsCompletion(start) => self.ask(Request::Complete(start), false),
            Edit::Entered(line) => {
                self.mode = Mode::Panes;
                if self.is_busy() {
                    self.say("The command will run at the next stop; Ctrl-C cancels it.");
                    self.backlog.push_back(line);
                } else {
                    self.execute(line, true);
                }
            }
        }
    }

    fn act(&mut self, action: Action) {
        let snapshot = &self.model.snapshot;
        match action {
            Action::Command(line) => self.run_for_key(line.into()),
            Action::Continue if snapshot.frame.is_none() => self.run_for_key("run".into()),
            Action::Continue => self.run_for_key("continue".into()),
            Action::AtCursor(action) => self.act_at_cursor(action),
            Action::Move(motion) => self.scroll_mut(self.arrangement.focus).apply(motion),
            Action::Recentre => self.recentre(),
            Action::NextPane => self.move_focus(1),
            Action::PreviousPane => self.move_focus(PaneId::ALL.len() - 1),
            Action::Zoom => self.arrangement.is_zoomed ^= true,
            Action::Back if self.earlier.is_none() && self.arrangement.is_zoomed => {
                self.arrangement.is_zoomed = false
            }
            Action::Back => self.go_back(),
            Action::TypeToProgram => {
                self.bring_up(PaneId::Output);
                (self.arrangement.focus, self.mode) = (PaneId::Output, Mode::Program);
            }
            Action::CommandLine => self.mode = Mode::CommandLine,
            Action::Help => self.mode = Mode::Help,
            Action::Interrupt => self.interrupt(),
            Action::Suspend => self.effects.push(Effect::Suspend(Suspension::Job)),
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Quit if self.would_kill() => self.mode = Mode::Confirm,
            Action::Quit => self.has_quit = true,
        }
    }

    /// Whether quitting would end a program that could still do something.
    fn would_kill(&self) -> bool {
        let snapshot = &self.model.snapshot;
        match self.model.is_running {
            true => snapshot.is_launched || snapshot.frame.is_none(),
            false => snapshot.is_launched && !snapshot.has_crashed,
        }
    }

    fn interrupt(&mut self) {
        self.held_keys.clear();
        self.backlog.clear();
        self.command_line.clear();
        self.message = None;
        let mode = std::mem::take(&mut self.mode);
        if let Some(job) = &mut self.job {
            job.is_interrupted = true;
            self.effects.push(Effect::Interrupt);
        } else if mode == Mode::Panes {
            self.say("There is nothing to interrupt; q quits.");
        }
    }

    fn run_for_key(&mut self, line: String) {
        if self.is_busy() {
            self.say("That has to wait for the next stop; Ctrl-C interrupts.");
        } else if self.model.snapshot.is_in_block {
            self.say("A block of commands is open; close it with :end");
        } else if line.contains(char::is_control) {
            // A line end in a file's name would start a command of the program's choosing.
            self.say("A command cannot name this file; set the breakpoint in Assembly.");
        } else {
            self.execute(line, false);
        }
    }

    /// Offers `action` to the pane in focus, and then to those that it is usually meant for.
    fn act_at_cursor(&mut self, action: RowAction) {
        let (usual, otherwise): (&[_], _) = match action {
            RowAction::Break => {
                (&[PaneId::Source, PaneId::Assembly], "There is no code here to break at.")
            }
            RowAction::NextLaneType | RowAction::InferLaneType => {
                (&[PaneId::Lanes], "Put the cursor on a vector register in Lanes or Registers.")
            }
            RowAction::Select => (&[], ""),
        };
        let shown = usual.iter().filter(|&&pane| self.regions.iter().any(|it| it.shown == pane));
        let command = [self.arrangement.focus].iter().chain(shown).find_map(|&pane| {
            let spot =
                Spot { row: self.scroll(pane).cursor, width: self.content(pane)?.width.into() };
            pane.pane().command(action, &self.model, spot)
        });
        match command {
            Some(line) => self.run_for_key(line),
            None if otherwise.is_empty() => {}
            None => self.say(otherwise),
        }
    }

    fn move_focus(&mut self, stride: usize) {
        let start = self.arrangement.focus as usize;
        let mut onwards =
            (1..).map(|count| PaneId::ALL[(start + count * stride) % PaneId::ALL.len()]);
        if let Some(next) = onwards.find(|&pane| self.arrangement.has(pane)) {
            self.earlier = None;
            self.go_back();
            self.arrangement.focus_on(next);
        }
    }

    fn say(&mut self, text: &str) {
        self.message = Some((text.into(), Tone::Plain));
    }
}
