//! `catch nan` and `catch fp`. The program's own output, without lanedb, says what is right.

use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::{
    Debugger, Running, Transcript, batch, build, build_text, have_or_emulate, invoke,
};

fn program() -> PathBuf {
    build("floats.c", "gcc -O1 -g -w -lm")
}

fn output_alone(mode: &str) -> String {
    let mut command = Command::new(program());
    command.arg(mode);
    Transcript::of(command).text
}

#[test]
fn the_first_nan_is_named_with_its_lane_and_operands() {
    if have_or_emulate(&["avx512f"]) {
        batch(
            &build("faults/nan_lane.c", "gcc -O2 -g -mavx512f"),
            &["catch nan", "run", "why", "continue"],
        )
        .has(&[
            "Catchpoint 1 (nan), ",
            "normalise",
            "lane 9: ",
            "makes a NaN",
            "vmulps",
            "lane 9: ",
            "nan\n",
            "exited normally",
        ]);
    }
}

#[test]
fn only_new_nans_stop_and_a_site_can_be_ignored() {
    let mut debugger = Debugger::open(&program());
    debugger.run("handle SIGUSR1 SIGFPE nostop noprint");
    debugger.run("catch nan");
    for command in ["run", "continue"] {
        let stop = debugger.run(command);
        assert_eq!(stop["why"]["summary"], "lane 2: 0 / 0 makes a NaN (invalid operation)");
    }
    debugger.expect(&[("$mxcsr & 0x1f80", "8064")]);
    debugger.run("catch ignore");
    // `larger` raises invalid on the NaN that it is given, and makes none.
    let stop = debugger.run("continue");
    assert_eq!(
        (&stop["why"]["function"], &stop["thread"]["id"]),
        (&"difference".into(), &"2".into())
    );
    assert_eq!(debugger.run("continue")["exit"]["code"], 0);
}

#[test]
fn other_exceptions_are_caught_by_kind() {
    batch(
        &program(),
        &[
            "handle SIGUSR1 nostop",
            "catch fp divide",
            "run",
            "delete",
            "catch fp overflow",
            "continue",
            "catch fp nosuch",
        ],
    )
    .has(&[
        "lane 1: 2 / 0 (division by zero)",
        "3e+38 × 3e+38 (overflow)",
        "no floating-point exception",
    ]);
}

#[test]
fn results_and_signal_handling_stay_as_they_are() {
    for mode in ["handle", "ignore"] {
        let run = format!("run {mode}");
        let commands = [
            "handle SIGUSR1 SIGFPE nostop noprint",
            "catch fp invalid divide overflow",
            "ignore 1 99",
            &run,
            "info breakpoints",
        ];
        batch(&program(), &commands).has(&[
            &output_alone(mode),
            "exited normally",
            "already hit 7 times",
        ]);
    }
}

#[test]
fn counts_are_exact_among_signals_and_a_blocked_sigtrap_keeps_its_handler() {
    let program = build("control/nans_and_signals.c", "gcc -g");
    invoke(["run", "--catch", "nan", "--", program.to_str().unwrap()])
        .has(&["blocked 1, handled 1", ", 301 times"])
        .exits(0);
    let commands = ["catch nan", "ignore 1 999", "run", "signal SIGTRAP", "info breakpoints"];
    batch(&program, &commands).has(&["blocked 1, handled 1", "already hit 301 times"]);
}

#[test]
fn a_caught_instruction_is_not_yet_a_step_of_the_recording() {
    let mut debugger = Debugger::open(&build("control/nans_and_signals.c", "gcc -g"));
    for command in ["catch nan", "tbreak divide", "run", "record", "continue"] {
        debugger.run(command);
    }
    let caught_at = debugger.print("$pc");
    debugger.run("reverse-stepi");
    assert_ne!(debugger.print("$pc"), caught_at);
}

#[test]
fn a_trap_that_the_program_asks_for_still_reaches_it() {
    batch(
        &program(),
        &["handle SIGUSR1 nostop", "catch nan", "ignore 1 99", "run trap", "continue"],
    )
    .has(&["received signal SIGFPE", "terminated with signal SIGFPE"]);
}

