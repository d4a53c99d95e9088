// Things to break on and to watch. argv[1] chooses which.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

long shared;
volatile long sink;

void mark(long n) { sink = n; }

void *writer(void *unused) {
    shared = 7; // the other thread writes
    return 0;
}

void threads(void) {
    pthread_t thread;
    pthread_create(&thread, 0, writer, 0);
    pthread_join(thread, 0);
    sink = shared; // the first thread reads
    shared = 8;
}

void plugin(const char *path) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(path, RTLD_NOW);
        sink += ((int (*)(int))dlsym(library, "plugged"))(round);
        dlclose(library);
        mark(round);
    }
    printf("sum=%ld\n", sink);
}

void on_signal(int number, siginfo_t *info, void *context) {
    printf("got %d with %d\n", number, info->si_value.sival_int);
}

void signals(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGRTMIN + 1, &action, 0);
    sigaction(SIGUSR1, &action, 0);
    sigqueue(getpid(), SIGRTMIN + 1, (union sigval){.sival_int = 42});
    mark(1); // after the signal
    mark(2); // last mark
}

void family(char *self) {
    if (fork() == 0) {
        shared = 3;
        execl(self, self, "length", (char *)0);
    }
    wait(0);
    shared = 4;
}

void smash(void) {
    memset(__builtin_frame_address(0), 'A', 16);
    mark(0);
}

int local(int n) {
    int total = 0;
    total += n; // total is set
    if (n > 0) total += local(n - 1);
    return total;
}

int main(int argc, char **argv) {
    setbuf(stdout, 0);
    if (!strcmp(argv[1], "threads")) threads();
    if (!strcmp(argv[1], "plugin")) plugin(argv[2]);
    if (!strcmp(argv[1], "signals")) signals();
    if (!strcmp(argv[1], "family")) family(argv[0]);
    if (!strcmp(argv[1], "smash")) smash();
    if (!strcmp(argv[1], "local")) local(2);
    if (!strcmp(argv[1], "null")) ((void (*)(void))sink)();
    if (!strcmp(argv[1], "length")) mark(strlen(argv[0]));
    return 0;
}
