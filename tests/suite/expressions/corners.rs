//! Rare corners of the languages, where a near miss would be a wrong value.

use crate::support::{
    BuildFolder, Debugger, Transcript, batch, build, build_text, have_cpu, have_tools, line_of,
};

fn stopped(file: &str, compiler: &str, marker: &str) -> Debugger {
    let name = format!("values/{file}");
    let mut debugger = Debugger::open(&build(&name, compiler));
    debugger.run(&format!("break {file}:{}", line_of(&name, marker)));
    debugger.run("run > /dev/null");
    debugger
}

fn in_c() -> Debugger {
    stopped("corners.c", "gcc -g", "in inner")
}

fn in_main(commands: &[&str]) -> Transcript {
    batch(&build("values/corners.c", "gcc -g"), &[&["break main", "run"], commands].concat())
}

#[test]
fn big_endian_members_are_read_and_written_in_their_order() {
    in_c().expect(&[
        ("header.length + 1", "259"),
        ("header.ports", "{80, -2}"),
        ("(long) header.ports[1]", "-2"),
        ("header.rate", "1.5"),
        ("header.point", "1 + 2i"),
        ("header.flags", "!big-endian"),
    ]);
    in_main(&[
        "set var header.length += 1",
        "set var header.ports[1] = 443",
        "print header.rate = 0.25",
        "continue",
    ])
    .has(&["header: 259 443 0.25"]);
}

#[test]
fn a_nested_function_sees_the_call_that_made_it() {
    in_c().expect(&[("seen", "10"), ("depth", "10")]);
}

