//! Reading traced processes: the tracer as a [`Target`].

use std::fs::{self, File};
use std::io::IoSliceMut;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use lanedb_arch::state::{GeneralState, VectorState};
use lanedb_arch::xsave::{Layout, saved_xcr0};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};

use super::task::{State, Task};
use super::{Tracer, sys};
use crate::error::{Context, error};
use crate::target::{
    Backing, Control, Mapping, Permissions, Probe, ProcessInfo, Target, ThreadInfo, mapping_at,
};
use crate::{Address, Error, ProcessId, Result, ThreadId};

const DELETED: &str = " (deleted)";

/// The layout of an XSAVE area that this machine's kernel made.
pub fn host_layout(area: &[u8]) -> Layout {
    // Under a hypervisor each CPUID is slow.
    static WHOLE: LazyLock<Layout> = LazyLock::new(|| {
        let offset =
            |bit| Some(std::arch::x86_64::__cpuid_count(0xd, bit).ebx).filter(|&at| at != 0);
        Layout::from_offsets(u64::MAX, offset)
    });
    WHOLE.restricted_to(saved_xcr0(area))
}

impl Tracer {
    /// A thread through which `process` can be reached: its first one may have ended.
    fn any_thread(&self, process: ProcessId) -> ThreadId {
        let leader = ThreadId(process.0);
        let threads = self.processes.get(&process).map(|process| &process.live_threads);
        let other = threads.filter(|threads| !threads.contains(&leader)).and_then(|t| t.first());
        other.copied().unwrap_or(leader)
    }

    fn proc_path(&self, process: ProcessId, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.any_thread(process)).into()
    }

    /// Unlike /proc/PID/mem, this refuses what the program would be refused.
    fn read_as_program(&self, process: ProcessId, address: Address, buffer: &mut [u8]) -> usize {
        let remote = [RemoteIoVec { base: address.0 as usize, len: buffer.len() }];
        let thread = sys::pid(self.any_thread(process));
        process_vm_readv(thread, &mut [IoSliceMut::new(buffer)], &remote).unwrap_or(0)
    }

    fn read_mappings(&self, process: ProcessId) -> Option<Rc<[Mapping]>> {
        let text = fs::read(self.proc_path(process, "maps")).ok()?;
        let maps = MemoryMaps::from_buf_read(String::from_utf8_lossy(&text).as_bytes()).ok()?;
        Some(maps.into_iter().map(mapping).collect())
    }
}

fn mapping(map: MemoryMap) -> Mapping {
    let permissions = Permissions {
        read: map.perms.contains(MMPermissions::READ),
        write: map.perms.contains(MMPermissions::WRITE),
        execute: map.perms.contains(MMPermissions::EXECUTE),
        shared: map.perms.contains(MMPermissions::SHARED),
    };
    let backing = match map.pathname {
        MMapPath::Path(path) => {
            let name = path.to_str().and_then(|name| name.strip_suffix(DELETED)).map(PathBuf::from);
            Backing::File { path: name.unwrap_or(path), offset: map.offset, inode: map.inode }
        }
        MMapPath::Heap => Backing::Heap,
        MMapPath::Stack => Backing::Stack,
        MMapPath::Vdso => Backing::Vdso,
        MMapPath::Vvar => Backing::Special("vvar".into()),
        MMapPath::Vsyscall => Backing::Special("vsyscall".into()),
        MMapPath::Other(name) => Backing::Special(name),
        _ => Backing::Anonymous,
    };
    Mapping { range: Address(map.address.0)..Address(map.address.1), permissions, backing }
}

fn thread_info(task: &Task) -> Option<ThreadInfo> {
    let info = ThreadInfo { id: task.id, process: task.process, number: task.number };
    (task.state() != State::Exiting).then_some(info)
}

