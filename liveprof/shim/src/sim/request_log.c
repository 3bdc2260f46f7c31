#include "sim/request_log.h"

#include <string.h>

#include "base/clock.h"
#include "base/pages.h"
#include "wire/batch.h"

#define BLOCK_RECORDS 32768
#define WAIT_INTERVAL MILLISECOND
#define RECORD_WORDS 4

// `protocol/events/request_log.py` describes a record, and has the same flags.
enum flag { IS_POP = 1, IS_WRITE = 2, IS_UNMATCHED = 4 };

static struct {
    uint64_t records[LOG_CAPACITY][RECORD_WORDS];
    uint32_t in_flight[LOG_CAPACITY];
    uint64_t block[BLOCK_RECORDS][RECORD_WORDS];  // Only the server uses this.
} *ring;
static uint64_t length, wanted_length, allowed_length = NEVER;

bool request_log_init(void) {
    return (ring = pages_reserve(sizeof *ring));
}

void request_log_await_room(void) {
    while (UNLIKELY(LOAD(length) >= LOAD(allowed_length))) clock_sleep(WAIT_INTERVAL);
}

bool request_log_may_block(void) {
    return ring && LOAD(allowed_length) != NEVER;
}

static uint64_t smaller(uint64_t one, uint64_t other) {
    return one < other ? one : other;
}

static void append(struct request request, uint64_t cycle, uint64_t amount, enum flag flags,
                   uint64_t in_flight) {
    if (length >= LOAD(wanted_length)) return;
    flags |= request.is_write * IS_WRITE | !request.is_present * IS_UNMATCHED;
    uint64_t *record = ring->records[length % LOG_CAPACITY];
    RELEASE(record[0], cycle);
    RELEASE(record[1], request.address);
    RELEASE(record[2], amount);
    RELEASE(record[3], request.tensor | (uint64_t)flags << 24 | (uint64_t)request.core << 32 |
                           (uint64_t)request.channel << 48);
    RELEASE(ring->in_flight[length % LOG_CAPACITY], (uint32_t)in_flight);
    RELEASE(length, length + 1);
}

void request_log_push(struct request request, uint64_t size, uint64_t in_flight) {
    append(request, request.pushed, size, 0, in_flight);
}

void request_log_pop(struct request request, uint64_t cycle, uint64_t in_flight) {
    append(request, cycle, clock_between(request.pushed, cycle), IS_POP, in_flight);
}

uint64_t request_log_length(void) {
    return ACQUIRE(length);
}

void request_log_set_limits(uint64_t wanted, uint64_t allowed) {
    STORE(wanted_length, wanted);
    STORE(allowed_length, allowed);
}

static bool is_overwritten(uint64_t index) {
    return request_log_length() - index >= LOG_CAPACITY;
}

static void write_block(struct packer *out, uint64_t count, uint64_t in_flight, uint64_t lost) {
    uint64_t first = count ? NEVER : 0, last = 0;
    for (uint64_t i = 0; i < count; i++) {
        first = smaller(first, ring->block[i][0]);
        if (ring->block[i][0] > last) last = ring->block[i][0];
    }
    struct batch batch = batch_begin(out, clock_monotonic());
    batch_event(&batch, "request_records", 5);
    pack_uint(out, first);
    pack_uint(out, last);
    pack_uint(out, in_flight);
    pack_uint(out, lost);
    uint8_t *bytes = pack_zeroed_bytes(out, count * sizeof *ring->block);
    if (bytes) memcpy(bytes, ring->block, count * sizeof *ring->block);
    batch_end(&batch);
}

bool request_log_write(struct log_reader *reader, struct packer *out, bool takes_few) {
    uint64_t from = reader->next, until = smaller(request_log_length(), reader->end);
    uint64_t count = until > from ? smaller(until - from, BLOCK_RECORDS) : 0;
    if (!count || (count < BLOCK_RECORDS && !takes_few)) return false;
    for (uint64_t i = 0; i < count; i++)
        for (int word = 0; word < RECORD_WORDS; word++)
            ring->block[i][word] = ACQUIRE(ring->records[(from + i) % LOG_CAPACITY][word]);
    uint64_t in_flight = ACQUIRE(ring->in_flight[from % LOG_CAPACITY]);
    // Only now can it be known that the copy is whole. If not, going well ahead keeps it whole for
    // a while, so that what is lost lies together.
    if (is_overwritten(from)) {
        reader->next = smaller(request_log_length() - LOG_CAPACITY / 2, reader->end);
        write_block(out, 0, 0, reader->next - from);
    } else {
        reader->next += count;
        write_block(out, count, in_flight, 0);
    }
    return true;
}
