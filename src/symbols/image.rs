//! ELF files, each opened once however many processes and runs map it.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use bytes::Bytes;
use lanedb_arch::Architecture;
use object::LittleEndian as LE;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;

use super::binary::call_frames::{CallFrames, FrameIndices};
use super::binary::elf::{self, Elf};
use super::binary::symbol_table::SymbolTable;
use super::dwarf::debug_info::{DebugInfo, DwarfFile};
use super::locate::debug_file::DebugFile;
use super::locate::file_search::{FileSearch, lock};
use super::path_from_bytes;
use crate::contents::{Contents, Version};
use crate::error::{Context, bail};
use crate::{Address, FileAddress, Interrupter, Result};

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File(Version),
    Contents(Bytes),
}

/// The cache of opened images.
#[derive(Default)]
pub struct Images {
    opened: Mutex<FxHashMap<Identity, Arc<Image>>>,
    search: Arc<FileSearch>,
}

impl Images {
    /// Unlike the default, these may download debug files, which `interrupter` can cancel.
    pub fn new(interrupter: Interrupter) -> Self {
        Self { opened: Mutex::default(), search: Arc::new(FileSearch::new(interrupter)) }
    }

    pub fn search(&self) -> &FileSearch {
        &self.search
    }

    /// Makes the images whose debug files were not all found be opened afresh.
    pub fn forget_incomplete(&self) {
        lock(&self.opened).retain(|_, image| !image.is_incomplete.load(Relaxed));
    }

    /// Frees the images that nothing uses and whose files are gone or changed. Others stay for the
    /// next run.
    pub fn release_outdated(&self) {
        lock(&self.opened).retain(|identity, image| {
            let Identity::File(version) = identity else { return true };
            let is_current =
                || image.path.metadata().is_ok_and(|now| Version::of(&now) == *version);
            Arc::strong_count(image) > 1 || is_current()
        });
        self.search.forget_freed();
    }

    /// Looks for files that were overwritten without notice, and tells the user of those in use.
    pub fn notice_lost(&self) {
        crate::contents::notice_overwritten_files();
        for image in
            lock(&self.opened).values().filter(|it| it.is_lost() && Arc::strong_count(it) > 1)
        {
            let path = image.path.display();
            self.search.warn(format!(
                "{path} or its debug file was overwritten, so its old symbols are lost"
            ));
        }
    }

    /// Opens `file`, reading only its headers. `path` is its name as the process knows it, and
    /// `root` the folder that stands for that process's `/` in the search for debug files.
    pub fn open(&self, file: File, path: &Path, root: &Path) -> Result<Arc<Image>> {
        let metadata = file.metadata().context(path.display())?;
        if !metadata.is_file() {
            bail!("{}: not a regular file", path.display());
        }
        let identity = Identity::File(Version::of(&metadata));
        let load = || {
            let image = Image::new(Elf::read(&file)?, path, root, self)?;
            Ok(Image { modified: metadata.modified().ok(), ..image })
        };
        self.cached(identity, load).context(path.display())
    }

    /// An image that exists only in memory, such as the vDSO.
    pub fn from_memory(&self, name: &str, bytes: Vec<u8>) -> Result<Arc<Image>> {
        let bytes = Bytes::from(bytes);
        let identity = Identity::Contents(bytes.clone());
        self.cached(identity, || {
            Image::new(Elf::parse(bytes.into())?, Path::new(name), Path::new("/"), self)
        })
        .context(name)
    }

    /// An image that is, or lies within, the file at `path`.
    pub(crate) fn open_part(&self, path: &Path, bytes: Contents) -> Result<Arc<Image>> {
        Image::new(Elf::parse(bytes)?, path, Path::new("/"), self).map(Image::shared)
    }

