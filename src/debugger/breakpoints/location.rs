//! Places in code, as users name them, and the addresses that they stand for.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use iced_x86::Mnemonic;
use lanedb_arch::decode::data_target;
use rustc_hash::FxHashMap;

use super::binding::is_loader;
use crate::debugger::{Debugger, Focus};
use crate::error::{bail, error};
use crate::source::Sources;
use crate::symbols::{Asked, CodeSite, Image, Module, Modules, SourceLine, SymbolKind, Twin};
use crate::{Address, Result};

/// One address of a location.
#[derive(Clone, Debug)]
pub struct Site {
    pub address: Address,
    pub function: Option<Rc<str>>,
    pub source: Option<SourceLine>,
    /// How many of the functions at the address count as entered when a thread stops here.
    pub depth: Option<usize>,
    /// Which of the functions that the linker has folded into this code was asked for.
    pub twin: Option<Twin>,
    /// False after `disable 1.2`.
    pub enabled: bool,
}

#[derive(Clone)]
enum Target {
    Function(String),
    /// The first instruction of these symbols, before any prologue.
    Entry(&'static [&'static str]),
    /// The same for lanedb's own traps, whose sites nobody sees and so need no debug information.
    BareEntry(&'static [&'static str]),
    Line {
        file: String,
        line: u32,
    },
    /// An offset in a file, which holds wherever the file is loaded.
    InFile {
        path: PathBuf,
        address: Address,
    },
    Absolute(Address),
}

/// A function, a line or an address. It is looked up in each library that is loaded.
#[derive(Clone)]
pub struct Location {
    /// As it could be typed again, in any frame.
    pub text: String,
    target: Target,
    /// The sites in each image that has been searched, at the file's own addresses.
    found: RefCell<FxHashMap<*const Image, Found>>,
}

#[derive(Clone)]
struct Found {
    /// Keeps another image from getting this one's address.
    image: Weak<Image>,
    sites: Vec<Site>,
}

impl Location {
    fn new(text: impl Into<String>, target: Target) -> Self {
        Self { text: text.into(), target, found: RefCell::default() }
    }

    pub fn function(name: &str) -> Self {
        Self::new(name, Target::Function(name.into()))
    }

