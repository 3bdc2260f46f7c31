// Reads the tensors among an op's inputs and outputs, through offsets measured in the target.
#pragma once

#include "record/threads.h"
#include "wire/plan.h"

// c10::IValue.
struct torch_value {
    const void *payload;
    uint32_t tag;
};
_Static_assert(sizeof(struct torch_value) == 16, "the size of an IValue");

// The first layout stays, since hooks may be reading it.
void torch_tensors_use_layout(const struct tensor_layout *layout);

// Notes the shapes of the inputs. If `*module` is unknown, it is set from the first parameter.
void torch_read_inputs(const struct torch_value *values, size_t count, struct details *details,
                       uint16_t *module);
void torch_read_outputs(const struct torch_value *values, size_t count, struct details *details);

void torch_shape_new_tensor(const void *tensor);

// Gives each allocation of this call the shape of the output that it turns out to hold.
void torch_shape_allocations(const struct torch_value *values, size_t count, uint64_t call_start);
