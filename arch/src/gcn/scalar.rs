//! The encodings of the scalar unit.

use super::Generation;
use super::opcodes::{SMRD, Table};
use super::reader::{EXEC, FIRST_CONSTANT, LITERAL, M0, Reader, width};

const HARDWARE_REGISTERS: [&str; 7] =
    ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
/// The name, lowest bit and greatest value of each counter. The greatest means not to wait.
const COUNTERS: [(&str, u32, u32); 3] = [("vmcnt", 0, 15), ("expcnt", 4, 7), ("lgkmcnt", 8, 15)];

impl Reader<'_> {
    /// SOP1, SOP2 and SOPC.
    pub fn scalar_operation(&mut self, table: &'static Table, at: u32, bits: u32) -> Option<()> {
        let number = self.field(at, bits);
        let operands = &self.mnemonic(table, number)?.operands;
        for (&letter, (lowest, bits)) in operands.iter().zip([(16, 7), (0, 8), (8, 8)]) {
            if letter != b'-' {
                let code = self.field(lowest, bits);
                match letter {
                    b'r' if code >= FIRST_CONSTANT => return None,
                    b'r' | b'w' => self.next().scalar(code, width(letter))?,
                    _ => self.next().source(code, width(letter), letter != b'n')?,
                }
            }
        }
        Some(())
    }

    /// SOPK and SOPP.
    pub fn scalar_constant(&mut self, table: &'static Table, at: u32, bits: u32) -> Option<()> {
        let number = self.field(at, bits);
        for &letter in &self.mnemonic(table, number)?.operands {
            let constant = self.field(0, 16);
            if letter == b'o' && constant == 0 {
                break;
            }
            self.next();
            match letter {
                b'x' => self.write(format_args!("{constant:#x}")),
                b'n' | b'o' => self.write(format_args!("{constant}")),
                b'b' => {
                    self.branch = Some(constant as i16);
                    self.write(format_args!("{constant}"));
                }
                b'h' => self.hardware_register(),
                b'c' => self.counters(constant),
                b'm' => self.message(constant),
                b'k' => self.literal(),
                _ => {
                    let code = self.field(16, 7);
                    self.scalar(code, width(letter))?;
                }
            }
        }
        Some(())
    }

    fn hardware_register(&mut self) {
        let (id, offset, size) = (self.field(0, 6), self.field(6, 5), self.field(11, 5) + 1);
        match HARDWARE_REGISTERS.get((id as usize).wrapping_sub(1)) {
            Some(name) => self.write(format_args!("hwreg(HW_REG_{name}")),
            None => self.write(format_args!("hwreg({id}")),
        }
        if (offset, size) != (0, 32) {
            self.write(format_args!(", {offset}, {size}"));
        }
        self.put(")");
    }

    fn counters(&mut self, constant: u32) {
        const NAMED_BITS: u32 = 0xf7f;
        // Catalyst sets bits that the names cannot express.
        if constant & !NAMED_BITS != 0 {
            self.write(format_args!("{constant:#x} ; "));
        }
        let mut separator = "";
        for (name, lowest, greatest) in COUNTERS {
            let count = constant >> lowest & greatest;
            if count != greatest || constant & NAMED_BITS == NAMED_BITS {
                self.write(format_args!("{separator}{name}({count})"));
                separator = " ";
            }
        }
    }

    fn message(&mut self, constant: u32) {
        let (id, operation, stream) = (constant & !0x330, constant >> 4 & 3, constant >> 8);
        let name = if id == 2 { "MSG_GS" } else { "MSG_GS_DONE" };
        match (id, operation, stream) {
            (1, 0, 0) => self.put("sendmsg(MSG_INTERRUPT)"),
            (3, 0, 0) => self.put("sendmsg(MSG_GS_DONE, GS_OP_NOP)"),
            (2 | 3, 1.., _) => {
                let operation = ["CUT", "EMIT", "EMIT_CUT"][operation as usize - 1];
                self.write(format_args!("sendmsg({name}, GS_OP_{operation}, {stream})"));
            }
            _ => self.write(format_args!("{constant}")),
        }
    }

    /// SMRD.
    pub fn scalar_load(&mut self) -> Option<()> {
        let number = self.field(22, 5);
        let &[loaded, base] = &self.mnemonic(&SMRD, number)?.operands[..] else { return None };
        if loaded != b'-' {
            let code = Some(self.field(15, 7)).filter(|&code| code != M0 && code < EXEC)?;
            self.next().scalar(code, width(loaded))?;
        }
        if base != b'-' {
            let code = 2 * self.field(9, 6);
            self.next().scalar(code, width(base))?;
            match (self.next().bit(8), self.field(0, 8)) {
                (true, offset) => self.write(format_args!("{offset:#x}")),
                (false, LITERAL) if self.generation == Generation::SeaIslands => self.literal(),
                (false, code) => self.scalar(code, 1)?,
            }
        }
        Some(())
    }
}
