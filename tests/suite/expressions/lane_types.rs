//! The lanes of integer vectors, whose own type does not say what they are.

use crate::support::{Debugger, batch, build_text, have_cpu, have_tools};

const WRAPPERS: &str = r#"
#include <immintrin.h>

template <class T> struct Vec { __m256i raw; };
struct Weights : Vec<unsigned short> {};
struct Vec4q { __m256i raw; };

Vec<int> numbers;
Weights weights;
Vec4q offsets;

int main(int count, char **) {
    __m256i bytes = _mm256_set1_epi8(count);
    numbers.raw = weights.raw = offsets.raw = _mm256_sub_epi8(bytes, _mm256_set1_epi8(2));
    __builtin_trap();
}
"#;

#[test]
fn a_wrappers_element_type_outranks_a_guess() {
    if have_cpu(&["avx2"]) && have_tools(&["g++"]) {
        let program = build_text("wrappers.cc", WRAPPERS, "g++ -g -mavx2");
        batch(&program, &["run", "print numbers", "print weights[15]", "print offsets"]).has(&[
            "$1 = {-1, -1, -1, -1, -1, -1, -1, -1}",
            "$2 = 65535",
            "$3 = {-1, -1, -1, -1}",
        ]);
    }
}

const FIELDS: &str = r#"
#include <immintrin.h>

char text[64] = "id,name,price";

__attribute__((noinline)) int fields(const char *start, int length) {
    int count = 0;
    for (int i = 0; i + 32 <= length; i += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(start + i));
        __m256i commas = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(','));
        count += __builtin_popcount(_mm256_movemask_epi8(commas));
    }
    return count;
}

int main(int count, char **arguments) { return fields(text, 64 * count); }
"#;

#[test]
fn a_variables_guessed_lanes_stay_the_same() {
    for compiler in ["gcc -O2", "gcc -O1", "gcc -Og"] {
        if !have_cpu(&["avx2"]) {
            continue;
        }
        let options = format!("{compiler} -g -mavx2 -mpopcnt");
        let mut debugger = Debugger::open(&build_text("fields.c", FIELDS, &options));
        debugger.run("break fields");
        debugger.run("run");
        let mut shown = Vec::new();
        for _ in 0..24 {
            for name in ["bytes", "commas"] {
                let reply = debugger.attempt(&format!("print {name}"));
                let value = reply["result"]["value"].as_str().filter(|text| text.contains('{'));
                shown.extend(value.map(String::from));
            }
            debugger.run("stepi");
        }
        assert!(shown.len() > 1, "{compiler}");
        assert!(shown.iter().all(|text| text.starts_with("(u8)")), "{compiler}: {shown:#?}");
    }
}

#[test]
fn a_string_comparison_of_words_has_lanes_of_words() {
    let text = r#"short words[8] = {0, 3, 6};
        int main(void) { asm("movups words(%rip), %xmm1; int3; pcmpistrm $1, %xmm1, %xmm1"); }"#;
    batch(&build_text("words.c", text, "gcc -g"), &["run", "print $xmm1"])
        .has(&["(u16) {0, 3, 6, "]);
}
