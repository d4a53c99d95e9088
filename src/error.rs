//! The engine's error: one line for the user that names the cause.

use std::fmt::Display;

use crate::Address;

/// The result of anything that a file, a program or a user can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. The session goes on after any of these.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the program is not being run")]
    NotRunning,
    #[error("cannot access memory at address {0}")]
    Memory(Address),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Message(String),
}

/// Makes an [`Error::Message`] from format arguments.
macro_rules! error {
    ($($format:tt)*) => { $crate::Error::Message(format!($($format)*)) };
}

/// Returns an [`Error::Message`] made from format arguments.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::error!($($format)*)) };
}

pub(crate) use {bail, error};

/// Says what was being done when a library call failed.
pub(crate) trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| error!("{doing}: {cause}"))
    }
}
