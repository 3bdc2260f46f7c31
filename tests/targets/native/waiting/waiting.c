// Makes one long wait of the kind that its argument names, and prints its result and milliseconds.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "../counters.h"

#define SECONDS 4
#define HALF 100

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void send_in_halves(int connection) {
    static char half[HALF];
    if (write(connection, half, HALF) != HALF || fork()) return;
    sleep(SECONDS);
    _exit(write(connection, half, HALF) != HALF);
}

static void do_nothing(int number) {
    (void)number;
}

static long wait_in(const char *kind) {
    char whole[2 * HALF];
    int pair[2], size = sizeof whole;
    sigset_t none;
    sigemptyset(&none);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    if (!strcmp(kind, "epoll"))
        return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, SECONDS * 1000);
    if (!strcmp(kind, "sleep")) return sleep(3600);
    if (!strcmp(kind, "pause")) return signal(SIGUSR1, do_nothing), pause();
    if (!strcmp(kind, "signal")) return sigtimedwait(&none, NULL, &(struct timespec){SECONDS, 0});
    if (!strcmp(kind, "timeout"))
        setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){SECONDS, 0},
                   sizeof(struct timeval));
    else send_in_halves(pair[1]);
    if (!strcmp(kind, "least")) setsockopt(pair[0], SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
    if (!strcmp(kind, "message")) {
        struct msghdr header = {.msg_iov = &(struct iovec){whole, sizeof whole}, .msg_iovlen = 1};
        return recvmsg(pair[0], &header, MSG_WAITALL);
    }
    return recv(pair[0], whole, sizeof whole, strcmp(kind, "all") ? 0 : MSG_WAITALL);
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    for (int i = 0; i < 50; i++) beat(usleep(2000));
    long start = now(), result = wait_in(arguments[1]);
    printf("%ld %ld\n", result, now() - start);
    fflush(stdout);
    for (;;) beat(usleep(5000));
}
