//! The fault behind a signal that a crash handler has raised.

use lanedb_arch::register::General;

use super::{Cause, Finding, Scene};
use crate::debuggee::Frame;
use crate::signal::{Signal, SignalInfo};

/// Handlers that report a crash call a few dozen functions deep at most.
const DEEPEST_HANDLER: usize = 128;
/// Where `ucontext_t` has the CPU's trap number and the address of a page fault.
const TRAP_NUMBER: u64 = 40 + 20 * 8;
const FAULT_ADDRESS: u64 = 40 + 22 * 8;

type FirstFault = (Frame, Signal, Finding);

/// The fault that made the program send itself `sent`, if there is one.
pub fn behind(scene: &Scene, sent: SignalInfo) -> Option<FirstFault> {
    sent.signal().is_crash().then_some(())?;
    under_handler(scene, sent).or_else(|| {
        // A signal that is blocked in its handler comes once that has returned to the fault.
        let is_own = sent.code() == libc::SI_TKILL || sent.sender() == Some(scene.frame.process);
        // Otherwise it comes at the end of the system call that sends it.
        let has_returned = (scene.cpu.general[General::OrigRax] as i64) < 0;
        let fault = SignalInfo::new(sent.signal(), SignalInfo::FROM_KERNEL, 0);
        confirmed(scene, scene.frame, Some(fault).filter(|_| is_own && has_returned)?)
    })
}

/// The outermost fault whose handler is still on the stack.
pub fn under_handler(scene: &Scene, last: SignalInfo) -> Option<FirstFault> {
    let (debuggee, thread) = (scene.debuggee, scene.frame.thread);
    let calls = (1..DEEPEST_HANDLER)
        .map_while(|index| Some((index, debuggee.call_frame(thread, index).ok()??)));
    let interrupted: Vec<_> =
        calls.filter_map(|(index, call)| Some((index, call.interrupted_context?))).collect();
    interrupted.into_iter().rev().find_map(|(index, context)| {
        // The kernel saves the signal's details only for some handlers, but these for all.
        let fault = match scene.word(context + TRAP_NUMBER)?.0 {
            14 => {
                let signal = if last.signal() == Signal::BUS { Signal::BUS } else { Signal::SEGV };
                SignalInfo::new(signal, 1, scene.word(context + FAULT_ADDRESS)?.0)
            }
            number => {
                let signals = [
                    (0, Signal::FPE),
                    (6, Signal::ILL),
                    (12, Signal::BUS),
                    (13, Signal::SEGV),
                    (16, Signal::FPE),
                    (19, Signal::FPE),
                ];
                SignalInfo::new(
                    signals.iter().find(|signal| signal.0 == number)?.1,
                    SignalInfo::FROM_KERNEL,
                    0,
                )
            }
        };
        confirmed(scene, &debuggee.find_frame(thread, |frame| frame.call_index == index)?, fault)
    })
}

/// The trap number may be left from long ago, so the instruction must bear it out.
fn confirmed(scene: &Scene, frame: &Frame, fault: SignalInfo) -> Option<FirstFault> {
    let finding = Scene::new(scene.debuggee, frame, Some(fault)).ok()?.examine()?;
    let is_bus = finding.cause == Cause::Bus;
    Some((frame.clone(), if is_bus { Signal::BUS } else { fault.signal() }, finding))
}
