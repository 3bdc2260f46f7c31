// The table of functions that are hooked through the trampoline, as `FunctionHook` in
// `protocol/plan.py` describes them. An entry is never changed or removed, since a thread may be
// about to use it.
#pragma once

#include "arch/hooked_call.h"
#include "record/ops.h"
#include "wire/unpacker.h"

#define MAX_LABEL 32
#define MAX_HOOK_DTYPES 48
#define MAX_HELPERS 8

enum hook_reading {
    READ_NOTHING,
    READ_ALLOCATION,
    READ_FREE,
    READ_FREE_BY_REFERENCE,
    READ_MEMORY_REPORT,
    READ_FAILURE_REPORT,
    READ_SHAPE,
    READ_SEARCH,
    READ_TOKENS,
    READ_NAME,
    READ_ORT_KERNEL,
    READ_TEAM,
    READ_STEP,
    READ_DESTRUCTION,
    READ_SESSION_END,
    READ_PYTHON_DISPATCH,
    READ_GGML_GRAPH,
    READ_GGML_NODE,
    READ_GGML_BARRIER,
    READ_GGML_FREE,
    READ_LLAMA_BATCH,
    READ_XLA_EXECUTABLE,
    READ_XLA_THUNK,
    READ_XLA_TASK,
};

struct function_hook {
    void *original;
    enum hook_reading reading;
    uint32_t argument, offset;
    struct op op;
    uint16_t engine, role;  // Both are ids in `op_names`.
    bool merges, has_modules, is_root, is_on_gpu, caches_names;
    bool is_opaque;  // It is a probe, which is sampled if it is tiny and called very often.
    bool keeps_wide_vectors;
    uint8_t dtypes[MAX_HOOK_DTYPES];
    char label[MAX_LABEL];
    void *helpers[MAX_HELPERS];
};

struct function_set {
    uint64_t bits[MAX_FUNCTION_HOOKS / 64];
};

static inline bool function_set_has(const struct function_set *set, size_t index) {
    return LOAD(set->bits[index / 64]) >> index % 64 & 1;
}

static inline bool is_of_allocator(enum hook_reading reading) {
    return reading >= READ_ALLOCATION && reading <= READ_MEMORY_REPORT;
}

extern struct function_hook function_hooks[MAX_FUNCTION_HOOKS];
extern struct function_set active_functions;

// Reads one item of a plan's `functions`, and returns the index of the hook that equals it.
// Returns MAX_FUNCTION_HOOKS if the item is malformed or the table is full.
uint32_t function_hook_intern(struct cursor map);

// Whether `set` has a hook on an allocator that `other` lacks.
bool function_set_adds_allocator(const struct function_set *set, const struct function_set *other);
