// Every kind of reference between entries.
#include <immintrin.h>
#include <map>

struct Left { int left = 1; };
struct Right { int right = 2; };
struct Up { int up = 3; };
struct Down { virtual int weigh() { return 4; } };
typedef const volatile int Alias;
struct Many : Left, Right, Up, virtual Down {
    Alias number = 5;
    int rows[2][3] = {};
    union { char a; short b; };
    Many *next = this;
    Left one, two, three, four;
};
struct Plain : Left, Right, Up { Left one, two, three, four; };

int (*callback)(Left, Right, Up, int);
Many table[3];
std::map<int, int> map{{1, 2}};
volatile float seen = 2.5;

__attribute__((noinline)) void observe(float value) { seen = value; }
__attribute__((noinline)) int by_value(Plain plain) { return plain.left; }
__attribute__((always_inline)) inline float inner(Many &many, __m128 lanes) {
    float kept = seen;
    observe(kept);
    return _mm_add_ps(lanes, _mm_set1_ps(kept))[many.left & 3];
}

int main() {
    Many all;
    return inner(all, _mm_set1_ps(seen)) + by_value(Plain{}) + all.weigh() < 0;
}
