// Makes a last tick from the counter file of a process that has ended without one.
//
// This runs in the viewer, which loads its own copy of the library. It lives here so that one piece
// of code turns counts into events. The file comes from another process, so nothing in it is
// trusted: no pointer is followed, and each count is read once and bounded.
#pragma once

#include "wire/packer.h"

// `received` is the time of the last tick that the viewer has, or 0. Both times are by that
// process's monotonic clock. Writes nothing if it was not counting. Returns false if some counts
// since `received` are missing.
bool salvage(int file, uint64_t received, uint64_t now, struct packer *out);
