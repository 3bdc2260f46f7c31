#include "engines/torch/api.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/fork_lock.h"
#include "patch/slots.h"

#define FAKE_WORDS 128

// This mirrors at::RecordFunctionCallback.
struct registration {
    struct callback callback;
    double probability;
    bool scopes[SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
};
_Static_assert(sizeof(struct registration) == 40, "torch takes this by value");

struct torch_api torch;

static uint64_t (*add_callback)(struct registration);
static void (*remove_callback)(uint64_t handle);
static pthread_mutex_t *callbacks_lock;
static size_t inputs_offset, outputs_offset;

uint64_t torch_add_callback(struct callback callback, unsigned scopes, bool needs_inputs) {
    struct registration registration = {callback, .probability = 1, .needs_inputs = needs_inputs};
    for (int scope = 0; scope < SCOPES; scope++) registration.scopes[scope] = scopes >> scope & 1;
    return add_callback(registration);
}

void torch_remove_callback(uint64_t handle) {
    remove_callback(handle);
}

static int note_lock(pthread_mutex_t *mutex);
static struct redirection locking = {.hook = (void *)note_lock};
static pthread_t lock_finder;

static int note_lock(pthread_mutex_t *mutex) {
    if (pthread_equal(pthread_self(), LOAD(lock_finder))) callbacks_lock = mutex;
    return ((int (*)(pthread_mutex_t *))redirection_original(&locking))(mutex);
}

// The lock is private to torch, so we watch which one it takes to add a callback that has no scope.
static bool find_lock(void *library) {
    if (redirection_find(&locking, library, "pthread_mutex_lock")) return false;
    fork_lock();
    redirection_apply(&locking);
    STORE(lock_finder, pthread_self());
    uint64_t handle = torch_add_callback((struct callback){0}, 0, false);
    STORE(lock_finder, 0);
    redirection_undo(&locking);
    remove_callback(handle);
    fork_unlock();
    return callbacks_lock;
}

#define BIND(target, field) ((target = (__typeof__(target))dlsym(library, plan->field)) != NULL)

const char *torch_api_find(const struct callback_plan *plan) {
    if (torch.library) return NULL;
    // If the target is still loading the library, this waits until its constructors have run.
    void *library = dlopen(plan->library, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return "the engine's library is not loaded";
    if (!dlsym(library, plan->get_active)) return "this version of the engine is too old";
    if (!(BIND(add_callback, add) && BIND(remove_callback, remove) && BIND(torch.name, name) &&
          BIND(torch.is_async, is_async) && BIND(torch.count_inputs, count_inputs) &&
          BIND(torch.count_outputs, count_outputs)))
        return "the engine lacks a function that liveprof calls";
    if (!find_lock(library)) return "the lock on the engine's callbacks cannot be found";
    torch.library = library;
    return NULL;
}

void torch_unlock_after_fork(void) {
    if (callbacks_lock) *callbacks_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

// This has PyTorch count the inputs and outputs of a fake RecordFunction, in which each word
// encodes its own index. The low half of each word stays 0: one of them is the flag for a schema,
// which PyTorch would dereference.
bool torch_find_values(void) {
    if (outputs_offset) return true;
    uint64_t fake[FAKE_WORDS];
    for (uint64_t i = 0; i < FAKE_WORDS; i++) fake[i] = i << 32;
    uint64_t length = torch.count_inputs((const RecordFunction *)fake);
    uint64_t inputs_word = (length >> 32) - 1;
    // Neighbouring squares differ by 2i + 1.
    for (uint64_t i = 0; i < FAKE_WORDS; i++) fake[i] = (i * i * sizeof(struct torch_value)) << 32;
    uint64_t difference = torch.count_outputs((const RecordFunction *)fake) >> 32;
    uint64_t outputs_word = difference / 2;

    if ((uint32_t)length || difference % 2 == 0) return false;
    if (inputs_word >= outputs_word || outputs_word >= FAKE_WORDS) return false;
    inputs_offset = inputs_word * sizeof *fake;
    outputs_offset = outputs_word * sizeof *fake;
    return true;
}

// The lengths are read from the fields. PyTorch's own counts come from an operator's schema, and
// are wrong when it has thrown and has no outputs.
struct torch_values torch_inputs_of(const RecordFunction *function) {
    return FIELD(struct torch_values, function, inputs_offset);
}

struct torch_values torch_outputs_of(const RecordFunction *function) {
    struct torch_value *const *vector = &FIELD(struct torch_value *, function, outputs_offset);
    return (struct torch_values){vector[0], (size_t)(vector[1] - vector[0])};
}
