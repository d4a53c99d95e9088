// Waits with time limits, while another thread sends a stream of signals that are ignored.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECONDS = 30 };
static pthread_t waiter;

static void *pester(void *unused) {
    for (;;) {
        pthread_kill(waiter, SIGWINCH);
        usleep(2000);
    }
    return unused;
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(void) {
    pthread_t other;
    waiter = pthread_self();
    pthread_create(&other, NULL, pester, NULL);
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    int poller = epoll_create1(0), timed_out = 0;
    for (int turn = 0; turn < 4; turn++) {
        long start = now();
        int ended = turn < 3 ? epoll_wait(poller, &event, 1, MILLISECONDS) == 0
                             : sigtimedwait(&none, NULL, &(struct timespec) {0, MILLISECONDS * 1000000}) < 0 && errno == EAGAIN;
        timed_out += ended && now() - start >= MILLISECONDS;
    }
    printf("%d of 4 timed out\n", timed_out);
}