    fn cached(
        &self,
        identity: Identity,
        load: impl FnOnce() -> Result<Image>,
    ) -> Result<Arc<Image>> {
        let mut images = lock(&self.opened);
        if let Some(image) = images.get(&identity).filter(|image| !image.is_lost()) {
            return Ok(image.clone());
        }
        let image = load()?.shared();
        images.insert(identity, image.clone());
        Ok(image)
    }
}

/// An executable or a shared library, apart from where any process has loaded it.
pub struct Image {
    /// Lets what borrows from the image come to own it.
    pub(super) this: Weak<Image>,
    path: PathBuf,
    pub(super) root: PathBuf,
    pub(super) search: Arc<FileSearch>,
    modified: Option<SystemTime>,
    pub(super) elf: Arc<Elf>,
    /// From the lowest loaded address to the highest.
    pub(super) extent: Range<u64>,
    debug_file: OnceLock<Option<DebugFile>>,
    download: OnceLock<Option<DebugFile>>,
    /// Whether a debug file was looked for in vain.
    is_incomplete: AtomicBool,
    symbols: OnceLock<SymbolTable>,
    downloaded_symbols: OnceLock<SymbolTable>,
    debug_info: OnceLock<Option<Arc<DwarfFile>>>,
    pub(super) frame_indices: FrameIndices,
    /// The code of folded functions, with the one of them that it goes by.
    pub(super) shown_twins: Mutex<Vec<(Vec<Range<u64>>, super::Twin)>>,
    pub(super) address_slots: OnceLock<super::binary::plt::AddressSlots>,
}

impl Image {
    fn new(elf: Elf, path: &Path, root: &Path, images: &Images) -> Result<Self> {
        let bytes = &elf.bytes;
        let stored =
            elf.loads().map(|load| load.file_range.clone()).filter(|part| !part.is_empty());
        let needed = elf::hull(stored).end;
        if needed > bytes.len() as u64 {
            bail!(Damaged, "truncated ELF file: it has {} bytes and needs {needed}", bytes.len());
        }
        Ok(Self {
            this: Weak::new(),
            path: path.into(),
            root: root.into(),
            search: images.search.clone(),
            modified: None,
            extent: elf::hull(elf.loads().map(|load| load.addresses.clone())),
            elf: elf.into(),
            debug_file: OnceLock::new(),
            download: OnceLock::new(),
            is_incomplete: AtomicBool::new(false),
            symbols: OnceLock::new(),
            downloaded_symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
            frame_indices: FrameIndices::default(),
            shown_twins: Mutex::default(),
            address_slots: OnceLock::new(),
        })
    }

