//! What Lanai code means by its shifts and by its calls to helpers. It has no multiply or divide.

use crate::listing::{Remark, Routine};

const REGISTERS: usize = 32;
/// A call's second argument is in this register.
const SECOND_ARGUMENT: usize = 7;

/// What is known of a register. Values are told apart by the offset at which they were made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Meaning {
    Unknown,
    Constant(u32),
    /// All ones if the value is negative.
    Sign(Origin),
    /// 2ⁿ − 1 if the value is negative, else zero.
    Bias(Origin, u32),
    /// A value plus its bias, which makes a shift by n round towards zero.
    Biased(u32),
    /// The result of a subtraction.
    Difference,
    /// A difference, shifted right by n.
    ScaledDifference(u32),
}

type Origin = usize;

struct Registers {
    meanings: [Meaning; REGISTERS],
    origins: [Origin; REGISTERS],
}

/// Where the word jumps to, if it holds an address.
pub fn branch_target(word: u32) -> Option<u64> {
    (word >> 28 == 0xe && word & 2 == 0).then_some(u64::from(word & 0x01ff_fffc))
}

fn helper(name: &str) -> Option<(&'static str, &'static str)> {
    let (operation, size) = name.strip_prefix("__")?.strip_suffix("i3")?.rsplit_once(['s', 'd'])?;
    let operation = match operation {
        "mul" => "multiply",
        "div" => "signed divide",
        "udiv" => "unsigned divide",
        "mod" => "signed remainder",
        "umod" => "unsigned remainder",
        _ => return None,
    };
    size.is_empty().then_some((operation, if name.ends_with("di3") { "64-bit " } else { "" }))
}

/// The number whose product with the odd `factor` is 1, by Newton's method.
fn inverse(factor: u32) -> u32 {
    (0..4).fold(factor, |it, _| it.wrapping_mul(2_u32.wrapping_sub(factor.wrapping_mul(it))))
}

impl Registers {
    /// Origins count down from the top, where no offset is.
    fn unknown() -> Self {
        let mut meanings = [Meaning::Unknown; REGISTERS];
        (meanings[0], meanings[1]) = (Meaning::Constant(0), Meaning::Constant(u32::MAX));
        Self { meanings, origins: std::array::from_fn(|register| usize::MAX - register) }
    }

    fn set(&mut self, register: usize, meaning: Meaning, origin: Origin) {
        // The first two are wired to constants.
        if register > 1 {
            (self.meanings[register], self.origins[register]) = (meaning, origin);
        }
    }

    /// Follows one instruction, and says what it completes.
    fn step(&mut self, word: u32, offset: usize, is_relocated: bool) -> Option<String> {
        let register = |lowest: u32| (word >> lowest) as usize % REGISTERS;
        let (result, first, second) = (register(23), register(18), register(11));
        let mut note = None;
        let meaning = match word >> 28 {
            _ if is_relocated => Meaning::Unknown,
            7 => self.shift(word, first, &mut note),
            0..7 => self.with_constant(word, first, &mut note),
            // Between registers, and only without a condition.
            0xc if word & 0x1_00ff == 0 => self.between_registers(word >> 8 & 7, first, second),
            0xf if word >> 16 & 3 == 2 => {
                Meaning::Constant((word >> 18 & 31) << 16 | word & 0xffff)
            }
            _ => Meaning::Unknown,
        };
        let is_store = matches!(word >> 28, 9 | 0xb);
        let may_move_base = match word >> 28 {
            8..=0xb => word >> 16 & 1 == 1,
            0xf => word >> 15 & 7 == 6 && word >> 10 & 1 == 1,
            _ => false,
        };
        if may_move_base {
            self.set(first, Meaning::Unknown, offset + 1);
        }
        // Of the branches' group, only "set on condition" writes, and to the first operand.
        match word >> 28 {
            0xe if word & 2 != 0 => self.set(first, Meaning::Unknown, offset),
            0xe => {}
            _ if is_store => {}
            _ => self.set(result, meaning, offset),
        }
        note
    }

