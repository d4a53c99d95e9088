//! The names of AMD's GPUs, and their numbers in code objects.

use std::fmt;

use super::Generation;

/// The number in `e_flags`, the first LLVM that is trusted to know it, and its names.
const GPUS: &[(u8, u32, &[&str])] = &[
    (0x20, 14, &["gfx600", "tahiti"]),
    (0x21, 14, &["gfx601", "pitcairn", "verde", "capeverde"]),
    (0x3a, 14, &["gfx602", "oland", "hainan"]),
    (0x22, 14, &["gfx700", "kaveri"]),
    (0x23, 14, &["gfx701", "hawaii"]),
    (0x24, 14, &["gfx702"]),
    (0x25, 14, &["gfx703", "kabini", "mullins"]),
    (0x26, 14, &["gfx704", "bonaire"]),
    (0x3b, 14, &["gfx705"]),
    (0x28, 14, &["gfx801", "carrizo"]),
    (0x29, 14, &["gfx802", "iceland", "tonga"]),
    (0x2a, 14, &["gfx803", "fiji", "polaris10", "polaris11"]),
    (0x3c, 14, &["gfx805", "tongapro"]),
    (0x2b, 14, &["gfx810", "stoney"]),
    (0x2c, 14, &["gfx900"]),
    (0x2d, 14, &["gfx902"]),
    (0x2e, 14, &["gfx904"]),
    (0x2f, 14, &["gfx906"]),
    (0x30, 14, &["gfx908"]),
    (0x31, 14, &["gfx909"]),
    (0x3f, 14, &["gfx90a"]),
    (0x32, 14, &["gfx90c"]),
    // Later releases of LLVM drop these two, whose instructions are those of gfx942.
    (0x40, 19, &["gfx942", "gfx940"]),
    (0x4b, 19, &["gfx942", "gfx941"]),
    (0x4c, 19, &["gfx942"]),
    (0x33, 14, &["gfx1010"]),
    (0x34, 14, &["gfx1011"]),
    (0x35, 14, &["gfx1012"]),
    (0x42, 14, &["gfx1013"]),
    (0x36, 14, &["gfx1030"]),
    (0x37, 14, &["gfx1031"]),
    (0x38, 14, &["gfx1032"]),
    (0x39, 14, &["gfx1033"]),
    (0x3e, 14, &["gfx1034"]),
    (0x3d, 14, &["gfx1035"]),
    (0x45, 19, &["gfx1036"]),
    (0x41, 19, &["gfx1100"]),
    (0x46, 19, &["gfx1101"]),
    (0x47, 19, &["gfx1102"]),
    (0x44, 19, &["gfx1103"]),
    (0x43, 19, &["gfx1150"]),
    (0x4a, 19, &["gfx1151"]),
    (0x55, 19, &["gfx1152"]),
    (0x48, 19, &["gfx1200"]),
    (0x4e, 19, &["gfx1201"]),
    (0x51, 19, &["gfx9-generic"]),
    (0x52, 19, &["gfx10-1-generic"]),
    (0x53, 19, &["gfx10-3-generic"]),
    (0x54, 19, &["gfx11-generic"]),
    (0x59, 19, &["gfx12-generic"]),
];

/// A GPU. It displays as the name by which it was found.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    name: &'static str,
    /// What LLVM calls it.
    pub processor: &'static str,
    pub least_llvm: u32,
}

impl Gpu {
    pub fn names() -> impl Iterator<Item = &'static str> {
        GPUS.iter().flat_map(|gpu| gpu.2).copied()
    }

    pub fn named(wanted: &str) -> Option<Self> {
        GPUS.iter().find_map(|&(_, least_llvm, names)| {
            let name = names.iter().find(|name| **name == wanted)?;
            Some(Self { name, processor: names[0], least_llvm })
        })
    }

    /// From the low byte of a code object's `e_flags`.
    pub fn numbered(number: u8) -> Option<Self> {
        let names = GPUS.iter().find(|gpu| gpu.0 == number)?.2;
        Self::named(names.iter().rfind(|name| name.starts_with("gfx"))?)
    }

    /// The decoder, if it is one of ours.
    pub fn generation(self) -> Option<Generation> {
        match self.processor.as_bytes()[3] {
            b'6' => Some(Generation::SouthernIslands),
            b'7' => Some(Generation::SeaIslands),
            _ => None,
        }
    }

    /// From gfx10 on, a wave has 32 lanes unless the kernel asks for 64.
    pub fn has_narrow_waves(self) -> bool {
        self.processor.starts_with("gfx1")
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
