//! Breakpoints, watchpoints and catchpoints on real programs.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{
    BuildFolder, Debugger, batch, build, build_text, have_or_emulate, have_tools, line_of, source,
};

fn events() -> PathBuf {
    build("control/events.c", "gcc -g -pthread")
}

fn counter() -> PathBuf {
    build("loop.c", "gcc -g")
}

#[test]
fn functions_are_found_by_their_source_names() {
    if !have_tools(&["gfortran"]) {
        return;
    }
    for (name, compiler, function, hits) in [
        ("walk.c", "gcc -g -O2", "square", "2 times"),
        ("walk.cpp", "g++ -g", "twice", "2 times"),
        ("walk.cpp", "g++ -g", "twice<double>", "1 time"),
        ("walk.cpp", "g++ -g -O2", "Guard::~Guard", "4 times"),
        ("walk.cpp", "g++ -g", "Square::area() const", "1 time"),
        ("walk.rs", "rustc -g", "Square::area", "1 time"),
        ("walk.rs", "rustc -g", "walk::fib", "5 times"),
        ("walk.f90", "gfortran -g", "work::fact", "3 times"),
    ] {
        let program = build(&format!("control/{name}"), compiler);
        batch(&program, &[&format!("break {function}"), "ignore 1 99", "run", "info breakpoints"])
            .has(&["exited normally", &format!("already hit {hits}")]);
    }
}

#[test]
fn a_line_that_holds_only_an_intrinsic_stops() {
    let line = line_of("control/walk.c", "only an intrinsic");
    for compiler in ["gcc -g -O2", "clang -g -O2"].into_iter().filter(|_| have_tools(&["clang"])) {
        batch(&build("control/walk.c", compiler), &[&format!("break walk.c:{line}"), "run"])
            .has(&["Breakpoint 1, vectors", &format!("walk.c:{line}")]);
    }
}

#[test]
fn one_location_can_be_disabled() {
    let program = build("control/walk.cpp", "g++ -g");
    batch(&program, &["break twice", "disable 1.1", "enable 1.3", "run", "continue", "info break"])
        .has(&["no location 3", "Breakpoint 1, twice<double>", "exited normally", "1.1 ", " n "]);
}

#[test]
fn a_pending_breakpoint_follows_its_library_in_and_out() {
    let run = format!("run plugin {}", build("control/plugin.c", "gcc -g -shared -fPIC").display());
    batch(&events(), &["break plugged", "ignore 1 9", &run, "info breakpoints"]).has(&[
        "pending",
        "exited normally",
        "already hit 3 times",
    ]);
}

#[test]
fn a_function_of_a_linked_library_is_no_cause_for_a_warning() {
    batch(&counter(), &["set breakpoint pending off", "break atol", "run 1 1"])
        .has(&["Breakpoint 1, ", "atol"])
        .lacks("warning");
}

#[test]
fn conditions_counts_and_commands_decide_the_stops() {
    let mut debugger = Debugger::open(&counter());
    let mut argument_after = |commands: &[&str]| {
        commands.iter().for_each(|command| drop(debugger.run(command)));
        debugger.print("$rdi")
    };
    assert_eq!(argument_after(&["break *hit if $rdi % 5 == 4", "run 99 0"]), "4");
    assert_eq!(argument_after(&["ignore 1 2", "continue"]), "19");
    assert_eq!(argument_after(&["continue 2"]), "29");
    assert_eq!(argument_after(&["disable", "tbreak *hit", "continue"]), "30");
    assert_eq!(argument_after(&["enable once 1", "continue"]), "34");
    assert_eq!(debugger.run("continue")["exit"]["code"], 0);

    let script = tempfile::NamedTempFile::new().unwrap();
    let lines = "break *hit\ncommands\nsilent\nprintf \"<%d>\", $rdi\ncontinue\nend\n\
                 dprintf *oneline,\"[%d]\", $rdi\nrun 3 7\n";
    std::fs::write(&script, lines).unwrap();
    batch(&counter(), &[&format!("source {}", script.path().display())]).has(&["<0><1><2>[7]"]);
}

#[test]
fn a_trap_is_refused_where_it_would_do_harm() {
    batch(&counter(), &["break *hit+2", "break *&sink"])
        .has(&["inside the instruction", "there is no code there"])
        .exits(1);
}

#[test]
fn breakpoints_survive_a_rebuild() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("loop");
    let compile = |level| {
        let mut gcc = Command::new("gcc");
        gcc.args(["-g", "-fno-inline", level, "-o"]).arg(&program).arg(source("loop.c"));
        assert!(gcc.status().unwrap().success());
    };
    compile("-O0");
    let mut debugger = Debugger::open(&program);
    debugger.run("break oneline");
    let before = debugger.run("run 1 1");
    compile("-O1");
    let after = debugger.run("run");
    assert_eq!(after["frame"]["function"], "oneline");
    assert_ne!(after["frame"]["address"], before["frame"]["address"]);
    assert_eq!(debugger.run("continue")["exit"]["code"], 0);
}

#[test]
fn exceptions_and_panics_are_caught() {
    batch(
        &build("control/walk.cpp", "g++ -g"),
        &["catch throw", "catch catch", "r", "bt", "c", "bt"],
    )
    .has(&["(exception thrown), ", "in thrower", "(exception caught), ", "in main"]);
    for compiler in ["rustc -g", "rustc -O -C panic=abort"] {
        batch(&build("control/walk.rs", compiler), &["catch panic", "run", "bt"])
            .has(&["Catchpoint 1 (panic), ", "walk::fail"]);
    }
}

