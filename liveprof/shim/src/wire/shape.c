#include "wire/shape.h"

#include <stdlib.h>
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

static uint64_t next_size(const struct shape *shape, size_t *used) {
    uint64_t size = 0;
    for (unsigned shift = 0; *used < sizeof shape->dimensions && shift < 64; shift += DIGIT_BITS) {
        uint8_t digit = shape->dimensions[(*used)++];
        size |= (uint64_t)(digit & DIGIT_MASK) << shift;
        if (!(digit & MORE_DIGITS)) break;
    }
    return size;
}

uint64_t shape_size(struct shape shape, int axis) {
    if (axis < 0) axis += shape.rank;
    uint64_t size = 1;
    size_t used = 0;
    for (int index = 0; axis < shape.rank && index <= axis; index++)
        size = next_size(&shape, &used);
    return size;
}

uint64_t shape_elements(struct shape shape) {
    uint64_t elements = 1;
    size_t used = 0;
    for (unsigned axis = 0; axis < shape.rank; axis++) elements *= next_size(&shape, &used);
    return elements;
}

// The first number in a dtype's name is its bits. Those under 8 bits, and `bool`, take a byte.
uint64_t shape_bytes(struct shape shape) {
    const char *bits = strpbrk(dtype_names[(shape.dtype - 1) % MAX_DTYPES], "123456789");
    return shape_elements(shape) * ((bits ? strtoul(bits, NULL, 10) / 8 : 0) ?: 1);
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
    for (unsigned axis = 0; axis < shape.rank; axis++) pack_uint(out, next_size(&shape, &used));
}
