// The simulation buffer holds what a simulator has done since the last tick: totals, traffic in
// windows of cycles, the layers that ended, and the latest requests.
#pragma once

#include "record/buffers/thread_buffer.h"
#include "sim/dram_requests.h"
#include "sim/tensor_times.h"
#include "wire/batch.h"

#define SIM_BUFFER_LAYERS 4096
#define SIM_BUFFER_REQUESTS 32

struct layer {
    uint64_t start, end;
    uint16_t op;
    // The cycles in which its busiest core worked, and with a request in flight. NEVER is unknown.
    uint64_t computing, in_dram;
};

struct sim_buffer {
    struct thread_buffer *totals;
    struct counter_table windows, spare_windows;
    unsigned window_bits;  // This follows `window_grid.h`.
    struct tensor_times tensor_times;
    uint64_t elapsed;
    uint32_t layer_count;
    uint64_t request_count;
    struct layer layers[SIM_BUFFER_LAYERS];
    struct noted_request {
        struct request request;
        uint64_t popped;  // NEVER for a push.
    } requests[SIM_BUFFER_REQUESTS];
};

struct sim_buffer *sim_buffer_create(void);

void sim_buffer_push(struct sim_buffer *buffer, struct request request, uint64_t size);
void sim_buffer_pop(struct sim_buffer *buffer, struct request request, uint64_t cycle);
void sim_buffer_in_flight(struct sim_buffer *buffer, uint64_t cycle, uint64_t before,
                          uint64_t after);
void sim_buffer_layer(struct sim_buffer *buffer, struct layer layer);

// Writes everything but the totals, which the collector merges.
void sim_buffer_write(const struct sim_buffer *buffer, struct batch *batch);
void sim_buffer_empty(struct sim_buffer *buffer);
