// Gathers what the hooks have counted into ticks, and keeps the totals for keyframes.
#pragma once

#include "wire/packer.h"

bool collector_init(void);

// From any thread: names the engine that has loaded the shim itself. Returns whether it is the
// first.
bool collector_announce_engine(const char *name);

// Begins a new epoch, with all totals at 0. Returns false if there is no memory, or if the last
// epoch could not be stopped.
bool collector_start(void);
// Stops the counting and frees its memory. Returns false if a thread is still inside a hook.
bool collector_stop(void);

// Writes a frame of what has changed since the last one. A tick that `is_final` lists the youngest
// tensors too, since there may be no later one for them to outlive.
void collector_write_tick(struct packer *out, bool is_final);
// Writes a frame with the totals and the state as of the last tick. To a subscriber, what was
// counted during its `pauses` is not its own, so each of those starts an epoch with another id.
void collector_write_keyframe(struct packer *out, uint32_t pauses);
