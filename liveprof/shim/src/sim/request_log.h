// Every push and pop, in a ring from which each viewer reads at its own pace. The simulator
// overwrites what a slow viewer has not read, unless that viewer has asked it to wait.
#pragma once

#include "sim/dram_requests.h"
#include "wire/packer.h"

// At 2 million requests a second, this lasts for a second. Pages are only touched as it fills.
#define LOG_CAPACITY (1u << 22)

// One viewer's place in the log. `end` is where it has had all that it wants, or NEVER.
struct log_reader {
    uint64_t start, next, end;
};

bool request_log_init(void);

// The simulator's side. It adds records while it holds the simulation buffer, and waits before
// that.
void request_log_await_room(void);
// `in_flight` is the number before it. One that is not `is_present` does not change that.
void request_log_push(struct request request, uint64_t size, uint64_t in_flight);
void request_log_pop(struct request request, uint64_t cycle, uint64_t in_flight);
bool request_log_may_block(void);

// The server's side.
uint64_t request_log_length(void);
// At a length of `wanted` the log takes no more, and at `allowed` the simulator waits.
void request_log_set_limits(uint64_t wanted, uint64_t allowed);
// Writes one frame. Returns false if there is nothing, or too little and `takes_few` is not set.
bool request_log_write(struct log_reader *reader, struct packer *out, bool takes_few);
