//! Where Rust's operators differ from C's: in literals, references and `as`.

use std::borrow::Cow;

use rustc_apfloat::Float;

use super::syntax::{Binary, Node, Syntax, Unary, mistake};
use super::{Evaluator, lexer};
use crate::Result;
use crate::error::bail;
use crate::symbols::Language;
use crate::types::{FloatFormat, Kind, Type};
use crate::value::{Number, Scope, Value};

/// Whether `node` has the type of its literals, which they take from the other operand.
pub fn is_unsuffixed(node: &Node) -> bool {
    match &node.kind {
        Syntax::Unsuffixed { .. } => true,
        Syntax::Unary(_, operand) => node.kind.is_arithmetic() && is_unsuffixed(operand),
        Syntax::Binary(operator, left, right) if operator.keeps_type() => {
            is_unsuffixed(left) && (operator.is_shift() || is_unsuffixed(right))
        }
        _ => false,
    }
}

/// `node` as it is when it meets a value of type `ty`.
pub fn typed_like<'a>(node: &'a Node, ty: &Type, scope: Scope) -> Result<Cow<'a, Node>> {
    if !is_unsuffixed(node) {
        return Ok(Cow::Borrowed(node));
    }
    let mut typed = node.clone();
    match give_type(&mut typed, ty, false, scope) {
        Ok(()) => Ok(Cow::Owned(typed)),
        // A register has no sign of its own, so `$eax == 0xffffffff` keeps C's meaning.
        Err(_) if ty.language() != Language::Rust => Ok(Cow::Borrowed(node)),
        Err(error) => Err(error),
    }
}

fn give_type(node: &mut Node, ty: &Type, is_negated: bool, scope: Scope) -> Result<()> {
    match &mut node.kind {
        Syntax::Unary(operator, operand) => {
            give_type(operand, ty, *operator == Unary::Negate, scope)?
        }
        Syntax::Binary(operator, left, right) => {
            give_type(left, ty, false, scope)?;
            if !operator.is_shift() {
                give_type(right, ty, false, scope)?;
            }
        }
        Syntax::Unsuffixed { spelling, default } => match (ty.kind(), default.number(scope)?) {
            // The digits are read again, since rounding twice may give another float.
            (Kind::Float(FloatFormat::Single), Number::Float(_)) => {
                let digits = spelling.to_ascii_lowercase().replace('_', "");
                if let Some(single) = lexer::float(&(digits + "f32"), 10, Language::Rust) {
                    node.kind = Syntax::Literal(single);
                }
            }
            (Kind::Integer { signed, .. }, number @ (Number::Signed(_) | Number::Unsigned(_))) => {
                let (below_zero, above_zero) = magnitudes(ty.size(), *signed);
                if number.integer() as u128 > if is_negated { below_zero } else { above_zero } {
                    return Err(mistake("", node.at, format!("the number does not fit in {ty}")));
                }
                node.kind = Syntax::Literal(number.to_value(ty));
            }
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

/// How far an integer type reaches below and above zero.
fn magnitudes(size: u64, signed: bool) -> (u128, u128) {
    let largest = u128::MAX >> (128 - 8 * size.clamp(1, 16) + u64::from(signed));
    (if signed { largest + 1 } else { 0 }, largest)
}

/// The operand of a `&`.
pub fn borrowed(node: &Node) -> Option<&Node> {
    if let Syntax::Unary(Unary::AddressOf, operand) = &node.kind { Some(operand) } else { None }
}

pub fn is_array(ty: &Type) -> bool {
    matches!(ty.kind(), Kind::Array(_)) && ty.language() == Language::Rust
}

/// Whether a reference meets a raw pointer, beside which it is an address too.
pub fn are_addresses(left: &Type, right: &Type) -> bool {
    left.pointee().and(right.pointee()).is_some()
        && left.is_rust_reference() != right.is_rust_reference()
}

impl Evaluator<'_> {
    /// Both operands of `operator`, each of which may decide what the other means.
    pub(super) fn rust_operands(
        &mut self,
        operator: Binary,
        left: &Node,
        right: &Node,
    ) -> Result<(Value, Value)> {
        if operator.is_shift() {
            return Ok((self.object(left)?, self.object(right)?));
        }
        if let Some((left, right)) =
            borrowed(left).zip(borrowed(right)).filter(|_| operator.is_comparison())
        {
            return self.rust_operands(operator, left, right);
        }
        let is_swapped = is_unsuffixed(left) || borrowed(left).is_some();
        let (first, second) = if is_swapped { (right, left) } else { (left, right) };
        let first = self.object(first)?;
        let second = borrowed(second).filter(|_| first.ty.is_rust_reference()).unwrap_or(second);
        let second = self.object_beside(&first, second)?;
        Ok(if is_swapped { (second, first) } else { (first, second) })
    }

    /// The value of `node`, whose unsuffixed literals take the type of `other`.
    pub(super) fn object_beside(&mut self, other: &Value, node: &Node) -> Result<Value> {
        if !is_unsuffixed(node) {
            return self.object(node);
        }
        let ty = self.followed(other.clone())?.ty;
        let typed = typed_like(node, &ty, self.scope())?;
        self.object(&typed)
    }
}

/// `value as ty`, where that differs from C's cast.
pub fn cast(value: &Value, ty: &Type, scope: Scope) -> Result<Option<Value>> {
    let is_number = |ty: &Type| ty.integer_signedness().is_some() || ty.float_format().is_some();
    if value.ty.is_rust_reference() && value.ty.pointee().is_some_and(is_number) && is_number(ty) {
        bail!(
            "a reference is not a number; write *r for its value, or r as *const u8 for its address"
        );
    }
    let (Kind::Float(_), Kind::Integer { signed, .. }) = (value.ty.kind(), ty.kind()) else {
        return Ok(None);
    };
    let Number::Float(float) = value.number(scope)? else { return Ok(None) };
    let (below_zero, above_zero) = magnitudes(ty.size(), *signed);
    let whole = Number::Float(float.abs()).integer() as u128;
    let saturated = match float.is_negative() {
        _ if float.is_nan() => 0,
        true => whole.min(below_zero).wrapping_neg(),
        false => whole.min(above_zero),
    };
    Ok(Some(Value::integer(ty.clone(), saturated as i128)))
}
