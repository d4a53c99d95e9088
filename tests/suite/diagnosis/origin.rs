//! `origin` and the routes of shuffles. The programs' source says what is right.

use crate::support::{Debugger, batch, build, build_text, have_cpu, have_or_emulate, have_tools};

#[test]
fn a_bad_index_is_traced_to_its_element_without_a_recording() {
    for compiler in ["gcc -O2", "gcc -O0", "clang -O2", "clang -O0"] {
        if have_or_emulate(&["avx512f"]) && have_tools(&[&compiler[..compiler.len() - 4]]) {
            let program = build("faults/gather_one_bad.c", &format!("{compiler} -g -mavx512f"));
            batch(&program, &["run", "origin"]).has(&[
                "Index 1030 was loaded from pixels[43].",
                ".i32[11] = 1030\n",
                "gather_one_bad.c:",
                "= 1030 was loaded from pixels[43]\n",
            ]);
        }
    }
}

#[test]
fn a_value_is_followed_through_shuffles_arithmetic_and_a_call() {
    if have_cpu(&["avx2"]) {
        let mut debugger = Debugger::open(&build("origin.c", "gcc -O1 -g -mavx2"));
        assert_eq!(
            debugger.run("run")["why"]["origin"],
            "Index 80001 was computed from samples[6]"
        );
        let origin = debugger.run("origin");
        let steps: Vec<_> = origin["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["instruction"].as_str().unwrap())
            .collect();
        assert_eq!(steps, ["vpaddd", "vcvttps2dq", "vpermps", "vmovaps"], "{origin}");
        assert_eq!(origin["steps"][3]["value"], "80000");
        assert!(debugger.attempt("origin $ymm0")["error"].as_str().unwrap().contains("one lane"));
    }
}

#[test]
fn deduction_stops_at_what_it_cannot_prove() {
    if have_cpu(&["avx2"]) {
        // The index has been overwritten in memory since it was loaded.
        let why =
            Debugger::open(&build("origin.c", "gcc -O1 -g -mavx2")).run("run overwrite")["why"]
                .take();
        assert_eq!(why["origin"], "Index 70000 was loaded from indices[2]");
        batch(&build("origin.c", "gcc -O1 -g -mavx2"), &["run either way", "origin"])
            .lacks("loaded from")
            .has(&["several paths lead here"]);
    }
}

#[test]
fn a_wrong_selector_is_plain_to_see() {
    if have_or_emulate(&["avx512f"]) {
        let mut debugger = Debugger::open(&build("faults/wrong_permute.c", "gcc -O2 -g -mavx512f"));
        debugger.run("break real_parts");
        debugger.run("run");
        let is_route = |row: &&serde_json::Value| row["route"] == true;
        let table = (0..8).find_map(|_| {
            let table = debugger.attempt("lanes")["result"].take();
            debugger.run("stepi");
            table["rows"].as_array()?.iter().any(|row| is_route(&row)).then_some(table)
        });
        let table = table.expect("no instruction has a route");
        let taken = |lane: usize| {
            table["rows"]
                .as_array()
                .unwrap()
                .iter()
                .filter(is_route)
                .find_map(|row| row["values"][lane].as_str())
        };
        assert_eq!(
            (0..16).filter_map(taken).collect::<Vec<_>>().join(" "),
            "0 2 4 6 8 10 12 14 0 2 5 6 8 10 12 14"
        );
    }
}

#[test]
fn a_recording_leads_back_to_where_a_nan_was_made() {
    if have_or_emulate(&["avx512f"]) {
        let program = build("faults/nan_lane.c", "gcc -O2 -g -mavx512f");
        let commands = ["break normalise", "run", "record", "finish", "origin x[41]"];
        batch(&program, &commands)
            .has(&[
                "x[41] = -nan\n",
                "was stored from",
                "vmulps",
                "= inf",
                "vrsqrt14ps",
                "= 0",
                "was loaded from",
            ])
            .exits(0);
    }
}

#[test]
fn horizontal_arithmetic_leads_to_the_lanes_that_it_has_read() {
    if !have_cpu(&["avx2"]) {
        return;
    }
    let source = "#include <immintrin.h>
    __v8sf a = {1, 2, 3, 4, 5, 6, 7, 8}, b = {10, 20, 30, 40, 50, 60, 70, 80}, sums, dots;
    __v8si wide = {1, 2, 3, 4, 5, 6, 70000, 8}, other = {9}, products;
    __v16hi packed, shorts = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 4};
    int main(void) {
        sums = _mm256_hadd_ps(a, b);
        dots = _mm256_dp_ps(a, b, 0x62);
        packed = (__v16hi)_mm256_packs_epi32((__m256i)other, (__m256i)wide);
        products = (__v8si)_mm256_madd_epi16((__m256i)shorts, (__m256i)shorts);
        asm volatile(\"int3\" ::: \"memory\");
    }";
    let mut debugger = Debugger::open(&build_text("across.c", source, "gcc -g -mavx2"));
    for command in ["start", "record", "continue"] {
        debugger.run(command);
    }
    for (lane, value, operands) in [
        ("sums[7]", "150", &["70", "80"][..]),
        ("sums[4]", "11", &["5", "6"]),
        ("dots[5]", "850", &["6", "60", "7", "70"]),
        ("packed[14]", "32767", &["70000"]),
        ("products[5]", "25", &["3", "3", "4", "4"]),
    ] {
        let origin = debugger.run(&format!("origin {lane}"));
        let mut ways =
            origin["steps"].as_array().unwrap().iter().filter_map(|it| it["how"].as_str());
        let how = ways.find(|how| how.starts_with("computed")).unwrap();
        let found: Vec<_> = how.split(" and ").filter_map(|it| it.rsplit(" = ").next()).collect();
        assert_eq!((origin["value"].as_str(), &found[..]), (Some(value), operands), "{origin}");
    }
    debugger.run("reverse-stepi");
    debugger.expect(&[("main()", "!the past cannot be changed")]);
}

const WEIGHTS_AND_MASKS: &str = r#"
#include <immintrin.h>

int samples[8] = {1, 2, 3, 4, 5, 6, 7, 8}, limits[8] = {9, 9, 9, 9, 9, 2, 9, 9};
int weighted[8], kept[8];

__attribute__((noinline)) void filter(void) {
    __m256i in = _mm256_loadu_si256((__m256i *)samples);
    __m256i weights = _mm256_setr_epi32(700, 100, 300, 900, 500, 200, 800, 400);
    asm("" : "+x"(weights));
    _mm256_storeu_si256((__m256i *)weighted, _mm256_mullo_epi32(in, _mm256_abs_epi32(weights)));
    __m256i is_below = _mm256_cmpgt_epi32(_mm256_loadu_si256((__m256i *)limits), in);
    asm("" : "+x"(is_below));
    _mm256_storeu_si256((__m256i *)kept, _mm256_and_si256(in, is_below));
}

int main(void) {
    filter();
    return weighted[0] == kept[0];
}
"#;

#[test]
fn data_comes_before_constants_and_a_mask_before_the_lane_that_it_clears() {
    for compiler in ["gcc -O2", "gcc -O0", "clang -O2"] {
        if have_cpu(&["avx2"]) && have_tools(&[&compiler[..compiler.len() - 4]]) {
            let program =
                build_text("filter.c", WEIGHTS_AND_MASKS, &format!("{compiler} -g -mavx2"));
            let origin = |of| batch(&program, &["break *filter", "run", "record", "finish", of]);
            origin("origin weighted[3]").has(&["loaded from samples[3]"]);
            origin("origin kept[5]").has(&["by the comparison >"]);
            origin("origin kept[4]").lacks("comparison").has(&["loaded from samples[4]"]);
        }
    }
}

#[test]
fn a_recorded_value_is_followed_through_string_instructions_and_lazy_binding() {
    let text = "#include <math.h>
        float from[999], to[999], filled[999], in = -2.5, out; void end(void) {}
        int main(void) {
            void *source = from, *target = to; long count = sizeof to;
            from[500] = 1.5;
            asm volatile(\"rep movsb\" : \"+S\"(source), \"+D\"(target), \"+c\"(count) :: \"memory\");
            target = filled, count = 999;
            asm volatile(\"rep stosl\" : \"+D\"(target), \"+c\"(count) : \"a\"(in) : \"memory\");
            out = floorf(in);
            end();
        }";
    if crate::translator::can_translate() {
        let program = build_text("copies.c", text, "gcc -g -fno-builtin -Wl,-z,lazy -lm");
        for (lane, source) in [("to[500]", "from[500]"), ("filled[7]", "in"), ("out", "in")] {
            batch(
                &program,
                &["start", "record", "break end", "continue", &format!("origin {lane}")],
            )
            .has(&[&format!("was loaded from {source}\n")])
            .lacks("kernel");
        }
    }
}

#[test]
fn a_byte_is_followed_through_an_unpack_with_a_register_of_zeros() {
    let text = "#include <emmintrin.h>
        unsigned char in[16] = {1, 2, 3, 200};
        short out[8];
        __attribute__((noipa)) void widen(void) {
            __m128i wide = _mm_unpacklo_epi8(_mm_loadu_si128((void *) in), _mm_setzero_si128());
            _mm_storeu_si128((void *) out, _mm_add_epi16(wide, wide));
        }
        int main(void) { widen(); }";
    if crate::translator::can_translate() {
        let commands = ["break widen", "run", "record", "finish", "origin out[3]"];
        batch(&build_text("widen.c", text, "gcc -O2 -g"), &commands).has(&["loaded from in[3]"]);
    }
}

#[test]
fn a_division_by_zero_is_traced_to_the_divisor() {
    let text = "typedef float v4 __attribute__((vector_size(16)));
        float above[4] = {5, 6, 7, 8}, below[4] = {1, 1, 0, 1}, out[4];
        __attribute__((noipa)) void ratio(v4 *out, v4 *a, v4 *b) { *out = *a / (*b * *b); }
        int main(void) { ratio((v4 *) out, (v4 *) above, (v4 *) below); }";
    batch(&build_text("ratio.c", text, "gcc -O2 -g"), &["catch fp", "run", "origin"])
        .has(&["lane 2", "[2] = 0 was loaded from"]);
}

#[test]
fn a_name_that_another_function_has_too_says_whose_it_is() {
    let text = "__attribute__((noinline)) void copy(float *to, float *from) { to[1] = from[2]; }
        int main(void) {
            float from[4] = {0}, to[4] = {1, 2, 3, 4};
            copy(from, to);
            return 0;
        }";
    if crate::translator::can_translate() {
        let commands = ["start", "record", "until 5", "origin from[1]"];
        batch(&build_text("swapped.c", text, "gcc -g"), &commands).has(&[
            "from[1] = 3 was stored",
            "loaded from to[2]",
            "The variables are those of main.",
        ]);
    }
}

#[test]
fn a_lane_that_its_index_has_zeroed_leads_to_that_index() {
    let text = r#"unsigned char indices[16] __attribute__((aligned(16))) = {0, 0, 0, 0x80};
        int main(void) {
            asm("pshufb indices(%rip), %xmm0; movdqa indices(%rip), %xmm1; paddd %xmm1, %xmm1; ud2");
        }"#;
    let commands = ["run", "origin $xmm0.u8[3]", "origin $xmm1.u32[0]"];
    batch(&build_text("zeroed.c", text, "gcc -g"), &commands)
        .has(&["computed from indices[3] = 128", "loaded from the 4 bytes at indices[0]"]);
}
