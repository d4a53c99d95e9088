//! Everything that the containers within a value hold, as bytes to tell a change by.

use rustc_hash::FxHashSet;

use super::Content;
use crate::error::bail;
use crate::lang::Feature;
use crate::types::{DEEPEST_TYPE, Kind};
use crate::value::{LARGEST_VALUE, MOST_ITEMS, Scope, Value};
use crate::{Address, Result};

impl Value {
    /// The bytes of the elements of each container in this value, however deep. Of pointers, only
    /// those are followed that print as what they own, such as Rust's `Box`.
    pub fn held_bytes(&self, scope: Scope) -> Result<Vec<u8>> {
        let mut walk = Walk { scope, bytes: Vec::new(), followed: FxHashSet::default() };
        walk.add_held(self, DEEPEST_TYPE)?;
        Ok(walk.bytes)
    }
}

struct Walk<'a> {
    scope: Scope<'a>,
    bytes: Vec<u8>,
    followed: FxHashSet<(Option<Address>, u64)>,
}

impl Walk<'_> {
    /// Returns whether a value of this type can hold anything.
    fn add_held(&mut self, value: &Value, depth: usize) -> Result<bool> {
        let Some(depth) = depth.checked_sub(1) else { return Ok(true) };
        let content = match value.container(self.scope, MOST_ITEMS) {
            Some(container) => container.content,
            None if value.ty.is_rust_reference() => Content::Pointer(value.clone()),
            None => return self.add_held_by_parts(value, depth),
        };
        let is_owner = value.ty.rules().has(Feature::AutoDeref)
            && value.ty.short_name().is_some_and(|name| !name.starts_with('&'));
        let parts = match content {
            Content::Pointer(pointer) if is_owner => {
                let target = pointer.target(self.scope)?;
                // Shared pointers can form a cycle.
                let is_new = self.followed.insert((target.address(), target.ty.size()));
                Vec::from_iter(is_new.then_some(target))
            }
            Content::Pointer(_) => return Ok(false),
            Content::Text(array) | Content::Elements(array) => vec![array],
            Content::Items { count, .. } | Content::Entries { count, .. } if count > MOST_ITEMS => {
                bail!(Unsupported, "{count} items are past the limit of {MOST_ITEMS} for walking")
            }
            Content::Items { first, .. } => first,
            Content::Entries { first, .. } => first.into_iter().flat_map(<[_; 2]>::from).collect(),
            Content::Optional(inner) => Vec::from_iter(inner),
        };
        for part in parts {
            if part.ty.size().saturating_add(self.bytes.len() as u64) > LARGEST_VALUE {
                bail!(Unsupported, "it holds more than the limit of {} MiB", LARGEST_VALUE >> 20);
            }
            self.bytes.extend_from_slice(&part.bytes(self.scope)?);
            self.add_held(&part, depth)?;
        }
        Ok(true)
    }

    fn add_held_by_parts(&mut self, value: &Value, depth: usize) -> Result<bool> {
        let scope = self.scope;
        match value.ty.kind() {
            Kind::Array(array) => {
                for position in 0..array.count.unwrap_or(0) as i64 {
                    if !self.add_held(&value.element(array, position, scope)?, depth)? {
                        return Ok(false);
                    }
                }
                Ok(array.count > Some(0))
            }
            _ if let Some(variant) = value.variant(scope) => {
                self.add_held(&variant?.1, depth).map(|_| true)
            }
            Kind::Record(record) if !record.is_union() => {
                record.stored_fields().try_fold(false, |can_hold, field| {
                    Ok(can_hold | self.add_held(&value.field(field, scope)?, depth)?)
                })
            }
            _ => Ok(false),
        }
    }
}
