//! Instructions that only move lanes: which source lane does each lane of the result come from?

use iced_x86::{EncodingKind, Instruction, OpKind};

use crate::access::{enabled_lanes, memory_operands};
use crate::decode::mnemonic;
use crate::infer::operand_type;
use crate::operands::Operands;

/// Most shuffles work within blocks of this many bytes.
const BLOCK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Zero,
    /// A lane of an operand. Memory counts as [`Operands::bytes`] gives it.
    Lane {
        operand: u32,
        lane: usize,
    },
}

/// Where the lanes of operand 0 come from.
#[derive(Clone, Debug)]
pub struct Route {
    pub lane_size: usize,
    pub sources: Vec<Source>,
    /// The operand whose values have chosen the route, if one has.
    pub selector: Option<u32>,
}

impl Route {
    /// Whether it is a plain copy, or a broadcast: nothing worth drawing.
    pub fn is_plain(&self) -> bool {
        let is = |wanted: &dyn Fn(usize) -> usize| {
            self.sources.iter().enumerate().all(|(at, source)| matches!((source, self.sources[0]), (&Source::Lane { operand, lane }, Source::Lane { operand: first, .. }) if operand == first && lane == wanted(at)))
        };
        self.selector.is_none() && (is(&|lane| lane) || is(&|_| 0))
    }
}

/// The size in bytes of an operand that is a register or memory.
pub fn operand_size(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.op_code().memory_size().size(),
    }
}

/// `None` for an instruction that computes, or whose selectors are not known.
pub fn route(operands: Operands) -> Option<Route> {
    let (instruction, values) = (operands.instruction, operands.values());
    if crate::mvex::is_mvex(instruction) {
        return None;
    }
    let has_vector =
        values.iter().any(|&operand| instruction.op_register(operand).is_vector_register());
    if !has_vector
        || values.len() < 2
        || values.iter().any(|&operand| {
            instruction.op_register(operand).is_mm() || instruction.op_register(operand).is_k()
        })
    {
        // SSE shifts bytes within its only operand.
        (has_vector && mnemonic(instruction).ends_with("ldq")).then_some(())?;
    }
    let name = mnemonic(instruction);
    let is_legacy = instruction.encoding() == EncodingKind::Legacy;
    let shuffle = Shuffle {
        operands,
        name: if is_legacy { &name } else { name.strip_prefix('v')? },
        size: operand_size(instruction, 0),
        // Without a VEX prefix the destination is the first source too.
        first: u32::from(!is_legacy && values.len() > 2),
        last: *values.last()?,
        immediate: instruction.immediate8().into(),
    };
    let route = shuffle.moves().or_else(|| shuffle.fixed()).or_else(|| shuffle.selected())?;
    shuffle.masked(route)
}

struct Shuffle<'a> {
    operands: Operands<'a>,
    /// Without its `v`.
    name: &'a str,
    size: usize,
    first: u32,
    last: u32,
    immediate: usize,
}

fn lane(operand: u32, lane: usize) -> Source {
    Source::Lane { operand, lane }
}

