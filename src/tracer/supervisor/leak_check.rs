//! LeakSanitizer traces its own process to look for leaks, and gives up if another does. So a
//! sanitized process is let go at the system call with which that check begins.

use std::fs::{self, File};

use lanedb_arch::register::General;
use memchr::memmem;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

use crate::ThreadId;
use crate::tracer::proc_files::ProcessFiles;
use crate::tracer::sys;

const RUNTIMES: [&str; 4] = ["libasan.", "liblsan.", "libclang_rt.asan", "libclang_rt.lsan"];

fn names_runtime(text: &[u8]) -> bool {
    RUNTIMES.iter().any(|name| memmem::find(text, name.as_bytes()).is_some())
}

/// Whether the program that a process has just started will check for leaks.
pub fn is_built_in(files: ProcessFiles) -> bool {
    let environment = fs::read(files.path("environ")).unwrap_or_default();
    let mut variables = environment.split(|&byte| byte == 0);
    variables.any(|variable| variable.starts_with(b"LD_PRELOAD=") && names_runtime(variable))
        || links_runtime(files) == Some(true)
}

fn links_runtime(files: ProcessFiles) -> Option<bool> {
    let data = ReadCache::new(File::open(files.path("exe")).ok()?);
    let sections = elf::FileHeader64::<LE>::parse(&data).ok()?.sections(LE, &data).ok()?;
    // Every sanitizer starts from this section, which other programs seldom have.
    sections.iter().find(|section| section.sh_type(LE) == elf::SHT_PREINIT_ARRAY)?;
    let contents =
        |name: &str| sections.section_by_name(LE, name.as_bytes())?.1.data(LE, &data).ok();
    let is_linked_in = || memmem::find(contents(".rodata")?, b"LeakSanitizer");
    Some(contents(".dynstr").is_some_and(names_runtime) || is_linked_in().is_some())
}

/// Whether `thread`, which stands at a system call, is making the task that will trace it.
pub fn is_starting(thread: ThreadId) -> bool {
    sys::general_state(thread).is_ok_and(|state| {
        state[General::OrigRax] == libc::SYS_clone as u64
            && state[General::Rdi] & libc::CLONE_UNTRACED as u64 != 0
    })
}
