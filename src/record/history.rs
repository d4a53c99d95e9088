//! The recorded steps: a bounded ring of differences.
//!
//! A difference is the exclusive or of two states, so the same bytes undo a step and redo it.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use lanedb_arch::state::{CpuState, VectorState};
use rustc_hash::FxHashMap;

use crate::target::Mapping;
use crate::{Address, PAGE_SIZE};

/// The byte that starts each part of a difference. General registers have their own index.
const BLOCK: u8 = 32;
const MASK: u8 = 80;
const MXCSR: u8 = 88;
const MEMORY: u8 = 89;
/// 32 vector registers, and the x87 state in three pieces.
const BLOCKS: usize = 35;
/// A shorter run of unchanged bytes costs less than a new part does.
const LONGEST_GAP: usize = 8;

/// What one step changed.
#[derive(Default)]
pub struct Difference(Vec<u8>);

fn x87_piece(block: usize) -> Range<usize> {
    let start = (block - 32) * 64;
    start..(start + 64).min(160)
}

fn block(state: &VectorState, block: usize) -> &[u8] {
    if block < 32 { &state.vectors[block] } else { &state.x87[x87_piece(block)] }
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn words(&mut self, first_tag: u8, old: &[u64], new: &[u64]) {
        for ((tag, old), new) in (first_tag..).zip(old).zip(new).filter(|((_, a), b)| a != b) {
            self.0.push(tag);
            self.number(old ^ new);
        }
    }

    pub fn add_general(&mut self, old: &[u64], new: &[u64]) {
        self.words(0, old, new);
    }

    pub fn add_vectors(&mut self, old: &VectorState, new: &VectorState) {
        for index in (0..BLOCKS).filter(|&index| block(old, index) != block(new, index)) {
            self.0.extend([BLOCK + index as u8, 0]);
            let changed_words = self.0.len() - 1;
            let pairs = block(old, index).chunks(8).zip(block(new, index).chunks(8));
            for (word, (old, new)) in pairs.enumerate().filter(|(_, (old, new))| old != new) {
                self.0[changed_words] |= 1 << word;
                self.0.extend(old.iter().zip(new).map(|(old, new)| old ^ new));
            }
        }
        self.words(MASK, &old.masks, &new.masks);
        self.words(MXCSR, &[old.mxcsr.into()], &[new.mxcsr.into()]);
    }

    pub fn add_memory(&mut self, address: Address, old: &[u8], new: &[u8]) {
        let mut changed = (0..old.len().min(new.len())).filter(|&at| old[at] != new[at]).peekable();
        while let Some(first) = changed.next() {
            let mut last = first;
            while let Some(next) = changed.next_if(|&next| next - last <= LONGEST_GAP) {
                last = next;
            }
            self.0.push(MEMORY);
            self.number((address + first as u64).0);
            self.number((last + 1 - first) as u64);
            self.0.extend((first..=last).map(|at| old[at] ^ new[at]));
        }
    }
}

