// Gathers what the hooks have counted into ticks, and keeps the totals that keyframes restate.
#pragma once

#include "wire/packer.h"

bool collector_init(void);

// From any thread: names the engine that has loaded the shim itself. Returns whether it is the
// first.
bool collector_announce_engine(const char *name);

// Begins a new epoch, with all totals at zero. False if there is no memory, or no stop.
bool collector_start(void);
// Stops the counting and gives its memory back. False if that must wait for a thread in a hook.
bool collector_stop(void);

// Writes a frame of what has changed since the last one. A tick that `is_final` lists the youngest
// tensors too, since there may be no later one for them to outlive.
void collector_write_tick(struct packer *out, bool is_final);
// Writes a frame that restates everything up to the last tick.
void collector_write_keyframe(struct packer *out);
