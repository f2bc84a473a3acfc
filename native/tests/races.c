/* races LIBRARY CHANGES: read on threads and in forked children while a writer publishes.
 *
 * The writer keeps GPU 0's used and free memory adding up to its total, and moves the GPU's record
 * about. This ends once every thread has seen CHANGES different values.
 */
#include <nvml_calls.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define THREADS 3

static void *library;
static nvmlDevice_t gpu, armed;
static int wanted, finished;

static unsigned long long read_once(void) {
    BIND(library, nvmlDeviceGetMemoryInfo_v2);
    BIND(library, nvmlDeviceGetName);
    BIND(library, nvmlDeviceGetPowerUsage);
    nvmlMemory_v2_t memory = {.version = VERSION_OF(memory, 2)};
    char name[96];
    unsigned power;
    for (int n = 0; n < 100; n++) {
        CHECK(!nvmlDeviceGetMemoryInfo_v2_(gpu, &memory));
        CHECK(memory.used + memory.free == memory.total);
        CHECK(!nvmlDeviceGetName_(gpu, name, sizeof name) && !strcmp(name, "NVIDIA H100 80GB HBM3"));
    }
    /* GPU 1 has a failure that never trips, so this takes the library's lock. */
    CHECK(!nvmlDeviceGetPowerUsage_(armed, &power));
    return memory.used;
}

static void *reader(void *unused) {
    unsigned long long last = 0;
    for (int seen = 0; seen < wanted;) {
        unsigned long long used = read_once();
        CHECK(used >= last);
        seen += used > last;
        last = used;
    }
    __atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST);
    return unused;
}

static void read_in_a_child(void) {
    BIND(library, nvmlInit_v2);
    int status;
    if (!fork()) {
        alarm(120);
        CHECK(!nvmlInit_v2_());
        read_once();
        _Exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    CHECK(count == 3 && (library = dlopen(arguments[1], RTLD_NOW)));
    BIND(library, nvmlInit_v2);
    BIND(library, nvmlDeviceGetHandleByIndex_v2);
    wanted = atoi(arguments[2]);
    CHECK(!nvmlInit_v2_());
    CHECK(!nvmlDeviceGetHandleByIndex_v2_(0, &gpu) && !nvmlDeviceGetHandleByIndex_v2_(1, &armed));
    for (int n = 0; n < THREADS; n++) CHECK(!pthread_create(&threads[n], NULL, reader, NULL));
    while (__atomic_load_n(&finished, __ATOMIC_SEQ_CST) < THREADS) read_in_a_child();
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    return 0;
}
