//! How tightly the binary operators of each language bind.

use crate::expr::syntax::Binary::{self, *};
use crate::symbols::Language;

/// Operators that bind alike, with their spellings.
type Level = &'static [(&'static str, Binary)];

const EITHER: Level = &[("||", LogicalOr)];
const BOTH: Level = &[("&&", LogicalAnd)];
const BIT_OR: Level = &[("|", Or)];
const BIT_XOR: Level = &[("^", Xor)];
const BIT_AND: Level = &[("&", And)];
#[rustfmt::skip]
const COMPARISONS: Level = &[
    ("==", Equal), ("!=", NotEqual),
    ("<", Less), ("<=", LessOrEqual), (">", Greater), (">=", GreaterOrEqual),
];
const EQUALITIES: Level = COMPARISONS.split_at(2).0;
const ORDERINGS: Level = COMPARISONS.split_at(2).1;
const SHIFTS: Level = &[("<<", ShiftLeft), (">>", ShiftRight)];
const REPEAT: Level = &[("@", Repeat)];
const SUMS: Level = &[("+", Add), ("-", Subtract)];
const PRODUCTS: Level = &[("*", Multiply), ("/", Divide), ("%", Remainder)];

const C: &[Level] = &[
    EITHER, BOTH, BIT_OR, BIT_XOR, BIT_AND, EQUALITIES, ORDERINGS, SHIFTS, REPEAT, SUMS, PRODUCTS,
];
const RUST: &[Level] =
    &[EITHER, BOTH, COMPARISONS, BIT_OR, BIT_XOR, BIT_AND, SHIFTS, REPEAT, SUMS, PRODUCTS];

/// From the loosest level to the tightest.
pub fn levels(language: Language) -> &'static [Level] {
    match language {
        Language::Rust => RUST,
        _ => C,
    }
}

/// Every operator, as C spells it.
pub fn spellings() -> impl Iterator<Item = (&'static str, Binary)> {
    C.iter().copied().flatten().copied()
}
