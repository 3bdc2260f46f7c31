// The shim's own messages, for a viewer's `--log`. The target's stderr is not ours to write to.
#pragma once

#include "wire/packer.h"

// Both are for the server's thread only.

// The latest 64 messages are kept, so a viewer also learns what happened before it connected.
__attribute__((format(printf, 1, 2))) void log_message(const char *format, ...);
// Packs a frame for each message from number `*sent` on, and advances `*sent`.
void log_write(struct packer *out, uint64_t *sent);
