#include "tensors.h"

#include <string.h>

#include "dicts.h"
#include "malloc_heap.h"
#include "native_classes.h"
#include "pages.h"
#include "tree.h"
#include "types.h"

#define HOOKS_WORDS 4  // A vtable, 2 functions, and what one of them has made of the tensor.
#define MAX_VECTOR_SIZE (1 << 20)

// The words of a StorageImpl, from its data on.
enum { STORAGE_DATA, STORAGE_DELETER, STORAGE_CONTEXT, STORAGE_DEVICE, STORAGE_SIZE };

// The sizes of PyTorch's structures, for when malloc does not tell them.
enum { TENSOR_SIZE = 192, STORAGE_IMPL_SIZE = 112, META_SIZE = 256, GRAPH_NODE_SIZE = 640 };

static uint64_t charge_structure(uint64_t address, uint64_t usual_size, struct place place) {
    uint64_t size = malloc_size_of(address);
    if (size < usual_size / 2 || size > usual_size * 8) size = usual_size;
    if (page_flags(address) & PAGE_COUNTS) tree_node(place.node)->native_size += size;
    return size;
}

void storage_visit(uint64_t storage, struct place place) {
    if (class_of(storage) != CLASS_STORAGE) return;
    bool is_new = mark(storage);
    if (is_new) charge_structure(storage, STORAGE_IMPL_SIZE, place);
    // A view of a parameter may have been reached first. The better kind wins where blocks overlap.
    if (!is_new && place.tensor_kind == KIND_OTHER_TENSORS) return;
    uint64_t fields = storage + request->torch.data;
    uint16_t device = (uint16_t)word_at(fields + STORAGE_DEVICE * WORD);
    // A storage that lies across 2 pages may have been freed between their reads.
    if ((uint8_t)device && !request->torch.has_devices) return;
    tree_charge_block((struct block){
        .start = word_at(fields + STORAGE_DATA * WORD),
        .size = word_at(fields + STORAGE_SIZE * WORD),
        .node = place.node,
        .device = (uint8_t)device ? device : HOST,
        .kind = place.tensor_kind,
    });
}

// An AutogradMeta has a std::string before its gradient. That takes 4 words if it points to
// itself, and one in the older ABI.
static uint64_t address_of_gradient(uint64_t meta) {
    return meta + (word_at(meta + WORD) == meta + 3 * WORD ? 5 : 2) * WORD;
}

static void charge_tensor(uint64_t tensor, struct place place) {
    if (mark(tensor)) charge_structure(tensor, TENSOR_SIZE, place);
    storage_visit(word_at(tensor + request->torch.storage), place);
}

static void visit_impl(uint64_t tensor, struct place place) {
    charge_tensor(tensor, place);
    uint64_t meta = word_at(tensor + request->torch.storage + WORD);
    if (!mark(meta)) return;
    charge_structure(meta, META_SIZE, place);
    uint64_t gradient = word_at(address_of_gradient(meta));
    uint64_t grad_fn = word_at(address_of_gradient(meta) + WORD);
    if (class_of(gradient) == CLASS_TENSOR)
        charge_tensor(gradient, (struct place){place.node, KIND_GRADIENTS, true});
    // A graph refers to the model and its inputs. It only gets what nothing else holds.
    if (grad_fn)
        frontier_defer(grad_fn, (struct place){place.node, KIND_OTHER_TENSORS, true}, STAGE_GRAPHS);
}

void tensor_visit(uint64_t object, struct place place) {
    // Older versions have a flag before the pointer, for whether it is borrowed.
    uint64_t tensor = field_of(object, field_of(object, 0) <= 1);
    if (request->torch.storage && class_of(tensor) == CLASS_TENSOR) visit_impl(tensor, place);
}

// Each kind of node keeps its tensors in other fields. So any word is tried as a pointer, and any
// 3 as a std::vector.
static void push_native_fields(uint64_t first, uint64_t size, struct place place) {
    frontier_push((struct span){first, size / WORD, 1, IN_NATIVE_FIELDS}, place);
    for (uint64_t field = first; field + 3 * WORD <= first + size; field += WORD) {
        uint64_t begin = word_at(field), end = word_at(field + WORD);
        uint64_t limit = word_at(field + 2 * WORD);
        if (begin < end && end <= limit && limit - begin <= MAX_VECTOR_SIZE && begin % 16 == 0)
            frontier_push((struct span){begin, (end - begin) / WORD, 1, IN_NATIVE_VECTOR}, place);
    }
}

void function_context_visit(uint64_t object, uint64_t size, struct place place) {
    uint64_t header = (uint64_t)request->python.header;
    push_native_fields(object + header, size - header, place);
}

static bool may_hold_saved_tensors(uint64_t object) {
    const struct type *type = type_of(object);
    return type && (type->shape == SHAPE_TENSOR || type->shape == SHAPE_FUNCTION_CONTEXT);
}

void tensors_reach_native(uint64_t address, struct place place, enum origin origin) {
    if (is_marked(address)) return;
    switch (class_of(address)) {
    case CLASS_TENSOR:
        return visit_impl(address, place);
    case CLASS_GRAPH_NODE:
        if (origin != IN_NATIVE_VECTOR || !mark(address)) return;  // The edges are in a vector.
        tree_node(place.node)->graph_nodes++;
        uint64_t size = charge_structure(address, GRAPH_NODE_SIZE, place);
        return push_native_fields(address, size - WORD, place);
    case CLASS_SAVING_HOOKS:
        if (mark(address)) frontier_push((struct span){address, HOOKS_WORDS, 1, IN_PYTHON}, place);
        return;
    default:
        if (may_hold_saved_tensors(address)) frontier_reach(address, place, LINK_INDEX, 0);
    }
}

void tensors_heed_attribute(struct place holder, uint64_t name, struct place *place,
                            enum stage *stage) {
    if (!request->torch.storage) return;
    // This also covers parameters of other classes, such as a DTensor.
    if (is_name(name, "_parameters")) place->tensor_kind = KIND_PARAMETERS;
    const struct type *type = type_of(tree_node(holder.node)->object);
    if (!type || type->shape != SHAPE_OPTIMIZER) return;
    // The state goes before a checkpoint that shares it, and the rest goes after the model.
    *stage = STAGE_INDIRECT;
    if (is_name(name, "state")) {
        *place = (struct place){place->node, KIND_OPTIMIZER, true};
        *stage = STAGE_NAMED;
    }
}
