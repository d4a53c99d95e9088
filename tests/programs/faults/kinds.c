// One fault of each kind, chosen by name. Only SSE2 and AVX2 are needed.
#define _GNU_SOURCE
#include <assert.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include "common.h"

int table[100];
struct grid { int rows; float *cells; };

KERNEL int gather(const int *values, __m256i indices) {
    return _mm256_i32gather_epi32(values, indices, 4)[0];
}
KERNEL int gather_bytes(const int *values, __m128i bytes) {
    return _mm256_i32gather_epi32(values, _mm256_cvtepi8_epi32(bytes), 4)[0];
}
KERNEL __m256 load(const float *row) { return _mm256_load_ps(row); }
KERNEL float last_cell(struct grid *grid) { return grid->cells[grid->rows]; }
KERNEL int deeper(int depth) {
    volatile char room[64];
    room[0] = depth;
    return depth < 0 ? 0 : deeper(depth + 1) + room[0];
}
KERNEL int large(size_t size) {
    volatile char room[size];
    room[0] = 1;
    return room[0];
}
KERNEL void smash(uint64_t target) { __asm__ volatile("mov %0, (%%rsp)" : : "r"(target)); }
KERNEL int divide(int a, int b) { return a / b; }
KERNEL __m256 root(__m256 x) { return _mm256_sqrt_ps(x); }
KERNEL void *in_thread(void *unused) { return (void *)(long)deeper(0); }
KERNEL void *on_own_heap(void *unused) {
    int *values = malloc(40);
    return (void *)(long)gather(values, _mm256_setr_epi32(0, 1, 12, 3, 1 << 24, 5, 6, 7));
}
static void raise_again(int number) { signal(number, SIG_DFL), raise(number); }
static void give_up(int number) { abort(); }

#define CASE(name) if (!strcmp(argv[1], name))
#define INDICES(bad) _mm256_setr_epi32(0, 1, 2, 3, 4, bad, 6, 7)

int main(int argc, char **argv) {
    _Alignas(32) float on_stack[32] = {0};
    int counts[10] = {0};
    void (*volatile function)(void) = 0;
    pthread_t thread;
    CASE("global") gather(table, _mm256_setr_epi32(0, 101, 2, 3, 4, 1 << 20, 6, 7));
    CASE("stack") gather(counts, INDICES(1 << 20));
    CASE("large-block") gather(malloc(1 << 20), INDICES(1 << 29));
    CASE("thread-heap") pthread_create(&thread, 0, on_own_heap, 0), pthread_join(thread, 0);
    CASE("null-base") gather(0, INDICES(5));
    CASE("float-index") gather(guarded(4096), INDICES(0x42280000));
    CASE("nan-index") gather(guarded(4096), _mm256_cvttps_epi32(_mm256_set1_ps(argc * 1e30f)));
    CASE("narrow-index") gather_bytes(guarded(4096), _mm_set1_epi8((char)200));
    CASE("byte-offsets") gather(guarded(4096), _mm256_setr_epi32(0, 1024, 1028, 1032, 1036, 1040, 1044, 4092));
    CASE("member") last_cell(&(struct grid){1024, guarded(4096)});
    CASE("misaligned-stack") load(on_stack + argc);
    CASE("misaligned-heap") { float *row; while ((uintptr_t)(row = malloc(64)) % 32 == 0); load(row); }
    CASE("null") last_cell(0);
    CASE("library") return strlen(memset(guarded(64), 'x', 64 * argc / 2));
    CASE("recursion") deeper(0);
    CASE("thread-recursion") pthread_create(&thread, 0, in_thread, 0), pthread_join(thread, 0);
    CASE("large-frame") large(64 << 20);
    CASE("null-call") function();
    CASE("data-call") ((void (*)(void))table)();
    CASE("bad-return") smash(0x1234);
    CASE("text-return") smash(0x4141414141414141);
    CASE("divide") divide(7, argc - 2);
    CASE("divide-overflow") divide(INT_MIN, 1 - argc);
    // A stale flag makes the kernel name the wrong exception.
    CASE("root") _mm_setcsr((_mm_getcsr() | 4) & ~0x280), root(_mm256_setr_ps(1, 4, -0.0f, -9, 0, 1, -1, 2));
    CASE("trap") __builtin_trap();
    CASE("no-extension") __asm__ volatile("vfmaddps %xmm0, %xmm0, %xmm0, %xmm0; v4fmaddps (%rsp), %zmm4, %zmm0");
    CASE("same-registers") __asm__ volatile(".byte 0xc4, 0xe2, 0x75, 0x90, 0x04, 0x87");
    CASE("privileged") __asm__ volatile("hlt");
    CASE("assert") assert(argc == 7);
    CASE("blocked-raise") signal(SIGSEGV, raise_again), gather(guarded(4096), INDICES(2000));
    CASE("handler-aborts") signal(SIGSEGV, give_up), gather(guarded(4096), INDICES(2000));
    CASE("sent") raise(SIGSEGV);
    return 0;
}
