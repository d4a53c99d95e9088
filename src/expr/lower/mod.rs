//! Lowering a condition to a term that a stub computes inside the program.
//!
//! The term is 0 only where the evaluator would find the condition false. Where the evaluator
//! would fail, the stub faults or gives up, and the evaluator then says why. An error here tells
//! the user why the condition needs a trap.

mod lanes;
mod parts;
mod scalars;

use lanedb_arch::register::{General, Register};
use lanedb_arch::stub::{Integer, Term};

use super::parser::parse;
use super::parts::MOST_INDIRECTIONS;
use super::syntax::{Binary, Node, Syntax, Unary};
use super::{Values, names, operators, rust};
use crate::Result;
use crate::error::{bail, error};
use crate::symbols::Language;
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
        let found = scope.symbolic(name).ok_or_else(|| error!("{name} is not known here"))??;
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

    /// What a value stands for beside an operator, behind the pointers that its language follows.
    fn followed(self, mut value: Symbolic) -> Result<Symbolic> {
        for _ in 0..MOST_INDIRECTIONS {
            if !value.ty.is_followed_implicitly() {
                return Ok(value);
            }
            value = value.target(self.scope)?;
        }
        bail!("it follows too many references")
    }

    /// A value that is about to be computed with.
    fn operand(self, value: Symbolic) -> Result<Symbolic> {
        let value = self.followed(value)?;
        if let Some(vector) = lanes::as_vector(&value)? {
            return Ok(vector);
        }
        if operators::is_narrow_field(&value.ty, value.bit_count) {
            return Ok(Symbolic::computed(Type::int(), value.word()?));
        }
        let Some(target) = operators::decay_target(&value.ty) else { return Ok(value) };
        let address = value
            .address()
            .filter(|_| !matches!(target.language(), Language::Fortran | Language::Rust));
        let address = address.ok_or_else(|| error!("it has text or a whole array"))?;
        Ok(Symbolic::computed(target.pointer_to(), address))
    }

    fn operand_of(self, node: &Node) -> Result<Symbolic> {
        self.operand(self.object(node)?)
    }

    /// 1 if an operand is true, or any of its lanes is. Otherwise 0.
    fn truth(self, operand: &Symbolic) -> Result<Term> {
        let lanes = lanes::true_lanes(operand)?.map(|(bits, _)| bits.is_zero());
        Ok(lanes.map_or_else(|| scalars::is_zero(operand), Ok)?.is_zero())
    }

    fn truth_value(self, truth: Term) -> Symbolic {
        Symbolic::computed(operators::truth_type(self.scope), truth)
    }

    fn unary(self, operator: Unary, operand: &Node) -> Result<Symbolic> {
        if operator == Unary::SizeOf {
            let ty = match &operand.kind {
                Syntax::Type(ty) => self.scope.completed(ty),
                _ => self.object(operand)?.ty,
            };
            return Symbolic::constant(&operators::size_of(&ty)?, self.scope);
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
        let value = self.operand(value)?;
        match self.lanewise_unary(operator, &value)? {
            Some(result) => Ok(result),
            None if operator != Unary::Not => self.scalar_unary(operator, &value),
            None if operators::is_rust_integer(&value.ty, self.scope) => {
                Ok(Symbolic::computed(value.ty.clone(), value.word()?.with(Integer::Xor, u64::MAX)))
            }
            None => Ok(self.truth_value(scalars::is_zero(&value)?)),
        }
    }

    fn operands(self, operator: Binary, left: &Node, right: &Node) -> Result<(Symbolic, Symbolic)> {
        let is_rust = self.scope.language() == Language::Rust;
        if is_rust && rust::borrowed(left).or(rust::borrowed(right)).is_some() {
            bail!("it computes with a borrow");
        }
        let infers = operator.is_comparison() || operator.keeps_type() && !operator.is_shift();
        let is_swapped = infers && rust::is_unsuffixed(left);
        let (first, second) = if is_swapped { (right, left) } else { (left, right) };
        let first = self.object(first)?;
        let second = match infers {
            true => self.object(&*rust::typed_like(
                second,
                &self.followed(first.clone())?.ty,
                self.scope,
            )?)?,
            false => self.object(second)?,
        };
        if rust::are_addresses(&first.ty, &second.ty) {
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
        let is_logical = matches!(operator, Binary::LogicalAnd | Binary::LogicalOr);
        let is_mask = matches!(left.ty.kind(), Kind::Mask { .. });
        if (is_mask || !is_logical)
            && let Some(result) = self.lanewise(operator, &left, &right)?
        {
            return Ok(result);
        }
        if !is_logical && !operator.is_comparison() {
            return self.arithmetic(operator, &left, &right);
        }
        let truths = || Ok::<_, crate::Error>((self.truth(&left)?, self.truth(&right)?));
        Ok(self.truth_value(match (operator, is_mask) {
            // A mask on the left decides nothing alone, so the right is computed in any case.
            (Binary::LogicalAnd, true) => truths().map(|(a, b)| a.with(Integer::And, b))?,
            (Binary::LogicalOr, true) => truths().map(|(a, b)| a.with(Integer::Or, b))?,
            (Binary::LogicalAnd, false) => truths().map(|(a, b)| a.choose(b, 0))?,
            (Binary::LogicalOr, false) => truths().map(|(a, b)| a.choose(1, b))?,
            _ => self.compare(operator, &left, &right)?,
        }))
    }

    fn conditional(self, condition: &Node, chosen: &Node, otherwise: &Node) -> Result<Symbolic> {
        let condition = self.truth(&self.operand_of(condition)?)?;
        let (a, b) = (self.object(chosen)?, self.object(otherwise)?);
        if a.ty.is_followed_implicitly() || b.ty.is_followed_implicitly() {
            bail!("it chooses between references");
        }
        let (a, b) = (self.operand(a)?, self.operand(b)?);
        let ty = operators::common_type(&a.ty, &b.ty)
            .map_err(|_| error!("it chooses between values that are not numbers"))?;
        let word = condition.choose(self.converted(&a, &ty)?, self.converted(&b, &ty)?);
        Ok(Symbolic::computed(ty, word))
    }

    fn cast(self, value: Symbolic, ty: &Type) -> Result<Symbolic> {
        let ty = self.scope.completed(ty);
        let is_class = |ty: &Type| {
            ty.pointee().is_some_and(|it| it.record().is_some() && it.language() == Language::Cpp)
        };
        match (ty.kind(), value.ty.kind()) {
            (_, Kind::Opaque(_)) if value.address().is_some() => Ok(value.part(0, ty)),
            (Kind::Vector { .. }, Kind::Vector { .. }) if ty.size() == value.ty.size() => {
                Ok(value.part(0, ty))
            }
            _ if value.ty.is_followed_implicitly() => bail!("it casts a reference"),
            (Kind::Integer { .. }, Kind::Float(_)) if self.scope.language() == Language::Rust => {
                bail!("it has a cast that saturates")
            }
            _ if is_class(&ty) && is_class(&value.ty) => bail!("it casts between classes"),
            _ => Ok(Symbolic::computed(ty.clone(), self.converted(&self.operand(value)?, &ty)?)),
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
        let is_fortran = self.scope.language() == Language::Fortran;
        match (&function.kind, arguments) {
            (Syntax::Name(name), [argument]) if self.scope.local(name).is_none() => {
                match &*self.scope.canonical(name) {
                    "any" | "all" | "isnan" | "isinf" if self.has_array(argument) => {
                        bail!("it has a whole array")
                    }
                    "any" => return Ok(self.truth_value(self.truth(&self.operand_of(argument)?)?)),
                    "all" => return self.all(&self.operand_of(argument)?),
                    test @ ("isnan" | "isinf") => {
                        return lanes::classify(test == "isnan", &self.operand_of(argument)?);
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
        match is_fortran.then(|| self.object(function)).transpose()? {
            Some(array) if matches!(array.ty.kind(), Kind::Array(_)) => {
                self.element(array, arguments)
            }
            _ => bail!("it calls a function"),
        }
    }
}

fn within_limit(term: &Term) -> Result<()> {
    if term.weight() > Term::HEAVIEST {
        bail!("it needs more than {} operations", Term::HEAVIEST);
    }
    Ok(())
}
