//! Reading one address space.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::Target;
use crate::{Address, Error, PAGE_SIZE, ProcessId, Result};

/// The memory of one process.
pub trait Memory {
    /// Fills the start of `buffer` and returns how many bytes could be read.
    fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize;

    /// Fills all of `buffer`, or names the first byte that cannot be read.
    fn read_exact(&self, address: Address, buffer: &mut [u8]) -> Result<()> {
        match self.read_some(address, buffer) {
            length if length == buffer.len() => Ok(()),
            length => Err(Error::Memory(address + length as u64)),
        }
    }

    /// Up to `length` bytes: fewer where readable memory ends.
    fn read_up_to(&self, address: Address, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length = self.read_some(address, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    fn read_u64(&self, address: Address) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read_exact(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

/// Pages that have been read, for work that makes many small reads while the program stands.
pub type PageCache = RefCell<FxHashMap<(ProcessId, Address), Vec<u8>>>;

/// One process of a target, as [`Memory`].
#[derive(Clone, Copy)]
pub struct ProcessMemory<'a> {
    pub target: &'a dyn Target,
    pub process: ProcessId,
    pub cache: Option<&'a PageCache>,
}

impl Memory for ProcessMemory<'_> {
    fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize {
        let Some(cache) = self.cache.filter(|_| buffer.len() as u64 <= PAGE_SIZE) else {
            return self.target.read(self.process, address, buffer);
        };
        let uncached = Self { cache: None, ..*self };
        let mut pages = cache.borrow_mut();
        let mut done = 0;
        while done < buffer.len() {
            let next = address + done as u64;
            let page = pages
                .entry((self.process, next.page()))
                .or_insert_with(|| uncached.read_up_to(next.page(), PAGE_SIZE as usize));
            let rest = page.get((next - next.page()) as usize..).unwrap_or_default();
            // A file's segments, unlike a process's pages, can start in the middle of a page.
            if rest.is_empty() {
                return done + uncached.read_some(next, &mut buffer[done..]);
            }
            let length = rest.len().min(buffer.len() - done);
            buffer[done..done + length].copy_from_slice(&rest[..length]);
            done += length;
        }
        done
    }
}
