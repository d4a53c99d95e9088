//! ELF files, each opened once however many processes and runs map it.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use object::LittleEndian as LE;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;

use super::call_frames::CallFrames;
use super::debug_info::DebugInfo;
use super::elf::{self, Elf};
use super::symbol_table::SymbolTable;
use super::{debug_file, path_from_bytes};
use crate::error::{Context, bail};
use crate::{Address, FileAddress, Result};

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File { device: u64, inode: u64, size: u64, modified: (i64, i64) },
    Contents(Vec<u8>),
}

/// The cache of opened images.
#[derive(Default)]
pub struct Images(Mutex<FxHashMap<Identity, &'static Image>>);

impl Images {
    /// Opens `file`, reading only its headers. `path` is its name as the process knows it, and
    /// `root` the folder that stands for that process's `/` in the search for debug files.
    pub fn open(&self, file: File, path: &Path, root: &Path) -> Result<&'static Image> {
        let metadata = file.metadata().context(path.display())?;
        if !metadata.is_file() {
            bail!("{}: not a regular file", path.display());
        }
        let identity = Identity::File {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        };
        self.cached(identity, || Image::new(elf::map(&file).context("cannot map")?, path, root))
            .context(path.display())
    }

    /// An image that exists only in memory, such as the vDSO.
    pub fn from_memory(&self, name: &str, bytes: Vec<u8>) -> Result<&'static Image> {
        let identity = Identity::Contents(bytes.clone());
        self.cached(identity, || Image::new(bytes.leak(), Path::new(name), Path::new("/")))
            .context(name)
    }

    fn cached(
        &self,
        identity: Identity,
        load: impl FnOnce() -> Result<Image>,
    ) -> Result<&'static Image> {
        let mut images = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(image) = images.get(&identity) {
            return Ok(image);
        }
        let image = &*Box::leak(Box::new(load()?));
        images.insert(identity, image);
        Ok(image)
    }
}

/// An executable or a shared library, apart from where any process has loaded it.
pub struct Image {
    path: PathBuf,
    root: PathBuf,
    pub(super) elf: Elf,
    /// From the lowest loaded address to the highest.
    pub(super) extent: Range<u64>,
    debug_file: OnceLock<Option<Elf>>,
    symbols: OnceLock<SymbolTable>,
    debug_info: OnceLock<Option<DebugInfo>>,
    call_frames: OnceLock<CallFrames>,
}

impl Image {
    fn new(bytes: &'static [u8], path: &Path, root: &Path) -> Result<Self> {
        let elf = Elf::parse(bytes)?;
        let stored =
            elf.loads().map(|load| load.file_range.clone()).filter(|part| !part.is_empty());
        let needed = elf::hull(stored).end;
        if needed > bytes.len() as u64 {
            bail!("truncated ELF file: it has {} bytes and needs {needed}", bytes.len());
        }
        Ok(Self {
            path: path.into(),
            root: root.into(),
            extent: elf::hull(elf.loads().map(|load| load.addresses.clone())),
            elf,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
            call_frames: OnceLock::new(),
        })
    }

    /// The name under which the image was first opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The ELF header's `e_machine`.
    pub fn machine(&self) -> u16 {
        self.elf.header.e_machine(LE).0
    }

    /// The machine's usual name, such as `x86-64`.
    pub fn machine_name(&self) -> String {
        elf::machine_name(self.elf.header.e_machine(LE))
    }

    /// Where execution starts.
    pub fn entry(&self) -> FileAddress {
        FileAddress(self.elf.header.e_entry(LE))
    }

    /// The dynamic loader that the program asks for.
    pub fn interpreter(&self) -> Option<&Path> {
        self.elf.interpreter().map(path_from_bytes)
    }

    /// The size and the alignment of each thread's block of thread-local variables.
    pub fn thread_local_segment(&self) -> Option<(u64, u64)> {
        let segment = self.elf.segments.iter().find(|it| it.kind == object::elf::PT_TLS)?;
        Some((segment.addresses.end - segment.addresses.start, segment.alignment))
    }

    /// The GNU build-id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf.build_id()
    }

    /// Whether there is DWARF, here or in a separate file. None of it is read.
    pub fn has_debug_info(&self) -> bool {
        self.debug_elf().section(".debug_info").is_some()
    }

    /// The file's bytes from `address` to the end of its segment; empty if it has none there.
    pub fn bytes_at(&self, address: FileAddress) -> &'static [u8] {
        self.elf.bytes_at(address.0)
    }

    /// Reads what a process would start with at `address`, and returns how many bytes that was.
    pub fn read_initial(&self, address: FileAddress, buffer: &mut [u8]) -> usize {
        let load = self.elf.loads().find(|load| load.addresses.contains(&address.0));
        let length = load.map_or(0, |load| load.addresses.end - address.0).min(buffer.len() as u64);
        let stored = self.bytes_at(address).iter().copied().chain(std::iter::repeat(0));
        buffer[..length as usize].iter_mut().zip(stored).for_each(|(byte, value)| *byte = value);
        length as usize
    }

    /// The load bias, given that the file is mapped from `file_offset` at `start`.
    ///
    /// lld lets segments share a page of the file, so several can fit. Then the first with the
    /// same permission to execute counts: pass the lowest mapping or the executable one.
    pub fn bias_of_mapping(
        &self,
        start: Address,
        file_offset: u64,
        executable: bool,
    ) -> Option<u64> {
        let page = |offset| Address(offset).page().0;
        let load = self
            .elf
            .loads()
            .filter(|load| {
                (page(load.file_range.start)..load.file_range.end).contains(&file_offset)
            })
            .min_by_key(|load| {
                (load.is_executable != executable, page(load.file_range.start) != file_offset)
            })?;
        let unbiased = Address(load.addresses.start) - load.file_range.start + file_offset;
        Some(start - unbiased)
    }

    /// The separate debug file if one is needed and found, else the image itself.
    pub(super) fn debug_elf(&self) -> &Elf {
        let find = || match self.elf.section(".debug_info") {
            Some(_) => None,
            None => debug_file::find(&self.elf, &self.path, &self.root),
        };
        self.debug_file.get_or_init(find).as_ref().unwrap_or(&self.elf)
    }

    pub(super) fn symbols(&'static self) -> &'static SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::new(&self.elf, self.debug_elf()))
    }

    pub(super) fn debug_info(&'static self) -> Option<&'static DebugInfo> {
        let load = || self.has_debug_info().then(|| DebugInfo::new(self.debug_elf()));
        self.debug_info.get_or_init(load).as_ref()
    }

    pub(super) fn call_frames(&'static self) -> &'static CallFrames {
        self.call_frames.get_or_init(|| CallFrames::new(self))
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Image {}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(f)
    }
}
