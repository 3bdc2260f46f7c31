#include "server/launcher.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "python/instrument.h"
#include "server/hooks.h"
#include "server/server.h"

#define HOOKS_TIMEOUT (2 * SECOND)
#define WAITING "?"
#define NOT_WAITING "!"

static const char *announced_engine;
static char joined_launcher[sizeof((struct sockaddr_un *)0)->sun_path];
static bool is_followed;

static void await_answer(int connection) {
    uint64_t deadline = clock_monotonic() + HOOKS_TIMEOUT;
    for (uint64_t left; (left = clock_between(clock_monotonic(), deadline));)
        if (poll(&(struct pollfd){connection, POLLIN, 0}, 1, (int)(left / MILLISECOND) + 1) > 0)
            return;
}

// Returns -1 if it has gone.
static int call(const char *launcher) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(launcher, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, launcher, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);

    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, size) == 0)
        return connection;
    close(connection);
    return -1;
}

static void greet(const char *launcher, bool starts_shim, bool waits) {
    int saved_errno = errno, connection = call(launcher);
    // If the shim cannot start, the launcher is told all the same, and finds out why.
    if (connection >= 0 && starts_shim) liveprof_start();
    if (connection >= 0) {
        if (send(connection, waits ? WAITING : NOT_WAITING, 1, MSG_NOSIGNAL) == 1 && waits)
            await_answer(connection);
        close(connection);
    }
    errno = saved_errno;
}

bool launcher_stop_following(void) {
    if (!LOAD(is_followed) || !EXCHANGE(is_followed, false)) return false;
    int saved_errno = errno;
    hooks_remove_inherited();
    instrument_withdraw(~0u);
    errno = saved_errno;
    return true;
}

void liveprof_join(const char *launcher) {
    if (!*joined_launcher) snprintf(joined_launcher, sizeof joined_launcher, "%s", launcher);
    greet(launcher, true, true);
}

void liveprof_await_hooks(const char *launcher) {
    greet(launcher, false, true);
}

bool launcher_follow_child(bool has_hooks) {
    return is_followed |= *joined_launcher && has_hooks;
}

COLD void launcher_join_if_followed(void) {
    if (launcher_stop_following()) greet(joined_launcher, true, false);
}

bool launcher_announce_engine(const char *name) {
    int saved_errno = errno;
    const char *launcher = getenv("LIVEPROF_LAUNCHER");
    bool is_first = !EXCHANGE(announced_engine, name);
    if (is_first && !threads_epoch() && launcher) liveprof_join(launcher);
    liveprof_start();
    errno = saved_errno;
    return server_await_tables();
}

const char *launcher_announced_engine(void) {
    return ACQUIRE(announced_engine);
}
