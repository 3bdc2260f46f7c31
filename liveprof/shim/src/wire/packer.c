#include "wire/packer.h"

#include <stdlib.h>
#include <string.h>

#include "wire/msgpack.h"

#define FIRST_CAPACITY 4096
#define MAX_CAPACITY (16u << 20)

static bool make_room(struct packer *out, size_t extra) {
    if (out->length + extra <= out->capacity) return true;
    size_t capacity = out->capacity ? out->capacity : FIRST_CAPACITY;
    while (capacity < out->length + extra) capacity *= 2;
    uint8_t *bytes = capacity <= MAX_CAPACITY ? realloc(out->bytes, capacity) : NULL;
    if (!bytes) return false;
    out->bytes = bytes;
    out->capacity = capacity;
    return true;
}

void packer_append(struct packer *out, const void *bytes, size_t length) {
    if (out->failed || !length) return;
    out->failed = !make_room(out, length);
    if (out->failed) return;
    memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
}

void packer_free(struct packer *out) {
    free(out->bytes);
    *out = (struct packer){0};
}

// A type byte, then the low `width` bytes of the value, big-endian.
static void pack_tagged(struct packer *out, unsigned type, uint64_t value, size_t width) {
    uint8_t bytes[1 + sizeof value] = {(uint8_t)type};
    for (size_t i = 0; i < width; i++) bytes[width - i] = (uint8_t)(value >> (8 * i));
    packer_append(out, bytes, 1 + width);
}

static void patch_uint32(struct packer *out, size_t offset, uint32_t value) {
    uint32_t big_endian = __builtin_bswap32(value);
    if (!out->failed) memcpy(out->bytes + offset, &big_endian, sizeof big_endian);
}

void pack_nil(struct packer *out) {
    pack_tagged(out, MSGPACK_NIL, 0, 0);
}

void pack_bool(struct packer *out, bool value) {
    pack_tagged(out, value ? MSGPACK_TRUE : MSGPACK_FALSE, 0, 0);
}

void pack_uint(struct packer *out, uint64_t value) {
    if (value <= MSGPACK_FIXINT_MAX) pack_tagged(out, (unsigned)value, 0, 0);
    else if (value <= UINT8_MAX) pack_tagged(out, MSGPACK_UINT8, value, 1);
    else if (value <= UINT16_MAX) pack_tagged(out, MSGPACK_UINT16, value, 2);
    else if (value <= UINT32_MAX) pack_tagged(out, MSGPACK_UINT32, value, 4);
    else pack_tagged(out, MSGPACK_UINT64, value, 8);
}

void pack_text(struct packer *out, struct text text) {
    size_t length = text.length;
    if (length < MSGPACK_FIX_BYTES) pack_tagged(out, MSGPACK_FIXSTR | (unsigned)length, 0, 0);
    else if (length <= UINT8_MAX) pack_tagged(out, MSGPACK_STR8, length, 1);
    else pack_tagged(out, MSGPACK_STR32, length, 4);
    packer_append(out, text.bytes, length);
}

uint8_t *pack_zeroed_bytes(struct packer *out, size_t length) {
    pack_tagged(out, MSGPACK_BIN32, length, 4);
    if (out->failed || (out->failed = !make_room(out, length))) return NULL;
    out->length += length;
    return memset(out->bytes + out->length - length, 0, length);
}

void pack_string(struct packer *out, const char *string) {
    if (string) pack_text(out, (struct text){string, strlen(string)});
    else pack_nil(out);
}

void pack_array(struct packer *out, uint32_t count) {
    if (count < MSGPACK_FIX_ITEMS) pack_tagged(out, MSGPACK_FIXARRAY | count, 0, 0);
    else pack_tagged(out, MSGPACK_ARRAY32, count, 4);
}

void pack_map(struct packer *out, uint32_t count) {
    if (count < MSGPACK_FIX_ITEMS) pack_tagged(out, MSGPACK_FIXMAP | count, 0, 0);
    else pack_tagged(out, MSGPACK_MAP32, count, 4);
}

struct open_array pack_array_begin(struct packer *out) {
    struct open_array array = {.count_offset = out->length + 1};
    pack_tagged(out, MSGPACK_ARRAY32, 0, 4);
    return array;
}

void pack_array_end(struct packer *out, struct open_array array) {
    patch_uint32(out, array.count_offset, array.count);
}

size_t pack_frame_begin(struct packer *out) {
    size_t frame_offset = out->length;
    packer_append(out, (uint8_t[FRAME_HEADER_SIZE]){0}, FRAME_HEADER_SIZE);
    return frame_offset;
}

void pack_frame_end(struct packer *out, size_t frame_offset) {
    patch_uint32(out, frame_offset, (uint32_t)(out->length - frame_offset - FRAME_HEADER_SIZE));
}
