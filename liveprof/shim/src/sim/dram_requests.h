// A simulator's requests in flight. The caller holds the simulation buffer.
#pragma once

#include "base/common.h"

struct request {
    uint64_t address;
    uint64_t pushed;
    uint32_t tensor;
    uint16_t core, channel;
    bool is_write;
    bool is_present;
};

bool dram_requests_init(void);
// Returns false if there is no room.
bool dram_request_add(struct request request);
// Removes and returns the oldest matching request. If there is none, `is_present` is false.
struct request dram_request_take(uint64_t address, bool is_write);
