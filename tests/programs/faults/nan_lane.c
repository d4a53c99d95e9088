/* Normalises 3-vectors. Element 41 has zero length, so the result is NaN. */
#include "common.h"

KERNEL void normalise(float *x, const float *y, const float *z, int n) {
    for (int i = 0; i < n; i += 16) {
        __m512 vx = _mm512_loadu_ps(x + i);
        __m512 vy = _mm512_loadu_ps(y + i);
        __m512 vz = _mm512_loadu_ps(z + i);
        __m512 len2 = _mm512_fmadd_ps(vx, vx, _mm512_fmadd_ps(vy, vy, _mm512_mul_ps(vz, vz)));
        __m512 inv = _mm512_rsqrt14_ps(len2);
        __m512 unit = _mm512_mul_ps(vx, inv);
        _mm512_storeu_ps(x + i, unit);
    }
}

int main(void) {
    static float x[64], y[64], z[64];
    float sum = 0;
    for (int i = 0; i < 64; i++) { x[i] = i - 41; y[i] = 2 * x[i]; z[i] = 0.5f * x[i]; }
    normalise(x, y, z, 64);
    for (int i = 0; i < 64; i++) sum += x[i];
    printf("%f\n", sum);
}