#[test]
fn casts_and_formats_keep_the_bits() {
    in_c().expect(&[
        ("(char4) word", "{1, 2, 3, 4}"),
        ("/x (long) pair", "0x200000001"),
        ("/f 0x3fc00000", "1.5"),
        ("/d one", "1065353216"),
        ("both", "(READ | WRITE)"),
        ("broken", r#""a\x{d800}b""#),
    ]);
}

#[test]
fn types_keep_their_qualifiers() {
    in_main(&["whatis (const char *volatile) 0", "ptype fixed", "ptype shared"])
        .has(&["type = const char * volatile\n", "type = char * const [2]", " char [2]"])
        .lacks("volatile const volatile");
}

#[test]
fn memory_is_examined_backwards_and_in_the_given_size() {
    in_main(&["x/2ha halves", "x/-dh &halves[3]", "x/-dh", "x"]).has(&[
        "0x1\t0x2",
        "<halves+4>:\t3",
        "<halves+2>:\t2",
        "<halves>:\t1",
    ]);
}

#[test]
fn a_float_is_no_breakpoint_number() {
    in_main(&["set $half = 1.5", "delete $half"]).has(&["is not a number or a range"]);
}

#[test]
fn other_modules_keep_their_own_variables_and_types() {
    let folder = BuildFolder::new(
        r#"
        echo '__attribute__((visibility("hidden"))) int version = 2;
              struct handle { int slot; } one = {7};
              struct handle *open_handle(void) { return version ? &one : 0; }' > library.c
        echo 'float times(float a, float b) { return a * b; }' > bare.c
        echo 'int version = 1; const struct handle *open_handle(void), *handle;
              int main(void) { handle = open_handle(); }' > main.c
        gcc -g -shared -fPIC library.c -o library.so
        gcc -c bare.c
        gcc -g main.c bare.o "$PWD/library.so" -o program
        "#,
    );
    let commands = [
        "break main",
        "run",
        "print 'library.c'::version",
        "print (float) times(2.0f, 3.0f)",
        "ptype handle",
        "whatis times",
    ];
    batch(&folder.path("program"), &commands).has(&[
        "$1 = 2",
        "$2 = 6",
        "const struct handle {\n    int slot;",
        "without debug information",
    ]);
}

#[test]
fn a_librarys_variable_in_a_namespace_has_its_type_in_the_program() {
    if !have_tools(&["g++"]) {
        return;
    }
    let folder = BuildFolder::new(
        r#"
        echo 'namespace tuning { short width = 8; }' > library.cc
        echo 'namespace tuning { extern short width; } int bump() { return ++tuning::width; }' > bare.cc
        echo 'int bump(); int main() { return bump(); }' > main.cc
        g++ -g -shared -fPIC library.cc -o library.so
        g++ -c bare.cc
        g++ -g main.cc bare.o "$PWD/library.so" -o program
        "#,
    );
    let commands = ["break main", "run", "print (int) bump()", "print tuning::width"];
    batch(&folder.path("program"), &commands).has(&["$2 = 9"]);
}

#[test]
fn an_array_of_a_class_that_another_unit_defines_has_its_stride() {
    if !have_tools(&["g++"]) {
        return;
    }
    let folder = BuildFolder::new(
        r#"
        echo 'struct Cell { virtual ~Cell(); long id = 0; };' > cell.h
        echo 'Cell::~Cell() {}' > cell.cc
        echo 'Cell grid[2][3]; struct { Cell pair[2]; } box;
              int main() { grid[1][2].id = 12; box.pair[1].id = 1; __builtin_trap(); }' > main.cc
        g++ -g -include cell.h main.cc cell.cc -o program
        g++ -c -include cell.h cell.cc
        g++ -g -include cell.h main.cc cell.o -o undefined
        "#,
    );
    let mut debugger = Debugger::open(&folder.path("program"));
    debugger.run("run");
    debugger.expect(&[
        ("grid[1][2].id", "12"),
        ("box.pair[1].id", "1"),
        ("sizeof grid", "96"),
        ("&grid[1][0] - &grid[0][0]", "3"),
    ]);
    debugger.run("break *$pc if grid[1][2].id == 12");
    assert_eq!(debugger.run("run")["reason"], "hit");
    Debugger::open(&folder.path("undefined"))
        .expect(&[("&grid[1]", "!is not known"), ("sizeof grid", "!is not known")]);
}

#[test]
fn the_unrelocated_types_of_an_object_file_are_not_shown() {
    let object = build_text("point.c", "struct point { long across, down; } p;", "gcc -g -c");
    batch(&object, &["ptype p"]).lacks("struct");
}

#[test]
fn a_bare_name_in_a_method_calls_the_objects_own() {
    stopped("corners.cc", "g++ -g", "in a method").expect(&[
        ("count()", "3"),
        ("::count()", "-1"),
        ("kind()", "2"),
        ("Shelf::kind()", "1"),
        ("most()", "9"),
        ("all(1)", "13"),
    ]);
}

#[test]
fn cpp_tells_repeated_bases_and_volatile_methods_apart() {
    let mut debugger = stopped("corners.cc", "g++ -g", "ready");
    debugger.expect(&[
        ("(Root) both", "!ambiguous"),
        ("(Root *) &both", "!ambiguous"),
        ("both.Root::id", "!ambiguous"),
        ("((Root) (Right) both).id", "2"),
        ("sizeof(Root &)", "4"),
        ("sizeof(u8)", "3"),
        ("sides(shapes::square)", "4"),
    ]);
    debugger.run("break Both::which() volatile");
    debugger.run("continue");
    assert!(debugger.run("ptype Both").to_string().contains("int which(void) const volatile;"));
    debugger.expect(&[("sizeof(Both)", "8")]);
    debugger.run("finish");
    debugger.expect(&[("$", "1")]);
}

#[test]
fn fortran_strings_start_at_one_and_have_addresses() {
    if !have_tools(&["gfortran"]) {
        return;
    }
    let mut debugger = stopped("corners.f90", "gfortran -g", "ready");
    debugger.expect(&[("'lanes'(2:4) == word(2:4)", ".TRUE."), (".true. .xor. .true.", ".FALSE.")]);
    let address = debugger.print("/x &word");
    assert_eq!(debugger.print(&format!("*(char *) {address}")), "108 'l'");
}

#[test]
fn rust_calls_a_field_only_in_brackets() {
    stopped("corners.rs", "rustc -g", "ready")
        .expect(&[("task.run()", "2"), ("(task.run)()", "1")]);
}

#[test]
fn negative_discriminants_choose_their_variants() {
    if have_tools(&["rustc"]) {
        let all = "[Status::Failed(1), Status::Done(2), Status::Far(3)]";
        stopped("enums.rs", "rustc -g", "ready").expect(&[("states", all)]);
    }
}

#[test]
fn an_enum_is_returned_rightly_or_not_at_all() {
    if !have_tools(&["rustc"]) {
        return;
    }
    let program = build("values/enums.rs", "rustc -g");
    let output = Transcript::of(std::process::Command::new(&program)).text;
    for (function, value) in output.lines().filter_map(|line| line.split_once(" => ")) {
        let finished = batch(&program, &[&format!("break enums::{function}"), "run", "finish"]);
        match function {
            "mixed_sides" | "uneven_sides" => finished.has(&["is not known"]),
            _ => finished.has(&[&format!("$1 = {value}\n")]),
        };
    }
}

#[test]
fn a_string_literal_does_not_overwrite_pointers() {
    if have_tools(&["rustc"]) {
        let ready = format!("break enums.rs:{}", line_of("values/enums.rs", "ready"));
        let commands =
            [&ready, "run", "set var name = \"q\"", "set var owned = \"zz\"", "continue"];
        batch(&build("values/enums.rs", "rustc -g"), &commands).has(&["cannot become", "q hello"]);
    }
}

#[test]
fn a_function_that_takes_a_value_for_its_reference_is_not_called() {
    if have_tools(&["rustc"]) {
        let call = "enums::promoted(&enums::SIX, 3)";
        stopped("enums.rs", "rustc -g", "ready").expect(&[(call, "63")]);
        stopped("enums.rs", "rustc -g -O", "ready").expect(&[(call, "!the optimiser has changed")]);
    }
}

#[test]
fn an_enumerator_is_one_thing_in_c_and_cpp() {
    if have_tools(&["g++"]) {
        BuildFolder::new(
            "echo 'enum colour { RED, GREEN };' > colour.h
            echo 'enum colour in_c;' > a.c; echo 'colour in_cpp;' > b.cpp
            echo 'int main(void) {}' > main.c
            gcc -g -c -include colour.h a.c b.cpp && gcc -g main.c a.o b.o -o program",
        )
        .batch(&["start", "print (int) GREEN"])
        .has(&["$1 = 1"]);
    }
}

#[test]
fn a_struct_that_memcpy_returns_is_found() {
    let text = "#include <string.h>
        struct big { char name[512]; int count; } all = {{1}, 7};
        __attribute__((noipa)) struct big get(void) { return all; }
        int main(void) { return get().count; }";
    let program = build_text("copied.c", text, "gcc -O2 -g -mstringop-strategy=libcall");
    batch(&program, &["start", "print get().count"]).has(&["$1 = 7"]);
}

#[test]
fn a_fortran_array_without_lanes_does_not_become_its_address() {
    let text = "complex :: z(2) = [(3, 4), (6, 8)], w(2)
        character(4) :: s(2) = ['abcd', 'efgh']
        w = z
        print *, w, s
        end\n";
    if have_tools(&["gfortran"]) {
        let mut debugger = Debugger::open(&build_text("whole.f90", text, "gfortran -g"));
        debugger.run("break 4");
        debugger.run("run > /dev/null");
        let refused = ["all(z == w)", "z * 2", "abs(z)", "s + 1"];
        debugger.expect(&refused.map(|it| (it, "!not a number")));
        debugger.expect(&[("s(:)(2:3)", "!only one element"), ("s(2)(2:3)", "'fg'")]);
        debugger.expect(&[("abs(z(2))", "10"), ("size(z)", "2"), ("s(1) == 'abcd'", ".TRUE.")]);
    }
}

#[test]
fn whole_arrays_compute_as_their_elements_do() {
    let text = "typedef int v4 __attribute__((vector_size(16)));
        v4 a = {1, 2, 3, 4}, b = {10, 20, 30, 40}, upper = {0, 0, -1, -1};
        int x[3] = {1, 2, 3}, y[3] = {1, 2, 3}, *pointers[2] = {x};
        unsigned char bytes[2] = {200};
        _Bool flags[3] = {1, 0, 1};
        struct { int n; } records[2];
        int main(void) {}";
    let mut debugger = Debugger::open(&build_text("whole.c", text, "gcc -g"));
    debugger.run("start");
    let true_ones = [
        "all(abs(x - y) < 1e-6)",
        "any(bytes + 100 > 255)",
        "any(flags == 0)",
        "all((x > 1 ? x : y + 1) > 1)",
        "any(pointers == 0)",
        "all(a > 9 || b[0] == 10)",
    ];
    debugger.expect(&true_ones.map(|it| (it, "1")));
    let false_ones =
        ["any(abs(x) > 100)", "all(pointers)", "all(a > 2 && b[0] == 10)", "all(b[0] && a > 2)"];
    debugger.expect(&false_ones.map(|it| (it, "0")));
    debugger.expect(&[("upper ? a : b", "{10, 20, 3, 4}"), ("upper && a", "0xc (lanes 2, 3)")]);
    debugger.expect(&[("all(records == records)", "!not a number")]);
}

#[test]
fn fortran_arrays_take_the_wider_kind_and_a_host_shares_its_common() {
    let text = "integer(2) :: small(2) = [30000, 1]
        logical :: some(2) = [.true., .false.], yes = .true.
        integer :: shared
        common /block/ shared
        shared = 5
        call inner()
        contains
        subroutine inner()
        print *, small, some, yes, shared
        end subroutine
        end\n";
    if have_tools(&["gfortran"]) {
        let mut debugger = Debugger::open(&build_text("kinds.f90", text, "gfortran -g"));
        debugger.run("break 9");
        debugger.run("run > /dev/null");
        debugger.expect(&[("sum(small * 2)", "60002"), ("all(some .and. yes)", ".FALSE.")]);
        debugger.expect(&[("shared", "5")]);
    }
}

#[test]
fn abs_keeps_the_type_of_its_argument_in_cpp() {
    if have_tools(&["g++"]) {
        let mut debugger = Debugger::open(&build_text("abs.cpp", "int main() {}", "g++ -g"));
        debugger.run("start");
        debugger.expect(&[("abs(1 - 3.5)", "2.5"), ("abs(-5000000000)", "5000000000")]);
        debugger.expect(&[("std::abs(-1.5f)", "1.5"), ("std::isnan(0.0 / 0.0)", "1")]);
    }
}

#[test]
fn a_union_of_a_wide_vector_and_an_array_is_passed_as_its_compiler_does() {
    let text = "#include <immintrin.h>
        union floats { __m256 v; float each[8]; } floats = {{1, 2, 3, 4, 5, 6, 7, 8}};
        union bytes { char each[32]; __m256i v; } bytes = {{[20] = 3}};
        union floats twice(union floats a) { a.v += a.v; return a; }
        union bytes doubled(union bytes a) { a.v += a.v; return a; }
        int main(void) {}";
    for compiler in ["gcc", "clang", "clang-19"] {
        if have_cpu(&["avx2"]) && have_tools(&[compiler]) {
            let program = build_text("union.c", text, &format!("{compiler} -O2 -g -mavx2"));
            batch(
                &program,
                &["start", "print twice(floats).each[7]", "print/d doubled(bytes).each[20]"],
            )
            .has(&["$1 = 16", "$2 = 6"]);
        }
    }
}

#[test]
fn without_a_process_a_null_pointer_leads_nowhere() {
    let program =
        build_text("null.c", "float *none, some = 2; int main(void) {}", "gcc -g -fpie -pie");
    Debugger::open(&program).expect(&[("none[0] + 1", "!cannot access memory"), ("some", "2")]);
}

#[test]
fn a_vector_of_three_lanes_has_the_room_of_four() {
    let text = "typedef float three __attribute__((ext_vector_type(3)));
        three all[2] = {{1, 2, 3}, {4, 5, 6}};
        three twice(three a) { return a + a; }
        int main(void) {}";
    if have_tools(&["clang"]) {
        let mut debugger = Debugger::open(&build_text("three.c", text, "clang -g"));
        debugger.run("start");
        debugger.expect(&[("all", "{{1, 2, 3}, {4, 5, 6}}"), ("sizeof(three)", "16")]);
        debugger.expect(&[("twice(all[1])", "{8, 10, 12}"), ("all[0] = all[1] + 1", "{5, 6, 7}")]);
        debugger.expect(&[("all[0] = 9", "{9, 9, 9}"), ("all", "{{9, 9, 9}, {4, 5, 6}}")]);
    }
}

#[test]
fn the_programs_masks_are_integers_to_its_logical_operators() {
    let text = "#include <immintrin.h>
        __mmask16 none, first = 1, second = 2;
        int main(void) {}";
    let program = build_text("masks.c", text, "gcc -g");
    for (condition, holds) in [
        ("!first", false),
        ("!none", true),
        ("first && second", true),
        ("!(first && 1)", false),
        ("!(first | second)", false),
        ("!(none || none)", true),
    ] {
        let commands = [
            "starti",
            &format!("break main if {condition}"),
            &format!("print {condition}"),
            "continue",
        ];
        let outcome = if holds { "Breakpoint 1, main" } else { "exited normally" };
        batch(&program, &commands).has(&[&format!("$1 = {}\n", u8::from(holds)), outcome]);
    }
}
