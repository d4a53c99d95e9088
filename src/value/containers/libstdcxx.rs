//! How GNU's C++ library lays out its strings, nodes and deques.

use super::Inspector;
use super::nodes::{Blocks, Nodes, Tree};
use crate::Address;
use crate::types::Type;
use crate::value::Value;

const DEQUE_BLOCK_BYTES: u64 = 512;
pub const LIST_HEADER: u64 = 16;
pub const HASH_HEADER: u64 = 8;
pub const TREE_HEADER: u64 = 32;

pub fn string(this: Inspector, arguments: &str) -> Option<Value> {
    if let Some(characters) =
        this.number("_M_string_length").and_then(|length| this.array("_M_dataplus._M_p", length))
    {
        return Some(characters);
    }
    // clang leaves the class to the library's debug information. Its layout is part of the ABI.
    let address = this.value.address().filter(|_| {
        arguments.starts_with("char,")
            && this.value.ty.full_name().is_some_and(|name| name.contains("__cxx11"))
    })?;
    Some(Value::in_memory(
        Type::character().array_of(this.word(address + 8)?.0),
        this.word(address)?,
    ))
}

pub fn nodes<'a>(this: Inspector<'a>, template: &str) -> Option<Nodes<'a>> {
    match template {
        "list" => {
            this.chain(["_M_impl._M_node._M_next", "_M_impl._M_node._M_size"], 0, LIST_HEADER)
        }
        _ if template.starts_with("unordered") => {
            this.chain(["_M_h._M_before_begin._M_nxt", "_M_h._M_element_count"], 0, HASH_HEADER)
        }
        _ => this.tree(
            ["_M_t._M_impl._M_header._M_left", "_M_t._M_impl._M_node_count"],
            Tree { parent: 8, left: 16, right: 24 },
            TREE_HEADER,
        ),
    }
}

pub fn deque(this: Inspector) -> Option<Blocks> {
    let ty = this.type_argument(0).filter(|ty| ty.size() > 0)?;
    let per_block = (DEQUE_BLOCK_BYTES / ty.size()).max(1);
    let blocks = this.number("_M_impl._M_start._M_node")?;
    let position = |end: &str| {
        let field = |name: &str| this.number(&format!("_M_impl.{end}.{name}"));
        (field("_M_node")?.checked_sub(blocks)? / 8)
            .checked_mul(per_block)?
            .checked_add(field("_M_cur")?.checked_sub(field("_M_first")?)? / ty.size())
    };
    let (start, end) = (position("_M_start")?, position("_M_finish")?);
    (start <= end).then_some(Blocks {
        table: Address(blocks),
        item: ty,
        per_block,
        used: start..end,
    })
}
