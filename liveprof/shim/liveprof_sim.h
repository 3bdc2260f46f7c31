/* Shows a simulator's layers, cores and DRAM traffic in liveprof. For C99 and C++.
 *
 * The calls do nothing unless LIVEPROF_SIM names liveprof's library, as `liveprof run` has it.
 * Any thread may make them, but no signal handler. Cycles should not go backwards. Before glibc
 * 2.34, link with -ldl. `liveprof header` prints this file, and it works with every later liveprof.
 */
#ifndef LIVEPROF_SIM_H
#define LIVEPROF_SIM_H

#include <stdint.h>

#if defined(__linux__) && defined(__LP64__)
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#endif

/* For `liveprof_push_tensor`: find the tensor by the address after all. */
#define LIVEPROF_BY_ADDRESS UINT64_MAX

/* Private, down to the next comment. */
struct liveprof_sim {
    void (*tensor)(uint64_t, uint64_t, const char *, uint64_t, uint64_t);
    void (*release)(uint64_t, uint64_t);
    void (*push)(uint64_t, uint64_t, uint64_t, uint64_t, int, uint32_t, uint32_t);
    void (*pop)(uint64_t, uint64_t, int);
    void (*begin_layer)(uint64_t, const char *);
    void (*end_layer)(uint64_t, const char *);
    void (*core_busy)(uint64_t, uint32_t, uint64_t);
};

#if defined(__linux__) && defined(__LP64__)
__attribute__((cold, noinline, unused)) static uintptr_t liveprof_sim_load(void) {
    const char *path = getauxval(AT_SECURE) ? NULL : getenv("LIVEPROF_SIM");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    uintptr_t entry = library ? (uintptr_t)dlsym(library, "liveprof_sim_open") : 0;
    return entry ? (uintptr_t)((const void *(*)(void))entry)() : 0;
}

static inline const struct liveprof_sim *liveprof_sim_calls(void) {
    static uintptr_t calls = 1;
    uintptr_t known = __atomic_load_n(&calls, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!known, 1)) return NULL;
    if (known == 1) __atomic_store_n(&calls, known = liveprof_sim_load(), __ATOMIC_RELEASE);
    return (const struct liveprof_sim *)known;
}
#else
static inline const struct liveprof_sim *liveprof_sim_calls(void) {
    return 0;
}
#endif

#define LIVEPROF_SIM_CALL(call)                            \
    const struct liveprof_sim *sim = liveprof_sim_calls(); \
    if (sim) sim->call

/* A tensor takes these addresses until it is released, or its id is declared again. Here and
 * for a release, cycle 0 stands for the latest cycle so far. */
static inline void liveprof_tensor(uint64_t cycle, uint64_t id, const char *name, uint64_t address,
                                   uint64_t size) {
    LIVEPROF_SIM_CALL(tensor(cycle, id, name, address, size));
}

static inline void liveprof_release(uint64_t cycle, uint64_t id) {
    LIVEPROF_SIM_CALL(release(cycle, id));
}

/* A request enters DRAM. It counts for the tensor with this id. */
static inline void liveprof_push_tensor(uint64_t cycle, uint64_t id, uint64_t address,
                                        uint64_t size, int is_write, uint32_t core,
                                        uint32_t channel) {
    LIVEPROF_SIM_CALL(push(cycle, id, address, size, is_write, core, channel));
}

/* The same, for the tensor at its address. */
static inline void liveprof_push(uint64_t cycle, uint64_t address, uint64_t size, int is_write,
                                 uint32_t core, uint32_t channel) {
    liveprof_push_tensor(cycle, LIVEPROF_BY_ADDRESS, address, size, is_write, core, channel);
}

/* The response leaves DRAM: that to the oldest such request in flight, whose tensor it has. */
static inline void liveprof_pop(uint64_t cycle, uint64_t address, int is_write) {
    LIVEPROF_SIM_CALL(pop(cycle, address, is_write));
}

/* Layers may overlap. */
static inline void liveprof_begin_layer(uint64_t cycle, const char *name) {
    LIVEPROF_SIM_CALL(begin_layer(cycle, name));
}

static inline void liveprof_end_layer(uint64_t cycle, const char *name) {
    LIVEPROF_SIM_CALL(end_layer(cycle, name));
}

/* The core has been busy for this many cycles, up to now. */
static inline void liveprof_core_busy(uint64_t cycle, uint32_t core, uint64_t cycles) {
    LIVEPROF_SIM_CALL(core_busy(cycle, core, cycles));
}

#undef LIVEPROF_SIM_CALL

#endif
