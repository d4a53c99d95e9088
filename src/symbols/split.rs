//! Split DWARF. The image keeps a skeleton of each unit, with its addresses and lines. The entries
//! are in a `.dwo` file for each unit, or in one `.dwp` package.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use gimli::{DwoId, IndexSectionId, Section, UnitIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::debug_info::{DebugInfo, Role};
use super::elf::Elf;
use super::file_search::lock;
use super::scan::map_in_parallel;
use super::unit::{Unit, UnitSlot};
use super::{Reader, path_from_bytes, reader};

/// Opening a file costs about as much as parsing this many bytes.
const OPENING_COST: usize = 16 << 10;

/// The split files of one image.
#[derive(Default)]
pub(super) struct SplitFiles {
    package: OnceLock<Option<&'static DebugInfo>>,
    /// By their stated paths. After link-time optimisation, one file holds many units.
    opened: Mutex<FxHashMap<PathBuf, &'static DebugInfo>>,
    all: OnceLock<Vec<&'static DebugInfo>>,
}

/// The index of a `.dwp` file: each unit has its own part of every section.
pub(super) struct Package {
    raw: gimli::DwarfPackage<Reader>,
    /// By the unit's offset.
    rows: FxHashMap<usize, Row>,
}

#[derive(Clone, Copy)]
struct Row {
    is_type: bool,
    number: u32,
}

impl Package {
    fn new(file: &Elf) -> Option<Self> {
        let section = |id: gimli::SectionId| {
            Ok::<_, gimli::Error>(reader(id.dwo_name().map_or(&[], |name| file.section_data(name))))
        };
        let raw = gimli::DwarfPackage::load(section, reader(&[])).ok()?;
        let mut package = Self { raw, rows: FxHashMap::default() };
        for is_type in [false, true] {
            let count = package.index(is_type).unit_count();
            let rows = (1..=count).map(|number| Row { is_type, number });
            let rows: Vec<_> = rows.map_while(|row| Some((package.offset(row)?, row))).collect();
            package.rows.extend(rows);
        }
        Some(package)
    }

    fn index(&self, is_type: bool) -> &UnitIndex<Reader> {
        if is_type { &self.raw.tu_index } else { &self.raw.cu_index }
    }

    fn part(&self, row: Row, id: IndexSectionId) -> Option<(usize, usize)> {
        let mut parts = self.index(row.is_type).sections(row.number).ok()?;
        parts.find(|part| part.section == id).map(|it| (it.offset as usize, it.size as usize))
    }

    /// As [`DebugInfo::offset_of`] counts it.
    fn offset(&self, row: Row) -> Option<usize> {
        match self.part(row, IndexSectionId::DebugTypes).filter(|&(_, size)| size > 0) {
            Some((offset, _)) => Some(self.raw.debug_info.reader().len() + offset),
            None => Some(self.part(row, IndexSectionId::DebugInfo)?.0),
        }
    }

    /// The sections as the unit at `offset` sees them.
    pub fn sections(
        &self,
        offset: usize,
        main: &gimli::Dwarf<Reader>,
    ) -> Option<gimli::Dwarf<Reader>> {
        let row = self.rows.get(&offset)?;
        self.raw.sections(self.index(row.is_type).sections(row.number).ok()?, main).ok()
    }

    /// Each unit's offset, with its table of string offsets.
    pub fn string_tables(&self) -> impl Iterator<Item = (usize, &'static [u8])> {
        let all = self.raw.debug_str_offsets.reader().slice();
        self.rows.iter().filter_map(move |(&offset, &row)| {
            let (start, size) = self.part(row, IndexSectionId::DebugStrOffsets)?;
            Some((offset, all.get(start..start + size)?))
        })
    }
}

