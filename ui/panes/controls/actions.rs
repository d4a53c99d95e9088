//! What the keys do in the panes.

use crossterm::event::{KeyCode, KeyEvent};
use lanedb::view::snapshot::Visit;
use lanedb_arch::decode::Syntax;

use super::command_line::Purpose;
use super::keys::{Action, RowAction, ValueAction};
use super::picker::{Part, Picker};
use crate::panes::app::{App, Effect, FatalAction, Mode};
use crate::panes::engine::Request;
use crate::panes::pane::assembly::Outline;
use crate::panes::pane::{Intent, PaneId, Row, grid};
use crate::panes::render::layout::Divider;
use crate::panes::render::scroll::Motion;
use crate::panes::terminal::screen::Suspension;

impl App {
    /// Does what `key` means in the panes.
    pub fn act_on_key(&mut self, key: KeyEvent) {
        match (self.keymap.action(key), key.code) {
            (Some(Action::NumberedPane), KeyCode::Char(digit)) => {
                let is_it =
                    |pane: &PaneId| pane.digit().is_some() && pane.digit() == digit.to_digit(10);
                PaneId::ALL.into_iter().filter(is_it).for_each(|pane| self.focus_on(pane));
            }
            (Some(action), _) => self.act(action),
            (None, _) => {}
        }
    }

    pub fn act(&mut self, action: Action) {
        let snapshot = &self.model.snapshot;
        let is_alive = snapshot.frame.is_some() && !snapshot.has_crashed;
        let is_in_grid = self.arrangement.focus == PaneId::Grid;
        match action {
            Action::Command("next" | "step" | "stepi" | "nexti") if self.is_yet_to_run() => {
                self.run_for_key("start".into())
            }
            Action::Command(line) => self.run_for_key(line.into()),
            Action::OwnCommand(key) => self.run_for_key(self.keymap.own_command(key).into()),
            Action::Restart(command) if is_alive && !self.is_busy() => {
                self.mode = Mode::Confirm(FatalAction::Restart(command))
            }
            Action::Continue if snapshot.frame.is_some() => self.run_for_key("continue".into()),
            Action::Restart(command) => self.run_for_key(command.into()),
            Action::Continue => self.run_for_key("run".into()),
            Action::AtCursor(RowAction::Select) if self.takes_typing() => {
                self.bring_up(PaneId::Output);
                (self.arrangement.focus, self.mode) =
                    (PaneId::Output, Mode::Program { is_quoting: false });
            }
            Action::AtCursor(action) => self.act_at_cursor(action),
            Action::OnValue(action) => self.act_on_value(action),
            Action::NextRadix => {
                self.model.look.radix = self.model.look.radix.next();
                self.note_look();
            }
            Action::ReverseLanes => {
                self.model.look.is_reversed ^= true;
                self.note_look();
            }
            Action::HeatMap => match grid::next_style(&self.model) {
                Some(intent) => self.carry_out(intent),
                None => self.act_on_value(ValueAction::Grid),
            },
            Action::Interleave => {
                self.model.outline =
                    Outline::new(&snapshot.listing, !self.model.outline.hides_source);
                self.scroll_mut(PaneId::Assembly).has_been_home = false;
            }
            Action::OtherSyntax => {
                let other = if snapshot.listing.syntax == Syntax::Intel { "att" } else { "intel" };
                self.run_for_key(format!("set disassembly-flavor {other}"));
            }
            Action::Move(motion) => self.move_cursor(motion),
            Action::Recentre => self.go_to(None),
            Action::Search if is_in_grid => self.open_line(Purpose::Cell, ""),
            Action::Search => self.open_search(),
            Action::NextMatch | Action::PreviousMatch if is_in_grid => {
                let is_backwards = action == Action::PreviousMatch;
                let search =
                    self.wanted.grid.clone().map(|grid| Request::SearchGrid { grid, is_backwards });
                search.map(|search| self.ask_for_key(search));
            }
            Action::NextMatch | Action::PreviousMatch => {
                self.search_again(action == Action::PreviousMatch)
            }
            Action::Pick(catalogue) => {
                if self.is_free() {
                    let (picker, order) = Picker::new(catalogue);
                    self.effects.push(Effect::Ask(Request::List(order)));
                    self.mode = Mode::Picker(picker.into());
                }
            }
            Action::Trail => self.show_trail(),
            Action::NextPane => self.move_focus(1),
            Action::PreviousPane => self.move_focus(PaneId::ALL.len() - 1),
            Action::NumberedPane => {}
            Action::Zoom => self.arrangement.is_zoomed ^= true,
            Action::Grow(columns, rows) => self.grow(columns, rows),
            Action::Back => self.put_away(),
            Action::CommandLine => self.open_line(Purpose::Command, ""),
            Action::Help => self.mode = Mode::Help(0),
            Action::Interrupt => self.interrupt(),
            Action::Suspend => self.effects.push(Effect::Suspend(Suspension::Job)),
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Quit if self.would_kill() => self.mode = Mode::Confirm(FatalAction::Quit),
            Action::Quit => self.has_quit = true,
        }
    }

