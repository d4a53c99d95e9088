// Spring forces, 16 at a time. Two particles coincide, which makes a NaN.
#include <immintrin.h>
#include <stdio.h>

struct springs {
  const char *name;
  int count;
  float stiffness;
  float gap[32], force[32];
};

__attribute__((noipa)) void pull(struct springs *s, float reach) {
  for (int i = 0; i < s->count; i += 16) {
    __m512 gap = _mm512_loadu_ps(s->gap + i);
    __m512 size = _mm512_abs_ps(gap);
    __mmask16 near = _mm512_cmplt_ps_mask(size, _mm512_set1_ps(reach));
    __m512 sign = _mm512_maskz_div_ps(near, gap, size);
    __m512 force = _mm512_mask_mul_ps(gap, near, sign, _mm512_set1_ps(s->stiffness));
    _mm512_storeu_ps(s->force + i, force);
  }
}

int main(void) {
  static struct springs chain = {"chain", 32, 2.5f};
  for (int i = 0; i < chain.count; i++) chain.gap[i] = (i - 6) * 0.75f;
  pull(&chain, 4);
  printf("%g\n", chain.force[6]);
}
