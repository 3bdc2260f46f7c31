#include "server/collector.h"

#include "base/clock.h"
#include "engines/ggml/buffers.h"
#include "engines/instances.h"
#include "engines/ort_kernels.h"
#include "gpu/cuda/cuda_thread.h"
#include "gpu/gpu_memory.h"
#include "memory/allocations.h"
#include "memory/peak.h"
#include "memory/tensor_scan.h"
#include "memory/tensor_table.h"
#include "python/python_lines.h"
#include "record/budget.h"
#include "record/capture.h"
#include "record/modules.h"
#include "record/ranges.h"
#include "record/sampling.h"
#include "server/hooks.h"
#include "server/ticks/events.h"
#include "server/ticks/merging.h"
#include "server/ticks/tick_copy.h"
#include "sim/simulation.h"

#define TOTAL_ROWS 262144
#define TOTAL_CHAIN_BITS 14
#define CALL_SAMPLES_PER_TICK 24
#define MODULES_INTERVAL (4 * SECOND)
#define TICK_TIMEOUT (2 * MILLISECOND)
#define STOP_TIMEOUT (2 * SECOND)
#define FINAL_TIMEOUT (50 * MILLISECOND)

struct summary {
    uint64_t duration, dropped, cost, with_sampled_tensors;
    struct memory_level memory[DEVICES];
};

static struct thread_buffer *samples;
static struct counter_table tick_counts, epoch_counts;
// Times by module would be a third of each tick's size, and only give proportions. So they are sent
// less often.
static struct counter_table module_counts;
static uint64_t modules_sent;
static struct summary epoch_summary;
static struct names_reported names_reported;
static uint32_t name_log_reported;
static uint64_t epoch_start;  // This is also the epoch's id in keyframes.
static uint64_t last_tick, last_tick_fast;
static const char *announced_engine;

bool collector_announce_engine(const char *name) {
    return !EXCHANGE(announced_engine, name);
}

bool collector_init(void) {
    return threads_init() && ops_init() && modules_init() && python_lines_init() &&
           instances_init() && gpu_memory_init();
}

static bool create_tables(void) {
    return (samples = thread_buffer_create()) && tensor_table_create() && tensor_scan_create() &&
           counter_table_init(&module_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS) &&
           counter_table_init(&tick_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS) &&
           counter_table_init(&epoch_counts, TOTAL_ROWS, TOTAL_CHAIN_BITS);
}

static void discard_buffer(struct thread_buffer *buffer) {
    counter_table_release(&buffer->counters);
}

bool collector_stop(void) {
    if (!threads_stop(STOP_TIMEOUT)) return false;
    simulation_collect(discard_buffer, FINAL_TIMEOUT);
    ranges_forget_background();
    allocations_forget();
    gpu_memory_forget();
    tensor_scan_destroy();
    capture_release();
    counter_file_end_epoch();
    thread_buffer_destroy(EXCHANGE(samples, NULL));
    counter_table_destroy(&tick_counts);
    counter_table_destroy(&epoch_counts);
    counter_table_destroy(&module_counts);
    modules_sent = 0;
    return true;
}

static void note_tick_in_file(void) {
    STORE(counter_file->clock_offset, last_tick - last_tick_fast);
    STORE(counter_file->counts_memory, hooks_count_memory());
    STORE(counter_file->samples_tensors, LOAD(sampling.tensor_weight) > 1);
    RELEASE(counter_file->last_tick, last_tick);
}

bool collector_start(void) {
    static uint32_t epochs;
    // Stop again, in case a thread slept inside a hook through the last stop.
    if (!collector_stop() || !create_tables() || !counter_file_begin_epoch()) return false;
    ort_forget_kernels();
    ggml_forget_buffers();
    take_drops();
    epoch_summary = (struct summary){0};
    name_log_reported = 0;
    epoch_start = last_tick = clock_monotonic();
    last_tick_fast = clock_fast();
    budget_reset();
    note_tick_in_file();
    threads_start(++epochs);
    return true;
}

// Each thread's samples compete for one set of places, so a tick's size does not grow with threads.
static void merge_reservoir(struct tensor_reservoir *into, const struct tensor_reservoir *from) {
    for (uint32_t i = 0; i < reservoir_size(from); i++) {
        uint32_t seen = into->candidates++;
        uint32_t index = seen < TENSOR_SAMPLES ? seen : thread_buffer_random(samples, seen + 1);
        if (index < TENSOR_SAMPLES) into->samples[index] = from->samples[i];
    }
}

static void drain_buffer(struct thread_buffer *buffer) {
    const struct counter_table *counts = &buffer->counters;
    thread_buffer_count_log(buffer);
    budget_add(buffer);
    for (const struct counter_row *row = counts->rows; row < counts->rows + counts->count; row++) {
        struct counter_table *into =
            row_kind(row) == COUNTER_MODULE ? &module_counts : &tick_counts;
        uint16_t unknown = merge_row(into, row, &epoch_tables->call_trees);
        if (unknown) sampling_forgive(unknown, clock_fast());
    }
    merge_reservoir(&samples->shaped, &buffer->shaped);
    merge_reservoir(&samples->unshaped, &buffer->unshaped);
    for (size_t i = 0; buffer->has_call_samples && i < CALL_SAMPLES; i++)
        if (buffer->calls[i].candidates) thread_buffer_sample_call(samples, &buffer->calls[i]);
}

