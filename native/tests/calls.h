/* The arguments of the calls that tests/support/sweep.py writes, and the checks on their results.
 *
 * Each pointer gets a heap block of just the size that the call was told, so that AddressSanitizer
 * catches one byte too many.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"
#include "decaf_state.h"

#define PATTERN 0xA5
#define ALL_NULL (~0u)
#define UNKNOWN_VERSION 99

static struct {
    nvmlDevice_t gpu;
    nvmlEventSet_t set;
    nvmlGpuInstance_t instance;
    nvmlComputeInstance_t compute;
    nvmlGpmSample_t sample;
    unsigned capacity, choice, nulls, version;
    unsigned mask, share; /* Which of the functions are called. All are, at first. */
    bool foreign;
} trial;
static bool damaged;
static struct {
    unsigned char *data;
    size_t size;
    unsigned char fill;
    bool versioned;
} blocks[8];
static unsigned block_count;

/* Allocate argument `position`, or give null if the trial says so. By `kind` it is a count (n),
 * field requests (f), a versioned struct (v, or V if zeroed), zeros (0), or else a pattern. */
static void *block(unsigned position, size_t size, size_t count, int kind) {
    if (trial.nulls >> position & 1) return NULL;
    void *data = malloc(size * count);
    memset(data, kind == 'V' || kind == '0' ? 0 : PATTERN, size * count);
    if (kind == 'n') *(unsigned *)data = trial.capacity;
    if (kind == 'v' || kind == 'V') *(unsigned *)data = size | trial.version << 24;
    for (unsigned n = 0; kind == 'f' && n < count; n++)
        ((nvmlFieldValue_t *)data)[n] = (nvmlFieldValue_t){.fieldId = n, .scopeId = trial.choice};
    blocks[block_count].data = data;
    blocks[block_count].size = size;
    blocks[block_count].fill = kind == 'v' ? PATTERN : 0;
    blocks[block_count++].versioned = kind == 'v' || kind == 'V';
    return data;
}

static void expect(bool holds, const char *name, const char *rule, nvmlReturn_t result) {
    if (holds || damaged) return;
    fprintf(stderr, "%s gave %u, but must %s\n", name, result, rule);
    _Exit(1);
}

/* Check a call's result against the trial, and free its arguments. */
static void check_result(const char *name, nvmlReturn_t result, bool has_handle, bool has_pointer,
                         bool *answered) {
    bool refused = result == NVML_ERROR_INVALID_ARGUMENT;
    *answered |= result == NVML_SUCCESS;
    expect(result != NVML_ERROR_UNKNOWN, name, "know its error", result);
    if (has_handle && trial.foreign) expect(refused, name, "refuse a foreign handle", result);
    if (has_pointer && trial.nulls == ALL_NULL)
        expect(refused, name, "refuse null pointers", result);
    for (unsigned index = 0; index < block_count; index++) {
        if (blocks[index].versioned && trial.version == UNKNOWN_VERSION) {
            expect(result != NVML_SUCCESS, name, "refuse an unknown version", result);
            for (size_t n = sizeof(unsigned); n < blocks[index].size; n++)
                expect(blocks[index].data[n] == blocks[index].fill, name, "leave the struct alone",
                       result);
        }
        free(blocks[index].data);
    }
    block_count = 0;
}

static bool is_chosen(unsigned number) { return (number & trial.mask) == trial.share; }
static void call_everything(void);
static void print_answered(void);

static nvmlDevice_t gpu, mig_gpu, mig_device;

static void open_handles(void) {
    CHECK(!nvmlInit_v2() && !nvmlDeviceGetHandleByIndex_v2(0, &gpu) &&
          !nvmlEventSetCreate(&trial.set));
    CHECK(!nvmlGpmSampleAlloc(&trial.sample) && !nvmlDeviceGetHandleByIndex_v2(1, &mig_gpu));
    CHECK(!nvmlDeviceGetGpuInstanceById(mig_gpu, 2, &trial.instance));
    CHECK(!nvmlGpuInstanceGetComputeInstanceById(trial.instance, 1, &trial.compute));
    CHECK(!nvmlDeviceGetMigDeviceHandleByIndex(mig_gpu, 0, &mig_device));
}

/* Clear the hangs and stalls in a damaged buffer, which would block the calls. Return whether there
 * was one. */
static bool clear_stalls(char *buffer) {
    decaf_span span = ((struct decaf_node *)(buffer + sizeof(struct decaf_snapshot)))->gpus;
    size_t stride = span >> 48;
    bool was_stalled = false;
    for (unsigned n = 0; n < (uint16_t)(span >> 32) && n < DECAF_MAX_GPUS; n++) {
        size_t offset = (uint32_t)span + n * stride;
        if (offset % 8 || offset + sizeof(struct decaf_gpu) > DECAF_BUFFER_SIZE) break;
        struct decaf_gpu *row = (struct decaf_gpu *)(buffer + offset);
        was_stalled |= row->symptoms & DECAF_SYMPTOM_HUNG || (uint16_t)row->stall_ms;
        row->symptoms &= ~DECAF_SYMPTOM_HUNG;
        row->stall_ms &= ~0xFFFFLL;
    }
    return was_stalled;
}
