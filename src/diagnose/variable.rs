//! Variables as names for memory: arrays, containers, and pointers to their elements.

use std::ops::Range;

use super::FaultContext;
use crate::debuggee::Frame;
use crate::lang::Feature;
use crate::symbols::Symbol;
use crate::target::Memory;
use crate::types::{DEEPEST_TYPE, Field, FieldPlace, Kind, Type};
use crate::value::{Content, Local, Scope, Value};
use crate::{Address, ThreadId};

/// How many frames are searched for the owner of a stack address.
const FARTHEST_OWNER: usize = 256;
const FARTHEST_INTRINSIC: usize = 8;
const MOST_MEMBERS: usize = 64;
const MOST_GLOBALS: usize = 20_000;
/// The size of the descriptor of a Fortran array of the highest rank.
const LARGEST_DESCRIPTOR: u64 = 400;

/// A variable that can be indexed.
#[derive(Clone)]
pub struct ArrayVariable {
    pub name: String,
    /// The address of its first element.
    pub address: Address,
    /// From the slowest to the fastest: each one's first index and stride.
    dimensions: Vec<(i64, u64)>,
    /// In bytes. A pointer has none.
    size: Option<u64>,
    is_column_major: bool,
    pub element: Option<Type>,
    /// The struct that it is stored in.
    pub owner: Option<Owner>,
}

/// A struct that has an array among its members.
#[derive(Clone)]
pub struct Owner {
    pub address: Address,
    pub ty: Type,
    /// Whether it is reached by a plain pointer, which may be to the first of many.
    pub may_have_peers: bool,
}

impl ArrayVariable {
    fn new(name: String, value: &Value, scope: Scope) -> Option<Self> {
        let is_column_major = scope.rules().has(Feature::CallSubscripts);
        let stride = |ty: &Type| ty.size().max(1);
        let value =
            match (value.container(scope, 0).map(|container| container.content), value.ty.kind()) {
                (
                    Some(Content::Elements(inner) | Content::Text(inner) | Content::Pointer(inner)),
                    _,
                ) => inner,
                (_, Kind::Reference(_)) => {
                    return Self::new(name, &value.target(scope).ok()?, scope);
                }
                _ => value.clone(),
            };
        if let Some(target) = value.ty.pointee() {
            let first =
                value.target(scope).ok().filter(|first| first.address() != Some(Address(0)))?;
            let element = if matches!(target.kind(), Kind::Void) {
                Type::character()
            } else {
                first.ty.clone()
            };
            // gfortran's `a.0` is the data of `a`, whose bounds and strides are not described.
            let is_shapeless = is_column_major && matches!(element.kind(), Kind::Array(_));
            return Some(Self {
                name: name
                    .split_once('.')
                    .filter(|_| is_shapeless)
                    .map_or(&*name, |it| it.0)
                    .into(),
                address: first.address()?,
                dimensions: if is_shapeless { Vec::new() } else { vec![(0, stride(&element))] },
                size: None,
                is_column_major,
                element: Some(element),
                owner: None,
            });
        }
        let (mut ty, mut dimensions) = (&value.ty, Vec::new());
        while let Kind::Array(array) = ty.kind() {
            dimensions.push((
                array.first_index,
                u64::try_from(array.stride).ok().filter(|&stride| stride > 0)?,
            ));
            ty = &array.element;
        }
        let size = Some(value.ty.size()).filter(|&size| size > 0 && value.ty.is_contiguous());
        Some(Self {
            name,
            address: value.address().filter(|_| !dimensions.is_empty())?,
            dimensions,
            size,
            is_column_major,
            element: Some(ty.clone()),
            owner: None,
        })
    }

    /// Any variable in memory, as something with an extent.
    fn whole(name: String, value: &Value, scope: Scope) -> Option<Self> {
        let plain = Self {
            name,
            address: value.address()?,
            dimensions: Vec::new(),
            size: Some(value.ty.size()),
            is_column_major: false,
            element: Some(value.ty.clone()),
            owner: None,
        };
        let array = matches!(value.ty.kind(), Kind::Array(_))
            .then(|| Self::new(plain.name.clone(), value, scope))
            .flatten();
        let lanes =
            value.as_vector(scope).and_then(|vector| Some(vec![(0, vector.ty.lanes()?.0.size())]));
        Some(array.unwrap_or(Self { dimensions: lanes.unwrap_or_default(), ..plain }))
    }

    pub fn range(&self) -> Option<Range<Address>> {
        Some(self.address..self.address + self.size?)
    }

    /// The bytes from one element to the next, if it is known to have elements.
    pub fn stride(&self) -> Option<u64> {
        Some(self.dimensions.last()?.1)
    }

    /// Whether `address` is that of its first element, or of where index 0 would be.
    pub fn starts_at(&self, address: Address) -> bool {
        let below = self.dimensions.iter().fold(0_u64, |sum, &(first, stride)| {
            sum.wrapping_add((first as u64).wrapping_mul(stride))
        });
        address == self.address || address == self.address - below
    }

