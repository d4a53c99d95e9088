/* Takes the real parts of 16 complex numbers. Selector lane 10 is 21 and should be 20. */
#include "common.h"

KERNEL void real_parts(float *re, const float *complex) {
    __m512 low = _mm512_loadu_ps(complex);
    __m512 high = _mm512_loadu_ps(complex + 16);
    __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 21, 22, 24, 26, 28, 30);
    __m512 real = _mm512_permutex2var_ps(low, even, high);
    _mm512_storeu_ps(re, real);
}

int main(void) {
    float complex[32], re[16];
    for (int i = 0; i < 32; i++) complex[i] = (i * 37 % 101) / 7.0f;
    real_parts(re, complex);
    for (int i = 0; i < 16; i++) if (re[i] != complex[2 * i]) return puts("mismatch"), 1;
}
