// A subscriber's hook plan, as `protocol/plan.py` describes it.
#pragma once

#include "wire/shape.h"
#include "wire/unpacker.h"

#define WHOLE_BUDGET 1000000  // Budgets are in millionths of the target's time.

#define MAX_OFFSET 1024
#define MAX_SYMBOL 256
#define MAX_PATH 4096
#define MAX_FACTORIES 2
#define MAX_MODULE_METHODS 4
#define MAX_LIBRARY_MARKS 12
#define MAX_SKIPPED_PATHS 4
#define MAX_SKIPPED_PATH 1024

struct callback_plan {
    char library[MAX_SYMBOL];
    char get_active[MAX_SYMBOL];
    char add[MAX_SYMBOL];
    char remove[MAX_SYMBOL];
    char name[MAX_SYMBOL];
    char is_async[MAX_SYMBOL];
    char count_inputs[MAX_SYMBOL];
    char count_outputs[MAX_SYMBOL];
    char get_callbacks[MAX_SYMBOL];
    char construct[MAX_SYMBOL];
    char bindings[MAX_SYMBOL];
    char entry_prefix[MAX_SYMBOL];
    char evaluate_node[MAX_SYMBOL];
    char run_nodes[MAX_SYMBOL];
    struct cursor libraries;
    uint32_t factory_count;
    char factories[MAX_FACTORIES][MAX_SYMBOL];
};

struct allocator_plan {
    char library[MAX_SYMBOL];
    char allocate[MAX_SYMBOL];
    char free[MAX_SYMBOL];
};

// Offsets in a TensorImpl, except `data`, which is in a StorageImpl.
struct tensor_layout {
    uint32_t storage;
    uint32_t sizes;
    uint32_t storage_offset;
    uint32_t dtype;
    uint32_t data;
    uint8_t dtypes[64];  // Maps each of PyTorch's dtype codes to ours.
};

// Offsets in CPython's structures.
struct frame_layout {
    uint32_t frame_path_length;
    uint32_t frame_path[2];
    uint32_t code;
    uint32_t previous;
    uint32_t first_local;
    uint32_t instruction;
    uint32_t instruction_scale;
    uint32_t bytecode;
    uint32_t file;
    uint32_t function;
    uint32_t ascii_data;
    uint32_t compact_data;
    uint32_t callee;
    uint32_t object_type;
    uint32_t flags;
    uint32_t context_version;
};

struct python_plan {
    char library[MAX_SYMBOL];
    uint32_t minor;
    uint32_t collector_switch;
    bool is_free_threaded;
    struct frame_layout frames;
};

struct line_filter {
    uint32_t skipped_count;
    char skipped[MAX_SKIPPED_PATHS][MAX_SKIPPED_PATH];
    uint32_t module_method_count;
    char module_methods[MAX_MODULE_METHODS][MAX_SYMBOL];
    uint32_t library_mark_count;
    char library_marks[MAX_LIBRARY_MARKS][MAX_SYMBOL];
};

struct plan {
    bool is_exact, is_lossless, has_slow_ticks, counts_ranges, watches_cuda;
    uint32_t budget;
    char cupti[MAX_PATH];  // Empty unless kernels are to be timed.
    bool has_callbacks, has_allocator, has_tensors, has_python, has_lines;
    struct callback_plan callbacks;
    struct allocator_plan allocator;
    struct tensor_layout tensors;
    struct python_plan interpreter;
    struct line_filter lines;
    struct cursor functions;
};

// Sets the cursor's `failed` flag if the plan is malformed.
void plan_read(struct cursor map, struct plan *plan);

// Turns an array of dtype names into our codes.
void plan_read_dtypes(struct cursor array, uint8_t *codes, uint32_t limit);
