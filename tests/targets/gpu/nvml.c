// A double of libnvidia-ml, built on NVIDIA's header: eight GPUs, of which the last is under MIG.
//
// Files in the folder $NVML_DOUBLE steer it. "2.PowerUsage" holds the error that the call gives for
// GPU 2, or -1 to hang. "users" has lines of a GPU, a pid, bytes and a percentage, and "2.sampled"
// the pid that all its samples have instead. "2.clocks" has the locked clock, "2.busy" a percentage
// and "2.throttles" a mask. Processes on the null runtime report themselves, as `ledger.h` says.
// With OLD_DRIVER, the newer functions are missing.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <glob.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "null_cuda/ledger.h"

#define GPUS 8
#define MIG_PARENT 7
#define GIB (1ull << 30)
#define ID(device) ((int)(size_t)(device) - 1)  // An instance is 70 plus its slot.
#define HANDLE(id) ((nvmlDevice_t)(size_t)((id) + 1))
#define IS_INSTANCE (ID(device) >= GPUS)

static FILE *open_file(const char *mode, int id, const char *name) {
    char path[4096];
    if (id < 0) snprintf(path, sizeof path, "%s/%s", getenv("NVML_DOUBLE"), name);
    else snprintf(path, sizeof path, "%s/%d.%s", getenv("NVML_DOUBLE"), id, name);
    return fopen(path, mode);
}

static int number_in(int id, const char *name, int otherwise) {
    FILE *file = open_file("r", id, name);
    if (file && fscanf(file, "%d", &otherwise) != 1) otherwise = 0;
    if (file) fclose(file);
    while (otherwise == -1) pause();
    return otherwise;
}

// Fills in the living processes on the null runtime that use this GPU, and returns their number.
static unsigned null_users(int id, struct ledger_entry *entries) {
    char pattern[4096];
    glob_t found = {0};
    unsigned count = 0;
    snprintf(pattern, sizeof pattern, "%s/%d." LEDGER_NAME ".*", getenv("NVML_DOUBLE"), id);
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && count < 8; i++) {
        FILE *file = fopen(found.gl_pathv[i], "r");
        count += fread(entries + count, sizeof *entries, 1, file) && !kill(entries[count].pid, 0);
        fclose(file);
    }
    globfree(&found);
    return count;
}

// The share of the time since the last call in which the null runtime's queues were not empty.
static unsigned null_percent(int id) {
    static int64_t last_time[GPUS], last_busy[GPUS];
    struct ledger_entry entries[8];
    int64_t now = ledger_clock(), busy = 0, elapsed = now - last_time[id];
    for (unsigned i = 0, count = null_users(id, entries); i < count; i++)
        busy += entries[i].busy - (entries[i].busy_until > now ? entries[i].busy_until - now : 0);
    int64_t percent = 100 * (busy - last_busy[id]) / elapsed;
    last_time[id] = now, last_busy[id] = busy;
    return percent < 0 ? 0 : percent > 100 ? 100 : percent;
}

#define IS_NULL_GPU (getenv("NULL_CUDA") && (ID(device) == 2 || ID(device) == 3))
#define FAIL_AS_TOLD(name)                                                               \
    for (int code = number_in(ID(device), name, number_in(ID(device), "all", 0)); code;) \
    return (nvmlReturn_t)code
#define NEVER_IF(condition) \
    if (condition) return NVML_ERROR_NOT_SUPPORTED
#define GETTER(name, value)                                                \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, unsigned *out) { \
        FAIL_AS_TOLD(#name);                                               \
        return *out = (value), NVML_SUCCESS;                               \
    }

GETTER(PowerUsage, 100500 + 50000 * ID(device))
GETTER(EnforcedPowerLimit, 700000)
GETTER(MaxMigDeviceCount, 7)
GETTER(GpuInstanceId, ID(device))

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    return (nvmlReturn_t)number_in(-1, "Init", 0);
}

