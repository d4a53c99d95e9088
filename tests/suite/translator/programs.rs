//! Whole programs give the results of a native run.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::can_translate;
use crate::support::{Running, Transcript, build, build_text, invoke, lanedb, source};

const CHECKED_RUN: [&str; 4] = ["run", "--catch", "overrun", "--"];

/// Returns what the program printed.
fn assert_runs_alike(words: &[&OsStr]) -> Transcript {
    let mut native = Command::new(words[0]);
    native.args(&words[1..]);
    let native = Transcript::of(native);
    native.exits(0);
    let mut checked = lanedb();
    checked.args(CHECKED_RUN).args(words);
    assert_eq!(Transcript::of(checked).exits(0).text, native.text);
    let mut debugged = lanedb();
    debugged.args(["--batch", "-ex", "catch overrun", "-ex", "handle SIGSEGV nostop noprint pass"]);
    debugged.args(["-ex", "run", "--args"]).args(words);
    Transcript::of(debugged).has(&Vec::from_iter(native.text.lines())).has(&["exited normally"]);
    native
}

#[test]
fn threads_exceptions_signals_coroutines_libraries_and_generated_code_run_as_they_do_alone() {
    if !can_translate() {
        return;
    }
    let library = |value| {
        build_text(
            "value.c",
            &format!("int value(void) {{ return {value}; }}"),
            "gcc -shared -fPIC",
        )
    };
    let (program, one, two) = (whole("g++ -O2 -g -pthread -ldl"), library(1), library(2));
    assert_runs_alike(&[&program, &one, &two, &one].map(|it| it.as_os_str()))
        .has(&["return addresses: 1", "faults: 2 with 16", "generated: 333", "rewritten: 7"])
        .has(&["library: 1", "library: 2", "library: 1", "fork: 200", "spawn: 42"]);
    assert_runs_alike(&[whole("g++ -O2 -pthread -static -ldl").as_os_str()]);
}

fn whole(command: &str) -> std::path::PathBuf {
    build("translator/whole.cpp", command)
}

#[test]
fn a_compiler_and_a_shell_run_as_they_do_alone() {
    if can_translate() {
        let file = source("overruns/functions.c");
        let script = "gcc -E -P \"$0\" | cksum";
        assert_runs_alike(&["sh".as_ref(), "-c".as_ref(), script.as_ref(), file.as_os_str()]);
    }
}

fn checked(program: &Path) -> Transcript {
    invoke(CHECKED_RUN.iter().map(OsStr::new).chain([program.as_os_str()]))
}

#[test]
fn what_cannot_be_translated_is_named_and_runs_natively() {
    let text = r#"
        #include <asm/prctl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            long *own = malloc(8), seen;
            *own = 77;
            syscall(SYS_arch_prctl, ARCH_SET_GS, own);
            __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
            free(own);
            printf("seen %ld\n", seen);
        }"#;
    if can_translate() {
        let transcript = checked(&build_text("gs.c", text, "gcc -O1"));
        transcript.has(&["it sets the GS register"]).has(&["seen 77"]);
    }
}

#[test]
fn a_program_that_dispatches_its_own_system_calls_runs_on_unchecked() {
    let text = r#"#include <stdio.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        static volatile char blocks;
        int main(void) {
            // Only the C library may make system calls.
            if (prctl(59, 1, (char *) getpid - 4096, 8192, &blocks)) return puts("same 1"), 0;
            long before = getpid();
            blocks = 1;
            long after = getpid();
            blocks = 0;
            printf("same %d\n", before == after);
        }"#;
    if can_translate() {
        let transcript = checked(&build_text("dispatch.c", text, "gcc -O1"));
        transcript.has(&["by their addresses"]).has(&["same 1"]);
    }
}

#[test]
fn pending_signals_of_faults_stay_pending_in_a_program_that_may_trace() {
    let text = r#"#include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/ptrace.h>
        void *volatile links = ptrace;
        void handle(int signal) { printf(" %d", signal); }
        int main(void) {
            int all[] = {SIGHUP, SIGILL, SIGFPE};
            sigset_t set = {0};
            for (int i = 0; i < 3; i++) signal(all[i], handle), sigaddset(&set, all[i]);
            sigprocmask(SIG_BLOCK, &set, 0);
            for (int i = 0; i < 3; i++) raise(all[i]);
            printf("new code %g:", strtod("1.5", 0));
            sigprocmask(SIG_UNBLOCK, &set, 0);
        }"#;
    if can_translate() {
        let program = build_text("pending.c", text, "gcc -O1");
        let alone = Transcript::of(Command::new(&program)).text;
        checked(&program).has(&[&alone]);
    }
}

#[test]
fn a_child_that_outlives_the_run_keeps_its_heap() {
    let text = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) {
            char *kept = strdup("kept");
            if (fork()) return 0;
            getchar();
            for (int i = 0; i < 1000; i++) free(strdup(kept = realloc(kept, 10 + i)));
            puts(kept);
        }"#;
    if can_translate() {
        let program = build_text("daemon.c", text, "gcc -O1");
        let script = "\"$@\"; echo ended";
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh"]).arg(lanedb().get_program()).args(CHECKED_RUN).arg(program);
        let mut running = Running::start(&mut shell);
        running.read_until("ended");
        running.write_line("");
        assert_eq!(running.read_line().trim(), "kept");
    }
}

#[test]
fn a_stop_that_is_followed_at_once_by_sigcont_does_not_last() {
    if can_translate() {
        assert_runs_alike(&[build("translator/job_control.c", "gcc -w").as_os_str()])
            .has(&["never stuck"]);
    }
}