impl Shuffle<'_> {
    fn each(&self, lane_size: usize, source: impl Fn(usize) -> Source) -> Option<Route> {
        Some(Route {
            lane_size,
            sources: (0..self.size / lane_size).map(source).collect(),
            selector: None,
        })
    }

    /// `source` gets the first lane of the block, and the position in it.
    fn by_block(&self, lane_size: usize, source: impl Fn(usize, usize) -> Source) -> Option<Route> {
        let per_block = BLOCK / lane_size;
        self.each(lane_size, |at| source(at - at % per_block, at % per_block))
    }

    /// The lane size that the name ends with.
    fn named_size(&self) -> Option<usize> {
        let endings = [
            ("compressd", 4),
            ("ps", 4),
            ("pd", 8),
            ("ss", 4),
            ("sd", 8),
            ("sh", 2),
            ("b", 1),
            ("w", 2),
            ("d", 4),
            ("q", 8),
        ];
        endings.iter().find(|ending| self.name.ends_with(ending.0)).map(|ending| ending.1)
    }

    /// The lane size of the mask: 32 in `shuff32x4`.
    fn element_size(&self) -> usize {
        operand_type(self.operands.instruction, 0).map_or(4, |evidence| evidence.lane_type.size())
    }

    fn is_memory(&self, operand: u32) -> bool {
        self.operands.instruction.op_kind(operand) == OpKind::Memory
    }

    /// A field of `bits` bits in the immediate.
    fn field(&self, index: usize, bits: usize) -> usize {
        self.immediate >> (index * bits % 8) & ((1 << bits) - 1)
    }

    /// Loads, stores, broadcasts, and putting a part in or taking it out.
    fn moves(&self) -> Option<Route> {
        let Self { name, first, last, .. } = *self;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let source_size = operand_size(self.operands.instruction, last);
        let element = self.element_size();
        match name {
            "movss" | "movsd" | "movsh" | "movd" | "movq" | "movw" | "movntss" | "movntsd" => {
                let keeps_rest = name.starts_with("movs") && !self.is_memory(last);
                self.each(self.named_size()?.min(self.size), |at| {
                    if at == 0 {
                        lane(last, 0)
                    } else if keeps_rest {
                        lane(first, at)
                    } else {
                        Source::Zero
                    }
                })
            }
            "movhps" | "movhpd" if self.is_memory(0) => self.each(8, |_| lane(last, 1)),
            "movhps" | "movhpd" | "movlhps" => self.each(8, |at| lane([first, last][at], 0)),
            "movlps" | "movlpd" => self.each(8, |at| lane([last, first][at], at)),
            "movhlps" => self.each(8, |at| lane([last, first][at], 1)),
            "movddup" => self.each(8, |at| lane(last, at & !1)),
            "movsldup" => self.each(4, |at| lane(last, at & !1)),
            "movshdup" => self.each(4, |at| lane(last, at | 1)),
            _ if starts(&["movap", "movup", "movdq", "movnt", "lddqu"]) && name != "movdq2q" => {
                self.each(element, |at| lane(last, at))
            }
            _ if starts(&["maskmovp", "pmaskmov"]) => {
                self.each(self.named_size()?, |at| lane(last, at))
            }
            _ if name.contains("broadcast") && self.is_memory(last) => {
                self.each(self.memory_lane_size()?, |at| lane(last, at))
            }
            "broadcastf32x2" | "broadcasti32x2" => self.each(4, |at| lane(last, at % 2)),
            _ if name.contains("broadcast") => self.each(self.named_size()?, |_| lane(last, 0)),
            "pextrb" | "pextrw" | "pextrd" | "pextrq" | "extractps" => {
                let size = self.named_size()?;
                self.each(size, |at| {
                    if at == 0 { lane(last, self.immediate % (BLOCK / size)) } else { Source::Zero }
                })
            }
            "pinsrb" | "pinsrw" | "pinsrd" | "pinsrq" => {
                let size = self.named_size()?;
                self.each(size, |at| {
                    if at == self.immediate % (BLOCK / size) {
                        lane(last, 0)
                    } else {
                        lane(first, at)
                    }
                })
            }
            "insertps" => self.each(4, |at| match () {
                _ if self.field(at, 1) == 1 => Source::Zero,
                _ if at == self.field(2, 2) => {
                    lane(last, if self.is_memory(last) { 0 } else { self.field(3, 2) })
                }
                _ => lane(first, at),
            }),
            _ if starts(&["extractf", "extracti"]) => {
                let element = element.min(8);
                self.each(element, |at| {
                    lane(
                        last,
                        self.immediate % (source_size / self.size) * self.size / element + at,
                    )
                })
            }
            _ if starts(&["insertf", "inserti"]) => {
                let (element, part) = (element.min(8), self.immediate % (self.size / source_size));
                let lanes = source_size / element;
                self.each(element, |at| {
                    if at / lanes == part { lane(last, at % lanes) } else { lane(first, at) }
                })
            }
            _ => None,
        }
    }

    fn memory_lane_size(&self) -> Option<usize> {
        Some(
            memory_operands(self.operands.instruction, self.operands.cpu)?.first()?.element_size
                as usize,
        )
    }

    /// Routes that the instruction and its immediate fix.
    fn fixed(&self) -> Option<Route> {
        let Self { name, first, last, immediate, .. } = *self;
        let has_immediate =
            self.operands.values().len() < self.operands.instruction.op_count() as usize;
        let either = |is_last: bool| if is_last { last } else { first };
        match name {
            "pshufd" | "permilps" if has_immediate => {
                self.by_block(4, |block, at| lane(last, block + self.field(at, 2)))
            }
            "permilpd" if has_immediate => {
                self.by_block(8, |block, at| lane(last, block + self.field(block + at, 1)))
            }
            "pshuflw" => self.by_block(2, |block, at| {
                lane(last, block + if at < 4 { self.field(at, 2) } else { at })
            }),
            "pshufhw" => self.by_block(2, |block, at| {
                lane(last, block + if at < 4 { at } else { 4 + self.field(at, 2) })
            }),
            "shufps" => {
                self.by_block(4, |block, at| lane(either(at >= 2), block + self.field(at, 2)))
            }
            "shufpd" => self
                .by_block(8, |block, at| lane(either(at == 1), block + self.field(block + at, 1))),
            "permq" | "permpd" if has_immediate => {
                self.each(8, |at| lane(last, (at & !3) + self.field(at, 2)))
            }
            "perm2f128" | "perm2i128" => {
                self.by_block(4, |block, at| match self.field(block / 4, 4) {
                    8.. => Source::Zero,
                    choice => lane(either(choice & 2 != 0), (choice & 1) * 4 + at),
                })
            }
            "shuff32x4" | "shuff64x2" | "shufi32x4" | "shufi64x2" => {
                let (element, blocks) = (self.element_size(), self.size / BLOCK);
                let per_block = BLOCK / element;
                self.by_block(element, |block, at| {
                    lane(
                        either(block / per_block >= blocks / 2),
                        self.field(block / per_block, blocks / 2) * per_block + at,
                    )
                })
            }
            "palignr" => self.by_block(1, |block, at| match at + immediate {
                from @ 0..32 => lane(either(from < BLOCK), block + from % BLOCK),
                _ => Source::Zero,
            }),
            "alignd" | "alignq" => {
                let (size, lanes) = (self.named_size()?, self.size / self.named_size()?);
                self.each(size, |at| {
                    lane(either(at + immediate % lanes < lanes), (at + immediate) % lanes)
                })
            }
            "pslldq" => self.by_block(1, |block, at| {
                at.checked_sub(immediate).map_or(Source::Zero, |from| lane(last, block + from))
            }),
            "psrldq" => self.by_block(1, |block, at| {
                if at + immediate < BLOCK {
                    lane(last, block + at + immediate)
                } else {
                    Source::Zero
                }
            }),
            "blendps" | "blendpd" | "pblendw" | "pblendd" => {
                self.each(self.named_size()?, |at| lane(either(self.field(at, 1) == 1), at))
            }
            _ => {
                let kind = name.trim_start_matches('p').strip_prefix("unpck")?;
                let size = [("bw", 1), ("wd", 2), ("dq", 4), ("ps", 4)]
                    .iter()
                    .find(|ending| &kind[1..] == ending.0)
                    .map_or(8, |ending| ending.1);
                let half = if kind.starts_with('h') { BLOCK / size / 2 } else { 0 };
                self.by_block(size, |block, at| lane(either(at % 2 == 1), block + half + at / 2))
            }
        }
    }

    /// Routes that the values of an operand or of the mask choose.
    fn selected(&self) -> Option<Route> {
        let Self { name, first, last, .. } = *self;
        let (instruction, size) = (self.operands.instruction, self.named_size()?);
        let (lanes, per_block) = (self.size / size, BLOCK / size);
        let by = |selector: u32, source: &dyn Fn(usize, usize) -> Source| {
            let choices = self.operands.lanes(selector, size)?;
            Some(Route {
                selector: Some(selector),
                ..self.each(size, |at| source(at, choices[at] as usize))?
            })
        };
        let mask = enabled_lanes(instruction, size, self.operands.cpu)?;
        let enabled = || (0..lanes).filter(|at| mask >> at & 1 == 1);
        let stem = name.trim_end_matches(['b', 'w', 'd', 'q', 's']).trim_end_matches('p');
        match (name, stem) {
            ("pshufb", _) => by(last, &|at, choice| {
                if choice >= 0x80 {
                    Source::Zero
                } else {
                    lane(first, at - at % BLOCK + choice % BLOCK)
                }
            }),
            ("permilps" | "permilpd", _) => by(last, &|at, choice| {
                lane(first, at - at % per_block + (choice >> (size / 8)) % per_block)
            }),
            (_, "perm") => by(1, &|_, choice| lane(2, choice % lanes)),
            (_, "permi2") => {
                by(0, &|_, choice| lane(if choice & lanes == 0 { 1 } else { 2 }, choice % lanes))
            }
            (_, "permt2") => {
                by(1, &|_, choice| lane(if choice & lanes == 0 { 0 } else { 2 }, choice % lanes))
            }
            (_, "blendv" | "pblendv") if instruction.encoding() == EncodingKind::Legacy => {
                let choices = self.operands.cpu.vector.as_ref()?.vectors[0];
                self.each(size, |at| lane(u32::from(choices[at * size + size - 1] >> 7), at))
            }
            (_, "blendv" | "pblendv") => {
                by(3, &|at, choice| lane(1 + (choice >> (8 * size - 1)) as u32, at))
            }
            (_, "blendm" | "pblendm") => self.each(size, |at| lane(last, at)),
            // In memory, the lane model has put each lane in its place already.
            _ if (name.contains("compress") || name.contains("expand"))
                && (self.is_memory(0) || self.is_memory(last)) =>
            {
                self.each(size, |at| lane(last, at))
            }
            _ if name.contains("compress") => self.each(size, |at| {
                enabled().nth(at).map_or(self.unselected(at), |from| lane(last, from))
            }),
            _ if name.contains("expand") => {
                self.each(size, |at| lane(last, enabled().take_while(|&below| below < at).count()))
            }
            _ => None,
        }
    }

    /// What a lane gets that the mask leaves out.
    fn unselected(&self, at: usize) -> Source {
        match () {
            _ if self.operands.instruction.zeroing_masking()
                || self.name.contains("maskmov") && !self.is_memory(0) =>
            {
                Source::Zero
            }
            _ if self.name.contains("blendm") => lane(1, at),
            _ => lane(0, at),
        }
    }

    fn masked(&self, mut route: Route) -> Option<Route> {
        let is_applied = self.name.contains("compress") && !self.is_memory(0);
        let mask = if is_applied {
            u64::MAX
        } else {
            enabled_lanes(self.operands.instruction, route.lane_size, self.operands.cpu)?
        };
        let maskable =
            if self.name.starts_with("movs") && !self.name.ends_with("dup") { 1 } else { 64 };
        for (at, source) in route
            .sources
            .iter_mut()
            .enumerate()
            .take(maskable)
            .filter(|(at, _)| mask >> at & 1 == 0)
        {
            *source = self.unselected(at);
        }
        Some(route)
    }
}
