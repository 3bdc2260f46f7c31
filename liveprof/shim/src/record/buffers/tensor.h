// Tensor storage, as the hooks record it: one allocation, and the sum of the live ones.
#pragma once

#include "wire/shape.h"

struct tensor {
    uint64_t id;
    uint64_t address;
    uint64_t bytes;
    uint64_t allocated_at;  // By clock_fast().
    uint16_t op;
    uint16_t line;
    uint16_t peak_site;  // See `memory/peak.h`. It is 0 for none.
    uint8_t device;
    uint8_t weight;  // How many tensors it stands for.
    struct shape shape;
};

// The live bytes on one device. Every allocation writes this, so it has a cache line of its own.
struct memory_level {
    _Alignas(64) uint64_t live;
    uint64_t peak;  // The highest since the last tick.
    uint8_t is_used;
};
