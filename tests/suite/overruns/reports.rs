//! What the user sees of an overrun, and how to pass one.

use std::fs;
use std::path::PathBuf;

use super::{checked_run, only_report, reports};
use crate::support::{Transcript, batch, build, build_text, invoke};
use crate::translator::can_translate;

const VERDICT: &str = "lane 5 reads table[256], just past the end of a heap block of 1024 bytes";

fn lookup() -> PathBuf {
    build("overruns/lookup.c", "gcc -O2 -g -mavx2")
}

fn unattended(options: &[&str]) -> Transcript {
    invoke([&["run", "--catch", "overrun"], options, &[lookup().to_str().unwrap()]].concat())
}

#[test]
fn the_debugger_stops_before_the_access_and_can_go_on() {
    if can_translate() {
        batch(&lookup(), &["catch overrun", "run", "continue", "continue"])
            .has(&[VERDICT, "computed from x[21]", "allocated in make_table at lookup.c"])
            .has(&[VERDICT, "computed from x[45]", "exited normally"])
            .exits(0);
    }
}

#[test]
fn an_edited_lane_is_checked_again() {
    if can_translate() {
        let edit = |index| format!("set var keys[2] = {index}L << 32");
        batch(&lookup(), &["catch overrun", "run", &edit(1), "stepi", "continue"])
            .has(&[VERDICT, "x[45]"]);
    }
}

#[test]
fn a_site_is_reported_once_with_its_count() {
    if can_translate() {
        unattended(&[])
            .has(&[&format!("lanedb: {VERDICT} (2 times)\n    vgatherdps in lookup at lookup.c")])
            .has(&["\n    allocated in make_table at lookup.c"])
            .exits(1);
        let functions = build("overruns/functions.c", "gcc -O1 -g -w");
        assert_eq!(
            only_report(checked_run([functions.to_str().unwrap(), "repeated"]))["count"],
            1000
        );
    }
}

#[test]
fn the_programs_own_failure_is_kept() {
    if can_translate() {
        let script = format!("{}; exit 7", lookup().display());
        invoke(["run", "--catch", "overrun,nan", "sh", "-c", &script]).has(&[VERDICT]).exits(7);
    }
}

#[test]
fn stored_reports_are_grouped() {
    if can_translate() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().to_str().unwrap();
        (0..2).for_each(|_| _ = unattended(&["--report", folder]).exits(1));
        let groups = invoke(["triage", folder]);
        assert_eq!(groups.has(&["allocated in make_table"]).text.matches(VERDICT).count(), 1);
    }
}

