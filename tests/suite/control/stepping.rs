//! Stepping and backtraces: against gdb where it is right, and against the source where it is not.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{
    Debugger, Random, Transcript, batch, build, build_text, have_cpu, have_tools, lanedb, line_of,
};

const C: &str = "control/walk.c";
const CPP: &str = "control/walk.cpp";
const RUST: &str = "control/walk.rs";

fn at(name: &str, marker: &str) -> String {
    format!("{}:{}", name.trim_start_matches("control/"), line_of(name, marker))
}

/// The lines on the stack after `start` and after each of `count` commands, until main is left.
fn trail(mut debugger: Command, program: &Path, command: &str, count: usize) -> Vec<Vec<String>> {
    debugger.args(["-batch", "-ex", "start"]);
    for _ in 0..count {
        debugger.args(["-ex", "echo @@\\n", "-ex", "bt", "-ex", command]);
    }
    debugger.arg(program);
    let text = Transcript::of(debugger).text;
    let stacks = text.split("@@\n").skip(1).map(|reply| {
        let frames = reply.lines().take_while(|line| line.starts_with('#'));
        let places = frames.filter_map(|frame| frame.rsplit_once(" at ")?.1.rsplit('/').next());
        places.filter(|place| place.starts_with("walk.")).map(String::from).collect::<Vec<_>>()
    });
    stacks.take_while(|stack| !stack.is_empty()).collect()
}

fn gdb() -> Command {
    let mut gdb = Command::new("gdb");
    // With its debug information, gdb would step into the C library, whose source is missing.
    gdb.args(["-nx", "-iex", "set debug-file-directory", "-iex", "set width 0"]);
    gdb.args(["-iex", "skip -gfi *intrin.h"]).env_remove("DEBUGINFOD_URLS");
    gdb
}

#[test]
fn steps_and_backtraces_are_gdbs() {
    if !have_tools(&["gdb", "clang", "clang++", "gfortran"]) {
        return;
    }
    // The counts end before the longjmp or the throw, where gdb needs probes in the libraries.
    for (name, compiler, command, count) in [
        (C, "gcc -g", "step", 70),
        (C, "gcc -g", "next", 17),
        (C, "gcc -g", "until", 12),
        (C, "clang -g", "step", 60),
        (C, "clang -g", "next", 16),
        (C, "clang -g -O2", "next", 16),
        (CPP, "g++ -g", "step", 34),
        (CPP, "clang++ -g", "next", 7),
        ("control/walk.f90", "gfortran -g", "step", 24),
        ("control/walk.f90", "gfortran -g -O2", "next", 6),
    ] {
        let program = build(name, compiler);
        let ours = trail(lanedb(), &program, command, count);
        assert_eq!(ours.len(), count, "{compiler}: {command}");
        // gdb also stops on the heading of this procedure, before its array has a shape.
        let heading = at("control/walk.f90", "subroutine scale");
        let all = trail(gdb(), &program, command, count + 1).into_iter();
        let gdbs: Vec<_> = all.filter(|stack| stack[0] != heading).take(count).collect();
        assert_eq!(ours, gdbs, "{compiler}: {command}");
    }
}

fn optimised_and_not(name: &str, compilers: [&str; 2]) -> Vec<PathBuf> {
    let installed = compilers.into_iter().filter(|compiler| have_tools(&[compiler]));
    installed.flat_map(|c| ["-O0", "-O2"].map(|o| build(name, &format!("{c} -g {o}")))).collect()
}

#[test]
fn next_follows_a_longjmp_and_runs_handlers_and_callbacks_unseen() {
    for program in optimised_and_not(C, ["gcc", "clang"]) {
        let stacks = trail(lanedb(), &program, "next", 40);
        assert!(stacks.contains(&vec![at(C, "after the jump")]), "{stacks:?}");
        assert!(stacks.contains(&vec![at(C, "printf(\"done")]), "{stacks:?}");
        assert!(stacks.iter().all(|stack| stack.len() == 1), "{stacks:?}");
    }
}

#[test]
fn next_and_finish_follow_an_exception() {
    for program in optimised_and_not(CPP, ["g++", "clang++"]) {
        assert!(trail(lanedb(), &program, "next", 20).contains(&vec![at(CPP, "// caught")]));
        batch(&program, &[&format!("break {}", at(CPP, "// caught")), "run", "echo @@", "bt"])
            .has(&["@@#0", "main"])
            .lacks("#1");
        batch(&program, &["tbreak thrower", "run", "finish"]).lacks("exited").exits(0);
    }
}

