#include "record/budget.h"

#include "base/clock.h"
#include "record/ops.h"
#include "record/sampling.h"
#include "wire/plan.h"

// These are the least shares of the budget. They grow while the fixed cost is under FULL_SHARE of
// it, so that a quiet program is seen whole.
#define FULL_SHARE 0.6
#define TRACES_SHARE 0.08
#define DETAILS_SHARE 0.03
#define TENSORS_SHARE 0.08
#define ARITHMETIC_SHARE 0.1
#define SAMPLED_SHARE (TRACES_SHARE + DETAILS_SHARE + TENSORS_SHARE + ARITHMETIC_SHARE)
#define EXACT_DETAILS_COST 0.005  // With no budget, details get this share of all time.
// The budget is a share of the time in which the program is busy, so that a server's bursts keep to
// it too. A program counts as busy for at least this share of the time.
#define LEAST_BUSY 0.2
#define PRICE_RANGE 256      // A price rises to at most this many times its lowest.
#define MIN_TENSOR_WEIGHT 4  // A denser sample saves too little to be worth its error.
#define MAX_ARITHMETIC_WEIGHT 65536
#define MIN_TIMINGS 8
// A hook's own timing misses most of what it pays for cold caches and branches. That depends on the
// time between calls: it is least in a tight loop, and levels off from about 5 microseconds on.
#define USUAL_INTERVAL (3.5 * MICROSECOND)
#define WARMEST 0.42
#define COLDEST 1.5
#define SAMPLED 3

static struct tick {
    struct overhead overhead;
    uint64_t tensors_made, busiest_thread;
    uint64_t hook_timings, hook_time;
} tick;

static double allowed;  // The budget, as a fraction.
static double growth;   // By how much the shares have grown.
static uint64_t own_work, own_clock, process_clock;
// The nanoseconds that one unit takes. Code that only runs for a sample is cold even in a tight
// loop.
static double usual_unit = 0.5, cold_unit = 1;

static double detail_allowance(void) {
    return allowed ? allowed * growth * DETAILS_SHARE : EXACT_DETAILS_COST;
}

// At this price, a single op could use up the whole allowance.
static uint32_t lowest_price(double allowance) {
    return allowance ? (uint32_t)(cold_unit / allowance) + 1 : 0;
}

static void start_over(void) {
    growth = 1 + FULL_SHARE / SAMPLED_SHARE;
    STORE(sampling.trace_price, lowest_price(allowed * growth * TRACES_SHARE));
    STORE(sampling.detail_price, lowest_price(detail_allowance()));
    STORE(sampling.tensor_weight, 1);
    STORE(sampling.arithmetic_weight, 1);
    sampling_forgive_all(LOAD(op_names.issued));
}

void budget_reset(void) {
    tick = (struct tick){0};
    STORE(own_work, 0);
    own_clock = clock_of_thread();
    process_clock = clock_of_process();
    start_over();
}

void budget_set(uint32_t budget) {
    if (allowed == (double)budget / WHOLE_BUDGET) return;
    allowed = (double)budget / WHOLE_BUDGET;
    start_over();
}

static uint64_t sum_of(const struct overhead *overhead) {
    return overhead->fixed + overhead->traces + overhead->details + overhead->tensors +
           overhead->arithmetic;
}

void budget_add(const struct thread_buffer *buffer) {
    tick.overhead.fixed += buffer->overhead.fixed;
    tick.overhead.traces += buffer->overhead.traces;
    tick.overhead.details += buffer->overhead.details;
    tick.overhead.tensors += buffer->overhead.tensors;
    tick.overhead.arithmetic += buffer->overhead.arithmetic;
    tick.tensors_made += buffer->tensors_made;
    tick.hook_timings += buffer->hook_timings;
    tick.hook_time += buffer->hook_time;
    if (sum_of(&buffer->overhead) > tick.busiest_thread)
        tick.busiest_thread = sum_of(&buffer->overhead);
}

