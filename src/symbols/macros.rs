//! The preprocessor's macros, which `-g3` records.

use std::cell::RefCell;
use std::rc::Rc;

use gimli::{MacroEntry, MacroIter, MacroString, SectionId};
use rustc_hash::FxHashMap;

use super::debug_info::DebugInfo;
use super::elf::string_at;
use super::{Die, Reader, SourceLine, reader};

/// Lists import each other, in a damaged file without end.
const MOST_ENTRIES: usize = 1 << 20;

/// By name, the rest of each definition: ` 42`, or `(a, b) a + b`.
pub type Macros = FxHashMap<&'static str, &'static str>;

impl Die {
    /// The macros of this function's unit that are defined at a line.
    pub fn macros_at(self, line: impl FnOnce() -> Option<SourceLine>) -> Option<Rc<Macros>> {
        thread_local! {
            static LAST: RefCell<Option<(Die, SourceLine, Rc<Macros>)>> = RefCell::default();
        }
        let mut roots = self.origins().map(Die::unit_root);
        let (root, list) = roots.find_map(|root| Some((root, root.macro_list()?)))?;
        let line = line()?;
        LAST.with_borrow_mut(|last| {
            last.take_if(|last| last.0 != root || last.1 != line);
            let read = || (root, line.clone(), root.read_macros(list, &line).into());
            Some(last.get_or_insert_with(read).2.clone())
        })
    }

    fn macro_list(self) -> Option<MacroIter<Reader>> {
        let info = Some(self.unit.info).filter(|info| !info.is_split())?;
        let offset = |name| {
            self.attr(name).and_then(|value| match value {
                gimli::AttributeValue::DebugMacroRef(offset) => Some(offset.0),
                gimli::AttributeValue::DebugMacinfoRef(offset) => Some(offset.0),
                other => other.offset_value(),
            })
        };
        if let Some(offset) = offset(gimli::DW_AT_macro_info) {
            let section = gimli::DebugMacinfo::from(reader(info.section(SectionId::DebugMacinfo)));
            return section.get_macinfo(gimli::DebugMacinfoOffset(offset)).ok();
        }
        list_at(info, offset(gimli::DW_AT_macros).or_else(|| offset(gimli::DW_AT_GNU_macros))?)
    }

    fn read_macros(self, list: MacroIter<Reader>, end: &SourceLine) -> Macros {
        let (mut macros, mut lists) = (Macros::default(), vec![(self.unit.info, list)]);
        // For each file that is being included, whether it is that of `end`.
        let mut files = Vec::new();
        for _ in 0..MOST_ENTRIES {
            let Some((info, list)) = lists.last_mut() else { break };
            let (info, entry) = (*info, list.next().ok().flatten());
            let split = |string: MacroString<Reader>| {
                let bytes = match string {
                    MacroString::StringPointer(at) => {
                        string_at(info.section(SectionId::DebugStr), at.0)
                    }
                    _ => string.string(self.unit()).ok()?.slice(),
                };
                let text = str::from_utf8(bytes).ok()?;
                Some(text.split_at(text.find([' ', '(']).unwrap_or(text.len())))
            };
            let mut import = |info: &'static DebugInfo, at| {
                lists.extend(list_at(info, at).map(|list| (info, list)))
            };
            let is_in_file = files.last() == Some(&true);
            match entry {
                Some(
                    MacroEntry::Define { line, .. }
                    | MacroEntry::Undef { line, .. }
                    | MacroEntry::StartFile { line, .. },
                ) if is_in_file && line >= end.line.into() => break,
                Some(MacroEntry::EndFile) if is_in_file => break,
                Some(MacroEntry::EndFile) => _ = files.pop(),
                Some(MacroEntry::StartFile { file, .. }) => {
                    files.push(self.unit.file(file) == Some(&end.file))
                }
                Some(MacroEntry::Define { text, .. }) => macros.extend(split(text)),
                Some(MacroEntry::Undef { name, .. }) => {
                    _ = split(name).map(|it| macros.remove(it.0))
                }
                Some(MacroEntry::Import { offset }) => import(info, offset.0),
                Some(MacroEntry::ImportSup { offset }) => {
                    _ = info.supplement.map(|it| import(it, offset.0))
                }
                Some(MacroEntry::VendorExt { .. }) => {}
                None => _ = lists.pop(),
            }
        }
        macros
    }
}

fn list_at(info: &DebugInfo, offset: usize) -> Option<MacroIter<Reader>> {
    let section = gimli::DebugMacro::from(reader(info.section(SectionId::DebugMacro)));
    section.get_macros(gimli::DebugMacroOffset(offset)).ok()
}
