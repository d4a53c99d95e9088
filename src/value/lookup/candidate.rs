//! The things that bear a name, and which of them are one and the same.

use std::path::Path as FilePath;

use super::spelling::{Path, names_scope, template_spellings};
use crate::lang::Feature;
use crate::symbols::{Die, Module, NameKind, OwnedDie, Query, Symbol, SymbolKind, demangle};
use crate::types::is_set;
use crate::{Address, lang};

/// Where something can be named from, in the order in which one hides another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Linkage {
    /// It is in the frame's own source file.
    OwnFile,
    External,
    /// It is private to another source file.
    OtherFile,
}

#[derive(Clone)]
pub(super) struct LinkerName {
    pub raw: String,
    /// See [`Symbol::original_name`].
    original: String,
    pub address: Address,
    pub kind: SymbolKind,
}

/// A variable, an enumerator, a function or a type. It has an entry, a symbol or both.
#[derive(Clone)]
pub(super) struct Candidate {
    pub module: Module,
    /// The last part of the name under which it was found.
    name: String,
    die: Option<OwnedDie>,
    pub symbol: Option<LinkerName>,
    /// Where a function is called, unless it exists only inlined.
    pub entry: Option<Address>,
    pub linkage: Linkage,
}

/// The unit of the source file that declares `die`. Link-time optimisation and dwz move entries
/// into units that many files share.
pub(super) fn source_unit(die: Die) -> Option<Die> {
    die.origins().map(Die::unit_root).filter(|it| it.tag() == gimli::DW_TAG_compile_unit).last()
}

fn is_code(kind: SymbolKind) -> bool {
    matches!(kind, SymbolKind::Function | SymbolKind::Indirect)
}

impl Candidate {
    /// `home` is the frame's [`source_unit`].
    pub fn of_entry(module: &Module, name: &str, die: Die, home: Option<Die>) -> Self {
        let has_linkage = matches!(
            die.tag(),
            gimli::DW_TAG_variable | gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine
        );
        let is_private = match has_linkage {
            true => die.inherited_attr(gimli::DW_AT_external).is_none(),
            false => die.qualifiers().iter().any(|it| it.is_anonymous()),
        };
        let linkage = if home.is_some() && source_unit(die) == home {
            Linkage::OwnFile
        } else if is_private && !lang::rules(die.language()).has(Feature::Modules) {
            Linkage::OtherFile
        } else {
            Linkage::External
        };
        let (module, name, die) = (module.clone(), name.into(), Some(die.into()));
        Self { module, name, die, symbol: None, entry: None, linkage }
    }

    fn of_symbol(module: &Module, name: &str, symbol: Symbol, home: Option<Die>) -> Self {
        let Symbol { address, kind, .. } = symbol;
        let entry = is_code(kind).then_some(address);
        let linker_name = Some(LinkerName {
            raw: symbol.raw.into(),
            original: symbol.original_name().into(),
            address,
            kind,
        });
        let linkage = if symbol.is_local { Linkage::OtherFile } else { Linkage::External };
        let is_plain_function = kind == SymbolKind::Function && symbol.raw == name;
        match is_plain_function.then(|| module.function_entered_at(address)).flatten() {
            Some(function) => {
                let described = Self::of_entry(module, name, function.die(), home);
                let linkage = described.linkage.min(linkage);
                Self { symbol: linker_name, entry, linkage, ..described }
            }
            None => {
                let (module, name) = (module.clone(), name.into());
                Self { module, name, die: None, symbol: linker_name, entry, linkage }
            }
        }
    }

