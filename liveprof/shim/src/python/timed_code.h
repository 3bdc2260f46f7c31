// Times functions on Python 3.11, with the code that `cpython/bytecode.py` has rewritten.
//
// That code's prologue pushes None. Python keeps a private copy of the bytecode to run, and only
// there do we change the prologue to push `+starter`, a timer that stops when it is dropped.
// Likewise, `-starter` comes before each yield and `~starter` after it. So whoever pickles,
// marshals or compiles the function gets code that has nothing of ours in it.
#pragma once

#include "python/timed_functions.h"

extern const struct timing_method timing_by_code;

// On Python 3.11: whether the function made from this constant goes straight into a variable. If a
// decorator got it, we might never find it again to put its own code back.
bool timed_code_is_stored_plainly(PyObject *outer_code, ptrdiff_t constant_index);
