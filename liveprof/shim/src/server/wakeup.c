#include "server/wakeup.h"

#include <sys/socket.h>

#include "base/fork_lock.h"

// This is a socket pair, because all eventfds share one inode. Ours could not be told from one of
// the target's.
static struct descriptor reader, writer;

bool wakeup_open(void) {
    int pair[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair);
    bool has_reader = descriptor_adopt(&reader, pair[0]);
    bool has_writer = descriptor_adopt(&writer, pair[1]);
    return has_reader && has_writer;
}

void wakeup_close(void) {
    descriptor_close(&reader);
    descriptor_close(&writer);
}

void wakeup_send(void) {
    fork_lock();
    if (descriptor_is_ours(&writer)) send(writer.number, "", 1, MSG_NOSIGNAL);
    fork_unlock();
}

const struct descriptor *wakeup_reader(void) {
    return &reader;
}

void wakeup_receive(void) {
    char byte;
    recv(reader.number, &byte, 1, 0);
}
