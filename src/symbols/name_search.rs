//! Finding every copy of a function by name, without an index.
//!
//! The name is looked up in `.debug_str`, and its offsets in the raw bytes of the units. Only
//! units where one occurs are parsed. Entries in other units that complete the ones found are
//! looked for in the same way, by their offsets.

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::debug_info::DebugInfo;
use super::names::{self, Query};
use super::scan::{OffsetFinder, contributions, map_in_parallel};
use super::unit::{Unit, UnitSlot};
use super::{CodeSite, Die, Function, Module, SymbolKind, signature};

/// gcc stores a name in the entry itself if it is no longer than this.
const LONGEST_INLINE_NAME: usize = 3;

/// Searching is about this many times faster than parsing.
const SCAN_SPEEDUP: usize = 64;

impl Module {
    /// Where to stop for each copy, inlined or not, of the functions that `name` means.
    ///
    /// An ifunc is not among them: which function it stands for is decided in the process.
    pub fn functions_named(&self, name: &str) -> Vec<CodeSite> {
        let demangled = names::demangle(name);
        let Some(query) = Query::new(name, &demangled) else { return Vec::new() };
        let copies = self.image.debug_info().map(|info| copies(info, &query)).unwrap_or_default();
        let mut sites: Vec<_> = copies.into_iter().map(|die| self.site_of_copy(die)).collect();
        for symbol in self.image.symbols().containing(query.symbol_fragment()) {
            let entry = self.address(symbol.address.0);
            if matches!(symbol.kind, SymbolKind::Function | SymbolKind::Label)
                && self.is_code(entry)
                && query.matches_symbol(symbol.raw)
            {
                let function = self.scopes_at(entry).first().copied();
                // A label inside a function has no prologue.
                let is_entry = function.is_none_or(|function| function.entry() == entry);
                let address = if is_entry { self.after_prologue(entry) } else { entry };
                sites.push(self.site(address, function));
            }
        }
        CodeSite::distinct(sites)
    }

    fn site_of_copy(&self, die: Die) -> CodeSite {
        let function = Function { module: *self, die };
        let entry = function.entry();
        let address = if function.is_inlined() { entry } else { self.after_prologue(entry) };
        self.site(address, Some(function))
    }
}

/// The entries with code that `query` means.
fn copies(info: &'static DebugInfo, query: &Query) -> Vec<Die> {
    let mut units = NameFinder::with_any_template_arguments(info, query.spellings()).units();
    let mut known = FxHashSet::default();
    let mut copies = Vec::new();
    while !units.is_empty() {
        let bytes = units.iter().map(|slot| slot.bytes().len()).sum();
        let found = map_in_parallel(&units, bytes, |slot| {
            let related = slot.unit().map(|unit| related(unit, query, &known)).unwrap_or_default();
            let is_copy = |&die: &Die| die.entry_address().is_some() && is_meant(die, query);
            (related.iter().copied().filter(is_copy).collect::<Vec<_>>(), related)
        });
        let mut origins = Vec::new();
        for (meant, related) in found {
            copies.extend(meant);
            known.extend(related.iter().map(|die| die.section_offset()));
            origins.extend(related.iter().filter(|die| die.tag() == gimli::DW_TAG_subprogram));
        }
        units = units_completing(info, origins);
    }
    copies
}

fn is_meant(die: Die, query: &Query) -> bool {
    die.linkage_name().is_some_and(|raw| query.matches_symbol(raw))
        || die.qualified_name().is_some_and(|mut name| {
            if query.has_parameters() {
                name += &signature::parameter_list(die);
            }
            query.matches(&name, die.language())
        })
}

/// The functions and inlined calls of `unit`, not yet `known`, that have the name themselves or
/// through their origins.
fn related(unit: &'static Unit, query: &Query, known: &FxHashSet<usize>) -> Vec<Die> {
    let (mut found, mut derived) = (Vec::new(), Vec::new());
    unit.walk(unit.root().offset, |visit| {
        let die = visit.die;
        if !matches!(
            visit.abbreviation.tag(),
            gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine
        ) || known.contains(&die.section_offset())
        {
            return;
        }
        match die.string(gimli::DW_AT_name) {
            Some(name) if query.may_match(name, unit.language) => found.push(die),
            Some(_) => {}
            None => match die.origin_offset() {
                Some(origin) if known.contains(&origin) => found.push(die),
                Some(origin) => derived.push((origin, die)),
                None => {}
            },
        }
    });
    derived.sort_unstable_by_key(|&(origin, _)| origin);
    // Each entry has one origin and the first ones have none in this list, so none comes twice.
    let mut next = 0;
    while let Some(offset) = found.get(next).map(|die| die.section_offset()) {
        let users = &derived[derived.partition_point(|&(origin, _)| origin < offset)..];
        found
            .extend(users.iter().take_while(|&&(origin, _)| origin == offset).map(|&(_, die)| die));
        next += 1;
    }
    found
}

