#include "launcher.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "clock.h"
#include "server.h"
#include "threads.h"

#define PATIENCE (2 * SECOND)
#define WAITING "?"
#define GOING_ON "!"

static const char *announced_engine;

static void await_answer(int connection) {
    uint64_t deadline = clock_monotonic() + PATIENCE;
    for (uint64_t left; (left = clock_between(clock_monotonic(), deadline));)
        if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, (int)(left / MILLISECOND) + 1) > 0)
            return;
}

bool liveprof_join(const char *launcher, bool waits) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(launcher, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, launcher, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);

    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0) return false;
    bool has_joined = connect(connection, (struct sockaddr *)&address, size) == 0 &&
                      !liveprof_start() &&
                      send(connection, waits ? WAITING : GOING_ON, 1, MSG_NOSIGNAL) == 1;
    if (has_joined && waits) await_answer(connection);
    close(connection);
    return has_joined;
}

bool launcher_announce_engine(const char *name) {
    int targets_errno = errno;
    const char *launcher = getenv("LIVEPROF_LAUNCHER");
    bool is_first = !EXCHANGE(announced_engine, name);
    if (is_first && !threads_epoch() && launcher) liveprof_join(launcher, true);
    liveprof_start();
    errno = targets_errno;
    return server_await_tables();
}

const char *launcher_announced_engine(void) {
    return ACQUIRE(announced_engine);
}
