// Reads msgpack that may be garbage. A cursor points at one value and is passed by value; asking
// for the wrong type, or reading past the end, sets the shared `failed` flag and yields zero.
#pragma once

#include "base/common.h"

struct cursor {
    const uint8_t *at;  // NULL for a value that is absent.
    const uint8_t *end;
    bool *failed;
};

// Returns false for nil and for a key that the map lacks.
bool is_present(struct cursor value);
struct cursor unpack_key(struct cursor map, const char *key);

bool unpack_bool(struct cursor value);
uint64_t unpack_uint(struct cursor value, uint64_t limit);
struct text unpack_text(struct cursor value);
// Copies with a terminating NUL. A string that does not fit is a failure.
void unpack_string(struct cursor value, char *string, size_t capacity);

// Returns the length, at most `limit`, and points `item` at the first item.
uint32_t unpack_array(struct cursor array, uint32_t limit, struct cursor *item);
// Returns the value under the cursor and moves the cursor to the one after it.
struct cursor unpack_next(struct cursor *item);

bool text_equals(struct text text, const char *string);
