// The allocation-site cache remembers which op allocates at each site in the Python code. It names
// the op of a tensor that is allocated while sampling has the op hooks off.
#pragma once

#include "base/common.h"

// Any thread may call these. `site` is the hash in `struct python_line`.
void site_cache_note(uint64_t site, uint16_t op);
// Returns NO_NAME if no op is known, or if several ops allocate at the site.
uint16_t site_cache_op(uint64_t site);
