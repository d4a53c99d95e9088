//! The fields of one instruction, and the operands that all encodings share.

use std::fmt::{Arguments, Write};

use super::Generation;
use super::opcodes::{Opcode, Table};

pub(super) const VCC: u32 = 106;
pub(super) const M0: u32 = 124;
pub(super) const EXEC: u32 = 126;
pub(super) const FIRST_CONSTANT: u32 = 128;
pub(super) const LDS_DIRECT: u32 = 254;
pub(super) const LITERAL: u32 = 255;
pub(super) const FIRST_VECTOR: u32 = 256;
const FIRST_TRAP_TEMPORARY: u32 = 112;
pub(super) const FIRST_CONDITION: u32 = 251;
const CONDITIONS: [&str; 3] = ["src_vccz", "src_execz", "src_scc"];
const FLOATS: [&str; 8] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"];

/// How many registers an operand of the tables takes.
pub(super) fn width(letter: u8) -> u32 {
    match letter {
        b'-' => 0,
        b'1'..=b'8' => u32::from(letter - b'0'),
        b'l' | b'd' | b'r' | b'n' => 2,
        b'q' => 4,
        b'g' => 16,
        _ => 1,
    }
}

/// Methods give `None` for an encoding that has no meaning.
pub(super) struct Reader<'a> {
    pub generation: Generation,
    /// In bytes. A literal adds to it.
    pub length: usize,
    /// In words from the next instruction.
    pub branch: Option<i16>,
    bits: u64,
    /// The bits that the text accounts for.
    shown: u64,
    text: Option<&'a mut String>,
    separator: &'static str,
}

impl<'a> Reader<'a> {
    pub fn new(generation: Generation, bits: u64, text: Option<&'a mut String>) -> Self {
        Self { generation, length: 4, branch: None, bits, shown: 0, text, separator: " " }
    }

    pub fn field(&mut self, lowest: u32, count: u32) -> u32 {
        let mask = (1 << count) - 1;
        self.shown |= mask << lowest;
        (self.bits >> lowest & mask) as u32
    }

    pub fn bit(&mut self, position: u32) -> bool {
        self.field(position, 1) == 1
    }

    /// Whether no bit is set beyond the fields that were read.
    pub fn is_exact(&self) -> bool {
        self.bits & !self.shown & u64::MAX >> (64 - 8 * self.length) == 0
    }

    pub fn put(&mut self, piece: &str) {
        if let Some(text) = &mut self.text {
            text.push_str(piece);
        }
    }

    pub fn write(&mut self, piece: Arguments) {
        if let Some(text) = &mut self.text {
            let _ = text.write_fmt(piece);
        }
    }

    pub fn mnemonic(&mut self, table: &'static Table, number: u32) -> Option<&'static Opcode> {
        let opcode = table.get(number, self.generation)?;
        self.put(&opcode.name);
        Some(opcode)
    }

    /// Starts an operand.
    pub fn next(&mut self) -> &mut Self {
        self.put(self.separator);
        self.separator = ", ";
        self
    }

    /// Names each of these bits that is set.
    pub fn flags(&mut self, flags: &[(u32, &str)]) {
        for &(position, name) in flags {
            if self.bit(position) {
                self.write(format_args!(" {name}"));
            }
        }
    }

    /// Names a field unless it is zero.
    pub fn option(&mut self, name: &str, lowest: u32, count: u32) {
        let value = self.field(lowest, count);
        if value != 0 {
            self.write(format_args!(" {name}:{value}"));
        }
    }

    /// The word that follows a short instruction.
    pub fn literal(&mut self) {
        self.length = 8;
        let value = self.field(32, 32);
        self.write(format_args!("{value:#x}"));
    }

    fn range(&mut self, file: &str, first: u32, count: u32, size: u32) -> Option<()> {
        self.put(file);
        match count {
            1 => self.write(format_args!("{first}")),
            _ => self.write(format_args!("[{first}:{}]", first + count - 1)),
        }
        (first + count <= size).then_some(())
    }

    pub fn vector(&mut self, first: u32, count: u32) -> Option<()> {
        self.range("v", first, count, 256)
    }

    /// An operand of `count` vector registers, if any, from the byte at bit `lowest`.
    pub fn vector_at(&mut self, lowest: u32, count: u32) -> Option<()> {
        if count == 0 {
            return Some(());
        }
        let first = self.field(lowest, 8);
        self.next().vector(first, count)
    }

    pub fn scalar(&mut self, code: u32, count: u32) -> Option<()> {
        if let Some(name) = CONDITIONS.get(code.wrapping_sub(FIRST_CONDITION) as usize) {
            return (count <= 2).then(|| self.put(name));
        }
        if !code.is_multiple_of(count.min(4)) {
            return None;
        }
        let pair = match code & !1 {
            0..104 => return self.range("s", code, count, 104),
            104 if self.generation == Generation::SeaIslands => "flat_scratch",
            VCC => "vcc",
            108 => "tba",
            110 => "tma",
            FIRST_TRAP_TEMPORARY..M0 => {
                return self.range("ttmp", code - FIRST_TRAP_TEMPORARY, count, 12);
            }
            M0 => return (code == M0 && count == 1).then(|| self.put("m0")),
            EXEC => "exec",
            _ => return None,
        };
        self.put(pair);
        if count == 1 {
            self.put(["_lo", "_hi"][code as usize & 1]);
        }
        (count <= 2).then_some(())
    }

    /// A register or a constant. Only a short instruction can be followed by a literal.
    pub fn source(&mut self, code: u32, count: u32, is_short: bool) -> Option<()> {
        match code {
            0..FIRST_CONSTANT | FIRST_CONDITION..=253 => self.scalar(code, count)?,
            FIRST_CONSTANT..=192 => self.write(format_args!("{}", code - FIRST_CONSTANT)),
            193..=208 => self.write(format_args!("-{}", code - 192)),
            240..248 => self.put(FLOATS[code as usize - 240]),
            LITERAL if is_short => self.literal(),
            FIRST_VECTOR.. => self.vector(code - FIRST_VECTOR, count)?,
            _ => return None,
        }
        Some(())
    }
}