    /// Everything in `module` whose name ends in the part `name`.
    pub fn all_in(module: &Module, name: &str, kind: NameKind, home: Option<Die>) -> Vec<Self> {
        let of_entry = |die| Self::of_entry(module, name, die, home);
        let entries = || -> Vec<_> {
            let spellings = template_spellings(name);
            spellings.iter().flat_map(|it| module.entries_named(it, kind)).map(of_entry).collect()
        };
        if kind != NameKind::Value {
            return entries();
        }
        let symbols = module.symbols_called(name);
        // The symbols tell all about a C function, which spares a search of the debug information.
        let are_plain = symbols.iter().all(|it| is_code(it.kind) && it.raw == name);
        let mut found = Vec::new();
        if symbols.is_empty() || !are_plain {
            found = entries();
            if found.is_empty() || symbols.iter().any(|it| is_code(it.kind)) {
                found.extend(module.function_copies(name).iter().map(|function| Self {
                    entry: (!function.is_inlined()).then(|| function.entry()),
                    ..Self::of_entry(module, name, function.die(), home)
                }));
            }
        }
        // Of the versions of a library's function, the last is the newest.
        found.extend(symbols.into_iter().rev().map(|it| Self::of_symbol(module, name, it, home)));
        found
    }

    pub fn die(&self) -> Option<Die<'_>> {
        self.die.as_ref().map(OwnedDie::get)
    }

    /// For a variable that only a symbol defines, takes the type from one of `declarations`.
    pub fn declared_by(&self, declarations: &[Self]) -> Self {
        let symbol = self.symbol.as_ref().filter(|_| self.die.is_none() && self.entry.is_none());
        let is_it = |other: &&Self| {
            let name = other.die().and_then(|die| die.linkage_name().or(die.name()));
            symbol.is_some_and(|symbol| name == Some(&symbol.raw)) && other.is_only_declared()
        };
        let die = declarations.iter().find(is_it).unwrap_or(self).die.clone();
        Self { die, ..self.clone() }
    }

    pub fn is_function(&self) -> bool {
        let tags = [gimli::DW_TAG_subprogram, gimli::DW_TAG_inlined_subroutine];
        self.entry.is_some() || self.die().is_some_and(|die| tags.contains(&die.tag()))
    }

    pub fn is_enumerator(&self) -> bool {
        self.die().is_some_and(|die| die.tag() == gimli::DW_TAG_enumerator)
    }

    pub fn is_only_declared(&self) -> bool {
        self.die().is_some_and(|die| is_set(die, gimli::DW_AT_declaration)) && !self.has_place()
    }

    /// False for a declaration, and for what the optimiser has removed.
    pub fn has_place(&self) -> bool {
        self.symbol.is_some()
            || self.entry.is_some()
            || self.die().is_some_and(|die| !self.is_function() && die.is_definition())
    }

    /// Whether `path` names it. Unless it `is_whole`, it may leave out outer scopes.
    pub fn is_named_by(&self, path: &Path, is_whole: bool) -> bool {
        let Some((_, scope)) = path.split_last().filter(|it| *it.0 == self.name) else {
            return false;
        };
        // Rust's entries put a trait's methods in a nameless block; their symbols have the type.
        let described = || self.die()?.linkage_name().filter(|_| self.is_function());
        let raw = self.symbol.as_ref().map(|it| &*it.raw).or_else(described);
        self.die().is_some_and(|die| names_scope(scope, die, is_whole))
            || raw.is_some_and(|raw| names_symbol(path, raw, is_whole))
    }

    /// Its name in full, with the parameters of a function that can be overloaded.
    pub fn label(&self) -> String {
        let described = self.die().filter(|_| self.symbol.is_none()).and_then(|die| {
            let mut label = die.qualified_name()?;
            if self.is_function() && lang::rules(die.language()).has(Feature::Classes) {
                label += &die.parameter_list();
                label += match die.linkage_name().and_then(|raw| raw.strip_prefix("_ZN")) {
                    Some(name) if name.starts_with("VK") => " const volatile",
                    Some(name) if name.starts_with('V') => " volatile",
                    Some(name) if name.starts_with('K') => " const",
                    _ => "",
                };
            }
            Some(label)
        });
        let label = described.or_else(|| Some(demangle(&self.symbol.as_ref()?.original)));
        label.unwrap_or_default().replace("(anonymous namespace)::", "")
    }

    pub fn file(&self) -> Option<&FilePath> {
        source_unit(self.die()?)?.string(gimli::DW_AT_name).map(FilePath::new)
    }

    /// Whether `self`, which is at least as near, leaves `other` out of the question.
    fn stands_for(&self, other: &Self, has_same_label: bool) -> bool {
        if self.entry.is_some() && self.entry == other.entry {
            return true;
        }
        let Some((own, others)) = self.die().zip(other.die()) else {
            let raw = |it: &Self| {
                let described = || it.die().and_then(|die| die.linkage_name().or(die.name()));
                it.symbol.as_ref().map(|it| &*it.original).or_else(described).map(String::from)
            };
            return has_same_label || raw(self) == raw(other);
        };
        // C++ qualifies an enumerator by its type, and C does not.
        let enum_name = |die: Die| die.parent().and_then(Die::name).map(String::from);
        let is_shared_with_c = self.is_enumerator()
            && other.is_enumerator()
            && own.language() != others.language()
            && enum_name(own) == enum_name(others);
        let has_same_label = has_same_label || is_shared_with_c;
        if !has_same_label || self.linkage == Linkage::OwnFile || self.linkage != other.linkage {
            return has_same_label;
        }
        let constant = |die: Die| die.inherited_attr(gimli::DW_AT_const_value)?.1.sdata_value();
        let is_from_one_header = || own.declared_at() == others.declared_at();
        match (constant(own), constant(others)) {
            (Some(a), Some(b)) => a == b,
            _ if self.linkage == Linkage::External || source_unit(own) == source_unit(others) => {
                true
            }
            // Each file has its own copy of a header's static variable, with its own value.
            _ if own.tag() == gimli::DW_TAG_variable => {
                let is_const = own.declared_type().map(Die::tag) == Some(gimli::DW_TAG_const_type);
                (is_const || !other.has_place()) && is_from_one_header()
            }
            _ => is_from_one_header(),
        }
    }

    /// Whether it is a copy that the optimiser has specialised, such as `f.constprop.0`.
    fn is_clone(&self) -> bool {
        let symbol = self.entry.and_then(|entry| self.module.symbol_at(entry));
        symbol.is_some_and(|it| it.raw != it.original_name())
    }
}

