//! Conversions between types, and writing values back to the program.

use super::{complex, compute, in_text, lanes, text};
use crate::error::{bail, error};
use crate::expr::Evaluator;
use crate::expr::check::Checker;
use crate::expr::syntax::{Expression, Node};
use crate::lang::Feature;
use crate::lang::operator::Binary;
use crate::types::{Array, FieldPlace, Kind, Type};
use crate::value::{Place, Value};
use crate::{Address, Error, Result};

impl Evaluator<'_> {
    /// C's cast. Between a vector and a vector or an integer of its size, it keeps the bits.
    pub(in crate::expr) fn cast(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let ty = &self.scope().completed(ty);
        if value.ty.is_slice() && ty.is_numeric() {
            return self.each_as(value, ty);
        }
        if !self.is_dry
            && let Some(typed) = Checker::new(self.scope()).cast(&value.ty, ty)?
        {
            return compute::run(&typed, &[&value], self.scope());
        }
        self.check_single_base(&value, ty)?;
        let is_same_size = value.ty.size() == ty.size();
        match (ty.kind(), value.ty.kind()) {
            (Kind::Vector { .. }, Kind::Integer { .. })
            | (Kind::Integer { .. }, Kind::Vector { .. })
                if is_same_size && !value.ty.is_slice() =>
            {
                Ok(value.fetched(self.scope())?.at(Place::Nowhere).part(0, ty.clone()))
            }
            (_, Kind::Opaque(_)) if value.address().is_some() => Ok(value.part(0, ty.clone())),
            (Kind::Record(_), _) => match value.as_base(ty, self.scope()) {
                Some(same) if same.ty.is_same_as(&value.ty) => Ok(same),
                // A copy of the base, which is no longer part of the whole object.
                Some(base) if !self.is_dry => Ok(base.fetched(self.scope())?.at(Place::Nowhere)),
                Some(base) => Ok(base),
                None if is_same_size || value.address().is_some() => Ok(value.part(0, ty.clone())),
                None => self.convert(value, ty),
            },
            (Kind::Void, _) => Ok(Value::new(ty.clone(), [0])),
            (Kind::Vector { .. } | Kind::Array(_), Kind::Vector { .. })
                if is_same_size && !value.ty.is_slice() =>
            {
                Ok(value.part(0, ty.clone()))
            }
            (Kind::Array(_), _) if is_same_size || value.address().is_some() => {
                Ok(value.part(0, ty.clone()))
            }
            (Kind::Integer { .. }, _) if value.ty.is_rust_reference() => {
                Ok(self.number(value)?.to_value(ty))
            }
            _ => self.convert(value, ty),
        }
    }

    /// Fails for a cast of an object, or of a pointer to one, to a base that it has more than once.
    fn check_single_base(&self, value: &Value, ty: &Type) -> Result<()> {
        let scope = self.scope();
        match value.ty.pointee().and(ty.pointee()) {
            Some(base) if base.record().is_some() => {
                value.target(scope).map_or(Ok(()), |it| it.check_single_base(base, scope))
            }
            _ => value.check_single_base(ty, scope),
        }
    }

    /// What assigning `value` to something of type `ty` would store.
    pub fn convert(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let is_plain = ty.is_scalar() && ty.pointee().is_none() || ty.lanes().is_some();
        let value = if is_plain { self.followed(value)? } else { value };
        if let Kind::Array(Array { element, count: Some(count), .. }) = ty.kind()
            && (ty.is_slice() || value.ty.is_slice() && lanes::is_vector(&value))
            && element.is_scalar()
            && !(element.is_character() && matches!(value.ty.kind(), Kind::Array(_)))
        {
            return Ok(self.filling(value, element, *count)?.part(0, ty.clone()));
        }
        if let Kind::Vector { lane, padding: padding @ 1.., .. } = ty.kind()
            && value.ty.size() != ty.size()
        {
            let lanes = self.convert(value, &lane.vector_of(ty.size() - padding))?;
            let mut bytes = lanes.bytes(self.scope())?.to_vec();
            bytes.resize(ty.size() as usize, 0);
            return Ok(Value::new(ty.clone(), bytes));
        }
        let mismatch = || error!("a value of type {} cannot become one of type {ty}", value.ty);
        if let Some(vector) =
            ty.as_vector().filter(|vector| ty.record().is_some() && vector.size() == ty.size())
        {
            return Ok(self.convert(value, &vector)?.part(0, ty.clone()));
        }
        let value = &value.as_vector(self.scope()).unwrap_or(value.clone());
        let (element, count) = match (ty.kind(), ty.lanes()) {
            (Kind::Record(_), _) => return self.convert_to_record(value, ty)?.ok_or_else(mismatch),
            (Kind::Complex(part), _) => {
                let value = self.operand(value.clone())?;
                return Ok(complex::converted(&value, part, self.scope())?.part(0, ty.clone()));
            }
            (Kind::Pointer(target), _)
                if let Some(address) = self.related_object(value, target) =>
            {
                return Ok(Value::integer(ty.clone(), address.0.into()));
            }
            _ if let Some((_, member)) = ty.member_pointer()
                && value.ty.member_pointer().is_none() =>
            {
                let is_null = value.number(self.scope()).is_ok_and(|it| it.is_zero());
                let null = if matches!(member.kind(), Kind::Function(_)) { 0 } else { -1 };
                return is_null.then(|| Value::integer(ty.clone(), null)).ok_or_else(mismatch);
            }
            (_, Some(lanes)) => lanes,
            (Kind::Array(array), _) => (&array.element, array.count.ok_or_else(mismatch)?),
            _ => {
                let operand = self.operand(value.clone())?;
                let scalar = if complex::is_complex(&operand) {
                    complex::parts(&operand).0
                } else {
                    operand
                };
                scalar.bytes(self.scope())?;
                return Ok(scalar.number(self.scope()).map_err(|_| mismatch())?.to_value(ty));
            }
        };
        if !element.is_scalar() || !(1..=crate::value::LARGEST_VALUE).contains(&ty.size()) {
            return Err(mismatch());
        }
        match value.ty.kind() {
            _ if element.is_character() && ty.rules().has(Feature::PaddedStrings) => {
                let mut bytes = text::bytes(value, self.scope())?;
                bytes.resize(ty.size() as usize, b' ');
                Ok(Value::new(ty.clone(), bytes))
            }
            Kind::Vector { .. } if value.ty.is_slice() => {
                Ok(self.filling(value.clone(), element, count)?.part(0, ty.clone()))
            }
            Kind::Vector { .. } if value.ty.size() == ty.size() => {
                value.part(0, ty.clone()).fetched(self.scope())
            }
            Kind::Array(array) => {
                let given = array.count.filter(|&given| given <= count);
                let given = given
                    .ok_or_else(|| error!("there are more values than the {count} that fit"))?;
                let item =
                    |at: i64| value.part(at.wrapping_mul(array.stride), array.element.clone());
                let start = lanes::join(element, (0..given as i64).map(item), self.scope())?;
                let mut bytes = start.bytes(self.scope())?.to_vec();
                // As in C's initialisers, the rest is zero.
                bytes.resize(ty.size() as usize, 0);
                Ok(Value::new(ty.clone(), bytes))
            }
            _ if ty.lanes().is_some() && !lanes::is_vector(value) => {
                let copies = std::iter::repeat_n(self.operand(value.clone())?, count as usize);
                Ok(lanes::join(element, copies, self.scope())?.part(0, ty.clone()))
            }
            _ => Err(mismatch()),
        }
    }

    /// A copy of a record or of its base, or a list of numbers for its members in order.
    fn convert_to_record(&mut self, value: &Value, ty: &Type) -> Result<Option<Value>> {
        let (scope, Kind::Array(list)) = (self.scope(), value.ty.kind()) else {
            let same = value.as_base(ty, self.scope()).filter(|same| same.ty.size() == ty.size());
            return same.map(|same| same.part(0, ty.clone()).fetched(self.scope())).transpose();
        };
        let has_bit_fields = ty.record().is_some_and(|record| {
            record.fields().iter().any(|field| matches!(field.place, FieldPlace::Bits { .. }))
        });
        let Some(leaves) = ty.leaves(64).filter(|leaves| {
            // A string's characters are no pointers and lengths.
            let fits = !list.element.is_character() || leaves.iter().all(|it| it.1.size() == 1);
            list.count == Some(leaves.len() as u64) && fits && !has_bit_fields && ty.size() <= 4096
        }) else {
            return Ok(None);
        };
        let mut bytes = vec![0; ty.size() as usize];
        for (index, (offset, leaf)) in (0..).zip(leaves) {
            let member =
                value.element(list, index, scope)?.number(scope)?.to_value(&leaf).bytes(scope)?;
            bytes
                .iter_mut()
                .skip(offset as usize)
                .zip(member.iter())
                .for_each(|(to, from)| *to = *from);
        }
        Ok(Some(Value::new(ty.clone(), bytes)))
    }

    /// The address that a C++ pointer gets by a cast to `class`, up or down its hierarchy.
    fn related_object(&self, pointer: &Value, class: &Type) -> Option<Address> {
        let scope = self.scope();
        pointer
            .ty
            .pointee()?
            .record()
            .and(class.record())
            .filter(|_| class.rules().has(Feature::Classes))?;
        let object =
            pointer.target(scope).ok().filter(|object| object.address() != Some(Address(0)))?;
        let downwards = || {
            let start = object.address()?;
            let base =
                Value::in_memory(scope.completed(class), start).as_base(&object.ty, scope)?;
            Some(start - (base.address()? - start))
        };
        let in_whole = || object.dynamic_object(scope)?.as_base(class, scope);
        object.as_base(class, scope).or_else(in_whole).map_or_else(downwards, |base| base.address())
    }

    /// A string literal as a pointer to a copy on the program's heap, as in gdb.
    fn allocated(&mut self, literal: &Value) -> Result<Value> {
        let malloc = self
            .scope()
            .global("::malloc")
            .ok_or_else(|| error!("a string needs the program's malloc, and it has none"))??;
        let (pointer, size) =
            (Type::void().pointer_to(), Value::integer(Type::long(), literal.ty.size().into()));
        let address = Address(
            self.call_at(&malloc, vec![size], Some(&pointer))?.number(self.scope())?.integer()
                as u64,
        );
        if !self.is_dry {
            self.write(&Place::Memory(address), &literal.bytes(self.scope())?)?;
        }
        Ok(Value::pointer(&Type::character(), address))
    }

    /// `target = text`, for a target that no expression need name.
    pub fn assign_text(&mut self, target: Value, text: &str) -> Result<Value> {
        let (target, value) = (Expression::of_value("", target), self.parse(text)?);
        let stored = self.assignment(None, &target.root, &value.root, false);
        stored.map_err(|error| in_text(error, &value))
    }

    /// `target = value`, or a compound assignment such as `target += value`.
    pub(in crate::expr) fn assignment(
        &mut self,
        operator: Option<Binary>,
        target: &Node,
        value: &Node,
        yields_old: bool,
    ) -> Result<Value> {
        let target = self.object(target)?;
        // Fortran assigns to what a pointer points to, and Rust points a reference elsewhere.
        let is_followed = operator.is_some() || target.ty.rules().has(Feature::TransparentPointers);
        let target = if is_followed { self.followed(target)? } else { target };
        let (old, new) = match operator {
            Some(operator) => {
                let old = self.operand(target.clone())?;
                let change = match operator.is_shift() {
                    true => self.object(value)?,
                    false => self.object_beside(&old, value)?,
                };
                let change = self.followed(change).and_then(|it| self.operand(it))?;
                (Some(old.clone()), self.combine(operator, &old, &change)?)
            }
            // A convenience variable takes any type, and a pointer takes an address.
            None if matches!(target.place, Place::Convenience { .. })
                || !target.ty.is_scalar()
                || target.ty.pointee().is_some() =>
            {
                (None, self.object(value)?)
            }
            None => (None, self.object_beside(&target, value)?),
        };
        let stored = self.assign(&target, new)?;
        Ok(old.filter(|_| yields_old).map_or(stored, |old| old.at(Place::Nowhere)))
    }

    /// Stores `value` in `target`, and returns what was stored.
    pub(in crate::expr) fn assign(&mut self, target: &Value, value: Value) -> Result<Value> {
        if let Place::Convenience { name, offset: None } = &target.place {
            let value = if matches!(value.ty.kind(), Kind::Function(_)) {
                self.operand(value)?
            } else {
                value.as_vector(self.scope()).unwrap_or(value).fetched(self.scope())?
            };
            if !self.is_dry {
                self.host.set_convenience(name, value.clone());
            }
            return Ok(value);
        }
        if let Some((absence, _)) = target.absence().filter(|_| !self.is_dry) {
            bail!("the value is {absence}, so it cannot be changed");
        }
        if !target.ty.is_contiguous() {
            bail!("an array section with gaps cannot be assigned as a whole");
        }
        let is_literal = matches!(value.ty.kind(), Kind::Array(_))
            && matches!(value.place, Place::Nowhere)
            && value.absence().is_none();
        let value = if is_literal && target.ty.pointee().is_some() {
            self.allocated(&value)?
        } else if is_literal && target.ty.short_name() == Some("&str") {
            let length = text::bytes(&value, self.scope())?.len() as u64;
            let start = self.allocated(&value)?.bytes(self.scope())?;
            Value::new(target.ty.clone(), [&*start, &length.to_le_bytes()].concat())
        } else {
            value
        };
        let vector = target.as_vector(self.scope());
        let target = vector.as_ref().unwrap_or(target);
        let is_copy = value.ty.record().is_some() && target.ty.rules().has(Feature::Classes);
        let stored = self.convert(value, &target.ty)?;
        if self.is_dry {
            return Ok(stored);
        }
        if is_copy && target.ty.is_spoilt_by_copying() {
            bail!(
                Unsupported,
                "a {} can be copied only by its operator=; set its members instead",
                target.ty
            );
        }
        let Place::Bits { whole, first, count } = &target.place else {
            self.write(&target.place, &stored.bytes(self.scope())?)?;
            return Ok(stored.at(target.place.clone()).with_settled_lanes());
        };
        let new = stored.number(self.scope())?.integer();
        let mut bytes = whole.bytes(self.scope())?.to_vec();
        for (bit, at) in (*first..first + count).enumerate() {
            let byte = bytes
                .get_mut(at as usize / 8)
                .ok_or_else(|| error!("the bit-field lies outside its object"))?;
            *byte =
                *byte & !(1 << (at % 8)) | ((new.unbounded_shr(bit as u32) & 1) as u8) << (at % 8);
        }
        self.write(&whole.place, &bytes)?;
        Value::new(whole.ty.clone(), bytes).bit_field(
            *first,
            *count,
            target.ty.clone(),
            self.scope(),
        )
    }

    fn write(&mut self, place: &Place, bytes: &[u8]) -> Result<()> {
        match place {
            Place::Memory(address) => self.host.write_memory(self.process, *address, bytes)?,
            Place::Register { register, offset } => {
                let frame = self.frame.as_ref().ok_or(Error::NotRunning)?;
                self.host.write_register(frame, *register, *offset, bytes)?;
            }
            Place::Convenience { name, offset } => {
                let old = self.host.values().dollar(name, self.scope())?;
                let mut whole = old.bytes(self.scope())?.to_vec();
                let part = whole
                    .get_mut(offset.unwrap_or(0)..)
                    .and_then(|rest| rest.get_mut(..bytes.len()));
                part.ok_or_else(|| error!("that lies outside ${name}"))?.copy_from_slice(bytes);
                self.host.set_convenience(name, Value::new(old.ty, whole));
            }
            Place::Pieces(pieces)
                if pieces
                    .iter()
                    .all(|piece| matches!(piece.1, Place::Memory(_) | Place::Register { .. })) =>
            {
                for (range, place) in pieces.iter() {
                    self.write(
                        place,
                        bytes.get(range.start as usize..range.end as usize).unwrap_or_default(),
                    )?;
                }
            }
            _ => bail!("the left side is a computed value, so it cannot be changed"),
        }
        self.reload_frame();
        Ok(())
    }
}
