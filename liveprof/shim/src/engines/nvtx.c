#include "engines/nvtx.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "python/tasks.h"

#define CALLBACKS_TABLE 1
#define CORE_MODULE 1
#define DOMAINS_MODULE 5
#define PAYLOAD_EXTENSION 2
#define IS_DOMAIN_ENABLED 7   // An index into that extension's functions.
#define UNTRACKED_DEPTH (-2)  // What pushes and pops return with no tool at all.
#define MAX_DOMAINS 256
#define STARTED_RANGE (UINT64_C(1) << 63)  // This bit tells their ids from addresses.

enum message_type { ASCII = 1, WIDE, REGISTERED };

struct attributes {
    uint8_t colour_and_payload[32];
    int32_t message_type;
    const void *message;
};

struct callbacks {
    size_t size;
    int (*get_functions)(int module, void ****table, unsigned *last);
};

struct nvtx_extension {
    uint16_t version, size, id, compatibility;
    size_t segment_count;
    struct {
        size_t id, function_count;
        void **functions;
    } *segments;
};

// Their addresses are the domains' handles, and the tokens of their ranges.
static const char domains[MAX_DOMAINS];

static uint16_t id_of(enum message_type type, const void *message) {
    if (type == REGISTERED && message) return (uint16_t)(uintptr_t)message;
    char name[MAX_NAME_LENGTH];
    size_t used = 0;
    for (const wchar_t *each = message; type == WIDE && each && *each && used + 5 < sizeof name;)
        used += put_utf8(name + used, (uint32_t)*each++);
    name[used] = '\0';
    return nvtx_range_named(type == ASCII ? message : name);
}

static int push(const void *domain, enum message_type type, const void *message) {
    if (ranges_want_nvtx()) task_push_range(domain ?: domains, id_of(type, message));
    return UNTRACKED_DEPTH;
}

static int pop_in(const void *domain) {
    task_pop_range(domain ?: domains);
    return UNTRACKED_DEPTH;
}

static uint64_t start(enum message_type type, const void *message) {
    static uint64_t started;
    uint64_t id = STARTED_RANGE | FETCH_ADD(started, 1);
    if (ranges_want_nvtx() && threads_are_counting())
        range_begin_background((void *)id, id_of(type, message));
    return id;
}

static void end(uint64_t id) {
    struct thread *thread = id & STARTED_RANGE ? thread_current() : NULL;
    if (thread) range_end(thread, (void *)id, clock_fast());
}

static int push_in(const void *domain, const struct attributes *event) {
    return push(domain, event ? event->message_type : ASCII, event ? event->message : NULL);
}

static uint64_t start_in(const void *domain, const struct attributes *event) {
    (void)domain;
    return start(event ? event->message_type : ASCII, event ? event->message : NULL);
}

static const void *create_domain(const char *name) {
    return &domains[name ? 1 + label_named(nvtx_engine, name) % (MAX_DOMAINS - 1) : 0];
}

// clang-format off
static int push_event(const struct attributes *event) { return push_in(NULL, event); }
static int push_ascii(const char *name) { return push(NULL, ASCII, name); }
static int push_wide(const wchar_t *name) { return push(NULL, WIDE, name); }
static int pop(void) { return pop_in(NULL); }
static uint64_t start_event(const struct attributes *event) { return start_in(NULL, event); }
static uint64_t start_ascii(const char *name) { return start(ASCII, name); }
static uint64_t start_wide(const wchar_t *name) { return start(WIDE, name); }
static void end_in(void *domain, uint64_t id) { (void)domain, end(id); }
static uintptr_t register_ascii(void *domain, void *name) { return (void)domain, id_of(ASCII, name); }
static uintptr_t register_wide(void *domain, void *name) { return (void)domain, id_of(WIDE, name); }
static const void *create_wide_domain(void *name) { return &domains[id_of(WIDE, name) % MAX_DOMAINS]; }
// clang-format on

static void install(const struct callbacks *callbacks, int module, void *const *ours,
                    size_t count) {
    void ***table;
    unsigned last;
    if (!callbacks->get_functions(module, &table, &last)) return;
    for (size_t id = 0; id < count && id <= last; id++)
        if (ours[id] && table[id]) *table[id] = ours[id];
}

// Once it finds a tool, Python's `nvtx` package raises on arguments that it ignored before, and
// keeps every label for life. So it is told that there is none, unless the user has asked.
static bool is_declined(const void *caller) {
    Dl_info info;
    return dladdr(caller, &info) && strstr(info.dli_fname, "/nvtx/_lib/") &&
           !getenv("LIVEPROF_NVTX_PACKAGE");
}

bool nvtx_accepts(nvtx_table_getter get_table) {
    return get_table(CALLBACKS_TABLE) && !is_declined(get_table);
}

void nvtx_install(nvtx_table_getter get_table) {
    static void *const core[] = {[4] = start_event, start_ascii, start_wide, end,
                                 push_event,        push_ascii,  push_wide,  pop};
    static void *const in_domains[] = {
        [2] = start_in,        end_in,        push_in,       pop_in,
        [10] = register_ascii, register_wide, create_domain, create_wide_domain};
    const struct callbacks *callbacks = get_table(CALLBACKS_TABLE);
    install(callbacks, CORE_MODULE, core, LENGTH(core));
    install(callbacks, DOMAINS_MODULE, in_domains, LENGTH(in_domains));
}

static uint8_t say_yes(void) {
    return true;
}

static uint8_t say_no(void) {
    return false;
}

// Python's `nvtx` package detects a tool through this function. By default, NVTX would say yes as
// soon as any tool can be loaded.
void nvtx_answer_extension(const struct nvtx_extension *extension) {
    if (extension->id != PAYLOAD_EXTENSION || !extension->segment_count ||
        extension->segments->function_count <= IS_DOMAIN_ENABLED)
        return;
    void **functions = extension->segments->functions;
    functions[IS_DOMAIN_ENABLED] = is_declined(functions) ? say_no : say_yes;
}
