// The code that the injector copies into the target, to load the shim from a new thread. A port
// provides it as the exported object `liveprof_bootstrap`.
//
// It is never run from where it is linked. It sits at the start of a page of its own, followed by
// the table below, which `attach/inject/bootstrap.py` fills in.
#pragma once

// clang-format off
#define TABLE           0x200
#define ERRNO_LOCATION  (TABLE + 0x00)
#define PTHREAD_CREATE  (TABLE + 0x08)
#define PTHREAD_SELF    (TABLE + 0x10)
#define PTHREAD_DETACH  (TABLE + 0x18)
#define DLOPEN          (TABLE + 0x20)
#define DLSYM           (TABLE + 0x28)
#define DLERROR         (TABLE + 0x30)  // Zero if the target has no libdl.
#define DLOPEN_FLAGS    (TABLE + 0x38)
#define LIBRARY_FD      (TABLE + 0x40)
#define LIBRARY_SIZE    (TABLE + 0x48)
#define ATTR_INIT       (TABLE + 0x50)
#define ATTR_STACK_SIZE (TABLE + 0x58)
#define STACK_SIZE      (TABLE + 0x60)
#define ENTRY_NAME      (TABLE + 0x68)
#define LIBRARY_PATH    (TABLE + 0x88)
// clang-format on