    pub fn entry_of(symbols: &'static [&'static str]) -> Self {
        Self::new(symbols.join(", "), Target::Entry(symbols))
    }

    pub(in crate::debugger) fn bare_entry_of(symbols: &'static [&'static str]) -> Self {
        Self::new(symbols.join(", "), Target::BareEntry(symbols))
    }

    pub fn line(file: &str, line: u32) -> Self {
        Self::new(format!("{file}:{line}"), Target::Line { file: file.into(), line })
    }

    pub fn address(modules: &Modules, text: &str, address: Address) -> Self {
        let in_file = |module: &Module| Target::InFile {
            path: real_path(module),
            address: address - module.bias,
        };
        Self::new(text, modules.at(address).map_or(Target::Absolute(address), in_file))
    }

    /// Reads `FUNCTION`, `FILE:LINE`, `FILE:FUNCTION`, `LINE`, `+N`, `-N`, `*ADDRESS`, or nothing
    /// for the frame's pc. A bare line is in the file of `listed`, if the client has shown one.
    pub fn parse(
        debugger: &mut Debugger,
        focus: Option<Focus>,
        listed: Option<SourceLine>,
        text: &str,
    ) -> Result<Self> {
        let text = text.trim();
        if let Some(expression) = text.strip_prefix('*') {
            let address = offset_from_symbol(&debugger.modules(focus), expression)
                .map_or_else(|| debugger.evaluator(focus).address(expression), Ok)?;
            return Ok(Self::address(&debugger.modules(focus), text, address));
        }
        if text.is_empty() {
            let frame = debugger.frame(focus);
            let pc = frame.map_err(|_| error!("name a function, a line or an address"))?.call.pc;
            return Ok(Self::address(&debugger.modules(focus), &format!("*{pc}"), pc));
        }
        if let Ok(number) = text.parse::<i64>() {
            let is_relative = text.starts_with(['+', '-']);
            let stopped_at =
                debugger.frame(focus).ok().filter(|_| is_relative).and_then(|it| it.source);
            let here = stopped_at.or(listed).or_else(|| debugger.default_line(focus)).ok_or_else(
                || error!(NotFound, "there is no current source file; give FILE:LINE"),
            )?;
            let line =
                if is_relative { i64::from(here.line).saturating_add(number) } else { number };
            let line =
                u32::try_from(line).map_err(|_| error!(NotFound, "there is no line {line}"))?;
            return Ok(Self::line(&here.file.to_string_lossy(), line));
        }
        if text.starts_with('-') {
            return Self::parse(debugger, focus, listed, &explicit_location(text)?);
        }
        let unquoted = text.replace(['"', '\''], "");
        Ok(match split_file(&unquoted).and_then(|(file, rest)| Some((file, rest.parse().ok()?))) {
            Some((file, line)) => Self::line(file, line),
            None => Self::new(text, Target::Function(unquoted)),
        })
    }

    /// Whether it means the same in another run of lanedb, after a rebuild too.
    pub fn is_symbolic(&self) -> bool {
        !self.text.starts_with("*0") && !self.text.contains('$')
    }

    /// The file and the line as they were given, if it is a line.
    pub fn file_and_line(&self) -> Option<(&str, u32)> {
        if let Target::Line { file, line } = &self.target { Some((file, *line)) } else { None }
    }

    /// Whether it names code that belongs to no file, and so may come and go unannounced.
    pub fn is_absolute(&self) -> bool {
        matches!(self.target, Target::Absolute(_))
    }

    /// All sites among `modules`.
    pub fn sites(&self, modules: &Modules) -> Vec<Site> {
        if let Target::Absolute(address) = self.target {
            return vec![site_at(modules, address)];
        }
        let mut sites = Vec::new();
        self.found.borrow_mut().retain(|_, found| found.image.strong_count() > 0);
        for module in modules.iter() {
            if !sites.is_empty() && self.can_only_be_private_to_c_library(module) {
                continue;
            }
            let mut found = self.found.borrow_mut();
            let found = found.entry(Arc::as_ptr(&module.image)).or_insert_with(|| Found {
                image: Arc::downgrade(&module.image),
                sites: self.search(&Module { bias: 0, ..module.clone() }),
            });
            sites.extend(
                found
                    .sites
                    .iter()
                    .map(|site| Site { address: site.address + module.bias, ..site.clone() }),
            );
        }
        // A module without code on the line offers a later one, which another may not need to.
        if let Target::Line { line, .. } = self.target {
            let is_exact =
                |site: &Site| site.source.as_ref().is_some_and(|source| source.line == line);
            if sites.iter().any(is_exact) {
                let has_exact: Vec<_> =
                    sites.iter().filter(|s| is_exact(s)).map(|s| modules.at(s.address)).collect();
                sites.retain(|site| has_exact.contains(&modules.at(site.address)));
            }
        }
        sites
    }

    /// Whether `library` would add sites to those among `modules`.
    pub fn gains_sites(&self, modules: &Modules, library: &Module) -> bool {
        let is_hidden =
            self.can_only_be_private_to_c_library(library) && !self.sites(modules).is_empty();
        !is_hidden && !self.sites(&Modules::new(vec![library.clone()])).is_empty()
    }

    /// The C library has many everyday names, such as `init` and `done`. Nobody means them beside a
    /// function of their own, and inflating its entries takes longer than all the rest of a start.
    fn can_only_be_private_to_c_library(&self, module: &Module) -> bool {
        let Target::Function(name) = &self.target else { return false };
        let file = module.image.path().file_name().unwrap_or_default().as_encoded_bytes();
        (is_loader(module) || file.starts_with(b"libc.so"))
            && module.symbols_named(name).iter().all(|symbol| symbol.is_local)
    }

    /// Switches the site at `address` on or off, in every process, until its file is rebuilt.
    pub fn enable_site(&self, modules: &Modules, address: Address, enabled: bool) {
        let Some(module) = modules.at(address) else { return };
        let mut found = self.found.borrow_mut();
        let sites =
            found.get_mut(&Arc::as_ptr(&module.image)).into_iter().flat_map(|it| &mut it.sites);
        sites
            .filter(|site| site.address + module.bias == address)
            .for_each(|s| s.enabled = enabled);
    }

    /// Like [`Self::sites`], but fails if there are none.
    pub fn existing_sites(&self, modules: &Modules) -> Result<Vec<Site>> {
        let sites = self.sites(modules);
        if sites.is_empty() {
            bail!("{}", self.absence(modules));
        }
        Ok(sites)
    }

    /// The line that it names, whether or not that has code. For a function, a variable or a
    /// type, its first line.
    pub fn source_line(&self, modules: &Modules) -> Option<SourceLine> {
        if let Target::Line { file, line } = &self.target {
            let mut sites = modules.iter().flat_map(|module| module.line_sites(file, 1));
            return Some(SourceLine { line: *line, ..sites.find_map(|site| site.source)? });
        }
        let Some(site) = self.sites(modules).into_iter().next() else {
            let Target::Function(name) = &self.target else { return None };
            return modules.iter().find_map(|module| module.definition_line(name));
        };
        let function = site.depth.filter(|_| matches!(self.target, Target::Function(_)));
        let function =
            function.and_then(|depth| modules.scopes_at(site.address).get(depth - 1).cloned());
        function.and_then(|function| function.declared_at()).or(site.source)
    }

    /// Whether it names a line of a known file that no library could bring code for.
    pub fn is_past_end_of_file(&self, modules: &Modules, sources: &Sources) -> bool {
        matches!(self.target, Target::Line { .. })
            && self.source_line(modules).is_some_and(|source| {
                sources.get(&source.file).is_some_and(|text| text.line(source.line).is_none())
            })
    }

    /// Whether it names a function that the program takes from a library, which is yet to load.
    pub fn is_imported(&self, modules: &Modules) -> bool {
        modules.main().is_some_and(|main| main.imports(&self.text))
    }

    /// Why there are no sites.
    pub fn absence(&self, modules: &Modules) -> String {
        match &self.target {
            Target::Line { file, .. } if self.source_line(modules).is_none() => {
                format!("no source file named {file}")
            }
            Target::Line { file, line } => format!("no code at or after line {line} of {file}"),
            _ => {
                let known = modules.main().map(|main| main.function_names()).unwrap_or_default();
                format!(
                    "function \"{}\" is not defined{}",
                    self.text,
                    crate::error::suggestion(&self.text, known)
                )
            }
        }
    }

    fn search(&self, module: &Module) -> Vec<Site> {
        let modules = Modules::new(vec![module.clone()]);
        let described = |found: Vec<CodeSite>, asked: Asked| {
            let sites = found.into_iter().map(|site| module.site_as_asked(site, asked));
            sites.map(|(site, twin)| Site { twin, ..describe(&modules, site) }).collect::<Vec<_>>()
        };
        let at = |address| site_at(&modules, address);
        let entries = |names: &'static [&str]| {
            names.iter().flat_map(|name| module.symbols_named(name)).map(|symbol| symbol.address)
        };
        match &self.target {
            Target::Function(text) => {
                let (file, name) =
                    split_file(text).map_or((None, &**text), |(file, name)| (Some(file), name));
                let mut sites = described(module.functions_named(name), Asked::Function(name));
                sites.extend(indirect_targets(module, name).into_iter().map(at));
                // A Rust program's own `main` is called by one that the compiler has made.
                if name == "main" && sites.iter().any(|site| site.source.is_some()) {
                    sites.retain(|site| site.source.is_some());
                }
                sites.retain(|site| {
                    file.is_none_or(|file| {
                        site.source.as_ref().is_some_and(|s| s.file.ends_with(file))
                    })
                });
                sites
            }
            Target::Entry(names) => entries(names).map(at).collect(),
            Target::BareEntry(names) => {
                let bare = |address| CodeSite { address, function: None, source: None };
                entries(names).map(|address| describe(&modules, bare(address))).collect()
            }
            Target::Line { file, line } => {
                described(module.line_sites(file, *line), Asked::Line(file, *line))
            }
            Target::InFile { path, address } if *path == real_path(module) => vec![at(*address)],
            Target::InFile { .. } | Target::Absolute(_) => Vec::new(),
        }
    }
}

