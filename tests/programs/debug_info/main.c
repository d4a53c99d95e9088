#include "shapes.h"

volatile long MEMBER(observed);
struct rectangle unit_shape = {{1, 2}, 6, 7, GREEN, {0.5, 1.25}};

__attribute__((noinline)) void MEMBER(observe)(long value) {
    observed = value;
    __asm__ volatile("" ::: "memory", "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
}

int main(int argc, char **argv) {
    struct rectangle local_shape = unit_shape;
    local_shape.corner.y += argc;
    unit_shape.height += argv[0] != 0;
    long total = measure(&local_shape, argc + 2);
    return stretched(total, argc) == 0;
}
