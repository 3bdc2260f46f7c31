// Receives NVTX ranges, in a program that was started with NVTX_INJECTION64_PATH naming the shim.
#pragma once

#include "base/common.h"

// Each library that was built with NVTX has its own tables, and passes a function that returns
// them.
typedef const void *(*nvtx_table_getter)(uint32_t id);
struct nvtx_extension;

// Whether we want the ranges of this library.
bool nvtx_accepts(nvtx_table_getter get_table);
// Puts our functions into the tables of a library that was accepted.
void nvtx_install(nvtx_table_getter get_table);
// Tells the library's payload extension whether its ranges are wanted. Other extensions are
// ignored.
void nvtx_answer_extension(const struct nvtx_extension *extension);
