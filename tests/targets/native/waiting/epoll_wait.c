// A mere stop makes this call fail with EINTR.
#include <sys/epoll.h>

#include "../counters.h"

int main(void) {
    int poller = epoll_create1(0);
    struct epoll_event event;
    for (;;) beat(epoll_wait(poller, &event, 1, 10));
}
