// A service to attach to: a pool of workers that wait for tiles, and one that is busy.
#define _GNU_SOURCE
#include <immintrin.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

struct tile { int x, y; double rate, heat[8]; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t more = PTHREAD_COND_INITIALIZER;

__attribute__((noipa)) void cool(struct tile *tile) {
  __m256d heat = _mm256_loadu_pd(tile->heat);
  __m256d next = _mm256_loadu_pd(tile->heat + 4);
  __m256d flow = _mm256_sub_pd(next, heat);
  __m256d rate = _mm256_set1_pd(tile->rate);
  heat = _mm256_fmadd_pd(flow, rate, heat);
  _mm256_storeu_pd(tile->heat + 4, heat);
}

static void *wait_for_tiles(void *unused) {
  pthread_mutex_lock(&lock);
  for (;;) pthread_cond_wait(&more, &lock);
}

int main(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int i = 1; i <= 5; i++) {
    pthread_t thread;
    char name[16];
    pthread_create(&thread, 0, wait_for_tiles, 0);
    snprintf(name, sizeof name, "worker-%d", i);
    pthread_setname_np(thread, name);
  }
  puts("ready");
  fflush(stdout);
  for (;; usleep(1000)) {
    struct tile tile = {3, 7, 0.125, {20.5, 21, 23.25, 30, 80, 64.5, 41, 33.75}};
    cool(&tile);
  }
}
