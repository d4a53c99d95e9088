//! What is being debugged.

mod memory;

pub use memory::{CachedMemory, Memory};
