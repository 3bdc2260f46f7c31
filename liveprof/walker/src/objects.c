#include "objects.h"

#include "arrays.h"
#include "dicts.h"
#include "jax_arrays.h"
#include "pages.h"
#include "tensors.h"
#include "tree.h"

#define LAYOUT (request->python)
#define MAX_NAMED_ITEMS 8
#define MAX_NAMED_KEYS 128  // The layers of a model are in a dict.
#define MAX_ITEMS (UINT64_C(1) << 36)
#define MAX_FRAME_SLOTS (1 << 16)
#define LEAST_MISSED 64  // To miss a smaller list is no flaw.
#define DEQUE_BLOCK 64
#define SMALL_SET 8
#define ORDER_OF_AN_ITEM 48  // In an OrderedDict: a link, and about 2 words of an index.

// Bits of a string's state, counted from the field of its width.
#define STRING_WIDTH 7
#define STRING_COMPACT_ASCII 24

// What the collector and a managed dict need lies before the object.
static uint64_t size_before(const struct type *type) {
    bool has_links = type->flags & TYPE_IS_COLLECTED && LAYOUT.header == 2 * WORD;
    bool is_managed =
        LAYOUT.managed_dict && type->flags & (TYPE_HAS_MANAGED_DICT | TYPE_HAS_MANAGED_WEAKREF);
    return (has_links + is_managed) * 2 * WORD;
}

static uint64_t string_size(uint64_t string) {
    uint64_t state = number_at(string + LAYOUT.string_state, 4) >> LAYOUT.string_width_bit;
    bool is_ascii = (state & STRING_COMPACT_ASCII) == STRING_COMPACT_ASCII;
    uint64_t data = is_ascii ? LAYOUT.ascii_data : LAYOUT.compact_data;
    return data + (field_of(string, 0) + 1) * (state & STRING_WIDTH);
}

static bool has_inner_frame(const struct type *type) {
    return LAYOUT.minor >= 11 && (type->shape == SHAPE_GENERATOR || type->shape == SHAPE_FRAME);
}

static uint64_t body_size(uint64_t object, const struct type *type) {
    if (type->shape == SHAPE_STRING) return string_size(object);
    if (!type->item_size || has_inner_frame(type)) return type->size;
    int64_t items = (int64_t)field_of(object, 0);
    if (type->shape == SHAPE_INT && LAYOUT.minor >= 12)
        items >>= 3;  // The sign is in the low bits.
    uint64_t count = items < 0 ? -(uint64_t)items : (uint64_t)items;
    return type->size + (count < MAX_ITEMS ? count * type->item_size : 0);
}

static void reach_items(uint64_t first, uint64_t count, struct place place) {
    frontier_reach_all((struct span){first, count, 1, IN_PYTHON}, place, LINK_INDEX, 0, 1);
}

static void reach_fields(uint64_t object, uint64_t size, struct place place) {
    struct span body = {object + LAYOUT.header, (size - LAYOUT.header) / WORD, 1, IN_PYTHON};
    frontier_reach_all(body, place, LINK_FIELD, LAYOUT.header, WORD);
}

static void visit_list(uint64_t list, struct place place) {
    uint64_t count = field_of(list, 0), items = field_of(list, 1), capacity = field_of(list, 2);
    if (count > capacity || capacity > MAX_ITEMS) return;
    // A list that has just grown may have moved to pages that the walk does not know.
    if (count >= LEAST_MISSED && !(page_flags(items) & (PAGE_READABLE | PAGE_SWAPPED)))
        flaws |= FLAW_TORN;
    tree_charge_python(place.node, items, capacity * WORD);
    reach_items(items, count, place);
}

static void charge_order(uint64_t dictionary, struct place place) {
    uint64_t size = smaller(field_of(dictionary, 0), MAX_ITEMS) * ORDER_OF_AN_ITEM;
    tree_node(place.node)->python_size += size;
    if (page_flags(dictionary) & PAGE_COUNTS) tree_node(place.node)->python_resident += size;
}

// An entry is a key and its hash. The object has room for a small table.
static void visit_set(uint64_t set, struct place place) {
    uint64_t slots = field_of(set, 2) + 1, table = field_of(set, 3);
    if (slots > MAX_ITEMS) return;
    if (slots > SMALL_SET) tree_charge_python(place.node, table, slots * 2 * WORD);
    frontier_push((struct span){table, slots, 2, IN_PYTHON}, place);
}

// A deque is a chain of blocks. Each has a link at both ends, and items between them.
static void visit_deque(uint64_t deque, struct place place) {
    uint64_t left = field_of(deque, 0), block = field_of(deque, 1), index = field_of(deque, 3);
    while (block && index < DEQUE_BLOCK && left < MAX_ITEMS && walk_has_time()) {
        uint64_t count = smaller(left, DEQUE_BLOCK - index);
        tree_charge_python(place.node, block, (DEQUE_BLOCK + 2) * WORD);
        frontier_push((struct span){block + (1 + index) * WORD, count, 1, IN_PYTHON}, place);
        left -= count;
        block = left ? word_at(block + (1 + DEQUE_BLOCK) * WORD) : 0;
        index = 0;
    }
}

