//! Conditions and ignore counts that run inside the program. Most tests pass so many hits that
//! traps would take many minutes over them.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::expressions::{INTEGERS, float, integer, variables};
use crate::support::{
    Debugger, Random, Running, batch, build, build_text, have_or_emulate, have_tools, line_of,
};

const HOT: &str = "control/hot.c";
const COMPILED: &str = "tested by compiled code in the program";

fn hot(flags: &str) -> PathBuf {
    build(HOT, &format!("gcc -g -pthread {flags}"))
}

fn breakpoints(debugger: &mut Debugger) -> Vec<Value> {
    debugger.run("info breakpoints")["breakpoints"].as_array().unwrap().clone()
}

#[test]
fn everyday_conditions_stop_at_the_right_turn() {
    let line = format!("break hot.c:{} if i == 9000000", line_of(HOT, "// in loop"));
    for flags in ["-O0", "-O2", "-O0 -no-pie", "-O2 -no-pie", "-O2 -fcf-protection"] {
        #[rustfmt::skip]
        let commands = [
            &line, "run loop 30000000", "print i", "info breakpoints", "delete",
            "break visit if x > 14999999.5 && own == x && node->next->key == 7", "continue", "print x",
            "info breakpoints", "condition 2", "ignore 2 10000000", "continue", "print x",
            "info breakpoints", "delete", "continue",
        ];
        #[rustfmt::skip]
        let expected = [
            "= 9000000", COMPILED, "= 15000000", COMPILED, "= 25000001", "hit 10000002 times",
            "spoiled 0",
        ];
        batch(&hot(flags), &commands).has(&expected);
    }
}

#[test]
fn counts_are_exact_across_threads_forks_and_the_end() {
    let count = |arguments: &str, ignored: u64, hits: &str| {
        let (run, ignore) = (format!("run {arguments}"), format!("ignore 1 {ignored}"));
        batch(&hot("-O2"), &["break visit if x % 2", &ignore, &run, "info breakpoints"])
            .has(&[&format!("hit {hits} times")])
            .lacks("at a trap");
    };
    count("threads 1000000", 99_000_000, "4000000");
    count("threads 1000000", 3_000_000, "3000001");
    count("fork 20000", 99_000_000, "40000");
    let commands = ["set follow-fork-mode parent", "break visit if x < 0", "run fork 1000000"];
    batch(&hot("-O2"), &commands).has(&["spoiled 0"]);
}

#[test]
fn any_site_keeps_the_whole_state_under_a_rain_of_signals() {
    let sites = ["one", "three", "relative", "call"];
    for sites in [&sites[..], &["pop", "branch", "indirect"]] {
        let mut debugger = Debugger::open(&hot("-O2"));
        for (number, site) in (1..).zip(sites) {
            // The division is inexact or invalid, and the program has unmasked the latter.
            debugger.run(&format!("break *at_{site} if 0.0 / ($rbx & 1) != 1 / 3.0 * $rbx"));
            debugger.run(&format!("ignore {number} 99000000"));
        }
        debugger.run("break exit");
        debugger.run("run sites 1000000 > /dev/null");
        assert_eq!(debugger.print("spoiled"), "0");
        for (site, breakpoint) in sites.iter().zip(breakpoints(&mut debugger)) {
            let visits = if ["one", "pop", "three"].contains(site) { 1 } else { 2 };
            assert_eq!(breakpoint["hits"], visits * 1_000_000, "{site}");
            assert_eq!(breakpoint["locations"][0]["test"]["by"], "compiled-code", "{breakpoint}");
        }
    }
}

#[test]
fn a_bad_pointer_or_a_zero_divisor_is_an_error_of_the_condition() {
    for (condition, error) in
        [("node->next->key == 1", "0x0"), ("1 / (x - 2999995) > 1", "by zero")]
    {
        let set = format!("break visit if {condition}");
        batch(&hot("-O0"), &[&set, "run loop 3000000", "print x", "delete", "continue"])
            .has(&[error, "= 2999995", "spoiled 0"])
            .lacks("SIG");
    }
}

#[test]
fn a_bad_pointer_where_the_signal_is_blocked_leaves_the_handler_and_the_mask() {
    #[rustfmt::skip]
    let commands = [
        "handle SIGSEGV nostop", "break visit if node->next->key == 1", "run blocked 3000000",
        "print x", "delete", "continue",
    ];
    batch(&hot("-O0"), &commands).has(&["= 2999995", "handler: load", "spoiled 0"]);
}

