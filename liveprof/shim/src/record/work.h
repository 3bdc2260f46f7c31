// Works out from its shapes how much arithmetic a call has done, as `torch.utils.flop_counter`
// does.
#pragma once

#include "record/buffers/thread_buffer.h"

// FLOPs and bytes are counted in this unit, so that months on a GPU fit into 64 bits.
#define WORK_UNIT 1024

struct work {
    bool is_known;
    uint64_t flops;
    uint64_t bytes;  // Of its inputs and outputs, each counted once.
};

// Whether the op is a matmul, a convolution or an attention that does its work itself.
bool work_has_formula(uint16_t op);
struct work work_of(uint16_t op, const struct details *details);
uint64_t work_output_bytes(const struct details *details);
