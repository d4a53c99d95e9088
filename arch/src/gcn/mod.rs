//! AMD's GPUs: their names, the paths through a kernel, and a decoder for GCN 1.0 and 1.1.
//!
//! The text is in LLVM's syntax. A word with a bit that the text would not show is unknown.

mod gpu;
mod memory;
mod opcodes;
mod paths;
mod reader;
mod scalar;
mod vector;

pub use gpu::Gpu;
use opcodes::{FIRST_VOP1, FIRST_VOP2, SOP1, SOP2, SOPC, SOPK, SOPP};
pub use paths::{branch_target, is_padding, review};
use reader::Reader;

use crate::listing::{Decoded, Disassembler};

/// The generations that no library decodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// GCN 1.0, or gfx6.
    SouthernIslands,
    /// GCN 1.1, or gfx7.
    SeaIslands,
}

/// Where a branch of one word at `address` leads.
fn destination(address: u64, words: i16) -> u64 {
    address.wrapping_add_signed(4 + 4 * i64::from(words))
}

impl Reader<'_> {
    /// The highest bits tell the encoding.
    fn instruction(&mut self) -> Option<()> {
        if !self.bit(31) {
            return match self.field(25, 6) {
                63 => self.short_vector(FIRST_VOP1, 9, 8),
                62 => self.short_vector(0, 17, 8),
                _ => self.short_vector(FIRST_VOP2, 25, 6),
            };
        }
        if !self.bit(30) {
            return match self.field(23, 7) {
                127 => self.scalar_constant(&SOPP, 16, 7),
                126 => self.scalar_operation(&SOPC, 16, 7),
                125 => self.scalar_operation(&SOP1, 8, 8),
                96.. => self.scalar_constant(&SOPK, 23, 5),
                _ => self.scalar_operation(&SOP2, 23, 7),
            };
        }
        let long = match self.field(26, 4) {
            0 | 1 => return self.scalar_load(),
            2 => return self.interpolation(),
            4 => Self::long_vector,
            6 => Self::data_share,
            7 if self.generation == Generation::SeaIslands => Self::flat,
            8 => Self::buffer,
            10 => Self::typed_buffer,
            12 => Self::image,
            14 => Self::export,
            _ => return None,
        };
        self.length = 8;
        long(self)
    }
}

impl Disassembler for Generation {
    fn decode(&mut self, code: &[u8], address: u64, mut text: Option<&mut String>) -> Decoded {
        let mut bytes = [0; 8];
        let present = code.len().min(8);
        bytes[..present].copy_from_slice(&code[..present]);
        let start = text.as_ref().map_or(0, |text| text.len());
        let mut reader = Reader::new(*self, u64::from_le_bytes(bytes), text.as_deref_mut());
        let is_known = reader.instruction().is_some() && reader.is_exact();
        let (length, branch) = (reader.length, reader.branch);
        if is_known && length <= present {
            let branch = branch.map(|words| destination(address, words));
            return Decoded::Instruction { length, branch, data: None };
        }
        if let Some(text) = text {
            text.truncate(start);
        }
        if length > present { Decoded::CutShort } else { Decoded::Unknown { length } }
    }
}
