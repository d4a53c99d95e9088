//! Keeping a thread that is being stepped on the tracer's CPU. Otherwise each step wakes an idle
//! CPU twice, which costs more than the step does.
//!
//! The program must not be able to tell, so the pin is gone before any of its threads can make a
//! system call, and at each stop.

use std::rc::Rc;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::guardian::Guardian;
use super::{Tracer, sys};
use crate::ThreadId;

/// Fewer steps than this in a row do not repay the move.
const WORTHWHILE_STEPS: u32 = 8;
const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Default)]
pub struct Pinning {
    steps: u32,
    pin: Option<Pin>,
}

impl Pinning {
    pub fn is_pinned(&self) -> bool {
        self.pin.is_some()
    }

    pub fn undo(&mut self) {
        *self = Self::default();
    }
}

/// Dropping it gives both threads their own affinity back.
struct Pin {
    thread: ThreadId,
    one_cpu: CpuSet,
    programs: CpuSet,
    tracers: CpuSet,
    guardian: Option<Rc<Guardian>>,
}

impl Pin {
    fn new(thread: ThreadId, guardian: Option<Rc<Guardian>>) -> Option<Self> {
        let programs = sched_getaffinity(sys::pid(thread)).ok()?;
        let tracers = sched_getaffinity(THIS_THREAD).ok()?;
        let is_common =
            |&cpu: &usize| [programs, tracers].iter().all(|set| set.is_set(cpu) == Ok(true));
        let mut one_cpu = CpuSet::new();
        one_cpu.set(sched_getcpu().into_iter().chain(0..CpuSet::count()).find(is_common)?).ok()?;
        if let Some(guardian) = &guardian {
            guardian.note_affinity(Some((thread, &programs)));
        }
        let pin = Self { thread, one_cpu, programs, tracers, guardian };
        sched_setaffinity(sys::pid(thread), &one_cpu).ok()?;
        sched_setaffinity(THIS_THREAD, &one_cpu).ok()?;
        Some(pin)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        // What somebody else has set meanwhile stays. Setting fails only for a thread that is gone.
        if sched_getaffinity(sys::pid(self.thread)) == Ok(self.one_cpu) {
            let _ = sched_setaffinity(sys::pid(self.thread), &self.programs);
        }
        let _ = sched_setaffinity(THIS_THREAD, &self.tracers);
        if let Some(guardian) = &self.guardian {
            guardian.note_affinity(None);
        }
    }
}

impl Tracer {
    /// Says that `thread` is about to run one instruction that is no system call.
    pub(super) fn pin_for_step(&mut self, thread: ThreadId) {
        let has_changed = self.pinning.pin.as_ref().is_some_and(|pin| pin.thread != thread);
        // A thread that runs could ask for this one's affinity.
        if has_changed || !self.tasks.running().is_empty() {
            return self.pinning.undo();
        }
        self.pinning.steps = self.pinning.steps.saturating_add(1);
        if self.pinning.steps == WORTHWHILE_STEPS {
            self.pinning.pin = Pin::new(thread, self.guardian.clone());
        }
    }
}