/// Whether `path` names the symbol `raw`.
pub(super) fn names_symbol(path: &Path, raw: &str, is_whole: bool) -> bool {
    let text = format!("{}{}", if is_whole { "::" } else { "" }, path.join("::"));
    *path == [raw] || Query::new(&text, &text).is_some_and(|query| query.matches_symbol(raw))
}

/// One candidate for each thing that is meant, the nearest first.
pub(super) fn distinct(mut all: Vec<Candidate>) -> Vec<Candidate> {
    if all.len() < 2 {
        return all;
    }
    // A symbol says less than an entry, even about the linkage.
    all.sort_by_cached_key(|it| (it.die.is_none(), it.linkage, !it.has_place(), it.is_clone()));
    let mut kept: Vec<(Candidate, String)> = Vec::new();
    for candidate in all {
        let label = candidate.label();
        match kept.iter_mut().find(|it| it.0.stands_for(&candidate, it.1 == label)) {
            // Another file may have the only code of an inline function.
            Some((same, _)) if !same.has_place() && candidate.has_place() => {
                let is_external = |it: Die| it.inherited_attr(gimli::DW_AT_external).is_some();
                let is_shared = same.die().is_some_and(|die| {
                    is_external(die) || lang::rules(die.language()).has(Feature::Modules)
                });
                if is_shared && candidate.die.is_some() {
                    *same = candidate;
                } else if is_shared {
                    (same.symbol, same.entry) = (candidate.symbol, candidate.entry);
                }
            }
            Some(_) => {}
            None => kept.push((candidate, label)),
        }
    }
    kept.into_iter().map(|it| it.0).collect()
}
