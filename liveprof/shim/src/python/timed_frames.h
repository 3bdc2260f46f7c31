// Times functions on Python 3.9 and 3.10, through the hook on frame evaluation (PEP 523). Those
// versions evaluate each frame in a call of its own anyway, so the hook changes nothing else.
#pragma once

#include "python/timed_functions.h"

extern const struct timing_method timing_by_frames;