#[test]
fn a_pattern_picks_the_exceptions_and_the_libraries() {
    let thrower = build("control/walk.cpp", "g++ -g");
    batch(&thrower, &["catch throw ^int$", "run"]).has(&["(exception thrown), "]);
    batch(&thrower, &["catch throw range", "run"]).has(&["exited"]).lacks("(exception thrown), ");
    let run = format!("run plugin {}", build("control/plugin.c", "gcc -g -shared -fPIC").display());
    #[rustfmt::skip]
    let commands = [
        "catch load plugin", "catch unload", &run, "print plugged", "continue", "ignore 1 9",
        "ignore 2 9", "continue", "info breakpoints",
    ];
    batch(&events(), &commands).has(&[
        "Catchpoint 1 (loaded /",
        "<plugged>",
        "Catchpoint 2 (unloaded /",
        "exited normally",
        "hit 3 times",
        "hit 3 times",
    ]);
}

#[test]
fn a_caught_signal_is_delivered_as_handle_says() {
    let caught = ["handle SIG35 nostop noprint", "catch signal SIG35", "run signals", "continue"];
    batch(&events(), &caught).has(&["Catchpoint 1 (signal SIG35)", "got 35 with 42"]);
    batch(&events(), &["handle SIG35 nopass", "catch signal", "run signals", "continue"])
        .has(&["Catchpoint 1 (signal SIG35)", "exited normally"])
        .lacks("got 35");
}

#[test]
fn system_calls_forks_and_execs_are_caught() {
    batch(&events(), &["handle SIG35 nostop", "catch syscall write", "run signals", "c", "c"])
        .has(&["call to syscall write", "got 35", "returned from syscall write", "exited"]);
    batch(&events(), &["catch fork", "catch exec", "run family", "continue", "continue"]).has(&[
        "forked process",
        "exec'd",
        "exited normally",
    ]);
}

#[test]
fn watchpoints_see_every_thread_and_child() {
    let stops = |watch: &str, mode: &str| {
        let watch = format!("{watch} *(long *)&shared");
        batch(&events(), &[&watch, &format!("run {mode}"), "continue", "continue", "continue"])
    };
    stops("watch", "threads").has(&["New value = 7", "writer", "New value = 8", "exited"]);
    stops("rwatch", "threads").has(&["Value = 7", "threads", "exited"]).lacks("writer");
    stops("awatch", "threads").has(&["New value = 7", "Value = 7", "New value = 8", "exited"]);
    stops("watch", "family").has(&["New value = 3", "Old value = 0\nNew value = 4", "exited"]);
}

#[test]
fn a_watchpoint_fires_on_an_instruction_that_has_a_breakpoint() {
    let text = r#"long cell; int main(void) { asm("store: movq $3, cell(%rip)"); }"#;
    batch(&build_text("store.c", text, "gcc -g"), &["b *store", "r", "watch *(long *)&cell", "c"])
        .has(&["New value = 3"]);
}

#[test]
fn a_watchpoint_names_the_lane() {
    if !have_or_emulate(&["avx512f"]) {
        return;
    }
    let program = build("control/lanes.c", "gcc -g -O1 -mavx512f");
    batch(&program, &["awatch ((int *)&table)[15]", "run", "continue"]).has(&[
        "lane 5 of vpgatherdd",
        "New value = 10",
        "lane 5 of vpscatterdd",
    ]);
}

#[test]
fn a_line_is_hit_though_its_first_code_is_on_another_path() {
    let copies = "int pick(int n) {\n  if (n) goto second;\n#line 20\n  return 1;\nsecond:\n#line 20\n  return 2;\n}\n\
        int main(void) { return pick(1) + pick(0) + pick(1); }\n";
    let commands = ["break paths.c:20", "ignore 1 9", "run", "info breakpoints"];
    batch(&crate::support::build_text("paths.c", copies, "gcc -g"), &commands)
        .has(&["hit 3 times"]);
    if crate::support::have_tools(&["rustc"]) {
        // The drops of line 3 come first, in landing pads.
        let drops = "fn main() { let a = vec![1]; let b = vec![2]; let c = Box::new(3);\n\n\
            std::hint::black_box((&a, &b, &c)); }\n";
        let program = crate::support::build_text("drops.rs", drops, "rustc -g");
        batch(&program, &["break drops.rs:3", "run", "print c", "continue"])
            .has(&["Box(3)", "exited normally"]);
    }
}

#[test]
fn a_line_of_an_unrolled_loop_stops_in_its_remainder_too() {
    let text = "volatile int sink;
        __attribute__((noinline)) void count(int n) {
            #pragma unroll 4
            for (int i = 0; i < n; i++)
                sink += i;
        }
        int main(int n, char **words) { count(n); }";
    if have_tools(&["clang-19"]) {
        batch(&build_text("remainder.c", text, "clang-19 -O2 -g"), &["break 5", "run"])
            .has(&["Breakpoint 1, count", "at remainder.c:5"]);
    }
}

#[test]
fn a_folder_may_be_named_with_a_keyword() {
    let folder = BuildFolder::new(
        "mkdir 'what if study'; echo 'int main(int n) {}' > 'what if study/p.c'
        gcc -w -g \"$PWD/what if study/p.c\" -o program",
    );
    let stop = format!("break {}:1 if n == 1", folder.path("what if study/p.c").display());
    folder.batch(&[&stop, "run"]).has(&["Breakpoint 1, main"]);
}

#[test]
fn a_function_of_the_program_hides_only_the_c_librarys_private_ones() {
    let text = "static void _int_malloc(void) {}
        static void getppid(void) {}
        int main(void) { _int_malloc(); getppid(); }";
    let program = build_text("private.c", text, "gcc -w -g");
    batch(&program, &["start", "break _int_malloc"]).has(&["private.c, line 1"]).lacks("locations");
    batch(&program, &["start", "break getppid"]).has(&["(2 locations)"]);
}
