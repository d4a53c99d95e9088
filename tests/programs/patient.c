// A program to attach to. It works until a line comes in, then calls hit() and says how it fared.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

long watched;
volatile int ending;

void hit(void) { watched++; }

void *spin(void *unused) {
    while (!ending) {}
    hit();
    return 0;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t thread;
    pthread_create(&thread, 0, spin, 0);
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    puts("ready");
    fflush(stdout);
    // This call is never restarted by the kernel, so a careless debugger makes it fail.
    if (epoll_wait(poller, &event, 1, -1) != 1) return puts("interrupted"), 1;
    ending = 1;
    pthread_join(thread, 0);
    hit();
    printf("hits=%ld\n", watched);
}
