//! Which floating-point exceptions are caught, and in which lanes of an instruction.

use lanedb_arch::decode::is_x87;
use lanedb_arch::float::{Exceptions, LaneOutcome, outcomes};
use lanedb_arch::operands::Operands;
use serde::{Serialize, Serializer};

use crate::error::bail;
use crate::target::{Memory, Target};
use crate::{Address, Result, ThreadId};

const KINDS: [(&str, Exceptions); 6] = [
    ("invalid", Exceptions::INVALID),
    ("divide", Exceptions::DIVIDE),
    ("overflow", Exceptions::OVERFLOW),
    ("underflow", Exceptions::UNDERFLOW),
    ("denormal", Exceptions::DENORMAL),
    ("inexact", Exceptions::INEXACT),
];

/// The floating-point events that are to be caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatCatch {
    /// An invalid operation whose operands hold no NaN yet, and whose result is one.
    NewNan,
    Any(Exceptions),
}

impl FloatCatch {
    /// `nan`, or the names of exceptions. None means those that are nearly always mistakes.
    pub fn parse(text: &str) -> Result<Self> {
        let mut all = Exceptions::NONE;
        for word in text.split([' ', ',']).filter(|word| !word.is_empty() && *word != "fp") {
            all = all
                | match KINDS.iter().find(|kind| kind.0 == word) {
                    Some(kind) => kind.1,
                    None if text.trim() == "nan" => return Ok(Self::NewNan),
                    None if word == "nan" => {
                        bail!("nan cannot be caught with other exceptions; invalid covers it")
                    }
                    None => bail!(
                        "\"{word}\" is no floating-point exception; there are {}",
                        KINDS.map(|kind| kind.0).join(", ")
                    ),
                };
        }
        Ok(Self::Any(if all.is_empty() {
            Exceptions::INVALID | Exceptions::DIVIDE | Exceptions::OVERFLOW
        } else {
            all
        }))
    }

    /// One that catches what either does.
    pub fn with(self, other: Self) -> Self {
        if self == other { self } else { Self::Any(self.exceptions() | other.exceptions()) }
    }

    /// What must trap for it.
    pub fn exceptions(self) -> Exceptions {
        if let Self::Any(exceptions) = self { exceptions } else { Exceptions::INVALID }
    }

    /// What it catches in one lane.
    pub fn in_lane(self, lane: &LaneOutcome) -> Exceptions {
        (lane.raised & self.exceptions()).when(lane.makes_nan || self != Self::NewNan)
    }

    /// The lanes that it catches in the instruction at which `thread` has trapped. One that is not
    /// modelled is caught without lanes. `None` if it catches nothing.
    pub fn lanes(
        self,
        target: &dyn Target,
        thread: ThreadId,
        memory: &dyn Memory,
    ) -> Option<Vec<usize>> {
        let cpu = target.cpu_state(thread).ok()?;
        let pc = cpu.general[lanedb_arch::register::General::Rip];
        let instruction = target
            .description()
            .architecture
            .decode(&memory.read_up_to(Address(pc), lanedb_arch::decode::LONGEST_INSTRUCTION), pc)
            .unwrap_or_default();
        let read = |address, buffer: &mut [u8]| memory.read_exact(Address(address), buffer).is_ok();
        let Some(lanes) =
            outcomes(Operands { instruction: &instruction, cpu: &cpu, memory: &read })
        else {
            let is_flagged = !(Exceptions(cpu.vector?.mxcsr) & self.exceptions()).is_empty();
            return (is_flagged && !is_x87(&instruction)).then(Vec::new);
        };
        Some((0..lanes.len()).filter(|&lane| !self.in_lane(&lanes[lane]).is_empty()).collect())
            .filter(|caught: &Vec<_>| !caught.is_empty())
    }
}

impl std::fmt::Display for FloatCatch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NewNan => f.write_str("nan"),
            Self::Any(exceptions) => {
                let names: Vec<_> = KINDS
                    .iter()
                    .filter(|kind| exceptions.contains(kind.1))
                    .map(|kind| kind.0)
                    .collect();
                write!(f, "fp {}", names.join(" "))
            }
        }
    }
}

impl Serialize for FloatCatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
