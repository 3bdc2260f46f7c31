#include "arrays.h"

#include "pages.h"
#include "tree.h"
#include "types.h"

#define MAX_RANK 64
#define OWNS_DATA 4
#define HAS_REFERENCES 1

// The fields after the header. NumPy's are part of its ABI.
enum { BYTEARRAY_CAPACITY = 1, BYTEARRAY_DATA };
enum { ARRAY_DATA = 1, ARRAY_CAPACITY, ARRAY_DESCRIPTOR };
enum { ND_DATA, ND_RANK, ND_SIZES, ND_STRIDES, ND_BASE, ND_DTYPE, ND_FLAGS };
enum { DTYPE_KIND = 1, DTYPE_FLAGS };

void bytearray_visit(uint64_t object, struct place place) {
    uint64_t data = field_of(object, BYTEARRAY_DATA);
    if (data) tree_charge_python(place.node, data, field_of(object, BYTEARRAY_CAPACITY));
}

void array_visit(uint64_t object, struct place place) {
    // The descriptor begins with the type's code, and an item's size follows that.
    uint64_t item_size = number_at(field_of(object, ARRAY_DESCRIPTOR) + 4, 4);
    uint64_t size = field_of(object, ARRAY_CAPACITY) * smaller(item_size, 2 * WORD);
    tree_charge_block(
        (struct block){field_of(object, ARRAY_DATA), size, place.node, HOST, KIND_ARRAYS});
}

// An array that owns its data has no gaps, so its slowest axis spans all of it.
static uint64_t size_of_data(uint64_t object, uint64_t rank) {
    uint64_t sizes = field_of(object, ND_SIZES), strides = field_of(object, ND_STRIDES), most = 0;
    for (uint64_t axis = 0; axis < rank; axis++) {
        uint64_t size = word_at(sizes + axis * WORD) * word_at(strides + axis * WORD);
        if (!word_at(sizes + axis * WORD)) return 0;
        if (size > most) most = size;
    }
    return most;
}

// In NumPy 1, the flags are the fourth byte of the word that begins with the kind.
static bool holds_objects(uint64_t dtype) {
    uint64_t word = field_of(dtype, DTYPE_KIND), flags = word >> 24 | field_of(dtype, DTYPE_FLAGS);
    return (char)word == 'O' || ((char)word == 'V' && flags & HAS_REFERENCES);
}

void ndarray_visit(uint64_t object, struct place place) {
    uint64_t rank = (uint32_t)field_of(object, ND_RANK);
    if (rank > MAX_RANK) return;
    tree_charge_python(place.node, field_of(object, ND_SIZES), 2 * rank * WORD);
    if (!(field_of(object, ND_FLAGS) & OWNS_DATA)) {
        uint64_t base = object + request->python.header + ND_BASE * WORD;
        frontier_push((struct span){base, 1, 1, IN_PYTHON}, place);
        return;
    }
    uint64_t data = field_of(object, ND_DATA), size = size_of_data(object, rank);
    tree_charge_block((struct block){data, size, place.node, HOST, KIND_ARRAYS});
    if (holds_objects(field_of(object, ND_DTYPE)))
        frontier_push((struct span){data, size / WORD, 1, IN_PYTHON}, place);
}
