//! `--emulate`. Each instruction is checked in `lanedb-arch`, and the tests of vector code elsewhere in
//! this suite run emulated on a machine without AVX-512.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Transcript, batch, build, build_text, can_emulate, invoke};

const MODES: [&str; 6] =
    ["saved_state", "lazy_binding", "signal_frame", "float_trap", "threads_under_signals", "child"];

fn state() -> PathBuf {
    build("emulation/state.c", "gcc -O1 -g -pthread -lmvec -lm -Wl,-z,lazy")
}

fn kernel() -> PathBuf {
    build("emulation/kernel.c", "gcc -O2 -g -march=skylake-avx512")
}

fn dispatch() -> PathBuf {
    build("emulation/dispatch.c", "gcc -O1 -g")
}

fn emulated(program: &Path, commands: &[&str]) -> Transcript {
    batch(program, &[&["set emulate on"], commands].concat())
}

fn unattended(options: &[&str], program: &Path, argument: &str) -> Transcript {
    invoke([&["run"], options, &[program.to_str().unwrap(), argument]].concat())
}

#[test]
fn the_registers_survive_all_that_they_do_on_hardware() {
    for mode in MODES.into_iter().filter(|_| can_emulate()) {
        if is_x86_feature_detected!("avx512bw") {
            let mut native = Command::new(state());
            native.arg(mode);
            Transcript::of(native).has(&["holds"]);
        }
        unattended(&["--emulate"], &state(), mode).has(&["holds"]).exits(0);
        let quiet = ["handle SIGSEGV nostop noprint pass", "handle SIGFPE nostop noprint pass"];
        emulated(&state(), &[quiet[0], quiet[1], &format!("run {mode}")]).has(&["holds"]);
    }
}

#[test]
fn catching_nans_leaves_saved_registers_whole() {
    for mode in
        ["saved_state", "lazy_binding", "signal_frame"].into_iter().filter(|_| can_emulate())
    {
        unattended(&["--emulate", "--catch", "nan"], &state(), mode).has(&["holds"]).exits(0);
    }
}

#[test]
fn the_program_finds_the_cpu_that_is_named() {
    let expected = [
        ("--emulate=x86-64-v2", "sse4.2 intel\n"),
        ("--emulate=haswell", "sse4.2 avx2 intel\n"),
        ("--emulate=skylake-avx512", "sse4.2 avx2 avx512bw intel\n"),
        ("--emulate=icelake-server", "sse4.2 avx2 avx512bw avx512vbmi intel\n"),
        ("--emulate=znver4", "sse4.2 avx2 avx512bw avx512vbmi avx512bf16 amd\n"),
        ("--emulate", "sse4.2 avx2 avx512bw avx512vbmi avx512bf16 intel\n"),
    ];
    for (option, features) in expected.into_iter().filter(|_| can_emulate()) {
        assert_eq!(unattended(&[option], &dispatch(), "").exits(0).text, features);
    }
    invoke(["--emulate=k6", "/bin/true"]).has(&["no CPU named \"k6\"", "haswell"]).exits(2);
}

#[test]
fn an_instruction_beyond_the_cpu_is_a_sigill_with_its_verdict() {
    if !can_emulate() {
        return;
    }
    unattended(&["--emulate=x86-64-v2"], &dispatch(), "avx2")
        .has(&[
            "SIGILL: vpaddd",
            "needs AVX2, which the emulated x86-64-v2 lacks",
            "x86-64-v2, emulated",
        ])
        .exits(132);
    unattended(&["--emulate"], &dispatch(), "fp16")
        .has(&["SIGILL: vaddph", "lanedb does not emulate AVX512-FP16"])
        .lacks("can emulate");
    batch(
        &dispatch(),
        &["set emulate haswell", "run vbmi", "print $zmm0", "emulate", "show emulate"],
    )
    .has(&[
        "needs AVX512-VBMI, which the emulated haswell lacks",
        "lanedb can emulate it",
        "has no zmm0",
        "exited normally",
        "sapphirerapids",
    ]);
}

#[test]
fn lanes_are_read_edited_and_passed_to_calls() {
    if can_emulate() {
        let commands = [
            "break fill if v.i32[15] == 16",
            "run",
            "print doubled(v).i32[15]",
            "set var $zmm0.i32[15] = 0",
            "set var $zmm0.i32[9] = 13",
            "stepi 3",
            "print $zmm0.i32[9]",
            "continue",
        ];
        emulated(&kernel(), &commands).has(&["$1 = 32", "$2 = 13", "0 13 0 13\n"]);
    }
}

#[test]
fn a_watchpoint_stops_behind_each_kind_of_store() {
    let stores = [
        (2, "3", "vmovdqu"),
        (15, "16", "vmovdqu"),
        (25, "10", "vmovdqu8"),
        (39, "16", "vpcompressd"),
        (60, "13", "vpscatterdd"),
    ];
    for (index, value, store) in stores.into_iter().filter(|_| can_emulate()) {
        emulated(&kernel(), &["start", &format!("watch out[{index}]"), "continue", "continue"])
            .has(&[&format!("New value = {value}\n"), store, "16 10 16 13\n"]);
    }
}

#[test]
fn a_watchpoint_stops_behind_a_save_and_a_load_of_all_registers() {
    let text = r#"#include <immintrin.h>
        long area[1400] __attribute__((aligned(64)));
        int main(void) {
            asm volatile("vpternlogd $255, %zmm16, %zmm16, %zmm16");
            _xsavec(area, 0xe7);
            _xrstor(area, 0xe7);
        }"#;
    if can_emulate() {
        // The compacted zmm16 starts behind 576, 256, 64 and 512 bytes.
        let program = build_text("save.c", text, "gcc -g -mxsave -mxsavec");
        let commands = ["start", "awatch area[176]", "continue", "continue", "continue"];
        emulated(&program, &commands).has(&["New value = -1", "Value = -1", "exited normally"]);
    }
}

#[test]
fn overruns_are_caught_under_the_emulated_mask() {
    if can_emulate() {
        unattended(&["--emulate", "--catch", "overrun"], &kernel(), "")
            .has(&["lane 13 reads table[14]", "vpgatherdd in look_up"])
            .lacks("table[15]")
            .exits(1);
    }
}

#[test]
fn a_core_has_the_emulated_registers() {
    if can_emulate() {
        let folder = tempfile::tempdir().unwrap();
        let core = folder.path().join("core").display().to_string();
        emulated(&kernel(), &["break fill", "run", &format!("gcore {core}")]).has(&["Saved"]);
        batch(&kernel(), &[&format!("core-file {core}"), "print $zmm0.i32[12]"]).has(&["$1 = 13"]);
    }
}
