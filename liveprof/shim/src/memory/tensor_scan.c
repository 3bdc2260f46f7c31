#include "memory/tensor_scan.h"

#include "base/clock.h"
#include "base/pages.h"
#include "memory/live_sites.h"
#include "memory/tensor_table.h"
#include "wire/devices.h"

// The number of tensors that are listed one by one is bounded for each power of 2 in size, so that
// many small ones cannot hide a large one. The totals by site count every tensor.
#define SIZE_CLASSES 64
#define LISTED_PER_CLASS 1024
#define LISTED_PER_TICK 2048
#define SITES_REPORTED 48
#define SHAPE_CACHE_BITS 11

enum shape_source { SHAPE_UNKNOWN, SHAPE_INFERRED, SHAPE_SEEN };

// What subscribers have been told about one slot of the table.
struct listing {
    uint64_t id : 56;
    uint64_t size_class : 6;
    uint64_t shape_source : 2;
};

// Shapes are only seen on sampled calls. A tensor of the same op, line and size borrows one.
struct cached_shape {
    uint64_t fingerprint;
    struct shape shape;
};

static struct {
    struct listing listings[TENSOR_SLOTS];
    struct cached_shape shapes[1 << SHAPE_CACHE_BITS];
    uint32_t listed[SIZE_CLASSES];
} *scan;

static struct counter_table live_by_site;

bool tensor_scan_create(void) {
    scan = pages_reserve(sizeof *scan);
    return scan && live_sites_init(&live_by_site);
}

void tensor_scan_destroy(void) {
    pages_release(EXCHANGE(scan, NULL), sizeof *scan);
    counter_table_destroy(&live_by_site);
}

// Caches the tensor's shape if it has one, and otherwise gives it the cached one.
static enum shape_source share_shape(struct tensor *tensor) {
    uint64_t fingerprint = hash_pair((uint64_t)tensor->op << 16 | tensor->line, tensor->bytes);
    struct cached_shape *cached = &scan->shapes[fingerprint >> (64 - SHAPE_CACHE_BITS)];
    if (shape_is_known(tensor->shape)) {
        *cached = (struct cached_shape){fingerprint, tensor->shape};
        return SHAPE_SEEN;
    }
    if (cached->fingerprint != fingerprint) return SHAPE_UNKNOWN;
    tensor->shape = cached->shape;
    return SHAPE_INFERRED;
}

// `freed_at` is 0 for a tensor that is still live.
static void write_tensor(struct batch *batch, struct tensor tensor, uint64_t freed_at) {
    struct packer *out = batch->out;
    bool is_inferred = share_shape(&tensor) == SHAPE_INFERRED;
    batch_event(batch, "tensor", 11);
    pack_uint(out, tensor.id);
    pack_device(out, tensor.device);
    pack_uint(out, tensor.address);
    pack_uint(out, tensor.bytes);
    pack_uint(out, clock_between(tensor.allocated_at, clock_fast()));
    pack_uint(out, tensor.op);
    pack_uint(out, tensor.line);
    pack_shape(out, tensor.shape);
    pack_bool(out, is_inferred);
    if (freed_at) pack_uint(out, clock_between(tensor.allocated_at, freed_at));
    else pack_nil(out);
}

void tensor_scan_write_sample(struct batch *batch, const struct tensor_sample *sample) {
    write_tensor(batch, sample->tensor, sample->freed_at);
}

static void count_live(struct tensor *tensor, uint32_t slot, uint64_t now) {
    uint64_t *values = live_sites_add(&live_by_site, tensor);
    if (!values) return;
    bool is_first = values[SITE_TENSORS] == tensor->weight;
    if (share_shape(tensor) != SHAPE_UNKNOWN || is_first) values[SITE_EXAMPLE_SLOT] = slot;
    uint64_t age = clock_between(tensor->allocated_at, now);
    if (age > values[SITE_OLDEST_AGE]) values[SITE_OLDEST_AGE] = age;
}

static void write_frees_and_count_live(struct batch *batch) {
    counter_table_empty(&live_by_site);
    uint64_t now = clock_fast();
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        bool is_live = tensor_table_read(slot, &tensor);
        if (is_live) count_live(&tensor, slot, now);

        struct listing *listing = &scan->listings[slot];
        if (!listing->id || (is_live && listing->id == tensor.id)) continue;
        BATCH_NUMBERS(batch, "tensor_freed", listing->id);
        scan->listed[listing->size_class]--;
        *listing = (struct listing){0};
    }
}

// A listed tensor is reported again when more is known of its shape.
static bool update_listing(struct listing *listing, struct tensor tensor) {
    enum shape_source source = share_shape(&tensor);
    if (listing->id) {
        if (listing->id != tensor.id || source <= listing->shape_source) return false;
    } else {
        unsigned size_class = 63 - (unsigned)__builtin_clzll(tensor.bytes | 1);
        if (scan->listed[size_class] == LISTED_PER_CLASS) return false;
        scan->listed[size_class]++;
        *listing = (struct listing){.id = tensor.id, .size_class = size_class};
    }
    listing->shape_source = source;
    return true;
}

static void write_new_tensors(struct batch *batch, uint64_t allocated_before) {
    uint32_t room = LISTED_PER_TICK;
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent && room; slot++) {
        struct tensor tensor;
        if (!tensor_table_read(slot, &tensor) || tensor.allocated_at >= allocated_before) continue;
        if (!update_listing(&scan->listings[slot], tensor)) continue;
        write_tensor(batch, tensor, 0);
        room--;
    }
}

static struct shape example_shape(const struct counter_row *row) {
    struct tensor tensor;
    if (!tensor_table_read((uint32_t)row->values[SITE_EXAMPLE_SLOT], &tensor) ||
        site_key(&tensor) != row->key)
        return (struct shape){0};
    share_shape(&tensor);
    return tensor.shape;
}

static void write_sites(struct batch *batch) {
    for (uint32_t index = 0; index < live_by_site.count && index < SITES_REPORTED; index++) {
        const struct counter_row *row = &live_by_site.rows[index];
        batch_event(batch, "holding", 8);
        pack_uint(batch->out, site_op(row));
        pack_uint(batch->out, site_line(row));
        pack_device(batch->out, site_device(row));
        pack_uint(batch->out, row->values[SITE_TENSORS]);
        pack_uint(batch->out, row->values[SITE_BYTES]);
        pack_uint(batch->out, row->values[SITE_OLDEST_AGE]);
        pack_shape(batch->out, example_shape(row));
    }
}

void tensor_scan_write_changes(struct batch *batch, uint64_t allocated_before) {
    write_frees_and_count_live(batch);
    write_new_tensors(batch, allocated_before);
    live_sites_sort(&live_by_site);
    write_sites(batch);
}

void tensor_scan_write_all(struct batch *batch) {
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        if (tensor_table_read(slot, &tensor) && scan->listings[slot].id == tensor.id)
            write_tensor(batch, tensor, 0);
    }
    write_sites(batch);
}
