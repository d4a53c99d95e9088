// Things that a recording must get right or own up to. argv[1] picks one.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

char text[8] = "before", large[1 << 20];
volatile int flag, total;
int *shared, *fresh, table[64];
struct timespec now;

void begin(void) {}
void end(void) {}

void calls(void) {
    int ends[2];
    shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    begin();
    pipe(ends);
    write(ends[1], "after!", 6);
    read(ends[0], text, 6);
    fresh = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(large, 7, sizeof large);
    clock_gettime(CLOCK_REALTIME, &now);
    printf("printed %s\n", text);
    end();
    munmap(fresh, 4096);
    end();
}

void *set_flag(void *unused) {
    while (!total) sched_yield();
    flag = 1;
    return 0;
}

void threads(void) {
    pthread_t other;
    pthread_create(&other, 0, set_flag, 0);
    begin();
    total = 1;
    while (!flag) {}
    pthread_join(other, 0);
    total = 2;
    end();
}

void on_alarm(int number) { flag = number; }

void alarmed(void) {
    signal(SIGALRM, on_alarm);
    begin();
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
    while (!flag) {}
    end();
}

void sums(void) {
    begin();
    for (int i = 0; i < 64; i++) {
        table[i] = i * i;
        total += table[i]; // in the loop
    }
    end();
}

int cpus(void) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    return CPU_COUNT(&set);
}

void affinity(void) {
    int before = cpus();
    begin();
    for (int i = 0; i < 50; i++) total += i;
    printf("same CPUs: %d\n", cpus() == before);
    end();
}

int pick(int *from, long index) { return from[index]; }

// Crashes after a long run, or if a file is named, only for as long as that does not exist.
void late(const char *marker) {
    if (marker && !fopen(marker, "wx")) return;
    for (long i = 0; i < 100000000; i++) total++;
    for (long i = 0; i < 3000; i++) {
        long index = i == 2999 ? 1L << 40 : i % 64; // the cause
        total += pick(table, index);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "calls")) calls();
    if (!strcmp(argv[1], "threads")) threads();
    if (!strcmp(argv[1], "alarmed")) alarmed();
    if (!strcmp(argv[1], "sums")) sums();
    if (!strcmp(argv[1], "affinity")) affinity();
    if (!strcmp(argv[1], "late")) late(argv[2]);
}
