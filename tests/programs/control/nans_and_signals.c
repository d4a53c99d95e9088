// Makes 301 NaNs: one with all signals blocked, the rest with a signal every 200 microseconds.
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

volatile float zero, quotient;
volatile sig_atomic_t traps;

static void on_signal(int signal) {
    traps += signal == SIGTRAP;
}

static void divide(void) {
    quotient = zero / zero;
}

int main(void) {
    sigset_t all, own;
    sigfillset(&all);
    signal(SIGTRAP, on_signal);
    signal(SIGALRM, on_signal);
    sigprocmask(SIG_BLOCK, &all, &own);
    divide();
    sigprocmask(SIG_SETMASK, &own, &all);
    raise(SIGTRAP);
    setitimer(ITIMER_REAL, &(struct itimerval) {{0, 200}, {0, 200}}, 0);
    for (int i = 0; i < 300; i++)
        divide();
    printf("blocked %d, handled %d\n", sigismember(&all, SIGTRAP), traps);
}
