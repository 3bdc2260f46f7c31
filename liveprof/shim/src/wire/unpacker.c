#include "wire/unpacker.h"

#include <string.h>

#include "wire/msgpack.h"

enum type { INVALID, NIL, BOOLEAN, UNSIGNED, STRING, ARRAY, MAP, OTHER };

struct header {
    enum type type;
    uint64_t number;  // The value itself, or a count of bytes, items or pairs.
};

static size_t bytes_left(const struct cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static struct header read_number(struct cursor *cursor, enum type type, size_t width) {
    if (bytes_left(cursor) < width) return (struct header){INVALID, 0};
    uint64_t number = 0;
    while (width--) number = number << 8 | *cursor->at++;
    return (struct header){type, number};
}

static struct header read_header(struct cursor *cursor) {
    if (!cursor->at || !bytes_left(cursor)) return (struct header){INVALID, 0};
    unsigned first = *cursor->at++;
    if (first <= MSGPACK_FIXINT_MAX) return (struct header){UNSIGNED, first};
    if (first < MSGPACK_FIXARRAY) return (struct header){MAP, first - MSGPACK_FIXMAP};
    if (first < MSGPACK_FIXSTR) return (struct header){ARRAY, first - MSGPACK_FIXARRAY};
    if (first < MSGPACK_NIL) return (struct header){STRING, first - MSGPACK_FIXSTR};
    if (first >= MSGPACK_NEGATIVE_FIXINT) return (struct header){OTHER, 0};
    switch (first) {
    case MSGPACK_NIL:
        return (struct header){NIL, 0};
    case MSGPACK_FALSE ... MSGPACK_TRUE:
        return (struct header){BOOLEAN, first == MSGPACK_TRUE};
    case MSGPACK_BIN8 ... MSGPACK_BIN32:
        return read_number(cursor, STRING, 1u << (first - MSGPACK_BIN8));
    case MSGPACK_FLOAT32 ... MSGPACK_FLOAT64:
        return read_number(cursor, OTHER, 4u << (first - MSGPACK_FLOAT32));
    case MSGPACK_UINT8 ... MSGPACK_UINT64:
        return read_number(cursor, UNSIGNED, 1u << (first - MSGPACK_UINT8));
    case MSGPACK_INT8 ... MSGPACK_INT64:
        return read_number(cursor, OTHER, 1u << (first - MSGPACK_INT8));
    case MSGPACK_STR8 ... MSGPACK_STR32:
        return read_number(cursor, STRING, 1u << (first - MSGPACK_STR8));
    case MSGPACK_ARRAY16 ... MSGPACK_ARRAY32:
        return read_number(cursor, ARRAY, 2u << (first - MSGPACK_ARRAY16));
    case MSGPACK_MAP16 ... MSGPACK_MAP32:
        return read_number(cursor, MAP, 2u << (first - MSGPACK_MAP16));
    default:
        return (struct header){INVALID, 0};
    }
}

static uint64_t expect(struct cursor *cursor, enum type type, uint64_t limit) {
    struct header header = read_header(cursor);
    bool is_sized = type == STRING || type == ARRAY || type == MAP;
    if (header.type == type && header.number <= limit &&
        (!is_sized || header.number <= bytes_left(cursor)))
        return header.number;
    *cursor->failed = true;
    return 0;
}

struct cursor unpack_next(struct cursor *item) {
    struct cursor value = *item;
    // A count, not recursion: nesting of any depth must not overflow our stack.
    for (uint64_t unread = 1; unread; unread--) {
        struct header header = read_header(item);
        if (header.type == INVALID || (header.type == STRING && header.number > bytes_left(item))) {
            *item->failed = true;
            item->at = NULL;
            return *item;
        }
        if (header.type == STRING) item->at += header.number;
        if (header.type == ARRAY) unread += header.number;
        if (header.type == MAP) unread += 2 * header.number;
    }
    return value;
}

bool is_present(struct cursor value) {
    return value.at && read_header(&value).type != NIL;
}

struct cursor unpack_key(struct cursor map, const char *key) {
    for (uint64_t pairs = expect(&map, MAP, UINT32_MAX); pairs && !*map.failed; pairs--) {
        struct text name = unpack_text(unpack_next(&map));
        struct cursor value = unpack_next(&map);
        if (text_equals(name, key)) return value;
    }
    map.at = NULL;
    return map;
}

bool unpack_bool(struct cursor value) {
    return expect(&value, BOOLEAN, 1);
}

uint64_t unpack_uint(struct cursor value, uint64_t limit) {
    return expect(&value, UNSIGNED, limit);
}

struct text unpack_text(struct cursor value) {
    size_t length = expect(&value, STRING, UINT32_MAX);
    return (struct text){length ? (const char *)value.at : "", length};
}

void unpack_string(struct cursor value, char *string, size_t capacity) {
    size_t length = expect(&value, STRING, capacity - 1);
    if (length) memcpy(string, value.at, length);
    string[length] = '\0';
}

uint32_t unpack_array(struct cursor array, uint32_t limit, struct cursor *item) {
    *item = array;
    return (uint32_t)expect(item, ARRAY, limit);
}

bool text_equals(struct text text, const char *string) {
    return text.length == strlen(string) && memcmp(text.bytes, string, text.length) == 0;
}
