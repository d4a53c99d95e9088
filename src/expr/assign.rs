//! Conversions between types, and writing values back to the program.

use super::{Evaluator, lanes};
use crate::error::{bail, error};
use crate::types::{Kind, Type};
use crate::value::{Place, Value};
use crate::{Error, Result};

impl Evaluator<'_> {
    /// C's cast. Between vectors it keeps the bits.
    pub(super) fn cast(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let is_same_size = value.ty.size() == ty.size();
        match (ty.kind(), value.ty.kind()) {
            (Kind::Void, _) => Ok(Value::new(Type::void(), [0])),
            (Kind::Vector { .. } | Kind::Array(_), Kind::Vector { .. }) if is_same_size => {
                Ok(value.part(0, ty.clone()))
            }
            (Kind::Array(_), _) if is_same_size || value.address().is_some() => {
                Ok(value.part(0, ty.clone()))
            }
            _ => self.convert(value, ty),
        }
    }

    /// What assigning `value` to something of type `ty` would store.
    pub(super) fn convert(&mut self, value: Value, ty: &Type) -> Result<Value> {
        let mismatch = || error!("a value of type {} cannot become one of type {ty}", value.ty);
        let (element, count) = match (ty.kind(), ty.lanes()) {
            (_, Some(lanes)) => lanes,
            (Kind::Array(array), _) => (&array.element, array.count.ok_or_else(mismatch)?),
            _ => {
                return Ok(self
                    .operand(value.clone())?
                    .number(self.scope())
                    .map_err(|_| mismatch())?
                    .to_value(ty));
            }
        };
        if ty.size() > crate::value::LARGEST_VALUE {
            return Err(mismatch());
        }
        let values = match value.ty.kind() {
            Kind::Vector { .. } if value.ty.size() == ty.size() => {
                return value.part(0, ty.clone()).fetched(self.scope());
            }
            Kind::Array(array) => {
                let given = array.count.filter(|&given| given <= count);
                let given = given
                    .ok_or_else(|| error!("there are more values than the {count} that fit"))?;
                let item = |index: u64| match index < given {
                    true => value.part(index as i64 * array.stride, array.element.clone()),
                    // As in C's initialisers, the rest is zero.
                    false => Value::integer(Type::int(), 0),
                };
                (0..count).map(item).collect()
            }
            _ if ty.lanes().is_some() && !lanes::is_vector(&value) => {
                vec![self.operand(value)?; count as usize]
            }
            _ => return Err(mismatch()),
        };
        Ok(lanes::join(element, &values, self.scope())?.part(0, ty.clone()))
    }

    /// Stores `value` in `target`, and returns what was stored.
    pub(super) fn assign(&mut self, target: &Value, value: Value) -> Result<Value> {
        if let Place::Convenience { name, offset: None } = &target.place {
            let value = if matches!(value.ty.kind(), Kind::Function) {
                self.operand(value)?
            } else {
                value.fetched(self.scope())?
            };
            if !self.is_dry {
                self.session.values.set(name, value.clone());
            }
            return Ok(value);
        }
        let stored = self.convert(value, &target.ty)?;
        if self.is_dry {
            return Ok(stored);
        }
        let Place::Bits { whole, first, count } = &target.place else {
            self.write(target, &stored.bytes(self.scope())?)?;
            return Ok(stored.at(target.place.clone()));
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
        self.write(whole, &bytes)?;
        Value::new(whole.ty.clone(), bytes).bit_field(
            *first,
            *count,
            target.ty.clone(),
            self.scope(),
        )
    }

    fn write(&mut self, target: &Value, bytes: &[u8]) -> Result<()> {
        match &target.place {
            Place::Memory(address) => {
                self.session.debuggee.control()?.write_memory(self.process, *address, bytes)?
            }
            Place::Register { register, offset } => {
                let frame = self.frame.as_ref().ok_or(Error::NotRunning)?;
                self.session.debuggee.write_register(frame, *register, *offset, bytes)?;
            }
            Place::Convenience { name, offset } => {
                let old = self.session.values.dollar(name, self.scope())?;
                let mut whole = old.bytes(self.scope())?.to_vec();
                let part = whole
                    .get_mut(offset.unwrap_or(0)..)
                    .and_then(|rest| rest.get_mut(..bytes.len()));
                part.ok_or_else(|| error!("that lies outside ${name}"))?.copy_from_slice(bytes);
                self.session.values.set(name, Value::new(old.ty, whole));
            }
            Place::Nowhere | Place::Bits { .. } => match target.absence() {
                Some((absence, _)) => bail!("the value is {absence}, so it cannot be changed"),
                None => bail!("the left side is a computed value, so it cannot be changed"),
            },
        }
        // The frame holds copies of registers.
        let place = self.frame.as_ref().map(|frame| (frame.thread, frame.level));
        self.frame =
            place.and_then(|(thread, level)| self.session.debuggee.frame(thread, level).ok());
        Ok(())
    }
}