#[test]
fn rust_is_stepped_past_its_library_and_through_a_panic() {
    for compiler in ["rustc -g", "rustc -g -O"] {
        let program = build(RUST, compiler);
        let stacks = trail(lanedb(), &program, "next", 20);
        assert!(stacks.contains(&vec![at(RUST, "after the panic")]), "{stacks:?}");
        batch(&program, &["break main", "run", "next", "step"]).has(&["walk::main", "::area"]);
    }
}

#[test]
fn next_stays_out_of_headers_in_optimised_code() {
    let text = "#include <map>\n#include <memory>\n#include <string>\nint main(int n, char **) {\n\
        std::map<std::string, int> m;\nm[\"a\"] = n;\nm[\"b\"] = 2;\n\
        auto p = std::make_unique<int>(n);\nreturn m.size() + *p - 3;\n}\n";
    let stacks = trail(lanedb(), &build_text("walk.cc", text, "g++ -g -O2"), "next", 20);
    assert!(stacks.contains(&vec!["walk.cc:7".into()]), "{stacks:?}");
}

#[test]
fn inlined_calls_and_tail_calls_are_frames() {
    let program = build(C, "gcc -g -O2");
    batch(&program, &["break square", "break leaf", "run", "bt", "delete 1", "finish", "c", "bt"])
        .has(&[
            "#0  square",
            "#1  norm",
            "#2  main",
            "norm",
            "#0  leaf",
            "middle",
            "outer",
            "main",
        ]);
}

#[test]
fn recursion_is_stepped_in_one_call() {
    let deep = build("deep.c", "gcc -g");
    batch(&deep, &["tbreak down", "run", "next", "bt"]).lacks("#2").exits(0);
    batch(&deep, &["break bottom", "run", "bt -1", "frame 49999", "finish", "bt"])
        .has(&["#50002", "main", "#2", "main"])
        .lacks("#3 ");
    let (program, second) = (build(C, "gcc -g"), at(C, "second call"));
    batch(&program, &["tbreak fib", "run", &format!("until {second}"), "bt"]).lacks("#2");
    batch(&program, &["tbreak fib", "run", &format!("advance {second}"), "bt"]).has(&["#2"]);
}

#[test]
fn a_loop_within_one_line_is_not_single_stepped() {
    batch(&build("loop.c", "gcc -g"), &["break oneline", "run 0 30000000", "next"])
        .has(&["sink = 0;"]);
}

#[test]
fn skip_keeps_step_out() {
    let program = build(C, "gcc -g");
    batch(&program, &["skip fib", "skip -rfu ^sq", "start", "step 3", "step 3", "bt"])
        .has(&["#0  norm"]);
}

#[test]
fn jump_and_return_change_the_course() {
    let program = build(C, "gcc -g");
    batch(&program, &["tbreak fib", "run", "return 41", "next", "print (int) sink"]).has(&["= 41"]);
    batch(&program, &["start", "next", &format!("jump {}", at(C, "printf(\"done"))])
        .has(&["done 1", "exited normally"]);
}

#[test]
fn odd_stacks_are_unwound_or_explained() {
    let events = build("control/events.c", "gcc -g -pthread");
    batch(&events, &["break mark", "run smash", "bt"]).has(&["smash", "Backtrace stopped"]);
    batch(&events, &["run null", "bt"]).has(&["#0  0x0000000000000000", "in main"]);
    batch(&events, &["starti", "bt"]).has(&["#0"]).lacks("#1");
    batch(&build(C, "gcc -g"), &["break on_alarm", "run", "bt"]).has(&[
        "#0  on_alarm",
        "<signal handler called>",
        "in main",
    ]);
    batch(&build(C, "gcc -O1 -fno-asynchronous-unwind-tables"), &["break leaf", "run", "bt"])
        .has(&["#0", "leaf", "middle", "[guessed]", "outer", "main"]);
}

#[test]
fn assembly_without_unwind_information_gives_back_what_it_has_pushed() {
    let text = r#"asm(".globl kernel; .type kernel, @function; kernel:"
            "push %r12; push %rbx; push %rbp; mov %rsp, %rbp; sub $200, %rsp; and $-64, %rsp;"
            "mov $1, %ebx; mov $2, %r12d; mov %rbp, %rsp; pop %rbp; pop %rbx; pop %r12; ret;"
            ".size kernel, . - kernel");
        void kernel(void);
        void outer(int kept) { asm("mov $77, %ebx"); kernel(); }
        int main(void) { outer(5); }"#;
    let mut debugger = Debugger::open(&build_text("pushes.c", text, "gcc -g"));
    debugger.run("break *kernel");
    debugger.run("run");
    for _ in 0..12 {
        debugger.run("stepi");
        debugger.run("frame 1");
        debugger.expect(&[("kept", "5"), ("$rbx", "77")]);
    }
}

