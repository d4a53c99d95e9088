//! A watched value as it is at one moment, and what can change it.

use std::ops::Range;
use std::rc::Rc;

use super::watch::WatchKind;
use crate::error::bail;
use crate::expr::{Evaluator, Expression};
use crate::target::{HardwareWatch, Inputs, covering_slots};
use crate::types::Type;
use crate::value::{Elements, Format, Renderer, Scope, Value};
use crate::{Address, Error, ErrorKind, Result};

const LARGEST_CONTENTS: u64 = 256 << 20;

/// What is looked at, and how.
#[derive(Clone)]
pub struct Subject {
    pub expression: Expression,
    pub kind: WatchKind,
    pub is_by_location: bool,
}

#[derive(Clone, Default)]
pub struct Sample {
    /// `None` if they could not be read, and for an array that has `contents`.
    bytes: Option<Rc<[u8]>>,
    contents: Option<Contents>,
    /// What its containers hold, unless that is `contents`.
    held: Rc<[u8]>,
    pub text: String,
    /// The value's own memory.
    pub memory: Option<Range<Address>>,
    /// The debug registers that notice its change, if they can.
    pub slots: Option<Vec<HardwareWatch>>,
    pub inputs: Option<Inputs>,
}

/// The numbers in an array or a container.
#[derive(Clone)]
struct Contents {
    elements: Elements,
    /// In the order of memory, without gaps.
    bytes: Rc<Vec<u8>>,
}

/// `None` for a value that is no array or container of numbers.
fn elements_of(value: &Value, subject: &Subject, scope: Scope) -> Option<Elements> {
    let is_container = || subject.covers_elements() && value.container(scope, 0).is_some();
    let is_array = value.ty.as_array().is_some() && value.ty.is_contiguous();
    let elements = (is_array || is_container()).then(|| Elements::of(value, scope).ok())??;
    // An array of containers has more to it than their numbers.
    (!is_array || size_of_contents(&elements) == value.ty.size()).then_some(elements)
}

fn size_of_contents(elements: &Elements) -> u64 {
    elements.count().saturating_mul(elements.element.size as u64)
}

impl Contents {
    fn read(elements: Elements, scope: Scope) -> Option<Self> {
        // That is mostly a container which is not constructed yet.
        (size_of_contents(&elements) <= LARGEST_CONTENTS).then_some(())?;
        let (whole, mut bytes) = (Vec::from_iter(elements.counts().map(|end| 0..end)), Vec::new());
        elements.read(&whole, &elements.memory_order(), scope, &mut bytes).ok()?;
        Some(Self { elements, bytes: bytes.into() })
    }

    /// The first element that differs, as it is in each.
    fn first_change(&self, new: &Self, renderer: &mut Renderer) -> Option<[String; 2]> {
        let (elements, size) = (&self.elements, self.elements.element.size.max(1));
        elements.counts().eq(new.elements.counts()).then_some(())?;
        let mut pairs = self.bytes.chunks(size).zip(new.bytes.chunks(size)).enumerate();
        let (number, pair) = pairs.find(|(_, (old, new))| old != new)?;
        let (mut position, mut rest) = (vec![0; elements.axes.len()], number as u64);
        for axis in elements.memory_order().into_iter().rev() {
            let count = elements.axes[axis].count;
            (position[axis], rest) = (rest % count, rest / count);
        }
        Some([pair.0, pair.1].map(|bytes| {
            let text = renderer.text(&Value::new(elements.element.ty.clone(), bytes));
            format!("{{... {} = {text} ...}}", elements.subscript(&position))
        }))
    }
}

impl Subject {
    fn covers_elements(&self) -> bool {
        !self.is_by_location && self.kind == WatchKind::Write
    }

