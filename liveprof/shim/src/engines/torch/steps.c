#include "engines/torch/steps.h"

#include <string.h>

#include "base/clock.h"
#include "record/modules.h"
#include "record/spans.h"

#define OPTIMIZER_LABEL "Optimizer.step#"
// `protocol/events/core.py` has these two names as well.
#define STEP_NAME "optimizer step"
#define OPTIMIZER_MODULE "(optimizer)"

// It is not a thread's own, since a GPU's backward pass runs on another thread.
HOT_DATA static bool has_gradients;

INLINED void steps_note_backward(void) {
    if (UNLIKELY(!LOAD(has_gradients))) STORE(has_gradients, true);
}

bool steps_is_optimizer_label(const char *name) {
    return !strncmp(name, OPTIMIZER_LABEL, strlen(OPTIMIZER_LABEL));
}

static bool is_in_optimizer(const struct thread *thread) {
    for (uint32_t index = 0; index < thread->depth; index++)
        if (thread->tables->calls[index].is_optimizer) return true;
    return false;
}

void steps_end_optimizer(struct thread *thread, uint64_t now) {
    // One optimizer may wrap another, or be run for each parameter by a hook of the backward pass.
    for (uint32_t index = 0; index < thread->depth; index++)
        if (thread->tables->calls[index].is_node) return;
    if (is_in_optimizer(thread) || !EXCHANGE(has_gradients, false)) return;
    if (thread->step_start)
        span_count(STEP_SPAN, STEP_NAME, clock_between(thread->step_start, now));
    thread->step_start = now;
}

uint16_t steps_optimizer_module(const struct thread *thread) {
    if (!is_in_optimizer(thread)) return NO_NAME;
    return names_intern(&module_names, (struct text){OPTIMIZER_MODULE, strlen(OPTIMIZER_MODULE)});
}
