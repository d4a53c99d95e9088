//! What a listing needs of an instruction set. Sets that are only read, never run, offer no more.

use std::fmt::Display;

use iced_x86::DecoderError;

use crate::Architecture;
use crate::decode::{Printer, Syntax, branch_target, data_target};

/// What lies at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoded {
    Instruction {
        length: usize,
        /// Where it jumps or calls to, if it says.
        branch: Option<u64>,
        /// The address of the data that it names.
        data: Option<u64>,
    },
    /// No instruction. The next may start after `length` bytes.
    Unknown { length: usize },
    /// An instruction that needs more bytes than there are.
    CutShort,
}

/// Reads instructions on one thread.
pub trait Disassembler {
    /// Decodes the start of `code`, which is not empty, and appends the instruction to `text`.
    fn decode(&mut self, code: &[u8], address: u64, text: Option<&mut String>) -> Decoded;
}

/// An instruction set. It displays as the name that `--arch` takes.
pub trait InstructionSet: Display + Send + Sync {
    fn disassembler(&self) -> Box<dyn Disassembler>;
}

impl InstructionSet for Architecture {
    fn disassembler(&self) -> Box<dyn Disassembler> {
        Box::new(X86 { architecture: *self, printer: Printer::new(Syntax::Intel) })
    }
}

struct X86 {
    architecture: Architecture,
    printer: Printer,
}

impl Disassembler for X86 {
    fn decode(&mut self, code: &[u8], address: u64, text: Option<&mut String>) -> Decoded {
        let mut decoder = self.architecture.decoder(code, address);
        let instruction = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => {}
            DecoderError::NoMoreBytes => return Decoded::CutShort,
            _ => return Decoded::Unknown { length: 1 },
        }
        if let Some(text) = text {
            self.printer.append(&instruction, text);
        }
        Decoded::Instruction {
            length: instruction.len(),
            branch: branch_target(&instruction),
            data: data_target(&instruction),
        }
    }
}