static void copy_and_drain_buffer(struct thread_buffer *buffer) {
    tick_copy_add(buffer);
    drain_buffer(buffer);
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
        tensor_scan_write_sample(batch, &samples->shaped.samples[i]);
    for (uint32_t i = 0; i < reservoir_size(&samples->unshaped); i++)
        tensor_scan_write_sample(batch, &samples->unshaped.samples[i]);
    thread_buffer_empty(samples);
}

static void write_summary(struct batch *batch, const struct summary *summary) {
    BATCH_NUMBERS(batch, "tick", summary->duration, summary->duration, summary->dropped,
                  summary->cost, summary->with_sampled_tensors);
    const char *engine = ACQUIRE(announced_engine);
    if (engine) {
        batch_event(batch, "engine", 2);
        pack_string(batch->out, engine);
        pack_nil(batch->out);
    }
    if (hooks_active().watches_cuda) cuda_write_state(batch);
    for (uint8_t device = 0; device < DEVICES && hooks_count_memory(); device++) {
        if (device != CPU && !summary->memory[device].is_used && !gpu_memory_is_known(device))
            continue;
        write_memory_level(batch, device, &summary->memory[device]);
    }
    gpu_memory_write_pools(batch);
}

static void write_threads(struct batch *batch) {
    write_calls_in_progress(batch, counter_file, clock_fast());
    write_roles(batch);
}

static void add_to_epoch(const struct summary *tick) {
    epoch_summary.duration += tick->duration;
    epoch_summary.with_sampled_tensors += tick->with_sampled_tensors;
    epoch_summary.cost += tick->cost;
    epoch_summary.dropped += tick->dropped;
    for (uint8_t device = 0; device < DEVICES; device++) {
        struct memory_level *level = &epoch_summary.memory[device];
        uint64_t peak = level->peak;
        *level = tick->memory[device];
        if (peak > level->peak) level->peak = peak;
    }
}

void collector_write_tick(struct packer *out, bool is_final) {
    counter_table_empty(&tick_counts);
    if (is_final) cuda_flush(true);
    tick_copy_begin(last_tick);
    RELEASE(counter_file->name_log_sent, name_log_reported);
    threads_collect(copy_and_drain_buffer, is_final ? FINAL_TIMEOUT : TICK_TIMEOUT);
    simulation_collect(drain_buffer, FINAL_TIMEOUT);
    uint64_t now = clock_monotonic(), now_fast = clock_fast();
    bool is_early = now - epoch_start < MODULES_INTERVAL;
    if (module_counts.count && (is_final || is_early || now - modules_sent >= MODULES_INTERVAL)) {
        counter_table_merge(&tick_counts, &module_counts);
        counter_table_empty(&module_counts);
        modules_sent = now;
    }
    counter_table_merge(&epoch_counts, &tick_counts);
    // Time with no hooks on would dilute every rate.
    uint64_t duration = hook_set_is_empty(hooks_active()) ? 0 : now - last_tick;
    bool has_sampled_tensors = allocations_are_sampled();  // The budget is about to change this.
    struct summary summary = {
        .duration = duration,
        .dropped = take_drops(),
        .cost = budget_end_tick(duration),
        .with_sampled_tensors = has_sampled_tensors ? duration : 0,
    };
    for (uint8_t device = 0; device < DEVICES; device++)
        summary.memory[device] = allocations_take_level(device);
    add_to_epoch(&summary);

    struct batch batch = batch_begin(out, now);
    write_summary(&batch, &summary);
    write_counters(&batch, &tick_counts);
    write_threads(&batch);
    tensor_scan_write_changes(&batch, is_final ? UINT64_MAX : last_tick_fast);
    peak_write_changes(&batch, is_final);
    ggml_write_buffers(&batch);
    write_samples(&batch);
    gpu_memory_write_failure(&batch);
    simulation_write_tick(&batch);
    // Names come last, because hooks keep adding them, and any of them may be used above.
    name_log_reported = ACQUIRE(counter_file->name_log_end);
    write_names(&batch, &names_reported);
    batch_end(&batch);

    last_tick = now;
    last_tick_fast = now_fast;
    note_tick_in_file();
}

void collector_write_keyframe(struct packer *out, uint32_t pauses) {
    struct batch batch = batch_begin(out, last_tick);
    batch_event(&batch, "keyframe", 2);
    pack_string(out, "hooks");
    pack_uint(out, epoch_start + pauses);
    write_summary(&batch, &epoch_summary);
    write_counters(&batch, &epoch_counts);
    write_threads(&batch);
    tensor_scan_write_all(&batch);
    peak_write_all(&batch);
    simulation_write_keyframe(&batch);
    write_names(&batch, &(struct names_reported){0});
    batch_end(&batch);
}