impl DebugInfo {
    /// Opens every split file, and ties its units to their skeletons.
    pub fn split_files(&'static self) -> &'static [&'static DebugInfo] {
        if let Some(all) = self.split.all.get() {
            return all;
        }
        let slots = if self.may_have_skeletons() { self.units() } else { &[] };
        let slots: Vec<_> = slots.iter().filter(|slot| slot.may_be_skeleton()).collect();
        let file_of = |slot: &&'static UnitSlot| Some(slot.own_unit()?.split_slot()?.info);
        let found = map_in_parallel(&slots, slots.len() * OPENING_COST, file_of);
        let mut all: Vec<_> = found.into_iter().flatten().collect();
        let mut seen = FxHashSet::default();
        all.retain(|file| seen.insert(std::ptr::from_ref(*file)));
        self.split.all.get_or_init(|| all)
    }

    /// Decides without inflating `.debug_info`. Split units keep their addresses in `.debug_addr`.
    fn may_have_skeletons(&self) -> bool {
        use gimli::{DW_FORM_GNU_str_index, DW_FORM_strp, DW_FORM_strx, DW_FORM_strx1};
        let forms = [
            DW_FORM_strp,
            gimli::DW_FORM_string,
            DW_FORM_strx,
            DW_FORM_strx1,
            DW_FORM_GNU_str_index,
        ];
        self.file.section(".debug_addr").is_some()
            && self.may_use(&[gimli::DW_AT_dwo_name, gimli::DW_AT_GNU_dwo_name], &forms)
    }

    fn package_file(&'static self) -> Option<&'static DebugInfo> {
        *self.split.package.get_or_init(|| {
            let image = self.image;
            let name = Path::new(image.path().file_name()?).with_added_extension("dwp");
            let real_name = image.path().canonicalize().ok();
            let paths = [Some(image.path()), real_name.as_deref(), Some(image.debug_path())];
            let mut paths: Vec<_> =
                paths.into_iter().flatten().map(|path| path.with_added_extension("dwp")).collect();
            paths.extend(image.search.paths().debug_folders.iter().map(|it| it.join(&name)));
            let is_package = |file: &Elf| {
                file.section(".debug_cu_index").map(drop).ok_or("it has no index".into())
            };
            let file = image.find_file(paths, is_package)?.elf;
            let package = Box::new(Package::new(&file)?);
            Some(self.companion(file.leak(), Role::Package(package)))
        })
    }

    fn packaged_unit(&'static self, id: DwoId) -> Option<&'static UnitSlot> {
        let file = self.package_file()?;
        let package = file.package()?;
        let row = Row { is_type: false, number: package.raw.cu_index.find(id.0)? };
        file.slot_holding(package.offset(row)?)
    }
}

impl Unit {
    /// The unit that this skeleton stands for.
    pub fn split_slot(&'static self) -> Option<&'static UnitSlot> {
        let id = self.raw.dwo_id.filter(|_| !self.info.is_split())?;
        // Reading a file may use other threads, so it happens outside the lock.
        let slot = self.split.get().copied().unwrap_or_else(|| {
            let found = self.info.packaged_unit(id).or_else(|| self.unit_in_own_file(id));
            *self.split.get_or_init(|| found)
        })?;
        slot.skeleton.get_or_init(|| self);
        Some(slot)
    }

    fn unit_in_own_file(&'static self, id: DwoId) -> Option<&'static UnitSlot> {
        let name = self.string(self.raw.dwo_name().ok()??).map(path_from_bytes)?;
        let built_in = self.raw.comp_dir.map_or(Path::new(""), |it| path_from_bytes(it.slice()));
        let (image, stated) = (self.info.image, built_in.join(name));
        let unit_in =
            |file: &'static DebugInfo| file.units().iter().find(|slot| slot.split_id() == Some(id));
        let opened = lock(&self.info.split.opened).get(&stated).copied();
        if let Some(slot) = opened.and_then(unit_in) {
            return Some(slot);
        }
        let elsewhere = std::iter::once_with(|| {
            let mut folders = image.own_folders();
            folders.extend(image.search.paths().debug_folders.iter().cloned());
            let names = [stated.as_path(), name, name.file_name().map_or(name, Path::new)];
            let below = |folder: &PathBuf| names.map(|name| folder.join(name));
            folders.iter().flat_map(below).collect::<Vec<_>>()
        });
        let found = std::cell::Cell::new(None);
        let holds_unit = |file: &Elf| {
            let file =
                self.info.companion(file.with_repeated_sections_joined().leak(), Role::Split);
            found.set(unit_in(file));
            found.get().map(drop).ok_or("it belongs to another build".into())
        };
        let paths = [stated.clone()].into_iter().chain(elsewhere.flatten());
        if image.find_file(paths, holds_unit).is_none() {
            let is_stale = self.info.package_file().is_some();
            let package = if is_stale { ", and the .dwp file lacks its unit" } else { "" };
            image.lacks(&stated, &format!("so it has lines but no variables{package}"));
        }
        found.get().inspect(|slot| _ = lock(&self.info.split.opened).insert(stated, slot.info))
    }
}
