// Sees PyTorch's ops through its RecordFunction callbacks, with none of its headers.
//
// One callback times every call. A second, which comes and goes, asks for inputs and outputs.
#pragma once

#include "plan.h"

// Each returns a problem, or NULL. Finding takes the dynamic loader's lock.
const char *torch_callbacks_find(const struct callback_plan *plan);
const char *torch_callbacks_allow_details(const struct tensor_layout *layout);

// Takes torch's lock if anything changes.
void torch_callbacks_set(bool is_timing, bool is_detailing);

// After a change, each thread takes torch's lock at its next op, to copy the callbacks. In a forked
// child that lock could be held for ever, so the thread that forks makes its copy beforehand.
void torch_callbacks_refresh_thread(void);
