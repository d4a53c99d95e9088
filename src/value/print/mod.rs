//! Values as text, in the shape that gdb gives them.

pub(super) mod children;
pub(super) mod format;
mod member_pointers;
mod records;
pub(super) mod scalar;
pub(super) mod strings;

use lanedb_arch::lane::{LaneKind, LaneType};

use self::format::DEEPEST_NESTING;

use super::number::unsigned;
use super::{Format, FrameArguments, Number, Scope, Value};
use crate::error::error;
use crate::lang::{Feature, Rules};
use crate::types::{Array, IntegerStyle, Kind, Type};
use crate::{Address, Result};

/// A vector with more was computed from an array, and is cut short like one.
const MOST_LANES: u64 = 512;

/// Writes one value.
pub struct Renderer<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) format: Format,
    /// Elements that may still be shown, in the whole value.
    pub(super) budget: u64,
    depth: u64,
    /// How many more nested values are shown: pointers can make a small value endless.
    fuel: u64,
}

impl<'a> Renderer<'a> {
    pub fn new(scope: Scope<'a>, format: Format) -> Self {
        Self {
            scope,
            format,
            budget: format.elements,
            depth: 0,
            fuel: format.elements.saturating_mul(50),
        }
    }

    /// The value as `print` shows it: with its type in front where the text alone does not say.
    pub fn standalone(mut self, value: &Value) -> Result<String> {
        let vector = value.as_vector(self.scope).filter(|_| !self.format.is_raw);
        let value = &vector.or_else(|| self.true_object(value)).unwrap_or(value.clone());
        let text = self.try_text(value)?;
        let is_plain = self.format.letter.is_none() && value.absence().is_none();
        let shows_text = |target: &Type| {
            target.is_character() || target.is_padded_string() && value.ty.is_followed_implicitly()
        };
        Ok(match value.ty.kind() {
            Kind::Pointer(target)
                if is_plain && !shows_text(target) && !value.ty.is_rust_reference() =>
            {
                let object =
                    target.record().and_then(|_| self.true_object(&value.target(self.scope).ok()?));
                match object.and_then(|object| Some((object.ty.pointer_to(), object.address()?))) {
                    Some((ty, address)) => format!("({ty}) {}", self.address(address)),
                    None => format!("({}) {text}", value.ty),
                }
            }
            Kind::Reference(_) if is_plain => format!("({}) {text}", value.ty),
            Kind::Vector { lane, is_inferred: true, .. } if is_plain => format!("({lane}) {text}"),
            _ => text,
        })
    }

    /// The value as an argument in a backtrace, where as a rule only scalars are spelled out.
    pub fn brief(&mut self, value: &Value) -> String {
        match value.ty.kind() {
            _ if self.format.arguments == FrameArguments::None => "...".into(),
            _ if self.format.arguments == FrameArguments::All => self.text(value),
            _ if matches!(value.absence(), Some((_, true))) => self.text(value),
            Kind::Reference(target) if !target.is_scalar() => "...".into(),
            Kind::Pointer(_) if value.ty.is_rust_reference() => {
                self.text(&value.part(0, Type::void().pointer_to()))
            }
            _ if value.ty.is_scalar() => self.text(value),
            _ => "...".into(),
        }
    }

    /// The value as part of another, or of a list: what cannot be read says so in its place.
    pub fn text(&mut self, value: &Value) -> String {
        self.try_text(value).unwrap_or_else(|error| format!("<{error}>"))
    }

    fn true_object(&self, value: &Value) -> Option<Value> {
        self.format.shows_true_class.then(|| value.dynamic_object(self.scope))?
    }

