//! `origin`: following one lane's value backwards, through a recording or by deduction.

mod blame;
mod choice;
mod deduced;
mod recorded;

use choice::{Storage, Trail, best_trail, implied_bit};
use deduced::{Deduced, address_registers};
use iced_x86::Instruction;
use lanedb_arch::access::mask_register;
use lanedb_arch::dataflow::{Flow, Place, Spot, flow};
use lanedb_arch::decode::{mnemonic, restores_state};
use lanedb_arch::lane::little_endian;
use lanedb_arch::masks::Comparison;
use lanedb_arch::mxcsr::MxcsrAccess;
use lanedb_arch::operands::Operands;
use lanedb_arch::register::{General, Register};
use lanedb_arch::route::route;
use lanedb_arch::semantics::{Layout, Semantics};
use lanedb_arch::state::CpuState;
use recorded::Recorded;
use serde::Serialize;

use super::access::AccessChecker;
use super::{Cause, FaultContext, Object, StoppedThread};
use crate::debuggee::{Frame, without_intrinsics};
use crate::error::{bail, error};
use crate::source::file_name;
use crate::types::Kind;
use crate::value::{Place as ValuePlace, Scope, Value};
use crate::{Address, Interrupter, Result};

/// A sum that a loop builds has a step for each iteration.
const MOST_STEPS: usize = 40;
/// Deduction could go round a loop without end.
const LONGEST_DEDUCTION: usize = 2000;

/// A thread's past, one instruction at a time.
trait History {
    /// Goes to just before an earlier instruction, past none that may have written `spot`. Else it says
    /// why none is known.
    fn back(&mut self, spot: Spot) -> Result<Result<Instruction, &'static str>>;

    /// Goes to just before the last time that the thread ran `pc` with its present stack pointer, if it can.
    fn back_to(&mut self, _pc: Address) -> Result<bool> {
        Ok(false)
    }

    /// The number of the recorded step that it stands before.
    fn step(&self) -> Option<u64> {
        None
    }

    fn cpu(&self) -> &CpuState;

    /// Whether [`Self::cpu`] has the true value of `register`.
    fn knows(&self, register: Register) -> bool;

    /// Reads memory as it was then, and says whether it could.
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool;
}

/// One instruction in the life of a value.
#[derive(Clone, Debug, Serialize)]
pub struct OriginStep {
    pub address: Address,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub instruction: String,
    /// Where the instruction has put the value, and the value if it is known.
    pub place: String,
    pub value: Option<String>,
    /// Completes "… was …": "loaded from pixels[43]".
    pub how: String,
    /// Its place in a recording, for `record goto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    /// The element or variable that it was loaded from.
    #[serde(skip)]
    loaded: Option<String>,
    #[serde(skip)]
    is_computed: bool,
    /// Those of the values that it was computed from which are known.
    #[serde(skip)]
    pub(super) operands: Vec<u64>,
}

/// The answer to `origin`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Origin {
    pub place: String,
    pub value: Option<String>,
    /// From the latest to the earliest.
    pub steps: Vec<OriginStep>,
    /// Why the trail ends.
    pub end: String,
    pub recorded: bool,
    /// The function whose variables name the memory, if a step's own has the same names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub named_in: Option<String>,
}

impl Origin {
    /// The trail in one sentence, if it leads to something with a name.
    fn sentence(&self, subject: &str) -> Option<String> {
        let copies = self.steps.iter().take_while(|step| !step.is_computed).count();
        let earliest = |steps: &[OriginStep]| steps.iter().rposition(|step| step.loaded.is_some());
        let source = |steps: &[OriginStep]| steps[earliest(steps)?].loaded.clone();
        let how = match (source(&self.steps[..copies]), source(&self.steps[copies..])) {
            (Some(near), Some(far)) if near != far => {
                format!("loaded from {near}, which was computed from {far}")
            }
            (Some(near), _) => format!("loaded from {near}"),
            (None, far) => format!("computed from {}", far?),
        };
        Some(format!("{subject} {} was {how}", self.value.as_ref()?))
    }
}

