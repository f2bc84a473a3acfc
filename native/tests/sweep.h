/* Call every function with good and bad arguments.
 *
 * With a state file as its argument, it also damages that between rounds.
 */
#include "calls.h"

/* Call every function on a handle, with each size of array, choice, version and null pointer. */
static void sweep(nvmlDevice_t gpu) {
    static const unsigned capacities[] = {1, 3, 320};
    static const unsigned choices[] = {0, 1, 2, 3, 7, 37, 2619, ~0u};
    static const unsigned nulls[] = {1, 2, 4, 8, 16, ALL_NULL};
    static const unsigned versions[] = {1, 2, 3, UNKNOWN_VERSION};
    trial.gpu = gpu;
    for (unsigned n = 0; n < 3 * 8; n++) {
        trial.capacity = capacities[n % 3];
        trial.choice = choices[n / 3];
        for (unsigned v = 0; v < 4; v++) {
            trial.version = versions[v];
            call_everything();
        }
    }
    trial.choice = 0;
    trial.version = 1;
    for (unsigned n = 0; n < 6; n++) {
        trial.nulls = nulls[n];
        call_everything();
    }
    trial.nulls = 0;
}

/* Damage the live buffer and sweep, in rounds. It changes whole words, so that spans, counts and
 * divisors take wild values. */
static void damage_and_sweep(const char *path, const nvmlDevice_t gpus[3]) {
    char *file =
        mmap(NULL, DECAF_FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    CHECK(file != MAP_FAILED);
    char *buffer =
        file + DECAF_PAGE_SIZE + ((struct decaf_header *)file)->generation % 2 * DECAF_BUFFER_SIZE;
    size_t size = ((struct decaf_snapshot *)buffer)->size;
    size_t words = size / 8;
    uint64_t *live = (uint64_t *)(buffer + sizeof(struct decaf_snapshot));
    uint64_t *good = malloc(size);
    memcpy(good, live, size);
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
        while (clear_stalls(buffer)) continue;
        sweep(gpus[round % 3]);
    }
    free(good);
}

int main(int count, char **arguments) {
    open_handles();
    damaged = count > 1;
    if (damaged) damage_and_sweep(arguments[1], (nvmlDevice_t[]){gpu, mig_gpu, mig_device});
    sweep(mig_device);
    sweep(mig_gpu);
    sweep(gpu);
    trial.foreign = true;
    trial.instance = (nvmlGpuInstance_t)mig_device;
    trial.compute = (nvmlComputeInstance_t)&trial;
    sweep(NULL);
    sweep((nvmlDevice_t)((char *)gpu + 1));
    sweep((nvmlDevice_t)&trial);
    print_answered();
    return nvmlShutdown();
}
