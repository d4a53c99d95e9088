/* Faults whose pointers and indices an unoptimised build has computed in steps of their own. */
#include <pthread.h>
#include "common.h"

int picks[64], sink;
signed char bytes[32];
float weights[64] __attribute__((aligned(64)));
__m256i result;

void tail(float *samples, int count) {
    for (int i = 0; i < count; i += 8) _mm256_storeu_ps(samples + i, _mm256_set1_ps(1));
}

void pick(int *table, int i) { sink = table[picks[i]]; }

void widen(int *table) {
    __m256i index = _mm256_cvtepi8_epi32(_mm_loadu_si128((void *)(bytes + 16)));
    result = _mm256_i32gather_epi32(table, index, 4);
}

void store(float *to) { _mm256_store_ps(to, _mm256_set1_ps(1)); }

__thread int own[10];
int rows[4][10], *pointer;

void *overrun(void *table) {
    result = _mm256_i32gather_epi32(table, _mm256_setr_epi32(0, 9, 10, 0, 1 << 30, 0, 0, 0), 4);
    return NULL;
}

int main(int argc, char **argv) {
    int shared[10] = {0};
    pthread_t worker;
    picks[20] = 2000;
    bytes[21] = -56;
    if (!strcmp(argv[1], "tail")) tail(guarded(21 * 4), 21);
    if (!strcmp(argv[1], "pick")) pick(guarded(PAGE), 20);
    if (!strcmp(argv[1], "widen")) widen(guarded(PAGE));
    if (!strcmp(argv[1], "store")) store(weights + 3);
    if (!strcmp(argv[1], "row")) result = _mm256_i32gather_epi32(rows[2], _mm256_set1_epi32(1 << 30), 4);
    pointer = malloc(40);
    if (!strcmp(argv[1], "pointer")) result = _mm256_i32gather_epi32(pointer, _mm256_set1_epi32(1 << 30), 4);
    if (!strcmp(argv[1], "own")) overrun(own);
    if (!strcmp(argv[1], "shared") && !pthread_create(&worker, NULL, overrun, shared)) pthread_join(worker, NULL);
    if (!strcmp(argv[1], "fill")) memset(guarded(1000), 1, 1100 + argc);
}
