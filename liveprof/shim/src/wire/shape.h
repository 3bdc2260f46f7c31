// A tensor's element type and dimensions, squeezed into two words.
#pragma once

#include "wire/packer.h"

#define MAX_DTYPES 128
#define MAX_DTYPE_NAME 24

struct shape {
    union {
        struct {
            uint8_t dtype;  // Its code plus one; zero if the shape is unknown.
            uint8_t rank;
            // Each dimension is a varint: base 128, with the low digits first.
            uint8_t dimensions[14];
        };
        uint64_t words[2];
    };
};
_Static_assert(sizeof(struct shape) == 16, "a shape is copied as two words");

// Returns an unknown shape if the dimensions do not fit.
struct shape shape_of(unsigned dtype, const int64_t *dimensions, size_t rank);

static inline bool shape_is_known(struct shape shape) {
    return shape.dtype != 0;
}

// These three take a shape that is known. A negative axis counts from the end, and one that the
// shape lacks has the size 1.
uint64_t shape_size(struct shape shape, int axis);
uint64_t shape_elements(struct shape shape);
uint64_t shape_bytes(struct shape shape);

// Returns the code that stands for this dtype in every engine. Code 0 has no name.
uint8_t shape_dtype(const char *name);

// Packs two values, the dtype's name and the dimensions. Each is nil if unknown.
void pack_shape(struct packer *out, struct shape shape);
