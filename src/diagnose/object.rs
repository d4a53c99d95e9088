//! The thing that an access was meant for.

use std::ops::Range;

use lanedb_arch::access::{MemoryOperand, Shape};

use super::access::Judge;
use crate::Address;
use crate::target::mapping_at;

/// A stretch of memory that a base register points into.
pub struct Object {
    pub range: Range<Address>,
    /// Completes "past the end of …".
    pub description: String,
}

impl Object {
    pub fn find(judge: &Judge, operand: &MemoryOperand) -> Option<Self> {
        let (address, description) = match operand.base {
            Some((register, base)) if base != 0 => {
                (base, format!("the mapping that {register} points into"))
            }
            _ if operand.shape == Shape::Indexed => {
                (operand.origin, "the mapping that holds element 0".into())
            }
            _ => return None,
        };
        let mapping = mapping_at(&judge.mappings, Address(address))
            .filter(|m| m.permissions.allow_reading())?;
        Some(Self { range: mapping.range.clone(), description })
    }

    /// Where `size` bytes at `address` lie, if not within: "24 bytes past the end of …".
    pub fn overrun(&self, address: Address, size: u64) -> Option<String> {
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

pub fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
