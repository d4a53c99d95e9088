//! Lowering lane-wise operators. Each lane is computed as a scalar, so a stub needs no vector
//! instruction but a store, and serves every lane type on every CPU.

use lanedb_arch::stub::{Integer, Term};

use super::{Lowering, scalars};
use crate::Result;
use crate::error::bail;
use crate::expr::lanes::{mask_combination, result_lane};
use crate::expr::syntax::{Binary, Unary};
use crate::symbols::Language;
use crate::types::{Kind, Type};
use crate::value::{Holder, Symbolic};

/// The vector that `value` is or wraps.
pub fn as_vector(value: &Symbolic) -> Result<Option<Symbolic>> {
    let Some(ty) = value.ty.as_vector() else { return Ok(None) };
    if matches!(ty.kind(), Kind::Vector { is_inferred: true, .. }) && !value.has_chosen_lanes {
        bail!("the lanes of a {} are not stated; add .i32 or the like", value.ty);
    }
    Ok(Some(Symbolic { ty, ..value.clone() }))
}

fn split(vector: &Symbolic) -> Result<Option<Vec<Symbolic>>> {
    let Some((lane, count)) = vector.ty.lanes() else { return Ok(None) };
    if !(1..=64).contains(&count) {
        bail!("it has a vector of {count} lanes");
    }
    Ok(Some((0..count).map(|index| vector.part(index * lane.size(), lane.clone())).collect()))
}

fn all_lanes(count: u32) -> u64 {
    u64::MAX.unbounded_shr(64_u32.saturating_sub(count))
}

fn mask(count: u32, bits: Term) -> Symbolic {
    Symbolic::computed(Type::mask(count), bits.with(Integer::And, all_lanes(count)))
}

/// A mask from the truth, 0 or 1, of each lane.
fn mask_of(truths: impl Iterator<Item = Result<Term>>) -> Result<Symbolic> {
    let truths: Vec<_> = truths.collect::<Result<_>>()?;
    let count = truths.len() as u32;
    let append = |bits: Term, truth| bits.with(Integer::ShiftLeft, 1).with(Integer::Or, truth);
    Ok(mask(count, truths.into_iter().rev().fold(0.into(), append)))
}

/// The bits of the lanes for which a mask or a vector is true, and the number of lanes.
pub fn true_lanes(value: &Symbolic) -> Result<Option<(Term, u32)>> {
    if let Some(lanes) = split(value)? {
        return true_lanes(&mask_of(lanes.iter().map(|it| Ok(scalars::is_zero(it)?.is_zero())))?);
    }
    let Kind::Mask { lanes } = *value.ty.kind() else { return Ok(None) };
    Ok(Some((value.word()?.with(Integer::And, all_lanes(lanes)), lanes)))
}

/// `isnan` or `isinf`.
pub fn classify(wants_nan: bool, argument: &Symbolic) -> Result<Symbolic> {
    match split(argument)? {
        Some(lanes) => mask_of(lanes.iter().map(|lane| scalars::classify(wants_nan, lane))),
        None => Ok(Symbolic::computed(Type::int(), scalars::classify(wants_nan, argument)?)),
    }
}

impl Lowering<'_> {
    fn join(self, lane: &Type, values: &[Symbolic]) -> Result<Symbolic> {
        let size = lane.size();
        let piece = |(index, value): (u64, _)| {
            Ok((index * size..(index + 1) * size, Holder::Word(self.converted(value, lane)?)))
        };
        let pieces = (0..).zip(values).map(piece).collect::<Result<_>>()?;
        Ok(Symbolic::new(lane.vector_of(size * values.len() as u64), Holder::Pieces(pieces)))
    }

    pub(super) fn all(self, operand: &Symbolic) -> Result<Symbolic> {
        Ok(self.truth_value(match true_lanes(operand)? {
            Some((bits, count)) => bits.with(Integer::Equal, all_lanes(count)),
            None => self.truth(operand)?,
        }))
    }

    /// `None` unless the operand is a vector, or the operator inverts a mask.
    pub(super) fn lanewise_unary(
        self,
        operator: Unary,
        operand: &Symbolic,
    ) -> Result<Option<Symbolic>> {
        if let (Kind::Mask { lanes }, Unary::Not | Unary::Complement) =
            (operand.ty.kind(), operator)
        {
            return Ok(Some(mask(*lanes, operand.word()?.with(Integer::Xor, u64::MAX))));
        }
        let Some(lanes) = split(operand)? else { return Ok(None) };
        if operator == Unary::Not {
            return mask_of(lanes.iter().map(scalars::is_zero)).map(Some);
        }
        let results: Result<Vec<_>> =
            lanes.iter().map(|it| self.scalar_unary(operator, it)).collect();
        self.join(&lanes[0].ty, &results?).map(Some)
    }

    /// `None` unless an operand is a vector, or the operator combines masks.
    pub(super) fn lanewise(
        self,
        operator: Binary,
        left: &Symbolic,
        right: &Symbolic,
    ) -> Result<Option<Symbolic>> {
        let has_mask = [left, right].iter().any(|it| matches!(it.ty.kind(), Kind::Mask { .. }));
        if has_mask && operator.is_comparison() && self.scope.language() == Language::Fortran {
            bail!("it compares a mask lane by lane");
        }
        if let Some((operator, count)) = mask_combination(operator, &left.ty, &right.ty) {
            let operator = scalars::integer_operator(operator, false)?;
            return Ok(Some(mask(count, left.word()?.with(operator, right.word()?))));
        }
        let Some((lane, count)) = left.ty.lanes().or(right.ty.lanes()) else { return Ok(None) };
        if has_mask {
            bail!("it combines a mask with a vector");
        }
        let spread = |operand: &Symbolic| match split(operand)? {
            Some(lanes) if lanes.len() as u64 == count => Ok(lanes),
            Some(_) => bail!("its vectors differ in their number of lanes"),
            None if lane.float_format().is_some() => {
                let scalar = Symbolic::computed(lane.clone(), self.converted(operand, lane)?);
                Ok(vec![scalar; count.min(64) as usize])
            }
            None => Ok(vec![operand.clone(); count.min(64) as usize]),
        };
        let pairs = spread(left)?.into_iter().zip(spread(right)?);
        if operator.is_comparison() {
            return mask_of(pairs.map(|(a, b)| self.compare(operator, &a, &b))).map(Some);
        }
        let results: Vec<_> =
            pairs.map(|(a, b)| self.arithmetic(operator, &a, &b)).collect::<Result<_>>()?;
        self.join(result_lane(lane, results.first().map(|it| &it.ty)), &results).map(Some)
    }
}