#[test]
fn traps_that_are_passed_often_count_exactly_and_spoil_nothing() {
    let (once, twice) = (["one", "pop", "three"], ["relative", "branch", "call", "indirect"]);
    for (site, hits) in
        once.map(|site| (site, 1000)).into_iter().chain(twice.map(|site| (site, 2000)))
    {
        let print = format!("dprintf *&at_{site},\"\"");
        batch(&hot("-O2"), &[&print, "run sites 1000", "info breakpoints"])
            .has(&["spoiled 0", &format!("hit {hits} times")]);
    }
    #[rustfmt::skip]
    let commands = [
        "dprintf *&at_load,\"\"", "run faults 1000", "print $pc == &at_load", "handle SIGFPE nostop",
        "continue", "info breakpoints",
    ];
    batch(&hot("-O2"), &commands).has(&["SIGSEGV", "$1 = 1", "handler: load", "hit 1001 times"]);
    batch(&hot("-O2"), &["dprintf visit,\"\"", "run threads 500", "info breakpoints"])
        .has(&["spoiled 0", "hit 4000 times"]);
}

#[test]
fn a_displaced_instruction_faults_at_its_own_address() {
    #[rustfmt::skip]
    let commands = [
        "break *at_load if $rdi == 1", "break *at_divide if $rdi < 0", "run faults 3000000",
        "print $pc == at_load", "continue", "print $pc == at_divide", "info breakpoints", "continue",
    ];
    let commands = commands.map(|command| command.replace(" at_", " &at_"));
    batch(&hot("-O2"), &commands.each_ref().map(String::as_str))
        .has(&["SIGSEGV", "$1 = 1", "handler: load", "SIGFPE", "$2 = 1", COMPILED, COMPILED])
        .has(&["handler: divide", "spoiled 0"]);
}

#[test]
fn exceptions_pass_through_a_displaced_call() {
    let text = "#include <cstdio>\n#include <vector>\n\
        struct Box { std::vector<int> items{1, 2, 3}; long calls = 0; void poke(long i); };\n\
        void Box::poke(long i) { calls++; if (i % 100000 == 0) throw i; }\n\
        void relay(Box &box, long i) {\n box.poke(i);\n }\n\
        int main() { Box box; int caught = 0;\n\
        for (long i = 0; i < 3000000; i++) try { relay(box, i); } catch (long) { caught++; }\n\
        printf(\"caught %d\\n\", caught); }\n";
    if !have_tools(&["g++"]) {
        return;
    }
    let mut debugger = Debugger::open(&build_text("throw.cpp", text, "g++ -g"));
    debugger.run("tbreak Box::poke");
    debugger.run("run > /dev/null");
    debugger.run("up");
    debugger.run("break *$pc - 5 if box.items[i % box.items.size()] == 4");
    debugger.run("break Box::poke if calls == 2999999 && items[2] == 3");
    debugger.run("continue");
    for breakpoint in breakpoints(&mut debugger) {
        assert_eq!(breakpoint["locations"][0]["test"]["by"], "compiled-code", "{breakpoint}");
    }
    debugger.run("frame 2");
    assert_eq!(debugger.print("caught"), "30");
}

#[test]
fn the_user_sees_only_the_programs_own_code() {
    let mut debugger = Debugger::open(&hot("-O0"));
    debugger.run("tbreak loop");
    debugger.run("run loop 9000000");
    let views = ["disassemble visit", "x/64xb visit", "info proc mappings"];
    let before = views.map(|view| debugger.run(view));
    debugger.run("break visit if x == 5000000");
    debugger.run("ignore 2 1");
    debugger.run(&format!("break hot.c:{} if i == 6000000", line_of(HOT, "// in loop")));
    debugger.run("continue");
    // The first view marks the breakpoint.
    debugger.run("disable 2");
    assert_eq!(views.map(|view| debugger.run(view))[1..], before[1..]);
    debugger.run("enable 2");
    debugger.run("next 4");
    assert_eq!(debugger.print("i"), "6000001");
    let start = debugger.print("(long) $pc");
    for _ in 0..60 {
        debugger.run("stepi");
        assert_eq!(debugger.print(&format!("(unsigned long) $pc - {start} + 999 < 2000")), "1");
    }
}

#[test]
fn info_breakpoints_says_why_a_trap_is_used() {
    #[rustfmt::skip]
    let commands = [
        "break visit if divide(1) == 0", "break loop if turns > 0.5L", "info breakpoints", "delete",
        "break visit if x == 50", "set compiled-conditions off", "run loop 99", "print x",
        "info breakpoints",
    ];
    batch(&hot("-O0"), &commands).has(&[
        "tested at a trap: it calls a function",
        "tested at a trap: it computes in long double",
        "= 50",
        "tested at a trap: compiled-conditions is off",
    ]);
}

