#include "wire/batch.h"

#include <string.h>

struct batch batch_begin(struct packer *out, uint64_t time) {
    struct batch batch = {.out = out, .frame_offset = pack_frame_begin(out)};
    pack_map(out, 2);
    pack_string(out, "time");
    pack_uint(out, time);
    pack_string(out, "events");
    batch.tables = pack_array_begin(out);
    return batch;
}

void batch_close_table(struct batch *batch) {
    if (batch->kind) pack_array_end(batch->out, batch->rows);
    batch->kind = NULL;
}

void batch_add_table(struct batch *batch, const uint8_t *table, size_t length) {
    batch_close_table(batch);
    packer_append(batch->out, table, length);
    batch->tables.count++;
}

void batch_event(struct batch *batch, const char *kind, uint32_t columns) {
    if (!batch->kind || strcmp(batch->kind, kind) != 0) {
        batch_close_table(batch);
        pack_array(batch->out, 2);
        pack_string(batch->out, kind);
        batch->rows = pack_array_begin(batch->out);
        batch->kind = kind;
        batch->tables.count++;
    }
    batch->rows.count++;
    pack_array(batch->out, columns);
}

void batch_numbers(struct batch *batch, const char *kind, const uint64_t *values, uint32_t count) {
    batch_event(batch, kind, count);
    for (uint32_t i = 0; i < count; i++) pack_uint(batch->out, values[i]);
}

uint32_t batch_new_names(struct batch *batch, const struct names *names, uint32_t reported,
                         void (*write)(struct batch *, uint32_t id, const struct name *)) {
    for (uint32_t id = reported + 1; id <= LOAD(names->issued) && id < names->capacity; id++) {
        const struct name *name = names_get(names, id);
        if (name) write(batch, id, name);
        if (name && id == reported + 1) reported = id;
    }
    return reported;
}

void batch_end(struct batch *batch) {
    batch_close_table(batch);
    pack_array_end(batch->out, batch->tables);
    pack_frame_end(batch->out, batch->frame_offset);
}
