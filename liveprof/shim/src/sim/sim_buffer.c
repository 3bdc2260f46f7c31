#include "sim/sim_buffer.h"

#include "base/pages.h"

#define MAX_WINDOWS 32768
#define WINDOW_CHAIN_BITS 14
#define WINDOWS_PER_TICK 64
#define TOTAL_ROWS 262144
#define NUMBER_BITS 44  // A window's key is its lane, then its subject, then its number.
#define SUBJECT_BITS 18
#define NUMBER_MASK ((UINT64_C(1) << NUMBER_BITS) - 1)

enum lane { TENSOR_LANE, CHANNEL_LANE, IN_FLIGHT_LANE, LANES };
enum in_flight_column { COLUMN_MOST, COLUMN_LAST };

struct journal *journal_create(void) {
    struct journal *journal = pages_reserve(sizeof *journal);
    bool is_made = journal && (journal->totals = bank_create()) &&
                   tally_init(&journal->totals->tally, TOTAL_ROWS, WINDOW_CHAIN_BITS) &&
                   tally_init(&journal->windows, MAX_WINDOWS, WINDOW_CHAIN_BITS) &&
                   tally_init(&journal->spare_windows, MAX_WINDOWS, WINDOW_CHAIN_BITS);
    return is_made ? journal : NULL;
}

static enum lane lane_of(const struct tally_row *window) {
    return (enum lane)(window->key >> (NUMBER_BITS + SUBJECT_BITS));
}

static void note_in_flight(uint64_t *values, uint64_t most, uint64_t last) {
    if (most > values[COLUMN_MOST]) values[COLUMN_MOST] = most;
    values[COLUMN_LAST] = last;
}

COLD static void widen_windows(struct journal *journal) {
    struct tally narrow = journal->windows, *wide = &journal->windows;
    *wide = journal->spare_windows;
    for (const struct tally_row *row = narrow.rows; row < narrow.rows + narrow.count; row++) {
        uint64_t *values =
            tally_values(wide, (row->key & ~NUMBER_MASK) | (row->key & NUMBER_MASK) / 2);
        if (lane_of(row) == IN_FLIGHT_LANE)
            note_in_flight(values, row->values[COLUMN_MOST], row->values[COLUMN_LAST]);
        else
            for (int i = 0; i < TALLY_COLUMNS; i++) values[i] += row->values[i];
    }
    tally_empty(&narrow);
    journal->spare_windows = narrow;
    journal->window_bits++;
}

// NULL if even the widest windows are too many. That only costs detail.
static uint64_t *window(struct journal *journal, enum lane lane, uint32_t subject, uint64_t cycle) {
    while (UNLIKELY(journal->windows.count == MAX_WINDOWS ||
                    cycle >> journal->window_bits > NUMBER_MASK)) {
        if (!(cycle >> journal->window_bits)) return NULL;
        widen_windows(journal);
        if (journal->window_bits == 63) cycle = 0;
    }
    uint64_t place = (uint64_t)lane << SUBJECT_BITS | subject;
    return tally_values(&journal->windows, place << NUMBER_BITS | cycle >> journal->window_bits);
}

static void count(uint64_t *values, bool is_write, uint64_t size) {
    if (!values) return;
    values[is_write ? COLUMN_WRITES : COLUMN_READS]++;
    values[is_write ? COLUMN_WRITTEN_BYTES : COLUMN_READ_BYTES] += size;
}

static void note(struct journal *journal, struct request request, uint64_t popped) {
    journal->requests[journal->request_count++ % JOURNAL_REQUESTS] =
        (struct noted_request){request, popped};
}

void journal_push(struct journal *journal, struct request request, uint64_t size) {
    struct tally *totals = &journal->totals->tally;
    bool is_write = request.is_write;
    count(tally_values(totals, tally_key(TALLY_REQUESTS, request.tensor, 0)), is_write, size);
    count(tally_values(totals, tally_key(TALLY_CHANNEL, request.channel, 0)), is_write, size);
    count(window(journal, TENSOR_LANE, request.tensor, request.pushed), is_write, size);
    count(window(journal, CHANNEL_LANE, request.channel, request.pushed), is_write, size);
    note(journal, request, NEVER);
}

void journal_pop(struct journal *journal, struct request request, uint64_t cycle) {
    note(journal, request, cycle);
}

void journal_in_flight(struct journal *journal, uint64_t cycle, uint64_t before, uint64_t after) {
    uint64_t *values = window(journal, IN_FLIGHT_LANE, 0, cycle);
    if (values) note_in_flight(values, before > after ? before : after, after);
}

void journal_layer(struct journal *journal, struct layer layer) {
    uint64_t cycles = layer.end - layer.start;
    bank_count_call(journal->totals, layer.op, 0, cycles, cycles, 1);
    if (journal->layer_count < JOURNAL_LAYERS) journal->layers[journal->layer_count++] = layer;
}

static void write_window(const struct journal *journal, const struct tally_row *row,
                         struct batch *batch) {
    uint64_t width = UINT64_C(1) << journal->window_bits, start = (row->key & NUMBER_MASK) * width;
    uint64_t subject = row->key >> NUMBER_BITS & ((1u << SUBJECT_BITS) - 1);
    const uint64_t *values = row->values;
    if (lane_of(row) == IN_FLIGHT_LANE)
        BATCH_NUMBERS(batch, "in_flight", start, width, values[COLUMN_MOST], values[COLUMN_LAST]);
    else
        BATCH_NUMBERS(batch, lane_of(row) == TENSOR_LANE ? "tensor_traffic" : "channel_traffic",
                      subject, start, width, values[0], values[1], values[2], values[3]);
}

static void write_request(const struct noted_request *noted, struct batch *batch) {
    const struct request *request = &noted->request;
    batch_event(batch, "request", 7);
    pack_uint(batch->out, request->pushed);
    if (noted->popped == NEVER) pack_nil(batch->out);
    else pack_uint(batch->out, noted->popped);
    pack_bool(batch->out, request->is_write);
    pack_uint(batch->out, request->address);
    pack_uint(batch->out, request->tensor);
    pack_uint(batch->out, request->core);
    pack_uint(batch->out, request->channel);
}

void journal_write(const struct journal *journal, struct batch *batch) {
    const struct tally *windows = &journal->windows;
    for (enum lane lane = 0; lane < LANES; lane++)
        for (const struct tally_row *row = windows->rows; row < windows->rows + windows->count;
             row++)
            if (lane_of(row) == lane) write_window(journal, row, batch);
    for (const struct layer *each = journal->layers; each < journal->layers + journal->layer_count;
         each++)
        BATCH_NUMBERS(batch, "layer", each->op, each->start, each->end);
    uint64_t count = journal->request_count;
    for (uint64_t i = count < JOURNAL_REQUESTS ? 0 : count - JOURNAL_REQUESTS; i < count; i++)
        write_request(&journal->requests[i % JOURNAL_REQUESTS], batch);
}

void journal_empty(struct journal *journal, uint64_t expected_cycles) {
    bank_empty(journal->totals);
    tally_empty(&journal->windows);
    journal->window_bits = 63 - (unsigned)__builtin_clzll(expected_cycles / WINDOWS_PER_TICK | 1);
    journal->elapsed = journal->request_count = journal->layer_count = 0;
}
