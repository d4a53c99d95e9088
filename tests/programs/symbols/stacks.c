// Builds the stack that argv[1] names, prints its registers and the calls that the compiler
// knows of, and waits for standard input to close.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NOTE_CALL() printf("%lx\n", (unsigned long)__builtin_return_address(0))

volatile int sink;
// The pc, rsp and rbp.
unsigned long state[3];

KEEP void report(void) {
    printf("stopped %lx %lx %lx\n", state[0], state[1], state[2]);
    fflush(stdout);
    getchar();
    _exit(0);
}

KEEP void stop(void) {
    NOTE_CALL();
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"
                     : "=a"(state[0]), "=c"(state[1]), "=d"(state[2]));
    if (sink >= 0)
        report();
    sink++;
}

KEEP void descend(int depth) {
    NOTE_CALL();
    depth ? descend(depth - 1) : stop();
    sink++;
}

// gcc describes a realigned frame of variable size with expressions.
KEEP void realign(int size) {
    NOTE_CALL();
    volatile char aligned[64] __attribute__((aligned(64))), variable[size];
    aligned[0] = variable[0] = 0;
    descend(2);
    sink += aligned[0] + variable[0];
}

KEEP void handler(int number) {
    NOTE_CALL();
    realign(number);
    sink++;
}

KEEP void call(void (*volatile target)(void (*)(void))) {
    NOTE_CALL();
    target(stop);
    sink++;
}

KEEP void *worker(void *unused) {
    descend(2);
    return unused;
}

KEEP void loop_frame_pointer(void) {
    void *volatile *frame = __builtin_frame_address(0);
    *frame = (void *)frame;
    stop();
    sink++;
}

KEEP void smash(void) {
    ((volatile long *)__builtin_frame_address(0))[1] = 0x4141414141414141;
    stop();
    sink++;
}

int main(int argc, char **argv) {
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    const char *kind = argv[argc - 1];
    if (!strcmp(kind, "plain"))
        realign(argc);
    if (!strcmp(kind, "deep"))
        descend(50000);
    if (!strcmp(kind, "null"))
        call(0);
    if (!strcmp(kind, "vdso"))
        clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)8);
    if (!strcmp(kind, "cycle"))
        loop_frame_pointer();
    if (!strcmp(kind, "smash"))
        smash();
    if (!strcmp(kind, "generated")) {
        // push rax; call rdi; pop rax; ret
        void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
        call(memcpy((char *)code + 16, "\x50\xff\xd7\x58\xc3", 5));
    }
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    return pthread_join(thread, 0);
}
