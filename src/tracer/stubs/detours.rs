//! Passing a trap that is hit often by running a copy of its instruction. Lifting the trap would
//! take a second stop, and all other threads would have to stand still for it.

use crate::tracer::Tracer;
use crate::tracer::task::Task;
use crate::{Address, ThreadId};

/// A trap that is lifted less often than this does not repay a mapping.
const WORTHWHILE_LIFTS: u32 = 64;

impl Tracer {
    /// Where `task` can go on from `trap`, which it stands at.
    pub(in crate::tracer) fn detour(&self, task: &Task, trap: Address) -> Option<Address> {
        // The frame of a signal must not point into a stub.
        let is_free = self.how.may_add_code && task.signal.is_none();
        let space = self.processes.get(&task.process).filter(|_| is_free)?.space.borrow();
        space.stubs.at(trap).filter(|it| it.fits(&space)).map(|it| Address(it.stub.passage()))
    }

    /// Says that `trap` has to be lifted for `thread`. No thread may be running.
    pub(in crate::tracer) fn note_lift(&mut self, thread: ThreadId, trap: Address) -> Option<()> {
        let task =
            self.tasks.get(thread).filter(|it| self.how.may_add_code && it.signal.is_none())?;
        let (process, space) = (task.process, self.space_of(thread)?);
        let mut space = space.borrow_mut();
        let has_stub = space.stubs.at(trap).is_some_and(|it| it.fits(&space));
        let lifts = space.stubs.lifts.entry(trap).or_default();
        *lifts = if has_stub { 0 } else { lifts.saturating_add(1) };
        (*lifts == WORTHWHILE_LIFTS).then_some(())?;
        drop(space);
        // Without a stub, the trap goes on being lifted.
        self.install(thread, process, trap, None).ok()?;
        self.space_of(thread)?.borrow_mut().stubs.lifts.remove(&trap).map(drop)
    }
}