struct Tracker<'a> {
    checker: &'a AccessChecker<'a>,
    history: &'a mut dyn History,
    interrupter: &'a Interrupter,
}

impl Tracker<'_> {
    fn bits(&self, spot: Spot) -> Option<u64> {
        let mut bytes = vec![0; spot.lane_type.size()];
        let whole = match spot.place {
            Place::Register(register, offset) => Some(little_endian(
                self.history
                    .cpu()
                    .read(register)
                    .filter(|_| self.history.knows(register))?
                    .get(offset..)?
                    .get(..bytes.len())?,
            )),
            Place::Memory(address) => {
                self.history.read(address, &mut bytes).then(|| little_endian(&bytes))
            }
        }?;
        Some(spot.bit.map_or(whole, |bit| whole >> bit & 1))
    }

    fn variable(&self, spot: Spot) -> Option<String> {
        let Place::Memory(address) = spot.place else { return None };
        Object::name_of(self.checker, Address(address), spot.lane_type.size() as u64)
    }

    /// Names are those of the frame at the stop. Returns its function, if the one that the trail has
    /// come to has a variable with the name of `spot` too.
    fn owner_of_shared_name(&self, spot: Spot) -> Option<String> {
        // Only a recorded trail leaves the function.
        self.history.step()?;
        let name = self.variable(spot)?;
        let (context, pc) = (self.checker.context, self.history.cpu().general[General::Rip]);
        let own = context.frame.function.as_ref()?;
        let there = context.debuggee.imagined_frame(context.frame.process, Address(pc), None)?;
        let variable = name.split(|it: char| !it.is_alphanumeric() && it != '_').next()?;
        let has_it =
            |frame| Scope::of_frame(context.debuggee, frame).local_named(variable).is_some();
        let is_ambiguous =
            there.function.as_ref() != Some(own) && has_it(&there) && has_it(context.frame);
        is_ambiguous.then(|| own.name())
    }

    fn name(&self, spot: Spot) -> String {
        if let Some(bit) = spot.bit.map(usize::from) {
            return match spot.place {
                Place::Register(mask @ Register::Mask(_), byte) => {
                    format!("{mask}[{}]", 8 * byte + bit)
                }
                Place::Register(register, byte) => format!("bit {} of {register}", 8 * byte + bit),
                Place::Memory(_) => {
                    format!("bit {bit} of {}", self.name(Spot { bit: None, ..spot }))
                }
            };
        }
        match spot.place {
            Place::Register(register @ Register::Vector { .. }, offset) => {
                format!("{register}.{}[{}]", spot.lane_type, offset / spot.lane_type.size())
            }
            Place::Register(register @ Register::General { .. }, _)
                if spot.lane_type.float_value(0).is_some() =>
            {
                format!("{register}.{}", spot.lane_type)
            }
            Place::Register(register, _) => register.to_string(),
            Place::Memory(address) => {
                self.variable(spot).unwrap_or_else(|| format!("memory at {}", Address(address)))
            }
        }
    }

    fn described(&self, spot: Spot) -> String {
        self.name(spot)
            + &self
                .bits(spot)
                .map(|bits| format!(" = {}", spot.lane_type.format(bits)))
                .unwrap_or_default()
    }

    /// `None` if the instruction may have written `spot`, and what it did depends on lost registers.
    /// `bits` is what it has left there.
    fn flow(&self, instruction: &Instruction, spot: Spot, bits: Option<u64>) -> Option<Flow> {
        let history = &*self.history;
        let is_store = lanedb_arch::access::memory_operands(instruction, history.cpu())
            .is_none_or(|operands| operands.iter().any(|operand| operand.writes));
        if !(spot.is_in_result_of(instruction)
            || is_store && matches!(spot.place, Place::Memory(_)))
        {
            return Some(Flow::Untouched);
        }
        if let Some(mask) = mask_register(instruction).filter(|&mask| !history.knows(mask))
            && let Some(comparison) = Comparison::of(instruction)
        {
            return self.compared_under_lost_mask(instruction, comparison, mask, spot, bits?);
        }
        let operands = Operands {
            instruction,
            cpu: history.cpu(),
            memory: &|address, buffer| history.read(address, buffer),
        };
        let selector = route(operands)
            .and_then(|route| Register::from_decoded(instruction.op_register(route.selector?)));
        let uses_address = instruction.mnemonic() != iced_x86::Mnemonic::Lea;
        let mut needed = address_registers(instruction)
            .filter(|_| uses_address)
            .chain(mask_register(instruction))
            .chain(selector);
        needed.all(|register| history.knows(register)).then(|| flow(operands, spot))?
    }

    /// A comparison often replaces the mask that it runs under. A lane that compares true and
    /// comes out 0 was off in that mask.
    fn compared_under_lost_mask(
        &self,
        instruction: &Instruction,
        comparison: Comparison,
        mask: Register,
        spot: Spot,
        result: u64,
    ) -> Option<Flow> {
        let mut unmasked = *instruction;
        unmasked.set_op_mask(iced_x86::Register::None);
        let flow = self.flow(&unmasked, spot, Some(result))?;
        let (Flow::Computed(sources), Place::Register(_, byte), 0) = (&flow, spot.place, result)
        else {
            return Some(flow);
        };
        let &[left, right] = &sources[..] else { return None };
        let off = Flow::Zeroed(Spot { place: Place::Register(mask, byte), ..spot });
        Some(if comparison.holds(self.bits(left)?, self.bits(right)?) { off } else { flow })
    }

    /// Completes "… was …".
    fn how(&self, instruction: &Instruction, flow: Option<&Flow>, spot: Spot) -> String {
        match flow {
            Some(Flow::Copied(source)) => {
                let verb = match (source.place, spot.place) {
                    (Place::Memory(_), _) => "loaded",
                    (_, Place::Memory(_)) => "stored",
                    _ => "taken",
                };
                format!("{verb} from {}", self.name(*source))
            }
            Some(Flow::Computed(sources)) => {
                let sources: Vec<_> = sources.iter().map(|&it| self.described(it)).collect();
                let by = Comparison::of(instruction).map(|it| format!(", by the comparison {it}"));
                format!("computed from {}{}", sources.join(" and "), by.unwrap_or_default())
            }
            Some(Flow::Zeroed(mask)) => format!("zeroed, because {} was off", self.name(*mask)),
            Some(Flow::Constant) => "set to a constant".into(),
            Some(Flow::Mixed) => "computed".into(),
            Some(Flow::Untouched) | None => "written".into(),
        }
    }

    fn step(
        &self,
        instruction: &Instruction,
        spot: Spot,
        bits: Option<u64>,
        how: String,
    ) -> OriginStep {
        let (context, pc) = (self.checker.context, Address(instruction.ip()));
        let modules = context.debuggee.modules(context.frame.process);
        let scopes = modules.scopes_at(pc);
        let source = scopes.get(without_intrinsics(&scopes)).map_or_else(
            || modules.at(pc)?.last_own_line(modules.code_range(pc)?.start..=pc),
            |intrinsic| intrinsic.call_site(),
        );
        OriginStep {
            address: pc,
            file: source.as_ref().map(|source| file_name(&source.file)),
            line: source.map(|source| source.line),
            instruction: mnemonic(instruction),
            place: self.name(spot),
            value: bits.map(|bits| spot.lane_type.format(bits)),
            how,
            step: self.history.step(),
            loaded: None,
            is_computed: false,
            operands: Vec::new(),
        }
    }

    /// Goes back to where the state was saved that `restore` loads, as the loader's lazy binding does
    /// around its work. Returns whether `spot` had `bits` there.
    fn back_to_saving(
        &mut self,
        restore: &Instruction,
        spot: Spot,
        bits: Option<u64>,
    ) -> Result<bool> {
        let context = self.checker.context;
        let code = context.debuggee.code_around(context.frame.process, Address(restore.ip()));
        let saves = |it: &&Instruction| {
            it.ip() < restore.ip() && MxcsrAccess::of(it) == Some(MxcsrAccess::WholeState)
        };
        let Some(save) = code.instructions.iter().rfind(saves) else { return Ok(false) };
        Ok(self.history.back_to(Address(save.ip()))? && self.bits(spot) == bits)
    }

    /// Where a value has several sources, `choices` says in turn which to follow. Beyond its end,
    /// that is the most telling one.
    fn follow(mut self, mut spot: Spot, recorded: bool, choices: &[usize]) -> Result<Trail> {
        let mut trail = Trail::default();
        let mut bits = self.bits(spot);
        let (place, value) = (self.name(spot), bits.map(|bits| spot.lane_type.format(bits)));
        let (mut steps, mut walked, mut named_in) = (Vec::new(), 0, None);
        let end = loop {
            self.interrupter.check()?;
            walked += 1;
            if steps.len() == MOST_STEPS || !recorded && walked > LONGEST_DEDUCTION {
                break "the trail is too long to follow further";
            }
            let instruction = match self.history.back(spot)? {
                Ok(instruction) => instruction,
                Err(reason) => break reason,
            };
            let is_saved = matches!(
                spot.place,
                Place::Register(Register::Vector { .. } | Register::Mask(_), _)
            );
            if recorded && is_saved && restores_state(&instruction) {
                match self.back_to_saving(&instruction, spot, bits)? {
                    true => continue,
                    false => {
                        break "all vector registers were loaded from a saved state before this";
                    }
                }
            }
            let flow = self.flow(&instruction, spot, bits);
            let next = match &flow {
                Some(Flow::Untouched) if recorded && self.bits(spot) != bits => {
                    let (how, reason) = match Semantics::of(&instruction).layout {
                        Layout::SavedState | Layout::TileRows => {
                            ("stored", "values are not followed into a saved state or a tile")
                        }
                        _ => (
                            "written by the kernel, or by you",
                            "the value came from outside the thread",
                        ),
                    };
                    steps.push(self.step(&instruction, spot, bits, how.into()));
                    break reason;
                }
                Some(Flow::Untouched) => continue,
                None if matches!(spot.place, Place::Memory(_)) => {
                    break "a store to an unknown place comes before this";
                }
                Some(Flow::Copied(source) | Flow::Zeroed(source)) => Some(*source),
                Some(Flow::Computed(sources)) => {
                    trail.choose(&self.candidates(&instruction, sources), choices)
                }
                Some(Flow::Constant | Flow::Mixed) | None => None,
            };
            let how = self.how(&instruction, flow.as_ref(), spot);
            let is_computed = matches!(flow, Some(Flow::Computed(_) | Flow::Zeroed(_)));
            let earlier = next.and_then(|next| self.bits(next));
            let earlier =
                earlier.or_else(|| implied_bit(&instruction, flow.as_ref()?, next?, bits));
            let has_changed =
                !is_computed && earlier.zip(bits).is_some_and(|(earlier, later)| earlier != later);
            bits = if is_computed { bits } else { bits.or(earlier) };
            let loaded = next.and_then(|next| self.variable(next)).filter(|_| !has_changed);
            let operands = match &flow {
                Some(Flow::Computed(sources)) => {
                    sources.iter().filter_map(|&source| self.bits(source)).collect()
                }
                _ => Vec::new(),
            };
            steps.push(OriginStep {
                loaded,
                operands,
                is_computed,
                ..self.step(&instruction, spot, bits, how)
            });
            let mut named = next.into_iter().chain([spot]);
            named_in = named_in.or_else(|| named.find_map(|it| self.owner_of_shared_name(it)));
            let storage = next.and_then(|next| self.storage(next));
            trail.note(storage, matches!(flow, Some(Flow::Constant)));
            match (next, flow) {
                _ if has_changed => {
                    break "that place holds another value now: another thread or the kernel has \
                           written it";
                }
                _ if storage == Some(Storage::ReadOnly) => {
                    break "that is read-only data of the program, where the value was made";
                }
                (Some(next), _) => (spot, bits) = (next, if is_computed { earlier } else { bits }),
                (None, Some(Flow::Constant)) => break "that is where the value was made",
                (None, Some(_)) => {
                    break "that instruction mixes several values, and cannot be followed";
                }
                (None, None) => break "what that instruction worked on has been overwritten since",
            }
        };
        Ok(Trail {
            origin: Origin { place, value, steps, end: end.into(), recorded, named_in },
            ..trail
        })
    }
}

