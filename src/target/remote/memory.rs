//! A remote process's memory and its map, read in as few requests as is safe.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use lanedb_arch::register::General;
use rustc_hash::FxHashMap;

use super::client::Client;
use super::packet::{is_error, unhex};
use super::stub::Handle;
use crate::symbols::hex;
use crate::target::{Backing, Mapping, Memory, mapping_at, parse_maps};
use crate::{Address, Error, PAGE_SIZE, ProcessId, Result};

const PAGE: usize = PAGE_SIZE as usize;
/// Pages that are asked for together.
const MOST_AHEAD: usize = 32;
const MOST_CACHED_PAGES: usize = 1 << 14;

/// What is known of one address space.
#[derive(Default)]
pub(super) struct Space {
    /// A page is short where the stub's reading ended.
    pages: FxHashMap<Address, Vec<u8>>,
    map: Rc<[Mapping]>,
    map_is_current: bool,
    /// /proc/PID/maps, once it has been tried. It stays open.
    maps_file: Option<Option<Handle>>,
    auxiliary_vector: Option<Vec<u8>>,
    pub stack_limit: Option<u64>,
}

impl Space {
    /// Forgets what the program can have changed by running. Only system calls change the map.
    pub fn after_running(&mut self, may_have_called_kernel: bool) {
        let is_file_code = |mapping: &Mapping| {
            let is_anonymous = !matches!(mapping.backing, Backing::File { .. } | Backing::Vdso);
            let allowed = mapping.permissions;
            allowed.execute && !allowed.write && !allowed.shared && !is_anonymous
        };
        self.pages.retain(|&page, _| mapping_at(&self.map, page).is_some_and(is_file_code));
        self.map_is_current &= !may_have_called_kernel;
    }

    /// Whether the map is the kernel's, and not only the files that the loader lists.
    pub fn has_whole_map(&self) -> bool {
        matches!(self.maps_file, Some(Some(_)))
    }
}

/// Memory as the stub reads it, whatever the map says.
struct Unchecked<'a>(RefCell<&'a mut Client>, ProcessId);

impl Memory for Unchecked<'_> {
    fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.0.borrow_mut().read_pages(self.1, address, buffer)
    }
}

impl Client {
    pub fn auxiliary_value(&mut self, process: ProcessId, key: u64) -> Option<u64> {
        if self.process(process).ok()?.space.auxiliary_vector.is_none() {
            self.select_process(process).ok()?;
            let vector = self.stub.document("auxv", "").ok()?.unwrap_or_default();
            self.process(process).ok()?.space.auxiliary_vector = Some(vector);
        }
        let vector = self.process(process).ok()?.space.auxiliary_vector.as_ref()?;
        let mut entries = vector.as_chunks::<8>().0.as_chunks::<2>().0.iter();
        entries.find(|entry| entry[0] == key.to_le_bytes()).map(|it| u64::from_le_bytes(it[1]))
    }

    pub fn mappings(&mut self, process: ProcessId) -> Result<Rc<[Mapping]>> {
        if !self.process(process)?.space.map_is_current {
            let map = match self.kernel_map(process)? {
                Some(map) => map,
                None => self.loader_map(process),
            };
            let space = &mut self.process(process)?.space;
            let is_unchanged = |page| mapping_at(&space.map, page) == mapping_at(&map, page);
            if !space.map.is_empty() {
                space.pages.retain(|&page, _| is_unchanged(page));
            }
            (space.map, space.map_is_current) = (map, true);
        }
        Ok(self.process(process)?.space.map.clone())
    }

    fn kernel_map(&mut self, process: ProcessId) -> Result<Option<Rc<[Mapping]>>> {
        let tried = self.process(process)?.space.maps_file;
        let path = PathBuf::from(format!("/proc/{process}/maps"));
        let file = tried.unwrap_or_else(|| self.stub.open(&path).ok());
        let mut map = file.and_then(|file| parse_maps(&self.stub.read_all(file).ok()?));
        // An emulator's process ids may be made up, and name another process at its end.
        if tried.is_none() {
            let entry = self.auxiliary_value(process, libc::AT_ENTRY).map(Address);
            map.take_if(|map| entry.is_some_and(|entry| mapping_at(map, entry).is_none()));
        }
        let is_in_order = |map: &Rc<[Mapping]>| {
            let bounds = map.iter().flat_map(|mapping| [mapping.range.start, mapping.range.end]);
            !map.is_empty() && bounds.is_sorted()
        };
        let map = map.filter(is_in_order);
        if let Some(file) = file.filter(|_| map.is_none()) {
            self.stub.close(file);
        }
        self.process(process)?.space.maps_file = Some(file.filter(|_| map.is_some()));
        Ok(map)
    }

    fn loader_map(&mut self, process: ProcessId) -> Rc<[Mapping]> {
        let client = Unchecked(RefCell::new(self), process);
        let value = |key| client.0.borrow_mut().auxiliary_value(process, key);
        super::loader_map::mappings(&client, value).into()
    }

    /// Drops all that is known of an address space, which has ended or been replaced.
    pub fn forget_space(&mut self, process: ProcessId) {
        let space = self.process(process).map(|process| std::mem::take(&mut process.space));
        if let Ok(Space { maps_file: Some(Some(file)), .. }) = space {
            self.stub.close(file);
        }
    }

