//! The containers of Rust's standard library.

use super::{Container, Content, Inspector};
use crate::Address;
use crate::target::Memory;
use crate::types::Type;
use crate::value::Value;

/// More buckets than this are not searched for their items.
const MOST_BUCKETS: u64 = 1 << 26;

pub fn inspect(this: Inspector, name: &str) -> Option<Container> {
    let text = |array: Value| {
        let characters = Type::character().array_of(array.ty.size());
        Container::new("", Content::Text(array.part(0, characters)))
    };
    if let Some(length) = this
        .number("length")
        .filter(|_| this.value.ty.size() == 16 && name.contains(['&', '*', '<']))
    {
        let array = this.array("data_ptr", length)?;
        let is_text =
            name.ends_with("str") || name.contains("Box<str,") || name.ends_with("path::Path");
        return if is_text { text(array) } else { Container::new("", Content::Elements(array)) };
    }
    match name.split('<').next()? {
        "alloc::string::String" => text(vector(Inspector { value: &this.member("vec")?, ..this })?),
        "alloc::vec::Vec" => Container::new(
            format!("Vec(size={})", this.number("len")?),
            Content::Elements(vector(this)?),
        ),
        "alloc::collections::vec_deque::VecDeque" => {
            let (count, head, capacity) =
                (this.number("len")?, this.number("head")?, this.number("buf.inner.cap.0")?);
            let (ty, start) = (this.type_argument(0)?, buffer(this)?);
            let item = |index: u64| {
                Some(Value::in_memory(
                    ty.clone(),
                    start + head.wrapping_add(index).checked_rem(capacity)?.wrapping_mul(ty.size()),
                ))
            };
            Container::new(
                format!("VecDeque(size={count})"),
                Content::Items {
                    count,
                    first: (0..count).take(this.limit).map_while(item).collect(),
                },
            )
        }
        holder @ ("alloc::rc::Rc" | "alloc::sync::Arc") => {
            let shared = this.first_pointer(this.value)?.target(this.scope).ok()?;
            let inner =
                shared.path("value", this.scope).or_else(|| shared.path("data", this.scope))?;
            Container::new(
                holder.rsplit(':').next()?,
                Content::Pointer(Value::integer(inner.ty.pointer_to(), inner.address()?.0.into())),
            )
        }
        "std::collections::hash::map::HashMap" => {
            let (count, pairs) = table(this, "base.table")?;
            Container::new(
                format!("HashMap(size={count})"),
                this.entries(count, pairs, ["0", "1"])?,
            )
        }
        "std::collections::hash::set::HashSet" => {
            let (count, pairs) = table(this, "base.map.table")?;
            let first =
                pairs.iter().map(|pair| pair.path("0", this.scope)).collect::<Option<_>>()?;
            Container::new(format!("HashSet(size={count})"), Content::Items { count, first })
        }
        _ => None,
    }
}

fn buffer(this: Inspector) -> Option<Address> {
    Some(Address(
        this.first_pointer(&this.member("buf")?)?.number(this.scope).ok()?.integer() as u64
    ))
}

fn vector(this: Inspector) -> Option<Value> {
    Some(Value::in_memory(this.type_argument(0)?.array_of(this.number("len")?), buffer(this)?))
}

/// A hash table has a control byte for each bucket, whose top bit is clear if it is full. The
/// buckets lie below those bytes, in reverse order.
fn table(this: Inspector, path: &str) -> Option<(u64, Vec<Value>)> {
    let table = this.member(path)?;
    let table = Inspector { value: &table, ..this };
    let (pair, count) = (table.type_argument(0)?, table.number("table.items")?);
    let control = Address(table.number("table.ctrl.pointer")?);
    let buckets = table
        .number("table.bucket_mask")?
        .checked_add(1)
        .filter(|&buckets| count <= buckets)?
        .min(MOST_BUCKETS);
    let memory = this.scope.memory();
    let chunks = (0..buckets)
        .step_by(4096)
        .map(|first| memory.read_up_to(control + first, (buckets - first).min(4096) as usize));
    let full = (1_u64..)
        .zip(chunks.take_while(|chunk| !chunk.is_empty()).flatten())
        .filter(|(_, byte)| byte & 0x80 == 0);
    let item = |(position, _): (u64, u8)| {
        Value::in_memory(pair.clone(), control - position.wrapping_mul(pair.size()))
    };
    Some((count, full.take(this.limit.min(count as usize)).map(item).collect()))
}
