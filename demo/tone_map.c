/* Tone mapping through a 10-bit table.
   One pixel was never clamped. */
#include <immintrin.h>
#include <stdio.h>
#include <sys/mman.h>

enum { LEVELS = 1024, PIXELS = 64, PAGE = 4096 };

__attribute__((target("avx512f"), noinline))
void tone_map(int *out, const int *pixels, const int *lut, int n) {
  for (int i = 0; i < n; i += 16) {
    __m512i level = _mm512_loadu_si512(pixels + i);
    __m512i tone = _mm512_i32gather_epi32(level, lut, 4);
    _mm512_storeu_si512(out + i, tone);
  }
}

__attribute__((target("avx2"), noinline))
void tone_map_avx2(int *out, const int *pixels, const int *lut, int n) {
  for (int i = 0; i < n; i += 8) {
    __m256i level = _mm256_loadu_si256((const __m256i *)(pixels + i));
    __m256i tone = _mm256_i32gather_epi32(lut, level, 4);
    _mm256_storeu_si256((__m256i *)(out + i), tone);
  }
}

/* A table with no access on either side, so that an overrun crashes. */
static int *guarded_table(void) {
  char *pages = mmap(0, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE);
  return (int *)(pages + PAGE);
}

int main(void) {
  int *lut = guarded_table(), pixels[PIXELS], out[PIXELS];
  for (int i = 0; i < LEVELS; i++) lut[i] = 5000 + i;
  for (int i = 0; i < PIXELS; i++) pixels[i] = 16 * i;
  pixels[43] = 1030;

  if (__builtin_cpu_supports("avx512f")) tone_map(out, pixels, lut, PIXELS);
  else if (__builtin_cpu_supports("avx2")) tone_map_avx2(out, pixels, lut, PIXELS);
  else return puts("The demo needs a CPU with AVX2."), 1;
  return out[0] != lut[0];
}
