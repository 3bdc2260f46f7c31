#include "sim/simulation.h"

#include <sched.h>

#include "../../liveprof_sim.h"
#include "base/clock.h"
#include "record/ops.h"
#include "record/spans.h"
#include "sim/dram_tensors.h"
#include "sim/open_layers.h"
#include "sim/request_log.h"
#include "sim/sim_buffer.h"
#include "sim/window_grid.h"

#define RETRY_PAUSE (100 * MICROSECOND)

static bool is_open, is_torn;
static struct sim_buffer *current, *collected;
static uint16_t latency_ops[2];  // The ops that stand for reads and for writes.

// The holder of the simulation buffer writes these, and the collector reads them.
static uint64_t now, in_flight;
static bool has_popped;

static uint64_t in_dram;  // The cycles so far with a request in flight.

static struct sim_buffer *take(uint64_t cycle) {
    threads_are_counting();
    struct sim_buffer *buffer;
    while (UNLIKELY(!(buffer = EXCHANGE(current, NULL)))) {
        if (is_torn) return NULL;
        sched_yield();
    }
    if (cycle > now) {
        buffer->elapsed += cycle - now;
        if (in_flight) in_dram += cycle - now;
        STORE(now, cycle);
    }
    return buffer;
}

#define WITH_SIM_BUFFER(buffer, cycle) \
    for (struct sim_buffer *buffer = take(cycle); buffer; RELEASE(current, buffer), buffer = NULL)

static void declare(uint64_t cycle, uint64_t id, const char *name, uint64_t address,
                    uint64_t size) {
    WITH_SIM_BUFFER (buffer, cycle) dram_tensor_declare(cycle ?: now, id, name, address, size);
}

static void release(uint64_t cycle, uint64_t id) {
    WITH_SIM_BUFFER (buffer, cycle) dram_tensor_release(cycle ?: now, id);
}

// Larger numbers share the last row. If they wrapped, they would add to a real unit's figures.
static uint16_t unit_number(uint32_t number) {
    return number < UINT16_MAX ? (uint16_t)number : UINT16_MAX;
}

static void push(uint64_t cycle, uint64_t id, uint64_t address, uint64_t size, int is_write,
                 uint32_t core, uint32_t channel) {
    request_log_await_room();
    WITH_SIM_BUFFER (buffer, cycle) {
        uint32_t tensor =
            id == LIVEPROF_BY_ADDRESS ? dram_tensor_at(address) : dram_tensor_with_id(id);
        struct request request = {address,  cycle, tensor, unit_number(core), unit_number(channel),
                                  is_write, true};
        request.is_present = dram_request_add(request);
        request_log_push(request, size, in_flight);
        STORE(in_flight, in_flight + request.is_present);
        if (!threads_epoch()) continue;
        sim_buffer_push(buffer, request, size);
        sim_buffer_in_flight(buffer, cycle, in_flight, in_flight);
    }
}

static void pop(uint64_t cycle, uint64_t address, int is_write) {
    request_log_await_room();
    WITH_SIM_BUFFER (buffer, cycle) {
        struct request request = dram_request_take(address, is_write);
        request_log_pop(request, cycle, in_flight);
        STORE(has_popped, true);
        STORE(in_flight, in_flight - request.is_present);
        if (!request.is_present) count_drop();
        if (!request.is_present || !threads_epoch()) continue;
        thread_buffer_count_call(buffer->totals, latency_ops[request.is_write], NO_NAME, 0,
                                 clock_between(request.pushed, cycle));
        sim_buffer_pop(buffer, request, cycle);
        sim_buffer_in_flight(buffer, cycle, in_flight + 1, in_flight);
    }
}

static uint16_t layer_named(const char *name) {
    return tagged_op(LAYER_NAME, (struct op_tag){NOT_A_SPAN, SIMULATED_NPU}, name ?: "");
}

static void begin_layer(uint64_t cycle, const char *name) {
    uint16_t op = layer_named(name);
    WITH_SIM_BUFFER (buffer, cycle) open_layer_begin(op, cycle, in_dram);
}

static void end_layer(uint64_t cycle, const char *name) {
    uint16_t op = layer_named(name);
    WITH_SIM_BUFFER (buffer, cycle) {
        struct layer layer;
        if (!open_layer_end(op, cycle, in_dram, &layer)) {
            count_drop();
            continue;
        }
        // A simulator that reports no pops would seem to have requests in flight for ever.
        if (!has_popped && in_flight) layer.in_dram = NEVER;
        if (threads_epoch()) sim_buffer_layer(buffer, layer);
    }
}

static void core_busy(uint64_t cycle, uint32_t core, uint64_t cycles) {
    WITH_SIM_BUFFER (buffer, cycle) {
        uint64_t *values = counter_table_values(&buffer->totals->counters,
                                                counter_key(COUNTER_CORE, unit_number(core), 0));
        if (values) values[0] += cycles;
        open_layers_note_work(core, cycle, cycles);
    }
}

bool simulation_init(void) {
    return (current = sim_buffer_create()) && (collected = sim_buffer_create()) &&
           dram_tensors_init() && dram_requests_init() && window_grid_init() && request_log_init();
}

void simulation_open(void) {
    latency_ops[0] = span_named(REQUEST_SPAN, "read");
    latency_ops[1] = span_named(REQUEST_SPAN, "write");
    RELEASE(is_open, true);
}

const struct liveprof_sim *simulation_calls(void) {
    static const struct liveprof_sim calls = {declare,     release,   push,     pop,
                                              begin_layer, end_layer, core_busy};
    return simulation_is_open() ? &calls : NULL;
}

bool simulation_is_open(void) {
    return ACQUIRE(is_open);
}

void simulation_forget_after_fork(void) {
    // If another thread had the buffer, that thread is gone, and may have left anything half done.
    is_torn |= is_open && !current;
    is_open &= !is_torn;
    request_log_set_limits(0, NEVER);
}

void simulation_collect(void (*drain)(struct thread_buffer *), uint64_t timeout) {
    if (!simulation_is_open()) return;
    sim_buffer_empty(collected);
    // A busy simulator holds the buffer most of the time, but only for nanoseconds at once.
    for (uint64_t deadline = clock_monotonic() + timeout, tries = 1;; tries++) {
        struct sim_buffer *full = ACQUIRE(current);
        if (full && CAS(current, full, collected)) {
            collected = full;
            break;
        }
        if (tries % 4096) continue;
        if (clock_monotonic() > deadline) break;
        clock_sleep(RETRY_PAUSE);
    }
    uint64_t *cycles =
        counter_table_values(&collected->totals->counters, counter_key(COUNTER_CYCLES, 0, 0));
    if (cycles) *cycles = collected->elapsed;
    drain(collected->totals);
}

static void write_state(struct batch *batch, bool is_keyframe) {
    batch_event(batch, "simulation", 2);
    pack_uint(batch->out, LOAD(now));
    if (LOAD(has_popped)) pack_uint(batch->out, LOAD(in_flight));
    else pack_nil(batch->out);
    open_layers_write(batch);
    dram_tensors_write(batch, is_keyframe);
}

void simulation_write_tick(struct batch *batch) {
    if (!simulation_is_open()) return;
    sim_buffer_write(collected, batch);
    write_state(batch, false);
}

void simulation_write_keyframe(struct batch *batch) {
    if (simulation_is_open()) write_state(batch, true);
}