#[test]
fn a_function_that_starts_with_an_inlined_call_shows_a_line_of_its_own() {
    let text = "static inline unsigned long hash(void *key) {
            return (unsigned long) key >> 4;
        }
        struct set { unsigned long size; unsigned *used; void **keys; };
        __attribute__((noipa)) unsigned long find(struct set *set, void *key) {
            unsigned long first = hash(key) % set->size, at = first;
            while (set->used[at >> 5] & 1u << (at & 31) && set->keys[at] != key)
                if ((at = (at + 1) % set->size) == first) return -1;
            return at;
        }
        int main(void) { return find(&(struct set){1, &(unsigned){0}}, 0); }";
    batch(&build_text("hash.c", text, "gcc -O2 -g"), &["break find", "run"]).has(&["hash.c:6\n"]);
}

#[test]
fn a_caller_shows_the_line_of_its_call_and_not_of_a_statement_without_code() {
    let text = r#"void callee(void) {}
        asm(".text; .globl main; .type main, @function; main: .cfi_startproc;"
            ".loc 1 7 0 is_stmt 1; .loc 1 8 0 is_stmt 0; call callee;"
            ".loc 1 9 0 is_stmt 1; ret; .cfi_endproc; .size main, . - main");"#;
    let program = build_text("views.c", text, "gcc -g -fno-toplevel-reorder");
    batch(&program, &["break callee", "run", "bt"]).has(&["in main", "views.c:8\n"]);
}

#[test]
fn the_vdso_is_unwound_at_each_instruction() {
    let text = "#include <time.h>\nint main(void) { clock_gettime(1, &(struct timespec){}); }";
    let mut debugger = Debugger::open(&build_text("clock.c", text, "gcc -g"));
    for command in ["start", "break __vdso_clock_gettime", "continue"] {
        debugger.run(command);
    }
    for _ in 0..20 {
        let stack = debugger.run("bt -1");
        assert_eq!(stack["frames"][0]["function"], "main", "{stack}");
        debugger.run("stepi");
    }
}

#[test]
fn one_stepi_completes_a_gather() {
    if !have_cpu(&["avx2"]) {
        return;
    }
    // Each lane meets a page that has never been touched.
    let text = r#"int pages[8 << 12], offsets[8] = {0, 4096, 8192, 12288, 16384, 20480, 24576, 28672};
        int main(void) { asm("vpcmpeqd %%ymm2, %%ymm2, %%ymm2; vmovdqu %0, %%ymm1;"
            "gather: vpgatherdd %%ymm2, (%1,%%ymm1,4), %%ymm0; behind:" :: "m"(offsets), "r"(pages)); }"#;
    let mut debugger = Debugger::open(&build_text("gather.c", text, "gcc -g"));
    for command in ["break *gather", "run", "stepi"] {
        debugger.run(command);
    }
    assert_eq!(debugger.print("(long) $pc - (long) &behind"), "0");
}

#[test]
fn stepping_into_data_faults() {
    let text = "char nops[] = {0x90, 0x90, 0xc3}; int main(void) { ((void (*)(void))nops)(); }";
    let mut debugger = Debugger::open(&build_text("data.c", text, "gcc -g"));
    debugger.run("start");
    assert_eq!(debugger.run("stepi 6")["signal"], "SIGSEGV");
    assert_eq!(debugger.print("(long) $pc - (long) &nops"), "0");
}

