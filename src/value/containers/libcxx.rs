//! How LLVM's C++ library lays out its strings, nodes and deques, in version 1 of its ABI.
//!
//! Up to release 19, a member that shares its place with an allocator is the `__value_` of a pair.

use super::Inspector;
use super::nodes::{Blocks, Nodes, Tree};
use crate::Address;
use crate::types::Type;
use crate::value::Value;

const STRING_SIZE: u64 = 24;

/// The lowest bit says whether the characters are on the heap. If not, the rest of that byte
/// counts them. The class may be only declared, so its members are not used.
pub fn string(this: Inspector, arguments: &str) -> Option<Value> {
    let character =
        if arguments.starts_with("char,") { Type::character() } else { this.type_argument(0)? };
    let unsigned = |offset, size| {
        let part = this.value.part(offset, Type::integer(size, false));
        Some(part.number(this.scope).ok()?.integer() as u64)
    };
    let first = unsigned(0, 1)?;
    if first & 1 == 1 {
        return Some(Value::in_memory(
            character.array_of(unsigned(8, 8)?),
            Address(unsigned(16, 8)?),
        ));
    }
    let text = character.array_of(first >> 1);
    (text.size() < STRING_SIZE).then(|| this.value.part(character.size() as i64, text))
}

pub fn nodes<'a>(this: Inspector<'a>, template: &str) -> Option<Nodes<'a>> {
    match template {
        "list" => this.chain(["__end_.__next_", "__size_alloc_.__value_|__size_"], 8, 16),
        _ if template.starts_with("unordered") => {
            let first = "__table_.__p1_.__value_.__next_|__table_.__first_node_.__next_";
            this.chain([first, "__table_.__p2_.__value_|__table_.__size_"], 0, 16)
        }
        // The item may lie in the padding after the colour's byte.
        _ => this.tree(
            ["__tree_.__begin_node_", "__tree_.__pair3_.__value_|__tree_.__size_"],
            Tree { left: 0, right: 8, parent: 16 },
            25,
        ),
    }
}

pub fn deque(this: Inspector) -> Option<Blocks> {
    let item = this.type_argument(0)?;
    let per_block = 4096_u64.checked_div(item.size())?.max(16);
    let start = this.number("__start_")?;
    let used = start..start.checked_add(this.number("__size_.__value_|__size_")?)?;
    Some(Blocks { table: Address(this.number("__map_.__begin_")?), item, per_block, used })
}
