// Walks the heap of another process, through its /proc/PID/mem, and says who keeps each byte.
//
// This library runs in liveprof's sampler, never in the target. It only marks and adds up, which
// is too slow in Python. `walker/library.py` mirrors this header, and its caller chooses the roots,
// says what each type is, and names the results.
//
// The target runs on meanwhile, so any pointer may be stale. Each is checked before it is used.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define WORD 8

// Where two blocks have the same bytes, the one of the earlier kind gets them.
enum kind {
    KIND_PARAMETERS,
    KIND_GRADIENTS,
    KIND_OPTIMIZER,
    KIND_OTHER_TENSORS,
    KIND_ARRAYS,
    KIND_PYTHON,
    KIND_ALLOCATOR_CACHE,
};

// How the kernel counts a page.
enum backing { BACKING_ANONYMOUS, BACKING_FILE, BACKING_SHARED };

// The walk reads from the first 3 only, so it never touches a device or a shared buffer.
enum region_use { USE_DATA, USE_MALLOC, USE_CONSTANTS, USE_SHARED, USE_OTHER };

// How the objects of a type hold their memory and their references.
enum shape {
    SHAPE_IGNORED,
    SHAPE_LEAF,
    SHAPE_STRING,
    SHAPE_INT,
    SHAPE_PLAIN,     // Any word of its body may be a reference.
    SHAPE_CALLABLE,  // The same, but a path through it reads badly.
    SHAPE_SUMMED,    // The same, but what it holds has no names.
    SHAPE_TYPE,
    SHAPE_GENERATOR,
    SHAPE_FRAME,
    SHAPE_TUPLE,
    SHAPE_LIST,
    SHAPE_DICT,
    SHAPE_ORDERED_DICT,
    SHAPE_SET,
    SHAPE_DEQUE,
    SHAPE_BYTEARRAY,
    SHAPE_ARRAY,
    SHAPE_NDARRAY,
    SHAPE_TENSOR,
    SHAPE_PARAMETER,
    SHAPE_OPTIMIZER,
    SHAPE_FUNCTION_CONTEXT,  // The `ctx` of an autograd function that is written in Python.
    SHAPE_JAX_ARRAY,
};

enum native_class {
    CLASS_OTHER,
    CLASS_TENSOR,
    CLASS_STORAGE,
    CLASS_GRAPH_NODE,
    CLASS_SAVING_HOOKS,
    CLASS_XLA_ARRAY,
    CLASS_XLA_BUFFER,
    CLASS_XLA_RAW_BUFFER,
    CLASS_XLA_OWNED_MEMORY,
    CLASS_XLA_ALLOCATION,
};

// How a node hangs from its parent, and so what its label is.
enum link {
    LINK_ROOT,
    LINK_ATTRIBUTE,  // The address of its name.
    LINK_KEY,        // The address of its key in a dict.
    LINK_INDEX,
    LINK_FIELD,  // Its offset in the parent's body.
    LINK_LOCAL,  // Its position among a frame's variables.
};

// An object belongs to the first path that reaches it. So the paths that read best go first.
enum stage { STAGE_NAMED, STAGE_CONTAINERS, STAGE_INDIRECT, STAGE_GRAPHS, STAGES };

enum flaw { FLAW_TIME = 1, FLAW_ROOM = 2, FLAW_SWAP = 4, FLAW_TORN = 8 };

struct region {
    uint64_t start, end, use;
};

// The fields of the same names in `cpython/layout.py`.
struct python_layout {
    int64_t minor, header;
    int64_t type_size, type_item_size, type_flags, type_dict_offset, type_shared_keys;
    int64_t managed_dict, dict_keys, dict_values, keys_count, keys_indices, values_items;
    int64_t tuple_items, string_state, string_width_bit, ascii_data, compact_data;
    int64_t generator_frame, frame_object_frame, frame_code, frame_locals;
    int64_t code_local_count, code_stack_size;
};

// All 0 in a process without PyTorch.
struct torch_layout {
    uint64_t storage;  // The offset in a TensorImpl.
    uint64_t data;     // The offset in a StorageImpl.
    uint64_t storage_vtable;
    uint64_t has_devices;  // Whether this build can have tensors anywhere but on the host.
};

struct request {
    int64_t memory, pagemap;  // Descriptors. Without a pagemap, all pages count as resident.
    const struct region *regions;
    uint64_t region_count;
    struct python_layout python;
    struct torch_layout torch;
    uint32_t (*shape_of)(uint64_t object);  // Each is asked once for each type.
    uint32_t (*class_of)(uint64_t vtable);
    void (*on_stray_tensors)(uint64_t page);
    uint64_t cpu_time_limit;      // In nanoseconds.
    uint64_t counts_only_copies;  // In a forked child, pages that are still shared do not count.
};

// A node stands for an object, and for all that is summed under it. Parents come first.
struct node {
    uint64_t object, label;
    uint64_t least_size;  // A smaller node is folded into its parent.
    uint64_t objects, graph_nodes;
    uint64_t python_size, python_resident;  // Of the small objects. The rest is in charges.
    uint64_t native_size;                   // PyTorch's own structures.
    uint32_t parent;
    uint8_t link, depth;
};

// The sum of some of a node's blocks.
struct charge {
    uint64_t size, resident;
    uint32_t node, previous;
    uint16_t device;  // A c10::Device: its type, and above that its index. The host is 0.
    uint8_t kind, backing;
};

struct result {
    const struct node *nodes;  // The first is the parent of all roots, and has what nobody keeps.
    uint64_t node_count;
    const struct charge *charges;
    uint64_t charge_count;
    uint64_t flaws;
};

// One walk can be under way at a time. The request and the result last until walker_end().
EXPORTED bool walker_begin(const struct request *request);
EXPORTED void walker_end(void);

// Returns the new node. `object` and `label` are only kept for the caller.
EXPORTED uint32_t walker_add_root(uint32_t parent, uint64_t object, uint64_t label,
                                  uint64_t least_size);
// No path may lead into this object.
EXPORTED void walker_exclude(uint64_t object);
EXPORTED void walker_add_globals(uint32_t root, uint64_t dictionary);
EXPORTED void walker_add_local(uint32_t root, uint64_t position, uint64_t value);
// Goes on until nothing is left of this stage or an earlier one.
EXPORTED void walker_run(uint32_t stage);

// Charges a root with the tensors that no path has reached: in all of malloc's heaps, or in one
// page.
EXPORTED void walker_find_stray_tensors(uint32_t root);
EXPORTED void walker_find_stray_tensors_in(uint32_t root, uint64_t page);
// Counts the free chunks of one of glibc's arenas, given the address of its bins.
EXPORTED void walker_add_free_chunks(uint64_t bins);
EXPORTED const struct result *walker_finish(void);