    fn shift(&self, word: u32, source: usize, note: &mut Option<String>) -> Meaning {
        let (is_arithmetic, right) = (word >> 16 & 1 == 1, -i32::from(word as i16));
        let Ok(right @ 1..32) = u32::try_from(right) else { return Meaning::Unknown };
        let (origin, divisor) = (self.origins[source], 1_u32 << right);
        match (is_arithmetic, self.meanings[source]) {
            (true, Meaning::Biased(bits)) if bits == right => {
                *note = Some(format!("signed divide by {divisor}"));
            }
            (true, _) if right == 31 => return Meaning::Sign(origin),
            (false, Meaning::Sign(of)) => return Meaning::Bias(of, 32 - right),
            (false, _) if right == 31 => return Meaning::Bias(origin, 1),
            (true, Meaning::Difference) => {
                *note = Some(format!("signed divide by {divisor} if exact, as for pointers"));
                return Meaning::ScaledDifference(right);
            }
            (false, _) => *note = Some(format!("unsigned divide by {divisor}")),
            (true, _) => {}
        }
        Meaning::Unknown
    }

    fn with_constant(&self, word: u32, source: usize, note: &mut Option<String>) -> Meaning {
        let is_high = word >> 16 & 1 == 1;
        let constant = if is_high { word << 16 } else { word & 0xffff };
        match (word >> 28, self.meanings[source]) {
            (0, Meaning::Constant(value)) => Meaning::Constant(value.wrapping_add(constant)),
            (2, Meaning::Constant(value)) => Meaning::Constant(value.wrapping_sub(constant)),
            (5, Meaning::Constant(value)) => Meaning::Constant(value | constant),
            (4, meaning) => {
                let mask = constant | if is_high { 0xffff } else { 0xffff_0000 };
                match meaning {
                    Meaning::Constant(value) => return Meaning::Constant(value & mask),
                    Meaning::Biased(bits) if mask == u32::MAX << bits => {
                        *note = Some(format!("round towards zero to a multiple of {}", !mask + 1));
                    }
                    _ => {}
                }
                Meaning::Unknown
            }
            _ => Meaning::Unknown,
        }
    }

    fn between_registers(&self, operation: u32, first: usize, second: usize) -> Meaning {
        let biased = |value: usize, bias: usize| match self.meanings[bias] {
            Meaning::Bias(of, bits) if of == self.origins[value] => Some(Meaning::Biased(bits)),
            _ => None,
        };
        match operation {
            0 | 5 if second == 0 => self.meanings[first],
            0 => biased(first, second).or(biased(second, first)).unwrap_or(Meaning::Unknown),
            2 if first != 0 => Meaning::Difference,
            _ => Meaning::Unknown,
        }
    }

    /// Describes a call, once its delay slot has run.
    fn call(&self, name: &str) -> Option<String> {
        let (operation, size) = helper(name)?;
        let note = format!("software {size}{operation}");
        let (Meaning::Constant(by), "") = (self.meanings[SECOND_ARGUMENT], size) else {
            return Some(note);
        };
        if operation == "multiply" && by % 2 == 1 && inverse(by) < by >> 8 {
            let shift = match self.meanings[SECOND_ARGUMENT - 1] {
                Meaning::ScaledDifference(bits) => bits,
                _ => 0,
            };
            let (odd, whole) = (inverse(by), u64::from(inverse(by)) << shift);
            let all = if shift > 0 { format!(", with the shift by {whole}") } else { "".into() };
            return Some(format!("{note} by {by:#x}: exact divide by {odd}{all}"));
        }
        let by = if operation.starts_with("unsigned") { by.into() } else { i64::from(by as i32) };
        Some(format!("{note} by {by}"))
    }
}

/// Notes what straight runs of code compute. Nothing is assumed across a label or a jump.
pub fn review(function: &Routine) -> Vec<Remark> {
    const PC: u32 = 2;
    let (mut remarks, mut registers) = (Vec::new(), Registers::unknown());
    let mut delayed_jump = None;
    for (index, &word) in function.code.as_chunks().0.iter().enumerate() {
        let (offset, word) = (4 * index, u32::from_be_bytes(word));
        let is_known = function.starts_instruction[offset];
        if !is_known || (function.is_label)(offset) {
            registers = Registers::unknown();
        }
        let relocated_to = (function.relocated_to)(offset);
        let note = is_known.then(|| registers.step(word, offset, relocated_to.is_some())).flatten();
        remarks.extend(note.map(|note| Remark::note(offset, note)));
        if let Some((jump, callee)) = delayed_jump.take() {
            let note = Option::and_then(callee, |name| registers.call(name));
            remarks.extend(note.map(|note| Remark::note(jump, note)));
            registers = Registers::unknown();
        }
        if let Some(target) = branch_target(word) {
            delayed_jump = Some((offset, relocated_to.or_else(|| (function.symbol_at)(target))));
        } else if word >> 23 & 31 == PC {
            delayed_jump = Some((offset, None));
        }
    }
    remarks
}
