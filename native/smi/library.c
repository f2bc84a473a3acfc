/* Load NVML at run time, so that its absence is a message and an exit code. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "smi.h"

static void *library;
static nvmlReturn_t failure;

void *function_named(const char *name) {
    void *function = dlsym(library, name);
    if (function) return function;
    printf("Failed to find %s in libnvidia-ml.so.1. Use the library that came with this program.\n",
           name);
    exit(NVML_ERROR_FUNCTION_NOT_FOUND);
}

void start_nvml(void) {
    library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        printf("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system. %s\n", dlerror());
        exit(NVML_ERROR_LIBRARY_NOT_FOUND);
    }
    nvmlReturn_t result = CALL(nvmlInit_v2);
    if (result == NVML_SUCCESS) return;
    if (result == NVML_ERROR_DRIVER_NOT_LOADED)
        puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
             "Make sure that the latest NVIDIA driver is installed and running.\n");
    else
        printf("Failed to initialize NVML: %s\n", CALL(nvmlErrorString, result));
    note_failure(result);
    exit(exit_code());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (memory) return memory;
    perror("nvidia-smi");
    exit(EXIT_OTHER);
}

/* The first failure decides the exit code. */
void note_failure(nvmlReturn_t result) {
    if (!failure) failure = result;
}

int exit_code(void) { return failure <= NVML_ERROR_LIB_RM_VERSION_MISMATCH ? (int)failure : EXIT_OTHER; }
