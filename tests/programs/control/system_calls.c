// Makes 3,000 system calls at one label, with a signal every 100 microseconds.
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>

static void on_tick(int signal) {}

int main(void) {
    sigset_t blocked;
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval) {{0, 100}, {0, 100}}, 0);
    for (int i = 0; i < 3000; i++) {
        long number = SYS_getppid;
        asm volatile("at_call: syscall" : "+a"(number) : : "rcx", "r11");
    }
    sigprocmask(SIG_SETMASK, 0, &blocked);
    return sigismember(&blocked, SIGUSR1);
}
