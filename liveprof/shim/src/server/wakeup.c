#include "server/wakeup.h"

#include <sys/socket.h>

#include "base/fork_lock.h"

// This is a socket pair, because all eventfds share one inode. Ours could not be told from one of
// the target's.
static struct descriptor reader, writer;

bool wakeup_open(void) {
    return descriptor_open_pair(SOCK_DGRAM, &reader, &writer);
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
