/* The arguments of the calls that tests/support/sweep.py writes, and the judge of their results.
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
    unsigned room, choice, nulls, version;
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

static void *block(unsigned place, size_t size, size_t count, int kind) {
    if (trial.nulls >> place & 1) return NULL;
    void *data = memset(malloc(size * count), kind == 'V' || kind == '0' ? 0 : PATTERN, size * count);
    if (kind == 'n') *(unsigned *)data = trial.room;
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

static void judge(const char *name, nvmlReturn_t result, bool has_handle, bool has_pointer,
                  bool *answered) {
    bool refused = result == NVML_ERROR_INVALID_ARGUMENT;
    *answered |= result == NVML_SUCCESS;
    expect(result != NVML_ERROR_UNKNOWN, name, "know its error", result);
    if (has_handle && trial.foreign) expect(refused, name, "refuse a foreign handle", result);
    if (has_pointer && trial.nulls == ALL_NULL) expect(refused, name, "refuse null pointers", result);
    for (; block_count; free(blocks[block_count].data)) {
        if (!blocks[--block_count].versioned || trial.version != UNKNOWN_VERSION) continue;
        expect(result != NVML_SUCCESS, name, "refuse an unknown version", result);
        for (size_t n = sizeof(unsigned); n < blocks[block_count].size; n++)
            expect(blocks[block_count].data[n] == blocks[block_count].fill, name,
                   "leave the struct alone", result);
    }
}

static bool is_chosen(unsigned number) { return (number & trial.mask) == trial.share; }
static void call_everything(void);
static void print_answered(void);

static nvmlDevice_t gpu, split, part;

static void open_handles(void) {
    CHECK(!nvmlInit_v2() && !nvmlDeviceGetHandleByIndex_v2(0, &gpu) &&
          !nvmlEventSetCreate(&trial.set));
    CHECK(!nvmlGpmSampleAlloc(&trial.sample) && !nvmlDeviceGetHandleByIndex_v2(1, &split));
    CHECK(!nvmlDeviceGetGpuInstanceById(split, 2, &trial.instance));
    CHECK(!nvmlGpuInstanceGetComputeInstanceById(trial.instance, 1, &trial.compute));
    CHECK(!nvmlDeviceGetMigDeviceHandleByIndex(split, 0, &part));
}

/* To hang or stall is what such a GPU is for. Says whether there was one. */
static bool release_gpus(char *buffer) {
    decaf_span span = ((struct decaf_node *)(buffer + sizeof(struct decaf_snapshot)))->gpus;
    size_t offset = (uint32_t)span, stride = span >> 48;
    bool found = false;
    for (unsigned n = 0; n < (uint16_t)(span >> 32) && n < DECAF_MAX_GPUS; n++, offset += stride) {
        if (offset % 8 || offset + sizeof(struct decaf_gpu) > DECAF_BUFFER_SIZE) break;
        struct decaf_gpu *row = (struct decaf_gpu *)(buffer + offset);
        found |= row->symptoms & DECAF_SYMPTOM_HUNG || (uint16_t)row->stall_ms;
        row->symptoms &= ~DECAF_SYMPTOM_HUNG, row->stall_ms &= ~0xFFFFLL;
    }
    return found;
}
