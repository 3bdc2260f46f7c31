// A RecordFunction callback that does nothing: the least that seeing every op can cost.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct callback {
    void **(*start)(void **, const void *);
    void (*end)(const void *, void *);
    double probability;
    bool scopes[10], needs[3];
};

static void **on_start(void **context, const void *function) {
    *context = NULL;
    return context;
}

static void on_end(const void *function, void *context) {
}

void set_empty_callback(int is_on) {
    static uint64_t handle;
    void *torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    uint64_t (*add)(struct callback) =
        dlsym(torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
    void (*remove)(uint64_t) = dlsym(torch, "_ZN2at14removeCallbackEm");
    struct callback callback = {on_start, on_end, 1.0};
    memset(callback.scopes, true, sizeof callback.scopes);
    if (is_on) handle = add(callback);
    else remove(handle);
}
