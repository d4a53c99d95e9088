//! The thing that an access was meant for.

use std::ops::Range;

use lanedb_arch::access::{MemoryOperand, Shape};
use lanedb_arch::lane::LaneType;
use lanedb_arch::register::{General, Register};
use serde::Serialize;

use super::access::AccessChecker;
use super::heap;
use super::variable::{self, ArrayVariable};
use crate::symbols::SymbolKind;
use crate::target::{Backing, Mapping, ThreadInfo};
use crate::value::Scope;
use crate::{Address, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    Stack,
    Global,
    Heap,
    Mapping,
}

/// How closely an object's range fits what the program has declared or asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    Exact,
    /// malloc gives a little more.
    Rounded,
    /// A whole mapping, which may hold many things.
    Region,
}

/// A stretch of memory that an operand's base points into.
#[derive(Clone)]
pub struct Object {
    pub(super) kind: ObjectKind,
    pub(super) range: Range<Address>,
    pub(super) bounds: Bounds,
    /// Completes "past the end of …".
    pub(super) description: String,
    /// The variable by which the code knows it.
    pub(super) variable: Option<ArrayVariable>,
    /// The variable that it is, if the code knows it by another.
    pub(super) declared_as: Option<String>,
}

/// What a finding keeps of an object.
#[derive(Clone, Debug, Serialize)]
pub struct Extent {
    kind: ObjectKind,
    name: Option<String>,
    address: Address,
    size: u64,
}

impl Extent {
    pub(super) fn range(&self) -> Range<Address> {
        self.address..self.address + self.size
    }
}

impl Object {
    pub(super) fn extent(&self) -> Extent {
        let known_as = self.variable.as_ref().map(|variable| &variable.name);
        Extent {
            kind: self.kind,
            name: self.declared_as.as_ref().or(known_as).cloned(),
            address: self.range.start,
            size: self.range.end - self.range.start,
        }
    }

    /// For a plain access that does not fault, and so is most likely right. Compilers bias and
    /// advance pointers past their objects, so a base register alone convicts nothing.
    pub(super) fn of_sound_access(
        checker: &AccessChecker,
        operand: &MemoryOperand,
    ) -> Option<Self> {
        let address = Address(operand.origin);
        let holder = Self::around(checker, address).filter(Self::is_buffer);
        let context = checker.context;
        let is_in_runtime = context.debuggee.is_in_runtime(context.frame);
        // malloc works between its blocks.
        let modules = context.debuggee.modules(context.frame.process);
        let function = modules.symbol_at(context.frame.call.pc).filter(|_| is_in_runtime);
        if function.is_some_and(|function| heap::is_allocator(function.raw)) {
            return None;
        }
        let is_meant = |object: &Self| {
            // A container's own code fills the room that it has reserved.
            if is_in_runtime && holder.as_ref().is_some_and(|it| it.holds(object.range.start, 1)) {
                return false;
            }
            let starts_at = |register: u64| {
                let variable = object.variable.as_ref();
                Address(register) == object.range.start
                    || variable.is_some_and(|it| it.starts_at(Address(register)))
            };
            let is_from_start = match (operand.base, operand.offset) {
                (_, Some(_)) if starts_at(unindexed(operand)) => true,
                (Some((base, _)), _) if is_frame_register(base) => false,
                (Some((_, base)), Some(_)) => starts_at(base),
                // The base is a sum that was made from the variable, or is the variable itself.
                (Some((_, base)), None) => {
                    base <= address.0 && (object.variable.is_some() || starts_at(base))
                }
                (None, _) => false,
            };
            object.holds(address, 1) || is_from_start || holder.is_none() && object.is_heap_block()
        };
        let meant = Self::find(checker, operand).filter(Self::is_buffer).filter(is_meant);
        meant.or_else(|| holder.map(|holder| holder.known_as("it starts in")))
    }

