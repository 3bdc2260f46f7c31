// Remembers which op allocates at each place in the Python code, for while ops are not being seen.
#pragma once

#include "base/common.h"

// From any thread. `place` is a hash.
void makers_note(uint64_t place, uint16_t op);
// NO_NAME if none is known, or if several share the place.
uint16_t maker_at(uint64_t place);
