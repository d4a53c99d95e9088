// Makes NaNs in several ways, and prints what a debugger could have disturbed.
#define _GNU_SOURCE
#include <emmintrin.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
volatile float zero = 0, huge = 3e38f;

KEPT __m128 ratio(__m128 a, __m128 b) { return _mm_div_ps(a, b); }
KEPT __m128 larger(__m128 a, __m128 b) { return _mm_max_ps(a, b); }
KEPT float square(float x) { return x * x; }
KEPT float difference(float x) { return x - x; }

static void on_signal(int number) { write(1, "handled\n", 8); }

static void *worker(void *unused) {
    sigset_t all, now;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, 0);
    float result = difference(1 / zero);
    pthread_sigmask(SIG_BLOCK, 0, &now);
    printf("worker %f blocked %d\n", result, sigismember(&now, SIGFPE));
    return 0;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    setbuf(stdout, 0);
    signal(SIGFPE, strcmp(mode, "ignore") ? on_signal : SIG_IGN);
    if (!strcmp(mode, "wait")) {
        puts("ready");
        getchar();
    }
    if (!strcmp(mode, "trap")) signal(SIGFPE, SIG_DFL), feenableexcept(FE_INVALID);
    signal(SIGUSR1, on_signal), raise(SIGUSR1);
    __m128 result;
    for (int turn = 0; turn < 3; turn++)
        result = ratio(_mm_setr_ps(1, 2, 0, 4), _mm_setr_ps(1, zero, zero, 8));
    result = larger(result, _mm_set1_ps(1));
    printf("%g %g %g %g %g\n", result[0], result[1], result[2], result[3], square(huge));
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0), pthread_join(thread, 0);
    raise(SIGFPE);
    puts("done");
}
