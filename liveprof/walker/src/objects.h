// Charges a Python object to its place, and reaches what it refers to.
#pragma once

#include "frontier.h"
#include "types.h"

void object_visit(uint64_t object, const struct type *type, struct place place);

// Whether it is small and holds nothing, so that it needs no node.
bool object_is_trivial(uint64_t object, const struct type *type);
// Whether it holds so much that its items get no nodes.
bool object_is_summed(uint64_t object, const struct type *type);
enum stage object_stage(const struct type *type, bool is_summed);
