//! Which of an instruction's sources a trail follows.

use iced_x86::{Instruction, Mnemonic};
use lanedb_arch::dataflow::{Flow, Place, Spot};
use lanedb_arch::lane::sign_extend;
use lanedb_arch::register::Register;
use lanedb_arch::semantics::{Bitwise, Float, Mask, Operation, Semantics};

use super::{Origin, Tracker};
use crate::target::Backing;
use crate::{Address, Result};

/// How many trails are tried in search of one that leads to data.
const MOST_TRAILS: usize = 12;

/// The kind of memory that a value was loaded from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// In the program's own files.
    ReadOnly,
    /// Constants pass through it as well as data.
    Stack,
    Data,
}

/// One way back from a value.
#[derive(Default)]
pub struct Trail {
    pub origin: Origin,
    /// Wherever there were several sources: the one that was taken, and how many there were.
    pub forks: Vec<(usize, usize)>,
    /// How many of the forks have led to data, and so were taken well.
    pub settled_forks: usize,
    pub data_loads: usize,
    pub ends_in_constant: bool,
}

impl Trail {
    pub fn choose(&mut self, candidates: &[Spot], choices: &[usize]) -> Option<Spot> {
        if candidates.len() < 2 {
            return candidates.first().copied();
        }
        let choice = choices.get(self.forks.len()).copied().unwrap_or(0);
        self.forks.push((choice, candidates.len()));
        candidates.get(choice).copied()
    }

    /// Takes note of a step's source.
    pub fn note(&mut self, storage: Option<Storage>, is_constant: bool) {
        self.ends_in_constant = is_constant || storage == Some(Storage::ReadOnly);
        if storage == Some(Storage::Data) {
            (self.data_loads, self.settled_forks) = (self.data_loads + 1, self.forks.len());
        }
    }

    /// The choices that turn off this trail as late as possible.
    fn next_choices(&self) -> Option<Vec<usize>> {
        let fork = self.forks.iter().rposition(|&(taken, count)| taken + 1 < count)?;
        let mut choices: Vec<_> = self.forks[..=fork].iter().map(|fork| fork.0).collect();
        choices[fork] += 1;
        (fork >= self.settled_forks).then_some(choices)
    }
}

/// Only its end shows that a source is a constant. Then the other sources get their turn.
pub fn best_trail(mut follow: impl FnMut(&[usize]) -> Result<Trail>) -> Result<Origin> {
    let worth = |trail: &Trail| (trail.data_loads, !trail.ends_in_constant);
    let mut best = follow(&[])?;
    let mut next = best.next_choices();
    for _ in 1..MOST_TRAILS {
        let Some(choices) = next.filter(|_| best.ends_in_constant) else { break };
        let trail = follow(&choices)?;
        next = trail.next_choices();
        if worth(&trail) > worth(&best) {
            best = trail;
        }
    }
    Ok(best.origin)
}

/// For `and`, `or` and `andn`: whether it is ones or zeros in each source that decide the result
/// alone, and the same for the result that they give.
fn deciding_bits(instruction: &Instruction) -> Option<([bool; 2], bool)> {
    use Operation::{Bitwise as OnVectors, Mask as OnMasks};
    match (Semantics::of(instruction).operation, instruction.mnemonic()) {
        (OnMasks(Mask::And) | OnVectors(Bitwise::And), _) | (_, Mnemonic::And) => {
            Some(([false, false], false))
        }
        (OnMasks(Mask::AndNot) | OnVectors(Bitwise::AndNot), _) | (_, Mnemonic::Andn) => {
            Some(([true, false], false))
        }
        (OnMasks(Mask::Or) | OnVectors(Bitwise::Or), _) | (_, Mnemonic::Or) => {
            Some(([true, true], true))
        }
        _ => None,
    }
}

/// The value of a mask's bit that has been overwritten, where the step's `result` proves it.
pub fn implied_bit(
    instruction: &Instruction,
    flow: &Flow,
    source: Spot,
    result: Option<u64>,
) -> Option<u64> {
    source.bit?;
    match flow {
        Flow::Zeroed(_) => Some(0),
        Flow::Computed(sources) => {
            let (deciding, decided) = deciding_bits(instruction)?;
            let position = sources.iter().position(|&other| other == source)?;
            // Without a deciding source, each had the other value.
            (result? != u64::from(decided)).then_some(u64::from(!*deciding.get(position)?))
        }
        _ => None,
    }
}

