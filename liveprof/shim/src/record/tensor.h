// One allocation of tensor storage, as the hooks record it.
#pragma once

#include "wire/shape.h"

struct tensor {
    uint64_t id;
    uint64_t address;
    uint64_t bytes;
    uint64_t allocated_at;  // By clock_fast().
    uint16_t op;
    uint16_t line;
    uint8_t device;
    uint8_t weight;  // How many tensors it stands for.
    struct shape shape;
};
