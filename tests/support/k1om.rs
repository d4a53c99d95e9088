//! Made-up Knights Corner programs and cores, laid out as the card's kernel writes them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use lanedb_arch::register::General;
use lanedb_arch::state::{GeneralState, VectorState};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, elf};

use super::{build, create_once};

/// `vpgatherdd zmm0{k2}, [rdx+zmm1*4]`
pub const GATHER: &[u8] = &[0x62, 0xf2, 0x79, 0x0a, 0x90, 0x04, 0x8a];
pub const THREAD: u32 = 4242;
pub const SOURCE: &str = "k1om/card.c";
const PAGE: u64 = 4096;
const STACK: u64 = 0x7fff_fff0_0000;
const LIBRARY: u64 = 0x7f00_0000_0000;
const LOADER_DATA: u64 = 0x7f00_1000_0000;

fn compile(code: &[u8], options: &str) -> PathBuf {
    let bytes: Vec<_> = code.iter().map(u8::to_string).collect();
    let common = "gcc -O0 -g -nostdlib -fcf-protection=none -Wl,--build-id=none";
    build(SOURCE, &format!("{common} -DCODE={} {options}", bytes.join(",")))
}

/// A copy of an x86-64 file that says it is for the card.
pub fn relabelled(file: &Path) -> PathBuf {
    let copy = file.with_added_extension("mic");
    create_once(&copy, |partial| {
        let mut bytes = fs::read(file).unwrap();
        bytes[18] = 181;
        fs::write(partial, bytes).unwrap();
    });
    copy
}

/// A program whose `main` calls `tone_map`, which has `code` at the label `site`. Its array `lut`
/// of 1,024 `int`s ends where its mapping does.
pub fn program(code: &[u8]) -> PathBuf {
    relabelled(&compile(code, "-static -no-pie -e main"))
}

/// The same as a position-independent program, and a library with `tone_map`.
pub fn program_and_library(code: &[u8]) -> (PathBuf, PathBuf) {
    let library = compile(code, "-DONLY_LIBRARY -shared -fPIC");
    let program = compile(code, &format!("-DONLY_MAIN -pie -fPIE -e main {}", library.display()));
    (relabelled(&program), relabelled(&library))
}

/// A mapping.
pub struct Region {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// ELF's `p_flags`.
    pub flags: u32,
    /// The kernel leaves out what is as in its file.
    pub is_dumped: bool,
}

/// A process that stands at `site`, with `lut` in rdx and a SIGSEGV.
pub struct Core {
    pub general: GeneralState,
    pub vector: VectorState,
    pub signal: i32,
    pub regions: Vec<Region>,
    pub auxiliary_vector: Vec<[u64; 2]>,
    pub symbols: HashMap<String, u64>,
}

impl Core {
    /// Of a file from [`program`].
    pub fn of(program: &Path) -> Self {
        let mut core = Self::empty();
        core.load(program, 0);
        core.stop_at_site()
    }

    /// Of the files from [`program_and_library`]. The card knows the library as `name`.
    pub fn with_library(program: &Path, library: &Path, name: &str) -> Self {
        const BIAS: u64 = 0x5555_5555_0000;
        let mut core = Self::empty();
        let (own, other) = (core.load(program, BIAS), core.load(library, LIBRARY));
        core.map(LOADER_DATA, PAGE, 6);
        let [debug, first, second, text] = [0, 64, 128, 256].map(|offset| LOADER_DATA + offset);
        core.write_words(debug, &[1, first]);
        core.write_words(first, &[BIAS, text - 1, own, second, 0]);
        core.write_words(second, &[LIBRARY, text, other, 0, first]);
        core.write(text, name.as_bytes());
        let is_debug = |&entry: &u64| core.read(entry, 8) == Some(&21_u64.to_le_bytes());
        let entry = (own..).step_by(16).take(64).find(is_debug).unwrap();
        core.write_words(entry + 8, &[debug]);
        core.stop_at_site()
    }

    fn empty() -> Self {
        let (general, regions, auxiliary_vector, symbols) = Default::default();
        let vector = VectorState::initial(64);
        Self { general, vector, signal: libc::SIGSEGV, regions, auxiliary_vector, symbols }
    }

    /// Returns the address of the dynamic section.
    fn load(&mut self, path: &Path, bias: u64) -> u64 {
        let bytes = fs::read(path).unwrap();
        let file = ElfFile64::<LE>::parse(&*bytes).unwrap();
        let mut dynamic = 0;
        for segment in file.elf_program_headers() {
            let (start, flags) = (bias + segment.p_vaddr(LE), segment.p_flags(LE).0);
            if segment.p_type(LE) == elf::PT_DYNAMIC {
                dynamic = start;
            } else if segment.p_type(LE) == elf::PT_LOAD {
                let (page, end) = (start / PAGE * PAGE, start + segment.p_memsz(LE));
                self.map(page, end.next_multiple_of(PAGE) - page, flags).is_dumped = flags & 2 != 0;
                self.write(start, segment.data(LE, &*bytes).unwrap());
            }
        }
        if self.auxiliary_vector.is_empty() {
            let headers = self.regions[0].address + 64;
            self.auxiliary_vector =
                vec![[libc::AT_ENTRY, bias + file.entry()], [libc::AT_PHDR, headers]];
        }
        let defined = file.symbols().filter(|symbol| !symbol.is_undefined());
        self.symbols.extend(defined.map(|it| (it.name().unwrap().into(), bias + it.address())));
        dynamic
    }

