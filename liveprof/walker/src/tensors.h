// PyTorch's tensors, their gradients, and the autograd graphs behind them.
#pragma once

#include "frontier.h"

void tensor_visit(uint64_t object, struct place place);
void function_context_visit(uint64_t object, uint64_t size, struct place place);
// For a word of a C++ object, which may point to a tensor or to a node of a graph.
void tensors_reach_native(uint64_t address, struct place place, enum origin origin);
// Charges a StorageImpl, unless it has been already.
void storage_visit(uint64_t storage, struct place place);

// Some attributes of modules and optimizers say what kind of tensors they hold.
void tensors_heed_attribute(struct place holder, uint64_t name, struct place *place,
                            enum stage *stage);
