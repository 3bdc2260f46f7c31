// A simulator's requests in flight. Only the holder of the simulation's journal may call these.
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
// False if there is no room.
bool dram_request_add(struct request request);
// The oldest that matches. It is not present if there is none.
struct request dram_request_take(uint64_t address, bool is_write);