    fn shared(self) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { this: this.clone(), ..self })
    }

    /// Whether its file or its debug file was overwritten before it could be copied. What has not been
    /// read from there yet is absent.
    pub fn is_lost(&self) -> bool {
        let mut separate =
            [&self.debug_file, &self.download].into_iter().filter_map(|it| it.get()?.as_ref());
        self.elf.bytes.is_lost() || separate.any(|file| file.elf.bytes.is_lost())
    }

    /// The name under which the image was first opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// When the file was written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// The ELF header's `e_machine`.
    pub fn machine(&self) -> u16 {
        self.elf.header.e_machine(LE).0
    }

    /// `None` for a processor whose programs cannot be debugged.
    pub fn architecture(&self) -> Option<Architecture> {
        Architecture::from_machine(self.machine())
    }

    /// The machine's usual name, such as `x86-64`.
    pub fn machine_name(&self) -> String {
        elf::machine_name(self.elf.header.e_machine(LE))
    }

    /// Whether it has yet to be linked.
    pub fn is_object(&self) -> bool {
        self.elf.header.e_type(LE) == object::elf::ET_REL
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
    pub fn bytes_at(&self, address: FileAddress) -> &[u8] {
        if self.elf.bytes.is_lost() { &[] } else { self.elf.bytes_at(address.0) }
    }

    /// Reads what a process would start with at `address`, and returns how many bytes that was.
    pub fn read_initial(&self, address: FileAddress, buffer: &mut [u8]) -> usize {
        // The file's own header lies at 0 until it is loaded, where a null pointer would find it.
        let is_header = address.0 < crate::PAGE_SIZE && self.elf.section_at(address.0).is_none();
        let load = self.elf.loads().find(|load| load.addresses.contains(&address.0) && !is_header);
        let length = load.map_or(0, |load| load.addresses.end - address.0).min(buffer.len() as u64);
        let stored = self.bytes_at(address).iter().copied().chain(std::iter::repeat(0));
        buffer[..length as usize].iter_mut().zip(stored).for_each(|(byte, value)| *byte = value);
        if self.elf.bytes.is_lost() { 0 } else { length as usize }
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

    fn local_debug_file(&self) -> Option<&DebugFile> {
        let find = || match self.elf.section(".debug_info") {
            Some(_) => None,
            None => {
                let found = self.find_debug_file();
                let has_dwarf = found.as_ref().and_then(|it| it.elf.section(".debug_info"));
                self.is_incomplete.store(has_dwarf.is_none(), Relaxed);
                found
            }
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    /// The separate debug file, if one is needed and found here or on a server.
    fn debug_file(&self) -> Option<&DebugFile> {
        let local = self.local_debug_file();
        let download = || {
            let lacks_dwarf =
                local.map_or(&self.elf, |it| &it.elf).section(".debug_info").is_none();
            let id = self.build_id().filter(|_| lacks_dwarf)?;
            let found = self.download_debug_file(id, "debug information");
            self.is_incomplete.store(found.is_none(), Relaxed);
            found
        };
        self.download.get_or_init(download).as_ref().or(local)
    }

    /// The file with the debug information, which may be the image itself.
    pub(super) fn debug_elf(&self) -> &Arc<Elf> {
        self.debug_file().map_or(&self.elf, |file| &file.elf)
    }

    pub(crate) fn debug_bytes(&self) -> &[u8] {
        &self.debug_elf().bytes
    }

    /// A section of the file with the debug information, inflated.
    pub(crate) fn debug_section(&self, name: &str) -> &[u8] {
        self.debug_elf().section_data(name)
    }

    /// The stubs of the procedure linkage table, at file addresses.
    pub(crate) fn stubs(&self) -> Vec<super::Symbol<'_>> {
        self.symbols().stubs().values().map(super::binary::plt::Stub::symbol).collect()
    }

    pub(super) fn debug_path(&self) -> &Path {
        self.debug_file().map_or(&self.path, |file| &file.path)
    }

    /// Tells the user of a missing part of the debug information. There may be thousands, so only
    /// the first is named.
    pub(super) fn lacks(&self, part: &Path, consequence: &str) {
        if !self.is_incomplete.swap(true, Relaxed) {
            let (part, image) = (part.display(), self.path.display());
            self.search.warn(format!("cannot find {part} for {image}, {consequence}"));
        }
    }

    pub(super) fn symbols(&self) -> &SymbolTable {
        self.debug_file();
        self.symbols_at_hand()
    }

    /// The symbols that there are without a download.
    pub(super) fn symbols_at_hand(&self) -> &SymbolTable {
        let (table, file) = match self.download.get() {
            Some(Some(file)) => (&self.downloaded_symbols, Some(file)),
            _ => (&self.symbols, self.local_debug_file()),
        };
        table.get_or_init(|| SymbolTable::new(&self.elf, file.map_or(&self.elf, |it| &it.elf)))
    }

    pub(super) fn debug_info(&self) -> Option<DebugInfo<'_>> {
        // Until it is relocated, all of an object's names and addresses are the first one.
        let load = || {
            (self.has_debug_info() && !self.is_object()).then(|| DwarfFile::of_image(self).into())
        };
        Some(DebugInfo { image: self, data: self.debug_info.get_or_init(load).as_ref()? })
    }

    pub(super) fn call_frames(&self) -> CallFrames<'_> {
        CallFrames::new(self)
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
