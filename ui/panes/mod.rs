//! The full-screen interface.
//!
//! The main thread sleeps on one channel of [`Event`]s. It hands each to the [`App`], carries out
//! the [`Effect`]s that the app asks for, and draws. All that can block has a thread of its own:
//! the engine, the keyboard, signals and the program's terminal.

mod app;
mod cells;
mod command_line;
mod draw;
mod engine;
mod help;
mod input;
mod keys;
mod layout;
mod model;
mod pane;
mod program_terminal;
mod screen;
mod scroll;
mod status;
mod theme;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use app::{App, Effect};
use engine::{Engine, Update};
use lanedb::Interrupter;
use program_terminal::ProgramTerminal;
use screen::{Screen, Suspension};
use theme::Theme;

use crate::signals;
use crate::startup::Startup;

/// A sender that is this far ahead of the screen has to wait.
const MOST_WAITING_EVENTS: usize = 1024;
/// A flood of output is drawn no more often than this.
const FRAME: Duration = Duration::from_millis(16);
/// For this long, the old screen stays while a command runs, so that stepping does not flicker.
const PATIENCE: Duration = Duration::from_millis(100);

/// What wakes the main thread.
enum Event {
    Terminal(crossterm::event::Event),
    Engine(Update),
    /// The program has written to its terminal.
    ProgramOutput,
    /// SIGTSTP has come.
    Suspend,
    /// The engine has ended, or a signal or a lost terminal means that it must.
    End,
}

/// Whether there is a terminal that can show the panes.
pub fn has_terminal() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

pub fn run(startup: Startup, interrupter: Interrupter) -> anyhow::Result<ExitCode> {
    let (events, inbox) = mpsc::sync_channel(MOST_WAITING_EVENTS);
    let end = events.clone();
    let ending = signals::watch(interrupter.clone(), move || drop(end.send(Event::End)))?;
    let history = crate::prompt::history_file().filter(|_| !startup.is_pristine);
    let mut app = App::new(Theme::from_environment(), history);
    let terminal = ProgramTerminal::open(app.model.output.clone(), events.clone())?;
    app.arrange(screen::area()?);
    terminal.match_size();
    let engine =
        Engine::start(startup, terminal.streams(), app.wanted(), interrupter, events.clone())?;

    // The inbox goes before the engine does, which may be waiting for room in it.
    let shown = Panes { app: &mut app, engine: &engine, terminal: &terminal, inbox }.show(events);
    let ended = engine.finish();
    ending.die_if_signalled();
    ended.and(shown)?;
    Ok(app.quit_status.into())
}

struct Panes<'a> {
    app: &'a mut App,
    engine: &'a Engine,
    terminal: &'a ProgramTerminal,
    inbox: Receiver<Event>,
}

impl Panes<'_> {
    fn show(mut self, events: mpsc::SyncSender<Event>) -> anyhow::Result<()> {
        // If there is nothing to debug, the reason belongs on the normal screen.
        while self.app.is_busy() && !self.app.model.is_running {
            match self.inbox.recv()? {
                Event::Engine(update) => self.app.update(update),
                Event::End => return Ok(()),
                _ => {}
            }
        }
        let mut screen = Screen::open(events)?;
        // When the screen, which is out of date, is to be drawn.
        let mut due = Some(Instant::now());
        while screen.is_open() && !self.app.has_quit {
            if let Some(start) = self.app.quiet_since() {
                due = Some(start + PATIENCE);
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.app.admit_delay();
                self.app.arrange(screen::area()?);
                self.terminal.match_size();
                screen.draw(|frame| draw::draw(self.app, frame))?;
                due = None;
            }
            self.carry_out_effects(&mut screen)?;
            let event = match due.or(self.app.has_quit.then(Instant::now)) {
                Some(due) => self.inbox.recv_timeout(due - Instant::now()).ok(),
                None => Some(self.inbox.recv()?),
            };
            if let Some(event) = event {
                let delay = self.receive(event);
                due = due.into_iter().chain([Instant::now() + delay]).min();
                self.carry_out_effects(&mut screen)?;
            }
        }
        Ok(())
    }

    /// Returns how long the screen may wait before it shows the event.
    fn receive(&mut self, event: Event) -> Duration {
        let may_flood = matches!(event, Event::ProgramOutput | Event::Engine(Update::Output(_)));
        match event {
            Event::Terminal(crossterm::event::Event::Key(key)) => self.app.press(key),
            Event::Terminal(_) | Event::ProgramOutput => {}
            Event::Engine(update) => self.app.update(update),
            Event::Suspend => self.app.effects.push(Effect::Suspend(Suspension::Process)),
            Event::End => self.app.has_quit = true,
        }
        if may_flood { FRAME } else { Duration::ZERO }
    }

    fn carry_out_effects(&mut self, screen: &mut Screen) -> std::io::Result<()> {
        for effect in self.app.effects.drain(..) {
            match effect {
                Effect::Ask(request) => self.engine.ask(request),
                Effect::Interrupt => self.engine.interrupt(),
                Effect::Type(bytes) => self.terminal.type_in(bytes),
                Effect::Suspend(who) => screen.suspend(who)?,
                Effect::Repaint => screen.forget()?,
            }
        }
        Ok(())
    }
}
