//! The table of keys, which drives what they do, the hints and the help.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::pane::PaneId;
use super::scroll::Motion;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Runs this command line.
    Command(&'static str),
    /// Continues the program, or starts it.
    Continue,
    /// Runs the command that a pane makes of this, for the row at its cursor.
    AtCursor(RowAction),
    Move(Motion),
    Recentre,
    NextPane,
    PreviousPane,
    Zoom,
    /// Puts away what a command has brought up.
    Back,
    TypeToProgram,
    CommandLine,
    Help,
    Interrupt,
    Suspend,
    Repaint,
    Quit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowAction {
    Break,
    Select,
    NextLaneType,
    InferLaneType,
}

/// What the program is doing, and where the user is.
#[derive(Clone, Copy)]
pub struct Situation {
    pub has_process: bool,
    pub is_running: bool,
    pub has_lanes: bool,
    pub can_go_back: bool,
    pub focus: PaneId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(KeyCode, KeyModifiers);

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        // The code already tells `G` from `g`.
        Self(event.code, event.modifiers - KeyModifiers::SHIFT)
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            KeyCode::Char(letter) if self.1 == KeyModifiers::CONTROL => {
                write!(f, "Ctrl-{}", letter.to_ascii_uppercase())
            }
            KeyCode::Up => f.write_str("↑"),
            KeyCode::Down => f.write_str("↓"),
            KeyCode::Left => f.write_str("←"),
            KeyCode::Right => f.write_str("→"),
            KeyCode::PageUp => f.write_str("PgUp"),
            KeyCode::PageDown => f.write_str("PgDn"),
            KeyCode::BackTab => f.write_str("Shift-Tab"),
            code => code.fmt(f),
        }
    }
}

const fn key(code: KeyCode) -> Key {
    Key(code, KeyModifiers::NONE)
}

const fn letter(letter: char) -> Key {
    key(KeyCode::Char(letter))
}

const fn control(letter: char) -> Key {
    Key(KeyCode::Char(letter), KeyModifiers::CONTROL)
}

type Condition = fn(Situation) -> bool;

pub struct Binding {
    pub keys: &'static [Key],
    pub action: Action,
    pub help: &'static str,
    /// When the keys mean this. The first binding that applies wins.
    applies: Condition,
    /// A word for the bottom line, and when it is shown there.
    hint: Option<(&'static str, Condition)>,
}

const fn bind(keys: &'static [Key], action: Action, help: &'static str) -> Binding {
    Binding { keys, action, help, applies: always, hint: None }
}

impl Binding {
    const fn hint(self, word: &'static str, when: Condition) -> Self {
        Self { hint: Some((word, when)), ..self }
    }

    const fn only(self, applies: Condition) -> Self {
        Self { applies, ..self }
    }
}

fn always(_: Situation) -> bool {
    true
}

fn stopped(now: Situation) -> bool {
    now.has_process && !now.is_running
}

fn takes_input(now: Situation) -> bool {
    now.is_running || now.focus == PaneId::Output
}

fn in_list(now: Situation) -> bool {
    matches!(now.focus, PaneId::Stack | PaneId::Threads | PaneId::Breakpoints)
}

/// Hints are shown in this order, and dropped from the end of the first group if room is short.
#[rustfmt::skip]
pub const GROUPS: [&[Binding]; 2] = {
    use Action::*;
    use KeyCode::{BackTab, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up};
    const PROGRAM: &[Binding] = &[
        bind(&[control('c')], Interrupt, "interrupt the program").hint("interrupt", |now| now.is_running),
        bind(&[key(Enter)], TypeToProgram, "Output: type to the program").only(takes_input).hint("type to the program", always),
        bind(&[key(Enter)], AtCursor(RowAction::Select), "lists: select, or switch off").hint("select", in_list),
        bind(&[key(Esc)], Back, "put an answer away").hint("back", |now| now.can_go_back),
        bind(&[letter('r')], Command("run"), "run from the start").hint("run", |now| !now.has_process && !now.is_running),
        bind(&[letter('c')], Continue, "continue, or start").hint("continue", stopped),
        bind(&[letter('n')], Command("next"), "next line, over calls").hint("next", stopped),
        bind(&[letter('s')], Command("step"), "next line, into calls").hint("step", stopped),
        bind(&[letter('i')], Command("stepi"), "one instruction").hint("instruction", stopped),
        bind(&[letter('I')], Command("nexti"), "one instruction, over calls"),
        bind(&[letter('b')], AtCursor(RowAction::Break), "set or delete a breakpoint").hint("break", |now| !now.is_running),
        bind(&[letter('t')], AtCursor(RowAction::NextLaneType), "next lane type").hint("lane type", |now| stopped(now) && now.has_lanes),
        bind(&[letter('T')], AtCursor(RowAction::InferLaneType), "infer the lane type again"),
        bind(&[letter('f')], Command("finish"), "finish this function").hint("finish", stopped),
        bind(&[letter('u')], Command("up"), "up to the caller"),
        bind(&[letter('d')], Command("down"), "down to the callee"),
        bind(&[key(Tab)], NextPane, "next pane").hint("pane", always),
    ];
    const SCREEN: &[Binding] = &[
        bind(&[key(BackTab)], PreviousPane, "previous pane"),
        bind(&[letter('z')], Zoom, "zoom this pane"),
        bind(&[key(Up), letter('k')], Move(Motion::Up), "up"),
        bind(&[key(Down), letter('j')], Move(Motion::Down), "down"),
        bind(&[key(Left), letter('h')], Move(Motion::Left), "left"),
        bind(&[key(Right), letter('l')], Move(Motion::Right), "right"),
        bind(&[key(PageUp), control('b')], Move(Motion::PageUp), "a page up"),
        bind(&[key(PageDown), control('f')], Move(Motion::PageDown), "a page down"),
        bind(&[key(Home), letter('g')], Move(Motion::Start), "to the start"),
        bind(&[key(End), letter('G')], Move(Motion::End), "to the end"),
        bind(&[letter('.')], Recentre, "to the current line"),
        bind(&[control('l')], Repaint, "draw the screen again"),
        bind(&[control('z')], Suspend, "suspend lanedb"),
        bind(&[letter(':')], CommandLine, "a command; try help").hint("command", always),
        bind(&[letter('?')], Help, "these keys").hint("help", always),
        bind(&[letter('q')], Quit, "quit").hint("quit", always),
    ];
    [PROGRAM, SCREEN]
};

pub fn action(key: Key, now: Situation) -> Option<Action> {
    let mut bindings = GROUPS.into_iter().flatten();
    bindings.find(|it| it.keys.contains(&key) && (it.applies)(now)).map(|it| it.action)
}

/// The keys of `group` that are worth a hint now, each with its word.
pub fn hints(group: &[Binding], now: Situation) -> Vec<(String, &'static str)> {
    let hint = |binding: &Binding| {
        let ((word, when), key) = (binding.hint?, *binding.keys.first()?);
        (when(now) && action(key, now) == Some(binding.action)).then(|| (key.to_string(), word))
    };
    group.iter().filter_map(hint).collect()
}
