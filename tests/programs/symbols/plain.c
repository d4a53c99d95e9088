#include <emmintrin.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

volatile int sink;

static inline __attribute__((always_inline)) int twice(int x) {
    sink = x;
    return 2 * sink;
}

__attribute__((noinline)) static int scaled(int x, int factor) {
    if (x > 1000)
        abort();
    return twice(x) * factor;
}

__attribute__((noinline)) int sum(int count, ...) {
    va_list list;
    va_start(list, count);
    int total = 0;
    while (count--)
        total += va_arg(list, int);
    va_end(list);
    return total;
}

__attribute__((noinline)) __m128i add(__m128i a, __m128i b) {
    sink = 1;
    __m128i both = _mm_add_epi32(a, b); // only an intrinsic
    sink = 2;
    return both;
}

int never_called(int x) { return x + sink; }

int main(int argc, char **argv) {
    // no code here
    sink = scaled(argc, 3); // after the comment
    sink = twice(sum(2, argc, 4));
    sink = _mm_cvtsi128_si32(add(_mm_set1_epi32(argc), _mm_set1_epi32(sink)));
    puts(argv[0]);
    return 0;
}