    pub(super) fn try_text(&mut self, value: &Value) -> Result<String> {
        if let Some((absence, true)) = value.absence() {
            return Ok(format!("<{absence}>"));
        }
        if let Some(vector) = value
            .as_vector(self.scope)
            .filter(|_| !self.format.is_raw || value.ty.lanes().is_some())
        {
            let vector = vector.fetched(self.scope)?;
            if self.format.letter == Some('s')
                && vector.ty.lanes().is_some_and(|it| it.0.size() == 1)
            {
                return Ok(scalar::quote(&vector.bytes(self.scope)?, '"'));
            }
            if let Some((lane, count)) = vector.ty.lanes().filter(|lanes| lanes.1 > MOST_LANES) {
                return self.try_text(&vector.part(0, lane.array_of(count)));
            }
            let lanes: Vec<_> =
                (0..).map_while(|i| vector.lane(i)).map(|lane| self.lane(&lane)).collect();
            return Ok(format!("{{{}}}", lanes.join(", ")));
        }
        if let Some(mask) = value.as_mask().filter(|_| !self.format.is_raw) {
            return self.try_text(&mask);
        }
        match value.ty.kind() {
            Kind::Void => Ok(value.ty.rules().void_text().into()),
            Kind::Array(array) => self.nested(|renderer| renderer.array(value, array)),
            Kind::Record(record) => self.nested(|renderer| renderer.record(value, record)),
            // An allocatable string is described as a pointer to one.
            Kind::Pointer(target)
                if target.is_padded_string()
                    && value.ty.is_followed_implicitly()
                    && !value.number(self.scope)?.is_zero() =>
            {
                self.nested(|renderer| renderer.try_text(&value.target(renderer.scope)?))
            }
            Kind::Reference(_) => {
                let declared = value.target(self.scope)?;
                let target = self.true_object(&declared).unwrap_or(declared.clone());
                Ok(format!(
                    "@{}: {}",
                    declared.address().unwrap_or_default(),
                    self.nested(|renderer| Ok(renderer.text(&target)))?
                ))
            }
            Kind::Pointer(_) if value.ty.is_rust_reference() && self.format.letter.is_none() => {
                let target = value.target(self.scope)?;
                let text = self.nested(|renderer| Ok(renderer.text(&target)))?;
                Ok(if value.ty.short_name().is_some_and(|name| name.starts_with('&')) {
                    format!("&{text}")
                } else {
                    format!("Box({text})")
                })
            }
            Kind::Complex(part) => {
                let [real, imaginary] = [0, part.size()]
                    .map(|offset| self.text(&value.part(offset as i64, part.clone())));
                Ok(
                    if [value.ty.rules(), self.scope.rules()]
                        .iter()
                        .any(|it| it.has(Feature::ComplexPairs))
                    {
                        format!("({real},{imaginary})")
                    } else {
                        format!("{real} + {imaginary}i")
                    },
                )
            }
            Kind::SignalInfo => {
                let is_fault = value.part(8, Type::int()).number(self.scope)?.integer() > 0;
                let names = [
                    "si_signo",
                    "si_errno",
                    "si_code",
                    if is_fault { "si_addr" } else { "si_pid" },
                ];
                let scope = self.scope;
                let members = names.iter().filter_map(|name| {
                    Some(format!("{name} = {}", self.text(&value.member(name, scope)?.ok()?)))
                });
                Ok(format!("{{{}}}", members.collect::<Vec<_>>().join(", ")))
            }
            Kind::Function(_) => {
                let address = value.address().unwrap_or_default();
                Ok(format!("{{{}}} {}", value.ty, self.address(address)))
            }
            _ => match value.absence() {
                Some((absence, _)) => Ok(format!("<{absence}>")),
                None => Ok(self.scalar(&value.ty, &value.bytes(self.scope)?)),
            },
        }
    }

