// Every symbol that the library exports, apart from `liveprof_bootstrap` in `arch/bootstrap.h`.
#pragma once

#include "base/common.h"
#include "engines/nvtx.h"

// The hash of this build, which the viewer reads from the library's file. See `build.py`.
EXPORTED extern const char liveprof_build_id[sizeof BUILD_ID];

// For the injector.

// Serves viewers on the calling thread, and returns once the last one has gone.
EXPORTED void liveprof_serve(size_t stack_size);
// Serves them on a new thread. A borrowed thread calls this if the library is loaded already.
EXPORTED void liveprof_resume(size_t stack_size);

EXPORTED extern struct liveprof_status {
    uint64_t attempts;    // How many starts have either begun to listen or failed.
    const char *problem;  // Why the last attempt failed, or NULL.
} liveprof_status;

// For a program that loads the shim itself, under `liveprof run` or through the Python API.

// Starts a thread that stays, so that viewers need no ptrace. Returns a problem, or NULL as soon as
// viewers can connect.
EXPORTED const char *liveprof_start(void);
// Starts the shim, tells the launcher, and waits for the hooks. If the launcher has gone, nothing
// is started.
EXPORTED void liveprof_join(const char *launcher);
// Starts the shim for a viewer that may come much later, under `liveprof run --idle`.
EXPORTED void liveprof_stand_by(void);
// Only tells the launcher and waits. The Python API has started the shim.
EXPORTED void liveprof_await_hooks(const char *launcher);
// Starts the Python API's sampler. See `base/orphan.h`.
EXPORTED int liveprof_start_orphan(char *const command[], char *const environment[], int channel);

// For a viewer, which loads the library into itself. See `server/ticks/salvage.h`. `deliver` is
// called at most once.
EXPORTED bool liveprof_salvage(int file, uint64_t received, uint64_t now,
                               void (*deliver)(const uint8_t *frame, size_t length));

// For engines that load the shim themselves.

// `liveprof_sim.h` calls this, so it must stay as it is. Returns that header's table, or NULL.
EXPORTED const void *liveprof_sim_open(void);
// Each library that was built with NVTX calls the first once, and the second once an extension.
EXPORTED int InitializeInjectionNvtx2(nvtx_table_getter get_table);
EXPORTED int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension);
