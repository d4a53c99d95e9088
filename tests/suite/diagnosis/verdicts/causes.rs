//! Hints that name a fault's cause, and objects that are not mistaken. Each program's source says
//! what is right.

use crate::support::{BuildFolder, Debugger, batch, build, have_cpu, have_tools, source};

const COMPILERS: [&str; 2] = ["gcc", "clang"];

/// A case of hints.c, and part of its only hint.
const HINTS: &[(&str, &str)] = &[
    ("product", "overflowed"),
    ("plain", "overflowed"),
    ("negative", "`origin`"),
    ("blend", "vblendvps"),
    ("mask", "vandps discards the result of lane 2"),
    ("wanted", "`origin`"),
    ("filler", "the result of lanes 2, 3 is never used"),
    ("count", "run off the end of the heap. `left` is -"),
    ("permute", "A mask does not protect vpermd"),
    ("tail", "whose mask is made from the number of elements that are left"),
    ("type", "aligned_alloc(64, "),
    ("stack", "lost in enter, which calls relay"),
    ("pointer", "floating-point result"),
    ("header", "heap block of 4008 bytes"),
    ("twice", "`catch overrun`"),
];

fn programs(name: &str) -> Vec<std::path::PathBuf> {
    let usable = COMPILERS.iter().filter(|it| have_cpu(&["avx2"]) && have_tools(&[it]));
    usable.map(|it| build(name, &format!("{it} -O2 -g -w -mavx2 -lm"))).collect()
}

#[test]
fn each_cause_gets_its_hint_and_no_other() {
    for program in programs("causes/hints.c") {
        let mut debugger = Debugger::open(&program);
        for (case, words) in HINTS {
            let hints = debugger.run(&format!("run {case}"))["why"]["hints"].take();
            assert!(hints[0].as_str().is_some_and(|it| it.contains(words)), "{case}: {hints}");
            assert!(hints[1].is_null(), "{case}: {hints}");
        }
    }
}

#[test]
fn a_product_is_worked_out_from_its_factors() {
    if have_cpu(&["avx2"]) {
        let program = build("causes/hints.c", "gcc -g -w -mavx2 -lm");
        batch(&program, &["run product"]).has(&["is 6960000000", "64 bits"]).lacks("unsigned");
        batch(&program, &["run bad-factor"]).has(&["check its factors"]).lacks("64 bits");
    }
}

#[test]
fn the_advised_catchpoint_finds_the_store_that_damaged_the_heap() {
    for program in programs("causes/hints.c") {
        let hint = Debugger::open(&program).run("run header")["why"]["hints"][0].take();
        let advice = hint.as_str().unwrap().split('`').nth(1).unwrap();
        batch(&program, &[advice, "run header"]).has(&["(overrun), ", "fill (", "writes to[1002]"]);
    }
}

#[test]
fn an_array_in_a_struct_is_the_object_only_if_it_is_indexed() {
    for program in programs("causes/objects.c") {
        for (case, element) in [("first", "p[50000000].mass"), ("later", "b[50000000].speed[0]")] {
            batch(&program, &[&format!("run {case}")])
                .has(&[element, "heap block of 16008 bytes"])
                .lacks("does not fault");
        }
        batch(&program, &["run alone"]).has(&["p->colours[17] lies 4 bytes past"]);
        batch(&program, &["run new-header"]).has(&["heap block of 1052640 bytes"]);
    }
}

#[test]
fn why_says_if_a_plain_access_leaves_its_object() {
    for program in programs("causes/objects.c") {
        let why = |case: &str, function: &str| {
            batch(&program, &[&format!("break *{function}"), &format!("run {case}"), "why"])
        };
        why("across", "put").has(&["lanes 4-7 would overrun its heap block"]);
        why("global", "put").has(&["lanes 4-7 would overrun the global weights"]);
        why("beyond", "poke").has(&["p[4100] lies 392 bytes past the end"]);
        why("inside", "put").has(&["is accessible"]).lacks("overrun");
        why("member", "mass").has(&["is accessible"]).lacks("overrun");
    }
}

#[test]
fn code_for_another_cpu_is_traced_to_its_unit() {
    if !have_tools(&["g++"]) {
        return;
    }
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    if cpus.contains(" fma4") {
        return crate::support::report_skip("this CPU has FMA4");
    }
    let folder = |options: &str| {
        let sources = source("causes");
        BuildFolder::new(&format!(
            "g++ -O2 -g -mfma4 {options} -c {0}/wide.cc\n\
             g++ -O2 -g {options} wide.o {0}/narrow.cc -o program",
            sources.display()
        ))
    };
    let plain = folder("");
    plain.batch(&["run"]).has(&["the copy of fused from wide.cc, which was built with -mfma4"]);
    plain.batch(&["run direct"]).has(&["narrow.cc calls wide in wide.cc"]).lacks("initialiser");
    folder("-DINITIALISER -s").batch(&["run"]).has(&["static initialiser"]).lacks("-march");
}