/// The code of the program as it is in memory, and the number of its executable mappings.
fn code_of(program: &Running, address: u64) -> ([u8; 64], usize) {
    use std::os::unix::fs::FileExt;
    let (mut code, path) = ([0; 64], |name| format!("/proc/{}/{name}", program.id()));
    std::fs::File::open(path("mem")).unwrap().read_exact_at(&mut code, address).unwrap();
    (code, std::fs::read_to_string(path("maps")).unwrap().matches("r-x").count())
}

#[test]
fn an_attached_program_outlives_lanedb_and_its_stubs() {
    for is_killed in [false, true] {
        let mut program = Running::until_ready(&hot("-O0"), &["spin", "0"]);
        let mut debugger = Debugger::attach(&program);
        let address = debugger.print("(long) visit").parse().unwrap();
        let (code, mappings) = code_of(&program, address);
        debugger.run("break visit if x == limit");
        debugger.0.write_line("continue");
        // The stub is there once the number of mappings has grown.
        while code_of(&program, address).1 == mappings || code_of(&program, address).0 == code {
            program.write_line("");
            assert_eq!(program.read_line(), "spun");
        }
        if is_killed {
            debugger.0.signal(Signal::SIGKILL);
            while code_of(&program, address).0 != code {
                std::thread::yield_now();
            }
        } else {
            debugger.0.signal(Signal::SIGINT);
            debugger.reply();
            debugger.run("detach");
            assert_eq!(code_of(&program, address), (code, mappings));
        }
        program.write_line("t\nq");
        assert_eq!([program.read_line(), program.read_line()], ["spun", "spoiled 0"]);
    }
}

/// Checks the stub's value of each expression against the evaluator's. `variables` defines what
/// they use, and `prepare` is a statement that runs before each hit.
fn agree(variables: &str, prepare: &str, flags: &str, expressions: &[String]) {
    let text = format!(
        "{variables}\nvolatile int turn;\nint main(void) {{\nfor (;;) for (turn = 0; turn < 4; turn++) {{\n\
         {prepare}; asm volatile(\"pause: nop; .fill 8, 1, 0x90; same: .nops 8; other: .nops 8\");\n}}}}\n"
    );
    let mut debugger = Debugger::open(&build_text("agree.c", &text, &format!("gcc -g -w {flags}")));
    for command in ["break *same", "break *other", "break *pause if turn == 0", "run"] {
        debugger.run(command);
    }
    let mut hits = [0, 0];
    for expression in expressions {
        debugger.run(&format!("set $value = {expression}"));
        for (number, test) in [(1, "=="), (2, "!=")] {
            let condition = format!("({expression}) {test} $value");
            hits[number - 1] += 4 * u64::from(debugger.print(&format!("any({condition})")) == "1");
            debugger.run(&format!("condition {number} {condition}"));
            // An ignored hit is one that the evaluator never checks.
            debugger.run(&format!("ignore {number} 9"));
        }
        debugger.run("continue");
        for (breakpoint, hits) in breakpoints(&mut debugger).iter().zip(hits) {
            assert_eq!(breakpoint["locations"][0]["test"]["by"], "compiled-code", "{breakpoint}");
            assert_eq!(breakpoint["hits"], hits, "{breakpoint} at {}", debugger.print("$value"));
        }
    }
}

#[test]
fn scalar_stubs_agree_with_the_evaluator() {
    let mut random = Random(29);
    let in_doubles = |text: String| text.replace("long double", "double").replace("0.3L", "0.3");
    let variables = in_doubles(variables(&mut random));
    let expression = |index: u32| match index % 5 {
        0 => float(&mut random, 2),
        1 => format!("({}) {}", random.pick(&INTEGERS), float(&mut random, 1)),
        _ => integer(&mut random, 1 + index % 3),
    };
    agree(&variables, "", "", &(0..400).map(expression).map(in_doubles).collect::<Vec<_>>());
}

/// A vector with lanes of type `lane`, made from `sources`.
fn vector(random: &mut Random, sources: &[&str], lane: &str, depth: u32) -> String {
    if depth == 0 {
        return format!("{}.{lane}", random.pick(sources));
    }
    let a = vector(random, sources, lane, depth - 1);
    match random.below(4) {
        0 => format!("(-{a})"),
        1 => format!("({a} {} {})", random.pick(&["+", "*", "/"]), random.pick(&["3", "turns"])),
        _ => {
            format!("({a} {} {})", random.pick(&["+", "-", "*"]), vector(random, sources, lane, 0))
        }
    }
}

