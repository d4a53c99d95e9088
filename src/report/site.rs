//! The place of a crash, in a form that is the same in every process whatever its addresses.

use serde::{Deserialize, Serialize};

use crate::Address;
use crate::debuggee::{Debuggee, Frame};
use crate::signal::Signal;
use crate::symbols::hex;
use crate::target::{Backing, mapping_at};
use crate::view::{Diagnosis, file_name};

/// How the functions start through which a statically linked runtime aborts.
const ABORTING_FUNCTIONS: [&str; 8] =
    ["__", "raise", "gsignal", "abort", "pthread_kill", "std::", "core::", "rust_"];

/// An instruction in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub module: String,
    pub build_id: Option<String>,
    /// As the file states it, in hex. If the file is missing, the offset in it.
    pub address: String,
}

impl Site {
    pub(super) fn find(debuggee: &Debuggee, frames: &[Frame], why: &Diagnosis) -> Option<Self> {
        // In a core, a handler may stand above the instruction that is blamed.
        let blamed = why.instruction.as_ref().map(|instruction| instruction.address);
        let start = frames.iter().position(|frame| Some(frame.call.pc) == blamed).unwrap_or(0);
        Self::among(debuggee, &frames[start..], why.signal == Some(Signal::ABRT))
    }

    /// The innermost of `frames` that is in a file and not the language's runtime, or else the
    /// innermost in any file.
    pub(super) fn among(debuggee: &Debuggee, frames: &[Frame], is_abort: bool) -> Option<Self> {
        let modules = debuggee.modules(frames.first()?.process);
        let mut sites = frames.iter().filter_map(|frame| {
            let Some(module) = modules.at(frame.call.lookup_pc()) else {
                return Self::in_missing_file(debuggee, frame).map(|site| (site, frame));
            };
            let site = Self {
                module: file_name(module.image.path()),
                build_id: module.image.build_id().map(hex),
                address: (frame.call.pc - module.bias).to_string(),
            };
            Some((site, frame))
        });
        let is_runtime = |(_, frame): &(Self, &Frame)| {
            let aborts = |name: String| ABORTING_FUNCTIONS.iter().any(|it| name.starts_with(it));
            let function = || Some(modules.symbol_at(frame.call.lookup_pc())?.name());
            // A crash in `memcpy` or `abort` belongs to the caller.
            debuggee.is_in_runtime(frame) || is_abort && function().is_some_and(aborts)
        };
        let own = sites.clone().find(|site| !is_runtime(site));
        own.or_else(|| sites.next()).map(|(site, _)| site)
    }

    fn in_missing_file(debuggee: &Debuggee, frame: &Frame) -> Option<Self> {
        let (mappings, pc) = (debuggee.target().mappings(frame.process), frame.call.pc);
        let mapping = mapping_at(&mappings, pc).filter(|it| it.permissions.execute)?;
        let Backing::File { path, offset, .. } = &mapping.backing else { return None };
        let address = (Address(*offset) + (pc - mapping.range.start)).to_string();
        Some(Self { module: file_name(path), build_id: None, address })
    }
}

/// The innermost frame's pc, if no file holds it.
pub(super) fn in_generated_code(debuggee: &Debuggee, frames: &[Frame]) -> Option<Address> {
    let innermost = frames.get(..1)?;
    Site::among(debuggee, innermost, false).is_none().then_some(innermost[0].call.pc)
}
