//! The mapped files of a core that does not list them, as Knights Corner's kernel does not: the
//! program by the auxiliary vector, and its libraries by the dynamic loader's list.

use std::path::Path;

use lanedb_arch::register::General;
use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, elf};

use super::CoreFile;
use super::dump::permissions;
use super::files::FirstPage;
use super::landmark::Landmark;
use super::notes::FileRange;
use crate::target::ProcessMemory;
use crate::target::link_map::{Link, libraries, path_at};
use crate::{Address, PAGE_SIZE};

impl CoreFile {
    pub(super) fn reconstruct_files(&mut self) {
        self.set_files(Vec::new());
        let Some((mut parts, dynamic)) = self.program_parts() else { return };
        // The loader's own name lies in the program's code.
        self.set_files(parts.clone());
        for link in dynamic.map(|at| libraries(&self.memory(), at)).unwrap_or_default() {
            parts.extend(self.library_parts(&link).unwrap_or_default());
        }
        self.set_files(parts);
    }

    fn memory(&self) -> ProcessMemory<'_> {
        ProcessMemory { target: self, process: self.process, cache: None }
    }

    /// The headers of the first file that can be the one called `name`.
    fn headers_on_disk(&self, name: &Path, is_main: bool, landmark: Landmark) -> Option<FirstPage> {
        let places = self.places(name, is_main, true);
        let file = places.iter().find_map(|place| landmark.open(place, self.dump.machine).ok())?;
        FirstPage::of_file(&file)
    }

    /// The parts of the program, and its dynamic section if it has one.
    fn program_parts(&self) -> Option<(Vec<FileRange>, Option<Address>)> {
        let value = |key| self.notes.auxiliary_value(key).map(Address);
        let started_as = value(libc::AT_EXECFN).and_then(|name| path_at(&self.memory(), name));
        let first_word = || Some(self.command_line()?.split(' ').next()?.into());
        let name = started_as.or_else(first_word).or_else(|| self.program.clone())?;
        let entry = value(libc::AT_ENTRY);
        let landmark = Landmark::Entry(entry);
        let dumped = value(libc::AT_PHDR).and_then(|at| FirstPage::in_dump(&self.dump, at.page()));
        let page = dumped.or_else(|| self.headers_on_disk(&name, true, landmark))?;
        let stated_entry = page.header()?.e_entry.get(LE);
        let bias = entry.map_or(0, |entry| (entry - stated_entry).0);
        let dynamic = page.dynamic().map(|dynamic| Address(dynamic) + bias);
        Some((parts(&page, bias, &name, landmark), dynamic))
    }

    fn library_parts(&self, link: &Link) -> Option<Vec<FileRange>> {
        let is_vdso =
            self.notes.auxiliary_value(libc::AT_SYSINFO_EHDR) == Some(link.dynamic.page().0);
        let name = path_at(&self.memory(), link.name)
            .filter(|name| !is_vdso && !name.ends_with("linux-vdso.so.1"))?;
        let landmark = Landmark::Dynamic((link.dynamic - link.bias).0);
        let dumped = FirstPage::in_dump(&self.dump, Address(link.bias));
        if let Some(page) = dumped.or_else(|| self.headers_on_disk(&name, false, landmark)) {
            return Some(parts(&page, link.bias, &name, landmark));
        }
        // Its code lies before its dynamic section. That is enough to say what is missing.
        let range = self.dump.segment_at(Address(link.bias))?.range.start..link.dynamic.page();
        Some(vec![FileRange { landmark: Some(landmark), ..FileRange::new(range, 0, name) }])
    }

    /// An address in the main stack, or else in that of the first thread.
    pub(super) fn stack_address(&self) -> Address {
        let top = self.notes.auxiliary_value(libc::AT_EXECFN);
        Address(top.unwrap_or(self.notes.threads[0].general[General::Rsp]))
    }
}

/// What the loader maps of a file with these headers.
fn parts(page: &FirstPage, bias: u64, name: &Path, landmark: Landmark) -> Vec<FileRange> {
    let loads = page.segments().iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let part = |load: &elf::ProgramHeader64<LE>| {
        let start = Address(load.p_vaddr(LE)) + bias;
        let range = start.page()..(start + load.p_filesz(LE) + (PAGE_SIZE - 1)).page();
        FileRange {
            landmark: Some(landmark),
            permissions: Some(permissions(load)),
            ..FileRange::new(range, Address(load.p_offset(LE)).page().0, name.into())
        }
    };
    loads.map(part).collect()
}
