//! Lowering a condition to a term that a stub computes inside the program.
//!
//! The term is 0 only where the evaluator would find the condition false. Where the evaluator
//! would fail, the stub faults or gives up, and the evaluator then says why. An error here tells
//! the user why the condition needs a trap.

mod parts;
mod translate;

use lanedb_arch::register::{General, Register};
use lanedb_arch::stub::{Integer, Term};

use super::Values;
use super::check::{Checker, conversions, literals};
use super::evaluate::names;
use super::evaluate::parts::MOST_INDIRECTIONS;
use super::parser::parse;
use super::syntax::{Node, Syntax, builtin_name};
use crate::Result;
use crate::error::{bail, error};
use crate::lang::Feature;
use crate::lang::operator::{Binary, Unary};
use crate::types::{Kind, Type};
use crate::value::{Place, Scope, Symbolic};

/// Lowers conditions for the pc of one frame.
#[derive(Clone, Copy)]
pub struct Lowering<'a> {
    pub scope: Scope<'a>,
    pub values: &'a Values,
    /// Whether convenience variables stay as they are while the program runs.
    pub has_steady_variables: bool,
}

impl Lowering<'_> {
    pub fn condition(self, text: &str) -> Result<Term> {
        let condition = self.truth(&self.operand_of(&parse(text, &self.scope)?.root)?)?;
        within_limit(&condition)?;
        Ok(condition)
    }

    fn value(self, node: &Node) -> Result<Symbolic> {
        match &node.kind {
            Syntax::Literal(value) | Syntax::Unsuffixed { default: value, .. } => {
                Symbolic::constant(value, self.scope)
            }
            Syntax::Name(name) => self.name(name),
            Syntax::Dollar(name) => self.dollar(name),
            Syntax::Unary(operator, operand) => self.unary(*operator, operand),
            Syntax::Binary(operator, left, right) => self.binary(*operator, left, right),
            Syntax::Conditional(condition, chosen, otherwise) => {
                self.conditional(condition, chosen, otherwise)
            }
            Syntax::Cast(ty, operand) => self.cast(self.object(operand)?, ty),
            Syntax::Member(whole, name) => self.member(self.object(whole)?, name),
            Syntax::Arrow(pointer) => match self.object(pointer)? {
                class if class.ty.record().is_some() => bail!("it has the -> of a {}", class.ty),
                pointer => Ok(pointer),
            },
            Syntax::MemberAt(..) => bail!("it has a pointer to a member"),
            Syntax::Index(whole, index) => self.subscript(self.object(whole)?, index),
            Syntax::Call(function, arguments) => self.call(function, arguments),
            Syntax::Assign { .. } => bail!("it assigns"),
            Syntax::TypeOf { .. } => bail!("it has typeof"),
            Syntax::Type(_) | Syntax::Range { .. } | Syntax::List(_) => {
                bail!("it has a list or a range")
            }
        }
    }

    fn name(self, name: &str) -> Result<Symbolic> {
        let scope = self.scope;
        if let Some(constant) = names::constant(name).filter(|_| scope.local(name).is_none()) {
            return Symbolic::constant(&constant, scope);
        }
        if scope.host_declaring(name).is_some() {
            bail!("{name} is in another frame");
        }
        let found = scope
            .symbolic(name)
            .ok_or_else(|| error!(Unavailable, "{name} is not known here"))??;
        if found.ty.as_vector().is_none() {
            return Ok(found);
        }
        // The lanes depend on the code around the site, and so are the same at every hit.
        let value = scope.local(name).or_else(|| scope.global(name)).transpose()?;
        let vector = value.and_then(|it| self.values.formatted(name, it, scope).as_vector(scope));
        Ok(vector.map_or(found.clone(), |it| Symbolic {
            ty: it.ty,
            has_chosen_lanes: true,
            ..found
        }))
    }

    fn dollar(self, name: &str) -> Result<Symbolic> {
        let value = self.values.dollar(name, self.scope)?;
        match (Register::parse(name, 64), self.scope.frame) {
            (Some(register), Some(frame)) if register == General::Rip.into() => {
                Ok(Symbolic::computed(value.ty, frame.call.pc.0.into()))
            }
            (Some(_), _) => Symbolic::like(&value, self.scope),
            _ if !matches!(value.place, Place::Convenience { .. }) => bail!("it uses the history"),
            _ if self.has_steady_variables => Symbolic::constant(&value, self.scope),
            _ => bail!("another breakpoint may change ${name}"),
        }
    }

    /// The value of `node`, seen through any reference.
    fn object(self, node: &Node) -> Result<Symbolic> {
        let value = self.value(node)?;
        // Terms share their parts, so nesting could make one too heavy to walk.
        value.word().map_or(Ok(()), |word| within_limit(&word))?;
        if matches!(value.ty.kind(), Kind::Reference(_)) {
            value.target(self.scope)
        } else {
            Ok(value)
        }
    }

    /// The value behind any pointers that its language dereferences implicitly.
    fn followed(self, mut value: Symbolic) -> Result<Symbolic> {
        for _ in 0..MOST_INDIRECTIONS {
            if !value.ty.is_followed_implicitly() {
                return Ok(value);
            }
            value = value.target(self.scope)?;
        }
        bail!("it follows too many references")
    }

    /// A value as an operator takes it, with wrappers removed and arrays decayed.
    fn operand(self, value: Symbolic) -> Result<Symbolic> {
        let value = self.followed(value)?;
        if value.ty.is_slice() {
            bail!("it has a slice");
        }
        if let Some(vector) = as_vector(&value)? {
            return Ok(vector);
        }
        if conversions::is_narrow_field(&value.ty, value.bit_count) {
            return Ok(Symbolic::computed(Type::int(), value.word()?));
        }
        let Some(target) = conversions::decay_target(&value.ty) else { return Ok(value) };
        let address = value.address().filter(|_| target.rules().has(Feature::DecayingArrays));
        let address = address.ok_or_else(|| error!("it has text or a whole array"))?;
        Ok(Symbolic::computed(target.pointer_to(), address))
    }

    fn operand_of(self, node: &Node) -> Result<Symbolic> {
        self.operand(self.object(node)?)
    }

    /// 1 if an operand is true, or any of its lanes is. Otherwise 0.
    fn truth(self, operand: &Symbolic) -> Result<Term> {
        conversions::refuse_member_pointer(&operand.ty)?;
        let is_false = match self.true_lanes(operand)? {
            Some((bits, _)) => bits.is_zero(),
            None => translate::is_zero(operand)?,
        };
        Ok(is_false.is_zero())
    }

    /// For a mask or a vector: the bits of the lanes that are true, and those of all lanes.
    fn true_lanes(self, operand: &Symbolic) -> Result<Option<(Term, u64)>> {
        if operand.ty.lanes().is_some() {
            let zeros = self.checked_unary(Unary::Not, operand)?;
            return self.true_lanes(&self.checked_unary(Unary::Not, &zeros)?);
        }
        let Some(all) = conversions::mask_lanes(&operand.ty).map(conversions::all_lanes) else {
            return Ok(None);
        };
        Ok(Some((operand.word()?.with(Integer::And, all), all)))
    }

    fn all(self, operand: &Symbolic) -> Result<Symbolic> {
        Ok(self.truth_value(match self.true_lanes(operand)? {
            Some((bits, all)) => bits.with(Integer::Equal, all),
            None => self.truth(operand)?,
        }))
    }

    fn checked_unary(self, operator: Unary, operand: &Symbolic) -> Result<Symbolic> {
        let typed = Checker::new(self.scope).unary(operator, &operand.ty)?;
        translate::run(&typed, &[operand], self.scope)
    }

    fn truth_value(self, truth: Term) -> Symbolic {
        Symbolic::computed(self.scope.rules().truth_type(), truth)
    }

    fn unary(self, operator: Unary, operand: &Node) -> Result<Symbolic> {
        if operator == Unary::SizeOf {
            let ty = match &operand.kind {
                Syntax::Type(ty) => self.scope.completed(ty),
                _ => self.object(operand)?.ty,
            };
            return Symbolic::constant(&conversions::size_of(&ty)?, self.scope);
        }
        let value = self.object(operand)?;
        match (operator, value.ty.kind()) {
            (Unary::AddressOf, _) => {
                let address = value.address().ok_or_else(|| error!("a value has no address"))?;
                return Ok(Symbolic::computed(value.ty.pointer_to(), address));
            }
            (Unary::Dereference, Kind::Array(array)) => {
                return value.part_at(0.into(), &array.element, self.scope);
            }
            (Unary::Dereference, _) => return value.target(self.scope),
            _ => {}
        }
        self.checked_unary(operator, &self.operand(value)?)
    }

    fn operands(self, operator: Binary, left: &Node, right: &Node) -> Result<(Symbolic, Symbolic)> {
        let has_borrows = self.scope.rules().has(Feature::Borrows);
        if has_borrows && literals::borrowed(left).or(literals::borrowed(right)).is_some() {
            bail!("it computes with a borrow");
        }
        let infers = operator.is_comparison() || operator.keeps_type() && !operator.is_shift();
        let is_swapped = infers && literals::is_unsuffixed(left);
        let (first, second) = if is_swapped { (right, left) } else { (left, right) };
        let first = self.object(first)?;
        let second = match infers {
            true => self.object(&*literals::typed_like(
                second,
                &self.followed(first.clone())?.ty,
                self.scope,
            )?)?,
            false => self.object(second)?,
        };
        if conversions::are_addresses(&first.ty, &second.ty) {
            bail!("it compares a reference with a raw pointer");
        }
        let (first, second) = (self.operand(first)?, self.operand(second)?);
        Ok(if is_swapped { (second, first) } else { (first, second) })
    }

    fn binary(self, operator: Binary, left: &Node, right: &Node) -> Result<Symbolic> {
        if matches!(operator, Binary::Comma | Binary::Repeat) {
            bail!("it has a comma or an @");
        }
        let (left, right) = self.operands(operator, left, right)?;
        if matches!(operator, Binary::LogicalAnd | Binary::LogicalOr) {
            return self.logical(operator == Binary::LogicalOr, &left, &right);
        }
        let typed = Checker::new(self.scope).binary(operator, &left.ty, &right.ty)?;
        translate::run(&typed, &[&left, &right], self.scope)
    }

    fn logical(self, is_or: bool, left: &Symbolic, right: &Symbolic) -> Result<Symbolic> {
        let mask = |bits, all: u64| Symbolic::computed(Type::mask(all.count_ones()), bits);
        let short_circuit = |first: Term, second, all: u64| {
            if is_or { first.choose(all, second) } else { first.choose(second, 0) }
        };
        let lanes = match conversions::are_combined_by_lane(&left.ty, &right.ty) {
            true => (self.true_lanes(left)?, self.true_lanes(right)?),
            false => (None, None),
        };
        Ok(match lanes {
            (None, None) => {
                self.truth_value(short_circuit(self.truth(left)?, self.truth(right)?, 1))
            }
            (None, Some((bits, all))) => mask(short_circuit(self.truth(left)?, bits, all), all),
            // A mask on the left is computed in any case.
            (Some((bits, all)), None) => {
                let spread = self.truth(right)?.choose(all, 0);
                mask(bits.with(if is_or { Integer::Or } else { Integer::And }, spread), all)
            }
            (Some((a, own)), Some((b, other))) if is_or => {
                mask(a.with(Integer::Or, b), own | other)
            }
            (Some((a, own)), Some((b, other))) => mask(a.with(Integer::And, b), own & other),
        })
    }

    fn conditional(self, condition: &Node, chosen: &Node, otherwise: &Node) -> Result<Symbolic> {
        let condition = self.truth(&self.operand_of(condition)?)?;
        let (a, b) = (self.object(chosen)?, self.object(otherwise)?);
        if a.ty.is_followed_implicitly() || b.ty.is_followed_implicitly() {
            bail!("it chooses between references");
        }
        let (a, b) = (self.operand(a)?, self.operand(b)?);
        let ty = conversions::common_type(&a.ty, &b.ty)
            .map_err(|_| error!("it chooses between values that are not numbers"))?;
        let converted = |value| translate::converted(value, &ty, self.scope)?.word();
        let word = condition.choose(converted(&a)?, converted(&b)?);
        Ok(Symbolic::computed(ty, word))
    }

    fn cast(self, value: Symbolic, ty: &Type) -> Result<Symbolic> {
        let ty = self.scope.completed(ty);
        let is_class = |ty: &Type| {
            ty.pointee().is_some_and(|it| it.record().is_some() && it.rules().has(Feature::Classes))
        };
        match (ty.kind(), value.ty.kind()) {
            (_, Kind::Opaque(_)) if value.address().is_some() => Ok(value.part(0, ty)),
            (Kind::Vector { .. }, Kind::Vector { .. }) if ty.size() == value.ty.size() => {
                Ok(value.part(0, ty))
            }
            _ if value.ty.is_followed_implicitly() => bail!("it casts a reference"),
            _ if let Some(typed) = Checker::new(self.scope).cast(&value.ty, &ty)? => {
                translate::run(&typed, &[&value], self.scope)
            }
            _ if is_class(&ty) && is_class(&value.ty) => bail!("it casts between classes"),
            _ => {
                let word = translate::converted(&self.operand(value)?, &ty, self.scope)?.word()?;
                Ok(Symbolic::computed(ty.clone(), word))
            }
        }
    }

    /// Whether an array takes part in the arithmetic of `node`.
    fn has_array(self, node: &Node) -> bool {
        match node.kind.is_arithmetic() {
            true => node.kind.children().into_iter().any(|child| self.has_array(child)),
            // A call gives no array, and lowering nested ones twice would take exponential time.
            false => {
                !matches!(node.kind, Syntax::Call(..))
                    && self.object(node).is_ok_and(|it| matches!(it.ty.kind(), Kind::Array(_)))
            }
        }
    }

    fn call(self, function: &Node, arguments: &[Node]) -> Result<Symbolic> {
        let may_index = self.scope.rules().has(Feature::CallSubscripts);
        match (&function.kind, arguments) {
            (Syntax::Name(name), [argument]) if self.scope.local(name).is_none() => {
                match builtin_name(&self.scope.canonical(name)) {
                    "any" | "all" | "isnan" | "isinf" if self.has_array(argument) => {
                        bail!("it has a whole array")
                    }
                    "any" => return Ok(self.truth_value(self.truth(&self.operand_of(argument)?)?)),
                    "all" => return self.all(&self.operand_of(argument)?),
                    test @ ("isnan" | "isinf") => {
                        let floats = self.operand_of(argument)?;
                        let typed = Checker::new(self.scope).classify(test, &floats.ty)?;
                        return translate::run(&typed, &[&floats], self.scope);
                    }
                    _ => {}
                }
            }
            (Syntax::Member(whole, method), []) if matches!(&**method, "size" | "len") => {
                if let Some((_, length)) = self.followed(self.object(whole)?)?.elements(self.scope)
                {
                    return Ok(Symbolic::computed(Type::integer(8, false), length));
                }
            }
            _ => {}
        }
        match may_index.then(|| self.object(function)).transpose()? {
            Some(array) if matches!(array.ty.kind(), Kind::Array(_)) => {
                self.element(array, arguments)
            }
            _ => bail!("it calls a function"),
        }
    }
}

/// The vector that `value` is or wraps.
fn as_vector(value: &Symbolic) -> Result<Option<Symbolic>> {
    let Some(ty) = value.ty.as_vector() else { return Ok(None) };
    if matches!(ty.kind(), Kind::Vector { is_inferred: true, .. }) && !value.has_chosen_lanes {
        bail!("the lanes of a {} are not stated; add .i32 or the like", value.ty);
    }
    Ok(Some(Symbolic { ty, ..value.clone() }))
}

fn within_limit(term: &Term) -> Result<()> {
    if term.weight() > Term::HEAVIEST {
        bail!("it needs more than {} operations", Term::HEAVIEST);
    }
    Ok(())
}
