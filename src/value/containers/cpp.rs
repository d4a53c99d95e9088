//! The containers of libstdc++.

use super::{Container, Content, Inspector};
use crate::Address;
use crate::types::Type;
use crate::value::Value;

/// In a node of a tree: its colour, parent, left and right child, and then its value.
const PARENT: u64 = 8;
const LEFT: u64 = 16;
const RIGHT: u64 = 24;
const TREE_NODE_SIZE: u64 = 32;
/// No balanced tree is higher. A damaged one may be a ring.
const HIGHEST_TREE: usize = 128;
const DEQUE_BLOCK_BYTES: u64 = 512;

/// `name` is the type's, after `std::`.
pub fn inspect(this: Inspector, name: &str) -> Option<Container> {
    let (template, arguments) = name.trim_start_matches("__cxx11::").split_once('<')?;
    let mut depth = 0;
    // A nested type, such as an iterator, has more after the closing bracket.
    let closes = |c| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 1
    };
    arguments.find(closes).filter(|&end| end + 1 == arguments.len())?;
    let counted = |count: u64| {
        format!("std::{template} with {count} element{}", if count == 1 { "" } else { "s" })
    };
    match template {
        "basic_string" => Container::new("", Content::Text(string(this, arguments)?)),
        "basic_string_view" => {
            Container::new("", Content::Text(this.array("_M_str", this.number("_M_len")?)?))
        }
        "vector" if arguments.starts_with("bool,") => bits(this),
        "vector" => {
            let (start, size) =
                (this.number("_M_impl._M_start")?, this.array("_M_impl._M_start", 1)?.ty.size());
            let count_to = |path| this.number(path)?.checked_sub(start)?.checked_div(size);
            let (length, capacity) =
                (count_to("_M_impl._M_finish")?, count_to("_M_impl._M_end_of_storage")?);
            let elements = this.array("_M_impl._M_start", length).filter(|_| length <= capacity)?;
            Container::new(
                format!("std::vector of length {length}, capacity {capacity}"),
                Content::Elements(elements),
            )
        }
        "array" => Container::new(
            "",
            Content::Elements(
                this.member("_M_elems").filter(|elements| elements.ty.record().is_none())?,
            ),
        ),
        "span" => {
            let fixed =
                || this.value.ty.record()?.value_argument().filter(|&extent| extent != u64::MAX);
            let length = this.number("_M_extent._M_extent_value").or_else(fixed)?;
            Container::new(
                format!("std::span of length {length}"),
                Content::Elements(this.array("_M_ptr", length)?),
            )
        }
        "optional" => {
            let is_engaged = this.number("_M_payload._M_engaged")? != 0;
            Container::new(
                "std::optional",
                Content::Optional(if is_engaged {
                    Some(this.member("_M_payload._M_payload._M_value")?)
                } else {
                    None
                }),
            )
        }
        "unique_ptr" => {
            // The pointer is the last of the tuple that it shares with the deleter.
            let (offset, ty) =
                this.value.ty.leaves(16)?.into_iter().rfind(|leaf| leaf.1.pointee().is_some())?;
            Container::new(
                format!("std::unique_ptr<{}>", this.type_argument(0)?),
                Content::Pointer(this.value.part(offset as i64, ty)),
            )
        }
        "shared_ptr" | "weak_ptr" => {
            let counts = this.member("_M_refcount._M_pi")?.target(this.scope).ok()?;
            let uses = Inspector { value: &counts, ..this }.number("_M_use_count");
            let state = uses.map_or("empty".into(), |uses| format!("use count {uses}"));
            Container::new(
                format!("std::{template}<{}> ({state})", this.type_argument(0)?),
                Content::Pointer(this.member("_M_ptr")?),
            )
        }
        "list" | "deque" | "set" | "multiset" | "unordered_set" | "unordered_multiset" => {
            let (count, first) = items(this, template)?;
            Container::new(counted(count), Content::Items { count, first })
        }
        "map" | "multimap" | "unordered_map" | "unordered_multimap" => {
            let (count, pairs) = items(this, template)?;
            Container::new(counted(count), this.entries(count, pairs, ["first", "second"])?)
        }
        _ => None,
    }
}

