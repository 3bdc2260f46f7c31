// Sees PyTorch's ops through its RecordFunction callbacks, with none of its headers.
//
// One callback times every call. Having torch gather inputs and outputs costs more than that, so a
// second callback, which torch itself samples, asks for them.
#pragma once

#include "plan.h"

// Each returns a problem, or NULL. Finding takes the dynamic loader's lock.
const char *torch_callbacks_find(const struct callback_plan *plan);
const char *torch_callbacks_allow_details(const struct tensor_layout *layout);

// These take torch's lock. Details are for one call in `period`, or none if that is zero.
void torch_callbacks_set(bool is_timing, uint32_t detail_period);