fn spot_of(value: &Value) -> Result<Spot> {
    let place = |value: &Value| match value.place {
        ValuePlace::Register { register, offset } => Ok(Place::Register(register, offset)),
        ValuePlace::Memory(address) => Ok(Place::Memory(address.0)),
        _ => Err(error!("this value is neither in a register nor in memory")),
    };
    if let ValuePlace::Bits { whole, first, count: 1 } = &value.place {
        return Ok(Spot::of_bit(place(whole)?, *first as usize));
    }
    if matches!(value.ty.kind(), Kind::Mask { .. }) {
        bail!("origin follows one lane of a mask, as in $k1[9]");
    }
    let lane_type = value.ty.as_lane().ok_or_else(|| {
        error!("origin follows one lane or number, as in $v1.i32[5]; this is a {}", value.ty)
    })?;
    Ok(Spot::new(place(value)?, lane_type))
}

impl StoppedThread<'_> {
    /// Follows a lane that was named in the frame `from`, or else the guilty one.
    pub fn origin(&self, lane: Option<&Value>, from: &Frame) -> Result<Origin> {
        let given = lane.map(spot_of).transpose()?;
        let (frame, signal, finding) = self.examine()?;
        if given.is_some_and(|spot| matches!(spot.place, Place::Register(..)))
            && from.call_index != frame.call_index
        {
            bail!("a register can only be followed from frame {}", frame.level);
        }
        let context = FaultContext::after_fault(self.debuggee, &frame, signal)?;
        let mut spot = given.or_else(|| context.guilty_spot(&finding)).ok_or_else(|| {
            error!("no lane is at fault here; name one, as in: origin $v1.i32[5]")
        })?;
        // The instruction has not made its result yet, so the trail starts at its operand.
        if given.is_none() && finding.cause == Cause::FpException {
            let sources = context.with_operands(|operands| {
                if let Flow::Computed(sources) = flow(operands, spot)? {
                    Some(sources)
                } else {
                    None
                }
            });
            let mut history = Deduced::new(self.debuggee, &frame, context.cpu.clone(), false);
            let tracker = Tracker {
                checker: &AccessChecker::new(&context),
                history: &mut history,
                interrupter: self.interrupter,
            };
            spot = sources
                .and_then(|sources| {
                    tracker.candidates(&context.instruction?, &sources).first().copied()
                })
                .ok_or_else(|| error!("name the operand to follow, as in: origin $v1.f32[5]"))?;
        }
        // A recording starts from the thread's own registers, not from those under a handler.
        if frame.call_index != 0 || self.debuggee.past(frame.thread).is_none() {
            return context.deduce(spot, self.interrupter);
        }
        let checker = AccessChecker::new(&context);
        best_trail(|choices| {
            let cursor = self.debuggee.past(frame.thread).ok_or(crate::Error::NotRunning)?;
            Tracker {
                checker: &checker,
                history: &mut Recorded(cursor),
                interrupter: self.interrupter,
            }
            .follow(spot, true, choices)
        })
    }
}
