#include "server/ticks/tick_copy.h"

#include <string.h>

#define CHAIN_BITS 8

void tick_copy_begin(uint64_t since) {
    struct tick_copy *copy = &epoch_tables->tick_copy;
    STORE(copy->since, 0);
    RELEASE(copy->count, 0);
    RELEASE(copy->has_overflowed, false);
    RELEASE(copy->since, since);
}

void tick_copy_add(struct thread_buffer *buffer) {
    struct tick_copy *copy = &epoch_tables->tick_copy;
    uint32_t room = TICK_COPY_ROWS - copy->count, chains[1 << CHAIN_BITS] = {0};
    if (buffer->counters.count + buffer->logged_count * ROWS_A_CALL > room) {
        (void)EXCHANGE(copy->has_overflowed, true);
        return;
    }
    struct counter_table table = {.count = buffer->counters.count,
                                  .capacity = room,
                                  .chain_bits = CHAIN_BITS,
                                  .chains = chains,
                                  .rows = &copy->rows[copy->count]};
    // These rows are in no chain, so a key may come twice. A salvage adds up all rows anyway.
    memcpy(table.rows, buffer->rows, table.count * sizeof *table.rows);
    thread_buffer_copy_log(buffer, &table);
    uint32_t end = copy->count + table.count;
    STORE(buffer->copy_end, end);
    (void)EXCHANGE(copy->count, end);  // This one store moves the counts.
}
