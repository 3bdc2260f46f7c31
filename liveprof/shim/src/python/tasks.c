#include "python/tasks.h"

#include "python/python_api.h"

#define MAX_FRAMES 1024
// CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR.
#define ASYNCHRONOUS_CODE 0x380

static const struct frame_layout *const layout = &python.plan.frames;

// Both asyncio and greenlet change this number at each switch, for the sake of context variables.
static uint64_t context_version(void) {
    const void *state = python_is_known() ? python.PyGILState_GetThisThreadState() : NULL;
    return state && python.Py_IsInitialized() ? FIELD(uint64_t, state, layout->context_version) : 0;
}

// Returns NULL for a frame that is internal to the interpreter.
static const void *code_of(const void *frame) {
    const void *code = frame_object(frame, layout->code);
    if (!code || FIELD(void *, code, layout->object_type) != python.PyCode_Type) return NULL;
    // Python 3.12 starts each thread and greenlet with a frame on the C stack, which they share.
    return python.plan.minor == 12 && !FIELD(void *, frame, layout->previous) ? NULL : code;
}

static struct running_tasks running_tasks(void) {
    struct running_tasks running = {0};
    const void *frame = python_is_known() ? python_own_frame() : NULL, *last = NULL;
    bool was_asynchronous = false;
    for (int depth = 0; frame && depth < MAX_FRAMES; depth++) {
        const void *code = code_of(frame);
        if (code) {
            bool is_asynchronous = FIELD(int, code, layout->flags) & ASYNCHRONOUS_CODE;
            if (was_asynchronous && !is_asynchronous && running.count < MAX_RUNNING_TASKS - 1)
                running.tasks[running.count++] = last;
            was_asynchronous = is_asynchronous;
            last = frame;
        }
        frame = FIELD(void *, frame, layout->previous);
    }
    if (last) running.tasks[running.count++] = last;
    return running;
}

const void *task_current(struct thread *thread) {
    tasks_notice_switch(thread);
    return running_tasks().tasks[0];
}

NOT_INLINED void tasks_notice_switch(struct thread *thread) {
    uint64_t version = context_version();
    if (LIKELY(version == thread->context_version)) return;
    thread->context_version = version;
    struct running_tasks running = running_tasks();
    if (running.count) ranges_switch_tasks(thread, &running);
}

void task_push_range(const void *token, uint16_t op) {
    struct thread *thread = thread_at_work();
    if (thread) range_push(thread, token, op, task_current(thread));
}

void task_pop_range(const void *token) {
    struct thread *thread = thread_current();
    if (!thread) return;
    tasks_follow(thread);
    range_pop(thread, token);
}
