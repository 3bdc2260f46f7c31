// The RecordFunction callbacks, which time the calls that no entry has wrapped. `gate.h` hands them
// to PyTorch for one call at a time.
#pragma once

#include "engines/torch/api.h"

// Returns the callback for a call in this scope. One that `is_detailed` needs inputs and outputs.
struct callback callback_for(enum scope scope, bool is_detailed);
// For a call that an entry is timing already, this only reads the inputs and outputs.
struct callback callback_for_details(void);
