//! The load or store that an intrinsic stands for. Rust's unoptimised ones copy a vector in pieces,
//! so the lanes of the instruction are not those of the source.

use lanedb_arch::access::{LaneAccess, MemoryOperand, Shape};

use super::{FARTHEST_CALLER, FaultContext};
use crate::value::Scope;

/// The name of the plain load or store that the thread is in, and its whole access. `stride` gives
/// the lanes of one that does not name them.
pub fn whole_access(
    context: &FaultContext,
    stride: Option<u64>,
) -> Option<(String, MemoryOperand)> {
    let (debuggee, level) = (context.debuggee, context.frame.level);
    let frames = debuggee.frames(context.frame.thread, level..level + FARTHEST_CALLER).ok()?;
    let foreign = frames.iter().take_while(|it| it.is_intrinsic() || debuggee.is_in_runtime(it));
    let frame = foreign.last().filter(|it| it.is_intrinsic())?;
    let name = frame.function.as_ref()?.name().rsplit("::").next()?.to_owned();
    let ["", width, verb, lanes] = name.split('_').collect::<Vec<_>>()[..] else { return None };
    let size = match width {
        "mm" => 16,
        "mm256" => 32,
        "mm512" => 64,
        _ => return None,
    };
    let element_size = match lanes {
        "epi8" => 1,
        "epi16" | "ph" => 2,
        "epi32" | "ps" => 4,
        "epi64" | "pd" => 8,
        "si128" | "si256" | "si512" => stride.filter(|it| [1, 2, 4, 8].contains(it))?,
        _ => return None,
    };
    let writes = ["store", "storeu"].contains(&verb);
    (writes || ["load", "loadu"].contains(&verb)).then_some(())?;
    let scope = Scope::of_frame(debuggee, frame);
    let pointer = scope.locals().into_iter().find(|it| it.is_parameter)?;
    let origin = scope.read_local(&pointer).ok()?.number(scope).ok()?.integer() as u64;
    let lane = |number: u64| LaneAccess {
        enabled: true,
        address: origin.wrapping_add(number * element_size),
        index: None,
    };
    let operand = MemoryOperand {
        shape: Shape::Contiguous,
        reads: !writes,
        writes,
        base: None,
        origin,
        offset: None,
        scale: 1,
        index_size: 0,
        element_size,
        alignment: 1,
        mask_protects: true,
        lanes: (0..size / element_size).map(lane).collect(),
    };
    Some((name, operand))
}