    pub(super) fn nested(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<String> {
        if self.depth >= self.format.depth.min(DEEPEST_NESTING) || self.fuel == 0 {
            return Ok("{...}".into());
        }
        self.depth += 1;
        self.fuel -= 1;
        let text = write(self);
        self.depth -= 1;
        text
    }

    /// A lane is a number, even if its type is `char`.
    pub fn lane(&mut self, lane: &Value) -> String {
        match lane.ty.as_lane().filter(|_| lane.ty.is_character()) {
            Some(lane_type) => self.text(&lane.part(0, Type::of_lane(lane_type))),
            None => self.text(lane),
        }
    }

    fn scalar(&mut self, ty: &Type, bytes: &[u8]) -> String {
        let bits = unsigned(bytes);
        let decimal = || {
            scalar::integer(if ty.integer_signedness() == Some(true) { 'd' } else { 'u' }, bytes)
        };
        let in_radix = self.format.radix.map(|letter| scalar::integer(letter, bytes));
        let number = || Number::read(ty, bytes).unwrap_or(Number::Unsigned(bits));
        match (self.format.letter, ty.kind()) {
            (Some('a'), _) => self.address(Address(bits as u64)),
            (Some('c'), _) => {
                let byte = number().integer() as u8;
                let code = if ty.integer_signedness() == Some(false) {
                    byte.into()
                } else {
                    i16::from(byte as i8)
                };
                format!("{code} {}", scalar::quote(&[byte], '\''))
            }
            (Some('f' | 's') | None, Kind::Float(format)) => scalar::float(*format, bytes),
            (Some('f'), _) => LaneType::new(LaneKind::Float, bytes.len())
                .map_or_else(decimal, |float| float.format(bits as u64)),
            (Some('t'), _) if self.format.shows_nibbles => nibbles(&scalar::integer('t', bytes)),
            (Some(letter), _) if letter != 's' => scalar::integer(letter, bytes),
            (_, Kind::Enum { enumerators, .. }) => {
                records::enumerator(enumerators, number().integer())
            }
            (_, Kind::Bool) if let Some(text) = self.scope.rules().truth_text(bits) => text.into(),
            _ if let Some((class, member)) = ty.member_pointer() => {
                self.member_pointer(&class, &member, bits)
            }
            (_, Kind::Integer { style: IntegerStyle::Hex, .. }) => scalar::integer('x', bytes),
            (_, Kind::Integer { style: IntegerStyle::Character, .. }) => {
                in_radix.unwrap_or_else(|| {
                    format!("{} {}", decimal(), strings::quote(bytes, bytes.len(), '\''))
                })
            }
            (_, Kind::Integer { style: IntegerStyle::Letter, .. }) => scalar::quote(bytes, '\''),
            (_, Kind::Mask { .. }) => {
                format!(
                    "{bits:#x} ({})",
                    scalar::lane_list((0..64).filter(|lane| bits >> lane & 1 == 1))
                )
            }
            (_, Kind::Flags(register)) => {
                format!("[ {} ]", register.set_flags(bits as u64).unwrap_or_default().join(" "))
            }
            (_, Kind::Pointer(target)) => self.pointer(target, Address(bits as u64)),
            _ => in_radix.unwrap_or_else(decimal),
        }
    }

    /// An address, with the symbol that it lies in.
    pub fn address(&self, address: Address) -> String {
        match self.scope.modules().symbol_at(address) {
            Some(symbol) if symbol.address == address => format!("{address} <{}>", symbol.name()),
            Some(symbol) => format!("{address} <{}+{}>", symbol.name(), address - symbol.address),
            None => address.to_string(),
        }
    }

    fn pointer(&mut self, target: &Type, address: Address) -> String {
        let is_named = self.format.shows_symbols || matches!(target.kind(), Kind::Function(_));
        let place = if is_named { self.address(address) } else { address.to_string() };
        match target.is_character() && address != Address(0) {
            true => format!("{place} {}", self.terminated_string(address, target.size()).0),
            false => place,
        }
    }

    fn array(&mut self, value: &Value, array: &Array) -> Result<String> {
        let Some(count) = array.count else {
            return Ok(self.pointer(
                &array.element,
                value.address().ok_or_else(|| error!("an array of unknown length"))?,
            ));
        };
        let is_text =
            array.element.is_character() && matches!(self.format.letter, None | Some('s'));
        let is_text = is_text && value.absence().is_none() && value.ty.is_contiguous();
        match value.ty.rules() {
            rules if is_text && rules.has(Feature::PaddedStrings) => self.counted_string(value),
            rules if is_text && rules.has(Feature::DecayingArrays) => {
                self.character_array(value, array.element.size(), count)
            }
            rules => self.element_list(value, rules),
        }
    }

    /// An array's elements, in the brackets of a language.
    pub(super) fn element_list(&mut self, value: &Value, rules: &dyn Rules) -> Result<String> {
        let Kind::Array(array) = value.ty.kind() else { return self.try_text(value) };
        let (count, scope) = (array.count.unwrap_or(0), self.scope);
        if count > 0 && value.absence().is_none() && array.element.size() > 0 {
            value.part(0, Type::character()).bytes(scope)?;
        }
        Ok(rules.array_text(array, &self.elements(value, array)))
    }

    /// The elements of `value`, with long runs folded, as far as the budget goes.
    fn elements(&mut self, value: &Value, array: &Array) -> String {
        /// Looking for the end of a run stops here, so that a huge array starts at once.
        const LONGEST_RUN: u64 = 100_000;
        let (count, scope) = (array.count.unwrap_or(0), self.scope);
        let mut parts = Vec::new();
        let mut index = 0;
        while index < count {
            if self.budget == 0 {
                return parts.join(", ") + "...";
            }
            let budget = self.budget;
            let text = value
                .element(array, index as i64, scope)
                .and_then(|element| self.try_text(&element));
            let text = match text {
                // The rest of the array is out of reach too.
                Err(error) if error.kind() == crate::ErrorKind::Unavailable => {
                    parts.push(format!("<{error}>"));
                    break;
                }
                text => text.unwrap_or_else(|error| format!("<{error}>")),
            };
            self.budget = self.budget.min(budget - 1);
            let text = match self.format.shows_indexes {
                true => format!("[{}] = {text}", array.first_index.wrapping_add(index as i64)),
                false => text,
            };
            let may_fold = count - index > self.format.repeats;
            let end = if may_fold { count.min(index + LONGEST_RUN) } else { index + 1 };
            let run = value.run_length(array, index..end, scope);
            if run > self.format.repeats {
                parts.push(format!("{text} <repeats {run} times>"));
                let cost = if run == LONGEST_RUN {
                    self.budget
                } else {
                    self.format.repeats.saturating_sub(1)
                };
                self.budget = self.budget.saturating_sub(cost);
                index += run;
            } else {
                parts.push(text);
                index += 1;
            }
        }
        parts.join(", ")
    }
}

/// Binary digits in groups of four, the first filled up with zeros.
fn nibbles(digits: &str) -> String {
    let whole = format!("{digits:0>0$}", digits.len().next_multiple_of(4));
    let groups: Vec<_> = (0..whole.len()).step_by(4).map(|at| &whole[at..at + 4]).collect();
    groups.join(" ")
}
