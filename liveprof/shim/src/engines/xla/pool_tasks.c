#include "engines/xla/pool_tasks.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "record/calls.h"
#include "record/sampling.h"

#define MAX_TASKS 8192
#define PROBES 64
#define SUFFIX " (pool)"

enum operation { GET_TYPE, GET_FUNCTOR, CLONE, DESTROY };

// This is libstdc++'s std::function, which may be moved by copying its bytes.
struct function {
    union {
        struct task *task;  // In a function of ours.
        void *storage[2];
    };
    bool (*manage)(struct function *to, const struct function *from, enum operation operation);
    void (*invoke)(const struct function *function);
};

static struct task {
    _Alignas(64) struct function function;
    uint32_t copies;
    uint16_t op, module;
    bool is_taken;
} tasks[MAX_TASKS];

static uint16_t task_ops[MAX_OPS];  // By the op that queues them.

static void invoke(const struct function *wrapper) {
    const struct task *task = wrapper->task;
    struct thread *thread = thread_at_work();
    struct call *call =
        thread ? call_begin(thread, wrapper, (struct op){task->op, true}, NATIVE_CALL_COST) : NULL;
    if (call) {
        call->module = task->module;
        call->attribution = IS_IN_ITS_MODULE;
    }
    task->function.invoke(&task->function);
    if (call && (thread = thread_current())) call_end(thread, wrapper, clock_fast());
}

static bool manage(struct function *to, const struct function *from, enum operation operation) {
    struct task *task = operation == DESTROY ? to->task : from->task;
    if (operation == CLONE) {
        FETCH_ADD(task->copies, 1);
        to->task = task;
    } else if (operation != DESTROY) {
        return task->function.manage(to, &task->function, operation);
    } else if (__atomic_sub_fetch(&task->copies, 1, __ATOMIC_ACQ_REL) == 0) {
        task->function.manage(&task->function, &task->function, DESTROY);
        RELEASE(task->is_taken, false);
    }
    return false;
}

// Returns NULL if the table is nearly full.
static struct task *take_task(struct thread *thread) {
    for (unsigned probe = 0; probe < PROBES; probe++) {
        // The first tries stay within a few pages.
        uint32_t range = probe < 4 ? PROBES * 4 : MAX_TASKS;
        struct task *task = &tasks[(thread_random(thread) >> 16) % range];
        if (!LOAD(task->is_taken) && CAS(task->is_taken, false, true)) return task;
    }
    return NULL;
}

COLD static uint16_t name_task_op(const struct name *queuing) {
    char name[MAX_NAME_LENGTH];
    snprintf(name, sizeof name, "%.*s" SUFFIX, (int)(sizeof name - sizeof SUFFIX), queuing->bytes);
    uint16_t op = op_called(OPERATOR_NAME, queuing->group, (struct text){name, strlen(name)});
    STORE(task_ops[op], op);  // A task's own tasks are of the same op.
    return op;
}

void xla_wrap_task(struct thread *thread, const struct function_hook *hook, void *address) {
    struct function *function = address;
    const struct call *parent = call_innermost(thread);
    const struct name *name = parent ? names_get(&op_names, parent->op) : NULL;
    if (!name || name->group != hook->engine || !parent->is_operator || !function->manage) return;
    call_account_self_time(thread, clock_fast());  // This keeps it from passing for a tiny thunk.
    struct task *task = take_task(thread);
    if (!task) return count_drop();
    if (!LOAD(task_ops[parent->op])) STORE(task_ops[parent->op], name_task_op(name));
    task->function = *function;
    task->copies = 1;
    task->op = LOAD(task_ops[parent->op]);
    task->module = parent->module;
    *function = (struct function){.task = task, .manage = manage, .invoke = invoke};
}
