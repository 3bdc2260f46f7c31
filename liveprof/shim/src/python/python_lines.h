// The Python line and module that the calling thread is in, read from its frames without the GIL.
//
// Taking the GIL in a hook could deadlock, and PyThreadState_GetFrame() crashes without it. But a
// thread's own frames cannot change while it is inside a hook, so reading them is safe.
#pragma once

#include "base/names.h"
#include "record/threads.h"
#include "wire/batch.h"
#include "wire/plan.h"

bool python_lines_init(void);

// Returns a problem, or NULL. The first filter stays, since hooks may be reading it.
const char *python_lines_enable(const struct line_filter *filter);

// The innermost line outside the skipped paths, or NO_NAME.
uint16_t python_current_line(struct thread *thread);

// The innermost known module that is being called, or NO_NAME. It notes models that have no name.
uint16_t python_current_module(struct thread *thread);

// Whether one of its frames is torch.compile's.
bool python_is_compiling(struct thread *thread);

// Writes the names with an id above `reported`. See batch_new_names().
uint32_t python_lines_write_names(struct batch *batch, uint32_t reported);
