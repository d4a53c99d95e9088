// argv[1] calls with a vector whose lanes stay small until the last.
#include <immintrin.h>
#include <stdlib.h>

__attribute__((noipa)) __m512 scan(__m512 v) { return _mm512_add_ps(v, v); }

int main(int argc, char **argv) {
    for (long turn = atol(argv[1]); turn > 0; turn--) scan(_mm512_set1_ps(turn == 1 ? 2000 : turn & 255));
}
