//! Each language's and each C library's way to the heap.

use super::{checked_run, only_report};
use crate::support::{build_text, have_tools, invoke};
use crate::translator::can_translate;

const C: &str = "#include <stdlib.h>
    int main(int n, char **v) { volatile char *block = malloc(40 * n); return block[40] & 0; }";

#[track_caller]
fn assert_found(name: &str, text: &str, command: &str) {
    if can_translate() && have_tools(&[command.split(' ').next().unwrap()]) {
        let report = only_report(checked_run([build_text(name, text, command)]));
        assert_eq!(report["object"]["size"], 40, "{command}");
    }
}

#[test]
fn static_stripped_and_musl_programs_are_checked() {
    for command in ["gcc -s", "gcc -static", "gcc -static-pie", "musl-gcc", "musl-gcc -static"] {
        assert_found("block.c", C, command);
    }
}

#[test]
fn each_form_of_new_is_checked() {
    for block in
        ["new char[40]", "new (std::nothrow) char[40]", "new (std::align_val_t(64)) char[40]"]
    {
        let text = format!(
            "#include <new>\nint main() {{ volatile char *p = {block}; return p[40] & 0; }}"
        );
        assert_found("block.cpp", &text, "g++ -std=c++17 -w");
    }
}

#[test]
fn rust_and_fortran_are_checked() {
    let rust = "fn main() {
        let block = vec![1.0f32; 10];
        unsafe { block.as_ptr().add(10).read_volatile() };
    }";
    assert_found("block.rs", rust, "rustc -g");
    let fortran = "real, allocatable :: x(:)\nallocate(x(10))\nn = 11\nx(n) = 1\nend\n";
    assert_found("block.f90", fortran, "gfortran -g");
}

#[test]
fn an_unoptimised_rust_program_is_described_in_its_own_terms() {
    let text = "fn load(x: &[f32]) {
        unsafe { std::arch::x86_64::_mm_loadu_ps(x.as_ptr().add(8)) };
    }
    fn main() { load(&vec![1.0; 10]) }";
    if can_translate() {
        let program = build_text("tail.rs", text, "rustc -g");
        invoke(["run", "--catch", "overrun", program.to_str().unwrap()])
            .has(&["lane 2 of _mm_loadu_ps reads x[10]", "lane 3 is bad too"])
            .has(&["in tail::load at tail.rs:2 < tail::main at tail.rs:4\n"])
            .has(&["allocated in tail::main at tail.rs:4\n"]);
    }
}

#[test]
fn an_allocator_that_cannot_be_seen_is_named() {
    let own = "static char arena[1 << 16], *next = arena;
        void *malloc(unsigned long size) { return (next += size + 15 & -16) - (size + 15 & -16); }
        void free(void *block) {}
        int main(void) { return !malloc(40); }";
    for (text, command, warning) in [
        (own, "gcc -fno-builtin", "has an allocator of its own (malloc)"),
        (C, "gcc -static -s", "is linked statically and has no symbol for malloc"),
    ] {
        if can_translate() {
            let program = build_text("unseen.c", text, command);
            invoke(["run", "--catch", "overrun", program.to_str().unwrap()]).has(&[warning]);
        }
    }
}

#[test]
fn the_further_functions_of_jemalloc_and_tcmalloc_work() {
    let text = "#include <malloc.h>\n#include <string.h>
        size_t nallocx(size_t, int), tc_malloc_size(void *) __attribute__((weak));
        int main(int n, char **v) {
            memset(malloc(100), 0, nallocx(100, 0));
            if (tc_malloc_size && tc_malloc_size(malloc(100)) < 100) return 3;
            void *volatile odd = memalign(48 * n, 10);
            volatile char *block = malloc(40 * n);
            return block[40] & 0;
        }";
    for library in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let command = format!("gcc -fno-builtin -l:{library}");
        if have_tools(&[&command]) {
            assert_found("further.c", text, &command);
        }
    }
}

#[test]
fn a_program_with_thread_sanitizer_runs_unchecked() {
    let command = "gcc -fsanitize=thread";
    if can_translate() && have_tools(&[command]) {
        let program = build_text("sanitized.c", "int main(void) {}", command);
        let mut run = crate::support::lanedb();
        run.args(["--batch", "-ex", "catch overrun", "-ex", "run"]).arg(program);
        crate::support::Transcript::of(run).has(&["its ThreadSanitizer needs", "exited normally"]);
    }
}
