//! The state of the panes, and how news from the engine changes it. It does no input or output.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Instant;

use crossterm::event::KeyEvent;
use lanedb::Output;
use lanedb::command::{Layout, Reply};
use lanedb::control::Reason;
use lanedb::view::snapshot::{Snapshot, Wanted};
use ratatui::layout::Rect;

use super::command_line::CommandLine;
use super::engine::{Request, Update};
use super::keys::Situation;
use super::layout::{self, Arrangement, Needs, Region};
use super::model::Model;
use super::pane::console::Tone;
use super::pane::{PaneId, lanes};
use super::screen::Suspension;
use super::scroll::Scroll;
use super::status;
use super::theme::Theme;
use crate::text;

/// What the app needs done in the world.
pub enum Effect {
    Ask(Request),
    Interrupt,
    /// Input for the program.
    Type(Vec<u8>),
    Suspend(Suspension),
    Repaint,
}

/// Where keys go.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Panes,
    CommandLine,
    Program,
    Help,
    /// Asks whether to quit.
    Confirm,
}

/// A request that the engine has not yet answered.
pub struct Job {
    start: Instant,
    /// The answer to a typed command comes up in the console, and that to a key in one line.
    is_typed: bool,
    has_answered: bool,
    /// Whether it has taken so long that the screen says so.
    pub is_slow: bool,
    pub is_interrupted: bool,
}

impl Job {
    fn new(is_typed: bool) -> Self {
        let start = Instant::now();
        Self { start, is_typed, has_answered: false, is_slow: false, is_interrupted: false }
    }
}

#[derive(Default)]
pub struct App {
    pub model: Model,
    pub mode: Mode,
    pub arrangement: Arrangement,
    /// What Escape goes back to, after the console or the output has come up by itself.
    pub earlier: Option<Arrangement>,
    pub command_line: CommandLine,
    /// Stands in place of the hints until the next key.
    pub message: Option<(String, Tone)>,
    pub job: Option<Job>,
    /// Keys that came during a quick job. They act on the state that it leaves.
    pub held_keys: VecDeque<KeyEvent>,
    /// Commands that were typed during a slow job.
    pub backlog: VecDeque<String>,
    pub effects: Vec<Effect>,
    pub has_quit: bool,
    pub quit_status: u8,
    pub area: Rect,
    pub regions: Vec<Region>,
    scrolls: [Scroll; PaneId::ALL.len()],
    needs: Needs,
    wanted: Wanted,
}

impl App {
    /// An app that waits for the engine's start-up.
    pub fn new(theme: Theme, history: Option<PathBuf>) -> Self {
        Self {
            model: Model { theme, ..Model::default() },
            command_line: CommandLine::new(history),
            job: Some(Job::new(true)),
            ..Self::default()
        }
    }

    pub fn is_busy(&self) -> bool {
        self.job.is_some()
    }

    /// The start of a job that the screen says nothing of yet.
    pub fn quiet_since(&self) -> Option<Instant> {
        self.job.as_ref().filter(|job| !job.is_slow).map(|job| job.start)
    }

    /// Stops waiting for the job to end: the screen shows it, and keys act again.
    pub fn admit_delay(&mut self) {
        let Some(job) = self.job.as_mut().filter(|job| !job.is_slow) else { return };
        job.is_slow = true;
        if self.model.is_running {
            self.bring_up(PaneId::Output);
        }
        self.release_keys();
    }

    pub fn situation(&self) -> Situation {
        Situation {
            has_process: self.model.snapshot.frame.is_some(),
            is_running: self.model.is_running,
            has_lanes: self.model.snapshot.lanes.is_some(),
            can_go_back: self.arrangement.is_zoomed || self.needs.answer > 0,
            focus: self.arrangement.focus,
        }
    }

    pub fn scroll(&self, pane: PaneId) -> Scroll {
        self.scrolls[pane as usize]
    }

    pub fn scroll_mut(&mut self, pane: PaneId) -> &mut Scroll {
        &mut self.scrolls[pane as usize]
    }