    /// Fails if no change of `value` could be noticed.
    pub fn check_size(&self, value: &Value, scope: Scope) -> Result<()> {
        let (size, limit) = match elements_of(value, self, scope) {
            Some(elements) => (size_of_contents(&elements), LARGEST_CONTENTS),
            None if self.covers_elements()
                && let Err(cause) = value.held_bytes(scope)
                && cause.kind() == ErrorKind::Unsupported =>
            {
                bail!(Unsupported, "{cause}; watch a part of it, or its own bytes with `watch -l`")
            }
            None => (value.ty.size(), crate::value::LARGEST_VALUE),
        };
        if size > limit {
            bail!("{size} bytes are past the limit of {} MiB; watch a part of it", limit >> 20);
        }
        Ok(())
    }

    /// `last` spares it the rendering of a value that has not changed.
    pub fn sample(
        &self,
        evaluator: &mut Evaluator,
        format: Format,
        last: &Sample,
    ) -> Result<Sample> {
        evaluator.scope().debuggee.start_noting_reads();
        let value = evaluator.evaluate(&self.expression).and_then(|value| {
            // A bit-field holds the bits that it was read with.
            let again = self.is_by_location.then(|| value.read_again(evaluator.scope())).flatten();
            again.unwrap_or(Ok(value))
        });
        let scope = evaluator.scope();
        let way_there = scope.debuggee.take_reads();
        let (value, failure) = match value {
            Ok(value) => (value, None),
            Err(error @ Error::Memory(_)) => (Value::new(Type::void(), [0]), Some(error)),
            Err(error) => return Err(error),
        };

        scope.debuggee.start_noting_reads();
        let contents = elements_of(&value, self, scope).and_then(|it| Contents::read(it, scope));
        let has_own_bytes = contents.is_none() || value.ty.as_array().is_none();
        let bytes = (has_own_bytes && failure.is_none()).then(|| value.bytes(scope).ok()).flatten();
        let may_hold = self.covers_elements() && contents.is_none();
        let held = may_hold.then(|| value.held_bytes(scope).ok()).flatten().unwrap_or_default();
        let own = scope.debuggee.take_reads();

        let memory = value.address().map(|address| address..address + value.ty.span());
        let mut sample = Sample { bytes, contents, held: held.into(), memory, ..Sample::default() };
        sample.text = match failure {
            Some(error) => format!("<{error}>"),
            None if sample.is_read() && !sample.differs_from(last) => last.text.clone(),
            None => Renderer::new(scope, format).text(&value),
        };

        let room = scope.debuggee.target().description().watch_slots;
        let inputs = evaluator.register_inputs(&value).filter(|_| !way_there.has_moving_variable);
        if let Some(inputs) = inputs {
            let ranges = way_there.memory.iter().map(|range| (range, false));
            let ranges =
                ranges.chain(own.memory.iter().map(|it| (it, self.kind != WatchKind::Write)));
            let slots =
                ranges.flat_map(|(range, reads_too)| covering_slots(range.clone(), reads_too));
            sample.slots = Some(Vec::from_iter(slots.take(room + 1)))
                .filter(|slots| slots.len() <= room && inputs.registers.is_empty());
            sample.inputs =
                Some(Inputs { memory: [way_there.memory, own.memory].concat(), ..inputs });
        }
        Ok(sample)
    }
}

impl Sample {
    pub fn is_read(&self) -> bool {
        self.bytes.is_some() || self.contents.is_some()
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        let contents = |sample: &Self| sample.contents.as_ref().map(|it| it.bytes.clone());
        self.bytes != other.bytes || self.held != other.held || contents(self) != contents(other)
    }

    /// The old and the new text. Where those are cut off before the change, they show its first element.
    pub fn change_to(&self, new: &Self, renderer: &mut Renderer) -> [String; 2] {
        let hidden = self.contents.as_ref().zip(new.contents.as_ref());
        let hidden = hidden.filter(|_| self.text == new.text);
        hidden
            .and_then(|(old, new)| old.first_change(new, renderer))
            .unwrap_or_else(|| [self.text.clone(), new.text.clone()])
    }
}
