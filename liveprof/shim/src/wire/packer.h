// Writes msgpack into a growing buffer. Running out of memory sets `failed` and makes further
// writes do nothing, so callers check once, at the end.
#pragma once

#include "base/common.h"

struct packer {
    uint8_t *bytes;
    size_t length;
    size_t capacity;
    bool failed;
};

void packer_append(struct packer *out, const void *bytes, size_t length);
void packer_free(struct packer *out);

void pack_nil(struct packer *out);
void pack_bool(struct packer *out, bool value);
void pack_uint(struct packer *out, uint64_t value);
void pack_text(struct packer *out, struct text text);
// Returns the bytes for the caller to fill in, or NULL.
uint8_t *pack_zeroed_bytes(struct packer *out, size_t length);
// NULL becomes nil.
void pack_string(struct packer *out, const char *string);
void pack_array(struct packer *out, uint32_t count);
void pack_map(struct packer *out, uint32_t count);

// An array whose length is only known at its end. The caller counts the items.
struct open_array {
    size_t count_offset;
    uint32_t count;
};
struct open_array pack_array_begin(struct packer *out);
void pack_array_end(struct packer *out, struct open_array array);

// A frame is one msgpack value behind its length, in four big-endian bytes.
#define FRAME_HEADER_SIZE 4
size_t pack_frame_begin(struct packer *out);
void pack_frame_end(struct packer *out, size_t frame_offset);
