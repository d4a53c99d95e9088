//! Images at their places in a process, and lookups by address.

use std::ops::Range;
use std::sync::Arc;

use super::dwarf::unit::Unit;
use super::{Die, Function, Image, LineRow, SourceLine, Symbol, SymbolKind, UnwindRow};
use crate::{Address, FileAddress};

/// Where a breakpoint goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeSite {
    pub address: Address,
    /// The copy that was asked for, or that holds the line. Calls may be inlined further in.
    pub function: Option<Function>,
    /// The place in that copy's source.
    pub source: Option<SourceLine>,
}

impl CodeSite {
    /// Sorted by address, the first of each.
    pub(super) fn distinct(mut sites: Vec<Self>) -> Vec<Self> {
        sites.sort_by_key(|site| site.address);
        sites.dedup_by_key(|site| site.address);
        sites
    }
}

/// An image as one process has loaded it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub image: Arc<Image>,
    /// What the loader added to the file's addresses.
    pub bias: u64,
}

impl Module {
    pub(super) fn address(&self, in_file: u64) -> Address {
        Address(in_file) + self.bias
    }

    pub(super) fn addresses(&self, in_file: Range<u64>) -> Range<Address> {
        self.address(in_file.start)..self.address(in_file.end)
    }

    pub(super) fn file_address(&self, address: Address) -> u64 {
        (address - self.bias).0
    }

    /// From the start of the first segment to the end of the last.
    pub fn range(&self) -> Range<Address> {
        self.addresses(self.image.extent.clone())
    }

    /// Where execution starts.
    pub fn entry(&self) -> Address {
        self.address(self.image.entry().0)
    }

    /// The `.text` section.
    pub fn text_range(&self) -> Option<Range<Address>> {
        Some(self.addresses(self.image.elf.section(".text")?.addresses()))
    }

    pub fn dynamic_section(&self) -> Option<Address> {
        Some(self.addresses(self.image.elf.section(".dynamic")?.addresses()).start)
    }

    /// The name and extent of the section that holds `address`.
    pub fn section_at(&self, address: Address) -> Option<(&str, Range<Address>)> {
        let section = self.image.elf.section_at(self.file_address(address))?;
        Some((&section.name, self.addresses(section.addresses())))
    }

    /// The name and extent of each section that is in memory.
    pub fn sections(&self) -> impl Iterator<Item = (&str, Range<Address>)> {
        let loaded = self.image.elf.sections.iter().filter(|section| section.is_loaded());
        loaded.map(move |section| (&*section.name, self.addresses(section.addresses())))
    }

    /// Whether `address` lies in an executable segment.
    pub fn is_code(&self, address: Address) -> bool {
        let address = self.file_address(address);
        self.image.elf.loads().any(|load| load.is_executable && load.addresses.contains(&address))
    }

    /// The file's bytes from `address` to the end of its segment, so without breakpoints.
    pub fn bytes_at(&self, address: Address) -> &[u8] {
        self.image.bytes_at(FileAddress(self.file_address(address)))
    }

