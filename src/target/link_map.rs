//! The dynamic loader's list of libraries.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::Memory;
use crate::Address;
use crate::symbols::path_from_bytes;

pub const MOST_LIBRARIES: usize = 4096;
const MOST_DYNAMIC_ENTRIES: u64 = 512;
const DT_DEBUG: u64 = 21;
/// Where `r_debug` points to the first `link_map`.
pub const FIRST_LINK: u64 = 8;
/// In a `link_map`, after the bias.
pub const NAME: u64 = 8;
pub const DYNAMIC: u64 = 16;
pub const NEXT_LINK: u64 = 24;

/// The public fields of the loader's `link_map`.
pub struct Link {
    pub bias: u64,
    pub name: Address,
    pub dynamic: Address,
}

/// The libraries of the program whose dynamic section is at `dynamic`.
pub fn libraries(memory: &impl Memory, dynamic: Address) -> Vec<Link> {
    let (mut links, mut seen) = (Vec::new(), FxHashSet::default());
    let mut next = first_link(memory, dynamic);
    while let Some(at) = next.filter(|&at| at.0 != 0 && seen.insert(at))
        && seen.len() <= MOST_LIBRARIES
        && let [Ok(bias), Ok(name), Ok(own_dynamic), Ok(following)] =
            [0, NAME, DYNAMIC, NEXT_LINK].map(|field| memory.read_u64(at + field))
    {
        let link = Link { bias, name: Address(name), dynamic: Address(own_dynamic) };
        links.extend(Some(link).filter(|link| link.dynamic != dynamic));
        next = Some(Address(following));
    }
    links
}

fn first_link(memory: &impl Memory, dynamic: Address) -> Option<Address> {
    let word = |address| memory.read_u64(address).ok();
    let mut entries = (0..MOST_DYNAMIC_ENTRIES)
        .map(|index| dynamic + 16 * index)
        .map_while(|entry| Some((word(entry).filter(|&tag| tag != 0)?, entry + 8)));
    let debug = word(entries.find(|entry| entry.0 == DT_DEBUG)?.1).filter(|&debug| debug != 0)?;
    word(Address(debug) + FIRST_LINK).map(Address)
}

pub fn path_at(memory: &impl Memory, address: Address) -> Option<PathBuf> {
    let bytes = memory.read_up_to(address, libc::PATH_MAX as usize);
    let name = &bytes[..memchr::memchr(0, &bytes)?];
    (!name.is_empty()).then(|| path_from_bytes(name).into())
}
