//! A value as a tree that the user unfolds, with an expression for each of its parts.

use std::ops::Range;
use std::rc::Rc;

use lanedb_arch::lane::LaneType;
use rustc_hash::FxHashMap;

use super::variables;
use crate::debuggee::Frame;
use crate::lang::Feature;
use crate::types::{Array, Kind, Type};
use crate::value::{ChildLabel, Content, Scope, Value, without_arguments};
use crate::{Debugger, Result};

/// A longer array unfolds into at most this many stretches, so that any element is a few keys away.
const MOST_ELEMENTS: u64 = 100;

/// A variable, the result of an expression, or a part of one.
#[derive(Clone)]
pub struct ValueNode {
    pub name: String,
    /// How a command would name it. Empty if it cannot.
    pub expression: String,
    pub value: Result<Value>,
    /// For a stretch of an array or a base class, the expression for the whole.
    whole: Option<String>,
    /// For a base class, its name and the object that it is part of.
    base_of: Option<(String, Value)>,
}

impl ValueNode {
    pub fn root(expression: &str, value: Result<Value>) -> Self {
        Self {
            name: expression.into(),
            expression: expression.into(),
            value,
            whole: None,
            base_of: None,
        }
    }

    /// The parameters, and then the variables from the innermost block outwards. A name means the
    /// innermost, so the others that have it are numbered.
    pub fn of_frame(debugger: &Debugger, frame: &Frame) -> Vec<Self> {
        let [parameters, locals] = [true, false].map(|it| variables(debugger, frame, it));
        let mut seen = FxHashMap::default();
        let mut node = |(name, value): (Rc<str>, _)| match *seen
            .entry(name.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => Self::root(&name, value),
            count => Self::nameless(format!("{name} #{count}"), value),
        };
        let locals: Vec<_> = locals.into_iter().map(&mut node).collect();
        parameters.into_iter().map(node).chain(locals).collect()
    }