    /// The symbols with exactly this linker name. Nothing is downloaded for them.
    pub fn symbols_named(&self, name: &str) -> Vec<Symbol<'_>> {
        self.symbols_containing(name).into_iter().filter(|symbol| symbol.raw == name).collect()
    }

    pub fn symbols_containing(&self, text: &str) -> Vec<Symbol<'_>> {
        let found = self.image.symbols_at_hand().containing(text).into_iter();
        found.map(|symbol| symbol.moved_by(self.bias)).collect()
    }

    pub fn function_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let is_code = |it: &Symbol| matches!(it.kind, SymbolKind::Function | SymbolKind::Indirect);
        self.image.symbols_at_hand().all().filter(is_code).map(|it| it.moved_by(self.bias))
    }

    /// The demangled names of all function symbols, sorted.
    pub fn function_names(&self) -> Vec<String> {
        self.names_of([SymbolKind::Function, SymbolKind::Indirect])
    }

    /// The demangled names of all data symbols, sorted.
    pub fn data_names(&self) -> Vec<String> {
        self.names_of([SymbolKind::Data, SymbolKind::ThreadLocal])
    }

    pub fn data_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let data = self.image.symbols().all().filter(|symbol| symbol.kind == SymbolKind::Data);
        data.map(|symbol| symbol.moved_by(self.bias))
    }

    /// The bytes that each thread's block of thread-local variables starts as.
    pub fn thread_local_template(&self) -> Option<Address> {
        let segment = self.image.elf.segments.iter().find(|it| it.kind == object::elf::PT_TLS)?;
        Some(self.address(segment.addresses.start))
    }

    /// The symbol that covers byte `offset` of the thread-local block.
    pub fn thread_local_at(&self, offset: u64) -> Option<Symbol<'_>> {
        self.image.symbols().all().find(|symbol| {
            symbol.kind == SymbolKind::ThreadLocal
                && offset.wrapping_sub(symbol.address.0) < symbol.size
        })
    }

    fn names_of(&self, kinds: [SymbolKind; 2]) -> Vec<String> {
        // A list of names is not worth a download for each library.
        let symbols =
            self.image.symbols_at_hand().all().filter(|symbol| kinds.contains(&symbol.kind));
        let mut names: Vec<_> = symbols.map(|symbol| symbol.name()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The symbol that covers `address`.
    pub fn symbol_at(&self, address: Address) -> Option<Symbol<'_>> {
        Some(self.image.symbols().at(self.file_address(address))?.moved_by(self.bias))
    }

    /// Puts a question to the unit that covers `address`, along with the address in the file.
    pub(super) fn ask_unit_at<'a, T>(
        &'a self,
        address: Address,
        ask: impl Fn(Unit<'a>, u64) -> Option<T>,
    ) -> Option<T> {
        let address = self.file_address(address);
        self.image.debug_info()?.ask_unit_at(address, |unit| ask(unit, address))
    }

    fn line_at(&self, address: Address) -> Option<LineRow> {
        if let Some((twin, _)) = self.shown_twin(address) {
            return self.line_in(twin.unit, Some(twin), self.file_address(address));
        }
        let unit = self.ask_unit_at(address, |unit, at| unit.lines().at(at).map(|_| unit))?;
        self.line_in(unit, None, self.file_address(address))
    }

    /// Folded code has the line that `function` gives it, or else the unit's function there.
    pub(super) fn line_in<'a>(
        &self,
        unit: Unit<'a>,
        function: Option<Die<'a>>,
        at: u64,
    ) -> Option<LineRow> {
        let in_folded = || {
            let function = function.or_else(|| unit.scopes_at(at)?.first().copied())?;
            unit.lines().in_function_from(function.declared_at()?.line, at)
        };
        let folded = unit.lines().is_folded(at).then(in_folded).flatten();
        let (row, range) = folded.or_else(|| unit.lines().at(at))?;
        // gcc may begin an inlined call here that has no code yet, and whose lines are another function's.
        let in_function = || {
            let last = unit.lines().within(range.clone()).last().filter(|it| it.line > row.line)?;
            let start = unit.scopes_at(at)?.last()?.declared_at()?;
            let last_line = unit.source_line(last.file.into(), last.line.into())?;
            let is_above = (row.line + 1..=last.line).contains(&start.line);
            (is_above && row.file == last.file && start.file == last_line.file).then_some(last.line)
        };
        let source = unit.source_line(row.file.into(), in_function().unwrap_or(row.line).into())?;
        Some(LineRow { source, range: self.addresses(range), is_statement: row.is_statement })
    }

    /// The line of the call that holds `address`. Statements without code may start at it too.
    pub fn line_of_call(&self, address: Address) -> Option<SourceLine> {
        self.shown_twin(address).is_none().then_some(())?;
        self.ask_unit_at(address, |unit, at| {
            let (_, range) = unit.lines().at(at).filter(|_| !unit.lines().is_folded(at))?;
            let last = unit.lines().within(range).last().filter(|row| row.line != 0)?;
            unit.source_line(last.file.into(), last.line.into())
        })
    }

    /// The last line outside the intrinsics headers that starts in `code`.
    pub fn last_own_line(&self, code: std::ops::RangeInclusive<Address>) -> Option<SourceLine> {
        self.ask_unit_at(*code.end(), |unit, last| {
            let rows = unit.lines().within(self.file_address(*code.start())..last + 1);
            let lines = rows
                .filter(|row| row.line != 0)
                .filter_map(|row| unit.source_line(row.file.into(), row.line.into()));
            lines.filter(|line| !line.is_intrinsic_header()).last()
        })
    }

    pub(super) fn scopes_at(&self, address: Address) -> Vec<Function> {
        let scopes = match self.shown_twin(address) {
            Some((twin, kept)) if twin != kept => return vec![Function::folded(self, twin, kept)],
            Some((twin, _)) => Some(twin.unit.scopes_in(twin, self.file_address(address))),
            None => self.ask_unit_at(address, |unit, at| unit.scopes_at(at)),
        };
        scopes.into_iter().flatten().map(|die| Function::new(self, die)).collect()
    }

    pub(crate) fn code_range(&self, address: Address) -> Option<Range<Address>> {
        let sized = |symbol: &Symbol| symbol.size > 0 && symbol.kind != SymbolKind::Data;
        match self.symbol_at(address).filter(sized) {
            Some(symbol) => Some(symbol.address..symbol.address + symbol.size),
            None => {
                let described = self.image.call_frames().range_at(self.file_address(address));
                described.map(|range| self.addresses(range))
            }
        }
    }

    /// The site at `address`, as seen from `function`.
    pub(super) fn site(&self, address: Address, function: Option<Function>) -> CodeSite {
        let scopes = self.scopes_at(address);
        let inner_call = scopes.iter().skip_while(|scope| Some(*scope) != function.as_ref()).nth(1);
        let source = inner_call
            .and_then(Function::call_site)
            .or_else(|| Some(self.line_at(address)?.source));
        let is_own = |it: &Function| it.declared_at().is_some_and(|at| !at.is_intrinsic_header());
        let is_stray = source.as_ref().is_some_and(SourceLine::is_intrinsic_header)
            && function.as_ref().is_some_and(is_own);
        let own_line = || self.last_own_line(self.code_range(address)?.start..=address);
        CodeSite { address, function, source: is_stray.then(own_line).flatten().or(source) }
    }

    pub(crate) fn unwind_row(&self, address: Address) -> Option<UnwindRow> {
        self.image.call_frames().row_at(self.file_address(address))
    }
}

