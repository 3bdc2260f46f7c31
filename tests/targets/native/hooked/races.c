// Is linked with the shim's sources, and forces the interleaving that its argument names.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../liveprof_sim.h"
#include "base/clock.h"
#include "base/pages.h"
#include "entry.h"
#include "gpu/kernels.h"
#include "gpu/launches.h"
#include "memory/allocations.h"
#include "memory/tensor_table.h"
#include "patch/slots.h"
#include "record/calls.h"
#include "server/collector.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (puts(#condition), exit(1)))

// The linker's --wrap sends the shim's calls of these here, where a thread can be held.
static const char *held_in;
static bool is_held, may_continue;

static void hold_if_in(const char *function) {
    const char *wanted = ACQUIRE(held_in);
    if (!wanted || strcmp(wanted, function) || EXCHANGE(is_held, true)) return;
    while (!ACQUIRE(may_continue)) clock_sleep(MILLISECOND);
}

void __real_dram_tensor_release(uint64_t cycle, uint64_t id);
void __wrap_dram_tensor_release(uint64_t cycle, uint64_t id) {
    hold_if_in("dram_tensor_release");
    __real_dram_tensor_release(cycle, id);
}

bool __real_tensor_table_remove(uint64_t address, struct tensor *removed);
bool __wrap_tensor_table_remove(uint64_t address, struct tensor *removed) {
    bool is_known = __real_tensor_table_remove(address, removed);
    hold_if_in("tensor_table_remove");
    return is_known;
}

static pthread_t start_and_hold(void *(*body)(void *), const char *function) {
    pthread_t thread;
    RELEASE(held_in, function);
    pthread_create(&thread, NULL, body, NULL);
    while (!ACQUIRE(is_held)) clock_sleep(MILLISECOND);
    return thread;
}

static void *release_a_tensor(void *unused) {
    const struct liveprof_sim *sim = liveprof_sim_open();
    sim->release(1, 1);
    return unused;
}

// The first fork comes while another thread has the simulation buffer, and the second in that
// child.
static void fork_in_simulation(void) {
    const struct liveprof_sim *sim = liveprof_sim_open();
    start_and_hold(release_a_tensor, "dram_tensor_release");
    int status = 0;
    for (int generation = 0; generation < 2 && !status; generation++) {
        pid_t child = fork();
        if (child) {
            waitpid(child, &status, 0);
            break;
        }
        alarm(10);
        sim->core_busy(1, 0, 1);
    }
    _exit(status != 0);
}

static char tensor;

static void *free_the_tensor(void *unused) {
    allocation_freeing(&tensor, CPU);
    return unused;
}

static void *let_go_soon(void *unused) {
    clock_sleep(300 * MILLISECOND);
    RELEASE(may_continue, true);
    return unused;
}

// The free is held between finding the tensor and lowering the level, until the stop has begun.
static void free_during_stop(void) {
    REQUIRE(collector_init() && collector_start());
    allocation_made(&tensor, 4096, NULL, CPU);
    pthread_t freeing = start_and_hold(free_the_tensor, "tensor_table_remove"), timer;
    pthread_create(&timer, NULL, let_go_soon, NULL);
    while (!collector_start()) continue;
    pthread_join(freeing, NULL);
    pthread_join(timer, NULL);
    REQUIRE(allocations_take_level(CPU).live == 0);
}

static void *launch_for_ever(void *unused) {
    for (uint32_t correlation = 0;; correlation++) {
        struct thread *thread = thread_current();
        call_begin(thread, &correlation, (struct op){(uint16_t)(1 + correlation % 64), true},
                   NATIVE_CALL_COST);
        launch_begin(correlation, "cudaLaunchKernel", false);
        call_end(thread, &correlation, clock_fast());
        RELEASE(is_held, true);
    }
    return unused;
}

static void reset_during_launch(void) {
    REQUIRE(collector_init() && collector_start() && kernels_reset());
    start_and_hold(launch_for_ever, NULL);
    for (int round = 0; round < 20000; round++) kernels_reset();
    _exit(0);
}

static bool is_writable(void **address) {
    int ends[2];
    REQUIRE(pipe(ends) == 0 && write(ends[1], address, 1) == 1);
    return read(ends[0], address, 1) == 1;
}

static void protections(void) {
    for (int can_write = 0; can_write < 2; can_write++) {
        void **page = pages_reserve(MAX_PAGE_BYTES);
        struct slot slot = {.address = page, .resting_value = *page = &tensor};
        mprotect(page, MAX_PAGE_BYTES, can_write ? PROT_READ | PROT_WRITE : PROT_READ);
        REQUIRE(slot_take(&slot, &tensor, &is_held));
        slots_protect();
        REQUIRE(*page == &is_held && is_writable(page) == can_write);
        slot_restore(&slot, &tensor, &is_held);
        slots_protect();
        REQUIRE(*page == &tensor && is_writable(page) == can_write);
    }
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    if (!strcmp(arguments[1], "fork in simulation")) fork_in_simulation();
    else if (!strcmp(arguments[1], "free during stop")) free_during_stop();
    else if (!strcmp(arguments[1], "reset during launch")) reset_during_launch();
    else if (!strcmp(arguments[1], "protections")) protections();
    else return 2;
}
