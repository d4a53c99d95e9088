//! Decoding with LLVM in child processes, because it crashes on some words that are no instruction.
//!
//! A child decodes a stretch of code into shared memory. If it dies, the word that it had reached
//! is unknown and another child goes on behind it. The results are kept for the later passes.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use lanedb_arch::listing::{Decoded, Disassembler};
use memmap2::MmapMut;
use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

use super::llvm::Context;

const WORD: usize = 4;
/// No instruction is longer.
const WINDOW: usize = 32;
/// A record is an instruction's length, or [`NO_INSTRUCTION`], and its text with a NUL.
const LONGEST_RECORD: usize = 512;
const NO_INSTRUCTION: u8 = u8::MAX;
/// The bytes of code for one child, and the children that run side by side.
const STRETCH: usize = 128 << 10;
const CHILDREN: usize = 8;
/// After this many crashes, the rest of a stretch is taken for something other than code.
const MOST_CRASHES: usize = 256;
/// The bytes of code whose text is kept.
const MOST_KEPT: usize = 32 << 20;

pub(super) type BranchTarget = fn(text: &str, code: &[u8], address: u64) -> Option<u64>;

/// What starts at a word.
#[derive(Clone, Default)]
struct Entry {
    /// Zero if no instruction was tried here.
    length: u8,
    /// Empty if it is no instruction.
    text: Range<u32>,
}

#[derive(Default)]
struct Batch {
    /// Where in memory the code lay.
    origin: usize,
    code: Vec<u8>,
    entries: Vec<Entry>,
    text: String,
}

fn window(code: &[u8]) -> &[u8] {
    &code[..code.len().min(WINDOW)]
}

impl Batch {
    fn entry(&self, code: &[u8]) -> Option<&Entry> {
        let offset = code.as_ptr().addr().checked_sub(self.origin)?;
        let entry = self.entries.get(offset / WORD).filter(|entry| entry.length > 0)?;
        (offset % WORD == 0 && window(self.code.get(offset..)?) == window(code)).then_some(entry)
    }

    fn add(&mut self, mut offset: usize, mut records: &[u8]) {
        while let Some((&length, rest)) = records.split_first() {
            let raw = CStr::from_bytes_until_nul(rest).unwrap_or_default().to_bytes();
            records = rest.get(raw.len() + 1..).unwrap_or_default();
            let start = self.text.len() as u32;
            // LLVM marks an operand that it cannot decode with a comment.
            let text = str::from_utf8(raw).ok().filter(|text| !text.contains("/*"));
            self.text.push_str(text.unwrap_or_default().trim());
            let length = step(length);
            if let Some(entry) = self.entries.get_mut(offset / WORD) {
                *entry = Entry { length: length as u8, text: start..self.text.len() as u32 };
            }
            offset += length;
        }
    }
}

fn step(length: u8) -> usize {
    if length == NO_INSTRUCTION { WORD } else { length.into() }
}

/// A processor that LLVM decodes.
pub(super) struct Processor {
    context: Context,
    branch_target: BranchTarget,
    /// The batches by origin, and the sum of their sizes.
    kept: Mutex<(BTreeMap<usize, Arc<Batch>>, usize)>,
}

impl Processor {
    pub fn new(context: Context, branch_target: BranchTarget) -> Arc<Self> {
        Arc::new(Self { context, branch_target, kept: Mutex::default() })
    }

    pub fn disassembler(self: &Arc<Self>) -> Box<dyn Disassembler> {
        Box::new(Reader { processor: self.clone(), batch: Arc::default() })
    }

    /// A batch that has an entry for the start of `code`.
    fn batch_for(&self, code: &[u8]) -> Arc<Batch> {
        let origin = code.as_ptr().addr();
        let known = self.kept.lock().ok().and_then(|kept| {
            let (_, batch) = kept.0.range(..=origin).next_back()?;
            batch.entry(code).map(|_| batch.clone())
        });
        known.unwrap_or_else(|| {
            let batch = Arc::new(self.decode_batch(code));
            if let Ok(mut kept) = self.kept.lock() {
                if kept.1 > MOST_KEPT {
                    *kept = Default::default();
                }
                kept.0.insert(origin, batch.clone());
                kept.1 += batch.code.len();
            }
            batch
        })
    }

