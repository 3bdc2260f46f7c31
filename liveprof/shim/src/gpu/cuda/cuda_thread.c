#include "gpu/cuda/cuda_thread.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "gpu/cuda/cupti.h"
#include "record/threads.h"
#include "wire/devices.h"

#define ROUND_INTERVAL (100 * MILLISECOND)
#define FLUSH_TIMEOUT (100 * MILLISECOND)
#define START_TIMEOUT (2 * SECOND)
#define UUID_BYTES 16

static struct {
    int (*count)(int *);
    int (*uuid)(uint8_t *, int);
    int (*context_state)(int, unsigned *, int *);
} driver;

static struct {
    char uuid[2 * UUID_BYTES + 1];  // This is written once, before `is_in_use` is set.
    bool is_in_use;
} gpus[MAX_GPUS];

static bool is_wanted, wants_kernels, is_running, is_exiting;
static bool is_starting_cupti, is_force_wanted;
static const char *cupti_path;
static uint64_t rounds_asked, rounds_done;
static sem_t wake_up;

static bool find_driver(void) {
    void *library = driver.count ? NULL : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return driver.count;
    // The newer function gives each MIG instance a UUID of its own.
    driver.uuid = dlsym(library, "cuDeviceGetUuid_v2") ?: dlsym(library, "cuDeviceGetUuid");
    driver.context_state = dlsym(library, "cuDevicePrimaryCtxGetState");
    if (driver.uuid && driver.context_state) driver.count = dlsym(library, "cuDeviceGetCount");
    return driver.count;
}

// Returns false until the target has initialised CUDA. We never do that ourselves, because its
// forked children could then not use CUDA.
static bool poll_gpus(void) {
    int count = 0;
    if (!find_driver() || driver.count(&count) != 0) return false;
    for (int ordinal = 0; ordinal < count && ordinal < MAX_GPUS; ordinal++) {
        char *text = gpus[ordinal].uuid;
        uint8_t uuid[UUID_BYTES];
        if (!*text && driver.uuid(uuid, ordinal) == 0)
            for (int i = 0; i < UUID_BYTES; i++) snprintf(text + 2 * i, 3, "%02x", uuid[i]);
        unsigned flags;
        int is_active = 0;
        driver.context_state(ordinal, &flags, &is_active);
        RELEASE(gpus[ordinal].is_in_use, is_active && *text);
    }
    return true;
}

static void await_round(uint64_t timeout) {
    uint64_t round = __atomic_add_fetch(&rounds_asked, 1, __ATOMIC_RELEASE);
    uint64_t deadline = clock_monotonic() + timeout;
    sem_post(&wake_up);
    while (ACQUIRE(is_running) && ACQUIRE(rounds_done) < round && clock_monotonic() < deadline)
        clock_sleep(200 * MICROSECOND);
}

static void stop_before_cuda_exits(void) {
    if (!EXCHANGE(is_exiting, true) && ACQUIRE(is_running))
        await_round(LOAD(is_starting_cupti) ? START_TIMEOUT : FLUSH_TIMEOUT);
}

// Exit handlers run newest first, and CUDA and CUPTI may add theirs at any step of starting. So
// ours is registered again after each step.
static bool renew_exit_handler(void) {
    return !LOAD(is_exiting) && fork_safe_atexit(stop_before_cuda_exits);
}

static void do_round(void) {
    static bool is_registered;
    if (!poll_gpus()) return;
    if (!is_registered) is_registered = renew_exit_handler();
    STORE(is_starting_cupti, LOAD(wants_kernels) && !cupti_is_on());
    if (LOAD(wants_kernels)) cupti_start(ACQUIRE(cupti_path), renew_exit_handler);
    else cupti_stop();
    STORE(is_starting_cupti, false);
    cupti_collect(EXCHANGE(is_force_wanted, false));
}

static void sleep_until_next_round(void) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    uint64_t nanoseconds = (uint64_t)until.tv_nsec + ROUND_INTERVAL;
    until = (struct timespec){until.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
    sem_timedwait(&wake_up, &until);
}

static void *run(void *unused) {
    prctl(PR_SET_NAME, "liveprof-cuda");
    thread_set_ours(true);
    for (; LOAD(is_wanted) && !LOAD(is_exiting); sleep_until_next_round()) {
        uint64_t round = ACQUIRE(rounds_asked);
        do_round();
        if (!LOAD(is_exiting)) RELEASE(rounds_done, round);
    }
    if (LOAD(is_exiting)) cupti_collect(true);
    else cupti_stop();
    thread_set_ours(false);
    RELEASE(is_running, false);
    return unused;
}

void cuda_use_cupti(const char *path) {
    // The earlier path is not freed, since the CUDA thread may be reading it.
    const char *copy = cupti_path && strcmp(cupti_path, path) == 0 ? NULL : strdup(path);
    if (copy) RELEASE(cupti_path, copy);
}

void cuda_set(bool is_watching, bool times_kernels) {
    static bool has_semaphore;
    STORE(is_wanted, is_watching);
    STORE(wants_kernels, times_kernels && cupti_path);
    if (!is_watching || LOAD(is_exiting) || !CAS(is_running, false, true)) return;
    if (!has_semaphore) has_semaphore = sem_init(&wake_up, 0, 0) == 0;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL) == 0) pthread_detach(thread);
    else RELEASE(is_running, false);
}

void cuda_flush(bool is_forced) {
    if (is_forced) STORE(is_force_wanted, true);
    if (ACQUIRE(is_running) && LOAD(is_wanted)) await_round(FLUSH_TIMEOUT);
}

void cuda_write_state(struct batch *batch) {
    for (unsigned ordinal = 0; ordinal < MAX_GPUS; ordinal++) {
        if (!ACQUIRE(gpus[ordinal].is_in_use)) continue;
        batch_event(batch, "cuda_device", 2);
        pack_device(batch->out, gpu_numbered(ordinal));
        pack_string(batch->out, gpus[ordinal].uuid);
    }
    cupti_write_state(batch);
}

bool cuda_has_thread(void) {
    return ACQUIRE(is_running);
}

void cuda_forget_after_fork(void) {
    is_running = is_wanted = is_exiting = false;
    memset(gpus, 0, sizeof gpus);
    cupti_forget_after_fork();
}
