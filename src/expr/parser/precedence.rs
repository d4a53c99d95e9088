//! How tightly the binary operators of each language bind.

use crate::expr::syntax::Binary::{self, *};
use crate::symbols::Language;

/// Operators that bind alike, with their spellings.
type Level = &'static [(&'static str, Binary)];

const EQUIVALENCES: Level = &[(".eqv.", Equal), (".neqv.", NotEqual)];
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

const FORTRAN: &[Level] = &[
    EQUIVALENCES,
    EITHER,
    BOTH,
    COMPARISONS,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    SHIFTS,
    REPEAT,
    SUMS,
    PRODUCTS,
];

/// The loosest of Fortran's levels that `.not.` takes as its operand: that of the comparisons.
pub const WITHIN_NOT: usize = 3;

/// From the loosest level to the tightest.
pub fn levels(language: Language) -> &'static [Level] {
    match language {
        Language::Rust => RUST,
        Language::Fortran => FORTRAN,
        _ => C,
    }
}

/// Every operator, as C spells it.
pub fn spellings() -> impl Iterator<Item = (&'static str, Binary)> {
    C.iter().copied().flatten().copied()
}