    pub(super) fn find(checker: &AccessChecker, operand: &MemoryOperand) -> Option<Self> {
        let mut variables = variable::arrays_in(checker.context, checker.context.frame);
        variables.retain(|variable| Self::may_be_meant(checker, operand, variable));
        let on_stack = |address| {
            checker
                .readable_mapping(Address(address))
                .is_some_and(|mapping| is_stack(checker, mapping))
        };
        // With a scale of 1, either register may be the pointer.
        let registers =
            operand.base.into_iter().chain(operand.offset.filter(|_| operand.scale == 1));
        let unindexed = unindexed(operand);
        let mut anchors: Vec<_> = registers
            .map(|(register, value)| match is_frame_register(register) && on_stack(value) {
                true => (None, Address(unindexed)),
                false => (Some(register), Address(value)),
            })
            .collect();
        if operand.base.is_none_or(|base| base.1 == 0) || operand.shape == Shape::Indexed {
            anchors.push((None, Address(unindexed)));
        }
        let starting_at = |anchor| {
            variables
                .iter()
                .filter(|variable| variable.starts_at(anchor))
                .min_by_key(|variable| variable.range().is_none())
        };
        // Unoptimised code adds the index to the pointer in an instruction of its own.
        let added_to = || {
            let base = anchors.first()?.0.filter(|_| checker.context.is_thorough)?;
            let sum = checker.context.maker_of(base, LaneType::X64, 0)?;
            let is_sum = ["add", "lea"].contains(&&*sum.instruction);
            sum.operands.into_iter().filter(|_| is_sum).find_map(|part| starting_at(Address(part)))
        };
        // An array in a struct is reached from the struct's address, with a displacement.
        let member = starting_at(Address(unindexed))
            .filter(|it| operand.offset.is_some() && it.range().is_some());
        let pointed_to = || anchors.iter().find_map(|&(_, anchor)| starting_at(anchor));
        let named = member.or_else(pointed_to).or_else(added_to);
        if let Some(object) =
            named.and_then(|variable| Self::of_variable(checker, variable.clone()))
        {
            return Some(object);
        }
        // A pointer that a loop has advanced may point just past its object.
        let find = |back: u64| {
            let objects = anchors.iter().filter_map(|&(register, anchor)| {
                Some((register, back > 0, Self::around(checker, anchor - back)?))
            });
            // A base such as the thread pointer only leads to the variable with its displacement.
            objects.min_by_key(|(.., object)| {
                object.variable.is_none() && object.kind != ObjectKind::Heap
            })
        };
        // Behind a heap block lies the next one's header, which belongs to no block.
        let left_block = || {
            let is_walking = operand.shape != Shape::Indexed && operand.offset.is_none();
            find(heap::SIZE_WORD).filter(|found| is_walking && found.2.is_heap_block())
        };
        let (register, is_behind, object) = match find(0) {
            Some(found) if found.2.is_whole_heap() => left_block().unwrap_or(found),
            found => found.or_else(|| find(1))?,
        };
        // Such a pointer keeps the name of the variable that it started from.
        let is_one_buffer = object.kind == ObjectKind::Mapping || object.is_heap_block();
        let starts = object.range.start..=Address(operand.origin).min(object.range.end - 1);
        let leads_to_it = |variable: &ArrayVariable| {
            variable.address == object.range.start
                || is_one_buffer && variable.range().is_none() && starts.contains(&variable.address)
        };
        let at_start =
            variables.into_iter().filter(leads_to_it).rev().max_by_key(|variable| variable.address);
        let at_start = at_start.or_else(|| {
            let is_worth_it = is_one_buffer && checker.context.is_thorough;
            is_worth_it.then(|| {
                variable::global_pointer(checker.context, &[object.range.start, Address(unindexed)])
            })?
        });
        if let Some(object) = at_start
            .filter(|_| object.variable.is_none())
            .and_then(|variable| Self::of_variable(checker, variable))
        {
            return Some(object);
        }
        let holder = register.map_or("holds element 0".into(), |register| {
            format!("{register} {}", if is_behind { "has run through" } else { "points into" })
        });
        Some(object.known_as(&holder))
    }

    /// Makes the description of an object without a name say which is meant.
    fn known_as(mut self, clause: &str) -> Self {
        if self.variable.is_none() {
            self.description = format!("the {} that {clause}", self.description);
        }
        self
    }

