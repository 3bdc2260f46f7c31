#include "server/rendezvous.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 16
#define MEMFD_CLOEXEC 1
#define OVERFLOW_UID 65534  // What every user from outside a user namespace looks like.

static struct descriptor listener, socket_file, advertisement;

static bool open_listener(void) {
    descriptor_close(&listener);
    return descriptor_adopt(&listener,
                            socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// Once unlinked, the socket can only be reached through /proc/PID/fd. The kernel guards that, and
// it leads into any namespace.
static bool bind_unlinked_in(const char *parent) {
    char directory[64];
    snprintf(directory, sizeof directory, "%s/.liveprof-XXXXXX", parent);
    if (!open_listener() || !mkdtemp(directory)) return false;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", directory);
    bool is_bound = bind(listener.number, (struct sockaddr *)&address, sizeof address) == 0 &&
                    chmod(address.sun_path, S_IRUSR | S_IWUSR) == 0 &&
                    descriptor_adopt(&socket_file, open(address.sun_path, O_PATH | O_CLOEXEC));
    unlink(address.sun_path);
    rmdir(directory);
    return is_bound;
}

static bool bind_listener(char *route, size_t capacity) {
    static const char *const parents[] = {"/dev/shm", "/tmp", "/run", "/var/tmp"};
    for (size_t i = 0; i < LENGTH(parents); i++)
        if (bind_unlinked_in(parents[i]))
            return snprintf(route, capacity, "fd:%d", socket_file.number) > 0;

    // Nothing is writable. Binding to no name makes the kernel pick an abstract one.
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    return open_listener() &&
           bind(listener.number, (struct sockaddr *)&address, sizeof address.sun_family) == 0 &&
           getsockname(listener.number, (struct sockaddr *)&address, &length) == 0 &&
           snprintf(route, capacity, "abstract:%.16s", address.sun_path + 1) > 0;
}

bool rendezvous_open(void) {
    char route[32], name[96];
    if (bind_listener(route, sizeof route) && listen(listener.number, BACKLOG) == 0) {
        snprintf(name, sizeof name, "liveprof-ctl:%s:%s", BUILD_ID, route);
        if (descriptor_adopt(&advertisement, (int)syscall(SYS_memfd_create, name, MEMFD_CLOEXEC)))
            return true;
    }
    rendezvous_close();
    return false;
}

void rendezvous_close(void) {
    descriptor_close(&advertisement);
    descriptor_close(&socket_file);
    descriptor_close(&listener);
}

const struct descriptor *rendezvous_listener(void) {
    return &listener;
}

bool rendezvous_is_intact(void) {
    return descriptor_is_ours(&listener) && descriptor_is_ours(&advertisement) &&
           (!socket_file.number || descriptor_is_ours(&socket_file));
}

// A subscriber can run code in the target, and anybody can connect to an abstract socket. So there
// we let in only those who could have attached a debugger.
static bool may_subscribe(int connection) {
    if (socket_file.number) return true;
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return false;
    if (peer.uid == 0) return true;
    return peer.uid == geteuid() && peer.uid != OVERFLOW_UID && prctl(PR_GET_DUMPABLE) == 1;
}

bool rendezvous_accept(struct descriptor *connection) {
    int accepted = accept4(listener.number, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!descriptor_adopt(connection, accepted)) return false;
    if (may_subscribe(connection->number)) return true;
    descriptor_close(connection);
    return false;
}
