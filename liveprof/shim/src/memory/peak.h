// Says what was live when a device's tensors were at their highest in this epoch.
//
// Nothing is copied at a new peak, since a growing program has one at each allocation. Instead, the
// peaks are numbered, and a site saves its bytes when it first changes after one.
#pragma once

#include "record/buffers/tensor.h"
#include "record/threads.h"
#include "wire/batch.h"

// Smaller tensors have no site here, so that they cost the hooks nothing more.
#define LEAST_BYTES_OF_PEAK_SITE (32u << 10)

// Hooks call these, with a thread buffer held or the epoch pinned.

// Sets the tensor's `peak_site`. Call this before the device's level is raised.
void peak_add_tensor(struct thread *thread, struct tensor *tensor);
void peak_remove_tensor(const struct tensor *tensor);
void peak_note_level(uint8_t device, uint64_t live);

// Writes the peaks that are new. One that is hardly higher waits for a while, unless this is the
// last tick.
void peak_write_changes(struct batch *batch, bool is_final);
void peak_write_all(struct batch *batch);
// No hook may be running.
void peak_forget(void);
