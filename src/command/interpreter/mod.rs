//! The state of one user's session, and the running of lines. It knows no particular command.

use super::reply::Reply;
use crate::debuggee::{Debuggee, Frame};
use crate::debugger::{Debugger, Focus};
use crate::expr::Evaluator;
use crate::symbols::Modules;
use crate::target::Target;
use crate::types::Type;
use crate::value::Value;
use crate::{Address, Error, Interrupter, ProcessId, Result, ThreadId, view};

mod arguments;
mod definitions;
mod output;
mod script;
mod state;
mod table;

use std::cell::RefCell;
use std::rc::Rc;

pub use output::Output;
use output::OutputRouter;
pub use script::Leaving;
use script::Script;
pub use state::{DifferingElement, Display, ExamineCursor, ListCursor, Setup, SetupId};
use state::{Settings, SetupLog};
pub(super) use table::Repeat;
pub use table::{Command, CommandTable, Topic};

/// Runs commands on a [`Debugger`], and keeps all that only commands have a use for.
pub struct Interpreter {
    pub debugger: Debugger,
    /// Set by an interface that has no panes for `layout` to arrange.
    pub prints_layouts: bool,
    /// Whether the user has the source in view, as lanedb has read it.
    pub(super) has_panes: bool,
    pub(super) table: &'static CommandTable,
    pub(super) script: Script,
    pub(super) settings: Settings,
    pub(super) displays: Vec<Display>,
    pub(super) list: Option<ListCursor>,
    pub(super) examine: ExamineCursor,
    pub(super) setup_log: SetupLog,
    pub(super) differing: Option<DifferingElement>,
    /// The function in which the last `grid` was given.
    pub(super) grid_home: Option<String>,
    /// Shared with the debugger's listener.
    pub(super) output: Rc<RefCell<OutputRouter>>,
    /// The frame that the user has selected, and the debugger's generation at that time.
    selection: Option<(Focus, u64)>,
}

impl Interpreter {
    pub(super) fn with_table(
        table: &'static CommandTable,
        interrupter: Interrupter,
        listener: Box<dyn FnMut(Output)>,
    ) -> Self {
        let output = Rc::new(RefCell::new(OutputRouter::new(listener)));
        let router = output.clone();
        Self {
            debugger: Debugger::new(interrupter, move |it| router.borrow_mut().notify(it)),
            prints_layouts: false,
            has_panes: false,
            table,
            script: Script::default(),
            settings: Settings::default(),
            displays: Vec::new(),
            list: None,
            examine: ExamineCursor::default(),
            setup_log: SetupLog::default(),
            differing: None,
            grid_home: None,
            output,
            selection: None,
        }
    }

    /// Says how the interface words an output, for logs and pipes.
    pub fn set_text_form(&mut self, as_text: fn(&Output) -> String) {
        self.output.borrow_mut().as_text = as_text;
    }

    /// The frame that commands refer to: the user's choice, unless the program has run since.
    pub fn focus(&self) -> Option<Focus> {
        let chosen = self.selection.filter(|it| it.1 == self.debugger.generation());
        chosen.map(|it| it.0).or(self.debugger.event_focus())
    }

    /// Whether `line` starts with a built-in command, an alias or a command of the user's.
    pub fn is_command(&self, line: &str) -> bool {
        let definitions = &self.script.definitions;
        self.table.find(line).is_some()
            || definitions.unaliased(line).is_some()
            || definitions.body_of(line).is_some()
    }

    pub fn select(&mut self, focus: Focus) {
        self.selection = Some((focus, self.debugger.generation()));
    }

    /// Goes back to an earlier selection, if its frame still exists.
    pub(super) fn reselect(&mut self, focus: Focus) {
        if self.debugger.frame(Some(focus)).is_ok() {
            self.select(focus);
        }
        let target = self.debugger.debuggee().target();
        self.selection.take_if(|it| target.thread(it.0.thread).is_none());
    }

    pub(super) fn select_frame(&mut self, level: usize) -> Result<Reply> {
        let frame = self.debuggee().frame(self.thread()?, level)?;
        self.select(Focus::from(&frame));
        self.list = None;
        let source =
            frame.source.as_ref().map(|source| view::numbered_line(&self.debugger, source));
        Ok(Reply::Frame {
            thread: None,
            frame: view::frame_view(&self.debugger, &frame).into(),
            source,
        })
    }

    /// Like [`Self::focus`], for commands that need a process.
    pub(super) fn selected(&self) -> Result<Focus> {
        self.focus().ok_or(Error::NotRunning)
    }

    pub(super) fn thread(&self) -> Result<ThreadId> {
        Ok(self.selected()?.thread)
    }

    pub(super) fn process(&self) -> ProcessId {
        self.debugger.process(self.focus())
    }

    pub(super) fn frame(&self) -> Result<Frame> {
        self.debugger.frame(self.focus())
    }

    pub(super) fn modules(&self) -> Rc<Modules> {
        self.debugger.modules(self.focus())
    }

    pub(super) fn evaluator(&mut self) -> Evaluator<'_> {
        self.debugger.evaluator(self.focus())
    }

    pub(super) fn debuggee(&self) -> &Debuggee {
        self.debugger.debuggee()
    }

    pub(super) fn target(&self) -> &dyn Target {
        self.debuggee().target()
    }

    /// Sets one of the convenience variables in which commands leave a number, such as `$bpnum`.
    pub(super) fn set_number(&mut self, name: &str, number: i128) {
        self.debugger.values.set(name, Value::integer(Type::int(), number));
    }

    /// What `compare` has found, if that still exists: a register only until the program runs.
    pub(super) fn differing_element(&self) -> Option<&DifferingElement> {
        self.differing.as_ref().filter(|it| {
            let is_lasting = it.value.address().is_some() && it.value.check_not_lost().is_ok();
            it.program.as_deref() == self.debugger.program_path()
                && (is_lasting || it.generation == self.debugger.generation())
        })
    }

    pub(super) fn notify(&self, text: String) {
        self.debugger.notify(text);
    }

    /// Makes `address` the value of `$_`, and the place where `x` goes on.
    pub(super) fn point_at(&mut self, address: Address) {
        self.examine.next = Some(address);
        self.debugger.values.set("_", Value::integer(Type::void().pointer_to(), address.0.into()));
    }
}
