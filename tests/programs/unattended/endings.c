/* Ways to fault and to end, chosen by the first argument. The fault is in lane 6 of an AVX2 gather. */
#define _GNU_SOURCE
#include <immintrin.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *mode;
static int *table;
static sigjmp_buf recovery;
int marker = 1;
const char constant[] = "only in the file";
char *large, *secret;

static int is(const char *name) { return !strcmp(mode, name); }

__attribute__((noipa)) static int lookup(const int *table, int bad_key) {
    __m256i keys = _mm256_setr_epi32(10, 11, 12, 13, 14, 15, bad_key, 17);
    __m256i found = _mm256_i32gather_epi32(table, keys, 4); /* the gather */
    return _mm256_extract_epi32(found, 6);
}

static void *crash(void *unused) { return (void *)(long)lookup(table, 1030); }

static void on_fault(int number) {
    if (is("repair")) {
        mprotect(table + 1024, 4096, PROT_READ);
        return;
    }
    if (is("jump") || is("jump-then-abort")) siglongjmp(recovery, 1);
    if (is("exit")) _exit(9);
    if (is("exit-quietly")) _exit(0);
    if (is("handler-aborts")) abort();
    signal(number, SIG_DFL);
    if (is("raise")) raise(number);
    if (is("kill")) {
        kill(getpid(), number);
        for (;;) pause();
    }
}

static void say_sender(int number, siginfo_t *info, void *context) {
    char line[40];
    if (write(1, line, sprintf(line, "%d from %d\n", number, info->si_pid)) < 0) _exit(2);
    if (number == SIGTERM) _exit(42);
}

static void *idle(void *unused) {
    for (;;) pause();
}

int main(int argc, char **argv) {
    pthread_t thread;
    mode = argv[1];
    marker = 77;
    setvbuf(stdout, NULL, _IONBF, 0);
    table = mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    table[10] = 1;
    mprotect(table + 1024, 4096, PROT_NONE);
    if (is("large")) {
        size_t size = (size_t)10 << 30;
        large = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        large[size - 1] = 5;
        secret = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        strcpy(secret, "password");
        madvise(secret, 4096, MADV_DONTDUMP);
        crash(NULL);
    }
    if (is("plain")) crash(NULL);
    if (is("abort")) abort();
    if (is("thread")) {
        pthread_create(&thread, NULL, idle, NULL);
        pthread_create(&thread, NULL, crash, NULL);
        idle(NULL);
    }
    if (is("clean") || is("leak")) {
        pthread_create(&thread, NULL, idle, NULL);
        for (int i = 0; is("leak") && i < 100; i++) large = malloc(1000);
        return 7;
    }
    if (is("signals")) {
        struct sigaction action = {.sa_sigaction = say_sender, .sa_flags = SA_SIGINFO};
        sigfillset(&action.sa_mask);
        sigaction(SIGRTMIN, &action, NULL);
        sigaction(SIGRTMIN + 1, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        puts("ready");
        idle(NULL);
    }
    signal(SIGSEGV, on_fault);
    if (is("kill")) pthread_create(&thread, NULL, idle, NULL);
    if (!sigsetjmp(recovery, 1)) crash(NULL);
    if (is("jump-then-abort")) abort();
    puts("went on");
    return 3;
}
