// PyTorch's RecordFunction API, found at run time and used with none of its headers.
#pragma once

#include "engines/torch/tensors.h"

// These are values of at::RecordScope.
enum scope { FUNCTION_SCOPE, NODE_SCOPE, SCRIPT_SCOPE, MOBILE_SCOPE = 6, LABEL_SCOPE, SCOPES = 10 };

typedef struct record_function RecordFunction;

// `start` returns a unique_ptr: see `arch/cpu.h`.
struct callback {
    void **(*start)(void **context, const RecordFunction *);
    void (*end)(const RecordFunction *, void *context);
};

struct torch_values {
    const struct torch_value *values;
    size_t count;
};

extern struct torch_api {
    void *library;
    const char *(*name)(const RecordFunction *);
    bool (*is_async)(const RecordFunction *);
    size_t (*count_inputs)(const RecordFunction *);
    size_t (*count_outputs)(const RecordFunction *);
} torch;

// Returns a problem, or NULL. Takes the dynamic loader's lock.
const char *torch_api_find(const struct callback_plan *plan);

// These two take torch's lock, so the caller holds the fork lock. `scopes` has a bit for each.
uint64_t torch_add_callback(struct callback callback, unsigned scopes, bool needs_inputs);
void torch_remove_callback(uint64_t handle);
// After such a change, each thread takes torch's lock at its next op, to copy the callbacks. If a
// fork came just then, the child has a lock that nobody will release.
void torch_unlock_after_fork(void);

// The other two may only be called once this has returned true.
bool torch_find_values(void);
struct torch_values torch_inputs_of(const RecordFunction *function);
struct torch_values torch_outputs_of(const RecordFunction *function);
