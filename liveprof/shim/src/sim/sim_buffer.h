// What a simulator has done since the last tick: totals, traffic over windows of cycles, the layers
// that ended, and the last requests.
#pragma once

#include "record/thread_buffer.h"
#include "sim/dram_requests.h"
#include "wire/batch.h"

#define JOURNAL_LAYERS 4096
#define JOURNAL_REQUESTS 32

struct layer {
    uint64_t start, end;
    uint16_t op;
};

struct journal {
    struct bank *totals;
    struct tally windows, spare_windows;
    unsigned window_bits;  // Windows double in width whenever they would not fit.
    uint64_t elapsed;
    uint32_t layer_count;
    uint64_t request_count;
    struct layer layers[JOURNAL_LAYERS];
    struct noted_request {
        struct request request;
        uint64_t popped;  // NEVER for a push.
    } requests[JOURNAL_REQUESTS];
};

struct journal *journal_create(void);

void journal_push(struct journal *journal, struct request request, uint64_t size);
void journal_pop(struct journal *journal, struct request request, uint64_t cycle);
void journal_in_flight(struct journal *journal, uint64_t cycle, uint64_t before, uint64_t after);
void journal_layer(struct journal *journal, struct layer layer);

// All but its totals.
void journal_write(const struct journal *journal, struct batch *batch);
// Its windows will suit a tick of about this many cycles.
void journal_empty(struct journal *journal, uint64_t expected_cycles);
