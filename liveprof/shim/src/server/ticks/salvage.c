#include "server/ticks/salvage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "server/ticks/events.h"
#include "server/ticks/merging.h"
#include "server/ticks/tick_copy.h"

#define GET_SEALS 1034   // F_GET_SEALS.
#define CANNOT_SHRINK 2  // F_SEAL_SHRINK.
#define MAX_ROWS 262144
#define CHAIN_BITS 12
#define TIMEOUT (5 * SECOND)  // No honest file comes near this.
#define LONGEST_TICK (2 * TICK_INTERVAL)

// Reading a file that has shrunk would raise SIGBUS.
static const void *map(int file, size_t offset, size_t size) {
    struct stat status;
    int seals = fcntl(file, GET_SEALS);
    if (seals < 0 || !(seals & CANNOT_SHRINK) || fstat(file, &status) != 0 ||
        (uint64_t)status.st_size < offset + size)
        return NULL;
    const void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, file, (off_t)offset);
    return start == MAP_FAILED ? NULL : start;
}

static const struct epoch_tables *tables_after(const struct counter_file *head) {
    return (const void *)((const char *)head + HEAD_SIZE);
}

static void merge_rows(const struct counter_file *head, const struct counter_row *rows,
                       uint32_t count, struct counter_table *into) {
    for (uint32_t i = 0; i < count; i++) {
        struct counter_row row;
        arch_copy(&row, &rows[i], sizeof row);
        merge_row(into, &row, &tables_after(head)->call_trees);
    }
}

static uint32_t at_most(uint32_t count, uint32_t limit) {
    return count < limit ? count : limit;
}

static void merge_buffer(const struct counter_file *head, const struct thread_buffer *buffer,
                         struct counter_table *into) {
    struct counter_table logged;
    if (!counter_table_init(&logged, ROWS_A_CALL * LOGGED_CALLS, CHAIN_BITS)) return;
    thread_buffer_copy_log(buffer, &logged);
    merge_rows(head, logged.rows, logged.count, into);
    counter_table_destroy(&logged);
    merge_rows(head, buffer->rows, at_most(LOAD(buffer->counters.count), BUFFER_ROWS), into);
}

static void merge_buffers(int file, const struct counter_file *head, struct counter_table *into) {
    uint64_t deadline = clock_monotonic() + TIMEOUT;
    uint32_t count = LOAD(head->buffer_count);
    for (size_t i = 0; i < count && i < MAX_BUFFERS && clock_monotonic() < deadline; i++) {
        const struct thread_buffer *buffer =
            map(file, FIRST_BUFFER_OFFSET + i * BUFFER_STRIDE, BUFFER_STRIDE);
        if (!buffer) return;
        if (!tick_copy_has(&tables_after(head)->tick_copy, buffer))
            merge_buffer(head, buffer, into);
        munmap((void *)buffer, BUFFER_STRIDE);
    }
}

static void write_levels(struct batch *batch, const struct counter_file *head) {
    for (uint8_t device = 0; device < DEVICES && LOAD(head->counts_memory); device++)
        if (device == CPU || LOAD(head->levels[device].is_used))
            write_memory_level(batch, device, &head->levels[device]);
}

static void write_new_names(struct batch *batch, const struct counter_file *head) {
    for (size_t word = LOAD(head->name_log_sent); word < NAME_LOG_WORDS;) {
        size_t length = ACQUIRE(head->name_log[word++]), words = (length + 3) / 4;
        if (!length || words > NAME_LOG_WORDS - word) return;
        batch_add_table(batch, (const uint8_t *)&head->name_log[word], length);
        word += words;
    }
}

static bool write_tick(int file, const struct counter_file *head, uint64_t received, uint64_t now,
                       struct packer *out) {
    struct counter_table counts;
    uint64_t last_tick = LOAD(head->last_tick);
    if (!last_tick) return true;
    if (!counter_table_init(&counts, MAX_ROWS, CHAIN_BITS)) return false;
    const struct tick_copy *copy = &tables_after(head)->tick_copy;
    uint64_t copied_since = LOAD(copy->since);
    bool needs_copy = copied_since && received <= copied_since && copied_since <= last_tick;
    if (needs_copy) {
        merge_rows(head, copy->rows, at_most(LOAD(copy->count), TICK_COPY_ROWS), &counts);
        last_tick = copied_since;
    }
    merge_buffers(file, head, &counts);
    // The viewer may have noticed the end late.
    uint64_t duration = clock_between(last_tick, now);
    if (duration > LONGEST_TICK) now = last_tick + (duration = LONGEST_TICK);

    struct batch batch = batch_begin(out, now);
    BATCH_NUMBERS(&batch, "tick", duration, duration, 0, 0,
                  LOAD(head->samples_tensors) ? duration : 0);
    write_levels(&batch, head);
    write_counters(&batch, &counts);
    write_calls_in_progress(&batch, head, now - LOAD(head->clock_offset));
    write_new_names(&batch, head);
    batch_end(&batch);
    counter_table_destroy(&counts);
    return last_tick == received && !(needs_copy && LOAD(copy->has_overflowed));
}

bool salvage(int file, uint64_t received, uint64_t now, struct packer *out) {
    const struct counter_file *head = map(file, 0, FIRST_BUFFER_OFFSET);
    if (!head) return false;
    bool is_whole = write_tick(file, head, received, now, out);
    munmap((void *)head, FIRST_BUFFER_OFFSET);
    return is_whole;
}
