// Reads the shapes of matmuls, convolutions and attention, also inside roots that are not traced.
//
// They are few and have most of a model's time, so they get a callback of their own, which is far
// cheaper than reading a whole root's details. The gate knows them by the places of their calls.
#pragma once

#include "engines/torch/api.h"

// Call this once the op that was announced from `site` is known.
void arithmetic_note_site(const void *site, uint16_t op);

// It is false for nearly all other places, and calls nothing.
bool arithmetic_may_be_at(const void *site);
// Whether to add the callback to the call that is about to be announced from there.
bool arithmetic_draw(struct thread *thread, const void *site);
struct callback arithmetic_callback(void);
