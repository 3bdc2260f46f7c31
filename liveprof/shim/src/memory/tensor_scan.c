#include "memory/tensor_scan.h"

#include "base/clock.h"
#include "base/pages.h"
#include "wire/devices.h"

// Listing tensors one by one is bounded for each power of two in size, so that a pile of small ones
// cannot hide a large one. Holdings count every tensor, listed or not.
#define SIZE_CLASSES 64
#define LISTED_PER_CLASS 1024
#define LISTED_PER_TICK 2048
#define HOLDINGS_REPORTED 48
#define HOLDING_ROWS 16384
#define HOLDING_CHAIN_BITS 10
#define SHAPE_CACHE_BITS 11

enum shape_source { SHAPE_UNKNOWN, SHAPE_INFERRED, SHAPE_SEEN };
enum holding_column { HELD_TENSORS, HELD_BYTES, HELD_LONGEST, HELD_EXAMPLE };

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
} *census;

static struct tally holdings;

bool census_create(void) {
    census = pages_reserve(sizeof *census);
    return census && tally_init(&holdings, HOLDING_ROWS, HOLDING_CHAIN_BITS);
}

void census_destroy(void) {
    pages_release(EXCHANGE(census, NULL), sizeof *census);
    tally_destroy(&holdings);
}

// Remembers the tensor's shape if it has one, or else lends it one.
static enum shape_source share_shape(struct tensor *tensor) {
    uint64_t fingerprint = hash_pair((uint64_t)tensor->op << 16 | tensor->line, tensor->bytes);
    struct cached_shape *cached = &census->shapes[fingerprint >> (64 - SHAPE_CACHE_BITS)];
    if (shape_is_known(tensor->shape)) {
        *cached = (struct cached_shape){fingerprint, tensor->shape};
        return SHAPE_SEEN;
    }
    if (cached->fingerprint != fingerprint) return SHAPE_UNKNOWN;
    tensor->shape = cached->shape;
    return SHAPE_INFERRED;
}

// `died` is zero for a tensor that is still live.
static void write_tensor(struct batch *batch, struct tensor tensor, uint64_t died) {
    struct packer *out = batch->out;
    bool is_inferred = share_shape(&tensor) == SHAPE_INFERRED;
    batch_event(batch, "tensor", 11);
    pack_uint(out, tensor.id);
    pack_device(out, tensor.device);
    pack_uint(out, tensor.address);
    pack_uint(out, tensor.bytes);
    pack_uint(out, clock_between(tensor.born, clock_fast()));
    pack_uint(out, tensor.op);
    pack_uint(out, tensor.line);
    pack_shape(out, tensor.shape);
    pack_bool(out, is_inferred);
    if (died) pack_uint(out, clock_between(tensor.born, died));
    else pack_nil(out);
}

void census_write_sample(struct batch *batch, const struct tensor_sample *sample) {
    write_tensor(batch, sample->tensor, sample->died);
}

static uint64_t holding_key(const struct tensor *tensor) {
    return tally_key(TALLY_HOLDING, (uint32_t)tensor->device << 16 | tensor->op, tensor->line);
}

static void count_holding(struct tensor *tensor, uint32_t slot, uint64_t now) {
    uint64_t *held = tally_values(&holdings, holding_key(tensor));
    if (!held) return;
    if (share_shape(tensor) != SHAPE_UNKNOWN || !held[HELD_TENSORS]) held[HELD_EXAMPLE] = slot;
    held[HELD_TENSORS] += tensor->weight;
    held[HELD_BYTES] += tensor->bytes * tensor->weight;
    uint64_t age = clock_between(tensor->born, now);
    if (age > held[HELD_LONGEST]) held[HELD_LONGEST] = age;
}

static void write_frees_and_count_holdings(struct batch *batch) {
    tally_empty(&holdings);
    uint64_t now = clock_fast();
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        bool is_live = tensor_table_read(slot, &tensor);
        if (is_live) count_holding(&tensor, slot, now);

        struct listing *listing = &census->listings[slot];
        if (!listing->id || (is_live && listing->id == tensor.id)) continue;
        BATCH_NUMBERS(batch, "tensor_freed", listing->id);
        census->listed[listing->size_class]--;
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
        if (census->listed[size_class] == LISTED_PER_CLASS) return false;
        census->listed[size_class]++;
        *listing = (struct listing){.id = tensor.id, .size_class = size_class};
    }
    listing->shape_source = source;
    return true;
}

static void write_new_tensors(struct batch *batch, uint64_t born_before) {
    uint32_t room = LISTED_PER_TICK;
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent && room; slot++) {
        struct tensor tensor;
        if (!tensor_table_read(slot, &tensor) || tensor.born >= born_before) continue;
        if (!update_listing(&census->listings[slot], tensor)) continue;
        write_tensor(batch, tensor, 0);
        room--;
    }
}

static int most_bytes_first(const void *left, const void *right) {
    uint64_t first = ((const struct tally_row *)left)->values[HELD_BYTES];
    uint64_t second = ((const struct tally_row *)right)->values[HELD_BYTES];
    return (first < second) - (first > second);
}

static struct shape example_shape(const struct tally_row *holding) {
    struct tensor tensor;
    if (!tensor_table_read((uint32_t)holding->values[HELD_EXAMPLE], &tensor) ||
        holding_key(&tensor) != holding->key)
        return (struct shape){0};
    share_shape(&tensor);
    return tensor.shape;
}

static void write_holdings(struct batch *batch) {
    for (uint32_t index = 0; index < holdings.count && index < HOLDINGS_REPORTED; index++) {
        const struct tally_row *row = &holdings.rows[index];
        batch_event(batch, "holding", 8);
        pack_uint(batch->out, (uint16_t)row_op(row));
        pack_uint(batch->out, row_detail(row));
        pack_device(batch->out, row_op(row) >> 16);
        pack_uint(batch->out, row->values[HELD_TENSORS]);
        pack_uint(batch->out, row->values[HELD_BYTES]);
        pack_uint(batch->out, row->values[HELD_LONGEST]);
        pack_shape(batch->out, example_shape(row));
    }
}

void census_write_changes(struct batch *batch, uint64_t born_before) {
    write_frees_and_count_holdings(batch);
    write_new_tensors(batch, born_before);
    tally_sort(&holdings, most_bytes_first);
    write_holdings(batch);
}

void census_write_all(struct batch *batch) {
    for (uint32_t slot = 0, extent = tensor_table_extent(); slot < extent; slot++) {
        struct tensor tensor;
        if (tensor_table_read(slot, &tensor) && census->listings[slot].id == tensor.id)
            write_tensor(batch, tensor, 0);
    }
    write_holdings(batch);
}