// Its variables are followed by its operands, among which is the coroutine that a generator awaits.
// A frame that has ended has only stale words there, which could lead to anybody's objects.
static void visit_inner_frame(uint64_t frame, bool has_operands, struct place place) {
    uint64_t code = word_at(frame + LAYOUT.frame_code) & ~(uint64_t)(WORD - 1);
    uint64_t variables = number_at(code + LAYOUT.code_local_count, 4);
    uint64_t slots = variables + number_at(code + LAYOUT.code_stack_size, 4);
    if (slots > MAX_FRAME_SLOTS || !type_of(code)) return;
    tree_charge_python(place.node, frame, slots * WORD);
    struct span span = {frame + LAYOUT.frame_locals, has_operands ? slots : variables, 1,
                        IN_PYTHON};
    frontier_reach_all(span, place, LINK_LOCAL, 0, 1);
}

// Before Python 3.11, a generator refers to a frame object, which holds the variables itself.
static void visit_frame(uint64_t object, const struct type *type, uint64_t size,
                        struct place place) {
    bool is_generator = type->shape == SHAPE_GENERATOR;
    if (has_inner_frame(type)) {
        uint64_t pointer = object + LAYOUT.frame_object_frame;
        visit_inner_frame(is_generator ? object + LAYOUT.generator_frame : word_at(pointer),
                          is_generator, place);
    } else if (is_generator) {
        reach_fields(object, size, place);
    } else if (size > (uint64_t)LAYOUT.frame_locals) {
        struct span span = {object + LAYOUT.frame_locals, (size - LAYOUT.frame_locals) / WORD, 1,
                            IN_PYTHON};
        frontier_reach_all(span, place, LINK_LOCAL, 0, 1);
    }
}

void object_visit(uint64_t object, const struct type *type, struct place place) {
    uint64_t size = body_size(object, type);
    tree_node(place.node)->objects++;
    tree_charge_python(place.node, object, size_before(type) + size);
    // A class's dict lies where an instance's would, so this visits that too.
    if (type->dict_offset || type->flags & TYPE_HAS_MANAGED_DICT)
        attributes_visit(object, type, place);
    switch (type->shape) {
    case SHAPE_PLAIN:
    case SHAPE_CALLABLE:
    case SHAPE_SUMMED:
        return reach_fields(object, size, place);
    case SHAPE_GENERATOR:
    case SHAPE_FRAME:
        return visit_frame(object, type, size, place);
    case SHAPE_TUPLE:
        return reach_items(object + LAYOUT.tuple_items, smaller(field_of(object, 0), size / WORD),
                           place);
    case SHAPE_LIST:
        return visit_list(object, place);
    case SHAPE_ORDERED_DICT:
        charge_order(object, place);
        return dict_visit(object, place, LINK_KEY);
    case SHAPE_DICT:
        return dict_visit(object, place, LINK_KEY);
    case SHAPE_SET:
        return visit_set(object, place);
    case SHAPE_DEQUE:
        return visit_deque(object, place);
    case SHAPE_BYTEARRAY:
        return bytearray_visit(object, place);
    case SHAPE_ARRAY:
        return array_visit(object, place);
    case SHAPE_NDARRAY:
        return ndarray_visit(object, place);
    case SHAPE_JAX_ARRAY:
        return jax_array_visit(object, place);
    case SHAPE_PARAMETER:
        place.tensor_kind = KIND_PARAMETERS;
        return tensor_visit(object, place);
    case SHAPE_TENSOR:
        return tensor_visit(object, place);
    case SHAPE_FUNCTION_CONTEXT:
        return function_context_visit(object, size, place);
    default:
        return;
    }
}

bool object_is_trivial(uint64_t object, const struct type *type) {
    return type->shape <= SHAPE_INT && !type->dict_offset && body_size(object, type) < PAGE;
}

bool object_is_summed(uint64_t object, const struct type *type) {
    switch (type->shape) {
    case SHAPE_TUPLE:
    case SHAPE_LIST:
        return field_of(object, 0) > MAX_NAMED_ITEMS;
    case SHAPE_DICT:
    case SHAPE_ORDERED_DICT:
        return field_of(object, 0) > MAX_NAMED_KEYS;
    case SHAPE_SUMMED:
    case SHAPE_SET:
    case SHAPE_DEQUE:
        return true;
    default:
        return false;
    }
}

enum stage object_stage(const struct type *type, bool is_summed) {
    if (type->shape == SHAPE_CALLABLE || type->shape == SHAPE_TYPE) return STAGE_INDIRECT;
    return is_summed ? STAGE_CONTAINERS : STAGE_NAMED;
}