#[test]
fn an_attached_program_gets_its_mxcsr_back_however_lanedb_ends() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut process = Running::until_ready(&program(), &["wait"]);
        let mut debugger = Debugger::attach(&process);
        debugger.run("handle SIGUSR1 SIGFPE nostop noprint");
        debugger.run("catch nan");
        process.write_line("");
        assert_eq!(debugger.run("continue")["why"]["function"], "ratio");
        debugger.0.signal(signal);
        let rest: Vec<_> = std::iter::repeat_with(|| process.read_line())
            .take_while(|line| !line.is_empty())
            .collect();
        assert_eq!(rest.join("\n") + "\n", output_alone("handle"));
    }
}

#[test]
fn an_unattended_run_lists_each_site_once() {
    let program = program();
    let transcript = invoke(["run", "--catch", "nan", "--", program.to_str().unwrap(), "ignore"]);
    transcript
        .has(&[
            &output_alone("ignore"),
            "divps in ratio at floats.c:",
            ", 3 times, first: lane 2: 0 / 0",
            "subss in difference",
            ", 1 time: inf - inf",
        ])
        .exits(0);
    assert_eq!(transcript.text.matches("lanedb:").count(), 2, "{}", transcript.text);
}

#[test]
fn an_unattended_run_says_where_an_instruction_outside_the_source_is() {
    let text =
        "#include <math.h>\nvolatile float x = -1;\nint main(void) { x = logf(x); x = 0; x /= x; }";
    let run = |compiler| {
        let program = crate::support::build_text("domain.c", text, compiler);
        invoke(["run", "--catch", "nan", "--", program.to_str().unwrap()])
    };
    run("gcc -g -lm").has(&[", called in main at domain.c:3", "divss in main at domain.c:3"]);
    run("gcc -s -lm").has(&[" at 0x"]).lacks("??");
}

#[test]
fn each_instruction_of_generated_code_is_a_site_of_its_own() {
    let text = r#"#include <string.h>
        #include <sys/mman.h>
        int main(void) {
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            // divps xmm0, xmm0; subps xmm1, xmm1; ret
            memcpy(code, "\x0f\x5e\xc0\x0f\x5c\xc9\xc3", 7);
            ((float (*)(float, float)) code)(0, __builtin_inff());
        }"#;
    let program = build_text("generated_nan.c", text, "gcc -g");
    invoke(["run", "--catch", "nan", "--", program.to_str().unwrap()])
        .has(&["divps in generated code at 0x", "called in main", "1 time"])
        .has(&["subps in generated code at 0x"]);
}

#[test]
fn a_blocked_sigfpe_stays_pending_past_a_nan() {
    let text = r#"#include <signal.h>
        #include <unistd.h>
        volatile float zero, result;
        void handle(int signal) { write(1, "handled", 7); }
        int main(void) {
            sigset_t all;
            sigfillset(&all);
            signal(SIGFPE, handle);
            sigprocmask(SIG_BLOCK, &all, 0);
            raise(SIGFPE);
            result = zero / zero;
            write(1, "computed ", 9);
            sigprocmask(SIG_UNBLOCK, &all, 0);
        }"#;
    let program = build_text("pending_fpe.c", text, "gcc -g");
    invoke(["run", "--catch", "nan", "--", program.to_str().unwrap()]).has(&["computed handled"]);
}

const RATIOS: &str = r#"#include <fenv.h>
    #include <stdio.h>
    typedef float v4 __attribute__((vector_size(16)));
    v4 above = {0, 0, 1, 1}, below = {0, 0, 0, 1}, ratio;
    int main(void) {
        asm("movups above(%rip), %xmm0; divps below(%rip), %xmm0");
        printf("invalid %d\n", fetestexcept(FE_INVALID));
    }"#;

#[test]
fn each_lane_is_listed_under_its_own_exception_among_all_that_are_asked_for() {
    let program = build_text("ratios.c", RATIOS, "gcc -g -lm");
    for catches in [&["--catch", "fp,denormal"][..], &["--catch", "fp", "--catch", "denormal"]] {
        invoke([&["run"], catches, &[program.to_str().unwrap()]].concat()).has(&[
            "lane 0: 0 / 0 makes a NaN",
            "; also lane 1; divi",
            " in lane 2\n",
        ]);
    }
}

#[test]
fn a_mended_nan_leaves_no_flag() {
    let program = build_text("ratios.c", RATIOS, "gcc -g -lm");
    batch(&program, &["catch nan", "run", "set var below = 1", "continue"]).has(&["invalid 0"]);
    batch(&program, &["catch nan", "run", "continue"]).has(&["invalid 1"]);
}