impl Tracker<'_> {
    pub(super) fn storage(&self, spot: Spot) -> Option<Storage> {
        let Place::Memory(address) = spot.place else { return None };
        let (context, address) = (self.checker.context, Address(address));
        let mapping = self.checker.readable_mapping(address)?;
        let stack_pointer = context.cpu.general[lanedb_arch::register::General::Rsp];
        let is_in_module = || context.debuggee.modules(context.frame.process).at(address).is_some();
        Some(match mapping.backing {
            Backing::File { .. } if !mapping.permissions.write && is_in_module() => {
                Storage::ReadOnly
            }
            _ if mapping.range.contains(&Address(stack_pointer)) => Storage::Stack,
            _ => Storage::Data,
        })
    }

    /// The sources that are worth following, the most telling first.
    pub(super) fn candidates(&self, instruction: &Instruction, sources: &[Spot]) -> Vec<Spot> {
        if let Some(decider) = self.decider(instruction, sources) {
            return vec![decider];
        }
        if let Some(divisor) = self.zero_divisor(instruction, sources) {
            return vec![divisor];
        }
        let mut ranked = self.by_suspicion(sources);
        let Some(&first) = ranked.first() else { return ranked };
        let is_odd = self.bits(first).and_then(|bits| first.lane_type.float_value(bits));
        let is_odd = is_odd.is_some_and(|number| !number.is_finite());
        ranked.retain(|&spot| spot == first || !is_odd && !self.is_sound_pointer(spot));
        // The lanes of one register mostly share their past, so one of them stands for all.
        let mut seen = Vec::new();
        ranked.retain(|spot| {
            let holder =
                if let Place::Register(register, _) = spot.place { Some(register) } else { None };
            let is_new = !seen.contains(&holder);
            seen.push(holder);
            is_new
        });
        ranked
    }

    /// The source that has switched a lane off in an `and`, or on in an `or`; or else the one
    /// that the other has let through.
    fn decider(&self, instruction: &Instruction, sources: &[Spot]) -> Option<Spot> {
        let (deciding, _) = deciding_bits(instruction).filter(|_| sources.len() == 2)?;
        let is_all = |spot: Spot, bits: u64, ones: bool| match spot.bit {
            Some(_) => bits == u64::from(ones),
            None => sign_extend(bits, spot.lane_type.size()) == -i64::from(ones),
        };
        let decides = |at: usize| Some(is_all(sources[at], self.bits(sources[at])?, deciding[at]));
        let lets_through = |at: usize| {
            self.bits(sources[at]).is_some_and(|bits| is_all(sources[at], bits, !deciding[at]))
        };
        let known = (0..2).find(|&at| decides(at) == Some(true));
        let by_elimination = || (0..2).find(|&at| lets_through(1 - at));
        known.or_else(by_elimination).map(|at| sources[at])
    }

    fn zero_divisor(&self, instruction: &Instruction, sources: &[Spot]) -> Option<Spot> {
        let number = |spot: Spot| spot.lane_type.float_value(self.bits(spot)?);
        let &[dividend, divisor] = sources else { return None };
        let divides = Semantics::of(instruction).operation == Operation::Float(Float::Divide);
        let is_sound = number(dividend).is_none_or(|it| it.is_finite() && it != 0.0);
        (divides && is_sound && number(divisor) == Some(0.0)).then_some(divisor)
    }

    /// A sound pointer is not to blame for what is added to it.
    fn is_sound_pointer(&self, spot: Spot) -> bool {
        let is_mapped = |bits| self.checker.readable_mapping(Address(bits)).is_some();
        spot.lane_type.size() == 8 && self.bits(spot).is_some_and(is_mapped)
    }

    /// A register with the same value all over, which may be a pair of narrow lanes, or read-only data.
    fn looks_constant(&self, spot: Spot) -> bool {
        match spot.place {
            Place::Register(register @ Register::Vector { .. }, _) => {
                let bytes = self.history.cpu().read(register).unwrap_or_default();
                let period = spot.lane_type.size().max(4);
                self.history.knows(register)
                    && bytes.chunks(period).all(|it| it == &bytes[..period])
            }
            _ => self.storage(spot) == Some(Storage::ReadOnly),
        }
    }

    /// NaNs, then infinities, then what looks like data; among equals, the largest first.
    fn by_suspicion(&self, sources: &[Spot]) -> Vec<Spot> {
        let weight = |spot: Spot| {
            let Some(bits) = self.bits(spot) else { return (1, 0.0) };
            let integer = sign_extend(bits, spot.lane_type.size()) as f64;
            let number = spot.lane_type.float_value(bits).unwrap_or(integer);
            match number {
                _ if number.is_nan() => (3, 0.0),
                _ if number.is_infinite() => (2, 0.0),
                _ if self.is_sound_pointer(spot) || self.looks_constant(spot) => (0, number.abs()),
                _ => (1, number.abs()),
            }
        };
        let mut weighed: Vec<_> = sources.iter().map(|&spot| (weight(spot), spot)).collect();
        weighed.sort_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        weighed.into_iter().map(|(_, spot)| spot).collect()
    }
}