/// Rewrites gdb's `-source FILE`, `-function NAME` and `-line N` as `FILE:NAME` or `FILE:N`.
/// `-qualified` says that the name is complete, as a leading `::` does.
fn explicit_location(text: &str) -> Result<String> {
    let (mut file, mut place, mut is_qualified) = (String::new(), None, false);
    for clause in format!(" {text}").split(" -").skip(1) {
        let (option, value) = clause.split_once(' ').unwrap_or((clause, ""));
        let is = |name: &str| !option.is_empty() && name.starts_with(option);
        is_qualified |= is("qualified");
        match value.trim() {
            value if is("source") => file = format!("{value}:"),
            "" if is("qualified") => {}
            value if is("function") || is("line") || is("qualified") => {
                place = Some(value.to_owned())
            }
            _ => bail!(
                "unknown option -{option}; a location takes -source, -function, -line and -qualified"
            ),
        }
    }
    let place = place.map(|place| if is_qualified { anchored(&place) } else { place });
    let place = place.filter(|place| !place.is_empty() && !place.starts_with('-'));
    Ok(file + &place.ok_or_else(|| error!("give -function NAME or -line NUMBER"))?)
}

/// `place` with `::` before the name of its function, if it has one.
fn anchored(place: &str) -> String {
    let place = place.replace(['"', '\''], "");
    let (file, name) =
        split_file(&place).map_or((String::new(), &*place), |it| (format!("{}: ", it.0), it.1));
    let is_name = name.starts_with(|it: char| it.is_alphabetic() || "_(".contains(it));
    format!("{file}{}{name}", if is_name { "::" } else { "" })
}

