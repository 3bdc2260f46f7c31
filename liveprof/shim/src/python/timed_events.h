// Times functions on Python 3.12 and later, through `sys.monitoring`.
#pragma once

#include "python/timed_functions.h"

extern const struct timing_method timing_by_events;