    /// Whether a step starts the program. After a run it does not, since the key may still be held.
    pub fn is_yet_to_run(&self) -> bool {
        let snapshot = &self.model.snapshot;
        let can_start = snapshot.program.is_some() && snapshot.obstacle_to_running.is_none();
        can_start && snapshot.frame.is_none() && self.model.stop.is_none()
    }

    /// Whether Enter leads to the program's terminal.
    pub fn takes_typing(&self) -> bool {
        let snapshot = &self.model.snapshot;
        let has_terminal = snapshot.is_launched || snapshot.frame.is_none();
        has_terminal && (self.model.is_running || self.arrangement.focus == PaneId::Output)
    }

    /// Whether Escape has anything to put away.
    pub fn can_go_back(&self) -> bool {
        self.needs.answer > 0
            || self.search.is_shown
            || self.arrangement.is_zoomed
            || self.visit.is_some()
    }

    fn put_away(&mut self) {
        if self.search.is_shown {
            self.search.hide();
        } else if self.earlier.is_some() || self.needs.answer > 0 {
            self.go_back();
        } else if self.arrangement.is_zoomed {
            self.arrangement.is_zoomed = false;
        } else if self.visit.is_some() {
            self.go_to(None);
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
        self.held.clear();
        self.backlog.clear();
        self.search.hide();
        self.message = None;
        let mode = std::mem::take(&mut self.mode);
        if let Some(job) = &mut self.job {
            job.is_interrupted = true;
            self.effects.push(Effect::Interrupt);
        } else if self.model.snapshot.is_in_block {
            self.go_back();
            self.ask(Request::AbandonBlock, false);
        } else if matches!(mode, Mode::Panes) {
            self.say("There is nothing to interrupt.");
        }
    }

    /// Whether the engine can take a request now. If not, the user is told.
    fn is_free(&mut self) -> bool {
        if self.is_busy() {
            self.say("That has to wait for the next stop; Ctrl-C interrupts.");
        } else if self.model.snapshot.is_in_block {
            self.say("A block of commands is open; :end closes it, and Ctrl-C drops it.");
        }
        !self.is_busy() && !self.model.snapshot.is_in_block
    }

    pub fn ask_for_key(&mut self, request: Request) -> bool {
        let is_free = self.is_free();
        if is_free {
            self.ask(request, false);
        }
        is_free
    }

    pub fn run_for_key(&mut self, line: String) {
        if self.is_free() {
            self.execute(line, false);
        }
    }

    /// Shows other code, or with `None` where the program stands.
    fn go_to(&mut self, visit: Option<Visit>) {
        self.visit = visit;
        self.recentre();
        self.refresh();
        self.job.iter_mut().for_each(|job| job.has_moved = true);
    }

    fn note_look(&mut self) {
        self.effects.push(Effect::Ask(Request::Keep(self.model.look.clone())));
        self.scroll_mut(PaneId::Memory).has_been_home = false;
        self.refit_lanes();
    }

    /// Lets the Lanes pane shrink at once.
    fn refit_lanes(&mut self) {
        self.needs.forget_lanes();
        self.scroll_mut(PaneId::Lanes).has_been_home = false;
        self.reveal_lane();
    }

    pub fn toggle_pin(&mut self, expression: String) {
        let pins = &mut self.model.look.pins;
        match pins.iter().position(|pin| *pin == expression) {
            Some(index) => drop(pins.remove(index)),
            None => pins.push(expression),
        }
        self.model.snapshot.pins.retain(|pin| self.model.look.pins.contains(&pin.expression));
        self.note_look();
    }

    pub fn pick(&mut self) {
        let Mode::Picker(picker) = &self.mode else { return };
        let Some(intent) = picker.intent() else { return };
        self.mode = Mode::Panes;
        if self.arrangement.focus > PaneId::Assembly && matches!(intent, Intent::Visit(_)) {
            self.focus_on(PaneId::Source);
        }
        self.carry_out(intent);
    }

    pub fn take_part(&mut self, part: Part) {
        if let Mode::Picker(picker) = &mut self.mode {
            picker.take(part);
            self.work();
        }
    }

    pub fn carry_out(&mut self, intent: Intent) {
        match intent {
            Intent::Run(line) => self.run_for_key(line),
            Intent::Propose(line) => self.open_line(Purpose::Command, &line),
            Intent::Visit(visit) => self.go_to(Some(visit)),
            Intent::Unfold(path, children) => {
                match children {
                    Some(children) => self.model.unfolded.insert(path, children),
                    None => self.model.unfolded.remove(&path),
                };
            }
            Intent::Unpin(expression) => self.toggle_pin(expression),
            Intent::Choose(choice) => {
                self.model.choice = choice;
                self.reveal_lane();
            }
            Intent::GoToRow(row) => {
                self.scroll_mut(self.arrangement.focus).go_to(row);
                self.follow_cursor();
            }
            Intent::MemoryType(lane_type) => {
                self.model.memory_type = lane_type;
                self.scroll_mut(PaneId::Memory).has_been_home = false;
            }
            Intent::PickLaneType(name, bytes) => {
                self.mode = Mode::Picker(Picker::of_lane_types(name, &bytes).into())
            }
            Intent::Grid(grid) => self.set_grid(grid),
        }
    }

    fn move_cursor(&mut self, motion: Motion) {
        let focus = self.arrangement.focus;
        if let Some(intent) = focus.pane().steer(motion, self.view(focus)) {
            return self.carry_out(intent);
        }
        if matches!(motion, Motion::Right | Motion::PageRight) && !self.has_cut_rows(focus) {
            return;
        }
        self.scroll_mut(focus).apply(motion);
        let is_upwards = motion == Motion::Up && self.scroll(focus).cursor > 0;
        self.leave_aside(if is_upwards { Motion::Up } else { Motion::Down });
    }

    /// Whether there is anything to see further right.
    fn has_cut_rows(&self, pane: PaneId) -> bool {
        let view = self.view(pane);
        let is_cut = |row: &Row| {
            row.margin.width() + row.text.width() > view.left + view.width
                || row.text.spans.iter().any(|span| span.content.trim_end().ends_with('…'))
        };
        pane.pane().rows(view, self.scroll(pane).visible()).iter().any(is_cut)
    }

    /// Moves the cursor on if it is in a row that it may not stay in.
    pub fn leave_aside(&mut self, motion: Motion) {
        let focus = self.arrangement.focus;
        if focus.pane().is_aside(self.view(focus), self.scroll(focus).cursor) {
            self.scroll_mut(focus).apply(motion);
        }
        self.follow_cursor();
    }

    /// Offers `action` to the pane in focus, and then to those that it is usually meant for.
    fn act_at_cursor(&mut self, action: RowAction) {
        let (usual, otherwise): (&[_], _) = match action {
            RowAction::Break | RowAction::BreakIf | RowAction::RunTo => {
                (&[PaneId::Source, PaneId::Assembly], "There is no code at the cursor.")
            }
            RowAction::PickLaneType | RowAction::InferLaneType => {
                (&[PaneId::Lanes], "Put the cursor on a vector in Lanes, Registers or Locals.")
            }
            RowAction::OpenEditor => {
                (&[PaneId::Source, PaneId::Assembly], "There is no source at the cursor.")
            }
            RowAction::Select | RowAction::Remove => (&[], ""),
        };
        let shown = usual.iter().filter(|&&pane| self.region(pane).is_some());
        let offer = |&pane: &PaneId| pane.pane().act(action, self.view(pane));
        match [self.arrangement.focus].iter().chain(shown).find_map(offer) {
            Some(intent) => self.carry_out(intent),
            None if otherwise.is_empty() => {}
            None => self.say(otherwise),
        }
    }

    /// Acts on the value at the cursor, or else on the selected lane.
    fn act_on_value(&mut self, action: ValueAction) {
        let selected = |pane: PaneId| pane.pane().selected(self.view(pane));
        let (own, lane) = (selected(self.arrangement.focus), selected(PaneId::Lanes));
        let is_in_memory = self.arrangement.focus == PaneId::Memory;
        match (action, own.as_ref().or(lane.as_ref())) {
            (_, Some(value)) if value.part.is_empty() => {
                self.say("No expression names this value in the selected frame.")
            }
            (ValueAction::Edit, Some(value)) => {
                self.open_line(Purpose::Command, &format!("set var {} = ", value.part))
            }
            (ValueAction::Watchpoint, Some(value)) => {
                self.run_for_key(format!("watch {}", value.part))
            }
            (ValueAction::Edit | ValueAction::Watchpoint, None) => {
                self.say("Put the cursor on a value in Lanes, Registers, Locals or Memory.")
            }
            (ValueAction::Pin, Some(value)) if own.is_some() => {
                self.toggle_pin(value.whole.clone())
            }
            (ValueAction::Pin | ValueAction::PinExpression, _) => self.open_line(Purpose::Pin, ""),
            (ValueAction::Display, _) => {
                let own = own.filter(|_| self.arrangement.focus != PaneId::Watches);
                self.open_line(
                    Purpose::Command,
                    &format!("display {}", own.map(|it| it.whole).unwrap_or_default()),
                )
            }
            (ValueAction::Grid, _)
                if self.model.grid.is_some()
                    && self.region(PaneId::Grid).is_none()
                    && own.is_none() =>
            {
                self.focus_on(PaneId::Grid)
            }
            (ValueAction::Grid, _) => {
                let is_variable =
                    [PaneId::Locals, PaneId::Watches].contains(&self.arrangement.focus);
                let own = own.filter(|_| is_variable).map(|it| it.whole + " ");
                self.open_line(Purpose::Command, &format!("grid {}", own.unwrap_or_default()))
            }
            (ValueAction::Memory, _) => match own.filter(|_| !is_in_memory) {
                Some(value) => drop(self.ask_for_key(Request::Locate(value.part))),
                None => self.open_line(Purpose::Memory, ""),
            },
        }
    }

    fn move_focus(&mut self, stride: usize) {
        let start = self.arrangement.focus as usize;
        let mut onwards =
            (1..).map(|count| PaneId::ALL[(start + count * stride) % PaneId::ALL.len()]);
        if let Some(next) = onwards.find(|&pane| self.arrangement.has(pane)) {
            self.focus_on(next);
        }
    }

    /// Moves the border after the pane in focus, or for the last pane the one before it.
    fn grow(&mut self, columns: i16, rows: i16) {
        let Some(own) = self.region(self.arrangement.focus) else { return };
        let (frame, regions) = (own.frame, || self.regions.iter());
        let left = regions()
            .filter(|it| it.frame.y == frame.y)
            .filter_map(|it| it.right)
            .find(|it| it.at == frame.x);
        let top = regions().filter_map(|it| it.bottom).find(|it| it.at == frame.y);
        let moves = [(own.right, left, columns), (own.bottom, top, rows)];
        for (after, before, by) in moves.into_iter().filter(|it| it.2 != 0) {
            let moved: Option<(Divider, _)> =
                after.map(|it| (it, by)).or(before.map(|it| (it, -by)));
            if let Some((divider, by)) = moved {
                divider.move_to(i32::from(divider.at) + i32::from(by), &mut self.shifts);
            }
        }
    }
}
