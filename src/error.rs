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
    /// A mistake at byte `at` of `expression`, which an interface can point to.
    #[error("{message}")]
    Expression { message: String, expression: String, at: usize },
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

/// The end of an error message that suggests the nearest of `known` to a mistyped name.
pub(crate) fn suggestion<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> String {
    let most_edits = (typed.len() / 3).clamp(1, 3);
    let similar =
        known.into_iter().filter(|name| name.as_ref().len().abs_diff(typed.len()) <= most_edits);
    let nearest = similar
        .map(|name| (strsim::osa_distance(typed, name.as_ref()), name))
        .filter(|&(edits, _)| edits <= most_edits && edits < typed.len())
        .min_by_key(|&(edits, _)| edits);
    nearest.map(|(_, name)| format!("; did you mean \"{}\"?", name.as_ref())).unwrap_or_default()
}
