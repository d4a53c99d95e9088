//! Finding the separate file that holds a stripped image's debug information.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::elf::{self, Elf, string_at};
use super::path_from_bytes;

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// Looks by build-id and then by debuglink, under the process's `root` and then under our own.
/// A file that belongs to another build is passed over.
pub(super) fn find(image: &Elf, path: &Path, root: &Path) -> Option<Elf> {
    let build_id = image.build_id();
    let link = debug_link(image);
    let mut places = Vec::from_iter(build_id.and_then(build_id_path));
    if let (Some((name, _)), Some(folder)) = (link, path.parent()) {
        let mirrored = under(Path::new(DEBUG_DIRECTORY), folder);
        places.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
    }
    let belongs = |candidate: &Elf| match (build_id, candidate.build_id()) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => link.is_some_and(|(_, checksum)| libdeflater::crc32(candidate.bytes) == checksum),
    };
    places
        .into_iter()
        .flat_map(|place| [under(root, &place), place])
        // Opening a FIFO would block.
        .filter(|place| place.is_file())
        .filter_map(|place| Elf::parse(elf::map(&File::open(place).ok()?).ok()?).ok())
        .filter(|candidate| {
            candidate.section(".debug_info").or(candidate.section(".symtab")).is_some()
        })
        .find(belongs)
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn build_id_path(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{rest}.debug").into())
}

/// The debug file's name and CRC-32.
fn debug_link(image: &Elf) -> Option<(&'static Path, u32)> {
    let (name, checksum) = image.section_data(".gnu_debuglink").split_last_chunk()?;
    Some((path_from_bytes(string_at(name, 0)), u32::from_le_bytes(*checksum)))
}
