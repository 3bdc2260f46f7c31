// Encodes UTF-8 without allocating.
#pragma once

#include "base/common.h"

// Writes at most four bytes, and returns how many.
static inline size_t put_utf8(char *out, uint32_t character) {
    static const uint8_t leading_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (size_t i = more; i > 0; i--, character >>= 6) out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(leading_bits[more] | character);
    return more + 1;
}
