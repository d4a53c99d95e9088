// Reaches many encodings without a device library.
#define LANE __builtin_amdgcn_workitem_id_x()

__attribute__((noinline)) float polynomial(float x) { return (x * 0.3f + 7.5f) * x - 1.0f; }

kernel void loop(global float *values, int count) {
    for (int i = LANE; i < count; i += 64)
        values[i] = values[i] > 0 ? polynomial(values[i]) : -values[i] / count;
}

kernel void wide(global double4 *d, global long *l, global uchar16 *c, constant short *s) {
    d[LANE] = d[LANE + 1] / d[2] + __builtin_sqrt(d[3].x) + (double)l[0];
    l[LANE] = l[LANE] / l[1] + (l[2] >> s[LANE]) + (long)d[0].y + __builtin_popcountl(l[LANE + 9]);
    c[LANE] = c[LANE] * c[1] + (uchar)(s[3] % 7);
}

kernel void shared(global int *out, int pick) {
    local int tile[256];
    int spilled[64];
    for (int i = 0; i < 64; i++) spilled[i] = out[i + LANE];
    tile[LANE] = spilled[out[LANE] & 63];
    __builtin_amdgcn_s_barrier();
    __sync_fetch_and_add(&tile[pick], tile[LANE + 1] + tile[LANE + 3]);
    __sync_val_compare_and_swap(out, __builtin_amdgcn_readfirstlane(tile[LANE]), pick);
    if (pick == 77) __builtin_trap();
}
