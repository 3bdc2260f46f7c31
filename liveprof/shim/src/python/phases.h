// The phase of a training step that a thread is in.
// `analysis/model/rows/steps.py` has the same names.
#pragma once

#include "record/threads.h"

enum phase { NO_PHASE, PHASE_DATA, PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER, PHASE_OTHER };

// `module` is the one whose method is running, if any.
enum phase phase_of(const struct thread *thread, uint16_t module);
const char *phase_name(enum phase phase);
