//! A request that the engine has not yet answered, and what has come of it so far.

use std::time::Instant;

pub struct Job {
    pub start: Instant,
    /// What the headline says if it takes long.
    pub activity: String,
    /// A brief answer to a key is shown in one line, and any other in the console.
    pub is_typed: bool,
    /// Whether there is an answer for the console.
    pub has_answered: bool,
    pub has_run: bool,
    pub has_moved: bool,
    /// Whether it has taken so long that the screen says so.
    pub is_slow: bool,
    pub is_interrupted: bool,
}

impl Job {
    pub fn new(activity: &str, is_typed: bool) -> Self {
        let (has_answered, has_run, has_moved, is_slow, is_interrupted) = Default::default();
        Self {
            start: Instant::now(),
            activity: activity.into(),
            is_typed,
            has_answered,
            has_run,
            has_moved,
            is_slow,
            is_interrupted,
        }
    }
}
