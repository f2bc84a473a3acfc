/* Call every function with good and bad arguments. tests/native/test_sanitized.py writes the calls.
 *
 * Each pointer gets a heap block of just the size that the call was told, so that AddressSanitizer
 * catches one byte too many. With a state file as its argument, it also damages that between rounds.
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

static void call_everything(void);
static void print_answered(void);

static void sweep(nvmlDevice_t gpu) {
    static const unsigned rooms[] = {1, 3, 320}, choices[] = {0, 1, 2, 3, 7, 37, 2619, ~0u};
    static const unsigned nulls[] = {1, 2, 4, 8, 16, ALL_NULL},
                          versions[] = {1, 2, 3, UNKNOWN_VERSION};
    trial.gpu = gpu;
    for (unsigned n = 0; n < 3 * 8; n++) {
        trial.room = rooms[n % 3];
        trial.choice = choices[n / 3];
        for (unsigned v = 0; v < 4; v++) trial.version = versions[v], call_everything();
    }
    trial.choice = 0, trial.version = 1;
    for (unsigned n = 0; n < 6; n++) trial.nulls = nulls[n], call_everything();
    trial.nulls = 0;
}

/* Whole words, so that spans, counts and divisors take wild values. */
static void damage_and_sweep(const char *path, const nvmlDevice_t gpus[3]) {
    char *file =
        mmap(NULL, DECAF_FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    CHECK(file != MAP_FAILED);
    char *buffer =
        file + DECAF_PAGE_SIZE + ((struct decaf_header *)file)->generation % 2 * DECAF_BUFFER_SIZE;
    size_t size = ((struct decaf_snapshot *)buffer)->size, words = size / 8;
    uint64_t *live = (uint64_t *)(buffer + sizeof(struct decaf_snapshot));
    uint64_t *good = memcpy(malloc(size), live, size);
    for (unsigned round = 0; round < 60; round++) {
        for (size_t n = 0; n < words; n++) {
            uint64_t wild[] = {0,
                               -1,
                               INT64_MAX,
                               INT64_MIN,
                               random(),
                               (uint64_t)random() << 33 ^ random(),
                               good[random() % words],
                               good[n] ^ 1ULL << random() % 64};
            live[n] = random() % 8 ? good[n] : wild[random() % 8];
        }
        sweep(gpus[round % 3]);
    }
    free(good);
}

int main(int count, char **arguments) {
    nvmlDevice_t gpu;
    CHECK(!nvmlInit_v2() && !nvmlDeviceGetHandleByIndex_v2(0, &gpu) &&
          !nvmlEventSetCreate(&trial.set));
    nvmlDevice_t split, part;
    CHECK(!nvmlGpmSampleAlloc(&trial.sample) && !nvmlDeviceGetHandleByIndex_v2(1, &split));
    CHECK(!nvmlDeviceGetGpuInstanceById(split, 2, &trial.instance));
    CHECK(!nvmlGpuInstanceGetComputeInstanceById(trial.instance, 1, &trial.compute));
    CHECK(!nvmlDeviceGetMigDeviceHandleByIndex(split, 0, &part));
    damaged = count > 1;
    if (damaged) damage_and_sweep(arguments[1], (nvmlDevice_t[]){gpu, split, part});
    sweep(part);
    sweep(split);
    sweep(gpu);
    trial.foreign = true;
    trial.instance = (nvmlGpuInstance_t)part, trial.compute = (nvmlComputeInstance_t)&trial;
    sweep(NULL);
    sweep((nvmlDevice_t)((char *)gpu + 1));
    sweep((nvmlDevice_t)&trial);
    print_answered();
    return nvmlShutdown();
}
