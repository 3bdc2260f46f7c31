// A thread's status says what it is in just now. Only the thread changes it, and any process that
// has the counter file can read it, with no lock. `attach/connect/counter_file.py` does.
//
// Every change of the stack advances the sequence counter in `head`, and an entry is only written
// while it lies above the depth. So a copy is whole if `head` was the same before and after it.
#pragma once

#include "base/common.h"

#define MAX_DEPTH 128
#define STATUS_DEPTH_BITS 16
#define STATUS_OP_BITS 16
#define STATUS_TIME_SHIFT 10  // Starts are kept in units of 1024 ns, so that they fit beside an op.

struct status {
    _Alignas(64) uint64_t head;  // The sequence counter, above the depth.
    uint64_t tid;                // It is 0 while no thread has this status.
    uint64_t span;               // An entry for the latest span that is still open, or 0.
    uint64_t calls[MAX_DEPTH];   // Entries, outermost first. That of an ended call is 0.
};

static inline uint64_t status_entry(uint16_t op, uint64_t start) {
    return start >> STATUS_TIME_SHIFT << STATUS_OP_BITS | op;
}

static inline uint16_t status_op(uint64_t entry) {
    return (uint16_t)entry;
}

static inline uint64_t status_start(uint64_t entry) {
    return entry >> STATUS_OP_BITS << STATUS_TIME_SHIFT;
}

static inline void status_set_depth(struct status *status, uint32_t depth) {
    uint64_t sequence = (LOAD(status->head) >> STATUS_DEPTH_BITS) + 1;
    RELEASE(status->head, sequence << STATUS_DEPTH_BITS | depth);
}

// `depth` is that before the call.
static inline void status_push(struct status *status, uint32_t depth, uint16_t op, uint64_t start) {
    RELEASE(status->calls[depth], status_entry(op, start));
    status_set_depth(status, depth + 1);
}

// Copies the entries of the calls in progress. Returns how many there are, or 0 if the thread
// changed them during each of several tries.
static inline uint32_t status_read(const struct status *status, uint64_t calls[MAX_DEPTH]) {
    for (int attempt = 0; attempt < 8; attempt++) {
        uint64_t head = ACQUIRE(status->head);
        uint32_t count = 0;
        for (uint32_t index = 0; index < (uint16_t)head && index < MAX_DEPTH; index++)
            if ((calls[count] = ACQUIRE(status->calls[index]))) count++;
        if (ACQUIRE(status->head) == head) return count;
    }
    return 0;
}
