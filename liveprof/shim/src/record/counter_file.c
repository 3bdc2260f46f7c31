#include "record/counter_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork_lock.h"

// These are newer than the glibc that we build for.
#define MEMFD_FLAGS 3   // MFD_CLOEXEC and MFD_ALLOW_SEALING.
#define ADD_SEALS 1033  // F_ADD_SEALS.
#define FIXED_SIZE 6    // F_SEAL_SHRINK and F_SEAL_GROW.

#define STRICT_OVERCOMMIT '2'

struct counter_file *counter_file;
struct epoch_tables *epoch_tables;

static struct descriptor file;
static struct thread_buffer *buffers[MAX_BUFFERS];
static uint32_t buffer_count;  // The file's copy of this is only for its readers.

bool counter_file_init(void) {
    return (counter_file = pages_reserve(HEAD_SIZE));
}

const struct descriptor *counter_file_descriptor(void) {
    return &file;
}

// Past a limit on the size of files, the kernel sends SIGXFSZ. Under strict overcommit, it sends
// SIGBUS for a page of the file that it cannot provide. Either would kill the target.
static bool is_file_safe(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < COUNTER_FILE_SIZE) return false;
    char mode = 0;
    int setting = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (setting < 0) return true;
    bool is_strict = read(setting, &mode, 1) == 1 && mode == STRICT_OVERCOMMIT;
    close(setting);
    return !is_strict;
}

// The program may close our descriptor at any time, and reuse its number. If it is still ours after
// the mapping was made, then it was ours throughout.
static void *map(size_t offset, size_t size) {
    if (!LOAD(file.number)) return NULL;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.number, (off_t)offset);
    if (start == MAP_FAILED) return NULL;
    if (!descriptor_is_ours(&file)) {
        munmap(start, size);
        return NULL;
    }
    madvise(start, size, MADV_NOHUGEPAGE);
    return start;
}

static bool create_file(void) {
    int number = (int)syscall(SYS_memfd_create, "liveprof-counters", MEMFD_FLAGS);
    if (!descriptor_adopt(&file, number) || ftruncate(file.number, COUNTER_FILE_SIZE) != 0 ||
        fcntl(file.number, ADD_SEALS, FIXED_SIZE) != 0)
        return false;
    void *head = map(0, HEAD_SIZE);
    if (!head) return false;
    if (syscall(SYS_mremap, head, HEAD_SIZE, HEAD_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
                counter_file) != -1)
        return true;
    munmap(head, HEAD_SIZE);
    pages_replace(counter_file, HEAD_SIZE);  // The kernel may have unmapped it already.
    return false;
}

static void open_file(void) {
    if (file.number || !is_file_safe()) return;
    fork_lock();
    if (!create_file()) descriptor_close(&file);
    fork_unlock();
}

static void let_go(void) {
    pages_replace(counter_file, HEAD_SIZE);
    descriptor_close(&file);
}

void counter_file_close(void) {
    STORE(counter_file->last_tick, 0);
    fork_lock();
    let_go();
    fork_unlock();
}

static void clear(void *start, size_t size) {
    // Only a mapping of a file can have pages removed, and only if they are not locked.
    if (madvise(start, size, MADV_REMOVE) == 0) return;
    if (file.number) memset(start, 0, size);
    else pages_clear(start, size);
}

bool counter_file_begin_epoch(void) {
    clear(counter_file, HEAD_SIZE);
    buffer_count = 0;
    open_file();
    fork_lock();
    epoch_tables = map(HEAD_SIZE, EPOCH_TABLES_SIZE) ?: pages_reserve(EPOCH_TABLES_SIZE);
    fork_unlock();
    return epoch_tables;
}

void counter_file_end_epoch(void) {
    if (!epoch_tables) return;
    clear(epoch_tables, EPOCH_TABLES_SIZE);
    fork_lock();
    pages_release(EXCHANGE(epoch_tables, NULL), EPOCH_TABLES_SIZE);
    fork_unlock();
}

void counter_file_forget_after_fork(void) {
    // The buffers stay usable, since a signal handler may have forked in the middle of a hook.
    for (size_t i = 0; i < buffer_count && i < MAX_BUFFERS; i++) {
        if (!buffers[i]) continue;
        pages_replace(buffers[i], BUFFER_STRIDE);
        thread_buffer_in(EXCHANGE(buffers[i], NULL));
    }
    buffer_count = 0;
    if (epoch_tables) pages_replace(epoch_tables, EPOCH_TABLES_SIZE);
    if (counter_file) let_go();
}

struct thread_buffer *counter_file_add_buffer(void) {
    uint32_t index = FETCH_ADD(buffer_count, 1);
    if (index >= MAX_BUFFERS) return NULL;
    int saved_errno = errno;
    void *pages = map(FIRST_BUFFER_OFFSET + index * BUFFER_STRIDE, BUFFER_STRIDE);
    errno = saved_errno;
    STORE(buffers[index], thread_buffer_in(pages ?: pages_reserve(BUFFER_STRIDE)));
    FETCH_ADD(counter_file->buffer_count, 1);
    return LOAD(buffers[index]);
}

void counter_file_remove_buffer(struct thread_buffer *buffer) {
    if (!buffer) return;
    for (size_t i = 0; i < MAX_BUFFERS; i++)
        if (LOAD(buffers[i]) == buffer) STORE(buffers[i], NULL);
    clear(buffer, BUFFER_STRIDE);
    pages_release(buffer, BUFFER_STRIDE);
}

void counter_file_log_name(void (*write)(struct batch *, uint32_t id, const struct name *),
                           uint32_t id, const struct name *name) {
    // An event has at most 2 names, so the packer never has to grow.
    uint8_t table[2 * MAX_NAME_LENGTH + 128];
    struct packer out = {.bytes = table, .capacity = sizeof table};
    struct batch batch = {.out = &out};
    if (!LOAD(counter_file->last_tick) || LOAD(counter_file->name_log_end) >= NAME_LOG_WORDS)
        return;
    write(&batch, id, name);
    batch_close_table(&batch);

    uint32_t words = 1 + ((uint32_t)out.length + 3) / 4;
    uint32_t first = FETCH_ADD(counter_file->name_log_end, words);
    if (first > NAME_LOG_WORDS - words) return;
    memcpy(&counter_file->name_log[first + 1], table, out.length);
    RELEASE(counter_file->name_log[first], (uint32_t)out.length);
}
