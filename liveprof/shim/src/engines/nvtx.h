// Receives NVTX ranges, in a program that was started with NVTX_INJECTION64_PATH naming the shim.
#pragma once

#include "base/common.h"

// Each library that was built with NVTX calls this once.
EXPORTED int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));
// And this, once for each extension that it uses.
struct nvtx_extension;
EXPORTED int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension);

// While they are not wanted, no range begins.
void nvtx_set(bool is_wanted);

// For ranges that reach us through Python instead. Each is known by its object's address.
void nvtx_begin(const void *range, const char *name);
void nvtx_end(const void *range);