fn string(this: Inspector, arguments: &str) -> Option<Value> {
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

fn bits(this: Inspector) -> Option<Container> {
    let start = this.number("_M_impl._M_start._M_p")?;
    let whole_bytes = this.number("_M_impl._M_finish._M_p")?.checked_sub(start)?;
    let count =
        whole_bytes.checked_mul(8)?.checked_add(this.number("_M_impl._M_finish._M_offset")?)?;
    let bit = |index: u64| {
        Value::in_memory(Type::character(), Address(start) + index / 8)
            .bit_field((index % 8) as u32, 1, Type::boolean(), this.scope)
            .ok()
    };
    let first = (0..count).take(this.limit).map_while(bit).collect();
    Container::new(format!("std::vector<bool> of length {count}"), Content::Items { count, first })
}

/// The number of items in a container of nodes or blocks, and the first of them.
fn items(this: Inspector, template: &str) -> Option<(u64, Vec<Value>)> {
    let value_type = |path| Inspector { value: &this.member(path)?, ..this }.type_argument(1);
    let next = |node: &Address| this.word(*node);
    let (count, ty, header_size, nodes): (_, _, u64, Box<dyn Iterator<Item = Address>>) =
        match template {
            "deque" => return deque(this),
            "list" => {
                let nodes = std::iter::successors(
                    this.number("_M_impl._M_node._M_next").map(Address),
                    next,
                );
                (
                    this.number("_M_impl._M_node._M_size")?,
                    this.type_argument(0)?,
                    16,
                    Box::new(nodes),
                )
            }
            _ if template.starts_with("unordered") => {
                let nodes = std::iter::successors(
                    this.number("_M_h._M_before_begin._M_nxt").map(Address),
                    next,
                );
                (this.number("_M_h._M_element_count")?, value_type("_M_h")?, 8, Box::new(nodes))
            }
            _ => {
                let leftmost = this.number("_M_t._M_impl._M_header._M_left").map(Address);
                let nodes = std::iter::successors(leftmost, move |&node| next_in_tree(this, node));
                (
                    this.number("_M_t._M_impl._M_node_count")?,
                    value_type("_M_t")?,
                    TREE_NODE_SIZE,
                    Box::new(nodes),
                )
            }
        };
    let offset = header_size.next_multiple_of(ty.alignment());
    let nodes = nodes.take(this.limit.min(count as usize)).take_while(|node| node.0 != 0);
    Some((count, nodes.map(|node| Value::in_memory(ty.clone(), node + offset)).collect()))
}

fn next_in_tree(this: Inspector, node: Address) -> Option<Address> {
    let link = |node: Address, which| this.word(node + which).filter(|other| other.0 != 0);
    if let Some(right) = link(node, RIGHT) {
        return std::iter::successors(Some(right), |&node| link(node, LEFT))
            .take(HIGHEST_TREE)
            .last();
    }
    let mut ancestors =
        std::iter::successors(Some(node), |&node| link(node, PARENT)).take(HIGHEST_TREE);
    link(
        ancestors.find(|&child| {
            link(child, PARENT).and_then(|parent| link(parent, RIGHT)) != Some(child)
        })?,
        PARENT,
    )
}

fn deque(this: Inspector) -> Option<(u64, Vec<Value>)> {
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
    let item = |at: u64| {
        Some(Value::in_memory(
            ty.clone(),
            this.word(Address(blocks) + at / per_block * 8)? + at % per_block * ty.size(),
        ))
    };
    Some((end.checked_sub(start)?, (start..end).take(this.limit).map_while(item).collect()))
}
