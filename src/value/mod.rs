//! Values: where they are, what bytes they have, and how they are shown.

mod bits;
mod containers;
mod elements;
mod exception;
mod location;
mod lookup;
mod members;
mod number;
pub mod passing;
mod print;
mod symbolic;

use std::ops::Range;
use std::rc::Rc;

pub use containers::{
    Container, Content, Extent, Printer, Printers, TypePattern, shape_text, without_arguments,
};
pub use elements::{Component, Element, Elements, Scalar, Shape};
use lanedb_arch::register::Register;
pub use location::{constant_value, operations};
pub use lookup::locals::Local;
pub(crate) use lookup::locals::forget_known_locals;
pub use number::{Number, widen, with_format};
pub use print::Renderer;
pub use print::children::ChildLabel;
pub use print::format::{Format, FrameArguments};
pub use print::scalar::{lane_list, number_list, quote};
pub use print::strings::narrowed;
pub use symbolic::{Holder, Symbolic};

use crate::debuggee::{Debuggee, Frame};
use crate::error::{bail, error};
use crate::symbols::Modules;
use crate::target::{Memory, ProcessMemory};
use crate::types::{Array, Type};
use crate::{Address, ProcessId, Result};

/// The most bytes that are read for one value. Larger ones are shown and indexed in parts.
pub const LARGEST_VALUE: u64 = 16 << 20;
/// The items of a list, a set or a map that are walked to.
pub(crate) const MOST_ITEMS: u64 = 1 << 20;

/// The process and the frame in which names are looked up and values are read.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub debuggee: &'a Debuggee,
    pub process: ProcessId,
    pub frame: Option<&'a Frame>,
}

impl<'a> Scope<'a> {
    pub fn of_frame(debuggee: &'a Debuggee, frame: &'a Frame) -> Self {
        Self { debuggee, process: frame.process, frame: Some(frame) }
    }

    pub fn memory(&self) -> ProcessMemory<'a> {
        self.debuggee.memory(self.process)
    }

    /// Reads bytes of a value, which a watchpoint then depends on.
    fn read_data(&self, address: Address, buffer: &mut [u8]) -> Result<()> {
        self.debuggee.note_read(address, buffer.len());
        self.memory().read_exact(address, buffer)
    }

    pub fn modules(&self) -> Rc<Modules> {
        self.debuggee.modules(self.process)
    }
}

/// Where a value can be written.
#[derive(Clone)]
pub enum Place {
    /// A computed value.
    Nowhere,
    Memory(Address),
    Register {
        register: Register,
        offset: usize,
    },
    /// `count` bits from bit `first` of another value.
    Bits {
        whole: Rc<Value>,
        first: u32,
        count: u32,
    },
    /// Spread over several places, each with the bytes that it holds.
    Pieces(Rc<[(Range<u64>, Place)]>),
    /// A pointer that the optimiser has removed, whose target is still known.
    PointsInto {
        target: Rc<Value>,
        offset: i64,
    },
    /// A convenience variable, or bytes of one.
    Convenience {
        name: String,
        offset: Option<usize>,
    },
}

impl Place {
    /// The place of `size` bytes from byte `start`.
    pub fn part(&self, start: u64, size: u64) -> Self {
        match self.clone() {
            Self::Memory(address) => Self::Memory(address + start),
            Self::Register { register, offset } => {
                Self::Register { register, offset: offset.wrapping_add(start as usize) }
            }
            Self::Convenience { name, offset } => Self::Convenience {
                name,
                offset: Some(offset.unwrap_or(0).wrapping_add(start as usize)),
            },
            Self::Pieces(pieces) => {
                let end = start.saturating_add(size);
                let clipped = pieces
                    .iter()
                    .filter(|(range, _)| range.start < end && start < range.end)
                    .map(|(range, place)| {
                        let (from, to) = (range.start.max(start), range.end.min(end));
                        (from - start..to - start, place.part(from - range.start, to - from))
                    });
                match &clipped.collect::<Vec<_>>()[..] {
                    [(range, place)] if *range == (0..size) => place.clone(),
                    several => Self::Pieces(several.into()),
                }
            }
            Self::PointsInto { .. } if start == 0 => self.clone(),
            Self::Nowhere | Self::Bits { .. } | Self::PointsInto { .. } => Self::Nowhere,
        }
    }
}

/// Why bytes are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    OptimisedOut,
    NotSaved,
    Synthetic,
    NotAllocated,
    NotAssociated,
}

impl std::fmt::Display for Absence {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::OptimisedOut => "optimised out",
            Self::NotSaved => "not saved",
            Self::Synthetic => "synthetic pointer",
            Self::NotAllocated => "not allocated",
            Self::NotAssociated => "not associated",
        })
    }
}

