#include "entry.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/orphan.h"
#include "base/own_thread.h"
#include "base/pages.h"
#include "python/python_api.h"
#include "record/threads.h"
#include "server/collector.h"
#include "server/forks.h"
#include "server/heirs.h"
#include "server/launcher.h"
#include "server/server.h"
#include "server/ticks/salvage.h"
#include "sim/simulation.h"

#define INITIALIZATION_TIMEOUT (200 * MILLISECOND)

const char liveprof_build_id[sizeof BUILD_ID] = BUILD_ID;
struct liveprof_status liveprof_status;

static bool is_initialized;

// The caller has claimed the server. Returns a problem, or NULL.
static const char *initialize_and_listen(void) {
    heirs_renounce();
    if (!descriptors_have_room()) return "the process is close to its limit on file descriptors";
    if (!is_initialized) {
        if (!pages_have_room()) return "the process's limit on memory leaves too little room";
        clock_calibrate();
        if (!collector_init() || !forks_watch() || !server_watch_exit())
            return "the process has no memory to spare";
        RELEASE(is_initialized, true);
    }
    return server_open() ? NULL
                         : "it could not open a socket; it may have run out of file descriptors";
}

static const char *note_attempt(const char *problem) {
    if (problem) server_release();
    STORE(liveprof_status.problem, problem);
    (void)__atomic_add_fetch(&liveprof_status.attempts, 1, __ATOMIC_RELEASE);
    return problem;
}

static void *serve_injected(void *unused) {
    own_thread_block_signals();
    bool is_first = server_claim();
    const char *problem = note_attempt(is_first ? initialize_and_listen() : NULL);
    return is_first && !problem ? server_run(unused) : unused;
}

void liveprof_serve(size_t stack_size) {
    STORE(own_thread_stack_size, stack_size);
    serve_injected(NULL);
}

void liveprof_resume(size_t stack_size) {
    int saved_errno = errno;
    STORE(own_thread_stack_size, stack_size);
    bool has_started = own_thread_start(serve_injected);
    errno = saved_errno;
    // As in the bootstrap code, this harmless system call tells the injector that we are done. Its
    // first argument carries the result.
    syscall(SYS_getpid, has_started ? 0L : (long)EAGAIN, liveprof_resume);
}

const char *liveprof_start(void) {
    server_stay_resident();
    if (!server_claim()) return NULL;
    const char *problem = note_attempt(initialize_and_listen());
    if (problem) return problem;
    return server_start_thread() ? NULL : "the process may not start another thread";
}

static void greet(const char *launcher, bool starts_shim) {
    int saved_errno = errno, connection = launcher_connect(launcher);
    if (connection >= 0) {
        // The launcher is told even if the shim cannot start, and then finds out why by itself.
        if (starts_shim) liveprof_start();
        launcher_greet(connection);
    }
    errno = saved_errno;
}

void liveprof_join(const char *launcher) {
    greet(launcher, true);
}

void liveprof_stand_by(void) {
    int saved_errno = errno;
    python_bind("");
    heirs_take_up();  // A forked child keeps any viewers of its parent.
    liveprof_start();
    errno = saved_errno;
}

void liveprof_await_hooks(const char *launcher) {
    greet(launcher, false);
}

int liveprof_start_orphan(char *const command[], char *const environment[], int channel) {
    return orphan_start(command, environment, channel);
}

bool liveprof_salvage(int file, uint64_t received, uint64_t now,
                      void (*deliver)(const uint8_t *frame, size_t length)) {
    struct packer out = {0};
    bool is_whole = salvage(file, received, now, &out) && !out.failed;
    if (out.length && !out.failed) deliver(out.bytes, out.length);
    packer_free(&out);
    return is_whole;
}

// Another thread may be in the middle of the start. Returns whether hooks can be used.
static bool await_initialization(void) {
    uint64_t deadline = clock_monotonic() + INITIALIZATION_TIMEOUT;
    while (!ACQUIRE(is_initialized) && server_is_claimed() && clock_monotonic() < deadline)
        clock_sleep(MILLISECOND);
    return ACQUIRE(is_initialized);
}

// Joins the launcher if there is one, and otherwise starts the shim for a later attach. Returns
// false if the shim cannot be used.
static bool start_for_engine(const char *engine) {
    int saved_errno = errno;
    const char *launcher = getenv("LIVEPROF_LAUNCHER");
    if (collector_announce_engine(engine) && !threads_epoch() && launcher) liveprof_join(launcher);
    liveprof_start();
    errno = saved_errno;
    return await_initialization();
}

static void open_simulation(void) {
    if (simulation_init() && start_for_engine("simulator")) simulation_open();
}

const void *liveprof_sim_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_simulation);
    return simulation_calls();
}

int InitializeInjectionNvtx2(nvtx_table_getter get_table) {
    if (!nvtx_accepts(get_table) || !start_for_engine("nvtx")) return 0;
    nvtx_install(get_table);
    return 1;
}

int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension) {
    nvtx_answer_extension(extension);
    return 1;
}
