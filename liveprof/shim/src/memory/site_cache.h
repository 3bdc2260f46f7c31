// Remembers which op allocates at each place in the Python code, for while ops are not being seen.
#pragma once

#include "base/common.h"

// From any thread. `site` is a hash.
void site_cache_note(uint64_t site, uint16_t op);
// NO_NAME if none is known, or if several share the place.
uint16_t site_cache_op(uint64_t site);
