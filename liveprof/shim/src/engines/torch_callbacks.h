// Sees PyTorch's ops through its RecordFunction callbacks, with none of its headers.
//
// One callback times labels, such as an optimizer's step or a collective, which are few and long.
// A second times all other calls, and a third asks for inputs and outputs. Those two come and go.
#pragma once

#include "record/sampling.h"
#include "wire/plan.h"

// Each returns a problem, or NULL. Finding takes the dynamic loader's lock.
const char *torch_callbacks_find(const struct callback_plan *plan);
const char *torch_callbacks_allow_details(const struct tensor_layout *layout);

// Takes torch's lock if anything changes.
void torch_callbacks_set(bool is_timing, struct sampling_due due);

// After a change, each thread takes torch's lock at its next op, to copy the callbacks. If a fork
// came just then, the child has a lock that nobody will release.
void torch_callbacks_unlock_after_fork(void);
