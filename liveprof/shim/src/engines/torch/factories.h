// Hooks the functions through which PyTorch makes a new tensor, to learn its shape. That reaches
// tensors which no sampled call returns, such as one large buffer among a million small ones.
#pragma once

#include "wire/plan.h"

// Factories that this version of PyTorch lacks are skipped. Takes the dynamic loader's lock.
void torch_factories_find(const struct callback_plan *plan);
void torch_factories_set(bool is_wanted);
