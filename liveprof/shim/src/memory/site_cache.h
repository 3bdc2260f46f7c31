// The allocation-site cache names the op that allocates inside a root that is not an operator, such
// as a backward node. Only a traced root shows that op, but all share the signature up to there.
#pragma once

#include "record/threads.h"

// Any thread may call these.
void site_cache_note(const struct call *root, uint16_t op);
// Returns NO_NAME if no op is known.
uint16_t site_cache_op(const struct call *root);