    /// False for an array in a struct if the access is rather about the struct, or an array of them.
    fn may_be_meant(
        checker: &AccessChecker,
        operand: &MemoryOperand,
        variable: &ArrayVariable,
    ) -> bool {
        let (Some(owner), Some(member)) = (&variable.owner, variable.range()) else { return true };
        let size = owner.ty.size();
        let has_peers = || {
            owner.may_have_peers
                && Self::around(checker, owner.address)
                    .is_some_and(|all| (all.range.end - owner.address) / 2 >= size)
        };
        let is_sound = |at: &Address| checker.refusal(*at, operand.element_size, false).is_none();
        let addresses = operand.lanes.iter().filter(|lane| operand.can_fault(lane));
        let mut addresses: Vec<_> = addresses.map(|lane| Address(lane.address)).collect();
        let is_within =
            |at: &Address| member.contains(at) && member.end - *at >= operand.element_size;
        if addresses.iter().all(is_within) {
            return true;
        }
        if operand.shape == Shape::Indexed {
            // The lanes that are done have left the mask, and are evidence too.
            addresses = operand.lanes.iter().map(|lane| Address(lane.address)).collect();
            addresses.retain(is_sound);
            let within = addresses.iter().filter(|at| is_within(at)).count();
            let in_struct = addresses.iter().filter(|&&at| at - owner.address < size).count();
            return match has_peers() {
                true => within == addresses.len() && addresses.iter().any(|at| *at != addresses[0]),
                false => within > 0 && 2 * within > in_struct || in_struct == 0,
            };
        }
        let faults = !addresses.iter().all(is_sound);
        let is_indexed =
            operand.offset.is_some() && variable.starts_at(Address(unindexed(operand)));
        match has_peers() {
            true => faults && is_indexed && variable.stride() == Some(operand.scale),
            false => faults || is_indexed,
        }
    }

    pub(super) fn of_variable(checker: &AccessChecker, variable: ArrayVariable) -> Option<Self> {
        let around = Self::around(checker, variable.address)?;
        let (range, description) = match (variable.range(), &around.variable) {
            (Some(range), _) => (range.clone(), format!("its {}", bytes(range.end - range.start))),
            (None, Some(_)) => (around.range.clone(), around.description.clone()),
            (None, None) => (around.range.clone(), format!("its {}", around.description)),
        };
        let declared_as = around
            .variable
            .as_ref()
            .map(|own| own.name.clone())
            .filter(|own| *own != variable.name);
        let bounds = if variable.range().is_some() { Bounds::Exact } else { around.bounds };
        Some(Self { range, bounds, description, variable: Some(variable), declared_as, ..around })
    }

    /// The smallest thing known to hold `address`. The caller must put "a" or "the" before any
    /// description but that of a variable.
    pub(super) fn around(checker: &AccessChecker, address: Address) -> Option<Self> {
        let context = checker.context;
        let mapping = checker.readable_mapping(address)?;
        let whole = |kind, description: &str| Self {
            kind,
            range: mapping.range.clone(),
            bounds: Bounds::Region,
            description: description.into(),
            variable: None,
            declared_as: None,
        };
        let declared = |kind, variable: ArrayVariable, owner: String| {
            let range = variable.range()?;
            Some(Self {
                kind,
                description: format!("{owner} ({})", bytes(range.end - range.start)),
                range,
                bounds: Bounds::Exact,
                variable: Some(variable),
                declared_as: None,
            })
        };
        // A thread's own variables share a mapping with its stack.
        let modules = context.debuggee.modules(context.frame.process);
        if let Some(symbol) =
            Scope::of_frame(context.debuggee, context.frame).thread_local_at(&modules, address)
        {
            let owner = format!("the thread-local {}", symbol.name());
            return declared(ObjectKind::Global, variable::global(context, symbol), owner);
        }
        let local = stack_owner(checker, mapping)
            .and_then(|thread| variable::on_stack(context, thread, address));
        if let Some((function, variable)) = local {
            return declared(
                ObjectKind::Stack,
                variable.clone(),
                format!("{function}'s {}", variable.name),
            );
        }
        if is_stack(checker, mapping) {
            return Some(whole(ObjectKind::Stack, "stack"));
        }
        let modules = context.debuggee.modules(context.frame.process);
        let symbol = modules.symbol_at(address).filter(|symbol| {
            symbol.kind == SymbolKind::Data && address - symbol.address < symbol.size
        });
        if let Some(symbol) = symbol {
            return declared(
                ObjectKind::Global,
                variable::global(context, symbol),
                format!("the global {}", symbol.name()),
            );
        }
        Some(match (heap::block_at(context, mapping, address), &mapping.backing) {
            (Some(block), _) => Self::of_block(block.range, block.is_free),
            (None, Backing::Heap) => whole(ObjectKind::Heap, "heap"),
            (None, _) if context.debuggee.modules(context.frame.process).at(address).is_some() => {
                whole(ObjectKind::Global, "mapping")
            }
            (None, _) => whole(ObjectKind::Mapping, "mapping"),
        })
    }

    pub(super) fn of_block(range: Range<Address>, is_free: bool) -> Self {
        let state = if is_free { "freed " } else { "" };
        Self {
            kind: ObjectKind::Heap,
            description: format!("{state}heap block of {}", bytes(range.end - range.start)),
            range,
            bounds: Bounds::Rounded,
            variable: None,
            declared_as: None,
        }
    }

