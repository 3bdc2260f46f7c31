#include "walker.h"

#include "dicts.h"
#include "malloc_heap.h"
#include "native_classes.h"
#include "pages.h"
#include "tensors.h"
#include "tree.h"

static struct place place_under(uint32_t root) {
    return (struct place){root, KIND_OTHER_TENSORS, false};
}

bool walker_begin(const struct request *wanted) {
    walk_begin(wanted);
    return pages_begin() && tree_begin();
}

void walker_end(void) {
    frontier_end();
    native_classes_end();
    types_end();
    tree_end();
    pages_end();
}

uint32_t walker_add_root(uint32_t parent, uint64_t object, uint64_t label, uint64_t least_size) {
    uint32_t root = tree_add(parent, object, LINK_ROOT, label);
    tree_node(root)->least_size = least_size;
    return root;
}

void walker_exclude(uint64_t object) {
    mark(object);
}

void walker_add_globals(uint32_t root, uint64_t dictionary) {
    const struct type *type = type_of(dictionary);
    if (type && type->shape == SHAPE_DICT && walk_begin_slice())
        dict_visit(dictionary, place_under(root), LINK_ATTRIBUTE);
}

void walker_add_local(uint32_t root, uint64_t position, uint64_t value) {
    frontier_reach(value, place_under(root), LINK_LOCAL, position);
}

void walker_run(uint32_t stage) {
    frontier_run(stage);
}

void walker_find_stray_tensors(uint32_t root) {
    if (walk_begin_slice()) malloc_charge_stray_storages(root);
}

void walker_find_stray_tensors_in(uint32_t root, uint64_t page) {
    malloc_charge_stray_storages_in(root, page);
}

void walker_add_free_chunks(uint64_t bins) {
    malloc_charge_free_chunks(bins);
}

const struct result *walker_finish(void) {
    return tree_finish();
}
