//! What containers and matrices hold: those of the standard libraries, of Eigen and ndarray, and
//! those that the user has declared printers for.

mod cpp;
mod eigen;
mod held;
mod libcxx;
mod libstdcxx;
mod mdspan;
mod ndarray;
mod nodes;
mod pattern;
mod registry;
mod rust;
mod strided;

pub use pattern::{TypePattern, without_arguments};
pub use registry::{Printer, Printers};
pub use strided::{Extent, shape_text};

use super::{MOST_ITEMS, Scope, Value};
use crate::types::Type;
use crate::{Address, Result};

/// A library container, shown by its contents and not by its members.
pub struct Container {
    /// What stands before the content, such as "std::vector of length 3".
    pub title: String,
    pub content: Content,
    /// The length of each dimension, outermost first, if the content is elements at fixed distances.
    pub shape: Option<Vec<u64>>,
    /// Methods that give a size and that the program has usually inlined away, with their results.
    pub counts: Vec<(&'static str, u64)>,
}

pub enum Content {
    /// An array of characters.
    Text(Value),
    /// An array, which can be indexed at once whatever its size.
    Elements(Value),
    /// The first of `count` items that must be walked to.
    Items {
        count: u64,
        first: Vec<Value>,
    },
    /// The first of `count` keys with their values.
    Entries {
        count: u64,
        first: Vec<(Value, Value)>,
    },
    /// A smart pointer's plain pointer. Without a title, the element that an iterator points to.
    Pointer(Value),
    Optional(Option<Value>),
}

impl Container {
    fn new(title: impl Into<String>, content: Content) -> Option<Self> {
        Some(Self { title: title.into(), content, shape: None, counts: Vec::new() })
    }

    /// The number of things in it, if it is a collection.
    pub fn length(&self) -> Option<u64> {
        match &self.content {
            _ if let Some(shape) = &self.shape => Some(shape.iter().product()),
            Content::Text(array) | Content::Elements(array) => match array.ty.kind() {
                crate::types::Kind::Array(array) => array.count,
                _ => None,
            },
            Content::Items { count, .. } | Content::Entries { count, .. } => Some(*count),
            Content::Pointer(_) | Content::Optional(_) => None,
        }
    }
}

impl Value {
    /// The value as a container, walked to at most `limit` items. `None` for any other value, and
    /// for a container whose members are lost or make no sense: that is shown as it is.
    pub fn container(&self, scope: Scope, limit: u64) -> Option<Container> {
        self.printed(scope, limit).ok()?
    }

    /// Like [`Self::container`], and fails if a printer of the user's does.
    pub fn printed(&self, scope: Scope, limit: u64) -> Result<Option<Container>> {
        if self.ty.record().is_none() {
            return Ok(None);
        }
        let limit = limit.min(MOST_ITEMS) as usize;
        scope.printers().inspect(Inspector { value: self, scope, limit })
    }

    pub fn has_declared_printer(&self, scope: Scope) -> bool {
        scope.printers().declared_for(&self.ty).is_some()
    }
}

/// Reads the members of one container.
#[derive(Clone, Copy)]
struct Inspector<'a> {
    value: &'a Value,
    scope: Scope<'a>,
    limit: usize,
}

impl Inspector<'_> {
    /// `paths` has `|` between the names that libraries and their versions give to one member.
    fn member(self, paths: &str) -> Option<Value> {
        paths.split('|').find_map(|path| self.value.path(path, self.scope))
    }

    fn number(self, path: &str) -> Option<u64> {
        Some(self.member(path)?.number(self.scope).ok()?.integer() as u64)
    }

    fn word(self, address: Address) -> Option<Address> {
        let mut bytes = [0; 8];
        self.scope.read_data(address, &mut bytes).ok()?;
        Some(Address(u64::from_le_bytes(bytes)))
    }

    fn type_argument(self, index: usize) -> Option<Type> {
        Some(self.scope.completed(&self.value.ty.record()?.type_argument(index)?))
    }

    /// The `count` elements that the pointer at `path` points to.
    fn array(self, path: &str, count: u64) -> Option<Value> {
        let first = self.member(path)?.target(self.scope).ok()?;
        Some(first.part(0, first.ty.array_of(count)))
    }

    /// The first member, however deep, that is a pointer.
    fn first_pointer(self, value: &Value) -> Option<Value> {
        let (offset, ty) =
            value.ty.leaves(16)?.into_iter().find(|leaf| leaf.1.pointee().is_some())?;
        Some(value.part(offset as i64, ty))
    }

    /// Pairs as keys and values.
    fn entries(self, count: u64, pairs: Vec<Value>, [key, value]: [&str; 2]) -> Option<Content> {
        let split = |pair: Value| pair.path(key, self.scope).zip(pair.path(value, self.scope));
        Some(Content::Entries {
            count,
            first: pairs.into_iter().map(split).collect::<Option<_>>()?,
        })
    }
}
