#include "server/salvage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "server/events.h"
#include "server/merging.h"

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

static void copy_counts(const struct thread_buffer *buffer, struct counter_table *into,
                        const struct call_trees *trees) {
    struct counter_table logged;
    if (!counter_table_init(&logged, 2 * LOGGED_CALLS, CHAIN_BITS)) return;
    for (uint32_t i = 0, count = LOAD(buffer->logged_count); i < count && i < LOGGED_CALLS; i++) {
        const struct logged_call *call = &buffer->log[i];
        union timing_key key = {.word = LOAD(call->key.word)};
        timings_count(&logged, key, LOAD(call->self), LOAD(call->total));
    }
    for (uint32_t i = 0; i < logged.count; i++) merge_row(into, &logged.rows[i], trees);
    counter_table_destroy(&logged);

    for (uint32_t i = 0, count = LOAD(buffer->counters.count); i < count && i < BUFFER_ROWS; i++) {
        struct counter_row row;
        arch_copy(&row, &buffer->rows[i], sizeof row);
        merge_row(into, &row, trees);
    }
}

static void merge_buffers(int file, const struct counter_file *head, struct counter_table *into) {
    uint64_t deadline = clock_monotonic() + TIMEOUT;
    uint32_t count = LOAD(head->buffer_count);
    for (size_t i = 0; i < count && i < MAX_BUFFERS && clock_monotonic() < deadline; i++) {
        const struct thread_buffer *buffer =
            map(file, FIRST_BUFFER_OFFSET + i * BUFFER_STRIDE, BUFFER_STRIDE);
        if (!buffer) return;
        copy_counts(buffer, into, (const void *)((const char *)head + HEAD_SIZE));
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

static void write_tick(int file, const struct counter_file *head, uint64_t now,
                       struct packer *out) {
    struct counter_table counts;
    uint64_t last_tick = LOAD(head->last_tick);
    if (!last_tick || !counter_table_init(&counts, MAX_ROWS, CHAIN_BITS)) return;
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
}

void salvage(int file, uint64_t now, struct packer *out) {
    const struct counter_file *head = map(file, 0, FIRST_BUFFER_OFFSET);
    if (!head) return;
    write_tick(file, head, now, out);
    munmap((void *)head, FIRST_BUFFER_OFFSET);
}
