#include "engines/torch/tensors.h"

#include "memory/tensor_table.h"
#include "record/modules.h"

#define TAG_TENSOR 1
#define INLINE_RANK 5  // c10::impl::SizesAndStrides keeps more dimensions than this on the heap.
#define MAX_VALUES 32

static struct tensor_layout layout;
static bool has_layout;

void torch_tensors_use_layout(const struct tensor_layout *wanted) {
    if (has_layout) return;
    layout = *wanted;
    has_layout = true;
}

static struct shape shape_of_tensor(const void *tensor) {
    size_t rank = FIELD(size_t, tensor, layout.sizes);
    const void *sizes = (const char *)tensor + layout.sizes + sizeof rank;
    if (rank > INLINE_RANK) sizes = FIELD(void *, sizes, 0);
    uint16_t dtype = FIELD(uint16_t, tensor, layout.dtype);
    return shape_of(dtype < LENGTH(layout.dtypes) ? layout.dtypes[dtype] : 0, sizes, rank);
}

// All zero for a tensor without storage, such as a sparse or undefined one.
static struct module_place place_of(const void *tensor) {
    const void *storage = FIELD(void *, tensor, layout.storage);
    if (!storage) return (struct module_place){0, 0, 0};
    return (struct module_place){(uintptr_t)storage, FIELD(uint64_t, storage, layout.data),
                                 FIELD(uint64_t, tensor, layout.storage_offset)};
}

void torch_read_inputs(const struct torch_value *values, size_t count, struct details *details,
                       uint16_t *module) {
    struct inputs *inputs = &details->inputs;
    *details = (struct details){0};
    for (size_t i = 0; i < count && i < MAX_VALUES; i++) {
        if (values[i].tag != TAG_TENSOR) continue;
        struct module_place place = place_of(values[i].payload);
        if (!place.object) continue;
        if (!inputs->count) details->first_storage = place.object;
        if (inputs->count < MAX_INPUTS)
            inputs->shapes[inputs->count++] = shape_of_tensor(values[i].payload);
        if (*module == NO_NAME) *module = module_at(place);
    }
}

void torch_read_outputs(const struct torch_value *values, size_t count, struct details *details) {
    for (size_t i = 0; i < count && i < MAX_VALUES && details->output_count < MAX_OUTPUTS; i++) {
        uint64_t storage = values[i].tag == TAG_TENSOR ? place_of(values[i].payload).object : 0;
        if (!storage) continue;
        if (!details->output_count) details->has_new_output = storage != details->first_storage;
        details->outputs[details->output_count++] = shape_of_tensor(values[i].payload);
    }
}

static void set_shape(uint64_t address, uint64_t allocated_since, const void *tensor) {
    if (!tensor_table_may_have(address) || !threads_pin_epoch()) return;
    tensor_table_set_shape(address, allocated_since, shape_of_tensor(tensor));
    threads_unpin_epoch();
}

NOT_INLINED void torch_shape_new_tensor(const void *tensor) {
    struct module_place place = place_of(tensor);
    if (place.detail) set_shape(place.detail, 0, tensor);
}

void torch_shape_allocations(const struct torch_value *values, size_t count, uint64_t call_start) {
    for (size_t i = 0; i < count && i < MAX_VALUES; i++) {
        if (values[i].tag != TAG_TENSOR) continue;
        struct module_place place = place_of(values[i].payload);
        if (place.detail && !place.offset) set_shape(place.detail, call_start, values[i].payload);
    }
}
