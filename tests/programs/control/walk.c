// Everyday control flow, to step through.
#include <emmintrin.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL __attribute__((noinline))
volatile int sink;
jmp_buf escape;

REAL int fib(int n) {
    if (n < 2)
        return n;
    int a = fib(n - 1); // first call
    int b = fib(n - 2); // second call
    sink = a;
    return a + b;
}

static inline int square(int x) {
    sink = x; // in square
    return x * x;
}

static inline int norm(int x, int y) {
    int a = square(x);
    int b = square(y);
    return a + b;
}

REAL int leaf(int x) {
    sink += x;
    return sink;
}

REAL int middle(int x) {
    sink = 3;
    return leaf(x + 1);
}

REAL int outer(int x) {
    sink = 4;
    return middle(x * 2);
}

REAL int vectors(int *p) {
    __m128i v = _mm_loadu_si128((__m128i *)p);
    v = _mm_add_epi32(v, v); // only an intrinsic
    _mm_storeu_si128((__m128i *)p, v);
    return p[1];
}

REAL int choose(int x) {
    switch (x) {
    case 0: sink = 7; break;
    case 1: sink += 2; break;
    case 2: sink -= 9; break;
    case 3: sink *= 3; break;
    case 4: sink ^= 1; break;
    default: return -1;
    }
    return sink;
}

REAL void dive(int depth) {
    if (depth == 0)
        longjmp(escape, 1);
    dive(depth - 1);
    sink = depth;
}

REAL void on_alarm(int number) {
    sink = number; // in the handler
}

REAL int compare(const void *a, const void *b) {
    return *(int *)a - *(int *)b;
}

int main(int argc, char **argv) {
    int data[4] = {argc, 4, 3, 2};
    int (*volatile pointer)(int) = leaf;
    sink = fib(argc + 2);
    sink = norm(argc, sink);
    sink = outer(argc);
    sink = vectors(data);
    for (int i = 0; i < argc + 2; i++) {
        choose(i);
        pointer(i);
    }
    if (setjmp(escape) == 0)
        dive(2);
    signal(SIGALRM, on_alarm); // after the jump
    raise(SIGALRM);
    qsort(data, 4, sizeof *data, compare);
    sink = strlen(argv[0]);
    while (sink > 3) sink /= 2;
    printf("done %d\n", data[0]);
    return 0;
}
