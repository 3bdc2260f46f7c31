#include "wire/shape.h"

#include <string.h>

#define DIGIT_BITS 7
#define DIGIT_MASK 0x7f
#define MORE_DIGITS 0x80

static char dtype_names[MAX_DTYPES][MAX_DTYPE_NAME];

uint8_t shape_dtype(const char *name) {
    for (uint8_t code = 1; *name && code < MAX_DTYPES; code++) {
        if (!*dtype_names[code]) strncat(dtype_names[code], name, MAX_DTYPE_NAME - 1);
        if (strcmp(dtype_names[code], name) == 0) return code;
    }
    return 0;
}

struct shape shape_of(unsigned dtype, const int64_t *dimensions, size_t rank) {
    const struct shape unknown = {0};
    struct shape shape = {0};
    if (dtype >= MAX_DTYPES || rank > sizeof shape.dimensions) return unknown;
    shape.dtype = (uint8_t)(dtype + 1);
    shape.rank = (uint8_t)rank;

    size_t used = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        if (dimensions[axis] < 0) return unknown;
        uint64_t rest = (uint64_t)dimensions[axis];
        do {
            if (used == sizeof shape.dimensions) return unknown;
            uint8_t digit = rest & DIGIT_MASK;
            rest >>= DIGIT_BITS;
            shape.dimensions[used++] = rest ? digit | MORE_DIGITS : digit;
        } while (rest);
    }
    return shape;
}

void pack_shape(struct packer *out, struct shape shape) {
    if (!shape_is_known(shape)) {
        pack_nil(out);
        pack_nil(out);
        return;
    }
    const char *dtype = dtype_names[shape.dtype - 1];
    pack_string(out, *dtype ? dtype : NULL);
    pack_array(out, shape.rank);
    size_t used = 0;
    for (unsigned axis = 0; axis < shape.rank; axis++) {
        uint64_t dimension = 0;
        for (unsigned shift = 0; used < sizeof shape.dimensions && shift < 64;
             shift += DIGIT_BITS) {
            uint8_t digit = shape.dimensions[used++];
            dimension |= (uint64_t)(digit & DIGIT_MASK) << shift;
            if (!(digit & MORE_DIGITS)) break;
        }
        pack_uint(out, dimension);
    }
}
