#include "server/collector.h"

#include "base/clock.h"
#include "engines/instances.h"
#include "gpu/cuda/cuda_thread.h"
#include "gpu/gpu_memory.h"
#include "memory/allocations.h"
#include "memory/tensor_scan.h"
#include "python/python_lines.h"
#include "record/budget.h"
#include "record/calls.h"
#include "record/capture.h"
#include "record/modules.h"
#include "record/sampling.h"
#include "server/events.h"
#include "server/hooks.h"
#include "server/launcher.h"
#include "sim/simulation.h"

#define TOTAL_ROWS 262144
#define TOTAL_CHAIN_BITS 14
#define CALL_SAMPLES_PER_TICK 24
#define MODULES_INTERVAL (4 * SECOND)
#define TICK_PATIENCE (2 * MILLISECOND)
#define STOP_PATIENCE (2 * SECOND)
#define FINAL_PATIENCE (50 * MILLISECOND)

struct extent {
    uint64_t span, covered, dropped, cost;
    struct memory_level memory[DEVICES];
};

static struct bank *samples;
static struct tally tick_counts, epoch_counts;
// These are a third of a tick, and only give proportions, so they are sent less often.
static struct tally module_counts;
static uint64_t modules_sent;
static struct extent epoch_extent;
static struct names_reported names_reported;
static uint64_t epoch_start;  // Doubles as the epoch's name on the wire.
static uint64_t last_tick, last_tick_fast;

bool collector_init(void) {
    return threads_init() && ops_init() && modules_init() && python_lines_init() &&
           instances_init() && gpu_memory_init();
}

static bool create_tables(void) {
    return (samples = bank_create()) && tensor_table_create() && census_create() &&
           tally_init(&module_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS) &&
           tally_init(&tick_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS) &&
           tally_init(&epoch_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS);
}

static void discard_bank(struct bank *bank) {
    tally_release(&bank->tally);
}

bool collector_stop(void) {
    if (!threads_stop(STOP_PATIENCE)) return false;
    simulation_collect(discard_bank, FINAL_PATIENCE);
    calls_forget_background();
    allocations_forget();
    gpu_memory_forget();
    census_destroy();
    capture_release();
    bank_destroy(EXCHANGE(samples, NULL));
    tally_destroy(&tick_counts);
    tally_destroy(&epoch_counts);
    tally_destroy(&module_counts);
    modules_sent = 0;
    return true;
}

bool collector_start(void) {
    static uint32_t epochs;
    // Again, for a thread that slept inside a hook through the last stop.
    if (!collector_stop() || !create_tables()) return false;
    take_drops();
    epoch_extent = (struct extent){0};
    epoch_start = last_tick = clock_monotonic();
    last_tick_fast = clock_fast();
    budget_reset();
    sampling_take_gaps(clock_monotonic());
    threads_start(++epochs);
    return true;
}

// Each thread's samples compete for one set of places, so a tick's size does not grow with threads.
static void merge_reservoir(struct tensor_reservoir *into, const struct tensor_reservoir *from) {
    for (uint32_t i = 0; i < reservoir_size(from); i++) {
        uint32_t seen = into->candidates++;
        uint32_t place = seen < TENSOR_SAMPLES ? seen : bank_random(samples, seen + 1);
        if (place < TENSOR_SAMPLES) into->samples[place] = from->samples[i];
    }
}

static void drain_bank(struct bank *bank) {
    const struct tally *counts = &bank->tally;
    budget_add(bank);
    for (const struct tally_row *row = counts->rows; row < counts->rows + counts->count; row++)
        tally_merge_row(row_kind(row) == TALLY_MODULE ? &module_counts : &tick_counts, row);
    merge_reservoir(&samples->shaped, &bank->shaped);
    merge_reservoir(&samples->unshaped, &bank->unshaped);
    for (size_t i = 0; bank->has_call_samples && i < CALL_SAMPLES; i++)
        if (bank->calls[i].candidates) bank_sample_call(samples, &bank->calls[i]);
}

