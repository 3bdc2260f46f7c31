// Times the tasks that an HLO op hands to XLA's thread pool.
//
// A large dot or convolution returns as soon as it has queued its first task. So nearly all of its
// time would be missing without these.
#pragma once

#include "engines/hooks/function_hooks.h"

// `function` is a std::function<void()> that is about to be moved into the pool's queue. If the
// thread is in an HLO op, it is replaced with one that runs it as a call of "OP (pool)".
void xla_wrap_task(struct thread *thread, const struct function_hook *hook, void *function);
