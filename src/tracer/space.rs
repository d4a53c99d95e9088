//! The memory of a traced process, and the traps written into it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::guardian::{Entry, Guardian, Repair};
use crate::{Address, Error, ProcessId, Result, ThreadId};

pub const INT3: u8 = 0xcc;

/// Opens the memory of the process that `thread` is in. The file writes even to code.
pub fn open_memory(thread: ThreadId) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))
}

/// Puts `original` back unless the trap is gone: its library may have been unloaded.
pub fn remove_trap(memory: &File, address: Address, original: u8) {
    if byte_at(memory, address) == Some(INT3) {
        // This fails only if the process has just died, and then nothing is left to repair.
        let _ = memory.write_at(&[original], address.0);
    }
}

fn byte_at(memory: &File, address: Address) -> Option<u8> {
    let mut byte = [0];
    memory.read_exact_at(&mut byte, address.0).ok().map(|()| byte[0])
}

struct Site {
    original: u8,
    _entry: Option<Entry>,
}

/// One address space. A vfork child shares its parent's.
pub struct AddressSpace {
    owner: ProcessId,
    memory: File,
    sites: BTreeMap<Address, Site>,
    /// Every address that has had a trap, with its own byte: a removed trap can still be reported.
    history: FxHashMap<Address, u8>,
    guardian: Option<Rc<Guardian>>,
}

impl AddressSpace {
    pub fn open(
        owner: ProcessId,
        thread: ThreadId,
        guardian: Option<Rc<Guardian>>,
    ) -> io::Result<Self> {
        let (sites, history) = Default::default();
        Ok(Self { owner, memory: open_memory(thread)?, sites, history, guardian })
    }

    /// The space of a forked child. Traps may have come and gone since the fork, so the child's
    /// own memory says which it has.
    pub fn forked(&self, child: ProcessId) -> io::Result<Self> {
        let mut space = Self::open(child, ThreadId(child.0), self.guardian.clone())?;
        for (&address, &original) in &self.history {
            if byte_at(&space.memory, address) == Some(INT3) {
                space.note_site(address, original);
            }
        }
        Ok(space)
    }

    pub fn has_trap(&self, address: Address) -> bool {
        self.sites.contains_key(&address)
    }

    /// Whether an int3 that ran at `address` was lanedb's and not the program's.
    pub fn owns_trap(&self, address: Address) -> bool {
        self.history.get(&address).is_some_and(|&original| original != INT3)
    }

    /// Makes `wanted` the only traps. Fails with the first that cannot be written.
    pub fn set_traps(&mut self, wanted: &BTreeSet<Address>) -> Result<()> {
        let stale: Vec<_> = self.sites.keys().filter(|at| !wanted.contains(at)).copied().collect();
        stale.into_iter().for_each(|address| self.remove(address));
        wanted.iter().try_for_each(|&address| self.insert(address))
    }

    pub fn insert(&mut self, address: Address) -> Result<()> {
        if self.has_trap(address) {
            return Ok(());
        }
        let original = byte_at(&self.memory, address).ok_or(Error::Memory(address))?;
        // The guardian must know of a trap before it exists.
        self.note_site(address, original);
        self.memory.write_all_at(&[INT3], address.0).map_err(|_| {
            self.sites.remove(&address);
            Error::Memory(address)
        })
    }

    pub fn remove(&mut self, address: Address) {
        if let Some(site) = self.sites.remove(&address) {
            remove_trap(&self.memory, address, site.original);
        }
    }

    pub fn remove_all(&mut self) {
        for (address, site) in std::mem::take(&mut self.sites) {
            remove_trap(&self.memory, address, site.original);
        }
    }

    fn note_site(&mut self, address: Address, original: u8) {
        let repair = Repair::Trap { address, original };
        let entry = self.guardian.as_ref().and_then(|guardian| guardian.note(self.owner, repair));
        self.sites.insert(address, Site { original, _entry: entry });
        self.history.insert(address, original);
    }

    /// Reads whatever the permissions are.
    pub fn read_by_force(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.memory.read_at(buffer, address.0).unwrap_or(0)
    }

    /// Shows the program's own bytes in `buffer`, which was read from `address`.
    pub fn hide_traps(&self, address: Address, buffer: &mut [u8]) {
        let length = buffer.len() as u64;
        for (&at, site) in self.sites.range(address..).take_while(|site| *site.0 - address < length)
        {
            buffer[(at - address) as usize] = site.original;
        }
    }

    /// Writes under any traps, which stay.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<()> {
        let covered = self.sites.range(address..).map(|(&at, _)| at);
        let covered: Vec<_> = covered.take_while(|&at| at - address < bytes.len() as u64).collect();
        covered.iter().for_each(|&at| self.remove(at));
        let result = self.memory.write_all_at(bytes, address.0).map_err(|_| Error::Memory(address));
        covered.into_iter().try_for_each(|at| self.insert(at)).and(result)
    }
}

impl Drop for AddressSpace {
    /// The memory outlives its last traced user when a detached parent shares it.
    fn drop(&mut self) {
        self.remove_all();
    }
}