    /// The element that holds `address`, or would if the array went on: `lut[1030]`.
    pub fn element_at(&self, address: Address) -> Option<String> {
        self.element_in_row(address, address)
    }

    /// Like [`Self::element_at`], for an index that is added to `base`. If that stands for a row,
    /// the element is named in that row, as the source has it: `m[2][1030]`.
    pub fn element_from(&self, base: Address, address: Address) -> Option<String> {
        let (first, stride) = self.dimensions.last().copied().unwrap_or_default();
        let row = base + (first as u64).wrapping_mul(stride);
        let is_row = !self.starts_at(base) && self.range().is_some_and(|all| all.contains(&row));
        self.element_in_row(if is_row { row } else { address }, address)
    }

    fn element_in_row(&self, row: Address, address: Address) -> Option<String> {
        let mut offset = (row - self.address) as i64;
        if self.dimensions.is_empty() && self.size.is_none() {
            return Some(format!("{} at byte {offset}", self.name));
        }
        let mut indices = Vec::new();
        for (number, &(first, stride)) in (1..).zip(&self.dimensions) {
            if number == self.dimensions.len() {
                offset = offset.wrapping_add((address - row) as i64);
            }
            // Behind a struct with a flexible array lies that array, and no second struct.
            let is_alone = offset >= 0 && self.element.as_ref().is_some_and(ends_in_flexible_array);
            let index = if is_alone { 0 } else { offset.div_euclid(stride as i64) };
            indices.push(index.wrapping_add(first).to_string());
            offset = offset.wrapping_sub(index.wrapping_mul(stride as i64));
        }
        if self.is_column_major {
            indices.reverse();
        }
        let element = if self.is_column_major {
            format!("({})", indices.join(", "))
        } else {
            format!("[{}]", indices.join("]["))
        };
        let inside = path_within(self.element.as_ref(), offset as u64);
        match inside.strip_prefix('.').filter(|_| self.name == "this" && element == "[0]") {
            Some(member) => Some(member.into()),
            None => (!indices.is_empty()).then(|| format!("{}{element}{inside}", self.name)),
        }
    }
}

fn is_flexible(ty: &Type) -> bool {
    // gcc's older spelling has a length of 0. Only C and C++ have such members.
    ty.as_array().is_some_and(|array| array.count.unwrap_or(0) == 0)
        && ty.rules().has(Feature::DecayingArrays)
}

fn ends_in_flexible_array(ty: &Type) -> bool {
    ty.record().and_then(|it| it.stored_fields().last()).is_some_and(|it| is_flexible(&it.ty()))
}

/// What follows an element's name to reach byte `offset` of it: `.pos[1]`, or ` + 2 bytes`.
fn path_within(element: Option<&Type>, mut offset: u64) -> String {
    let (mut path, mut ty) = (String::new(), element.cloned());
    for _ in 0..DEEPEST_TYPE {
        let Some((step, part, start)) = ty.and_then(|ty| part_at(&ty, offset)) else { break };
        path += &step;
        (ty, offset) = (Some(part), offset - start);
    }
    if offset == 0 { path } else { format!("{path} + {}", super::object::bytes(offset)) }
}

/// The member or element of `ty` that holds byte `offset`: its name, its type and its start.
fn part_at(ty: &Type, offset: u64) -> Option<(String, Type, u64)> {
    match ty.kind() {
        Kind::Array(array) if !ty.rules().has(Feature::CallSubscripts) => {
            let stride = u64::try_from(array.stride).ok()?;
            let index = offset.checked_div(stride)?;
            Some((format!("[{index}]"), array.element.clone(), index * stride))
        }
        Kind::Record(record) if !record.is_union() => {
            let holds = |field: &Field| {
                let FieldPlace::Bytes(start) = field.place else { return None };
                let step = match &*field.name {
                    "" => String::new(),
                    // A library's private members mean nothing to its user.
                    name if name.starts_with('_') => return None,
                    name => format!("{}{name}", ty.rules().member_operator(ty)),
                };
                let is_inside = offset.checked_sub(start)? < field.ty().size();
                (is_inside || is_flexible(&field.ty())).then(|| (step, field.ty(), start))
            };
            // An empty base class shares its place with the first member.
            record.stored_fields().filter_map(holds).last()
        }
        _ => None,
    }
}

