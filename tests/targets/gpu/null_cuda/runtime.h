// The null runtime: a CUDA with two devices, on which PyTorch's stock wheel runs with no GPU.
//
// A device's memory is the host's, and its kernels compute nothing. But they take time: each stream
// is a queue on the real clock, and a sync waits for it. It is preloaded together with `cuda.c`.
// Each other function that PyTorch imports is a generated stub that reports success.
#pragma once

#include <driver_types.h>
#include <stddef.h>

#include "../tracer.h"
#include "ledger.h"

#define DEVICES 2

extern __thread int current_device, last_error;

// The first use of a device creates its context, which takes memory.
struct ledger_entry *ledger_of(int device);

// Tells CUPTI of the call that this function is. `call` is valid until the function returns.
struct call {
    const char *function;
    struct tracer *tracer;
    uint32_t correlation;
};
struct call call_enter(const char *function);
void call_leave(struct call *call);
#define TRACED __attribute__((cleanup(call_leave))) struct call call = call_enter(__func__)

void stream_queue(const struct call *call, cudaStream_t stream, enum work_kind kind,
                  const char *name, int64_t duration);
void stream_wait(cudaStream_t stream);
