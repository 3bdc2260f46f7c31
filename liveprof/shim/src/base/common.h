// Types and memory-order shorthands that the whole shim uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define COLD __attribute__((cold, noinline))
// Hooks that run for every op lie together, since each page of code costs a miss in the TLB.
#define HOT __attribute__((hot, section("hot_hooks")))
// The small variables that they read share a few cache lines.
#define HOT_DATA __attribute__((section("hot_data")))
// For the definition of a function on their path. The linker inlines it into other files too.
#define INLINED inline __attribute__((always_inline))
#define NOT_INLINED __attribute__((noinline))
#define PACKED __attribute__((packed))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

// For fields that another thread may touch.
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)
#define ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define RELEASE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)
// For two threads that each set one field with EXCHANGE, and then look at the other's. With this,
// at least one of them sees the change.
#define LOAD_IN_ORDER(field) __atomic_load_n(&(field), __ATOMIC_SEQ_CST)

#define FETCH_ADD(field, amount) __atomic_fetch_add(&(field), (amount), __ATOMIC_RELAXED)
#define EXCHANGE(field, value) __atomic_exchange_n(&(field), (value), __ATOMIC_SEQ_CST)
#define CAS(field, old, new) __sync_bool_compare_and_swap(&(field), (old), (new))

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

#define TICK_INTERVAL (500 * MILLISECOND)

// A view of text. It is not NUL-terminated, and does not own its bytes.
struct text {
    const char *bytes;
    size_t length;
};

// Fibonacci hashing: only the high bits of the result are well mixed.
static inline uint64_t fib_hash(uint64_t value) {
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second) {
    uint64_t mixed = fib_hash(first);
    return fib_hash(mixed ^ (mixed >> 32) ^ second);
}

// The field of a foreign object whose offset is only known at run time.
#define FIELD(type, object, offset) (*(type const *)((const char *)(object) + (offset)))
