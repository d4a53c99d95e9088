//! What the user is shown, as plain data. Text, JSON and the panes are three renderings of it.

mod breakpoints;
mod frames;
mod lanes;
mod listing;
mod registers;
pub mod snapshot;
mod stacks;
mod stop;
mod variables;

use std::path::Path;

pub use breakpoints::{BreakpointKind, BreakpointView, SiteTest, SiteView};
pub use frames::{FrameView, NumberedLine, ThreadView};
pub use lanes::{Cell, LaneRow, LaneTable};
pub use listing::{InstructionView, ListingLine};
pub use registers::RegisterView;
pub use stacks::MergedStack;
pub use stop::{Displayed, StopView};
pub use variables::{Listed, Variable};

/// The last part of a path, by which files are named to the user.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