    /// What the program calls the `size` bytes at `address`: an element, or a variable.
    pub(super) fn name_of(checker: &AccessChecker, address: Address, size: u64) -> Option<String> {
        let object = Self::around(checker, address)?;
        let is_whole_region = object.variable.is_none()
            && !object.is_heap_block()
            && object.kind != ObjectKind::Mapping;
        let leads_to_it = |variable: &ArrayVariable| match variable.range() {
            Some(range) => range.contains(&address),
            None => !is_whole_region && (object.range.start..=address).contains(&variable.address),
        };
        let nearest = variable::arrays_in(checker.context, checker.context.frame)
            .into_iter()
            .filter(leads_to_it)
            .rev()
            .max_by_key(|variable| variable.address);
        let variable = nearest.or(object.variable)?;
        let part = || match variable.range()?.end - variable.address {
            whole if whole == size => Some(variable.name.clone()),
            _ => Some(format!("{} at byte {}", variable.name, address - variable.address)),
        };
        let is_several = variable.stride().is_some_and(|stride| stride < size);
        let start = if is_several { format!("the {} at ", bytes(size)) } else { String::new() };
        variable.element_at(address).map(|name| start + &name).or_else(part)
    }

    fn is_heap_block(&self) -> bool {
        self.bounds == Bounds::Rounded
    }

    pub(super) fn is_whole_heap(&self) -> bool {
        self.kind == ObjectKind::Heap && self.bounds == Bounds::Region
    }

    /// Whether it is one array or block. The compiler may keep a scalar in a larger slot.
    fn is_buffer(&self) -> bool {
        let is_scalar = |variable: &ArrayVariable| {
            variable.stride().is_none()
                && variable.element.as_ref().is_some_and(|it| it.is_scalar())
        };
        self.bounds != Bounds::Region && !self.variable.as_ref().is_some_and(is_scalar)
    }

    pub(super) fn holds(&self, address: Address, size: u64) -> bool {
        self.overrun(address, size).is_none()
    }

    /// Where `size` bytes at `address` lie, if not within: "24 bytes past the end of …".
    pub(super) fn overrun(&self, address: Address, size: u64) -> Option<String> {
        let (Range { start, end }, object) = (&self.range, &self.description);
        // An address that has wrapped around is nearer from below.
        Some(if ((address - *start) as i64) < 0 {
            format!("{} before the start of {object}", bytes(*start - address))
        } else if address == *end {
            format!("just past the end of {object}")
        } else if address > *end {
            format!("{} past the end of {object}", bytes(address - *end))
        } else {
            format!(
                "across the end of {object}, by {}",
                bytes(size.checked_sub(*end - address).filter(|&over| over > 0)?)
            )
        })
    }
}

fn is_frame_register(register: Register) -> bool {
    matches!(register, Register::General { word: General::Rsp | General::Rbp, .. })
}

/// The operand's address without any index.
fn unindexed(operand: &MemoryOperand) -> u64 {
    let index = operand.offset.map_or(0, |offset| offset.1.wrapping_mul(operand.scale));
    operand.origin.wrapping_sub(index)
}

/// Whether it is the main thread's stack, or that of the thread at fault.
fn is_stack(checker: &AccessChecker, mapping: &Mapping) -> bool {
    mapping.backing == Backing::Stack
        || mapping.range.contains(&Address(checker.context.cpu.general[General::Rsp]))
            && mapping.backing == Backing::Anonymous
}

/// The thread whose stack `mapping` is. Parallel loops often work on another thread's arrays.
fn stack_owner(checker: &AccessChecker, mapping: &Mapping) -> Option<ThreadId> {
    let (context, target) = (checker.context, checker.context.debuggee.target());
    let holds = |pointer: u64| mapping.range.contains(&Address(pointer));
    let is_stack_of = |thread: &ThreadInfo| {
        thread.process == context.frame.process
            && target.general_state(thread.id).is_ok_and(|state| holds(state[General::Rsp]))
    };
    match mapping.backing {
        Backing::Stack | Backing::Anonymous if holds(context.cpu.general[General::Rsp]) => {
            Some(context.frame.thread)
        }
        // Reading every thread's registers is too slow for each step of a loop without a fault.
        Backing::Anonymous if context.fault.is_none() => None,
        Backing::Stack | Backing::Anonymous => {
            let other = target.threads().into_iter().find(is_stack_of).map(|thread| thread.id);
            other.or((mapping.backing == Backing::Stack).then_some(context.frame.thread))
        }
        _ => None,
    }
}

pub fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