/// Where a name starts in `bytes`. Linkers store a string that ends another only once, so any
/// byte may come before it.
fn occurrences(
    bytes: &[u8],
    name: &str,
    ends_name: fn(&[u8]) -> bool,
) -> impl Iterator<Item = usize> {
    let finder = memmem::Finder::new(name);
    // Matches may overlap: `aa` ends `aaa`.
    let mut from = 0;
    let starts = std::iter::from_fn(move || {
        from += finder.find(bytes.get(from..)?)? + 1;
        Some(from - 1)
    });
    starts.filter(move |start| ends_name(&bytes[start + name.len()..]))
}

/// Tells which units may hold a name, from their raw bytes.
pub(super) struct NameFinder {
    info: &'static DebugInfo,
    offsets: OffsetFinder,
    /// Where the tables of string offsets that hold the name start.
    bases: OffsetFinder,
    /// The spellings that may be stored in the entry itself.
    inline: Vec<String>,
    ends_name: fn(&[u8]) -> bool,
    is_absent: bool,
}

impl NameFinder {
    pub fn exact(info: &'static DebugInfo, name: &str) -> Self {
        Self::new(info, vec![name.into()], |rest| rest.starts_with(&[0]))
    }

    fn with_any_template_arguments(info: &'static DebugInfo, spellings: Vec<String>) -> Self {
        Self::new(info, spellings, |rest| matches!(rest, [0 | b'<', ..] | [b' ', b'<', ..]))
    }

    fn new(
        info: &'static DebugInfo,
        mut inline: Vec<String>,
        ends_name: fn(&[u8]) -> bool,
    ) -> Self {
        let strings = info.file.section_data(".debug_str");
        let offsets: Vec<_> =
            inline.iter().flat_map(|name| occurrences(strings, name, ends_name)).collect();
        inline.retain(|name| name.len() <= LONGEST_INLINE_NAME || strings.is_empty());
        let is_absent = offsets.is_empty() && inline.is_empty();
        let tables =
            if offsets.is_empty() { &[] } else { info.file.section_data(".debug_str_offsets") };
        let offsets = OffsetFinder::new(offsets);
        // A unit that names strings by index points just past the header of its table of offsets.
        let tables = contributions(tables).filter(|(_, table)| offsets.occurs_in(table));
        let header_size = |table: &[u8]| if table.starts_with(&[0xff; 4]) { 16 } else { 8 };
        let bases = OffsetFinder::new(tables.map(|(start, table)| start + header_size(table)));
        Self { info, offsets, bases, inline, ends_name, is_absent }
    }

    fn may_be_in(&self, slot: &UnitSlot) -> bool {
        let is_inline =
            |name: &String| occurrences(slot.bytes(), name, self.ends_name).next().is_some();
        self.bases.occurs_in(slot.root_bytes())
            || self.offsets.occurs_in(slot.bytes())
            || self.inline.iter().any(is_inline)
    }

    pub fn units(&self) -> Vec<&'static UnitSlot> {
        if self.is_absent {
            Vec::new()
        } else {
            select_units(self.info, |slot| self.may_be_in(slot))
        }
    }

    /// For a search that may end early.
    pub fn units_one_by_one(self) -> impl Iterator<Item = &'static UnitSlot> {
        let units = if self.is_absent { &[] } else { self.info.units() };
        units.iter().filter(move |slot| self.may_be_in(slot))
    }
}

/// The units that may complete one of `origins` from outside its own unit.
pub(super) fn units_completing(
    info: &'static DebugInfo,
    origins: Vec<Die>,
) -> Vec<&'static UnitSlot> {
    if origins.is_empty() || !has_origins_across_units(info) {
        return Vec::new();
    }
    let origins = OffsetFinder::new(origins.into_iter().map(Die::section_offset));
    select_units(info, |slot| origins.occurs_in(slot.bytes()))
}

fn select_units(
    info: &'static DebugInfo,
    wanted: impl Fn(&UnitSlot) -> bool + Sync,
) -> Vec<&'static UnitSlot> {
    let units = info.units();
    let work = info.file.section_data(".debug_info").len() / SCAN_SPEEDUP;
    map_in_parallel(units, work, |slot| wanted(slot).then_some(slot))
        .into_iter()
        .flatten()
        .collect()
}

/// False if no abbreviation lets an entry complete one in another unit.
fn has_origins_across_units(info: &DebugInfo) -> bool {
    let abbreviations = info.file.section_data(".debug_abbrev");
    [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification].iter().any(|attribute| {
        memmem::find(abbreviations, &[attribute.0 as u8, gimli::DW_FORM_ref_addr.0 as u8]).is_some()
    })
}
