// One viewer's connection. Nothing here ever waits for the viewer.
#pragma once

#include "base/descriptor.h"
#include "server/hooks.h"
#include "sim/request_log.h"
#include "wire/packer.h"

#define MAX_SUBSCRIBERS 16
#define MAX_LEASE (30 * SECOND)

struct subscriber {
    struct descriptor connection;
    struct packer inbox, outbox;
    bool is_broken;
    bool has_said_hello;
    bool is_in_sync;  // It has had every tick since a keyframe.
    bool has_leased;
    uint32_t pauses;  // How often it has stopped counting while others went on.
    bool wants_log;
    uint64_t messages_sent;  // How many messages of the log it has been sent.
    uint64_t next_keyframe;
    uint64_t lease_length;
    uint64_t expiry;  // The end of its lease. Each request postpones it.
    struct hook_set hooks;
    struct log_reader log;
    uint64_t instrument_request;          // The id of its last `instrument` request.
    struct descriptor passed_descriptor;  // This goes out with the next bytes that are sent.
    struct descriptor fork_channel;  // Forked children announce themselves here: see `heirs.h`.
};

extern struct subscriber subscribers[MAX_SUBSCRIBERS];

#define EACH_SUBSCRIBER(name)                                                                 \
    for (struct subscriber *name = subscribers; name < subscribers + MAX_SUBSCRIBERS; name++) \
        if (name->connection.number)

static inline unsigned subscriber_index(const struct subscriber *subscriber) {
    return (unsigned)(subscriber - subscribers);
}

// Whether it has asked for no hooks, as the Python API does while it is not collecting.
static inline bool subscriber_is_idle(const struct subscriber *subscriber) {
    return subscriber->has_leased && hook_set_is_empty(subscriber->hooks);
}

// Returns false if there is no room.
bool subscriber_add(struct descriptor connection);
void subscriber_remove(struct subscriber *subscriber);
// Puts the viewer's end of a new fork channel in `passed_descriptor`.
bool subscriber_open_fork_channel(struct subscriber *subscriber);

// Reads what has arrived, and calls `handle` with each whole request.
void subscriber_receive(struct subscriber *subscriber,
                        void (*handle)(struct subscriber *, struct cursor request));
// Sends as much of the outbox as the socket takes.
void subscriber_send(struct subscriber *subscriber);
