// The buffers that CUPTI writes its records to. CUPTI requests and completes them on any thread.
#pragma once

#include "base/common.h"
#include "gpu/cuda/cupti_abi.h"

typedef int (*record_reader)(uint8_t *buffer, size_t filled, const struct activity **record);

// Call this each time that tracing begins. Records left from the last time point at memory that may
// be gone. Before CUDA 11.6, records are on the wall clock.
bool cupti_buffers_reset(record_reader next_record, bool is_on_wall_clock);

void cupti_buffer_requested(uint8_t **buffer, size_t *size, size_t *most_records);
void cupti_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                            size_t filled);

// Counts the records in the buffers that CUPTI has completed.
void cupti_buffers_read(void);
