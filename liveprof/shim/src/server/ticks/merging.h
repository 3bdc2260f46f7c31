// Merges the rows of thread buffers into totals, and estimates the calls inside untraced roots.
#pragma once

#include "record/buffers/counter_table.h"
#include "record/call_trees.h"

// Returns the row's op if it is of untraced roots whose own call tree is not known, and else 0.
// Neither the row nor the trees need be well formed.
uint16_t merge_row(struct counter_table *into, const struct counter_row *row,
                   const struct call_trees *trees);