/// A typed value. One in memory is read only when, and as far as, it is needed.
#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub place: Place,
    /// `None` until a value in memory is read.
    bytes: Option<Rc<[u8]>>,
    missing: Vec<(Range<u64>, Absence)>,
    /// For a value kept in pieces smaller than bytes: a mask of the bits that are known.
    known_bits: Option<Rc<[u8]>>,
    /// Whether the lane type of this vector is settled, and is not to be inferred again.
    has_chosen_lanes: bool,
}

impl Value {
    /// Fails for a stored value whose type can no longer be read.
    pub fn check_not_lost(&self) -> Result<()> {
        match self.ty.lost_image() {
            Some(image) => Err(crate::error::error!(
                Unavailable,
                "its type was lost when {} or its debug file was overwritten",
                image.path().display()
            )),
            None => Ok(()),
        }
    }

    pub fn new(ty: Type, bytes: impl Into<Rc<[u8]>>) -> Self {
        Self {
            ty,
            place: Place::Nowhere,
            bytes: Some(bytes.into()),
            missing: Vec::new(),
            known_bits: None,
            has_chosen_lanes: false,
        }
    }

    pub fn in_memory(ty: Type, address: Address) -> Self {
        Self { place: Place::Memory(address), bytes: None, ..Self::new(ty, []) }
    }

    pub fn absent(ty: Type, absence: Absence) -> Self {
        Self { missing: vec![(0..u64::MAX, absence)], ..Self::new(ty, []) }
    }

    /// An integer or pointer of type `ty`, cut to its size.
    pub fn integer(ty: Type, value: i128) -> Self {
        let bytes = value.to_le_bytes();
        let size = ty.size().min(16) as usize;
        Self::new(ty, &bytes[..size])
    }

    pub fn pointer(target: &Type, address: Address) -> Self {
        Self::integer(target.pointer_to(), address.0.into())
    }

    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// A register of one frame cannot be written through another.
    pub fn seen_from_another_frame(self) -> Self {
        if self.address().is_some() { self } else { self.at(Place::Nowhere) }
    }

    pub fn address(&self) -> Option<Address> {
        if let Place::Memory(address) = self.place { Some(address) } else { None }
    }

    /// Whether it is the program's present data in memory or in a register, and no copy or result.
    pub fn is_stored(&self) -> bool {
        match self.place {
            Place::Memory(_) => self.bytes.is_none(),
            Place::Register { .. } => true,
            _ => false,
        }
    }

    /// The width of a bit-field.
    pub fn bit_count(&self) -> Option<u32> {
        if let Place::Bits { count, .. } = self.place { Some(count) } else { None }
    }

    /// The value of an integer that needs no program to be read.
    pub fn literal_integer(&self) -> Option<u64> {
        self.ty.integer_signedness()?;
        u64::try_from(number::unsigned(self.bytes.as_ref()?)).ok()
    }

    /// The part of this value at byte `offset`, as type `ty`.
    pub fn part(&self, offset: i64, ty: Type) -> Self {
        let (start, size) = (offset as u64, ty.span());
        if let Some((absence, true)) = self
            .absence()
            .filter(|_| matches!(self.place, Place::Nowhere) && self.known_bits.is_none())
        {
            return Self::absent(ty, absence);
        }
        let place = self.place.part(start, size);
        let end = start.saturating_add(size);
        let held = self.bytes.as_ref().and_then(|bytes| bytes.get(start as usize..end as usize));
        let overlapping = self.missing.iter().filter(|(gap, _)| gap.start < end && start < gap.end);
        let mut missing: Vec<_> = overlapping
            .map(|(gap, why)| (gap.start.saturating_sub(start)..gap.end - start, *why))
            .collect();
        if held.is_none() && missing.is_empty() && self.address().is_none() {
            missing.push((0..size, Absence::OptimisedOut));
        }
        let known_bits = self
            .known_bits
            .as_ref()
            .and_then(|mask| mask.get(start as usize..end as usize))
            .map(Rc::from);
        Self { ty, place, bytes: held.map(Rc::from), missing, known_bits, has_chosen_lanes: false }
    }

    /// The element that is `position` elements after the first of `array`, this value's type.
    pub fn element(&self, array: &Array, position: i64, scope: Scope) -> Result<Self> {
        if array.stride == 0 && array.count.is_none() && position != 0 {
            bail!(Unavailable, "the array's shape is optimised out");
        }
        if array.stride == 0 && position != 0 && array.element.is_only_declared() {
            bail!(Unavailable, "the size of {} is not known", array.element);
        }
        let element = self.part(position.wrapping_mul(array.stride), array.element.clone());
        if element.ty.is_scalar() {
            Ok(element.little_endian(scope).unwrap_or(element))
        } else {
            element.resolved(scope)
        }
    }

