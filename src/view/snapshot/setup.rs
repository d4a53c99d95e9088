//! What the user has set up for a program, as the commands that would set it up again.

use std::path::Path;

use crate::Session;
use crate::control::{Breakpoint, Location, Trigger, WatchKind};

impl Session {
    pub fn program_path(&self) -> Option<&Path> {
        self.program.as_ref().map(|program| program.path.as_path())
    }

    pub fn breakpoint_count(&self) -> usize {
        self.breakpoints.iter().count()
    }

    /// One group of commands for each breakpoint, display and lane type. The later commands of a
    /// group depend on its first.
    pub fn setup_commands(&self) -> Vec<Vec<String>> {
        let lasting = |it: &&Breakpoint| !it.temporary && it.thread.is_none();
        let breakpoints = self.breakpoints.iter().filter(lasting);
        let mut groups: Vec<_> =
            breakpoints.filter_map(|it| self.breakpoint_commands(it)).collect();
        for (_, text) in self.display_texts() {
            groups.push(vec![format!("display {text}")]);
        }
        for (name, lane_type) in &self.values.lane_types {
            groups.push(vec![format!("format {name} {lane_type}")]);
        }
        let mut seen = rustc_hash::FxHashSet::default();
        groups.retain(|group| seen.insert(group.clone()));
        groups
    }

    fn breakpoint_commands(&self, breakpoint: &Breakpoint) -> Option<Vec<String>> {
        let mut lines = vec![match &breakpoint.trigger {
            Trigger::Code(location) => format!("break {}", self.lasting_name(location)?),
            Trigger::Print(location, arguments) => {
                format!("dprintf {},{arguments}", self.lasting_name(location)?)
            }
            Trigger::Runtime(_, event) => format!("catch {event}"),
            Trigger::Event(catch) => format!("catch {catch}"),
            // One that needs steps would slow the next run from its first instruction.
            Trigger::Watch(watch) if !watch.names_globals() || !watch.is_hardware() => return None,
            Trigger::Watch(watch) if self.has_ambiguous_name(&watch.text) => return None,
            Trigger::Watch(watch) => match watch.kind {
                WatchKind::Write => format!("watch {}", watch.text),
                WatchKind::Read => format!("rwatch {}", watch.text),
                WatchKind::Access => format!("awatch {}", watch.text),
            },
        }];
        lines.extend(
            breakpoint.condition().map(|condition| format!("condition $bpnum {condition}")),
        );
        lines.extend((!breakpoint.enabled).then(|| "disable $bpnum".into()));
        if !breakpoint.commands.is_empty() {
            lines.push(format!("commands $bpnum\n{}\nend", breakpoint.typed_commands().join("\n")));
        }
        Some(lines)
    }

    /// Which of several files' statics a name means depends on where the program stands.
    fn has_ambiguous_name(&self, expression: &str) -> bool {
        let program = self.debuggee.modules(self.process()).main();
        let is_shared = |name| program.is_some_and(|it| it.symbols_named(name).len() > 1);
        let mut words = expression.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        words.any(|word| !word.is_empty() && is_shared(word))
    }

    /// An address means nothing in another run, but an offset from the program's own symbol does.
    fn lasting_name(&self, location: &Location) -> Option<String> {
        let name = if location.is_symbolic() {
            location.text.clone()
        } else {
            let modules = self.debuggee.modules(self.process());
            let (program, address) = (modules.main()?, location.sites(&modules).first()?.address);
            let symbol = program.symbol_at(address)?;
            let is_unique = program.symbols_named(symbol.raw).len() == 1;
            is_unique.then(|| format!("*'{}'+{}", symbol.raw, address - symbol.address))?
        };
        // A line end in a name from the program's file would start a command of its choosing.
        Some(name).filter(|name| !name.contains(char::is_control))
    }
}
