struct slot { int head, tail, size; };
extern int total;

int sixteenth(int x) { return x / 16; }
int half(int x) { return x / 2; }
unsigned eighth(unsigned x) { return x / 8; }
int slots_between(struct slot *a, struct slot *b) { return a - b; }
int seventh(int x) { return x / 7; }
unsigned long long wide(unsigned long long x, unsigned long long y) { return x % y; }
int rounds_down(int x) { return x >> 4; }
int biased_by_another(int x, int y) { return (int)(y + ((unsigned)(x >> 31) >> 28)) >> 4; }

void sum(const short *values, int count) {
    while (count--)
        if (values[count]) total += values[count];
}

int short_quarter(short x) { return x / 4; }
int byte_half(signed char *x) { return *x / 2; }
int indexed_eighth(short *x, int i) { return x[i] / 8; }
int short_remainder(short *x) { return *x % 8; }
int large_remainder(int x) { return x % (1 << 20); }
long long wide_sixteenth(long long x) { return x / 16; }
unsigned rotated(unsigned x) { return x >> 3 | x << 29; }
float ratio(float x, float y) { return x / y; }