/// One of the instructions that lanedb works out instead of stepping them.
fn plain_instruction(random: &mut Random) -> String {
    let (size, registers) = random.pick(&[
        ("byte", ["al", "ah", "bl", "ch"]),
        ("word", ["ax", "bx", "cx", "r8w"]),
        ("dword", ["eax", "ebx", "ecx", "r8d"]),
        ("qword", ["rax", "rbx", "rcx", "r8"]),
    ]);
    let (register, other) = (random.pick(&registers), random.pick(&registers));
    let memory = format!("{size} ptr {}", random.pick(&["[rsp+8]", "[rip+cell]", "[rsp+rdx*8]"]));
    let operation = random.pick(&["mov", "add", "sub", "cmp", "and", "or", "xor", "test"]);
    let number = random.pick(&[0, 1, -1, 15, 127, -128]);
    let narrow = random.pick(&["cl", "bx", "byte ptr [rsp+8]", "word ptr [rip+cell]"]);
    let condition = random.pick(&["o", "b", "e", "be", "s", "p", "l", "le"]);
    match random.below(13) {
        0 | 1 => format!("{operation} {register}, {other}"),
        2 => format!("{operation} {register}, {number}"),
        3 => format!("{operation} {register}, {memory}"),
        4 => format!("{operation} {memory}, {register}"),
        5 => format!("{operation} {memory}, {number}"),
        6 => format!(
            "{} {}, {narrow}",
            random.pick(&["movsx", "movzx"]),
            random.pick(&["eax", "r8"])
        ),
        7 => format!("movsxd rbx, ecx; lea {}, [rax+rbx*4-9]", random.pick(&["cx", "ecx", "rcx"])),
        8 => "push rbx; pop rax".into(),
        9 => format!("{} {}", random.pick(&["inc", "dec"]), random.pick(&[register, &memory])),
        10 | 11 => format!(
            "cmp {register}, {other}; j{}{condition} 1f; inc rbx; jmp 1f; dec rax; 1:",
            random.pick(&["", "n"])
        ),
        _ => format!("movabs {}, {}", random.pick(&["rax", "rbx", "rcx", "r8"]), random.bits()),
    }
}

#[test]
fn stepped_and_trapped_instructions_compute_what_the_cpu_does() {
    const COUNT: usize = 1500;
    let mut random = Random(3);
    let mut text = String::from(
        ".intel_syntax noprefix\n.data\n.align 8\ncell: .quad 5\nformat: .asciz \"sum=%lx\\n\"\n\
         .text\n.globl main\nmain: push rbx; push 7; push 9; mov edx, 1\n\
         .irp r, eax, ebx, ecx, r8d, esi; xor \\r, \\r; .endr\n",
    );
    for index in 0..COUNT {
        let instruction = plain_instruction(&mut random);
        // Logic leaves the half carry undefined.
        let is_logic = ["and", "or", "xor", "test"].iter().any(|o| instruction.starts_with(o));
        let flags = if is_logic { 0x8c5 } else { 0x8d5 };
        text += &format!(
            "at{index}: {instruction}\npushf; pop rdi; and edi, {flags}\n\
             .irp r, rdi, rax, rbx, rcx, r8, [rsp+8], [rip+cell]; imul rsi, 31; add rsi, \\r; .endr\n"
        );
    }
    text += "lea rdi, [rip+format]; xor eax, eax; call printf@PLT; pop rax; pop rax; pop rbx\n\
             xor eax, eax; ret\n.section .note.GNU-stack\n";
    let program = build_text("plain.s", &text, "gcc");
    let sum = Transcript::of(Command::new(&program)).text;
    assert!(sum.starts_with("sum="));
    batch(&program, &["start", &format!("stepi {}", COUNT * 18), "continue"]).has(&[&sum]);
    let traps: Vec<_> = (0..COUNT).step_by(5).map(|at| format!("dprintf *at{at},\"\"")).collect();
    let commands: Vec<_> = traps.iter().map(String::as_str).chain(["run"]).collect();
    batch(&program, &commands).has(&[&sum]).exits(0);
}

#[test]
fn a_stepped_system_call_leaves_no_trap_flag_in_r11() {
    let mut debugger = Debugger::open(&build("control/system_calls.c", "gcc -g"));
    for command in ["tbreak *&at_call", "run", "stepi"] {
        debugger.run(command);
    }
    debugger.expect(&[("$rcx == $rip", "1"), ("$r11 & 0x100", "0")]);
}

#[test]
fn every_one_of_many_threads_gets_its_turn_in_steps() {
    let text = "#include <pthread.h>\n#include <unistd.h>\n\
        pthread_barrier_t gate; _Atomic int through; int turns;\n\
        void *work(void *it) { for (int i = 0; i < 2; i++) pthread_barrier_wait(&gate); through++; pause(); }\n\
        int main(void) { pthread_t one; pthread_barrier_init(&gate, 0, 301);\n\
        for (int i = 0; i < 300; i++) pthread_create(&one, 0, work, 0);\n\
        pthread_barrier_wait(&gate);\n\
        pthread_barrier_wait(&gate);\n\
        while (through < 300)\n\
        turns++;\n\
        }\n";
    for step in ["next", "stepi"] {
        let mut debugger = Debugger::open(&build_text("gate.c", text, "gcc -g -pthread"));
        // The first of these steps waits for all threads. The later ones are over at once.
        for command in ["tbreak gate.c:7", "run", "next", "next"] {
            debugger.run(command);
        }
        while debugger.print("through") != "300" {
            debugger.run(step);
        }
    }
}
