//! Knights Corner programs under the emulator. Each instruction is checked in `lanedb-arch`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::k1om::relabelled;
use crate::support::{Transcript, batch, build, can_emulate, invoke, line_of};

const SOURCE: &str = "k1om/running/solver.c";
const LOADER: &str = "/lib64/ld-linux-k1om.so.2";

fn compile(options: &str) -> PathBuf {
    build(SOURCE, &format!("gcc -O0 -g -mno-red-zone {options}"))
}

/// Intel's library is there when it is linked, and not when it runs.
fn linked(options: &str) -> PathBuf {
    let intels = compile("-DINTELS_LIBRARY -shared -Wl,-soname,libsvml.so");
    relabelled(&compile(&format!(
        "-Wl,-z,now,--dynamic-linker={LOADER} {} {options}",
        intels.display()
    )))
}

fn solver() -> Option<PathBuf> {
    can_emulate().then(|| linked(""))
}

fn unattended(options: &[&str], program: &Path, mode: &str) -> Transcript {
    invoke([&["run"], options, &["--", program.to_str().unwrap(), mode]].concat())
}

fn stop_at(marker: &str) -> String {
    format!("break solver.c:{}", line_of(SOURCE, marker))
}

#[test]
fn a_program_runs_however_it_is_linked() {
    let Some(solver) = solver() else { return };
    for program in [solver.clone(), linked("-no-pie"), relabelled(&compile("-DSTATIC -static"))] {
        assert_eq!(unattended(&[], &program, "gathers").exits(0).text, "5100 5101 5015\n");
    }
    let name = format!("I am {}\n", solver.display());
    batch(&solver, &["run"]).has(&[&name]);
    batch(&solver, &["run name"]).has(&[&name]);
}

#[test]
fn a_gather_does_one_cache_line_at_a_time() {
    let Some(solver) = solver() else { return };
    let commands = [
        "tbreak *gather",
        "run gathers",
        "stepi",
        "print/x $k2",
        "stepi 2",
        "print/x $k2",
        "print $v0.i32[6]",
        "break *gather if $v0.i32[3] == 5200",
        "continue",
        "print/x $k2",
    ];
    batch(&solver, &commands).has(&[
        "jknzd k2",
        "$1 = 0x6a",
        "$2 = 0x28",
        "$3 = 5101",
        "$4 = 0x20",
    ]);
}

#[test]
fn a_bad_index_is_blamed_live_and_in_the_core() {
    let Some(solver) = solver() else { return };
    let folder = tempfile::tempdir().unwrap();
    let core = folder.path().join("core").display().to_string();
    let verdict = ["in look_up", "SIGSEGV: lane 11 reads table[500000000]", "lut", "vpgatherdd"];
    let save = format!("gcore {core}");
    batch(
        &solver,
        &["tbreak *gather", "run gathers", "set var $v1.i32[11] = 500000000", "continue", &save],
    )
    .has(&verdict);
    assert_eq!(fs::read(&core).unwrap()[18], 181);
    batch(&solver, &[&format!("core-file {core}"), "backtrace", "print $v0.i32[6]"])
        .has(&verdict)
        .has(&["in main", "$1 = 5101"])
        .lacks("warning");
    unattended(&[], &solver, "misaligned").has(&["vmovaps", "64"]).exits(139);
}

#[test]
fn overruns_are_caught_by_lane() {
    let Some(solver) = solver() else { return };
    let catching = ["--catch", "overrun"];
    unattended(&catching, &solver, "gathers").exits(0);
    unattended(&catching, &solver, "gathers_from_the_heap")
        .has(&["lane 5 ", "vpgatherdd"])
        .exits(1);
    // The lane is pending in several executions, and is reported at the one that reads it.
    batch(&solver, &["catch overrun", "run gathers_from_the_heap", "print/x $k2", "continue"])
        .has(&["lane 5 ", "$1 = 0x20", "exited normally"]);
    batch(&solver, &["catch overrun", "run unaligned"])
        .has(&["13 lanes: 5013", "lane 13 ", "vloadunpack"])
        .lacks("14 lanes");
}

#[test]
fn a_nan_is_caught_and_traced_through_swizzles_and_conversions() {
    let Some(solver) = solver() else { return };
    batch(&solver, &["catch nan", "run makes_nan"]).has(&["lane 8: inf × 0 makes a NaN"]);
    let commands = ["break *permute", "run makes_nan", "why"];
    let table = Vec::from_iter(batch(&solver, &commands).text.split_whitespace()).join(" ");
    assert!(table.contains("from zmm1 12 13 14 15 8 9 10 11 4 5 6 7 0 1 2 3"), "{table}");
    let commands = [
        "break makes_nan",
        "run makes_nan",
        "record",
        &stop_at("computed"),
        "continue",
        "origin $v1.f32[9]",
    ];
    batch(&solver, &commands).has(&[
        "taken from zmm2.f32[8]",
        "taken from zmm1.f32[4]",
        "bytes[4]",
    ]);
}