impl Target for Tracer {
    fn processes(&self) -> Vec<ProcessInfo> {
        let all =
            self.processes.iter().map(|(&id, process)| ProcessInfo { id, number: process.number });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|process| process.number);
        all
    }

    fn threads(&self) -> Vec<ThreadInfo> {
        let mut all: Vec<_> = self.tasks.iter().filter_map(thread_info).collect();
        all.sort_by_cached_key(|thread| (self.processes[&thread.process].number, thread.number));
        all
    }

    fn thread(&self, id: ThreadId) -> Option<ThreadInfo> {
        thread_info(self.tasks.get(id)?)
    }

    fn thread_name(&self, thread: ThreadId) -> Option<String> {
        let name = fs::read(format!("/proc/{thread}/comm")).ok()?;
        Some(String::from_utf8_lossy(&name).trim_end().into())
    }

    fn general_state(&self, thread: ThreadId) -> Result<GeneralState> {
        let task = self.tasks.get(thread).ok_or(Error::NotRunning)?;
        task.registers().context(format_args!("cannot read the registers of thread {thread}"))
    }

    fn vector_state(&self, thread: ThreadId) -> Result<VectorState> {
        let failure = format_args!("cannot read the vector registers of thread {thread}");
        let area = sys::vector_area(thread).context(failure)?;
        host_layout(&area).read(&area).context(failure)
    }

    fn read(&self, process: ProcessId, address: Address, buffer: &mut [u8]) -> usize {
        let Some(space) = self.processes.get(&process).map(|p| p.space.borrow()) else { return 0 };
        let mut length = self.read_as_program(process, address, buffer);
        if length == 0 {
            let mappings = self.mappings(process);
            let execute_only = mapping_at(&mappings, address).filter(|m| m.permissions.execute);
            let room = execute_only.map_or(0, |mapping| mapping.range.end - address) as usize;
            let room = room.min(buffer.len());
            length = space.read_by_force(address, &mut buffer[..room]);
        }
        space.hide_traps(address, &mut buffer[..length]);
        length
    }

    fn probe(&self, process: ProcessId, address: Address) -> Probe {
        match self.read_as_program(process, address, &mut [0]) {
            0 => Probe::Refused,
            _ => Probe::Readable,
        }
    }

    fn mappings(&self, id: ProcessId) -> Rc<[Mapping]> {
        let Some(process) = self.processes.get(&id) else { return Rc::default() };
        process.mappings.get_or_init(|| self.read_mappings(id).unwrap_or_default()).clone()
    }

    fn stack_limit(&self, process: ProcessId) -> u64 {
        let limits = procfs::process::Process::new(process.0).and_then(|process| process.limits());
        match limits.map(|limits| limits.max_stack_size.soft_limit) {
            Ok(procfs::process::LimitValue::Value(bytes)) => bytes,
            _ => u64::MAX,
        }
    }

    fn auxiliary_value(&self, process: ProcessId, key: u64) -> Option<u64> {
        let process = procfs::process::Process::new(self.any_thread(process).0).ok()?;
        process.auxv().ok()?.get(&key).copied()
    }

    fn open_mapped_file(&self, process: ProcessId, mapping: &Mapping) -> Result<File> {
        let Backing::File { path, inode, .. } = &mapping.backing else {
            return Err(error!("the mapping at {} has no file", mapping.range.start));
        };
        let is_same = |file: &File| file.metadata().is_ok_and(|found| found.ino() == *inode);
        let open = |path: &Path| File::open(path).ok().filter(is_same);
        let by_range = format!("map_files/{:x}-{:x}", mapping.range.start.0, mapping.range.end.0);
        // The link to the mapping is always right, but only a privileged user may follow it.
        File::open(self.proc_path(process, &by_range))
            .ok()
            .or_else(|| open(path))
            .or_else(|| open(&self.root_folder(process).join(path.strip_prefix("/").ok()?)))
            .or_else(|| open(&self.proc_path(process, "exe")))
            .ok_or_else(|| error!("{} was deleted or replaced, or cannot be read", path.display()))
    }

    fn root_folder(&self, process: ProcessId) -> PathBuf {
        self.proc_path(process, "root")
    }

    fn is_attached(&self) -> bool {
        self.guardian.is_some()
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        Some(self)
    }
}
