//! The engine of lanedb. It never prints: commands come in, replies and events go out.

mod address;
mod error;
mod interrupt;
pub mod signal;
pub mod symbols;
pub mod target;
pub mod tracer;
pub mod unwind;

pub use address::{Address, FileAddress, PAGE_SIZE, ProcessId, ThreadId};
pub use error::{Error, Result};
pub use interrupt::Interrupter;
