#include "sim/sim_buffer.h"

#include "base/pages.h"
#include "sim/window_grid.h"

#define TOTAL_ROWS 262144

enum pop_column { COLUMN_READ_POPS = COLUMN_WRITTEN_BYTES + 1, COLUMN_WRITE_POPS };
enum in_flight_column { COLUMN_MOST, COLUMN_LAST };

struct sim_buffer *sim_buffer_create(void) {
    struct sim_buffer *buffer = pages_reserve(sizeof *buffer);
    bool is_made = buffer && (buffer->totals = thread_buffer_create()) &&
                   counter_table_init(&buffer->totals->counters, TOTAL_ROWS, WINDOW_CHAIN_BITS) &&
                   counter_table_init(&buffer->windows, WINDOW_ROWS, WINDOW_CHAIN_BITS) &&
                   counter_table_init(&buffer->spare_windows, WINDOW_ROWS, WINDOW_CHAIN_BITS);
    return is_made ? buffer : NULL;
}

static enum lane lane_of(const struct counter_row *window) {
    return (enum lane)(window->key >> (NUMBER_BITS + SUBJECT_BITS));
}

static void note_in_flight(uint64_t *values, uint64_t most, uint64_t last) {
    if (most > values[COLUMN_MOST]) values[COLUMN_MOST] = most;
    values[COLUMN_LAST] = last;
}

COLD static void widen_windows(struct sim_buffer *buffer) {
    struct counter_table narrow = buffer->windows, *wide = &buffer->windows;
    *wide = buffer->spare_windows;
    for (const struct counter_row *row = narrow.rows; row < narrow.rows + narrow.count; row++) {
        uint64_t *values = counter_table_values(wide, key_of_wider_window(row->key));
        if (lane_of(row) == IN_FLIGHT_LANE)
            note_in_flight(values, row->values[COLUMN_MOST], row->values[COLUMN_LAST]);
        else
            for (int i = 0; i < COUNTER_COLUMNS; i++) values[i] += row->values[i];
    }
    counter_table_empty(&narrow);
    buffer->spare_windows = narrow;
    buffer->window_bits++;
}

// Returns NULL if there is no room. The totals stay right.
static uint64_t *window(struct sim_buffer *buffer, enum lane lane, uint32_t subject,
                        uint64_t cycle) {
    uint64_t number = cycle >> buffer->window_bits;
    uint64_t *values = number > NUMBER_MASK ? NULL
                                            : counter_table_find(&buffer->windows,
                                                                 window_key(lane, subject, number));
    if (LIKELY(values)) return values;
    unsigned bits = window_grid_add(lane, subject, cycle);
    if (!buffer->windows.count) buffer->window_bits = bits;
    while (buffer->window_bits < bits) widen_windows(buffer);
    return counter_table_values(&buffer->windows,
                                window_key(lane, subject, cycle >> buffer->window_bits));
}

static void count(uint64_t *values, bool is_write, uint64_t size) {
    if (!values) return;
    values[is_write ? COLUMN_WRITES : COLUMN_READS]++;
    values[is_write ? COLUMN_WRITTEN_BYTES : COLUMN_READ_BYTES] += size;
}

static void note(struct sim_buffer *buffer, struct request request, uint64_t popped) {
    buffer->requests[buffer->request_count++ % SIM_BUFFER_REQUESTS] =
        (struct noted_request){request, popped};
}

void sim_buffer_push(struct sim_buffer *buffer, struct request request, uint64_t size) {
    struct counter_table *totals = &buffer->totals->counters;
    bool is_write = request.is_write;
    count(counter_table_values(totals, counter_key(COUNTER_REQUESTS, request.tensor, 0)), is_write,
          size);
    count(counter_table_values(totals, counter_key(COUNTER_CHANNEL, request.channel, 0)), is_write,
          size);
    count(window(buffer, TENSOR_LANE, request.tensor, request.pushed), is_write, size);
    count(window(buffer, CHANNEL_LANE, request.channel, request.pushed), is_write, size);
    tensor_times_push(&buffer->tensor_times, request);
    note(buffer, request, NEVER);
}

