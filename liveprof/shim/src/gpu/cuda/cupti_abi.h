// The parts of CUPTI's interface that we use. A test checks each value against NVIDIA's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    RESULT_OUT_OF_MEMORY = 8,
    RESULT_NO_MORE_RECORDS = 12,
    RESULT_HELD_BY_ANOTHER = 39,
    VERSION_OF_CUDA_13_0 = 130000,  // Before its Update 1.
    FLUSH_FORCED = 1,
    DOMAIN_DRIVER = 1,
    DOMAIN_RUNTIME = 2,
    PHASE_EXIT = 1,
    KIND_COPY = 1,
    KIND_FILL = 2,
    KIND_KERNEL = 10,  // The concurrent kind. The plain one would serialise the GPU.
    KIND_PEER_COPY = 22,
};

struct api_call {
    uint32_t phase;
    const char *function;
    uint8_t unread[48];
    uint32_t correlation;
};

// All four kinds of record start like this. Later versions of each only add fields at the end.
struct activity {
    uint32_t kind;
    uint8_t direction;  // Only copies have this.
    uint8_t unread[11];
    uint64_t start, end;
};

struct kernel_record {
    struct activity activity;
    uint64_t completed;
    uint32_t device, context, stream;
    uint8_t unread[40];
    uint32_t correlation;
    int64_t grid;
    const char *name;
};

// A fill's record has the same layout.
struct copy_record {
    struct activity activity;
    uint32_t device, context, stream, correlation;
};

struct peer_copy_record {
    struct activity activity;
    uint32_t device, context, stream;
    uint8_t unread[16];
    uint32_t correlation;
};
