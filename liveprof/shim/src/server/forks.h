// What becomes of the shim when the target forks. The child has no thread or descriptor of ours.
#pragma once

#include "base/common.h"

bool forks_watch(void);