fn number(bytes: &mut impl Iterator<Item = u8>) -> u64 {
    let mut value = 0;
    for (shift, byte) in (0..64).step_by(7).zip(bytes) {
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    value
}

/// The state between two steps.
#[derive(Clone)]
pub struct Moment {
    /// How many steps were recorded before it.
    pub step: u64,
    /// How many bytes of the ring belong to later steps.
    bytes_ahead: usize,
    pub cpu: CpuState,
    /// For each page, its exclusive or with what it holds at present.
    pages: FxHashMap<Address, Box<[u8; PAGE_SIZE as usize]>>,
}

impl Moment {
    /// Turns memory of the present, read from `address`, into that of this moment.
    pub fn restore(&self, address: Address, buffer: &mut [u8]) {
        let mut done = 0;
        while done < buffer.len() {
            let next = address + done as u64;
            let offset = (next - next.page()) as usize;
            if let Some(page) = self.pages.get(&next.page()) {
                buffer[done..].iter_mut().zip(&page[offset..]).for_each(|(byte, x)| *byte ^= x);
            }
            done += PAGE_SIZE as usize - offset;
        }
    }

    fn apply(
        &mut self,
        mut bytes: impl Iterator<Item = u8>,
        mut wrote: impl FnMut(Range<Address>),
    ) {
        while let Some(tag) = bytes.next() {
            match (tag, self.cpu.vector.as_deref_mut()) {
                (..BLOCK, _) => self.cpu.general.0[usize::from(tag)] ^= number(&mut bytes),
                (MEMORY, _) => {
                    let (start, length) = (Address(number(&mut bytes)), number(&mut bytes));
                    for (at, byte) in (0..length).map(|offset| start + offset).zip(&mut bytes) {
                        let page = self.pages.entry(at.page()).or_insert_with(|| [0; _].into());
                        page[(at - at.page()) as usize] ^= byte;
                    }
                    wrote(start..start + length);
                }
                (MXCSR, Some(state)) => state.mxcsr ^= number(&mut bytes) as u32,
                (MASK.., Some(state)) => state.masks[usize::from(tag - MASK)] ^= number(&mut bytes),
                (_, Some(state)) => {
                    let block = match usize::from(tag - BLOCK) {
                        index @ ..32 => &mut state.vectors[index][..],
                        index => &mut state.x87[x87_piece(index)],
                    };
                    let changed_words = bytes.next().unwrap_or_default();
                    let words = block.chunks_mut(8).enumerate();
                    let changed = words.filter(|(word, _)| changed_words >> word & 1 == 1);
                    changed.flat_map(|word| word.1).zip(&mut bytes).for_each(|(at, x)| *at ^= x);
                }
                (_, None) => unreachable!("only states with vector registers differ in them"),
            }
        }
    }
}

/// The steps that led to the present, as many as there is room for.
pub struct History {
    pub present: CpuState,
    bytes: VecDeque<u8>,
    lengths: VecDeque<u32>,
    /// The number of steps that are no longer held.
    first: u64,
    /// Each step that changed the memory map, and the map before it.
    maps: VecDeque<(u64, Rc<[Mapping]>)>,
    pub limit: usize,
    /// Why nothing earlier is held.
    pub start: String,
}

impl History {
    pub fn new(present: CpuState, limit: usize) -> Self {
        let (bytes, lengths, maps) = Default::default();
        Self {
            present,
            bytes,
            lengths,
            first: 0,
            maps,
            limit,
            start: "that is where `record` was given".into(),
        }
    }

    pub fn steps(&self) -> Range<u64> {
        self.first..self.first + self.lengths.len() as u64
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + self.lengths.len() * size_of::<u32>()
    }

    pub fn push(&mut self, difference: &Difference, map_before: Option<Rc<[Mapping]>>) {
        self.maps.extend(map_before.map(|map| (self.steps().end, map)));
        self.lengths.push_back(0);
        self.amend(difference);
    }

    /// Makes `difference` part of the last step.
    pub fn amend(&mut self, difference: &Difference) {
        if self.lengths.is_empty() {
            return;
        }
        while self.size() + difference.0.len() > self.limit {
            let Some(length) = self.lengths.pop_front() else { break };
            self.bytes.drain(..length as usize);
            self.maps.pop_front_if(|map| map.0 == self.first);
            self.first += 1;
            self.start.replace_range(.., "the ring is full, so older steps were dropped");
        }
        if let Some(last) = self.lengths.back_mut() {
            *last += difference.0.len() as u32;
            self.bytes.extend(&difference.0);
        }
    }

    /// Drops every step, because something has happened that cannot be undone.
    pub fn restart(&mut self, reason: String) {
        self.first = self.steps().end;
        self.bytes.clear();
        self.lengths.clear();
        self.maps.clear();
        self.start = reason;
    }

    pub fn now(&self) -> Moment {
        let (step, cpu) = (self.steps().end, self.present.clone());
        Moment { step, bytes_ahead: 0, cpu, pages: FxHashMap::default() }
    }

    /// Moves `moment` by one step, and tells `wrote` what memory that changes. False at the end.
    pub fn shift(
        &self,
        moment: &mut Moment,
        backwards: bool,
        wrote: impl FnMut(Range<Address>),
    ) -> bool {
        let index = (moment.step - self.first).checked_sub(backwards.into());
        let Some(&length) = index.and_then(|index| self.lengths.get(index as usize)) else {
            return false;
        };
        let (here, length) = (self.bytes.len() - moment.bytes_ahead, length as usize);
        let bytes = if backwards { here - length..here } else { here..here + length };
        moment.bytes_ahead = self.bytes.len() - if backwards { bytes.start } else { bytes.end };
        moment.step = if backwards { moment.step - 1 } else { moment.step + 1 };
        moment.apply(self.bytes.range(bytes).copied(), wrote);
        true
    }

    /// The memory map at `moment`, if it has changed since.
    pub fn map_at(&self, moment: &Moment) -> Option<Rc<[Mapping]>> {
        let next_change = self.maps.partition_point(|map| map.0 < moment.step);
        self.maps.get(next_change).map(|map| map.1.clone())
    }
}