static void write_samples(struct batch *batch) {
    // Each tick goes on where the last stopped, so every op has its turn.
    static size_t turn;
    for (size_t looked = 0, written = 0; looked < CALL_SAMPLES && written < CALL_SAMPLES_PER_TICK;
         looked++) {
        const struct call_sample *call = &samples->calls[turn++ % CALL_SAMPLES];
        if (!call->candidates) continue;
        write_call_sample(batch, call);
        written++;
    }
    for (uint32_t i = 0; i < reservoir_size(&samples->shaped); i++)
        census_write_sample(batch, &samples->shaped.samples[i]);
    for (uint32_t i = 0; i < reservoir_size(&samples->unshaped); i++)
        census_write_sample(batch, &samples->unshaped.samples[i]);
    bank_empty(samples);
}

static void write_extent(struct batch *batch, const struct extent *extent) {
    BATCH_NUMBERS(batch, "tick", extent->span, extent->covered, extent->dropped, extent->cost);
    if (launcher_announced_engine()) {
        batch_event(batch, "engine", 2);
        pack_string(batch->out, launcher_announced_engine());
        pack_nil(batch->out);
    }
    if (hooks_active().watches_cuda) cuda_write_state(batch);
    for (uint8_t device = 0; device < DEVICES && hooks_count_memory(); device++) {
        if (device != CPU && !extent->memory[device].is_used && !gpu_memory_is_known(device))
            continue;
        batch_event(batch, "memory_level", 3);
        pack_device(batch->out, device);
        pack_uint(batch->out, extent->memory[device].live);
        pack_uint(batch->out, extent->memory[device].peak);
    }
    gpu_memory_write_pools(batch);
}

static void add_to_epoch(const struct extent *tick) {
    epoch_extent.span += tick->span;
    epoch_extent.covered += tick->covered;
    epoch_extent.cost += tick->cost;
    epoch_extent.dropped += tick->dropped;
    for (uint8_t device = 0; device < DEVICES; device++) {
        struct memory_level *level = &epoch_extent.memory[device];
        uint64_t peak = level->peak;
        *level = tick->memory[device];
        if (peak > level->peak) level->peak = peak;
    }
}

void collector_write_tick(struct packer *out, bool is_final) {
    tally_empty(&tick_counts);
    if (is_final) cuda_flush(true);
    threads_collect(drain_bank, is_final ? FINAL_PATIENCE : TICK_PATIENCE);
    simulation_collect(drain_bank, FINAL_PATIENCE);
    uint64_t now = clock_monotonic(), now_fast = clock_fast();
    bool is_early = now - epoch_start < MODULES_INTERVAL;
    if (module_counts.count && (is_final || is_early || now - modules_sent >= MODULES_INTERVAL)) {
        tally_merge(&tick_counts, &module_counts);
        tally_empty(&module_counts);
        modules_sent = now;
    }
    tally_merge(&epoch_counts, &tick_counts);
    // Time with no hooks on would dilute every rate.
    uint64_t span = lease_is_empty(hooks_active()) ? 0 : now - last_tick;
    struct extent extent = {
        .span = span,
        .covered = clock_between(sampling_take_gaps(now), span),
        .dropped = take_drops(),
        .cost = budget_end_tick(span, hooks_budget()),
    };
    for (uint8_t device = 0; device < DEVICES; device++)
        extent.memory[device] = allocations_take_level(device);
    add_to_epoch(&extent);

    struct batch batch = batch_begin(out, now);
    write_extent(&batch, &extent);
    write_tally(&batch, &tick_counts);
    write_calls_in_progress(&batch);
    census_write_changes(&batch, is_final ? UINT64_MAX : last_tick_fast);
    write_samples(&batch);
    gpu_memory_write_failure(&batch);
    simulation_write_tick(&batch);
    // Last, because the hooks go on making names, and any of them may be used above.
    write_names(&batch, &names_reported);
    batch_end(&batch);

    hooks_maintain();
    last_tick = now;
    last_tick_fast = now_fast;
}

void collector_write_keyframe(struct packer *out) {
    struct batch batch = batch_begin(out, last_tick);
    batch_event(&batch, "keyframe", 2);
    pack_string(out, "hooks");
    pack_uint(out, epoch_start);
    write_extent(&batch, &epoch_extent);
    write_tally(&batch, &epoch_counts);
    write_calls_in_progress(&batch);
    census_write_all(&batch);
    simulation_write_keyframe(&batch);
    write_names(&batch, &(struct names_reported){0});
    batch_end(&batch);
}
