#include "server/subscriber.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fork_lock.h"

#define MAX_HELLO 1024
#define MAX_REQUEST (8u << 20)
#define READ_SIZE 65536
// Descriptors in flight count against the user's limit, which the program may need for its own. So
// a viewer that has stopped reading is sent few: a fork channel has room for some 80 children.
#define FORK_CHANNEL_BUFFER (32 << 10)

struct subscriber subscribers[MAX_SUBSCRIBERS];

bool subscriber_add(struct descriptor connection) {
    for (size_t i = 0; i < MAX_SUBSCRIBERS; i++) {
        if (subscribers[i].connection.number) continue;
        subscribers[i] = (struct subscriber){.connection = connection,
                                             .lease_length = MAX_LEASE,
                                             .expiry = clock_monotonic() + MAX_LEASE};
        return true;
    }
    return false;
}

void subscriber_remove(struct subscriber *subscriber) {
    fork_lock();
    descriptor_close(&subscriber->connection);
    descriptor_close(&subscriber->passed_descriptor);
    descriptor_close(&subscriber->fork_channel);
    fork_unlock();
    packer_free(&subscriber->inbox);
    packer_free(&subscriber->outbox);
}

bool subscriber_open_fork_channel(struct subscriber *subscriber) {
    struct descriptor *channel = &subscriber->fork_channel;
    fork_lock();
    descriptor_close(&subscriber->passed_descriptor);
    descriptor_close(channel);
    bool is_open = descriptor_open_pair(SOCK_SEQPACKET, channel, &subscriber->passed_descriptor);
    fork_unlock();
    int size = FORK_CHANNEL_BUFFER;
    if (is_open) setsockopt(channel->number, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    return is_open;
}

static void consume(struct packer *buffer, size_t length) {
    if (length == buffer->length) {
        packer_free(buffer);
    } else if (length) {
        buffer->length -= length;
        memmove(buffer->bytes, buffer->bytes + length, buffer->length);
    }
}

static bool is_only_busy(ssize_t result) {
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

// Returns the bytes that the request took, or zero if it has not all arrived.
static size_t handle_one(struct subscriber *subscriber, size_t offset,
                         void (*handle)(struct subscriber *, struct cursor)) {
    size_t available = subscriber->inbox.length - offset;
    if (available < FRAME_HEADER_SIZE) return 0;
    const uint8_t *frame = subscriber->inbox.bytes + offset;
    uint32_t length;
    memcpy(&length, frame, sizeof length);
    length = __builtin_bswap32(length);
    if (length > (subscriber->has_said_hello ? MAX_REQUEST : MAX_HELLO))
        subscriber->is_broken = true;
    if (subscriber->is_broken || available - FRAME_HEADER_SIZE < length) return 0;

    const uint8_t *body = frame + FRAME_HEADER_SIZE;
    handle(subscriber, (struct cursor){body, body + length, &subscriber->is_broken});
    subscriber->expiry = clock_monotonic() + subscriber->lease_length;
    return FRAME_HEADER_SIZE + length;
}

void subscriber_receive(struct subscriber *subscriber,
                        void (*handle)(struct subscriber *, struct cursor)) {
    static uint8_t arrived[READ_SIZE];
    if (!descriptor_is_ours(&subscriber->connection)) subscriber->is_broken = true;
    if (subscriber->is_broken) return;
    ssize_t length = recv(subscriber->connection.number, arrived, sizeof arrived, 0);
    if (is_only_busy(length)) return;
    if (length > 0) packer_append(&subscriber->inbox, arrived, (size_t)length);
    if (length <= 0 || subscriber->inbox.failed) {
        subscriber->is_broken = true;
        return;
    }
    size_t offset = 0;
    for (size_t taken; (taken = handle_one(subscriber, offset, handle));) offset += taken;
    consume(&subscriber->inbox, offset);
}

static ssize_t send_outbox(struct subscriber *subscriber) {
    ssize_t sent = descriptor_send(&subscriber->connection, subscriber->outbox.bytes,
                                   subscriber->outbox.length, &subscriber->passed_descriptor, 1);
    if (sent > 0 && subscriber->passed_descriptor.number) {
        fork_lock();
        descriptor_close(&subscriber->passed_descriptor);
        fork_unlock();
    }
    return sent;
}

void subscriber_send(struct subscriber *subscriber) {
    struct packer *outbox = &subscriber->outbox;
    if (outbox->failed || !descriptor_is_ours(&subscriber->connection)) {
        subscriber->is_broken = true;
        return;
    }
    if (!outbox->length) return;
    ssize_t sent = send_outbox(subscriber);
    if (sent >= 0) consume(outbox, (size_t)sent);
    else if (!is_only_busy(sent)) subscriber->is_broken = true;
}
