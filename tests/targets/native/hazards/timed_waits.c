// Waits in each way in turn, and notices a wait that fails, ends early, or changes a register.
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "../counters.h"

#define MILLISECONDS (20 + 2 * SLOWNESS)
#define TIMEOUT (&(struct timespec){0, MILLISECONDS * 1000000})

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

// The compiler keeps these values in the registers that a call must preserve.
static long sleep_holding_values(long seed) {
    long a = seed, b = seed + 1, c = seed + 2, d = seed + 3;
    double e = (double)seed;
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    long result = nanosleep(TIMEOUT, NULL);
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    if (b != a + 1 || c != a + 2 || d != a + 3 || e != (double)a) counters->corruptions++;
    return result;
}

int main(void) {
    int poller = epoll_create1(0), pair[2], word = 0;
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    struct timeval timeout = {0, MILLISECONDS * 1000};
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    for (long turn = 0;; turn++) {
        long start = now(), kind = turn % 5;
        beat(kind == 0   ? sleep_holding_values(turn)
             : kind == 1 ? syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, TIMEOUT)
             : kind == 2 ? poll(NULL, 0, MILLISECONDS)
             : kind == 3 ? epoll_wait(poller, &(struct epoll_event){0}, 1, MILLISECONDS)
                         : read(pair[0], &word, 1));
        // A socket's timeout is counted in the kernel's ticks, which may be 10 ms long.
        if (now() - start < MILLISECONDS / 2) counters->corruptions++;
    }
}
