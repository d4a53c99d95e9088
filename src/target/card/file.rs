//! What an ELF file asks of the loader, and the changes that make this machine's take a k1om file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lanedb_arch::Architecture;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, elf};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::error::{Context, error};

/// The name, beside a program's copy, of the one library that it needs. It is written over that of
/// another, so with `$ORIGIN/` it must be no longer than `libc.so.6`.
pub const LINK_TO_IMPORTS: &str = "@";

/// Offsets in the file's header, and in that of a segment.
const MACHINE: Range<usize> = 18..20;
const SEGMENT_OFFSET: Range<usize> = 8..16;
const SEGMENT_FILE_SIZE: Range<usize> = 32..40;

/// Tags of the dynamic section.
pub const NEEDED: u64 = 1;
const SEARCH_PATHS: [u64; 2] = [15, 29];
const VERSIONS: [u64; 5] = [0x6fff_fff0, 0x6fff_fffc, 0x6fff_fffd, 0x6fff_fffe, 0x6fff_ffff];

/// What becomes of the libraries and the versions that a file asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Unchanged,
    /// It asks for none: the card's versions are not this machine's, and its libraries are loaded for it.
    HostLibrary,
    /// The same, but for [`LINK_TO_IMPORTS`].
    HostProgram,
}

pub struct ElfFile {
    /// Without symbolic links.
    pub path: PathBuf,
    pub is_for_card: bool,
    pub loader: Option<PathBuf>,
    pub exports: FxHashSet<String>,
    /// Those that are not weak.
    pub imports: Vec<String>,
    bytes: Vec<u8>,
    /// Where the header of the segment that names the loader is.
    loader_header: Option<usize>,
    dynamic: Range<usize>,
    strings: Range<usize>,
}

/// `None` for all but a regular 64-bit ELF file of a known architecture.
pub fn machine(path: &Path) -> Option<Architecture> {
    let mut start = [0; MACHINE.end];
    path.is_file().then(|| File::open(path).ok())??.read_exact(&mut start).ok()?;
    start.starts_with(b"\x7fELF\x02\x01").then_some(())?;
    Architecture::from_machine(u16::from_le_bytes(*start.last_chunk()?))
}

fn path_in(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).as_ref()
}

impl ElfFile {
    pub fn read(path: &Path) -> Result<Self> {
        let path = path.canonicalize().context(path.display())?;
        let bytes = fs::read(&path).context(path.display())?;
        let file = ElfFile64::<LE>::parse(&*bytes)
            .map_err(|cause| error!(Damaged, "{} is damaged: {cause}", path.display()))?;
        let section = |name| {
            // An empty section may claim any offset.
            let section =
                file.section_by_name(name).filter(|it| it.data().is_ok_and(|it| !it.is_empty()));
            let (start, size) = section.and_then(|it| it.file_range()).unwrap_or_default();
            start as usize..(start + size) as usize
        };
        let segments = file.elf_program_headers();
        let loader = segments.iter().position(|it| it.p_type(LE) == elf::PT_INTERP);
        let first_header = file.elf_header().e_phoff.get(LE) as usize;
        let names = |are_defined: bool| {
            let symbols = file.dynamic_symbols().filter(move |it| match are_defined {
                true => !it.is_undefined(),
                false => it.is_undefined() && !it.is_weak(),
            });
            symbols.filter_map(|it| it.name().ok()).filter(|it| !it.is_empty()).map(String::from)
        };
        Ok(Self {
            is_for_card: machine(&path) == Some(Architecture::K1om),
            loader: loader
                .and_then(|at| Some(path_in(segments[at].data(LE, &*bytes).ok()?).into())),
            exports: names(true).collect(),
            imports: names(false).collect(),
            loader_header: loader.map(|at| first_header + size_of_val(&segments[..at])),
            dynamic: section(".dynamic"),
            strings: section(".dynstr"),
            path,
            bytes,
        })
    }

    /// The tag and the value of each entry of the dynamic section.
    fn entries(&self) -> impl Iterator<Item = [u64; 2]> {
        let entries = self.bytes[self.dynamic.clone()].as_chunks::<8>().0.as_chunks::<2>().0;
        entries.iter().map(|entry| entry.map(u64::from_le_bytes)).take_while(|entry| entry[0] != 0)
    }

    fn string(&self, offset: u64) -> &Path {
        path_in(self.bytes[self.strings.clone()].get(offset as usize..).unwrap_or_default())
    }

    pub fn needed(&self) -> impl Iterator<Item = &Path> {
        self.entries().filter(|entry| entry[0] == NEEDED).map(|entry| self.string(entry[1]))
    }

    /// The folders that it names for its libraries, and then its own.
    pub fn folders(&self) -> Vec<PathBuf> {
        let own = self.path.parent().unwrap_or(&self.path);
        let lists = self.entries().filter(|entry| SEARCH_PATHS.contains(&entry[0]));
        let named = lists.flat_map(|entry| std::env::split_paths(self.string(entry[1])));
        let expanded = named.map(|folder| {
            let rest = folder.strip_prefix("$ORIGIN").or(folder.strip_prefix("${ORIGIN}"));
            rest.map_or(folder.clone(), |rest| own.join(rest))
        });
        expanded.chain([own.into()]).collect()
    }

    /// The bytes of a copy that says it is for x86-64, and that names `loader`.
    pub fn for_host(&self, loader: Option<&Path>, binding: Binding) -> Result<Vec<u8>> {
        let mut bytes = self.bytes.clone();
        bytes[MACHINE].copy_from_slice(&elf::EM_X86_64.0.to_le_bytes());
        // The kernel takes the name from the file, so it need not lie in a segment.
        if let Some((loader, header)) = loader.zip(self.loader_header) {
            let name = [loader.as_os_str().as_bytes(), b"\0"].concat();
            for (field, value) in [(SEGMENT_OFFSET, bytes.len()), (SEGMENT_FILE_SIZE, name.len())] {
                bytes[header..][field].copy_from_slice(&value.to_le_bytes());
            }
            bytes.extend(name);
        }
        if binding == Binding::Unchanged {
            return Ok(bytes);
        }
        let refusal = |reason| {
            let path = self.path.display();
            error!(Unsupported, "{path} {reason}, so it needs the card's own loader: `set sysroot`")
        };
        if self.dynamic.is_empty() {
            return Err(refusal("has no section headers"));
        }
        let is_dropped =
            |tag| tag == NEEDED || SEARCH_PATHS.contains(&tag) || VERSIONS.contains(&tag);
        let mut entries: Vec<_> = self.entries().filter(|entry| !is_dropped(entry[0])).collect();
        let needed = self.entries().filter(|entry| entry[0] == NEEDED);
        let length = |entry: &[u64; 2]| self.string(entry[1]).as_os_str().len();
        if let Some(longest) = needed.max_by_key(length).filter(|_| binding == Binding::HostProgram)
        {
            let name = format!("$ORIGIN/{LINK_TO_IMPORTS}\0");
            let strings = bytes[self.strings.clone()].get_mut(longest[1] as usize..);
            let room =
                strings.and_then(|it| it.get_mut(..=length(&longest))?.get_mut(..name.len()));
            room.ok_or_else(|| refusal("needs no C library"))?.copy_from_slice(name.as_bytes());
            entries.insert(0, longest);
        }
        let dynamic = &mut bytes[self.dynamic.clone()];
        dynamic.fill(0);
        dynamic[..size_of_val(&entries[..])].copy_from_slice(bytemuck::cast_slice(&entries));
        Ok(bytes)
    }
}
