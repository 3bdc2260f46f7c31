// Receives the spans and steps of the program's own `liveprof` package, which may be of any
// version.
//
// This is the shim's side of the one stable interface in `docs/protocol.md`. The package's side is
// `api/spans.py`.
#pragma once

#include "base/common.h"

// Adds our sinks to the package's lists, or removes them. The caller holds the GIL, and clears any
// exception. It does nothing if the package has not been imported.
void span_sinks_set(bool is_wanted);