fn lanewise(random: &mut Random, sources: &[&str]) -> String {
    let lane =
        random.pick(&["i8", "u8", "i16", "u32", "i32", "i64", "u64", "f32", "f64", "f16", "bf16"]);
    let (is_float, depth) = (lane.contains('f'), u32::from(!lane.contains("f16")));
    let mask = |random: &mut Random| {
        let a = vector(random, sources, lane, depth);
        let test = random.pick(&["<", "<=", ">", ">=", "==", "!="]);
        match random.below(5) {
            0 if is_float => format!("{}({a})", random.pick(&["isnan", "isinf"])),
            1 => format!("({a} {test} {})", random.pick(&["0", "-1", "100", "0.5"])),
            2 => format!("(!{a})"),
            _ => format!("({a} {test} {})", vector(random, sources, lane, 0)),
        }
    };
    let logical = |random: &mut Random| {
        let (lanes, scalar) = (mask(random), random.pick(&["turns", "!turns"]));
        let operator = random.pick(&["&&", "||"]);
        match random.below(3) {
            0 => format!("{lanes} {operator} {scalar}"),
            1 => format!("{scalar} {operator} {lanes}"),
            _ => format!("{lanes} {operator} {}", vector(random, sources, lane, 0)),
        }
    };
    match random.below(9) {
        7 | 8 => format!("all({})", logical(random)),
        0 => format!("{}({})", random.pick(&["any", "all"]), mask(random)),
        1 => format!("{} {} {}", mask(random), random.pick(&["&&", "||", "^"]), mask(random)),
        2 => format!("(~{})[turns]", mask(random)),
        3 => format!("{}[turns]", vector(random, sources, lane, 0)),
        4 => vector(random, sources, lane, depth),
        _ => mask(random),
    }
}

fn lanes_agree(seed: u64, sources: &[&str], prepare: &str, flags: &str) {
    let mut random = Random(seed);
    let special = [0, u64::MAX, 0x7ff0 << 48, 0x7f80_0000_fc00_7c00, 0x8000_0000_0001_8000];
    let mut word = |_| if random.below(2) == 0 { random.pick(&special) } else { random.bits() };
    let mut words = || (0..8).map(|at| format!("{:#x}", word(at))).collect::<Vec<_>>().join(", ");
    let variables = format!(
        "typedef long wide __attribute__((vector_size(64)));\nint turns = 1;\nwide a = {{{}}}, b = {{{}}};",
        words(),
        words()
    );
    let expressions: Vec<_> = (0..120).map(|_| lanewise(&mut random, sources)).collect();
    agree(&variables, prepare, flags, &expressions);
}

#[test]
fn lanewise_stubs_agree_with_the_evaluator() {
    lanes_agree(3, &["a", "b"], "", "");
    lanes_agree(
        4,
        &["$xmm0", "$xmm9"],
        r#"asm("movups a(%rip), %xmm0; movups b(%rip), %xmm9")"#,
        "",
    );
}

#[test]
fn stubs_read_wide_registers_and_masks() {
    if have_or_emulate(&["avx512f", "avx512bw"]) {
        let load = r#"asm("vmovups a(%rip), %zmm1; vmovups b(%rip), %zmm29")"#;
        lanes_agree(5, &["$zmm1", "$zmm29"], load, "-mavx512f");
        let expressions = ["$k3", "~$k3 & $k3 >> 1", "$k3[62]"].map(String::from);
        agree("long m = 0x4123456789abcdef;", r#"asm("kmovq m(%rip), %k3")"#, "", &expressions);
    }
}

#[test]
fn hundreds_of_conditions_run_in_the_program_while_it_maps_memory() {
    const COUNT: usize = 200;
    let each = |line: &dyn Fn(usize) -> String| (0..COUNT).map(line).collect::<String>();
    // Some stubs are placed with the map as last read, and some after it has changed.
    let call =
        |n| format!("f{n}(i); if (!i && {n} % 50 == 0) *(volatile char *) malloc(1 << 24) = 1;\n");
    let text = "#include <stdlib.h>\nvolatile long sink;\n".to_owned()
        + &each(&|n| {
            format!("__attribute__((noinline)) void f{n}(long i) {{ sink += i + {n}; }}\n")
        })
        + "int main(void) { for (long i = 0; i < 50000; i++) {\n"
        + &each(&call)
        + "} return sink != 200L * 49999 * 25000 + 50000L * 199 * 100; }\n";
    let set =
        each(&|n| format!("dprintf f{n},\"<{n} %ld>\",i\ncondition $bpnum i == {}\n", 7 * n + 9));
    let commands: Vec<_> = set.lines().chain(["run"]).collect();
    let expected = each(&|n| format!("<{n} {}>", 7 * n + 9));
    batch(&build_text("hundreds.c", &text, "gcc -O1 -g"), &commands)
        .has(&[&expected, "exited normally"]);
}