static void count_pop(uint64_t *values, bool is_write) {
    if (values) values[is_write ? COLUMN_WRITE_POPS : COLUMN_READ_POPS]++;
}

void sim_buffer_pop(struct sim_buffer *buffer, struct request request, uint64_t cycle) {
    count_pop(window(buffer, TENSOR_LANE, request.tensor, cycle), request.is_write);
    count_pop(window(buffer, CHANNEL_LANE, request.channel, cycle), request.is_write);
    tensor_times_pop(&buffer->tensor_times, request, cycle);
    note(buffer, request, cycle);
}

void sim_buffer_in_flight(struct sim_buffer *buffer, uint64_t cycle, uint64_t before,
                          uint64_t after) {
    uint64_t *values = window(buffer, IN_FLIGHT_LANE, 0, cycle);
    if (values) note_in_flight(values, before > after ? before : after, after);
}

void sim_buffer_layer(struct sim_buffer *buffer, struct layer layer) {
    uint64_t cycles = layer.end - layer.start;
    thread_buffer_count_call(buffer->totals, layer.op, 0, cycles, cycles);
    if (buffer->layer_count < SIM_BUFFER_LAYERS) buffer->layers[buffer->layer_count++] = layer;
}

static void write_window(const struct sim_buffer *buffer, const struct counter_row *row,
                         struct batch *batch) {
    uint64_t width = UINT64_C(1) << buffer->window_bits, start = (row->key & NUMBER_MASK) * width;
    uint64_t subject = row->key >> NUMBER_BITS & ((1u << SUBJECT_BITS) - 1);
    const uint64_t *values = row->values;
    if (lane_of(row) == IN_FLIGHT_LANE)
        BATCH_NUMBERS(batch, "in_flight", start, width, values[COLUMN_MOST], values[COLUMN_LAST]);
    else
        BATCH_NUMBERS(batch, lane_of(row) == TENSOR_LANE ? "tensor_traffic" : "channel_traffic",
                      subject, start, width, values[0], values[1], values[2], values[3], values[4],
                      values[5]);
}

static void pack_if_known(struct packer *out, uint64_t cycles) {
    if (cycles == NEVER) pack_nil(out);
    else pack_uint(out, cycles);
}

static void write_request(const struct noted_request *noted, struct batch *batch) {
    const struct request *request = &noted->request;
    batch_event(batch, "request", 7);
    pack_uint(batch->out, request->pushed);
    pack_if_known(batch->out, noted->popped);
    pack_bool(batch->out, request->is_write);
    pack_uint(batch->out, request->address);
    pack_uint(batch->out, request->tensor);
    pack_uint(batch->out, request->core);
    pack_uint(batch->out, request->channel);
}

static void write_layer(const struct layer *layer, struct batch *batch) {
    batch_event(batch, "layer", 5);
    pack_uint(batch->out, layer->op);
    pack_uint(batch->out, layer->start);
    pack_uint(batch->out, layer->end);
    pack_if_known(batch->out, layer->computing);
    pack_if_known(batch->out, layer->in_dram);
}

void sim_buffer_write(const struct sim_buffer *buffer, struct batch *batch) {
    const struct counter_table *windows = &buffer->windows;
    for (enum lane lane = 0; lane < LANES; lane++)
        for (const struct counter_row *row = windows->rows; row < windows->rows + windows->count;
             row++)
            if (lane_of(row) == lane) write_window(buffer, row, batch);
    for (const struct layer *each = buffer->layers; each < buffer->layers + buffer->layer_count;
         each++)
        write_layer(each, batch);
    tensor_times_write(&buffer->tensor_times, batch);
    uint64_t count = buffer->request_count;
    for (uint64_t i = count < SIM_BUFFER_REQUESTS ? 0 : count - SIM_BUFFER_REQUESTS; i < count; i++)
        write_request(&buffer->requests[i % SIM_BUFFER_REQUESTS], batch);
}

void sim_buffer_empty(struct sim_buffer *buffer) {
    thread_buffer_empty(buffer->totals);
    counter_table_empty(&buffer->windows);
    tensor_times_empty(&buffer->tensor_times);
    buffer->elapsed = buffer->request_count = buffer->layer_count = 0;
}
