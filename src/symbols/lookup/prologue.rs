//! Finding where a function's own work starts.

use std::ops::Range;

use iced_x86::FlowControl;
use lanedb_arch::Architecture;

use crate::Address;
use crate::symbols::Module;
use crate::symbols::dwarf::unit::Unit;

/// Where in `code` a function's `push rbp` and `mov rbp, rsp` end, if it starts with them.
fn end_of_frame_setup(code: &[u8]) -> Option<u64> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    let rest = code.strip_prefix(&ENDBR64).unwrap_or(code);
    let start = (code.len() - rest.len()) as u64;
    matches!(rest, [0x55, 0x48, 0x89, 0xe5, ..] | [0x55, 0x48, 0x8b, 0xec, ..]).then_some(start + 4)
}

impl Module {
    /// The first address where the arguments of the function at `entry` can be read. Every call
    /// gets there.
    pub fn after_prologue(&self, entry: Address) -> Address {
        let (start, code) = (self.file_address(entry), self.bytes_at(entry));
        let by_lines = self.ask_unit_at(entry, |unit, _| {
            unit.lines().at(start)?;
            let end = self.file_address(self.code_range(entry)?.end);
            Some(body_by_lines(unit, start..end).map_or(0, |body| body - start))
        });
        match by_lines {
            Some(length)
                if always_reaches_end(
                    self.image.architecture().unwrap_or_default(),
                    code,
                    length,
                ) =>
            {
                entry + length
            }
            Some(_) => entry,
            None => entry + end_of_frame_setup(code).unwrap_or(0),
        }
    }
}

fn body_by_lines(unit: Unit, function: Range<u64>) -> Option<u64> {
    let rows = unit.lines().within(function);
    if let Some(marked) = rows.clone().find(|row| row.ends_prologue) {
        return Some(marked.address);
    }
    // Location lists are right from the first instruction. Assembly code has no prologue to skip.
    if unit.outline().has_location_lists
        || unit.root().attr(gimli::DW_AT_language) == Some(ASSEMBLY)
    {
        return None;
    }
    let mut rows = rows.filter(|row| row.is_statement && row.line != 0);
    let (heading, end) = (rows.next()?.line, rows.clone().map(|row| row.line).max()?);
    // gfortran works out the shapes of arrays in rows of the procedure's first and last lines.
    let is_fortran = unit.root().language() == crate::symbols::Language::Fortran;
    let statement = rows.clone().find(|row| is_fortran && ![heading, end].contains(&row.line));
    Some(statement.or(rows.next())?.address)
}

const ASSEMBLY: gimli::AttributeValue<crate::symbols::Reader> =
    gimli::AttributeValue::Language(gimli::DW_LANG_Mips_Assembler);

/// Whether no branch leaves the first `length` bytes. Those that stay inside are harmless: the
/// prologues of variadic functions and of large frames have them.
fn always_reaches_end(architecture: Architecture, code: &[u8], length: u64) -> bool {
    code.get(..length as usize).is_some_and(|prologue| {
        architecture.instructions(prologue, 0).all(|instruction| match instruction.flow_control() {
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => true,
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                instruction.near_branch_target() <= length
            }
            _ => false,
        })
    })
}