/// The indexable variables of `frame` and of the frames that it is inlined into, then the members
/// of their structs.
pub fn arrays_in(context: &FaultContext, frame: &Frame) -> Vec<ArrayVariable> {
    let (mut plain, mut members) = (Vec::new(), Vec::new());
    let frames = context
        .debuggee
        .frames(frame.thread, frame.level..frame.level + FARTHEST_INTRINSIC)
        .unwrap_or_default();
    // In an unoptimised build an intrinsic is a real call, whose own variables mean nothing to the user.
    let own = frames.iter().find(|frame| !frame.is_intrinsic()).unwrap_or(frame);
    for frame in
        context.debuggee.frames(frame.thread, own.level..own.level + own.depth).unwrap_or_default()
    {
        let scope = Scope::of_frame(context.debuggee, &frame);
        for local in scope.locals() {
            let Ok(value) = scope.read_local(&local) else { continue };
            plain.extend(ArrayVariable::new(local.name.to_string(), &value, scope));
            let owner = match &*local.name {
                "this" => String::new(),
                name => format!("{name}{}", scope.rules().member_operator(&value.ty)),
            };
            let may_have_peers = value.ty.pointee().is_some()
                && !value.ty.is_rust_reference()
                && &*local.name != "this";
            let record = value.target(scope).unwrap_or(value);
            let fields = record
                .ty
                .record()
                .filter(|_| record.container(scope, 0).is_none())
                .into_iter()
                .flat_map(|record| record.stored_fields());
            let member = |field: &Field| {
                let stored = record.field(field, scope).ok()?;
                let array = ArrayVariable::new(
                    // A Rust slice whose length is lost still has its own name.
                    if &*field.name == "data_ptr" {
                        local.name.to_string()
                    } else {
                        format!("{owner}{}", field.name)
                    },
                    &stored,
                    scope,
                )?;
                let owner = record
                    .address()
                    .filter(|_| stored.address() == Some(array.address))
                    .map(|address| Owner { address, ty: record.ty.clone(), may_have_peers });
                Some(ArrayVariable { owner, ..array })
            };
            members.extend(
                fields
                    .filter(|field| !field.name.is_empty() && !field.is_virtual_table())
                    .take(MOST_MEMBERS)
                    .filter_map(member),
            );
        }
    }
    // A struct's first member has the struct's own address, and is the better name.
    let (shadowed, plain): (Vec<_>, Vec<_>) = plain.into_iter().partition(|pointer| {
        pointer.size.is_none()
            && members.iter().any(|it| it.address == pointer.address && it.size.is_some())
    });
    [plain, members, shadowed].concat()
}

/// The function and the variable of it that hold an address in the stack of `thread`.
pub fn on_stack(
    context: &FaultContext,
    thread: ThreadId,
    address: Address,
) -> Option<(String, ArrayVariable)> {
    let first = if thread == context.frame.thread { context.frame.level } else { 0 };
    let frames = (first..first + FARTHEST_OWNER)
        .map_while(|level| context.debuggee.frame(thread, level).ok());
    // A frame's variables lie below its caller's stack pointer, or just above as arguments.
    frames.filter(|frame| frame.call.cfa.is_none_or(|cfa| address < cfa + 512)).find_map(|frame| {
        let scope = Scope::of_frame(context.debuggee, &frame);
        // Optimised code may describe a variable by the place that it was loaded from.
        let is_own =
            |local: &Local| local.is_parameter || frame.call.cfa.is_none_or(|cfa| address < cfa);
        let mut variables = scope.locals().into_iter().filter(is_own).filter_map(|local| {
            ArrayVariable::whole(local.name.to_string(), &scope.read_local(&local).ok()?, scope)
        });
        Some((
            frame.function.as_ref()?.name(),
            variables
                .find(|variable| variable.range().is_some_and(|range| range.contains(&address)))?,
        ))
    })
}

/// The name of `symbol` in the source, and its value if it is described.
fn described(scope: Scope, symbol: Symbol) -> (String, Option<Value>) {
    // gcc numbers a function's static variables, and gfortran marks those of a module.
    let name = symbol.name();
    let name = name.rsplit("_MOD_").next().and_then(|name| name.split('.').next()).unwrap_or(&name);
    let mut values = [scope.local(name), scope.global(name)].into_iter().flatten().flatten();
    // An allocatable array's value is its data, to which the symbol's first word points.
    let data = scope.memory().read_u64(symbol.address).ok().map(Address);
    let is_it =
        |value: &Value| value.address().is_some_and(|at| at == symbol.address || Some(at) == data);
    (name.into(), values.find(is_it))
}

/// A global pointer, container or allocatable array whose data starts at one of `starts`.
pub fn global_pointer(context: &FaultContext, starts: &[Address]) -> Option<ArrayVariable> {
    let scope = Scope::of_frame(context.debuggee, context.frame);
    let module = scope.home_module()?;
    let small =
        module.data_symbols().filter(|symbol| (8..=LARGEST_DESCRIPTOR).contains(&symbol.size));
    let leads_there =
        |symbol: &Symbol| context.word(symbol.address).is_some_and(|word| starts.contains(&word));
    small.take(MOST_GLOBALS).filter(leads_there).find_map(|symbol| {
        let (name, value) = described(scope, symbol);
        ArrayVariable::new(name, &value?, scope)
            .filter(|variable| starts.contains(&variable.address))
    })
}

pub fn global(context: &FaultContext, symbol: Symbol) -> ArrayVariable {
    let scope = Scope::of_frame(context.debuggee, context.frame);
    let (name, described) = described(scope, symbol);
    let plain = ArrayVariable {
        name: name.clone(),
        address: symbol.address,
        dimensions: Vec::new(),
        size: Some(symbol.size),
        is_column_major: false,
        element: None,
        owner: None,
    };
    described
        .and_then(|value| ArrayVariable::whole(name, &value, scope))
        .filter(|variable| variable.address == symbol.address && variable.size > Some(0))
        .unwrap_or(plain)
}
