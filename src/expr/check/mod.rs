//! The type checker. From an operator and its operands' types it builds a [`Typed`] tree in which
//! every conversion, stride and lane is explicit. The evaluator computes that tree, and a compiled
//! condition translates it, so neither decides a type.
//!
//! It runs once for each operator, and not for the whole expression, because an operand's type may
//! depend on the program's memory: an array's bounds, or an object's dynamic class.

pub(super) mod conversions;
pub(super) mod literals;
#[cfg(test)]
mod tests;
pub(super) mod tree;

use self::conversions::{common_type, is_mask, mask_lanes, promoted};
use self::tree::{Operation, Test, Typed};
use crate::Result;
use crate::error::{bail, error};
use crate::lang::Feature;
use crate::lang::operator::{Binary, Unary};
use crate::types::{Kind, Type};
use crate::value::Scope;

#[derive(Clone, Copy)]
pub struct Checker<'a> {
    scope: Scope<'a>,
}

impl<'a> Checker<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        Self { scope }
    }

    /// Finding the frame's language reads debug information, so callers ask this last.
    fn has(self, feature: Feature) -> bool {
        self.scope.rules().has(feature)
    }

    /// `+`, `-`, `~` or `!`, on a scalar, a mask or a vector.
    pub fn unary(self, operator: Unary, ty: &Type) -> Result<Typed> {
        conversions::refuse_member_pointer(ty)?;
        Ok(self.unary_on_lanes(operator, ty)?.sliced_if(ty.is_slice()))
    }

    fn unary_on_lanes(self, operator: Unary, ty: &Type) -> Result<Typed> {
        let whole = Typed::operand(0, ty);
        match (operator, mask_lanes(ty), ty.lanes()) {
            (Unary::Not, ..) if ty.is_declared_mask() => Ok(self.truth(Test::IsZero(whole))),
            (Unary::Not | Unary::Complement, Some(count), _) => {
                let inverted = Operation::Complement(whole.to(&word()).into());
                Ok(as_mask(Typed::new(word(), inverted), count))
            }
            (_, _, Some((lane, count)))
                if operator == Unary::Not || operator == Unary::Complement && is_mask(ty) =>
            {
                Ok(Typed::mask(count, Test::IsZero(Typed::lane(0, lane))))
            }
            (_, _, Some((lane, count))) => {
                let each = self.scalar_unary(operator, Typed::lane(0, lane))?;
                Ok(Typed::vector(count, if ty.is_slice() { each } else { each.to(lane) }))
            }
            _ => self.scalar_unary(operator, whole),
        }
    }

    fn scalar_unary(self, operator: Unary, operand: Typed) -> Result<Typed> {
        let is_unpromoted = matches!(operand.ty.kind(), Kind::Integer { .. })
            && self.has(Feature::IntegersUnpromoted);
        let ty = if is_unpromoted { operand.ty.clone() } else { promoted(&operand.ty) };
        Ok(match operator {
            Unary::Not if !is_unpromoted => self.truth(Test::IsZero(operand)),
            Unary::Complement if ty.float_format().is_some() => bail!("~ needs an integer"),
            Unary::Not | Unary::Complement => Typed::new(ty, Operation::Complement(operand.into())),
            Unary::Negate => Typed::new(ty, Operation::Negate(operand.into())),
            _ => operand.to(&ty),
        })
    }

    /// An arithmetic operator or a comparison, on scalars, masks or vectors. The elements of a slice
    /// convert as scalars do, and the lanes of a vector keep their type.
    pub fn binary(self, operator: Binary, left: &Type, right: &Type) -> Result<Typed> {
        if !matches!(operator, Binary::Equal | Binary::NotEqual)
            || left.member_pointer().is_none()
            || right.member_pointer().is_none()
        {
            [left, right].into_iter().try_for_each(conversions::refuse_member_pointer)?;
        }
        let is_slice = left.is_slice() || right.is_slice();
        Ok(self.binary_on_lanes(operator, left, right)?.sliced_if(is_slice))
    }

    fn binary_on_lanes(self, operator: Binary, left: &Type, right: &Type) -> Result<Typed> {
        let is_slice = left.is_slice() || right.is_slice();
        let (left_lanes, right_lanes) = self.lanes(operator, left, right);
        let Some((lane, count)) = left_lanes.clone().or(right_lanes.clone()) else {
            return self.without_lanes(operator, Typed::operand(0, left), Typed::operand(1, right));
        };
        let vector = if is_mask(left) { right } else { left };
        let has_one_mask = is_mask(left) != is_mask(right) && vector.lanes().is_some();
        if has_one_mask && (!is_slice || operator == Binary::And) {
            if operator != Binary::And {
                bail!(
                    "only & combines a mask with a vector; to choose between lanes, use mask ? a : b"
                );
            }
            let mask = usize::from(is_mask(right));
            return Ok(Typed::new(vector.clone(), Operation::Select { mask, vector: 1 - mask }));
        }
        let in_lane = |index, ty, lanes: Option<(Type, u64)>| match lanes {
            Some((_, other)) if other != count && is_slice => {
                bail!("the slices have {count} and {other} elements")
            }
            Some((_, other)) if other != count => {
                bail!("the vectors have {count} and {other} lanes")
            }
            Some((own, _)) => Ok(Typed::lane(index, &own)),
            // As in GNU C, `v == 0.1` compares with the float nearest to 0.1.
            None if lane.float_format().is_some() && !is_slice => {
                Ok(Typed::operand(index, ty).to(&lane))
            }
            None => Ok(Typed::operand(index, ty)),
        };
        let (a, b) = (in_lane(0, left, left_lanes)?, in_lane(1, right, right_lanes)?);
        if operator.is_comparison() {
            return Ok(Typed::mask(count, self.comparison(operator, a, b)?));
        }
        // Integer lanes keep their width. They widen only to hold an address or a fraction.
        let each = self.arithmetic(operator, a, b).map_err(|error| error!("lane 0: {error}"))?;
        let widens = each.ty.integer_signedness().is_none() || each.ty.size() > lane.size().max(4);
        let stays_mask = is_mask(left) && is_mask(right) && is_bitwise(operator);
        let widens = widens || is_slice && !stays_mask;
        Ok(Typed::vector(count, if widens { each } else { each.to(&lane) }))
    }

    /// The type and the number of each operand's lanes. A mask counts as an integer, except where
    /// it is an array of logicals that is compared element by element, or comes from a slice.
    fn lanes(self, operator: Binary, left: &Type, right: &Type) -> (Lanes, Lanes) {
        let is_logical = |ty: &Type| matches!(ty.kind(), Kind::Mask { .. } | Kind::Bool);
        let splits_masks = operator.is_comparison()
            && is_logical(left)
            && is_logical(right)
            && self.has(Feature::WholeArrays);
        let joins_masks = is_mask(left) && is_mask(right) && is_bitwise(operator);
        let splits = |ty: &Type| splits_masks || ty.is_slice() && !joins_masks;
        let lanes = |ty: &Type| match mask_lanes(ty).filter(|_| splits(ty)) {
            Some(count) => Some((Type::boolean(), count.into())),
            None => ty.lanes().map(|(lane, count)| (lane.clone(), count)),
        };
        (lanes(left), lanes(right))
    }

    fn without_lanes(self, operator: Binary, left: Typed, right: Typed) -> Result<Typed> {
        let count = match (operator, mask_lanes(&left.ty).zip(mask_lanes(&right.ty))) {
            (Binary::And, Some((a, b))) => a.min(b),
            (Binary::Or | Binary::Xor, Some((a, b))) => a.max(b),
            _ if operator.is_comparison() => {
                return Ok(self.truth(self.comparison(operator, left, right)?));
            }
            _ => return self.arithmetic(operator, left, right),
        };
        let are_declared = left.ty.is_declared_mask() && right.ty.is_declared_mask();
        let declared = [&left.ty, &right.ty].into_iter().find(|it| mask_lanes(it) == Some(count));
        let declared = declared.filter(|_| are_declared).cloned();
        let mask = as_mask(left.to(&word()).with(operator, right.to(&word())), count);
        Ok(if let Some(ty) = declared { mask.to(&ty) } else { mask })
    }

    /// A comparison of two scalars.
    pub fn comparison(self, operator: Binary, left: Typed, right: Typed) -> Result<Test> {
        let ty = match left.ty.pointee().or(right.ty.pointee()) {
            Some(_) => word(),
            None => common_type(&left.ty, &right.ty)?,
        };
        let left = self.upcast(left, &right.ty);
        let right = self.upcast(right, &left.ty);
        Ok(Test::Compare(operator, left.widened(&ty), right.widened(&ty)))
    }

    /// `pointer` as one of type `other`, if that points to a base of its class.
    fn upcast(self, pointer: Typed, other: &Type) -> Typed {
        match pointer.ty.pointee().zip(other.pointee()) {
            Some((class, base))
                if class.rules().has(Feature::Classes)
                    && self.scope.steps_to_base(class, base).is_some() =>
            {
                Typed::new(other.clone(), Operation::Upcast(pointer.into()))
            }
            _ => pointer,
        }
    }

    /// An arithmetic, bitwise or shift operator on two scalars.
    pub fn arithmetic(self, operator: Binary, left: Typed, right: Typed) -> Result<Typed> {
        let long = |operand: Typed| operand.to(&Type::long());
        match (operator, left.ty.pointee(), right.ty.pointee()) {
            (Binary::Subtract, Some(a), Some(b)) if a.size() == b.size() => {
                let stride = self.stride(a)?;
                Ok(long(left).with(operator, long(right)).with(Binary::Divide, stride))
            }
            (Binary::Add | Binary::Subtract, Some(_), Some(_)) => bail!(
                "{} and {} cannot be combined: only pointers to equal sizes can be subtracted",
                left.ty,
                right.ty
            ),
            (Binary::Add, _, Some(_)) => self.arithmetic(operator, right, left),
            (Binary::Add | Binary::Subtract, Some(target), _) => {
                if right.ty.float_format().is_some() {
                    bail!("a pointer cannot be moved by a floating-point number");
                }
                let bytes = long(right).with(Binary::Multiply, self.stride(target)?);
                let ty = left.ty.clone();
                Ok(long(left).with(operator, bytes).to(&ty))
            }
            _ => self.numeric(operator, left, right),
        }
    }

    /// The bytes by which a pointer to `target` moves.
    fn stride(self, target: &Type) -> Result<Typed> {
        match self.scope.completed(target).size() {
            0 => bail!(
                Unavailable,
                "the size of {target} is not known, so its pointers cannot be moved"
            ),
            size => Ok(Typed::new(Type::long(), Operation::Constant(size))),
        }
    }

    fn numeric(self, operator: Binary, left: Typed, right: Typed) -> Result<Typed> {
        use Binary::*;
        let other = if operator.is_shift() { &left.ty } else { &right.ty };
        let are_alike = match (left.ty.kind(), other.kind()) {
            (Kind::Integer { signed: a, .. }, Kind::Integer { signed: b, .. }) => {
                a == b && left.ty.size() == other.size()
            }
            (Kind::Bool, Kind::Bool) => matches!(operator, And | Or | Xor),
            _ => false,
        };
        let as_integer = |ty: &Type| ty.pointee().map_or_else(|| ty.clone(), |_| word());
        let ty = match are_alike && self.has(Feature::IntegersUnpromoted) {
            true => left.ty.clone(),
            false => common_type(&as_integer(&left.ty), &as_integer(other))?,
        };
        let takes_floats = matches!(operator, Add | Subtract | Multiply | Divide)
            || operator == Remainder && self.has(Feature::FloatRemainder);
        if !takes_floats && ty.float_format().or(right.ty.float_format()).is_some() {
            bail!("this operator needs integers");
        }
        Ok(left
            .widened(&ty)
            .with(operator, if operator.is_shift() { right } else { right.widened(&ty) }))
    }

    /// `isnan` or `isinf`, as `name` says: a mask for a vector, and 0 or 1 for a scalar.
    pub fn classify(self, name: &str, ty: &Type) -> Result<Typed> {
        let float = ty.lanes().map_or(ty, |lanes| lanes.0);
        float.float_format().ok_or_else(|| {
            error!("{name} needs floating-point values, and these are {float}; add .f32 or .f64")
        })?;
        let test = if name == "isnan" { Test::IsNan } else { Test::IsInfinite };
        Ok(match ty.lanes() {
            Some((lane, count)) => {
                Typed::mask(count, test(Typed::lane(0, lane))).sliced_if(ty.is_slice())
            }
            None => Typed::new(Type::int(), Operation::Test(test(Typed::operand(0, ty)).into())),
        })
    }

    /// A cast that differs from C's conversion, if this one does.
    pub fn cast(self, from: &Type, to: &Type) -> Result<Option<Typed>> {
        let saturated =
            || Typed::new(to.clone(), Operation::Saturate(Typed::operand(0, from).into()));
        Ok(self.scope.rules().cast_saturates(from, to)?.then(saturated))
    }

    fn truth(self, test: Test) -> Typed {
        Typed::new(self.scope.rules().truth_type(), Operation::Test(test.into()))
    }
}

type Lanes = Option<(Type, u64)>;

fn is_bitwise(operator: Binary) -> bool {
    matches!(operator, Binary::And | Binary::Or | Binary::Xor)
}

/// The type in which addresses and the bits of masks are computed.
fn word() -> Type {
    Type::integer(8, false)
}

/// The low `count` bits of a word, as a mask.
fn as_mask(bits: Typed, count: u32) -> Typed {
    let all = Typed::new(word(), Operation::Constant(conversions::all_lanes(count)));
    bits.with(Binary::And, all).to(&Type::mask(count))
}
