//! Walking a thread's stack, one physical frame at a time.

mod frame;
mod guess;
mod prologue;
mod rules;
mod signal;
mod stack;
mod tail_calls;

pub use frame::{CallFrame, FrameRegisters};
pub use stack::{Stack, StackEnd};
pub use tail_calls::tail_calls;

use crate::Address;
use crate::symbols::Modules;
use crate::target::Memory;

/// The `N` bytes of code at `address`: from the file, which has no breakpoints, if there is one.
fn code_at<const N: usize>(
    address: Address,
    modules: &Modules,
    memory: &dyn Memory,
) -> Option<[u8; N]> {
    if let Some(code) =
        modules.at(address).and_then(|module| module.bytes_at(address).first_chunk())
    {
        return Some(*code);
    }
    let mut code = [0; N];
    memory.read_exact(address, &mut code).ok().map(|()| code)
}
