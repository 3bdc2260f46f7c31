// When each tensor's requests came and went during one tick, and which took longest.
#pragma once

#include "sim/dram_requests.h"
#include "sim/dram_tensors.h"
#include "wire/batch.h"

// All zeros is empty.
struct tensor_times {
    uint32_t count, serials[1 + MAX_DRAM_TENSORS];  // Of those that have any.
    struct times_of_tensor {
        bool is_used;
        uint64_t first_push, last_pop, pops, total, shortest, longest, slowest_push;
    } by_serial[1 + MAX_DRAM_TENSORS];
};

void tensor_times_push(struct tensor_times *times, struct request request);
void tensor_times_pop(struct tensor_times *times, struct request request, uint64_t cycle);
void tensor_times_write(const struct tensor_times *times, struct batch *batch);
void tensor_times_empty(struct tensor_times *times);
