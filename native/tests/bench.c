/* bench LIBRARY start|getters|wait: time any NVML library, and print the figures as JSON. */
#include <nvml_calls.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "check.h"

#define BATCH 20000
#define BATCHES 25

static void *library;
static nvmlDevice_t gpu;
static pthread_barrier_t barrier;

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

/* Return a number from /proc/self/status. */
static long status_of(const char *key) {
    char text[8192] = "";
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file && fread(text, 1, sizeof text - 1, file) && !fclose(file));
    return atol(strstr(text, key) + strlen(key));
}

static int compare_doubles(const void *a, const void *b) {
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Time a getter, and give the median batch in ns a call. */
#define TIME(name, ...)                                                                            \
    ({                                                                                             \
        BIND(library, name);                                                                       \
        double batches[BATCHES];                                                                   \
        pthread_barrier_wait(&barrier);                                                            \
        for (int batch = 0; batch < BATCHES; batch++) {                                            \
            double start = now_ns();                                                               \
            for (int n = 0; n < BATCH; n++) CHECK(!name##_(gpu, __VA_ARGS__));                     \
            batches[batch] = (now_ns() - start) / BATCH;                                           \
        }                                                                                          \
        qsort(batches, BATCHES, sizeof *batches, compare_doubles);                                 \
        batches[BATCHES / 2];                                                                      \
    })

static void *time_getters(void *report) {
    unsigned number;
    unsigned long long count;
    nvmlMemory_t memory;
    nvmlUtilization_t load;
    char name[96];
    double ns[] = {
        TIME(nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU, &number),
        TIME(nvmlDeviceGetPowerUsage, &number),
        TIME(nvmlDeviceGetUtilizationRates, &load),
        TIME(nvmlDeviceGetMemoryInfo, &memory),
        TIME(nvmlDeviceGetClockInfo, NVML_CLOCK_SM, &number),
        TIME(nvmlDeviceGetTotalEccErrors, 1, 0, &count),
        TIME(nvmlDeviceGetName, name, sizeof name),
    };
    if (report)
        printf("{\"temperature\": %f, \"power\": %f, \"utilization\": %f, \"memory\": %f, "
               "\"clock\": %f, \"ecc\": %f, \"name\": %f}\n",
               ns[0], ns[1], ns[2], ns[3], ns[4], ns[5], ns[6]);
    return NULL;
}

static void time_on_threads(int count) {
    pthread_t other;
    pthread_barrier_init(&barrier, NULL, count);
    if (count > 1) CHECK(!pthread_create(&other, NULL, time_getters, NULL));
    time_getters(stdout);
    if (count > 1) pthread_join(other, NULL);
    pthread_barrier_destroy(&barrier);
}

/* Print the clock at each Xid, until killed. */
static void wait_for_xids(void) {
    BIND(library, nvmlEventSetCreate);
    BIND(library, nvmlDeviceRegisterEvents);
    BIND(library, nvmlEventSetWait_v2);
    nvmlEventSet_t set;
    nvmlEventData_t event;
    CHECK(!nvmlEventSetCreate_(&set));
    CHECK(!nvmlDeviceRegisterEvents_(gpu, nvmlEventTypeXidCriticalError, set));
    do {
        printf("%f\n", now_ns());
        fflush(stdout);
    } while (!nvmlEventSetWait_v2_(set, &event, 60000));
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    status_of("VmRSS:");
    long threads = status_of("Threads:");
    long kib = status_of("VmRSS:");
    double start = now_ns();
    library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library);
    BIND(library, nvmlInit_v2);
    BIND(library, nvmlDeviceGetHandleByIndex_v2);
    CHECK(!nvmlInit_v2_());
    double ms = (now_ns() - start) / 1e6;
    CHECK(!nvmlDeviceGetHandleByIndex_v2_(0, &gpu));
    if (!strcmp(arguments[2], "start")) {
        printf("{\"ms\": %f, \"threads\": %ld, \"KiB\": %ld}\n", ms,
               status_of("Threads:") - threads, status_of("VmRSS:") - kib);
    } else if (!strcmp(arguments[2], "getters")) {
        time_on_threads(1);
        time_on_threads(2);
    } else {
        wait_for_xids();
    }
    return 0;
}
