#include "dicts.h"

#include <string.h>

#include "pages.h"
#include "tree.h"

#define LAYOUT (request->python)
#define MAX_ENTRIES (UINT64_C(1) << 32)
#define VALUES_ARE_VALID 3  // The offset of a flag in inline values, from Python 3.13.
#define LEAST_MISSED 64     // To miss a smaller table is no flaw.

struct table {
    struct span keys, values;
    uint64_t size;
};

// An entry is a key and a value, after their hash unless all keys are strings.
static struct table table_in(uint64_t keys) {
    uint64_t count = word_at(keys + LAYOUT.keys_count), index_bytes;
    uint64_t capacity = count + word_at(keys + LAYOUT.keys_count - WORD);
    uint8_t width = 3;
    if (LAYOUT.minor >= 11) {
        index_bytes = UINT64_C(1) << number_at(keys + WORD + 1, 1) % 64;
        width -= number_at(keys + WORD + 2, 1) != 0;
    } else {
        uint64_t slots = word_at(keys + WORD);
        index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
    }
    if (count > capacity || capacity > smaller(index_bytes, MAX_ENTRIES)) return (struct table){0};
    uint64_t first_key = keys + LAYOUT.keys_indices + index_bytes + (width - 2) * WORD;
    return (struct table){
        .keys = {first_key, count, width, IN_PYTHON},
        .values = {first_key + WORD, count, width, IN_PYTHON},
        .size = LAYOUT.keys_indices + index_bytes + capacity * width * WORD,
    };
}

// The instances of a class share their keys, and each has bare values.
static struct table split_table(uint64_t keys, uint64_t values) {
    struct table table = table_in(keys);
    uint64_t count = table.keys.count;
    if (LAYOUT.minor >= 13) count = smaller(count, number_at(values, 1));
    table.values = (struct span){values + LAYOUT.values_items, count, 1, IN_PYTHON};
    table.size = (count + 1) * WORD;
    return table;
}

static void reach_values(struct table table, struct place place, enum link link) {
    if (place.is_summed) frontier_push(table.values, place);
    for (uint64_t i = 0; !place.is_summed && i < table.values.count && walk_has_time(); i++) {
        uint64_t key = word_at(table.keys.first + i * table.keys.stride * WORD);
        uint64_t value = word_at(table.values.first + i * table.values.stride * WORD);
        frontier_reach(value, place, link, key);
    }
}

void dict_visit(uint64_t dictionary, struct place place, enum link link) {
    uint64_t keys = word_at(dictionary + LAYOUT.dict_keys);
    uint64_t values = word_at(dictionary + LAYOUT.dict_values), length = field_of(dictionary, 0);
    if (!length) return;
    struct table table = values ? split_table(keys, values) : table_in(keys);
    if (length >= LEAST_MISSED && !table.values.count) flaws |= FLAW_TORN;
    tree_charge_python(place.node, values ?: keys, table.size);
    // The keys of an optimizer's state are the model's parameters.
    if (!values && place.tensor_kind != KIND_OPTIMIZER) frontier_push(table.keys, place);
    reach_values(table, place, link);
}

// Since Python 3.11, an instance keeps bare values until somebody asks for its `__dict__`.
static uint64_t bare_values(uint64_t object, const struct type *type) {
    if (LAYOUT.minor == 11) return word_at(object + LAYOUT.managed_dict - WORD);
    if (LAYOUT.minor == 12) {
        uint64_t tagged = word_at(object + LAYOUT.managed_dict);
        return tagged & 1 ? tagged + 1 : 0;
    }
    uint64_t values = object + type->size;
    bool has_them = type->flags & TYPE_HAS_INLINE_VALUES && number_at(values + VALUES_ARE_VALID, 1);
    return has_them ? values : 0;
}

void attributes_visit(uint64_t object, const struct type *type, struct place place) {
    uint64_t dictionary = 0, values;
    if (LAYOUT.managed_dict && type->flags & TYPE_HAS_MANAGED_DICT) {
        if ((values = bare_values(object, type))) {
            uint64_t keys = word_at(type->address + LAYOUT.type_shared_keys);
            struct table table = split_table(keys, values);
            tree_charge_python(place.node, values, table.size);
            reach_values(table, place, LINK_ATTRIBUTE);
            return;
        }
        dictionary = word_at(object + LAYOUT.managed_dict);
    } else if (type->dict_offset > 0) {
        dictionary = word_at(object + type->dict_offset);
    }
    const struct type *dict_type = type_of(dictionary);
    if (!dict_type || dict_type->shape != SHAPE_DICT || !mark(dictionary)) return;
    tree_charge_python(place.node, dictionary, dict_type->size + 2 * WORD);
    dict_visit(dictionary, place, LINK_ATTRIBUTE);
}

bool is_name(uint64_t string, const char *text) {
    size_t length = strlen(text);
    if (field_of(string, 0) != length) return false;
    for (size_t i = 0; i < length; i++)
        if (number_at(string + LAYOUT.ascii_data + i, 1) != (uint8_t)text[i]) return false;
    return true;
}
