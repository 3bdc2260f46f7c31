// Takes the calls of `liveprof_sim.h`.
//
// A call takes the simulation buffer out of its shared pointer, as a hook takes its thread buffer.
// That gives it the whole simulation to itself. It may wait for another of the simulator's threads,
// but for ours only if a viewer has asked for that: see `request_log.h`.
#pragma once

#include "record/buffers/thread_buffer.h"
#include "wire/batch.h"

// Call each of these once. Between the two, the table of ops must have been initialized.
bool simulation_init(void);
void simulation_open(void);

// Returns the header's table of calls, or NULL if the simulation is not open.
const struct liveprof_sim *simulation_calls(void);
bool simulation_is_open(void);
// Swaps in an empty simulation buffer, and hands the totals of the full one to `drain`.
void simulation_collect(void (*drain)(struct thread_buffer *), uint64_t timeout);
// Writes what was just collected, and the present state.
void simulation_write_tick(struct batch *batch);
void simulation_write_keyframe(struct batch *batch);
void simulation_forget_after_fork(void);
