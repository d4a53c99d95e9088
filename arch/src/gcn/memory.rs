//! The encodings that move vectors to and from memory, and exports.

use super::opcodes::{DS, FLAT, MIMG, MTBUF, MUBUF};
use super::reader::{Reader, width};

const DATA_FORMATS: &str = "INVALID 8 16 8_8 32 16_16 10_11_11 11_11_10 10_10_10_2 2_10_10_10 \
                            8_8_8_8 32_32 16_16_16_16 32_32_32 32_32_32_32 RESERVED_15";
const NUMBER_FORMATS: &str = "UNORM SNORM USCALED SSCALED UINT SINT SNORM_OGL FLOAT";

/// The registers that an opcode loads and stores.
fn moved(operands: &[u8]) -> (u32, u32) {
    (width(operands[0]), width(operands[1]))
}

/// The fewest registers that an image's address can take. The encoding does not tell how many.
fn least_address(name: &str) -> u32 {
    let extra = name.split('_').map(|part| match part {
        "o" | "b" | "c" => 1,
        "d" | "cd" => 2,
        _ => 0,
    });
    1 + extra.sum::<u32>()
}

impl Reader<'_> {
    /// DS.
    pub fn data_share(&mut self) -> Option<()> {
        let number = self.field(18, 8);
        let (kind, registers) = self.mnemonic(&DS, number)?.operands.split_last()?;
        for (&letter, lowest) in registers.iter().zip([56, 32, 40, 48]) {
            self.vector_at(lowest, width(letter))?;
        }
        match kind {
            b'-' => return Some(()),
            b't' => {
                self.option("offset0", 0, 8);
                self.option("offset1", 8, 8);
            }
            _ => self.option("offset", 0, 16),
        }
        self.flags(&[(17, "gds")]);
        (*kind != b'g' || self.bit(17)).then_some(())
    }

    /// MUBUF.
    pub fn buffer(&mut self) -> Option<()> {
        let number = self.field(18, 7);
        let opcode = MUBUF.iter().find_map(|table| self.mnemonic(table, number))?;
        let (loaded, stored) = moved(&opcode.operands);
        if (loaded, stored) == (0, 0) {
            return Some(());
        }
        let is_to_lds = (loaded, stored) == (1, 0) && self.bit(16);
        let has_status = stored == 0 && !is_to_lds && self.bit(55);
        let data = if is_to_lds { 0 } else { loaded.max(stored) + u32::from(has_status) };
        self.buffer_operands(data)?;
        self.buffer_options();
        self.put(if is_to_lds { " lds" } else { "" });
        self.put(if has_status { " tfe" } else { "" });
        Some(())
    }

    /// MTBUF.
    pub fn typed_buffer(&mut self) -> Option<()> {
        let number = self.field(16, 3);
        let (loaded, stored) = moved(&self.mnemonic(&MTBUF, number)?.operands);
        self.buffer_operands(loaded.max(stored))?;
        let data = DATA_FORMATS.split(' ').nth(self.field(19, 4) as usize)?;
        let number = NUMBER_FORMATS.split(' ').nth(self.field(23, 3) as usize)?;
        match (data, number) {
            ("8", "UNORM") => {}
            ("8", _) => self.write(format_args!(" format:[BUF_NUM_FORMAT_{number}]")),
            (_, "UNORM") => self.write(format_args!(" format:[BUF_DATA_FORMAT_{data}]")),
            _ => {
                self.write(format_args!(" format:[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}]"))
            }
        }
        self.buffer_options();
        Some(())
    }

    fn buffer_operands(&mut self, data: u32) -> Option<()> {
        self.vector_at(40, data)?;
        match (self.bit(15), self.field(12, 2).count_ones()) {
            (false, 0) => self.next().put("off"),
            (false, count) => self.vector_at(32, count)?,
            (true, 0) => self.vector_at(32, 2)?,
            (true, _) => return None,
        }
        let (resource, offset) = (4 * self.field(48, 5), self.field(56, 8));
        self.next().scalar(resource, 4)?;
        self.next().source(offset, 1, false)
    }

    fn buffer_options(&mut self) {
        self.flags(&[(13, "idxen"), (12, "offen"), (15, "addr64")]);
        self.option("offset", 0, 12);
        self.flags(&[(14, "glc"), (54, "slc")]);
    }

    /// FLAT.
    pub fn flat(&mut self) -> Option<()> {
        let number = self.field(18, 7);
        let (loaded, stored) = moved(&self.mnemonic(&FLAT, number)?.operands);
        // An atomic operation returns the old value only with glc.
        if stored == 0 || self.bit(16) {
            self.vector_at(56, loaded)?;
        }
        self.vector_at(32, 2)?;
        self.vector_at(40, stored)?;
        self.flags(&[(16, "glc"), (17, "slc")]);
        Some(())
    }

    /// MIMG.
    pub fn image(&mut self) -> Option<()> {
        let number = self.field(18, 7);
        let opcode = self.mnemonic(&MIMG, number)?;
        let (kind, mask) = (opcode.operands[0], self.field(8, 4));
        let data = match (kind, mask) {
            (b'g', 1 | 2 | 4 | 8) => 4,
            (b'a', 1 | 3) | (b'x', 3 | 15) | (b'm' | b's', _) => mask.count_ones().max(1),
            _ => return None,
        };
        let status = self.field(16, 1);
        self.vector_at(40, data + status)?;
        self.vector_at(32, least_address(&opcode.name))?;
        let resource = 4 * self.field(48, 5);
        self.next().scalar(resource, 8)?;
        if matches!(kind, b's' | b'g') {
            let sampler = 4 * self.field(53, 5);
            self.next().scalar(sampler, 4)?;
        }
        if mask != 0 {
            self.write(format_args!(" dmask:{mask:#x}"));
        }
        self.flags(&[(12, "unorm"), (13, "glc"), (25, "slc"), (15, "r128")]);
        self.flags(&[(16, "tfe"), (17, "lwe"), (14, "da")]);
        Some(())
    }

    /// EXP.
    pub fn export(&mut self) -> Option<()> {
        match self.field(4, 6) {
            target @ 0..8 => self.write(format_args!("exp mrt{target}")),
            8 => self.put("exp mrtz"),
            9 => self.put("exp null"),
            target @ 12..16 => self.write(format_args!("exp pos{}", target - 12)),
            target @ 32.. => self.write(format_args!("exp param{}", target - 32)),
            _ => return None,
        }
        // Compressed, a register holds two channels, which are enabled together.
        let (enabled, compressed) = (self.field(0, 4), self.field(10, 1));
        for channel in 0..4 {
            match enabled >> channel & 1 {
                0 => self.next().put("off"),
                _ => self.vector_at(32 + 8 * (channel >> compressed), 1)?,
            }
        }
        self.flags(&[(11, "done"), (10, "compr"), (12, "vm")]);
        (compressed == 0 || matches!(enabled, 0 | 3 | 12 | 15)).then_some(())
    }
}
