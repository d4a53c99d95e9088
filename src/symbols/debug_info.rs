//! The DWARF of one image: its sections, and which unit describes what.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::UnitType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::{Elf, hull};
use super::globals::Answers;
use super::range_map::RangeMap;
use super::scan::map_in_parallel;
use super::unit::{Unit, UnitSlot};
use super::{Die, Reader, reader};

/// What code lookups read, the largest first. Locations and macros are large and not among them.
const SECTIONS: [&str; 10] = [
    ".debug_info",
    ".debug_types",
    ".debug_line",
    ".debug_str",
    ".debug_abbrev",
    ".debug_rnglists",
    ".debug_ranges",
    ".debug_str_offsets",
    ".debug_addr",
    ".debug_line_str",
];

pub(super) struct DebugInfo {
    pub file: &'static Elf,
    code: Range<u64>,
    dwarf: OnceLock<gimli::Dwarf<Reader>>,
    with_locations: OnceLock<gimli::Dwarf<Reader>>,
    units: OnceLock<Vec<UnitSlot>>,
    /// The place of the type that each type unit defines.
    by_signature: OnceLock<FxHashMap<u64, usize>>,
    pub answers: Answers,
    /// Unit offsets by address, from `.debug_aranges`.
    listed: OnceLock<RangeMap<usize>>,
    /// The same for the units that `.debug_aranges` leaves out.
    unlisted: OnceLock<RangeMap<usize>>,
}

impl DebugInfo {
    pub fn new(file: &'static Elf) -> Self {
        let code = file.sections.iter().filter(|section| section.is_code());
        Self {
            file,
            code: hull(code.map(|section| section.addresses())),
            dwarf: OnceLock::new(),
            with_locations: OnceLock::new(),
            units: OnceLock::new(),
            by_signature: OnceLock::new(),
            answers: Answers::default(),
            listed: OnceLock::new(),
            unlisted: OnceLock::new(),
        }
    }

    /// False for the addresses that linkers give to code that they dropped.
    pub fn is_live(&self, address: u64) -> bool {
        address != 0 && self.code.contains(&address)
    }

    pub fn dwarf(&self) -> &gimli::Dwarf<Reader> {
        if self.dwarf.get().is_none() {
            self.file.prefetch(&SECTIONS);
        }
        self.dwarf.get_or_init(|| self.load(&[]))
    }

    /// The same with the location lists, which are inflated now.
    pub fn dwarf_with_locations(&self) -> &gimli::Dwarf<Reader> {
        self.with_locations.get_or_init(|| self.load(&[".debug_loc", ".debug_loclists"]))
    }

    fn load(&self, more: &[&str]) -> gimli::Dwarf<Reader> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let is_needed = SECTIONS.contains(&id.name()) || more.contains(&id.name());
            let bytes = if is_needed { self.file.section_data(id.name()) } else { &[] };
            Ok::<_, Infallible>(reader(bytes))
        });
        dwarf
    }

    /// All units, of which only the headers have been read.
    pub fn units(&'static self) -> &'static [UnitSlot] {
        let dwarf = self.dwarf();
        self.units.get_or_init(|| {
            let headers = dwarf.units().map_while(Result::ok);
            let headers = headers.chain(dwarf.type_units().map_while(Result::ok));
            headers.map(|header| UnitSlot::new(self, header)).collect()
        })
    }

    /// A unit's place, with `.debug_types` counted as the continuation of `.debug_info`.
    pub fn offset_of(&self, header: &gimli::UnitHeader<Reader>) -> usize {
        let before = match header.section() {
            gimli::SectionId::DebugTypes => gimli::Section::reader(&self.dwarf().debug_info).len(),
            _ => 0,
        };
        before + header.offset().0
    }

    /// The type that a type unit defines.
    pub fn type_with_signature(&'static self, signature: gimli::DebugTypeSignature) -> Option<Die> {
        let units = self.units();
        let defined = |slot: &UnitSlot| match slot.header.type_() {
            UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature.0, slot.offset().checked_add(type_offset.0)?))
            }
            _ => None,
        };
        let types = self.by_signature.get_or_init(|| units.iter().filter_map(defined).collect());
        self.die_at(*types.get(&signature.0)?)
    }

    fn unit_holding(&'static self, offset: usize) -> Option<&'static Unit> {
        let units = self.units();
        units[..units.partition_point(|slot| slot.offset() <= offset)].last()?.unit()
    }

    /// The entry at an offset in `.debug_info`.
    pub fn die_at(&'static self, offset: usize) -> Option<Die> {
        let unit = self.unit_holding(offset)?;
        let offset = gimli::UnitOffset(offset - self.offset_of(&unit.raw.header));
        offset.is_in_bounds(&unit.raw.header).then(|| Die::new(unit, offset))
    }

    /// The first answer that a unit with code at `address` gives.
    pub fn ask_unit_at<T>(
        &'static self,
        address: u64,
        ask: impl Fn(&'static Unit) -> Option<T>,
    ) -> Option<T> {
        if !self.is_live(address) {
            return None;
        }
        let search = |map: &RangeMap<usize>| {
            map.covering(address).find_map(|&offset| ask(self.unit_holding(offset)?))
        };
        search(self.listed()).or_else(|| search(self.unlisted()))
    }

    fn listed(&self) -> &RangeMap<usize> {
        self.listed.get_or_init(|| {
            let section = reader(self.file.section_data(".debug_aranges"));
            let headers = gimli::DebugAranges::from(section).headers().map_while(Result::ok);
            let ranges = headers.flat_map(|header| {
                let unit = header.debug_info_offset().0;
                let entries = header.entries().map_while(Result::ok);
                entries.map(move |entry| (entry.range().begin..entry.range().end, unit))
            });
            ranges.filter(|(range, _)| self.is_live(range.start)).collect()
        })
    }

    fn unlisted(&'static self) -> &'static RangeMap<usize> {
        if let Some(map) = self.unlisted.get() {
            return map;
        }
        let listed: FxHashSet<_> = self.listed().values().copied().collect();
        let is_missing = |slot: &&UnitSlot| {
            !listed.contains(&slot.offset())
                && !matches!(slot.header.type_(), UnitType::Type { .. })
        };
        let missing: Vec<_> = self.units().iter().filter(is_missing).collect();
        // A root entry costs about as much as parsing this many bytes, in tables that it needs.
        let work = missing.len() * 4096;
        let ranges = map_in_parallel(&missing, work, |slot| {
            // The unit is not kept: few of them will be asked anything.
            let unit = self.dwarf().unit(slot.header).ok();
            self.live_ranges(unit.and_then(|unit| self.dwarf().unit_ranges(&unit).ok()))
        });
        let pairs = missing.iter().zip(ranges);
        let pairs =
            pairs.flat_map(|(slot, ranges)| ranges.into_iter().map(|it| (it, slot.offset())));
        self.unlisted.get_or_init(|| pairs.collect())
    }

    pub fn live_ranges(&self, ranges: Option<gimli::RangeIter<Reader>>) -> Vec<Range<u64>> {
        let ranges = ranges.unwrap_or_default().map_while(Result::ok).map(|it| it.begin..it.end);
        ranges.filter(|range| !range.is_empty() && self.is_live(range.start)).collect()
    }
}
