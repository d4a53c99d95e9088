// Two threads that wait in a signal handler, each on an alternate stack.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int waiting;

void on_signal(int number) {
    if (__atomic_add_fetch(&waiting, 1, __ATOMIC_SEQ_CST) == 2) write(1, "ready\n", 6);
    for (;;) pause();
}

void interrupted(void *stack) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 1 << 16}, 0);
    raise(SIGUSR1);
}

void *worker(void *unused) {
    interrupted(malloc(1 << 16));
    return 0;
}

int main(void) {
    char within_the_ordinary_stack[1 << 16];
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    pthread_create(&thread, 0, worker, 0);
    interrupted(within_the_ordinary_stack);
}
