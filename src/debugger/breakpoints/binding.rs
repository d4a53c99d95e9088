//! Telling the target where to trap.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::watch;
use crate::debugger::execution::runner::Plan;
use crate::debugger::{Debugger, Site};
use crate::symbols::{Module, Modules};
use crate::target::{HardwareWatch, WATCH_SLOTS, mapping_at};
use crate::tracer::reachable_site;
use crate::{Address, ProcessId, Result};

/// The empty function that loaders call, for debuggers, around each change to the libraries.
const LOADER_HOOK: &str = "_dl_debug_state";

/// The enabled breakpoints of one process, by address.
#[derive(Clone)]
pub(in crate::debugger) struct Binding {
    pub modules: Rc<Modules>,
    pub sites: BTreeMap<Address, Vec<(u32, Site)>>,
    pub loader_hooks: Vec<Address>,
    /// In the loader's list, the last library that is known to need no trap.
    pub last_link: Option<Address>,
}

/// Whether this is glibc's or musl's dynamic loader.
pub(in crate::debugger) fn is_loader(module: &Module) -> bool {
    // musl's is a link to its C library, and the memory map names that.
    let name = module.image.path().file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"ld-") || name == "libc.so"
}

impl Debugger {
    fn bind(&mut self, process: ProcessId) -> &Binding {
        let modules = self.debuggee.modules(process);
        let is_current = self
            .breakpoints
            .bindings
            .get(&process)
            .is_some_and(|b| Rc::ptr_eq(&b.modules, &modules));
        if !is_current {
            // A forked child has its parent's.
            let mut others = self.breakpoints.bindings.values();
            let shared = others.find(|other| Rc::ptr_eq(&other.modules, &modules));
            let shared = shared.filter(|_| !self.has_breakpoint_in_generated_code());
            let shared = shared.map(|other| Binding { last_link: None, ..other.clone() });
            let binding = shared.unwrap_or_else(|| self.new_binding(process, modules));
            self.breakpoints.bindings.insert(process, binding);
        }
        &self.breakpoints.bindings[&process]
    }

    fn new_binding(&self, process: ProcessId, modules: Rc<Modules>) -> Binding {
        let is_code = |address| {
            let mappings = self.debuggee.target().mappings(process);
            mapping_at(&mappings, address).is_some_and(|mapping| mapping.permissions.execute)
        };
        let catches_overruns =
            self.debuggee.target().description().instrumentation.catches_overruns;
        let mut sites: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for breakpoint in self.breakpoints.enabled() {
            let Some(location) = breakpoint.location() else { continue };
            for site in location
                .sites(&modules)
                .into_iter()
                .filter(|s| s.enabled && !breakpoint.unfit_sites.contains(&s.address))
                .filter(|s| !location.is_absolute() || is_code(s.address))
            {
                let module = modules.at(site.address).filter(|_| catches_overruns);
                let address = module.map_or(site.address, |it| reachable_site(it, site.address));
                sites.entry(address).or_default().push((breakpoint.number, site));
            }
        }
        // A static program has the loader built in.
        let is_static = |module: &Module| {
            Some(module) == modules.main().as_ref() && module.image.interpreter().is_none()
        };
        let loaders = modules.iter().filter(|&module| is_loader(module) || is_static(module));
        let loader_hooks = loaders
            .flat_map(|module| module.symbols_named(LOADER_HOOK))
            .map(|s| s.address)
            .collect();
        Binding { modules, sites, loader_hooks, last_link: None }
    }

    /// Sets the traps and watches of every process, with those of `plan` in `focus`.
    pub(in crate::debugger) fn arm(&mut self, focus: ProcessId, plan: &Plan) -> Result<()> {
        let extra = &plan.traps;
        if self.breakpoints.armed.as_ref().is_some_and(|armed| armed.0 == focus && armed.1 == *plan)
        {
            return Ok(());
        }
        // A line step mixes runs and single steps, and each gap in the watch costs a look at the map.
        let watches_loader = *plan != Plan::default() || self.breakpoints.enabled().next().is_some()
            // A search of the past can then skip the stretches in which this trap was not reached.
            || self.debuggee.timeline().is_some();
        if watches_loader {
            self.doubt_unwatched_modules();
        }
        self.breakpoints.loader_is_watched = watches_loader;
        self.breakpoints.filtered.clear();
        watch::resample(self, true);
        for process in self.debuggee.target().processes().into_iter().map(|process| process.id) {
            if self.catches_libraries() {
                let modules = self.debuggee.modules(process);
                self.breakpoints.announced.entry(process).or_insert(modules);
            }
            let mut traps = if process == focus { extra.clone() } else { BTreeSet::new() };
            if watches_loader && !self.forks.is_leaving(process) {
                let binding = self.bind(process);
                traps.extend(binding.sites.keys().chain(&binding.loader_hooks));
                traps.extend(watch::exit_traps(self, process));
            }
            let own = plan.return_slot.filter(|_| process == focus);
            let own = own.map(|address| HardwareWatch { address, size: 8, reads_too: true });
            let users = watch::slots(&self.breakpoints, process).into_iter().map(|slot| slot.1);
            let watches = users.chain(own).take(WATCH_SLOTS).collect();
            let has_unserved = !watch::stepped(&self.breakpoints, process).is_empty();
            let control = self.debuggee.control_unseen()?;
            if !has_unserved {
                control.watch_inputs(process, None);
            }
            control.set_traps(process, traps);
            control.set_watches(process, watches);
        }
        self.breakpoints.armed = Some((focus, plan.clone()));
        Ok(())
    }

    /// If nothing trapped at library loads while the program ran, any may have happened.
    pub(in crate::debugger) fn doubt_unwatched_modules(&mut self) {
        if !self.breakpoints.loader_is_watched {
            self.doubt_all_modules();
        }
    }

    pub(in crate::debugger) fn doubt_all_modules(&mut self) {
        for process in self.debuggee.target().processes() {
            self.debuggee.doubt_modules(process.id);
        }
    }

    /// Generated code appears without the loader, so its breakpoints are bound at every resume.
    pub(in crate::debugger) fn rebind_generated_code(&mut self) {
        if self.has_breakpoint_in_generated_code() {
            self.breakpoints.bindings.clear();
            self.breakpoints.armed = None;
        }
    }

    fn has_breakpoint_in_generated_code(&self) -> bool {
        self.breakpoints.enabled().any(|it| it.location().is_some_and(|at| at.is_absolute()))
    }
}
