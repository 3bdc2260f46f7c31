// A mere stop makes a socket call with a timeout fail with EINTR.
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "../counters.h"

int main(void) {
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un any = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_usec = 10000};
    bind(listener, (struct sockaddr *)&any, sizeof any.sun_family);
    listen(listener, 1);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    for (;;) beat(accept(listener, NULL, NULL));
}