    /// The room that `pane` has when it is shown.
    pub fn content(&self, pane: PaneId) -> Option<Rect> {
        self.regions.iter().find(|region| region.tabs.contains(&pane)).map(Region::content)
    }

    pub fn wanted(&self) -> Wanted {
        self.wanted.clone()
    }

    pub fn ask(&mut self, request: Request, is_typed: bool) {
        self.job = Some(Job::new(is_typed));
        self.effects.push(Effect::Ask(request));
    }

    pub fn execute(&mut self, line: String, is_typed: bool) {
        self.go_back();
        self.model.log.begin(&line, self.console_width());
        self.ask(Request::Execute(line), is_typed);
    }

    pub fn go_back(&mut self) {
        self.needs.answer = 0;
        if let Some(earlier) = self.earlier.take() {
            self.arrangement = earlier;
        }
    }

    pub fn bring_up(&mut self, pane: PaneId) {
        self.earlier.get_or_insert_with(|| self.arrangement.clone());
        self.arrangement.raise(pane);
        if self.regions.iter().any(|region| {
            region.tabs.contains(&pane) && region.tabs.contains(&self.arrangement.focus)
        }) {
            self.arrangement.focus = pane;
        }
        self.scroll_mut(pane).has_been_home = false;
    }

    /// Has the panes go to where the program stands.
    pub fn recentre(&mut self) {
        self.scrolls.iter_mut().for_each(|scroll| scroll.has_been_home = false);
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Output(output) => return self.note(output),
            Update::Rows(snapshot) => return self.model.snapshot = *snapshot,
            Update::Completions { start, words } => self.command_line.complete(start, words),
            Update::Done(snapshot) => self.conclude(*snapshot),
        }
        self.job = None;
        self.arrange(self.area);
        if let Some(line) = self.backlog.pop_front() {
            self.execute(line, true);
        }
        self.release_keys();
    }

    fn note(&mut self, output: Output) {
        let width = self.console_width();
        let (text, tone, is_answer) = match output {
            Output::Running => return self.note_running(),
            Output::Notice(text) => (text + "\n", Tone::Plain, false),
            Output::Printed(text) => (text, Tone::Plain, true),
            Output::Reply { result: Err(error), .. } => (text::error(&error), Tone::Error, true),
            Output::Reply { result: Ok(reply), .. } => {
                (text::reply(&reply, || width), Tone::Plain, self.note_reply(reply))
            }
        };
        self.model.log.add(&text, tone, width);
        let Some(job) = self.job.as_mut().filter(|_| !text.is_empty()) else { return };
        job.has_answered |= is_answer;
        if is_answer && !job.is_typed || text.starts_with("warning:") {
            self.message = text.lines().next().map(|line| (line.into(), tone));
        }
    }

    fn note_running(&mut self) {
        self.model.is_running = true;
        let Some(job) = &self.job else { return };
        // The engine forgets an interrupt that came just before the command began.
        if job.is_interrupted {
            self.effects.push(Effect::Interrupt);
        } else if job.is_slow && self.earlier.is_none() {
            self.bring_up(PaneId::Output);
        }
    }

    /// Returns whether the reply says more than the panes will show.
    fn note_reply(&mut self, reply: Reply) -> bool {
        match reply {
            Reply::Stop(stop) | Reply::SilentStop(stop) => {
                let says_more = !stop.displays.is_empty();
                self.model.stop = Some(*stop);
                self.recentre();
                return says_more && self.job.as_ref().is_some_and(|job| job.is_typed);
            }
            Reply::Frame { .. } => self.recentre(),
            Reply::Layout { layout } => self.set_layout(layout),
            Reply::Quit { status } => {
                (self.has_quit, self.quit_status) = (true, status.unwrap_or(0))
            }
            _ => return true,
        }
        false
    }

    fn set_layout(&mut self, layout: Layout) {
        self.go_back();
        (self.arrangement.layout, self.arrangement.is_zoomed) = (layout, false);
        self.arrangement.focus_on(match layout {
            Layout::Source | Layout::Split => PaneId::Source,
            Layout::Assembly => PaneId::Assembly,
            Layout::Registers => PaneId::Registers,
        });
    }

    fn conclude(&mut self, snapshot: Snapshot) {
        let place = |snapshot: &Snapshot| {
            let source = snapshot.source.as_ref().map(|it| (it.place.clone(), it.text.is_some()));
            (snapshot.frame.as_ref().map(|frame| frame.address), source, snapshot.assembly.total)
        };
        if place(&snapshot) != place(&self.model.snapshot) {
            self.recentre();
        }
        self.model.stop.take_if(|stop| match stop.reason {
            Reason::Exited { .. } => false,
            _ => snapshot.frame.is_none() || stop.why.is_some() && !snapshot.has_crashed,
        });
        let has_run = std::mem::take(&mut self.model.is_running);
        if has_run {
            self.go_back();
            self.mode = if self.mode == Mode::Program { Mode::Panes } else { self.mode };
        }
        if snapshot.is_in_block {
            self.mode = Mode::CommandLine;
        }
        self.model.snapshot = snapshot;

        if self.job.as_ref().is_some_and(|job| job.is_typed && job.has_answered) {
            self.show_answer();
        } else if has_run && self.model.snapshot.frame.is_none() {
            self.bring_up(PaneId::Output);
        }
    }

    fn show_answer(&mut self) {
        self.bring_up(PaneId::Console);
        self.needs.answer = self.model.log.answer().len().try_into().unwrap_or(u16::MAX);
        self.arrange(self.area);
        if self.content(PaneId::Console).is_none_or(|room| room.height < self.needs.answer) {
            self.arrangement.focus = PaneId::Console;
        }
    }

    fn console_width(&self) -> usize {
        let room = self.content(PaneId::Console);
        room.map_or(layout::full_content_width(self.area), |room| room.width.into()).max(20)
    }

    /// Fits everything to `area`, so that drawing has nothing left to decide.
    pub fn arrange(&mut self, area: Rect) {
        if std::mem::replace(&mut self.area, area) != area {
            self.needs = Needs { answer: self.needs.answer, ..Needs::default() };
            self.scroll_mut(PaneId::Lanes).has_been_home = false;
        }
        // The lanes never give rows back, or the panes would jump at every step.
        let (all, guilty) = lanes::heights(&self.model, layout::full_content_width(area));
        self.needs.all_lanes = self.needs.all_lanes.max(all);
        self.needs.guilty_lanes = self.needs.guilty_lanes.max(guilty);
        let [_, middle, _] = status::split(self);
        self.regions = self.arrangement.regions(middle, self.needs);
        self.size_program_screen(middle);

        let mut wanted = Wanted::default();
        for region in &self.regions {
            let (pane, room) = (region.shown.pane(), region.content());
            let scroll = &mut self.scrolls[region.shown as usize];
            let width = room.width.into();
            scroll.fit(pane.length(&self.model, width), room.height.into(), pane.has_cursor());
            if !scroll.has_been_home {
                scroll.go_home(pane.home(&self.model, room.as_size()));
            }
            pane.want(scroll.nearby(), &mut wanted);
        }
        if wanted != self.wanted {
            self.wanted = wanted;
            self.effects.push(Effect::Ask(Request::Look(self.wanted())));
        }
    }

    /// The program is not told of a new size each time that an answer makes the tabs grow.
    fn size_program_screen(&self, middle: Rect) {
        let mut usual = self.arrangement.clone();
        usual.is_zoomed &= usual.focus == PaneId::Output;
        let regions = usual.regions(middle, Needs { answer: 0, ..self.needs });
        let region = regions.iter().find(|region| region.tabs.contains(&PaneId::Output));
        self.model.output.prepare(region.map_or(middle, Region::content).as_size());
    }
}
