//! Arithmetic that takes a result lane from other lanes than its own.

use iced_x86::Instruction;

/// These instructions treat each such block of a vector alike.
const BLOCK: usize = 16;

/// What result lane `lane` of `size` bytes is computed from: each the number of a source operand,
/// and a byte offset in it. `name` is the mnemonic without its `v`. `None` for other instructions.
pub fn parts(
    instruction: &Instruction,
    name: &str,
    lane: usize,
    size: usize,
) -> Option<Vec<(usize, usize)>> {
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let (block, within) = (lane * size / BLOCK * BLOCK, lane * size % BLOCK);
    // A block's lower half comes from the first source, and its upper half from the second.
    let (source, doubled) = (2 * within / BLOCK, block + 2 * within % BLOCK);
    let in_both = |offset| [(0, offset), (1, offset)];
    Some(if is(&["hadd", "hsub", "phadd", "phsub"]) {
        vec![(source, doubled), (source, doubled + size)]
    } else if is(&["pack"]) {
        vec![(source, doubled)]
    } else if is(&["pmaddwd", "pmaddubsw"]) {
        [lane * size, lane * size + size / 2].into_iter().flat_map(in_both).collect()
    } else if is(&["dpps", "dppd"]) {
        let has = |bit: usize| instruction.immediate8() >> bit & 1 == 1;
        let factors = (0..BLOCK / size).filter(|factor| has(4 + factor) && has(within / size));
        factors.flat_map(|factor| in_both(block + factor * size)).collect()
    } else {
        return None;
    })
}
