//! One compilation unit, parsed piece by piece.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gimli::{Abbreviation, AttributeValue, UnitOffset};

use super::debug_info::DebugInfo;
use super::globals::Globals;
use super::line_table::LineTable;
use super::outline::Outline;
use super::{Die, Language, Reader, SourceLine, path_from_bytes};

/// A unit's header, and the unit once it has been needed.
pub(super) struct UnitSlot {
    info: &'static DebugInfo,
    pub header: gimli::UnitHeader<Reader>,
    unit: OnceLock<Option<Box<Unit>>>,
}

impl UnitSlot {
    pub fn new(info: &'static DebugInfo, header: gimli::UnitHeader<Reader>) -> Self {
        Self { info, header, unit: OnceLock::new() }
    }

    /// The unit's place in `.debug_info`.
    pub fn offset(&self) -> usize {
        self.info.offset_of(&self.header)
    }

    /// The unit's entries, unparsed.
    pub fn bytes(&self) -> &'static [u8] {
        self.header.range_from(self.header.root_offset()..).map_or(&[], |bytes| bytes.slice())
    }

    /// Enough bytes to hold the root entry, even with its strings inline.
    pub fn root_bytes(&self) -> &'static [u8] {
        let bytes = self.bytes();
        &bytes[..bytes.len().min(4096)]
    }

    pub fn unit(&'static self) -> Option<&'static Unit> {
        self.unit.get_or_init(|| Unit::new(self.info, self.header).map(Box::new)).as_deref()
    }
}

pub(super) struct Unit {
    pub info: &'static DebugInfo,
    pub raw: gimli::Unit<Reader>,
    pub language: Language,
    /// By the line table's file index.
    files: OnceLock<Vec<OnceLock<Option<Arc<Path>>>>>,
    lines: OnceLock<LineTable>,
    outline: OnceLock<Outline>,
    globals: OnceLock<Globals>,
}

/// An entry met on a walk. Its attributes have not been read.
pub(super) struct Visit {
    pub die: Die,
    /// Relative to the entry where the walk started.
    pub depth: isize,
    pub abbreviation: &'static Abbreviation,
}

impl Visit {
    pub fn has(&self, name: gimli::DwAt) -> bool {
        self.abbreviation.attributes().iter().any(|attribute| attribute.name() == name)
    }

    pub fn has_code(&self) -> bool {
        [gimli::DW_AT_low_pc, gimli::DW_AT_ranges, gimli::DW_AT_entry_pc]
            .into_iter()
            .any(|name| self.has(name))
    }
}

impl Unit {
    fn new(info: &'static DebugInfo, header: gimli::UnitHeader<Reader>) -> Option<Self> {
        let raw = info.dwarf().unit(header).ok()?;
        let language = match raw.entry(header.root_offset()).ok()?.attr_value(gimli::DW_AT_language)
        {
            Some(AttributeValue::Language(language)) => Language::from_dwarf(language),
            _ => Language::Other,
        };
        let (files, lines, outline, globals) = Default::default();
        Some(Self { info, raw, language, files, lines, outline, globals })
    }

    pub fn root(&'static self) -> Die {
        Die::new(self, self.raw.header.root_offset())
    }

    pub fn lines(&self) -> &LineTable {
        self.lines.get_or_init(|| LineTable::new(self))
    }

    pub fn outline(&'static self) -> &'static Outline {
        self.outline.get_or_init(|| Outline::new(self))
    }

    pub fn globals(&'static self) -> &'static Globals {
        self.globals.get_or_init(|| Globals::new(self))
    }

    /// Visits the entry at `start` and all below it, in order.
    pub fn walk(&'static self, start: UnitOffset, mut visit: impl FnMut(Visit)) {
        let Ok(mut entries) = self.raw.entries_raw(Some(start)) else { return };
        let mut step = || -> gimli::Result<ControlFlow<()>> {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
                visit(Visit { die: Die::new(self, offset), depth, abbreviation });
            }
            Ok(if entries.next_depth() > 0 {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        };
        while let Ok(ControlFlow::Continue(())) = step() {}
    }

    pub fn string(&self, value: AttributeValue<Reader>) -> Option<&'static [u8]> {
        Some(self.info.dwarf().attr_string(&self.raw, value).ok()?.slice())
    }

    /// One more than the highest file index: DWARF 4 counts from 1, DWARF 5 from 0.
    pub fn file_count(&self) -> u64 {
        self.raw.line_program.as_ref().map_or(0, |it| it.header().file_names().len() as u64 + 1)
    }

    pub fn file(&self, index: u64) -> Option<&Arc<Path>> {
        let files = self.files.get_or_init(|| vec![OnceLock::new(); self.file_count() as usize]);
        files.get(index as usize)?.get_or_init(|| self.build_path(index)).as_ref()
    }

    fn build_path(&self, index: u64) -> Option<Arc<Path>> {
        let header = self.raw.line_program.as_ref()?.header();
        let file = header.file(index)?;
        // Directory 0 is the compilation's own.
        let directory = file.directory(header).filter(|_| file.directory_index() != 0);
        let parts = [
            self.raw.comp_dir.map(|directory| directory.slice()),
            directory.and_then(|directory| self.string(directory)),
            Some(self.string(file.path_name())?),
        ];
        let path: PathBuf = parts.into_iter().flatten().map(path_from_bytes).collect();
        Some(path.components().collect::<PathBuf>().into())
    }

    pub fn source_line(&self, file: u64, line: u64) -> Option<SourceLine> {
        let line = u32::try_from(line).ok().filter(|&line| line != 0)?;
        Some(SourceLine { file: self.file(file)?.clone(), line })
    }
}