/// The modules of one address space. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Modules {
    in_order: Arc<[Module]>,
    by_address: Arc<[Module]>,
}

impl Modules {
    /// The main program comes first.
    pub fn new(mut modules: Vec<Module>) -> Self {
        let in_order = modules.as_slice().into();
        modules.sort_by_key(|module| module.range().start);
        Self { in_order, by_address: modules.into() }
    }

    /// The modules in the order given.
    pub fn iter(&self) -> impl Iterator<Item = &Module> {
        self.in_order.iter()
    }

    /// The main program.
    pub fn main(&self) -> Option<Module> {
        self.iter().next().cloned()
    }

    /// The module whose range holds `address`.
    pub fn at(&self, address: Address) -> Option<&Module> {
        let after = self.by_address.partition_point(|module| module.range().start <= address);
        // A small module can lie in a gap between the segments of another.
        self.by_address[..after].iter().rev().find(|module| address < module.range().end)
    }

    /// The symbol that covers `address`. A PLT stub is called `name@plt`.
    pub fn symbol_at(&self, address: Address) -> Option<Symbol<'_>> {
        self.at(address)?.symbol_at(address)
    }

    /// The line that `address` belongs to.
    pub fn line_at(&self, address: Address) -> Option<LineRow> {
        self.at(address)?.line_at(address)
    }

    /// The function at `address`, then each inlined call inwards. Empty without DWARF.
    pub fn scopes_at(&self, address: Address) -> Vec<Function> {
        self.at(address).map(|module| module.scopes_at(address)).unwrap_or_default()
    }

    /// Code around `address` that starts on a true instruction boundary: the function's symbol,
    /// or else the extent of its call frame information.
    pub fn code_range(&self, address: Address) -> Option<Range<Address>> {
        self.at(address)?.code_range(address)
    }

    /// See [`Module::after_prologue`].
    pub fn after_prologue(&self, entry: Address) -> Address {
        self.at(entry).map_or(entry, |module| module.after_prologue(entry))
    }
}
