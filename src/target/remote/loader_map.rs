//! The part of a memory map that can be told without the kernel: the loaded files.

use std::path::PathBuf;

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, elf};

use crate::target::core_file::{FirstPage, permissions};
use crate::target::link_map::{libraries, path_at};
use crate::target::{Backing, Mapping, Memory};
use crate::{Address, PAGE_SIZE};

/// An ELF file whose first page lies at `start`.
struct Loaded {
    page: FirstPage,
    bias: u64,
}

impl Loaded {
    fn at(memory: &impl Memory, start: Address) -> Option<Self> {
        let page = FirstPage::new(memory.read_up_to(start, PAGE_SIZE as usize))?;
        let first = page.segments().iter().find(|it| it.p_type(LE) == elf::PT_LOAD)?;
        Some(Self { bias: start - Address(first.p_vaddr(LE)).page(), page })
    }

    fn segment(&self, kind: elf::ProgramType) -> Option<Address> {
        let segment = self.page.segments().iter().find(|it| it.p_type(LE) == kind)?;
        Some(Address(segment.p_vaddr(LE)) + self.bias)
    }

    fn mappings(&self, path: Option<PathBuf>) -> Vec<Mapping> {
        let loads = self.page.segments().iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let mapping = |load: &elf::ProgramHeader64<LE>| {
            let start = Address(load.p_vaddr(LE)) + self.bias;
            let offset = Address(load.p_offset(LE)).page().0;
            let file = |path| Backing::File { path, offset, inode: 0 };
            Mapping {
                range: start.page()..(start + load.p_memsz(LE) + (PAGE_SIZE - 1)).page(),
                permissions: permissions(load),
                backing: path.clone().map_or(Backing::Vdso, file),
            }
        };
        loads.map(mapping).collect()
    }
}

/// `auxiliary_value` looks into the auxiliary vector.
pub(super) fn mappings(
    memory: &impl Memory,
    auxiliary_value: impl Fn(u64) -> Option<u64>,
) -> Vec<Mapping> {
    let value = |key| auxiliary_value(key).filter(|&value| value != 0).map(Address);
    let Some(program) = value(libc::AT_PHDR).and_then(|at| Loaded::at(memory, at.page())) else {
        return Vec::new();
    };
    let name = value(libc::AT_EXECFN).and_then(|name| path_at(memory, name));
    let mut files =
        vec![(value(libc::AT_PHDR).map(Address::page), name.or(Some("program".into())))];
    files.push((value(libc::AT_SYSINFO_EHDR), None));
    // The loader is there before it has made its list.
    let loader = program.segment(elf::PT_INTERP).and_then(|name| path_at(memory, name));
    files.extend(loader.map(|name| (value(libc::AT_BASE), Some(name))));
    for link in program.segment(elf::PT_DYNAMIC).map(|at| libraries(memory, at)).unwrap_or_default()
    {
        let start = Some(Address(link.bias));
        if files.iter().all(|file| file.0 != start) {
            files.extend(path_at(memory, link.name).map(|name| (start, Some(name))));
        }
    }
    let parts = |(start, name): (Option<_>, _)| Some(Loaded::at(memory, start?)?.mappings(name));
    let mut all: Vec<_> = files.into_iter().filter_map(parts).flatten().collect();
    all.retain(|mapping| !mapping.range.is_empty());
    all.sort_by_key(|mapping| mapping.range.start);
    all.dedup_by(|next, kept| next.range.start < kept.range.end);
    all
}