#[test]
fn deliberate_overruns_can_be_passed() {
    if !can_translate() {
        return;
    }
    batch(&lookup(), &["catch overrun", "run", "catch ignore", "continue"])
        .has(&["exited normally"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    for (text, count) in [
        ("\u{feff}# ours\r\nlook*  # on purpose\r\n", 0),
        ("file:lookup.c", 0),
        ("library:lookup", 0),
        ("make_table", 1),
    ] {
        fs::write(path, text).unwrap();
        let run = checked_run(["--suppress", path, lookup().to_str().unwrap()]);
        assert_eq!(reports(run).len(), count, "{text}");
    }
    fs::write(path, "lookup\nfiel:lookup.c\n").unwrap();
    unattended(&["--suppress", path]).has(&[&format!("{path}:2"), "fiel:"]).lacks("y[1]");
}

#[test]
fn a_crash_in_free_suggests_the_check_and_that_finds_the_cause() {
    let text = "#include <stdlib.h>
        int main(int n, char **v) {
            volatile char *block = malloc(2000), *next = malloc(2000);
            for (int i = 0; i < 2016 * n; i++) block[i] = -1;
            free((void *)next), free((void *)block);
        }";
    if can_translate() {
        let program = build_text("damage.c", text, "gcc -g");
        batch(&program, &["run"]).has(&["catch overrun"]);
        assert_eq!(only_report(checked_run([program]))["line"], 4);
    }
}

#[test]
fn code_that_takes_the_place_of_other_code_has_sites_of_its_own() {
    let plugin = |name: &str| {
        let text = format!(
            "#include <stdlib.h>\nvolatile float zero, sink;
            void f(void) {{ volatile char *{name} = malloc(8); sink = {name}[8]; sink = zero / zero; }}"
        );
        build_text(&format!("{name}.c"), &text, "gcc -g -shared -fPIC")
    };
    let host = "#include <dlfcn.h>\nint main(int n, char **v) { while (*++v) {
        void *plugin = dlopen(*v, RTLD_NOW); ((void (*)(void)) dlsym(plugin, \"f\"))(); dlclose(plugin); } }";
    let generator = r#"#include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            void (*code)(void *) = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x8a\x47\x10\xc3", 4); code(malloc(16));
            memcpy(code, "\x88\x47\x20\xc3", 4); code(malloc(32));
        }"#;
    if can_translate() {
        let files = [build_text("host.c", host, "gcc -ldl"), plugin("one"), plugin("two")];
        let files = files.each_ref().map(|it| it.to_str().unwrap());
        invoke([&["run", "--catch", "overrun,nan", "--"][..], &files].concat()).has(&[
            "one[8]",
            "at one.c:3, 1 time",
            "two[8]",
            "at two.c:3, 1 time",
        ]);
        let generator = build_text("generator.c", generator, "gcc -g");
        invoke(["run", "--catch", "overrun", generator.to_str().unwrap()]).has(&[
            "reads",
            "16 bytes",
            "[guessed]",
            "writes",
            "32 bytes",
        ]);
    }
}

#[test]
fn a_flexible_array_member_is_named_as_such() {
    let text = "#include <stdlib.h>
        struct row { int count; float x[]; };
        int main(void) { struct row *row = malloc(4 + 4 * 13); row->x[13] = 1; }";
    if can_translate() {
        batch(&build_text("flexible.c", text, "gcc -g"), &["catch overrun", "run"])
            .has(&["writes row[0].x[13], just past the end"]);
    }
}

#[test]
fn triage_keeps_a_nan_and_an_overrun_of_one_instruction_apart() {
    let text = r#"#include <stdlib.h>
        int main(void) {
            float *zeros = calloc(3, 4);
            asm("xorps %%xmm0, %%xmm0; divps (%0), %%xmm0; lddqu (%0), %%xmm1" :: "r"(zeros));
        }"#;
    if can_translate() {
        let (program, folder) =
            (build_text("both.c", text, "gcc -g"), tempfile::tempdir().unwrap());
        let (program, folder) = (program.to_str().unwrap(), folder.path().to_str().unwrap());
        invoke(["run", "--catch", "overrun,nan", "--report", folder, program]);
        let found = invoke(["triage", folder]);
        found.has(&["makes a NaN"]);
        assert_eq!(found.text.matches("lane 3 reads zeros[3]").count(), 2, "{}", found.text);
    }
}

#[test]
fn lanes_that_decide_the_result_are_not_called_unused() {
    let text = "#include <immintrin.h>
        #include <stdlib.h>
        #define KERNEL(name, result) __attribute__((noipa)) int name(void *p, __m128i a) { \\
            __m128i v = _mm_loadu_si128(p); return _mm_cvtsi128_si32((__m128i) (result)); }
        KERNEL(dropped, _mm_add_epi32(a, v))
        KERNEL(least, _mm_minpos_epu16(v))
        KERNEL(dot, _mm_dp_ps((__m128) a, (__m128) v, 0xf1))
        KERNEL(shuffled, _mm_shuffle_epi8(v, _mm_add_epi8(a, _mm_set1_epi8(2))))
        KERNEL(narrowed, _mm_srli_epi64(_mm_cvtpd_epi32((__m128d) v), 32))
        int main(void) {
            int (*all[])(void *, __m128i) = {dropped, least, dot, shuffled, narrowed};
            for (int i = 0; i < 5; i++) all[i](calloc(12, 1), _mm_set1_epi8(10));
        }";
    if can_translate() {
        let commands = [&["catch overrun", "run"][..], &["continue"; 5]].concat();
        let stops = batch(&build_text("fates.c", text, "gcc -O2 -g -mavx2"), &commands);
        stops.has(&["dropped", "never used", "least", "dot", "shuffled", "narrowed", "exited"]);
        assert_eq!(stops.text.matches("never used").count(), 1, "{}", stops.text);
    }
}

#[test]
fn no_sound_element_is_blamed_with_the_wider_lane_that_holds_it() {
    let text = r#"#include <stdlib.h>
        int main(void) {
            float *one = malloc(4);
            short *five = malloc(10);
            asm("movhps %%xmm0, (%0)" :: "r"(one));
            asm("movups %%xmm0, (%0)" :: "r"(five));
        }"#;
    if can_translate() {
        batch(&build_text("halves.c", text, "gcc -g"), &["catch overrun", "run", "continue"])
            .has(&["writes one[1]", "come from xmm0's lane 3\n", "lane 2 writes five[5], across"]);
    }
}
