//! The places where a line starts on paths that never come to its first place.
//!
//! The lowest address of a line may be in a landing pad, or in one of the copies that an optimiser
//! has made for different branches.

use std::iter::successors;
use std::ops::Range;

use iced_x86::FlowControl;
use lanedb_arch::decode::branch_target;
use rustc_hash::FxHashSet;

use crate::symbols::{CodeSite, Function, Module};

/// A longer function is not searched.
const MOST_CODE: u64 = 64 << 10;
/// What follows a call of one of these belongs to another path.
const NEVER_RETURN: [&str; 6] =
    ["abort", "exit", "__assert_fail", "__stack_chk_fail", "__cxa_throw", "_Unwind_Resume"];

impl Module {
    /// Those of `others` that a call can come to first, and that share no path with `first`: a line
    /// must not stop twice. A copy behind a loop of `first`'s is another turn. All are in one
    /// copy of a function.
    pub(super) fn sites_that_bypass(&self, first: &CodeSite, others: &[CodeSite]) -> Vec<CodeSite> {
        let Some(body) = successors(first.function.clone(), Function::caller).last() else {
            return Vec::new();
        };
        let parts: Vec<_> = body.die().code_ranges();
        if parts.iter().map(|part| part.end.saturating_sub(part.start)).fold(0, u64::saturating_add)
            > MOST_CODE
        {
            return Vec::new();
        }
        let address = |site: &CodeSite| self.file_address(site.address);
        let all = others.iter().chain([first]).map(address).collect();
        let earliest = self.reached(&parts, self.file_address(body.entry()), &all);
        let mut kept = FxHashSet::from_iter([address(first)]);
        let is_optimised =
            self.ask_unit_at(first.address, |unit, _| Some(unit.outline().has_location_lists));
        let is_optimised = is_optimised == Some(true);
        let bypasses = |site: &&CodeSite| {
            let own = address(site);
            let leads_here = |&start: &u64| {
                !self.reached(&parts, start, &FxHashSet::from_iter([own])).is_empty()
            };
            let is_apart =
                || self.reached(&parts, own, &kept).is_empty() && !kept.iter().any(leads_here);
            let is_remainder = || {
                let (first, goals) = (address(first), FxHashSet::from_iter([address(first), own]));
                let mut again =
                    self.successors(first).flat_map(|it| self.reached(&parts, it, &goals));
                is_optimised && earliest.contains(&first) && again.any(|it| it == first)
            };
            earliest.contains(&own) && (is_apart() || is_remainder()) && kept.insert(own)
        };
        others.iter().filter(bypasses).cloned().collect()
    }

    fn never_returns(&self, function: u64) -> bool {
        let symbol = self.symbol_at(self.address(function));
        symbol.is_some_and(|it| NEVER_RETURN.contains(&it.raw.split('@').next().unwrap_or(it.raw)))
    }

    /// The `goals` that code from `start` comes to before any other. Indirect jumps and exceptions
    /// are not followed.
    fn reached(&self, parts: &[Range<u64>], start: u64, goals: &FxHashSet<u64>) -> Vec<u64> {
        let (mut waiting, mut seen, mut reached) = (vec![start], FxHashSet::default(), Vec::new());
        while let Some(at) = waiting.pop() {
            if !parts.iter().any(|part| part.contains(&at)) || !seen.insert(at) {
                continue;
            } else if goals.contains(&at) {
                reached.push(at);
                continue;
            }
            waiting.extend(self.successors(at));
        }
        reached
    }

    fn successors(&self, at: u64) -> impl Iterator<Item = u64> {
        use FlowControl::*;
        let architecture = self.image.architecture().unwrap_or_default();
        let both = architecture.decode(self.bytes_at(self.address(at)), at).map(|instruction| {
            let (next, target) = (Some(instruction.next_ip()), branch_target(&instruction));
            match instruction.flow_control() {
                Call if target.is_some_and(|it| self.never_returns(it)) => [None, None],
                Next | Call | IndirectCall => [next, None],
                ConditionalBranch => [next, target],
                UnconditionalBranch => [target, None],
                _ => [None, None],
            }
        });
        both.into_iter().flatten().flatten()
    }
}
