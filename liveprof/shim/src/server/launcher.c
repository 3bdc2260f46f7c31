#include "server/launcher.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

#define HOOKS_TIMEOUT (2 * SECOND)
#define GREETING "?"

static void await_answer(int connection) {
    uint64_t deadline = clock_monotonic() + HOOKS_TIMEOUT;
    for (uint64_t left; (left = clock_between(clock_monotonic(), deadline));)
        if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, (int)(left / MILLISECOND) + 1) > 0)
            return;
}

int launcher_connect(const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);

    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, size) == 0)
        return connection;
    close(connection);
    return -1;
}

void launcher_greet(int connection) {
    if (send(connection, GREETING, 1, MSG_NOSIGNAL) == 1) await_answer(connection);
    close(connection);
}
