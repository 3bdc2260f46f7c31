// Finds the steps of a training loop. One ends with the first step of an optimizer that follows a
// backward pass, so accumulating gradients or having 2 optimizers makes no more steps.
#pragma once

#include "record/threads.h"

void steps_note_backward(void);

bool steps_is_optimizer_label(const char *name);
// Call this once such a label has ended.
void steps_end_optimizer(struct thread *thread, uint64_t now);

// The module that stands for the optimizer, if the thread is in its step. Else NO_NAME.
uint16_t steps_optimizer_module(const struct thread *thread);
