#include "wire/plan.h"

#include <string.h>

#define READ_STRING(map, into, field) \
    unpack_string(unpack_key(map, #field), (into)->field, sizeof(into)->field)
#define READ_OFFSET(map, into, field) \
    ((into)->field = (uint32_t)unpack_uint(unpack_key(map, #field), MAX_OFFSET))
#define READ_STRINGS(map, into, field)                                           \
    read_strings(unpack_key(map, #field), *(into)->field, LENGTH((into)->field), \
                 sizeof *(into)->field)

// Returns how many there are.
static uint32_t read_strings(struct cursor array, char *strings, uint32_t limit, size_t capacity) {
    struct cursor item;
    uint32_t count = unpack_array(array, limit, &item);
    for (uint32_t i = 0; i < count; i++)
        unpack_string(unpack_next(&item), strings + i * capacity, capacity);
    return count;
}

void plan_read_dtypes(struct cursor array, uint8_t *codes, uint32_t limit) {
    struct cursor item;
    for (uint32_t i = 0, count = unpack_array(array, limit, &item); i < count; i++) {
        char name[MAX_DTYPE_NAME];
        unpack_string(unpack_next(&item), name, sizeof name);
        codes[i] = shape_dtype(name);
    }
}

static void read_callbacks(struct cursor map, struct callback_plan *plan) {
    READ_STRING(map, plan, library);
    READ_STRING(map, plan, get_active);
    READ_STRING(map, plan, add);
    READ_STRING(map, plan, remove);
    READ_STRING(map, plan, name);
    READ_STRING(map, plan, is_async);
    READ_STRING(map, plan, count_inputs);
    READ_STRING(map, plan, count_outputs);
    READ_STRING(map, plan, get_callbacks);
    READ_STRING(map, plan, construct);
    READ_STRING(map, plan, bindings);
    READ_STRING(map, plan, entry_prefix);
    READ_STRING(map, plan, evaluate_node);
    READ_STRING(map, plan, run_nodes);
    plan->libraries = unpack_key(map, "libraries");
    plan->factory_count = READ_STRINGS(map, plan, factories);
}

static void read_allocator(struct cursor map, struct allocator_plan *plan) {
    READ_STRING(map, plan, library);
    READ_STRING(map, plan, allocate);
    READ_STRING(map, plan, free);
}

static void read_tensors(struct cursor map, struct tensor_layout *layout) {
    READ_OFFSET(map, layout, storage);
    READ_OFFSET(map, layout, sizes);
    READ_OFFSET(map, layout, storage_offset);
    READ_OFFSET(map, layout, dtype);
    READ_OFFSET(map, layout, data);
    plan_read_dtypes(unpack_key(map, "dtypes"), layout->dtypes, LENGTH(layout->dtypes));
}

static void read_frames(struct cursor map, struct frame_layout *layout) {
    READ_OFFSET(map, layout, code);
    READ_OFFSET(map, layout, previous);
    READ_OFFSET(map, layout, first_local);
    READ_OFFSET(map, layout, instruction);
    READ_OFFSET(map, layout, instruction_scale);
    READ_OFFSET(map, layout, bytecode);
    READ_OFFSET(map, layout, file);
    READ_OFFSET(map, layout, function);
    READ_OFFSET(map, layout, ascii_data);
    READ_OFFSET(map, layout, compact_data);
    READ_OFFSET(map, layout, callee);
    READ_OFFSET(map, layout, object_type);
    READ_OFFSET(map, layout, flags);
    READ_OFFSET(map, layout, context_version);
    struct cursor item;
    layout->frame_path_length =
        unpack_array(unpack_key(map, "frame_path"), LENGTH(layout->frame_path), &item);
    for (uint32_t i = 0; i < layout->frame_path_length; i++)
        layout->frame_path[i] = (uint32_t)unpack_uint(unpack_next(&item), MAX_OFFSET);
}

static void read_python(struct cursor map, struct python_plan *plan) {
    READ_STRING(map, plan, library);
    READ_OFFSET(map, plan, minor);
    READ_OFFSET(map, plan, collector_switch);
    plan->is_free_threaded = unpack_bool(unpack_key(map, "is_free_threaded"));
    read_frames(unpack_key(map, "frames"), &plan->frames);
}

static void read_line_filter(struct cursor map, struct line_filter *filter) {
    filter->skipped_count = READ_STRINGS(map, filter, skipped);
    filter->module_method_count = READ_STRINGS(map, filter, module_methods);
    filter->library_mark_count = READ_STRINGS(map, filter, library_marks);
}

void plan_read(struct cursor map, struct plan *plan) {
    memset(plan, 0, sizeof *plan);
    plan->is_exact = unpack_bool(unpack_key(map, "exact"));
    plan->is_lossless = unpack_bool(unpack_key(map, "lossless"));
    plan->budget = (uint32_t)unpack_uint(unpack_key(map, "budget"), WHOLE_BUDGET);
    plan->has_slow_ticks = unpack_bool(unpack_key(map, "slow_ticks"));
    plan->counts_ranges = unpack_bool(unpack_key(map, "ranges"));
    plan->functions = unpack_key(map, "functions");

    struct cursor part;
    if ((plan->watches_cuda = is_present(part = unpack_key(map, "cuda"))))
        READ_STRING(part, plan, cupti);
    if ((plan->has_callbacks = is_present(part = unpack_key(map, "callbacks"))))
        read_callbacks(part, &plan->callbacks);
    if ((plan->has_allocator = is_present(part = unpack_key(map, "allocator"))))
        read_allocator(part, &plan->allocator);
    if ((plan->has_tensors = is_present(part = unpack_key(map, "tensors"))))
        read_tensors(part, &plan->tensors);
    if ((plan->has_python = is_present(part = unpack_key(map, "python"))))
        read_python(part, &plan->interpreter);
    if ((plan->has_lines = is_present(part = unpack_key(map, "lines"))))
        read_line_filter(part, &plan->lines);
}
