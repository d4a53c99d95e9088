//! The panes, driven through a real pseudo-terminal.

mod crash;
mod picture;
mod restoring;
mod screenshots;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