    /// A value made of `parts`, in order, each with its offset. The rest is optimised out.
    fn from_parts(ty: Type, parts: &[(u64, Value)]) -> Self {
        let size = ty.size().min(LARGEST_VALUE);
        let (mut bytes, mut missing, mut places, mut end) =
            (vec![0; size as usize], Vec::new(), Vec::new(), 0);
        for (start, part) in parts.iter().filter(|part| part.0 < size) {
            let range = *start..size.min(start.saturating_add(part.ty.size()));
            missing
                .extend((end < range.start).then_some((end..range.start, Absence::OptimisedOut)));
            match (part.absence(), &part.bytes) {
                (None, Some(held)) => bytes[range.start as usize..range.end as usize]
                    .iter_mut()
                    .zip(held.iter())
                    .for_each(|(to, from)| *to = *from),
                (absence, _) => missing.push((
                    range.clone(),
                    absence.map_or(Absence::OptimisedOut, |absence| absence.0),
                )),
            }
            end = range.end;
            places.push((range, part.place.clone()));
        }
        missing.extend((end < ty.size()).then_some((end..ty.size(), Absence::OptimisedOut)));
        Self { place: Place::Pieces(places.into()), missing, ..Self::new(ty, bytes) }
    }

    /// Why some of the value is unknown, and whether all of it is.
    pub fn absence(&self) -> Option<(Absence, bool)> {
        let size = self.ty.span();
        let lost: u64 =
            self.missing.iter().map(|(gap, _)| gap.end.min(size).saturating_sub(gap.start)).sum();
        self.missing.first().map(|&(_, why)| (why, lost >= size && !self.has_known_bit_fields()))
    }

    /// All bytes of the value, without the gaps between an array's elements.
    pub fn bytes(&self, scope: Scope) -> Result<Rc<[u8]>> {
        if let Some((absence, _)) = self.absence() {
            bail!(
                "the value is {}{absence}",
                if absence == Absence::Synthetic { "a " } else { "" }
            );
        }
        if let crate::types::Kind::Opaque(what) = self.ty.kind() {
            bail!("this is {what}");
        }
        if let Some(bytes) = self.bytes.as_ref().filter(|_| self.ty.is_contiguous()) {
            return Ok(bytes.clone());
        }
        let size = self.ty.size();
        if size > LARGEST_VALUE {
            bail!("a value of {size} bytes is past the limit of {} MiB", LARGEST_VALUE >> 20);
        }
        if let crate::types::Kind::Array(array) = self.ty.kind()
            && size > 0
            && !self.ty.is_contiguous()
        {
            let element =
                |at| self.part(array.stride.wrapping_mul(at), array.element.clone()).bytes(scope);
            let elements: Result<Vec<_>> =
                (0..array.count.unwrap_or(0) as i64).map(element).collect();
            return Ok(elements?.concat().into());
        }
        let mut bytes = vec![0; size as usize];
        scope.read_data(
            self.address().ok_or_else(|| error!("the value has no address"))?,
            &mut bytes,
        )?;
        Ok(bytes.into())
    }

    /// The value with its bytes read now, so that it stays as it is when the program runs.
    pub fn fetched(&self, scope: Scope) -> Result<Self> {
        if self.bytes.is_some() || !self.missing.is_empty() {
            return Ok(self.clone());
        }
        if self.ty.is_contiguous() {
            return Ok(Self { bytes: Some(self.bytes(scope)?), ..self.clone() });
        }
        // Elements that run backwards, or lie too far apart, stay where they are.
        let mut levels = std::iter::successors(self.ty.as_array(), |it| it.element.as_array());
        let span = self.part(0, Type::character().array_of(self.ty.span()));
        let bytes = levels.all(|it| it.stride > 0).then(|| span.bytes(scope).ok()).flatten();
        Ok(Self { bytes, ..self.clone() })
    }

    pub fn number(&self, scope: Scope) -> Result<Number> {
        Number::read(&self.ty, &self.bytes(scope)?)
            .ok_or_else(|| error!("a value of type {} is not a number", self.ty))
    }

    /// Lane `index` of a vector.
    pub fn lane(&self, index: u64) -> Option<Self> {
        let (lane, count) = self.ty.lanes()?;
        (index < count).then(|| self.part((index * lane.size()) as i64, lane.clone()))
    }
}
