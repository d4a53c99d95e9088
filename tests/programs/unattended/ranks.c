/* Ranks 1, 2 and 5 gather past a table in lane 6, and rank 3 follows a null pointer. */
#include <immintrin.h>
#include <mpi.h>
#include <sys/mman.h>

__attribute__((noipa)) static int lookup(const int *table, int key) {
    __m256i keys = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, key, 7);
    return _mm256_extract_epi32(_mm256_i32gather_epi32(table, keys, 4), 6);
}

__attribute__((noipa)) static int first(const int *list) { return *list; }

int main(int argc, char **argv) {
    int rank, sum;
    int *table = mmap(NULL, 2 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(table + 1024, 4096, PROT_NONE);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    int value = lookup(table, rank == 1 || rank == 2 || rank == 5 ? 1030 : 6);
    value += first(rank == 3 ? NULL : table);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
