// A gather and a scatter whose lane N touches table[3 * N]. With an argument, lane 5 faults.
#include <immintrin.h>

int table[64] = {[15] = 5};

int main(int argc, char **argv) {
    __m512i lane = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    __m512i index = _mm512_mullo_epi32(lane, _mm512_set1_epi32(2 + argc));
    index = _mm512_mask_set1_epi32(index, (argc > 1) << 5, 1 << 28);
    __m512i loaded = _mm512_i32gather_epi32(index, table, 4); // the gather
    _mm512_i32scatter_epi32(table, index, _mm512_add_epi32(loaded, lane), 4);
    return table[15] != 10;
}
