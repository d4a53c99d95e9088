// Four threads in one loop.
#include <stdio.h>

long results[64];

int main(void) {
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < 64; i++) {
        long square = i * i; // in the loop
        square += 1;
        results[i] = square;
    }
    printf("last=%ld\n", results[63]);
}