#[test]
fn a_recording_finds_the_half_of_a_store_and_the_execution_of_a_gather() {
    let Some(solver) = solver() else { return };
    let start = [
        "break stores_unaligned",
        "run stores_unaligned",
        "record",
        &stop_at("/* stored */"),
        "continue",
    ];
    let asking = |commands: &[&str]| batch(&solver, &[&start[..], commands].concat());
    asking(&["origin line[17]"]).has(&["vpackstorehd", "zmm1.i32[14]", "indices[14]"]);
    asking(&["origin out[3]"]).has(&["vpgatherdd", "lut[200]"]);
    asking(&["watch line[16]", "reverse-continue", "x/i $pc"]).has(&["vpackstorehd"]);
}

#[test]
fn imports_are_bound_and_what_cannot_run_is_named() {
    let Some(solver) = solver() else { return };
    unattended(&[], &solver, "imports")
        .has(&["2.718 1096.633 100 5002 358\n", "only_on_the_card has been called, and no library"])
        .lacks("warning")
        .exits(132);
    unattended(&[], &solver, "not_emulated")
        .has(&["vpaddsetsd in solver.mic", "does not emulate"])
        .exits(132);
}

#[test]
fn a_signal_frame_has_the_vector_registers() {
    let Some(solver) = solver() else { return };
    batch(
        &solver,
        &[&stop_at("in the handler"), "run signalled", "frame 2", "print $v3.i32[5]", "continue"],
    )
    .has(&["$1 = 300", "300 inf\n"]);
}

#[test]
fn the_programs_own_libraries_are_loaded_and_debugged() {
    if !can_emulate() {
        return;
    }
    let library = compile("-DOWN_LIBRARY -shared -fPIC -Wl,-soname,libown.so");
    let program = linked(&format!("-Wl,--no-as-needed {}", library.display()));
    batch(&program, &["run"]).has(&["libown.so", "is not found", "exited normally"]);
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("libown.so");
    fs::copy(relabelled(&library), &place).unwrap();
    let path = format!("set environment SINK_LD_LIBRARY_PATH={}", folder.path().display());
    batch(&program, &[&path, "break from_library", "run", "info sharedlibrary", "continue"])
        .has(&["Breakpoint 1, from_library", place.to_str().unwrap(), "library 42"]);
}

/// This machine's loader stands in for the card's.
#[test]
fn a_sysroot_brings_its_own_loader() {
    let Some(solver) = solver() else { return };
    let root = tempfile::tempdir().unwrap();
    let loader = root.path().join(&LOADER[1..]);
    fs::create_dir(loader.parent().unwrap()).unwrap();
    let mut bytes = fs::read("/lib64/ld-linux-x86-64.so.2").unwrap();
    bytes[18] = 181;
    fs::write(&loader, bytes).unwrap();
    let intels = loader.with_file_name("libsvml.so");
    fs::copy(compile("-DINTELS_LIBRARY -shared -Wl,-soname,libsvml.so"), &intels).unwrap();
    let sysroot = format!("set sysroot {}", root.path().display());
    batch(&solver, &[&sysroot, "break look_up", "run gathers", "info sharedlibrary", "continue"])
        .has(&[intels.to_str().unwrap(), loader.to_str().unwrap(), "5100 5101 5015"]);
    unattended(&["-iex", &sysroot], &solver, "imports").exits(0);
}

#[test]
fn a_damaged_program_is_refused() {
    let Some(solver) = solver() else { return };
    let (whole, file) = (fs::read(solver).unwrap(), tempfile::NamedTempFile::new().unwrap());
    for length in [20, 64, 700, whole.len() - 1] {
        fs::write(&file, &whole[..length]).unwrap();
        unattended(&[], file.path(), "gathers").has(&["cannot run", "damaged"]).exits(125);
    }
}

#[test]
fn an_empty_section_may_claim_any_offset() {
    use object::{Object, ObjectSection};
    let Some(solver) = solver() else { return };
    let (mut bytes, file) = (fs::read(solver).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).unwrap();
    let headers = elf.elf_header().e_shoff.get(object::LittleEndian) as usize;
    let header = headers + 64 * elf.section_by_name(".dynamic").unwrap().index().0;
    // Its offset, and then its size.
    bytes[header + 24..][..16].copy_from_slice(&(1_u128 << 56).to_le_bytes());
    fs::write(&file, bytes).unwrap();
    unattended(&[], file.path(), "gathers").has(&["cannot run"]).exits(125);
}
