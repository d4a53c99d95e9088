//! The tree of a parsed expression.

use std::rc::Rc;

use crate::Error;
use crate::lang::operator::{Binary, Unary};
use crate::types::Type;
use crate::value::Value;

/// A parsed expression and its text.
#[derive(Clone)]
pub struct Expression {
    pub text: Rc<str>,
    /// The text without macros, into which the nodes point.
    pub(super) expanded: Rc<str>,
    pub(super) root: Rc<Node>,
}

impl Expression {
    /// An expression that always means `value`.
    pub fn of_value(text: &str, value: Value) -> Self {
        Self {
            text: text.into(),
            expanded: text.into(),
            root: Rc::new(Node { kind: Syntax::Literal(value), at: 0, depth: 1 }),
        }
    }
}

pub(super) fn mistake(text: &str, at: usize, message: impl Into<String>) -> Error {
    Error::Expression { message: message.into(), expression: text.into(), at }
}

#[derive(Clone)]
pub(super) struct Node {
    pub kind: Syntax,
    /// The byte of the text that an error points at.
    pub at: usize,
    pub depth: usize,
}

#[derive(Clone)]
pub(super) enum Syntax {
    Literal(Value),
    /// A number that takes the other operand's type, as in Rust. Without one, it is `default`.
    Unsuffixed {
        spelling: String,
        default: Value,
    },
    Name(String),
    /// A register, a history value or a convenience variable, without its first `$`.
    Dollar(String),
    Type(Type),
    /// `typeof(operand)`, with this many `*` after it.
    TypeOf {
        operand: Box<Node>,
        stars: usize,
    },
    Unary(Unary, Box<Node>),
    Binary(Binary, Box<Node>, Box<Node>),
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    /// `yields_old` for `x++`.
    Assign {
        operator: Option<Binary>,
        target: Box<Node>,
        value: Box<Node>,
        yields_old: bool,
    },
    Cast(Type, Box<Node>),
    Member(Box<Node>, String),
    /// The left side of C++'s `->`, which a class may overload.
    Arrow(Box<Node>),
    /// C++'s `object.*pointer`.
    MemberAt(Box<Node>, Box<Node>),
    Index(Box<Node>, Box<Node>),
    /// `a[first:end]` and `a[first..end]`, or Fortran's `first:last`. Only within an index.
    Range {
        first: Option<Box<Node>>,
        end: Option<Box<Node>>,
        is_inclusive: bool,
        /// Fortran's `first:last:step`.
        step: Option<Box<Node>>,
    },
    /// A function call, or a Fortran array element.
    Call(Box<Node>, Vec<Node>),
    List(Vec<Node>),
}

/// `name` as lanedb's own functions are called. C++ has those for numbers in `std`.
pub fn builtin_name(name: &str) -> &str {
    let is_for_numbers = |it: &&str| ["abs", "fabs", "isnan", "isinf"].contains(it);
    name.strip_prefix("std::").filter(is_for_numbers).unwrap_or(name)
}

impl Syntax {
    /// Whether it is an operator that can work on each element of its operands.
    pub fn is_arithmetic(&self) -> bool {
        match self {
            Self::Unary(operator, _) => {
                !matches!(operator, Unary::Dereference | Unary::AddressOf | Unary::SizeOf)
            }
            Self::Binary(operator, ..) => !matches!(operator, Binary::Repeat | Binary::Comma),
            Self::Conditional(..) => true,
            Self::Call(function, _) => {
                matches!(&function.kind, Self::Name(name) if ["abs", "fabs", "fabsf"].contains(&builtin_name(name)))
            }
            _ => false,
        }
    }

    pub fn children(&self) -> Vec<&Node> {
        match self {
            Self::Literal(_)
            | Self::Unsuffixed { .. }
            | Self::Name(_)
            | Self::Dollar(_)
            | Self::Type(_) => Vec::new(),
            Self::TypeOf { operand: a, .. }
            | Self::Unary(_, a)
            | Self::Cast(_, a)
            | Self::Arrow(a)
            | Self::Member(a, _) => vec![a],
            Self::Binary(_, a, b)
            | Self::Index(a, b)
            | Self::MemberAt(a, b)
            | Self::Assign { target: a, value: b, .. } => vec![a, b],
            Self::Conditional(a, b, c) => vec![a, b, c],
            Self::Range { first, end, step, .. } => {
                first.iter().chain(end).chain(step).map(Box::as_ref).collect()
            }
            Self::Call(function, arguments) => [&**function].into_iter().chain(arguments).collect(),
            Self::List(items) => items.iter().collect(),
        }
    }
}
