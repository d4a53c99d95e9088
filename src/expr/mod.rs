//! Expressions: parsing, typing and evaluation, with lanes as first-class values.

mod assign;
mod evaluate;
mod lanes;
mod lexer;
mod names;
mod operators;
mod parser;
mod syntax;

pub use evaluate::Evaluator;
pub(crate) use lexer::unescape;
pub use names::{Values, check_at, register_value};
pub use syntax::Expression;