void budget_add_own_work(uint64_t time) {
    FETCH_ADD(own_work, time);
}

static uint64_t time_since(uint64_t *last, uint64_t now) {
    return clock_between(EXCHANGE(*last, now), now);
}

static double clamp(double value, double lowest, double highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

// `cost` and `allowance` are shares of the busy time.
static void adjust(uint32_t *price, double cost, double allowance) {
    if (!allowance) return;
    double lowest = lowest_price(allowance);
    double next = LOAD(*price) * clamp(cost / allowance, 0.5, 8);
    STORE(*price, (uint32_t)clamp(next, lowest, lowest * PRICE_RANGE));
}

// `nanosecond` is the share of the busy time by which one nanosecond in a hook delays the program.
static void adjust_sampling(double nanosecond) {
    const struct overhead *spent = &tick.overhead;
    double fixed = (double)spent->fixed * usual_unit * nanosecond, unit = cold_unit * nanosecond;
    if (allowed) growth = 1 + clamp(FULL_SHARE - fixed / allowed, 0, 1) / SAMPLED_SHARE;
    adjust(&sampling.trace_price, (double)spent->traces * unit, allowed * growth * TRACES_SHARE);
    adjust(&sampling.detail_price, (double)spent->details * unit, detail_allowance());
    if (!allowed) return;
    double excess = (double)spent->arithmetic * unit / (allowed * growth * ARITHMETIC_SHARE);
    double rarer = LOAD(sampling.arithmetic_weight) * (excess > 0.5 ? excess : 0.5);
    STORE(sampling.arithmetic_weight, (uint32_t)clamp(rarer + 0.5, 1, MAX_ARITHMETIC_WEIGHT));
    double weight =
        (double)tick.tensors_made * TENSOR_COST * unit / (allowed * growth * TENSORS_SHARE);
    if (weight < MIN_TENSOR_WEIGHT) weight = 1;
    // It falls by half a tick at most, since a program may only be pausing.
    double lowest = LOAD(sampling.tensor_weight) / 2 ?: 1;
    STORE(sampling.tensor_weight, (uint32_t)clamp(weight, lowest, MAX_TENSOR_WEIGHT));
}

static void calibrate(uint64_t busy) {
    double interval = (double)busy / (double)(tick.hook_timings << TIMED_HOOK_BITS);
    double measured = (double)tick.hook_time / (double)tick.hook_timings / 100;
    usual_unit = measured * clamp(interval / USUAL_INTERVAL, WARMEST, COLDEST);
    cold_unit = measured * SAMPLED;
}

static double time_in_hooks(void) {
    const struct overhead *spent = &tick.overhead;
    uint64_t sampled = allowed ? sum_of(spent) - spent->fixed : spent->details + spent->arithmetic;
    return (double)sampled * cold_unit + (double)(sum_of(spent) - sampled) * usual_unit;
}

uint64_t budget_end_tick(uint64_t duration) {
    uint64_t busy = time_since(&process_clock, clock_of_process()), units = sum_of(&tick.overhead);
    if (tick.hook_timings >= MIN_TIMINGS) calibrate(busy);
    // The delays of threads that run in parallel overlap, but those of threads that take turns at
    // the GIL add up.
    double cores = (double)busy / (double)(duration ?: 1);
    double threads = (double)units / (double)(tick.busiest_thread ?: 1);
    double at_once = clamp(cores, 1, threads > 1 ? threads : 1);
    // A tick that came early is too short to show the rate of calls.
    if (duration >= TICK_INTERVAL / 8)
        adjust_sampling(1 / at_once / ((double)duration * clamp(cores, LEAST_BUSY, 1)));
    uint64_t cost = (uint64_t)(time_in_hooks() / at_once) + EXCHANGE(own_work, 0) +
                    time_since(&own_clock, clock_of_thread());
    tick = (struct tick){0};
    return duration ? cost : 0;
}
