// Calls hit() with pauses of argv[1] microseconds until SIGUSR1 comes. Fails if a call went wrong.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile sig_atomic_t ending;
long hits;

void on_usr1(int number) { ending = 1; }
void hit(void) { hits++; }

int main(int argc, char **argv) {
    long calls = 0, pause = atol(argv[1]);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, on_usr1);
    puts("ready");
    fflush(stdout);
    for (; !ending; calls++) {
        hit();
        if (pause) usleep(pause);
    }
    return hits != calls;
}
