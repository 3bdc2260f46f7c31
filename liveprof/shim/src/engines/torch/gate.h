// The gate decides, for each call in PyTorch, whether our callbacks see it.
//
// Before every op, node and label, PyTorch asks one of two functions which callbacks to run. Their
// slots lead here. We pass on what other tools have registered, and add ours only to the calls that
// are traced. So the others run at full speed, and no lock of torch's is needed to choose.
#pragma once

#include "wire/plan.h"

// Returns a problem, or NULL. Takes the dynamic loader's lock. Call it for each plan, since it also
// finds the slots of libraries that are new.
const char *gate_find(const struct callback_plan *plan);
// The caller holds the fork lock. Returns false if the kernel refuses.
bool gate_set(bool is_wanted);
