//! The encodings of vector arithmetic.

use super::opcodes::{FIRST_VOP1, FIRST_VOP3, VECTOR, VINTRP};
use super::reader::{
    FIRST_CONDITION, FIRST_CONSTANT, FIRST_VECTOR, LDS_DIRECT, LITERAL, Reader, VCC, width,
};

const LAST_ATTRIBUTE: u32 = 32;

fn is_float(letter: u8) -> bool {
    matches!(letter, b'h' | b'f' | b'd')
}

/// Lane moves and operations with a built-in literal have no long encoding.
fn is_only_short(operands: &[u8]) -> bool {
    operands.iter().any(|letter| matches!(letter, b'S' | b's' | b'k'))
}

impl Reader<'_> {
    /// VOP1, VOP2 and VOPC, whose opcodes count from `first`.
    pub fn short_vector(&mut self, first: u32, at: u32, bits: u32) -> Option<()> {
        let number = first + self.field(at, bits);
        let operands = &self.mnemonic(&VECTOR, number)?.operands;
        if !operands.is_empty() && !is_only_short(operands) {
            self.put("_e32");
        }
        let mut is_first_source = true;
        for (position, &letter) in operands.iter().enumerate() {
            match letter {
                b'C' | b'c' | b'm' => self.next().scalar(VCC, 2)?,
                b'k' => self.next().literal(),
                b'S' => {
                    let code = self.field(17, 8);
                    self.next().scalar(code, 1)?;
                }
                _ if position == 0 => self.vector_at(17, width(letter))?,
                _ if std::mem::take(&mut is_first_source) => {
                    let code = self.field(0, 9);
                    self.next().first_source(code, letter, true)?;
                }
                b's' => {
                    let code = Some(self.field(9, 8)).filter(|&code| code != LITERAL)?;
                    self.next().source(code, 1, true)?;
                }
                _ => self.vector_at(9, width(letter))?,
            }
        }
        Some(())
    }

    fn first_source(&mut self, code: u32, letter: u8, is_short: bool) -> Option<()> {
        match (code, letter) {
            (..FIRST_VECTOR, b'V') => None,
            (LITERAL, b'h') if is_short && self.field(48, 16) != 0 => None,
            (LDS_DIRECT, _) => (width(letter) == 1).then(|| self.put("src_lds_direct")),
            (..FIRST_VECTOR, b'v') | (FIRST_VECTOR.., b's') => None,
            (FIRST_CONSTANT..FIRST_CONDITION, b'h') => None,
            _ => self.source(code, width(letter), is_short),
        }
    }

    /// VOP3.
    pub fn long_vector(&mut self) -> Option<()> {
        let number = self.field(17, 9);
        let operands = &self.mnemonic(&VECTOR, number)?.operands;
        if is_only_short(operands) {
            return None;
        }
        if !(FIRST_VOP3..FIRST_VOP1).contains(&number) {
            self.put("_e64");
        }
        // The carry's register takes the place of the bits for absolute values and clamping.
        let has_carry = operands.contains(&b'c');
        let mut source = 0;
        for (position, &letter) in operands.iter().enumerate() {
            let code = match letter {
                b'c' => self.field(8, 7),
                b'C' => self.field(0, 8),
                b'm' => self.field(50, 9),
                _ if position == 0 => {
                    self.vector_at(0, width(letter))?;
                    continue;
                }
                _ => {
                    self.next().modified_source(source, letter, has_carry)?;
                    source += 1;
                    continue;
                }
            };
            self.next().scalar(code, 2)?;
        }
        let result = operands.first().copied().unwrap_or(b'-');
        if is_float(result) && !has_carry {
            self.flags(&[(11, "clamp")]);
        }
        if is_float(result) || result == b'j' {
            let scale = self.field(59, 2);
            self.put(["", " mul:2", " mul:4", " div:2"][scale as usize]);
        }
        Some(())
    }

    fn modified_source(&mut self, index: u32, letter: u8, has_carry: bool) -> Option<()> {
        let code = self.field(32 + 9 * index, 9);
        let is_negated = is_float(letter) && self.bit(61 + index);
        let is_absolute = is_float(letter) && !has_carry && self.bit(8 + index);
        let (before, after) = match (is_negated, is_absolute) {
            (true, true) => ("-|", "|"),
            (false, true) => ("|", "|"),
            // A minus sign would read as another constant.
            (true, false) if (FIRST_CONSTANT..FIRST_CONDITION).contains(&code) => ("neg(", ")"),
            (true, false) => ("-", ""),
            (false, false) => ("", ""),
        };
        self.put(before);
        match (index, letter, code) {
            (0, ..) => self.first_source(code, letter, false)?,
            (_, b'q', ..FIRST_VECTOR) => return None,
            _ => self.source(code, width(letter), false)?,
        }
        self.put(after);
        Some(())
    }

    /// VINTRP.
    pub fn interpolation(&mut self) -> Option<()> {
        let number = self.field(16, 2);
        let reads_register = self.mnemonic(&VINTRP, number)?.operands == b"v";
        self.vector_at(18, 1)?;
        if reads_register {
            self.vector_at(0, 1)?;
        } else {
            let parameter = ["p10", "p20", "p0"].get(self.field(0, 8) as usize)?;
            self.next().put(parameter);
        }
        let (attribute, channel) = (self.field(10, 6), self.field(8, 2));
        let channel = ["x", "y", "z", "w"][channel as usize];
        self.next().write(format_args!("attr{attribute}.{channel}"));
        (attribute <= LAST_ATTRIBUTE).then_some(())
    }
}
