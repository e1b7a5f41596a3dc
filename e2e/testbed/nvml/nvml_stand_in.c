/* A stand-in for libnvidia-ml.so.1, with the calls that the agent makes. It reads no GPU.
 *
 * Each call answers from the file that NVML_STAND_IN names, whose lines are "DEVICE.READING VALUE". A device is a
 * GPU's index, or INDEX/SLOT for a MIG device. A value "!N" is the error N, and "block" holds the call until the value
 * changes. "DEVICE.*" overrides all of a device's readings, and a reading that is not listed is not supported.
 * Built with OLD_DRIVER, it lacks the calls that came with later drivers.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, BAD_VERSION = 25 };
enum { GPUS = 16, SLOTS = 7, TEXT = 256, XID_EVENT = 8, GRAPHICS_UTIL = 1 };
typedef unsigned long long u64;
typedef struct { char name[32]; } Device;
typedef struct { Device *gpu; int taken; } EventSet;
typedef struct { Device *gpu; char reading[32]; double at_s; } Sample;

static Device devices[GPUS][SLOTS + 1];
static atomic_int started, held;

static void pause_ms(long ms) { nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL); }

static int find(const char *device, const char *reading, char *value) {
    char key[TEXT], line[TEXT];
    int length = snprintf(key, sizeof key, "%s.%s ", device, reading), found = 0;
    FILE *file = fopen(getenv("NVML_STAND_IN"), "r");
    while (file && !found && fgets(line, sizeof line, file))
        if ((found = !strncmp(line, key, length))) strcpy(value, line + length), value[strcspn(value, "\n")] = 0;
    if (file) fclose(file);
    return found;
}

static int text(const char *device, const char *reading, char *value) {
    if (!started) return UNINITIALIZED;
    for (;; pause_ms(20)) {
        if (!find(device, "*", value) && !find(device, reading, value)) return NOT_SUPPORTED;
        if (strcmp(value, "block")) return value[0] == '!' ? atoi(value + 1) : OK;
    }
}

static int string(const char *device, const char *reading, char *out, unsigned size) {
    char value[TEXT];
    int result = text(device, reading, value);
    if (!result) snprintf(out, size, "%s", value);
    return result;
}

static int wide(const char *device, const char *reading, u64 *out) {
    char value[TEXT];
    int result = text(device, reading, value);
    if (!result) *out = strtoull(value, NULL, 10);
    return result;
}

static int number(const char *device, const char *reading, unsigned *out) {
    u64 value;
    int result = wide(device, reading, &value);
    if (!result) *out = value;
    return result;
}

static int allocate(void **out, size_t size) {
    held++;
    *out = calloc(1, size);
    return OK;
}

static int release(void *memory) {
    held--;
    free(memory);
    return OK;
}

int nvmlInitWithFlags(unsigned flags) {
    unsigned ignored = flags;
    for (int gpu = 0; gpu < GPUS; gpu++) {
        sprintf(devices[gpu][SLOTS].name, "%d", gpu);
        for (int slot = 0; slot < SLOTS; slot++) sprintf(devices[gpu][slot].name, "%d/%d", gpu, slot);
    }
    started = 1;
    return number("driver", "init", &ignored);
}

int nvmlShutdown(void) {
    fprintf(stderr, "NVML stand-in: shut down with %d objects not freed\n", held);
    started = 0;
    return OK;
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) { return string("driver", "version", out, size); }
int nvmlDeviceGetCount_v2(unsigned *out) { return number("driver", "count", out); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) {
    char uuid[TEXT];
    return index < GPUS ? text((*out = &devices[index][SLOTS])->name, "uuid", uuid) : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Device *d, char *out, unsigned size) { return string(d->name, "uuid", out, size); }
int nvmlDeviceGetName(Device *d, char *out, unsigned size) { return string(d->name, "model", out, size); }
int nvmlDeviceGetMinorNumber(Device *d, unsigned *out) { return number(d->name, "minor", out); }
int nvmlDeviceGetPowerUsage(Device *d, unsigned *out) { return number(d->name, "power_mw", out); }
int nvmlDeviceGetEnforcedPowerLimit(Device *d, unsigned *out) { return number(d->name, "limit_mw", out); }
int nvmlDeviceGetCurrentClocksThrottleReasons(Device *d, u64 *out) { return wide(d->name, "throttle", out); }
int nvmlDeviceGetGpuInstanceId(Device *d, unsigned *out) { return number(d->name, "gpu_instance", out); }
int nvmlDeviceGetComputeInstanceId(Device *d, unsigned *out) { return number(d->name, "compute_instance", out); }
int nvmlDeviceGetMaxMigDeviceCount(Device *d, unsigned *out) { return (void)d, *out = SLOTS, OK; }

int nvmlDeviceGetUtilizationRates(Device *d, unsigned rates[2]) {
    return rates[1] = 0, number(d->name, "utilization", &rates[0]);
}

int nvmlDeviceGetClockInfo(Device *d, unsigned type, unsigned *out) {
    const char *names[] = {"graphics_mhz", "sm_mhz", "memory_mhz"};
    return type < 3 ? number(d->name, names[type], out) : INVALID_ARGUMENT;
}

int nvmlDeviceGetMigMode(Device *d, unsigned *current, unsigned *pending) {
    int result = number(d->name, "mig", current);
    if (!result && number(d->name, "mig_pending", pending)) *pending = *current;
    return result;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, unsigned slot, Device **out) {
    char uuid[TEXT];
    if (slot >= SLOTS) return INVALID_ARGUMENT;
    int result = text((*out = &devices[atoi(d->name)][slot])->name, "uuid", uuid);
    return result == NOT_SUPPORTED ? NOT_FOUND : result;
}

static int memory(Device *d, u64 *total, u64 *reserved, u64 *available, u64 *used) {
    int result = wide(d->name, "total_bytes", total);
    if (result || (result = wide(d->name, "used_bytes", used))) return result;
    if (wide(d->name, "reserved_bytes", reserved)) *reserved = 0;
    return *available = *total - *reserved - *used, OK;
}

typedef struct { u64 total, free, used; } Memory;
int nvmlDeviceGetMemoryInfo(Device *d, Memory *out) {
    u64 reserved;
    int result = memory(d, &out->total, &reserved, &out->free, &out->used);
    if (!result) out->used += reserved;
    return result;
}

int nvmlEventSetCreate(void **out) { return allocate(out, sizeof(EventSet)); }
int nvmlEventSetFree(EventSet *set) { return release(set); }

int nvmlDeviceRegisterEvents(Device *d, u64 types, EventSet *set) {
    unsigned ignored;
    int result = types == XID_EVENT ? number(d->name, "events", &ignored) : INVALID_ARGUMENT;
    if (!result) set->gpu = d;
    return result;
}

/* Events are "xid0 CODE [GPU_INSTANCE]", "xid1 ...", and come even from a GPU that is lost. */
typedef struct { Device *gpu; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned timeout_ms) {
    char reading[32], value[TEXT];
    sprintf(reading, "xid%d", set->taken);
    if (!set->gpu || !find(set->gpu->name, reading, value)) return pause_ms(timeout_ms), TIMEOUT;
    *out = (Event){set->gpu, XID_EVENT, 0, UINT32_MAX, UINT32_MAX};
    sscanf(value, "%llu %u", &out->data, &out->gpu_instance);
    return set->taken++, OK;
}

