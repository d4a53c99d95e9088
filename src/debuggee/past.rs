//! The recording, if one is being made.

use super::Debuggee;
use crate::error::error;
use crate::record::{Cursor, Recording, Timeline};
use crate::{Interrupter, Result, ThreadId};

impl Debuggee {
    /// A way to look back from the moment shown, if `thread` is being recorded.
    pub fn past(&self, thread: ThreadId) -> Option<Cursor<'_>> {
        Recording::of(self.target())?.cursor(thread)
    }

    pub fn timeline(&self) -> Option<Timeline> {
        Recording::of(self.target()).map(Recording::timeline)
    }

    /// The way to move in time. Forgets what was read from the program.
    pub(crate) fn recording(&mut self) -> Result<&mut Recording> {
        self.control()?;
        let recording = Recording::of_mut(&mut *self.target);
        recording.ok_or_else(|| error!("nothing is being recorded; `record` starts a recording"))
    }

    /// While this is set, what runs is recorded as part of the last step.
    pub(crate) fn set_recording_aside(&mut self, is_aside: bool) {
        if let Some(recording) = Recording::of_mut(&mut *self.target) {
            recording.set_aside(is_aside);
        }
    }

    pub(crate) fn start_recording(
        &mut self,
        thread: ThreadId,
        ring_size: usize,
        interrupter: Interrupter,
    ) -> Result<()> {
        self.control()?;
        if self.target.is_remote() {
            return Err(error!("a remote program cannot be recorded"));
        }
        Recording::wrap(&mut self.target, thread, ring_size, interrupter)
    }

    pub(crate) fn stop_recording(&mut self) -> Result<()> {
        self.recording()?;
        Recording::unwrap(&mut self.target);
        Ok(())
    }
}
