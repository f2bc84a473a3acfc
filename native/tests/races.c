/* races LIBRARY BOARD: read on threads and in forked children while writers publish, or die.
 *
 * Writers keep GPU 0's used and free memory adding up to its total, only ever raise the used, and
 * move the GPU's record about. BOARD is a file of three words that is shared with the test.
 */
#include <fcntl.h>
#include <nvml_calls.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define THREADS 3
#define BURST 100
#define STUCK_SECONDS 120

static void *library;
static nvmlDevice_t gpu, gpu_with_trigger;
static struct {
    unsigned long long acknowledged; /* The used memory of the last change that has returned. */
    unsigned long long stop, readings;
} *board;

/* Check a burst of readings, and return the used memory of the last. */
static unsigned long long read_a_burst(unsigned long long last) {
    BIND(library, nvmlDeviceGetMemoryInfo_v2);
    BIND(library, nvmlDeviceGetName);
    BIND(library, nvmlDeviceGetPowerUsage);
    nvmlMemory_v2_t memory = {.version = VERSION_OF(memory, 2)};
    char name[96];
    unsigned power;
    for (int n = 0; n < BURST; n++) {
        unsigned long long acknowledged = __atomic_load_n(&board->acknowledged, __ATOMIC_SEQ_CST);
        CHECK(!nvmlDeviceGetMemoryInfo_v2_(gpu, &memory));
        CHECK(memory.used + memory.free == memory.total);
        CHECK(memory.used >= last && memory.used >= acknowledged);
        CHECK(!nvmlDeviceGetName_(gpu, name, sizeof name) &&
              !strcmp(name, "NVIDIA H100 80GB HBM3"));
        last = memory.used;
    }
    /* GPU 1 has a failure that never trips, so this takes the library's lock. */
    CHECK(!nvmlDeviceGetPowerUsage_(gpu_with_trigger, &power));
    __atomic_add_fetch(&board->readings, BURST, __ATOMIC_SEQ_CST);
    return last;
}

static int is_running(void) { return !__atomic_load_n(&board->stop, __ATOMIC_SEQ_CST); }

static void *reader(void *unused) {
    unsigned long long last = 0;
    while (is_running()) last = read_a_burst(last);
    return unused;
}

/* Fork while the threads read, and check that the child can still use the library. */
static void read_in_a_child(void) {
    BIND(library, nvmlInit_v2);
    int status;
    if (!fork()) {
        alarm(STUCK_SECONDS);
        CHECK(!nvmlInit_v2_());
        read_a_burst(0);
        _Exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    CHECK(count == 3);
    library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    BIND(library, nvmlInit_v2);
    BIND(library, nvmlDeviceGetHandleByIndex_v2);
    int file = open(arguments[2], O_RDWR);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(board != MAP_FAILED && !nvmlInit_v2_());
    CHECK(!nvmlDeviceGetHandleByIndex_v2_(0, &gpu) &&
          !nvmlDeviceGetHandleByIndex_v2_(1, &gpu_with_trigger));
    for (int n = 0; n < THREADS; n++) CHECK(!pthread_create(&threads[n], NULL, reader, NULL));
    while (is_running()) read_in_a_child();
    alarm(STUCK_SECONDS);
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    return 0;
}