    /// One that no expression names, such as a variable that another hides.
    pub fn nameless(name: String, value: Result<Value>) -> Self {
        Self::root("", value).named(name)
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// The value to show. For a C++ reference, the address would only take the room.
    pub fn shown(&self, scope: Scope) -> Result<Value> {
        self.value.as_ref().map(|value| referent(value, scope)).map_err(Clone::clone)
    }

    /// For a vector.
    pub fn lane_type(&self, scope: Scope) -> Option<LaneType> {
        self.value.as_ref().ok()?.as_vector(scope)?.ty.lanes()?.0.as_lane()
    }

    /// The number of children of a vector, an array or a collection.
    pub fn length(&self, scope: Scope) -> Option<u64> {
        let value = self.shown(scope).ok()?;
        if let Some(vector) = value.as_vector(scope) {
            return Some(vector.ty.lanes()?.1);
        }
        match self.elements(scope) {
            // The children of a matrix are its rows.
            Some((_, array)) => array.count,
            None => value.container(scope, 0)?.length(),
        }
    }

    /// The children at these positions. In an array, those before them cost nothing.
    pub fn children(&self, scope: Scope, positions: Range<u64>) -> Vec<Self> {
        let (value, skipped, limit) = match self.elements(scope) {
            Some((whole, array)) => {
                let end = positions.end.min(array.count.unwrap_or(0));
                (Ok(stretch(&whole, &array, positions.start.min(end)..end)), 0, u64::MAX)
            }
            None if self.length(scope).is_some() => {
                (self.shown(scope), positions.start, positions.end)
            }
            None => (self.value.clone(), positions.start, positions.end),
        };
        let children = value.map(|value| value.children(scope, limit)).unwrap_or_default();
        let count = positions.end.saturating_sub(positions.start);
        let wanted = children.into_iter().skip(skipped as usize).take(count as usize);
        let container =
            self.object(scope).and_then(|it| it.container(scope, 0)).map(|it| it.content);
        wanted.map(|(label, value)| self.child(label, value, container.as_ref(), scope)).collect()
    }

    /// The parts of a long array, or of a container that keeps one.
    pub fn stretches(&self, scope: Scope) -> Option<Vec<Self>> {
        let (whole, array) = self.elements(scope)?;
        let count = array.count.filter(|&count| count > MOST_ELEMENTS)?;
        let length = MOST_ELEMENTS.pow((count - 1).ilog(MOST_ELEMENTS));
        let node = |start: u64| {
            let positions = start..count.min(start.saturating_add(length));
            let first = array.first_index.wrapping_add(start as i64);
            let last = i128::from(first) + i128::from(positions.end - start) - 1;
            // Only in Fortran does a slice include its end.
            let bound = last + i128::from(!scope.rules().has(Feature::Triplets));
            Self {
                name: format!("[{first}…{last}]"),
                expression: match self.stem() {
                    none if none.is_empty() => none,
                    whole => format!("{whole}[{first}:{bound}]"),
                },
                value: Ok(stretch(&whole, &array, positions)),
                whole: Some(self.stem()),
                base_of: None,
            }
        };
        Some((0..count).step_by(length as usize).map(node).collect())
    }

    /// The array that it is, or that it keeps as a container.
    fn elements(&self, scope: Scope) -> Option<(Value, Array)> {
        let value = self.shown(scope).ok().filter(|value| value.as_vector(scope).is_none())?;
        let whole = match value.container(scope, 0).map(|container| container.content) {
            Some(Content::Elements(array) | Content::Text(array)) => array,
            _ => value,
        };
        let Kind::Array(array) = whole.ty.kind() else { return None };
        Some((whole.clone(), array.clone()))
    }

    /// What a member's name or an index follows.
    fn stem(&self) -> String {
        let own = self.whole.as_ref().unwrap_or(&self.expression);
        let is_simple = own.chars().all(|it| it.is_alphanumeric() || "_$.:[]".contains(it));
        if is_simple { own.clone() } else { format!("({own})") }
    }

    /// `container` is what this node is, if it is one.
    fn child(
        &self,
        label: ChildLabel,
        value: Result<Value>,
        container: Option<&Content>,
        scope: Scope,
    ) -> Self {
        let (whole, name) = (self.stem(), label.to_string());
        let expression = match (&label, container) {
            _ if whole.is_empty() => whole,
            // Their members are named as the object's own.
            (ChildLabel::Base(base), _) => {
                let object = self.base_of.clone().map(|it| it.1).or_else(|| self.object(scope));
                let base_of = object.map(|object| (base.clone(), object));
                return Self { whole: Some(whole), base_of, ..Self::nameless(name, value) };
            }
            (ChildLabel::Subscript(key), Some(Content::Entries { .. })) => {
                let is_unique = self.object(scope).is_some_and(|it| !is_multimap(&it.ty));
                key_expression(key)
                    .filter(|_| is_unique)
                    .map_or(String::new(), |key| format!("{whole}[{key}]"))
            }
            (ChildLabel::Subscript(_), _) => {
                let lanes = self.lane_type(scope).map(|it| format!(".{it}")).unwrap_or_default();
                format!("{whole}{lanes}{label}")
            }
            (ChildLabel::Pointee, _) | (_, Some(Content::Optional(_))) => format!("*{whole}"),
            (ChildLabel::Member(member), _) if member.is_empty() => whole,
            (ChildLabel::Member(member), _) => {
                let is_hidden = |(_, object): &&(String, Value)| {
                    let meant = object.member(member, scope).and_then(Result::ok);
                    meant.map(|it| it.address()) != value.as_ref().ok().map(Value::address)
                };
                let base = self.base_of.as_ref().filter(is_hidden).map(|it| format!("{}::", it.0));
                format!("{whole}.{}{member}", base.unwrap_or_default())
            }
        };
        Self::root(&expression, value).named(name)
    }

    /// The object whose members are its children.
    fn object(&self, scope: Scope) -> Option<Value> {
        let value = self.shown(scope).ok()?;
        Some(value.ty.pointee().and_then(|_| value.target(scope).ok()).unwrap_or(value))
    }
}

fn is_multimap(ty: &Type) -> bool {
    ty.record()
        .and_then(|it| it.die().name())
        .is_some_and(|name| without_arguments(name).ends_with("multimap"))
}

/// A map's key as it is typed, given how it prints. `None` if no expression is sure to equal it.
fn key_expression(text: &str) -> Option<&str> {
    let first_word = text.split(' ').next().filter(|it| !it.starts_with("0x"))?;
    let is_plain = first_word.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it));
    let is_string = text.starts_with('"') && text.ends_with('"');
    is_string.then_some(text).or(is_plain.then_some(first_word))
}

/// The elements of `whole` at `positions`, as an array that keeps their indices.
fn stretch(whole: &Value, array: &Array, positions: Range<u64>) -> Value {
    let (start, count) = (positions.start as i64, Some(positions.end - positions.start));
    let first_index = array.first_index.wrapping_add(start);
    let ty = Type::array(Array { count, first_index, ..array.clone() });
    whole.part(array.stride.wrapping_mul(start), ty)
}

/// What a C++ reference stands for. Any other value as it is.
pub(super) fn referent(value: &Value, scope: Scope) -> Value {
    let target = matches!(value.ty.kind(), Kind::Reference(_)).then(|| value.target(scope).ok());
    target.flatten().unwrap_or_else(|| value.clone())
}
