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
mod why;

pub use breakpoints::{BreakpointKind, BreakpointView, SiteTest, SiteView};
pub use frames::{FrameView, NumberedLine, ThreadView};
pub use lanes::{Cell, LaneRow, LaneTable};
pub use listing::{InstructionView, ListingLine};
pub use registers::RegisterView;
pub use stacks::MergedStack;
pub use stop::{Displayed, StopView};
pub use variables::{Listed, Variable};
pub use why::Diagnosis;

pub use crate::source::file_name;