#ifndef OLD_DRIVER
int nvmlDeviceGetCurrentClocksEventReasons(Device *d, u64 *out) { return wide(d->name, "throttle", out); }

typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;
int nvmlDeviceGetMemoryInfo_v2(Device *d, Memory2 *out) {
    if (out->version != (sizeof *out | 2 << 24)) return BAD_VERSION;
    return memory(d, &out->total, &out->reserved, &out->free, &out->used);
}

int nvmlGpmQueryDeviceSupport(Device *d, unsigned support[2]) {
    return support[0] == 1 ? number(d->name, "gpm", &support[1]) : BAD_VERSION;
}

int nvmlGpmSampleAlloc(void **out) { return allocate(out, sizeof(Sample)); }
int nvmlGpmSampleFree(Sample *sample) { return release(sample); }

/* GPM's percentage is "gpm_percent" for a whole GPU, and "gpm_percentN" for its GPU instance N. */
static int take(Device *d, const char *instance, Sample *sample) {
    char value[TEXT];
    struct timespec now;
    int result = text(d->name, "gpm_sample", value);
    if (result && result != NOT_SUPPORTED) return result;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *sample = (Sample){d, "gpm_percent", now.tv_sec + now.tv_nsec / 1e9};
    return strcat(sample->reading, instance), OK;
}

int nvmlGpmSampleGet(Device *d, Sample *sample) { return take(d, "", sample); }

int nvmlGpmMigSampleGet(Device *d, unsigned gpu_instance, Sample *sample) {
    char instance[16];
    return sprintf(instance, "%u", gpu_instance), take(d, instance, sample);
}

typedef struct { unsigned id; int result; double value; char *short_name, *long_name, *unit; } Metric;
typedef struct { unsigned version, count; Sample *earlier, *later; Metric metrics[]; } Request;
int nvmlGpmMetricsGet(Request *request) {
    Sample *earlier = request->earlier, *later = request->later;
    if (request->version != 1) return BAD_VERSION;
    if (!earlier->gpu || earlier->gpu != later->gpu || strcmp(earlier->reading, later->reading)) return INVALID_ARGUMENT;
    if (later->at_s - earlier->at_s <= 0.1) return INVALID_ARGUMENT;
    for (Metric *metric = request->metrics; metric < request->metrics + request->count; metric++) {
        char value[TEXT];
        metric->result = metric->id == GRAPHICS_UTIL ? text(later->gpu->name, later->reading, value) : NOT_SUPPORTED;
        metric->value = metric->result ? 0 : strtod(value, NULL);
    }
    return OK;
}
#endif