    /// Reads as the program would: gdbserver itself reads through pages without access.
    pub fn read(&mut self, process: ProcessId, address: Address, buffer: &mut [u8]) -> usize {
        let mut allowed = 0;
        while allowed < buffer.len() as u64 {
            let Some(end) = self.readable_until(process, address + allowed) else { break };
            allowed = allowed.saturating_add(end - (address + allowed));
        }
        let allowed = allowed.min(buffer.len() as u64) as usize;
        self.read_pages(process, address, &mut buffer[..allowed])
    }

    fn readable_until(&mut self, process: ProcessId, address: Address) -> Option<Address> {
        let space = &self.processes.get(&process)?.space;
        let known = mapping_at(&space.map, address).filter(|it| it.permissions.read);
        if let Some(mapping) = known.filter(|it| self.is_in_use(process, it, address)) {
            return Some(mapping.range.end);
        }
        // Without a map the stub's word must do. An emulator refuses what the program is refused.
        if matches!(space.maps_file, Some(None)) {
            return Some(Address(u64::MAX)).filter(|&end| address < end);
        }
        let map = self.mappings(process).ok()?;
        if !self.process(process).ok()?.space.has_whole_map() {
            return self.readable_until(process, address);
        }
        let mapping = mapping_at(&map, address)?;
        let allowed = mapping.permissions;
        (allowed.allow_reading() || allowed.execute).then_some(mapping.range.end)
    }

    /// Whether a thread runs in `mapping`, or has live frames at `address`. Then an old map will
    /// do, which spares a step or a backtrace the reading of a new one.
    fn is_in_use(&self, process: ProcessId, mapping: &Mapping, address: Address) -> bool {
        let threads = self.threads.values().filter(|thread| thread.info.process == process);
        let mut states =
            threads.filter_map(|it| self.description.general_state(it.block.as_ref()?));
        states.any(|state| {
            let (pc, stack) = (Address(state[General::Rip]), Address(state[General::Rsp]));
            let is_code = mapping.permissions.execute && mapping.range.contains(&pc);
            is_code || mapping.range.contains(&stack) && address.page() - stack.page() <= PAGE_SIZE
        })
    }

    fn read_pages(&mut self, process: ProcessId, address: Address, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            let (next, left) = (address + done as u64, buffer.len() - done);
            let offset = (next - next.page()) as usize;
            let Ok(page) = self.page(process, next.page(), (offset + left).div_ceil(PAGE)) else {
                break;
            };
            let rest = page.get(offset..).unwrap_or_default();
            let length = rest.len().min(left);
            buffer[done..done + length].copy_from_slice(&rest[..length]);
            done += length;
            if page.len() < PAGE {
                break;
            }
        }
        done
    }

    /// The page at `start`. If it must be fetched, up to `wanted` pages from there are.
    fn page(&mut self, process: ProcessId, start: Address, wanted: usize) -> Result<&[u8]> {
        let pages = &mut self.process(process)?.space.pages;
        if !pages.contains_key(&start) {
            if pages.len() > MOST_CACHED_PAGES {
                pages.clear();
            }
            let mut bytes = self.fetch(process, start, wanted.min(MOST_AHEAD) * PAGE)?;
            // A request that reaches into an unreadable page may fail as a whole.
            if bytes.len() < PAGE && wanted > 1 {
                bytes = self.fetch(process, start, PAGE)?;
            }
            let pages = &mut self.process(process)?.space.pages;
            pages.insert(start, bytes[..bytes.len().min(PAGE)].into());
            let whole = bytes.chunks_exact(PAGE).zip(0..).skip(1);
            pages.extend(whole.map(|(page, index)| (start + index * PAGE_SIZE, page.into())));
        }
        Ok(&self.process(process)?.space.pages[&start])
    }

    /// Up to `length` bytes, from the stub and not from the cache.
    pub fn fetch(&mut self, process: ProcessId, start: Address, length: usize) -> Result<Vec<u8>> {
        self.select_process(process)?;
        let step = 1 << (self.stub.payload() / 2).ilog2();
        let mut bytes = Vec::new();
        // A stub may send less than it is asked for, without meaning that there is no more.
        'asking: while bytes.len() < length {
            let most = if self.stub.link.acknowledges { 1 } else { usize::MAX };
            let parts = (bytes.len()..length).step_by(step).take(most);
            let parts: Vec<_> =
                parts.map(|at| (start + at as u64, step.min(length - at))).collect();
            let request = |&(at, size): &(Address, usize)| format!("m{:x},{size:x}", at.0);
            let replies =
                self.stub.link.requests(&parts.iter().map(request).collect::<Vec<_>>())?;
            for (reply, (_, size)) in replies.iter().zip(parts) {
                if reply.is_empty() || is_error(reply) {
                    break 'asking;
                }
                let part = unhex(reply).filter(|part| part.len() <= size);
                let part = part.ok_or_else(|| self.stub.link.garbled("piece of memory", reply))?;
                bytes.extend(&part);
                if part.len() < size {
                    break;
                }
            }
        }
        Ok(bytes)
    }

    pub fn write(&mut self, process: ProcessId, address: Address, bytes: &[u8]) -> Result<()> {
        self.select_process(process)?;
        let step = self.stub.payload() / 2;
        for (part, at) in bytes.chunks(step).zip((0..).step_by(step).map(|at| address + at)) {
            // Another process may share the memory, anywhere.
            for (&id, other) in &mut self.processes {
                let pages = at.page()..=(at + (part.len() as u64 - 1)).page();
                other.space.pages.retain(|page, _| id == process && !pages.contains(page));
            }
            let request = format!("M{:x},{:x}:{}", at.0, part.len(), hex(part));
            if self.stub.link.request(request)? != b"OK" {
                return Err(Error::Memory(at));
            }
        }
        Ok(())
    }
}
