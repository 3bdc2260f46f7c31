// Turns the timing of PyTorch's ops on and off: `entries.h` and `gate.h`, or where the gate cannot
// be used, callbacks that see every call.
#pragma once

#include "wire/plan.h"

// Each returns a problem, or NULL. Finding takes the dynamic loader's lock.
const char *op_hooks_find(const struct callback_plan *plan);
const char *op_hooks_allow_details(const struct tensor_layout *layout);

// Why every call has to be traced, whatever the budget. NULL if there is no such need.
const char *op_hooks_gate_problem(void);

// The caller holds the fork lock.
void op_hooks_set(bool is_wanted, bool reads_details);
