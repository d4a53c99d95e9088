// Vector variables, in memory and in registers.
#include <immintrin.h>
#include <stdio.h>

typedef short shorts __attribute__((vector_size(16)));
shorts small = {1, -2, 3, -4, 5, -6, 7, -8};
float input[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

__attribute__((noinline)) __m512 scaled(__m512 v, float by) {
    return _mm512_mul_ps(v, _mm512_set1_ps(by)); // in scaled
}

__attribute__((noinline)) __m512i widened(__m512i words, __mmask32 chosen) {
    return _mm512_mask_add_epi16(words, chosen, words, words); // in widened
}

int main(int argc, char **argv) {
    for (int turn = 0; turn < 4; turn++) {
        if (turn == 2) input[9] = __builtin_nanf("");
        _mm512_storeu_ps(input, scaled(_mm512_loadu_ps(input), argc + 1));
    }
    short words[32];
    for (int i = 0; i < 32; i++) words[i] = i - argc;
    _mm512_storeu_si512(words, widened(_mm512_loadu_si512(words), 0x50 * argc));
    printf("%g %g %d\n", input[1], input[15], words[4]);
    return argv == NULL;
}
