// Bad indices that have come a long way.
#include "faults/common.h"

float samples[8] = {0, 1, 2, 3, 4, 5, 80000, 7};
int indices[8] = {0, 1, 70000, 3, 4, 5, 6, 7}, others[8];

KERNEL int look_up(const int *table, __m256 positions) {
    __m256i index = _mm256_add_epi32(_mm256_cvttps_epi32(positions), _mm256_set1_epi32(1));
    return _mm256_i32gather_epi32(table, index, 4)[0];
}

KERNEL int reversed(const int *table) {
    __m256 loaded = _mm256_loadu_ps(samples);
    __asm__("" : "+x"(loaded));
    return 1 + look_up(table, _mm256_permutevar8x32_ps(loaded, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)));
}

KERNEL int overwritten(const int *table) {
    __m256i index = _mm256_loadu_si256((__m256i *)indices);
    __asm__ volatile("movl $0, 8+%1" : "+x"(index), "+m"(indices));
    return _mm256_i32gather_epi32(table, index, 4)[0];
}

KERNEL int either(const int *table, int is_first) {
    __m256i index = _mm256_loadu_si256((__m256i *)others);
    if (is_first) __asm__ volatile("vmovdqu %1, %0" : "=x"(index) : "m"(indices));
    return _mm256_i32gather_epi32(table, index, 4)[0];
}

int main(int argc, char **argv) {
    int *table = guarded(4096);
    return argc == 1 ? reversed(table) : argc == 2 ? overwritten(table) : either(table, argc);
}
