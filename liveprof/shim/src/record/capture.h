// Lists every single call for a few seconds, in one buffer that is read out afterwards.
#pragma once

#include "wire/packer.h"

#define MAX_CAPTURE_DURATION (30 * SECOND)
#define BACKGROUND_TID 0
// A GPU's stream stands where a thread would. No tid has this bit.
#define STREAM_TID(ordinal, stream) (1u << 30 | (ordinal) << 24 | ((stream) & 0xffffff))

// Unmaps the buffer, unless a capture is under way. No hook may be running.
void capture_release(void);

// Returns false if a capture is under way. `owner` only tells subscribers apart.
bool capture_start(const void *owner, uint64_t duration);
// Ends the capture if it is this owner's, and frees its memory.
void capture_drop(const void *owner);
bool capture_is_on(void);
bool capture_has_stopped(void);
bool capture_is_owned_by(const void *owner);
void capture_forget_after_fork(void);

// Stops the listing, and writes a frame of the next calls. Returns whether another frame follows.
bool capture_write_next(struct packer *out);

// The calling hook holds its thread buffer. Times are by clock_fast().
void capture_call(uint32_t tid, uint16_t op, uint64_t start, uint64_t end);
