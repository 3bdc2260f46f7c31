// Takes the calls of `liveprof_sim.h`.
//
// A call takes the journal out of its place, as a hook does its bank, and so has all of the
// simulation to itself. It may wait for another of the simulator's threads, but never for ours.
#pragma once

#include "record/thread_buffer.h"
#include "wire/batch.h"

// In the table of ops, a layer's name is behind this byte. No UTF-8 has it.
#define LAYER_MARK '\xfe'

// Returns the header's table of calls, or NULL.
EXPORTED const void *liveprof_sim_open(void);

bool simulation_is_open(void);
// Swaps in an empty journal, and hands the totals of the full one to `drain`.
void simulation_collect(void (*drain)(struct thread_buffer *), uint64_t timeout);
// What was just collected, and the present state.
void simulation_write_tick(struct batch *batch);
void simulation_write_keyframe(struct batch *batch);
void simulation_forget_after_fork(void);
