//! What there is to show. Panes read it, and never change it.

use lanedb::view::StopView;
use lanedb::view::snapshot::Snapshot;

use super::pane::console::Log;
use super::program_terminal::Emulator;
use super::theme::Theme;

#[derive(Default)]
pub struct Model {
    pub snapshot: Snapshot,
    /// Why the program last stopped, for as long as that still holds.
    pub stop: Option<StopView>,
    /// Whether the program has been set going since the snapshot.
    pub is_running: bool,
    pub log: Log,
    pub output: Emulator,
    pub theme: Theme,
}
