//! Whether a call of the loader's hook calls for binding the breakpoints again.
//!
//! Binding reads the whole memory map, so a program that loads a thousand libraries one by one
//! would pay for it a thousand times. The loader's own list says which libraries are new, and most
//! hold no breakpoint. Whatever that list leaves in doubt counts as a change.

use std::fs::File;

use crate::debugger::Debugger;
use crate::symbols::Module;
use crate::target::link_map::{FIRST_LINK, MOST_LIBRARIES, NAME, NEXT_LINK};
use crate::target::{Memory, link_map};
use crate::{Address, ProcessId};

/// Where `r_debug` has its state, and the states of a list that is whole and one that is growing.
const STATE: u64 = 24;
const CONSISTENT: u32 = 0;
const ADDING: u32 = 1;

impl Debugger {
    /// Call this when a thread stands at the hook at `pc`. Returns whether the loader has finished
    /// its change, which one that does not say is taken to have.
    pub(in crate::debugger) fn on_loader_hook(&mut self, process: ProcessId, pc: Address) -> bool {
        self.debuggee.doubt_modules(process);
        let Some(binding) = self.breakpoints.bindings.get(&process) else { return true };
        let loader = binding.modules.at(pc);
        let debug = loader.and_then(|it| it.symbols_named("_r_debug").pop()).map(|it| it.address);
        let state =
            debug.and_then(|debug| self.debuggee.memory(process).read_u64(debug + STATE).ok());
        let state = state.map(|word| word as u32);
        let last = debug
            .zip(state)
            .filter(|_| self.debuggee.target().description().is_local())
            .and_then(|(debug, state)| {
                self.last_link_without_sites(process, debug, state, binding.last_link)
            });
        if let Some(binding) = self.breakpoints.bindings.get_mut(&process) {
            binding.last_link = last.flatten();
        }
        if last.is_none() {
            self.breakpoints.armed = None;
        }
        state.is_none_or(|state| state == CONSISTENT)
    }

    /// `None` if a breakpoint may have come or gone. Otherwise the end of the list, as far as it
    /// is known to hold nothing new. `known` is what this has returned before.
    fn last_link_without_sites(
        &self,
        process: ProcessId,
        debug: Address,
        state: u32,
        known: Option<Address>,
    ) -> Option<Option<Address>> {
        let memory = self.debuggee.memory(process);
        let link_at =
            |place: Address| memory.read_u64(place).ok().filter(|&link| link != 0).map(Address);
        let after = |link: Address| {
            std::iter::successors(link_at(link + NEXT_LINK), |&link| link_at(link + NEXT_LINK))
                .take(MOST_LIBRARIES)
        };
        match state {
            // The first new library may be in the list already, so the end is looked for from before it.
            ADDING => Some(known.or_else(|| link_at(debug + FIRST_LINK))),
            CONSISTENT => {
                let bound = &self.breakpoints.bindings.get(&process)?.modules;
                let is_bound = |link: Address| {
                    memory
                        .read_u64(link + link_map::DYNAMIC)
                        .is_ok_and(|dynamic| bound.at(Address(dynamic)).is_some())
                };
                let new: Vec<_> = after(known?).filter(|&link| !is_bound(link)).collect();
                for &link in &new {
                    let path = link_map::path_at(&memory, link_at(link + NAME)?)
                        .filter(|path| path.is_absolute())?;
                    let root = self.debuggee.target().system().root_folder(process);
                    let file = File::open(root.join(path.strip_prefix("/").ok()?)).ok()?;
                    let image = self.images.open(file, &path.canonicalize().ok()?, &root).ok()?;
                    let library = Module { image, bias: 0 };
                    let mut locations =
                        self.breakpoints.enabled().filter_map(|breakpoint| breakpoint.location());
                    locations
                        .all(|location| !location.gains_sites(bound, &library))
                        .then_some(())?;
                }
                // With nothing new, the change is in another namespace.
                new.last().map(|&last| Some(last))
            }
            _ => None,
        }
    }
}