nvmlReturn_t nvmlInit_v2(void) {
    return nvmlInitWithFlags(0);
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    return snprintf(version, length, "570.86.15"), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    return *count = GPUS, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    return *device = HANDLE(index), (nvmlReturn_t)number_in(index, "Handle", 0);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    return *device = HANDLE(strtol(uuid + 4, NULL, 16)), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *device) {
    return *device = HANDLE(strtol(strchr(id, ':') + 1, NULL, 16)), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    const char *kind = IS_INSTANCE ? "MIG" : "GPU";
    snprintf(uuid, length, "%s-%08x-abab-abab-abab-abababababab", kind, ID(device));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    snprintf(name, length, "NVIDIA H100 80GB HBM3%s", IS_INSTANCE ? " MIG 1g.10gb" : "");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    return pci->pciDeviceId = 0x233010de, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    FAIL_AS_TOLD("UtilizationRates");
    NEVER_IF(ID(device) >= MIG_PARENT);
    unsigned usual = IS_NULL_GPU ? null_percent(ID(device)) : 15u * ID(device);
    return *rates = (nvmlUtilization_t){number_in(ID(device), "busy", usual), 20}, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    FAIL_AS_TOLD("MemoryInfo");
    if (ID(device) == MIG_PARENT) return NVML_ERROR_NO_PERMISSION;
    memory->total = (IS_INSTANCE ? 10 : 80) * GIB;
    memory->used = (IS_INSTANCE ? 2 : 1 + 10 * ID(device)) * GIB;
    if (!IS_NULL_GPU) return NVML_SUCCESS;
    struct ledger_entry entries[8];
    *memory = (nvmlMemory_t){.total = NULL_GPU_MEMORY, .used = GIB};
    for (unsigned i = 0, count = null_users(ID(device), entries); i < count; i++)
        memory->used += entries[i].memory;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned *degrees) {
    FAIL_AS_TOLD("Temperature");
    return *degrees = 40 + 5 * ID(device), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *mask) {
    FAIL_AS_TOLD("Reasons");
    int usual = ID(device) == 0 ? nvmlClocksEventReasonGpuIdle : 0;
    if (ID(device) == 6)
        usual = nvmlClocksEventReasonSwPowerCap | nvmlClocksEventReasonSwThermalSlowdown;
    *mask = number_in(ID(device), "throttles", usual);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    return *clock = type == NVML_CLOCK_MEM                  ? 2619
                    : number_in(ID(device), "throttles", 0) ? 1200
                                                            : 1755,
           NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    return *clock = type == NVML_CLOCK_MEM ? 2619 : 1980, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t device, unsigned least, unsigned most) {
    FAIL_AS_TOLD("Set");
    FILE *file = open_file("w", ID(device), "clocks");
    return fprintf(file, "%u", least == most ? most : 1), fclose(file), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceResetGpuLockedClocks(nvmlDevice_t device) {
    return nvmlDeviceSetGpuLockedClocks(device, 0, 0);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter,
                                         unsigned *kilobytes) {
    usleep(20000);
    return *kilobytes = counter == NVML_PCIE_UTIL_TX_BYTES ? 1000 : 2000, NVML_SUCCESS;
}

// GPU 1 counts a megabyte a millisecond in wide counters. Those of GPU 2 have always just wrapped.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    unsigned long long bytes = now.tv_sec * 1000000000ull + now.tv_nsec;
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        int is_pcie = field->fieldId == NVML_FI_DEV_PCIE_COUNT_TX_BYTES ||
                      field->fieldId == NVML_FI_DEV_PCIE_COUNT_RX_BYTES;
        int is_known = is_pcie ? ID(device) == 1 || ID(device) == 2
                               : field->fieldId == NVML_FI_DEV_MEMORY_TEMP;
        field->nvmlReturn = is_known ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        field->value.ullVal = !is_pcie ? 55 : ID(device) == 1 ? 8 * GIB + bytes : -bytes;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    return *current = *pending = ID(device) == MIG_PARENT, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot,
                                                 nvmlDevice_t *instance) {
    return *instance = HANDLE(70 + slot),
           slot == 0 || slot == 2 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

static unsigned list_users(nvmlDevice_t device, nvmlProcessInfo_t *users, unsigned *shares) {
    FILE *file = open_file("r", -1, "users");
    unsigned count = 0;
    for (int id; file && fscanf(file, "%d %u %llu %u", &id, &users[count].pid,
                                &users[count].usedGpuMemory, &shares[count]) == 4;)
        count += id == ID(device);
    if (file) fclose(file);
    struct ledger_entry entries[8];
    for (unsigned i = 0, more = null_users(ID(device), entries); i < more; i++, count++) {
        users[count] =
            (nvmlProcessInfo_t){.pid = entries[i].pid, .usedGpuMemory = entries[i].memory};
        shares[count] = 0;
    }
    return count;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *out) {
    nvmlProcessInfo_t users[16] = {0};
    unsigned shares[16];
    FAIL_AS_TOLD("Processes");
    *count = list_users(device, users, shares);
    if (out) memcpy(out, users, *count * sizeof *users);
    return *count && !out ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

// PyTorch insists that these exist.
#define UNSUPPORTED(name) __asm__(".globl " #name "\n.set " #name ", unsupported")
__attribute__((used)) static nvmlReturn_t unsupported(void) {
    return NVML_ERROR_NOT_SUPPORTED;
}
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType);
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2);
UNSUPPORTED(nvmlSystemGetCudaDriverVersion_v2);

// PyTorch asks this for its message when memory has run out.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_v1_t *out) {
    return *count = 0, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                             nvmlProcessUtilizationSample_t *out, unsigned *count,
                                             unsigned long long since) {
    nvmlProcessInfo_t users[16];
    unsigned shares[16], all = list_users(device, users, shares);
    *count = 0;
    for (unsigned i = 0; i < all; i++) {
        if (shares[i] && out)
            out[*count] = (nvmlProcessUtilizationSample_t){
                .pid = number_in(ID(device), "sampled", users[i].pid), .smUtil = shares[i]};
        *count += shares[i] > 0;
    }
    return !*count ? NVML_ERROR_NOT_FOUND : out ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    nvmlMemory_t first = {0};
    nvmlReturn_t result = nvmlDeviceGetMemoryInfo(device, &first);
    memory->total = first.total;
    memory->used = first.used - GIB;  // That much is the driver's.
    return memory->version == nvmlMemory_v2 ? result : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out) {
    return nvmlDeviceGetTemperature(device, out->sensorType, (unsigned *)&out->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *mask) {
    return nvmlDeviceGetCurrentClocksThrottleReasons(device, mask);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    return support->isSupportedDevice = ID(device) != 0, NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    return *sample = calloc(1, sizeof(struct timespec)), NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    return (nvmlReturn_t)clock_gettime(CLOCK_MONOTONIC, (struct timespec *)sample);
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
    return ID(device) == MIG_PARENT ? nvmlGpmSampleGet(device, sample)
                                    : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    const struct timespec *first = (void *)request->sample1, *second = (void *)request->sample2;
    if (second->tv_sec - first->tv_sec + (second->tv_nsec - first->tv_nsec) / 1e9 <= 0.1)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (nvmlGpmMetric_t *each = request->metrics; each < request->metrics + request->numMetrics;
         each++)
        each->value = each->metricId == NVML_GPM_METRIC_SM_UTIL           ? 60
                      : each->metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? 30
                      : each->metricId == NVML_GPM_METRIC_DRAM_BW_UTIL    ? 45
                                                                          : -1;
    return NVML_SUCCESS;
}
#endif
