// Is linked with the shim's sources, to run them under a sanitizer. Short-lived threads call the
// hooks as an engine would, and free each other's tensors, until stdin closes.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../counters.h"
#include "../liveprof_sim.h"
#include "base/clock.h"
#include "entry.h"
#include "gpu/gpu_memory.h"
#include "memory/allocations.h"
#include "record/ranges.h"
#include "record/spans.h"

#define THREADS 4
#define SHARED_TENSORS 3000

void churn(int bytes);  // Of the toy engine, whose slots the viewer hooks.

static void *tensors[SHARED_TENSORS];

static void replace_tensor(unsigned *seed) {
    size_t bytes = 1 + (size_t)rand_r(seed) % 4096;
    void *made = malloc(bytes);
    allocation_made(made, bytes, NULL, bytes % 3);
    if (bytes == 1) gpu_memory_ran_out(1, bytes);
    void *old = EXCHANGE(tensors[rand_r(seed) % SHARED_TENSORS], made);
    if (old) allocation_freeing(old, CPU);
    free(old);
}

static void simulate(unsigned *seed, const char *label) {
    static uint64_t clock;
    const struct liveprof_sim *sim = liveprof_sim_open();
    uint64_t cycle = FETCH_ADD(clock, 7), id = rand_r(seed) % 50, address = rand_r(seed) % 5000;
    sim->begin_layer(cycle, label);
    if (rand_r(seed) % 1024 == 0) sim->tensor(cycle, id, label, address, 100);
    if (rand_r(seed) % 4096 == 0) sim->release(cycle, id);
    sim->push(cycle, id % 2 ? id : LIVEPROF_BY_ADDRESS, address, 32, id % 3, 0, (uint32_t)id);
    sim->pop(cycle + 3, rand_r(seed) % 5000, id % 3);
    sim->core_busy(cycle, (uint32_t)id, 1);
    sim->end_layer(cycle + 5, label);
}

static void run_root(struct thread *thread, unsigned *seed) {
    char outer, inner;
    struct call *root =
        call_begin(thread, &outer, op_named(thread, NO_NAME, "toy::root"), WRAPPED_CALL_COST);
    if (!root) return;
    call_make_root(thread, root);
    root->signature = (uint32_t)(1 + rand_r(seed) % 4) << 16;
    struct op nested_op = op_named(thread, NO_NAME, "toy::nested");
    struct call *nested =
        root->is_traced ? call_begin(thread, &inner, nested_op, COLD_CALLBACK_COST) : NULL;
    if (nested) {
        nested->role = NESTED_CALL;
        nested->is_traced = true;
        call_end(thread, &inner, clock_fast());
    }
    call_end(thread, &outer, clock_fast());
}

static void *run_ops(void *argument) {
    unsigned seed = (unsigned)(uintptr_t)argument;
    for (int round = 0; round < 300; round++) {
        churn(1 + round);
        struct thread *thread = thread_current();
        if (!thread) continue;
        char label[32], outer, inner, background;
        snprintf(label, sizeof label, "label %d", rand_r(&seed) % 500);
        run_root(thread, &seed);
        range_begin(thread, &outer, op_named(thread, NO_NAME, label).id, &seed);
        call_begin(thread, &inner, op_named(thread, NO_NAME, "toy::op"), NATIVE_CALL_COST);
        range_begin_background(&background, op_named(thread, NO_NAME, "background").id);
        if (round % 16 == 0) ranges_switch_tasks(thread, &(struct running_tasks){1, {&round}});
        replace_tensor(&seed);
        bool is_in_order = rand_r(&seed) % 8;
        range_end(thread, is_in_order ? &inner : &outer, clock_fast());
        range_end(thread, is_in_order ? &outer : &inner, clock_fast());
        range_end(thread, &background, clock_fast());
        span_count(USER_SPAN, label, 5);
        simulate(&seed, label);
    }
    return NULL;
}

static void fork_and_work(void) {
    int status;
    pid_t child = fork();
    if (!child) {
        span_count(USER_SPAN, "in a child", 5);
        _exit(0);
    }
    if (waitpid(child, &status, 0) != child || status) abort();
}

int main(void) {
    if (liveprof_start()) return 2;
    for (uintptr_t seed = 0; !poll(&(struct pollfd){0, POLLIN, 0}, 1, 1); beat(0)) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, run_ops, (void *)++seed);
        fork_and_work();
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
}
