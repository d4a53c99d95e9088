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