    fn decode_batch(&self, code: &[u8]) -> Batch {
        let size = code.len().min(STRETCH * CHILDREN);
        let mut batch = Batch {
            origin: code.as_ptr().addr(),
            code: code[..code.len().min(size + WINDOW)].to_vec(),
            entries: vec![Entry::default(); size.div_ceil(WORD)],
            text: String::new(),
        };
        std::thread::scope(|scope| {
            let starts = (0..size).step_by(STRETCH);
            let decode = |start: usize| {
                (start, scope.spawn(move || self.records(code, start..size.min(start + STRETCH))))
            };
            for (start, thread) in starts.map(decode).collect::<Vec<_>>() {
                batch.add(start, &thread.join().unwrap_or_default());
            }
        });
        // A stretch may have begun inside an instruction, and been out of step for a while.
        let mut offset = 0;
        while offset < size {
            if batch.entries[offset / WORD].length == 0 {
                batch.add(offset, &self.records(code, offset..size.min(offset + 8 * WINDOW)));
            }
            offset += WORD.max(batch.entries[offset / WORD].length.into());
        }
        batch
    }

    /// The records of the instructions that start in `range`.
    fn records(&self, code: &[u8], mut range: Range<usize>) -> Vec<u8> {
        let (mut records, mut crashes) = (Vec::new(), 0);
        while !range.is_empty() {
            let shared = (crashes < MOST_CRASHES).then(|| self.run_child(code, range.clone()));
            let mut rest = shared.as_ref().and_then(Option::as_deref).unwrap_or_default();
            while let [length @ 1..=u8::MAX, text @ ..] = rest
                && let Some(end) = memchr::memchr(0, text)
            {
                records.push(*length);
                records.extend(text[..=end].iter().map(|&it| if it == b'\t' { b' ' } else { it }));
                (rest, range.start) = (&text[end + 1..], range.start + step(*length));
            }
            if !range.is_empty() {
                records.extend([NO_INSTRUCTION, 0]);
                (range.start, crashes) = (range.start + WORD, crashes + 1);
            }
        }
        records
    }

    fn run_child(&self, code: &[u8], range: Range<usize>) -> Option<MmapMut> {
        let file = std::fs::File::from(memfd_create(c"listing", MFdFlags::MFD_CLOEXEC).ok()?);
        file.set_len((range.len().div_ceil(WORD) * LONGEST_RECORD) as u64).ok()?;
        // SAFETY: only the child changes the file, and this process reads it once that has ended.
        let mut shared = unsafe { MmapMut::map_mut(&file) }.ok()?;
        // SAFETY: the child runs only LLVM, which no other thread is in, and malloc, which the C
        // library keeps usable across a fork.
        match unsafe { fork() }.ok()? {
            ForkResult::Parent { child } => while waitpid(child, None) == Err(Errno::EINTR) {},
            ForkResult::Child => {
                // A crash leaves neither a core nor a message.
                let _ = nix::sys::prctl::set_dumpable(false);
                let _ = nix::unistd::close(libc::STDERR_FILENO);
                self.write_records(code, range, &mut shared);
                // SAFETY: this ends the child without the parent's handlers.
                unsafe { libc::_exit(0) }
            }
        }
        Some(shared)
    }

    fn write_records(&self, code: &[u8], mut range: Range<usize>, mut out: &mut [u8]) {
        while !range.is_empty() {
            // LLVM does not tell a missing end from nonsense, so it is given zeros to run into.
            let (present, mut padded) = (window(&code[range.start..]), [0; WINDOW]);
            padded[..present.len()].copy_from_slice(present);
            let text = &mut out[1..LONGEST_RECORD];
            // SAFETY: a child has one thread.
            let length = match unsafe { self.context.decode(&padded, text) } {
                length @ WORD..=WINDOW => length as u8,
                _ => {
                    text[..2].fill(0);
                    NO_INSTRUCTION
                }
            };
            let end = memchr::memchr(0, text).unwrap_or_default();
            // The length comes last, and marks the record as whole.
            out[0] = length;
            (out, range.start) = (&mut out[end + 2..], range.start + step(length));
        }
    }
}

struct Reader {
    processor: Arc<Processor>,
    batch: Arc<Batch>,
}

impl Disassembler for Reader {
    fn decode(&mut self, code: &[u8], address: u64, text: Option<&mut String>) -> Decoded {
        let entry = self.batch.entry(code).cloned().or_else(|| {
            self.batch = self.processor.batch_for(code);
            self.batch.entry(code).cloned()
        });
        let Entry { length, text: range } = entry.unwrap_or_default();
        let length = WORD.max(length.into());
        let found = &self.batch.text[range.start as usize..range.end as usize];
        if length > code.len() {
            return Decoded::CutShort;
        } else if found.is_empty() {
            return Decoded::Unknown { length };
        }
        if let Some(text) = text {
            text.push_str(found);
        }
        let branch = (self.processor.branch_target)(found, code, address);
        Decoded::Instruction { length, branch, data: None }
    }
}