    /// Lays out the two frames as gcc does without optimisation.
    fn stop_at_site(mut self) -> Self {
        let (frame, name, lut) = (STACK + PAGE, STACK + 2 * PAGE - 64, self.symbols["lut"]);
        self.map(STACK, 2 * PAGE, 6);
        self.write_words(frame - 8, &[lut, frame + 16, self.symbols["after_call"]]);
        self.write(name, b"/home/mic/a.out");
        self.auxiliary_vector.push([libc::AT_EXECFN, name]);
        self.general[General::Rip] = self.symbols["site"];
        self.general[General::Rdx] = lut;
        (self.general[General::Rsp], self.general[General::Rbp]) = (frame, frame);
        self
    }

    pub fn map(&mut self, address: u64, size: u64, flags: u32) -> &mut Region {
        let bytes = vec![0; size as usize];
        self.regions.push(Region { address, bytes, flags, is_dumped: true });
        self.regions.last_mut().unwrap()
    }

    fn region_at(&self, address: u64) -> Option<(usize, usize)> {
        let offsets = self.regions.iter().map(|it| address.wrapping_sub(it.address) as usize);
        offsets.enumerate().find(|&(index, offset)| offset < self.regions[index].bytes.len())
    }

    /// Within one mapping, dumped or not.
    pub fn read(&self, address: u64, length: usize) -> Option<&[u8]> {
        let (index, offset) = self.region_at(address)?;
        self.regions[index].bytes[offset..].get(..length)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        let (index, offset) = self.region_at(address).unwrap();
        self.regions[index].bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn write_words(&mut self, address: u64, words: &[u64]) {
        self.write(address, &bytes_of(words));
    }

    pub fn set_lanes(&mut self, register: usize, lanes: [i32; 16]) {
        self.vector.vectors[register].copy_from_slice(lanes.map(i32::to_le_bytes).as_flattened());
    }

    fn notes(&self) -> Vec<u8> {
        let mut status = vec![0; 336];
        status[12] = self.signal as u8;
        status[32..36].copy_from_slice(&THREAD.to_le_bytes());
        status[112..328].copy_from_slice(&bytes_of(&self.general.0));
        let mut area = vec![0; 2752];
        area[..160].copy_from_slice(&self.vector.x87);
        area[464] = 0xf;
        area[576..2624].copy_from_slice(self.vector.vectors.as_flattened());
        let masks = self.vector.masks.map(|mask| (mask as u16).to_le_bytes());
        area[2624..2640].copy_from_slice(masks.as_flattened());
        area[2640..2644].copy_from_slice(&self.vector.mxcsr.to_le_bytes());
        let note = |name: &str, kind: u32, body: &[u8]| {
            let header = [name.len() as u32 + 1, body.len() as u32, kind].map(u32::to_le_bytes);
            [header.as_flattened(), format!("{name:\0<8}").as_bytes(), body].concat()
        };
        [
            note("CORE", 1, &status),
            note("CORE", 6, &bytes_of(self.auxiliary_vector.as_flattened())),
            note("CORE", 2, &area[..512]),
            note("LINUX", 0x202, &area),
        ]
        .concat()
    }

    /// Writes it to a file that lasts as long as the result.
    pub fn save(&self) -> tempfile::TempPath {
        let count = 1 + self.regions.len() as u64;
        let mut contents = self.notes();
        let (start, mut headers) = (64 + 56 * count, Vec::new());
        headers.extend([4, start, 0, 0, contents.len() as u64, 0, 4]);
        for Region { address, bytes, flags, is_dumped } in &self.regions {
            let dumped = if *is_dumped { &bytes[..] } else { &[] };
            let (kind, offset) = (1 | u64::from(*flags) << 32, start + contents.len() as u64);
            let sizes = [dumped.len() as u64, bytes.len() as u64];
            headers.extend([kind, offset, *address, 0, sizes[0], sizes[1], PAGE]);
            contents.extend(dumped);
        }
        let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0");
        let file = [identity, 0, 4 | 181 << 16 | 1 << 32, 0, 64, 0, 64 << 32 | 56 << 48, count];
        let path = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::write(&path, [bytes_of(&file), bytes_of(&headers), contents].concat()).unwrap();
        path.into_temp_path()
    }
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A gather whose lanes 0 to 10 are done, and whose lane 11 reads `lut[1030]`.
pub fn gather_crash(mut core: Core) -> Core {
    core.set_lanes(1, std::array::from_fn(|lane| if lane == 11 { 1030 } else { lane as i32 }));
    core.vector.masks[2] = 0xf800;
    core
}
