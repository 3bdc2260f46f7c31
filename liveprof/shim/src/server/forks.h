// What becomes of the shim when the target forks. The child has no thread of ours, and unless a
// viewer follows it, no hook or descriptor. See `heirs.h`.
#pragma once

#include "base/common.h"

bool forks_watch(void);
