//! Unwinding by call frame information.

use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindExpression, Value};

use super::frame::{CALLEE_SAVED, RBP, Recovered};
use super::{CallFrame, StackEnd};
use crate::Address;
use crate::symbols::UnwindRow;
use crate::target::Memory;

/// Expressions can loop.
const MAX_OPERATIONS: u32 = 1000;

/// A row, applied to one frame.
pub(super) struct Rules<'a> {
    pub row: &'a UnwindRow,
    pub frame: &'a CallFrame,
    pub memory: &'a dyn Memory,
}

impl Rules<'_> {
    pub fn cfa(&self) -> Option<Address> {
        match &self.row.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some(Address(self.frame.register(register.0).value?) + *offset as u64)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        }
    }

    pub fn caller(&self) -> Result<CallFrame, StackEnd> {
        let rule = match &self.row.return_address {
            None | Some(RegisterRule::Undefined) => return Err(StackEnd::Outermost),
            Some(rule) => rule,
        };
        let cfa = self
            .frame
            .cfa
            .ok_or_else(|| StackEnd::corrupt("the frame's address cannot be computed"))?;
        let return_address = self.recover(super::frame::RIP, rule, cfa);
        let mut caller = self.frame.caller(return_address, cfa, &CALLEE_SAVED)?;
        let are_restored = self.has_left_realigned_frame(cfa);
        for (number, rule) in &self.row.registers {
            let is_stale = are_restored && matches!(rule, RegisterRule::Expression(_));
            let rule = if is_stale { &RegisterRule::SameValue } else { rule };
            caller.set_register(*number, self.recover(*number, rule, cfa));
        }
        if self.row.is_signal_trampoline {
            caller.is_return_address = false;
            caller.interrupted_context = self.frame.stack_pointer();
        }
        Ok(caller)
    }

    /// Where gcc aligns the stack for vectors, it finds the saved registers through rbp, and goes
    /// on saying so after the epilogue has restored them all. rbp then points outside the frame.
    fn has_left_realigned_frame(&self, cfa: Address) -> bool {
        let slot = self.row.registers.iter().find_map(|(number, rule)| match rule {
            RegisterRule::Expression(slot) if *number == RBP => self.evaluate(slot, Some(cfa)),
            _ => None,
        });
        let is_outside = |(slot, top): (Address, Address)| !(top..cfa).contains(&slot);
        matches!(self.row.cfa, CfaRule::RegisterAndOffset { .. })
            && slot.zip(self.frame.stack_pointer()).is_some_and(is_outside)
    }

    fn recover(&self, number: u16, rule: &RegisterRule<usize>, cfa: Address) -> Recovered {
        match rule {
            RegisterRule::Undefined | RegisterRule::Architectural => Recovered::default(),
            RegisterRule::SameValue => self.frame.register(number),
            RegisterRule::Register(other) => self.frame.register(other.0),
            RegisterRule::Constant(value) => Recovered::computed(Some(*value)),
            RegisterRule::Offset(offset) => Recovered::load(cfa + *offset as u64, self.memory),
            RegisterRule::ValOffset(offset) => Recovered::computed(Some((cfa + *offset as u64).0)),
            RegisterRule::Expression(expression) => self
                .evaluate(expression, Some(cfa))
                .map_or_else(Recovered::default, |slot| Recovered::load(slot, self.memory)),
            RegisterRule::ValExpression(expression) => {
                Recovered::computed(self.evaluate(expression, Some(cfa)).map(|value| value.0))
            }
        }
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<Address>,
    ) -> Option<Address> {
        let mut evaluation = self.row.evaluation(expression)?;
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa.0);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => {
                    return evaluation.value_result()?.to_u64(u64::MAX).ok().map(Address);
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(self.frame.register(register.0).value?)),
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mut bytes = [0; 8];
                    self.memory.read_exact(Address(address), bytes.get_mut(..size.into())?).ok()?;
                    evaluation.resume_with_memory(Value::Generic(u64::from_le_bytes(bytes)))
                }
                _ => return None,
            };
        }
    }
}