fn real_path(module: &Module) -> PathBuf {
    module.image.path().canonicalize().unwrap_or_else(|_| module.image.path().into())
}

/// Splits `file:rest` at a colon that is not part of `::` or of an ABI tag.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let is_alone = |at: usize| {
        !text[..at].ends_with(':')
            && !text[at + 1..].starts_with(':')
            && !text[..at].ends_with("[abi")
    };
    let at = text.match_indices(':').map(|found| found.0).rfind(|&at| is_alone(at))?;
    Some((text[..at].trim(), text[at + 1..].trim()))
}

fn describe(modules: &Modules, site: CodeSite) -> Site {
    let name = site
        .function
        .as_ref()
        .map(|f| f.name())
        .or_else(|| Some(modules.symbol_at(site.address)?.name()));
    let depth =
        site.function.map(|function| std::iter::successors(Some(function), |f| f.caller()).count());
    Site {
        address: site.address,
        function: name.map(Rc::from),
        source: site.source,
        depth,
        twin: None,
        enabled: true,
    }
}

fn site_at(modules: &Modules, address: Address) -> Site {
    let scopes = modules.scopes_at(address);
    let depth = crate::debuggee::without_intrinsics(&scopes);
    let source = scopes
        .get(depth)
        .map_or_else(|| Some(modules.line_at(address)?.source), |inner| inner.call_site());
    describe(modules, CodeSite { address, function: scopes[..depth].last().cloned(), source })
}

/// The variants among which an indirect function such as `strlen` chooses: all the code whose
/// address its resolver takes. That needs no running program, and only one of them is ever called.
fn indirect_targets(module: &Module, name: &str) -> Vec<Address> {
    let resolvers =
        module.symbols_named(name).into_iter().filter(|symbol| symbol.kind == SymbolKind::Indirect);
    let mut targets: Vec<_> = resolvers
        .flat_map(|resolver| {
            let code = module.bytes_at(resolver.address);
            module
                .image
                .architecture()
                .unwrap_or_default()
                .instructions(&code[..code.len().min(resolver.size as usize)], resolver.address.0)
        })
        .filter(|instruction| instruction.mnemonic() == Mnemonic::Lea)
        .filter_map(|instruction| data_target(&instruction).map(Address))
        .filter(|&target| module.is_code(target))
        .collect();
    targets.sort();
    targets.dedup();
    targets
}

/// After a rebuild, works out `*main+4` anew. A bare address in the old file might now be the
/// middle of an instruction, where a trap would corrupt the program, so it is disabled.
pub(in crate::debugger) fn relocate_addresses(debugger: &mut Debugger) {
    let focus = debugger.event_focus();
    let program = debugger.modules(focus).main().as_ref().map(real_path);
    for number in debugger.breakpoints.numbers() {
        let Some(old) = debugger.breakpoints.get(number).ok().and_then(|b| b.location()) else {
            continue;
        };
        if !matches!(&old.target, Target::InFile { path, .. } if Some(path) == program.as_ref()) {
            continue;
        }
        let (text, is_symbolic) = (old.text.clone(), old.is_symbolic());
        let new = is_symbolic.then(|| Location::parse(debugger, focus, None, &text).ok()).flatten();
        if new.is_none() {
            debugger.notify(format!(
                "Breakpoint {number} is disabled: {text} was an address in the old build."
            ));
        }
        if let Ok(breakpoint) = debugger.breakpoints.get_mut(number) {
            breakpoint.enabled &= new.is_some();
            breakpoint.move_to(new);
        }
    }
}

/// `'symbol'+N`, as addresses are saved. It must mean the same whatever the language.
fn offset_from_symbol(modules: &Modules, text: &str) -> Option<Address> {
    let (name, offset) = text.strip_prefix('\'')?.split_once("'+")?;
    let program = modules.main()?;
    let [symbol] = program.symbols_named(name)[..] else { return None };
    Some(symbol.address + offset.parse::<u64>().ok()?)
}
