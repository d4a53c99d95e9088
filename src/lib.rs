//! The engine of lanedb. It never prints: commands come in, replies and events go out.

mod address;
mod error;
pub mod symbols;
pub mod target;
pub mod unwind;

pub use address::{Address, FileAddress, PAGE_SIZE, ProcessId, ThreadId};
pub use error::{Error, Result};
