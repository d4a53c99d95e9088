//! Spelling a type as C would declare it.

use std::fmt;

use super::{Kind, Type};

impl Type {
    /// A declaration of `inner` with this type, such as `int (*inner)[3]`.
    pub fn declare(&self, inner: &str) -> String {
        let spaced = |name: &str| format!("{name} {inner}").trim_end().to_owned();
        if !self.0.name.is_empty() {
            return spaced(&self.0.name);
        }
        let tight = if inner.starts_with(['*', '&']) { format!("({inner})") } else { inner.into() };
        match &self.0.kind {
            Kind::Pointer(target) => target.declare(&format!("*{inner}")),
            Kind::Array(array) => {
                let count = array.count.map(|count| count.to_string()).unwrap_or_default();
                array.element.declare(&format!("{tight}[{count}]"))
            }
            Kind::Vector { lane, .. } => {
                spaced(&format!("{lane}x{}", self.lanes().map_or(0, |l| l.1)))
            }
            Kind::Function => format!("void {tight}()"),
            _ => spaced("?"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.declare(""))
    }
}
