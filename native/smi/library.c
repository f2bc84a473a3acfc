/* Load NVML at run time, so that its absence is a message and an exit code. */
#include <dlfcn.h>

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

/* NVML's own has CUDA's major version first. This has the two numbers after that. */
struct text nvml_version(void) {
    char whole[TEXT_SIZE] = "";
    struct text version;
    CALL(nvmlSystemGetNVMLVersion, whole, sizeof whole);
    char *branch = strchr(whole, '.') ? strchr(whole, '.') + 1 : whole, *minor = strchr(branch, '.');
    if (minor) minor[1 + strcspn(minor + 1, ".")] = 0;
    strcpy(version.text, branch);
    return version;
}

/* Returns what Init gives, and has said so if that is a failure. */
nvmlReturn_t try_nvml(void) {
    library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        printf("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system. %s\n", dlerror());
        exit(NVML_ERROR_LIBRARY_NOT_FOUND);
    }
    nvmlReturn_t result = CALL(nvmlInit_v2);
    if (result == NVML_SUCCESS) return result;
    if (result == NVML_ERROR_DRIVER_NOT_LOADED)
        puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
             "Make sure that the latest NVIDIA driver is installed and running.\n");
    else
        printf("Failed to initialize NVML: %s\n", CAUSE(result));
    if (result == NVML_ERROR_LIB_RM_VERSION_MISMATCH && *nvml_version().text)
        printf("NVML library version: %s\n", nvml_version().text);
    return note_failure(result);
}

void start_nvml(void) {
    if (try_nvml()) exit(exit_code());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (memory) return memory;
    perror("nvidia-smi");
    exit(EXIT_OTHER);
}

/* The first failure decides the exit code. */
nvmlReturn_t note_failure(nvmlReturn_t result) {
    if (!failure) failure = result;
    return result;
}

int exit_code(void) { return failure < EXIT_OTHER ? (int)failure : EXIT_OTHER; }

/* Such as 590. A few fields come and go with it, as they do in the program that comes with each. */
unsigned driver_branch(void) {
    char version[TEXT_SIZE] = "";
    CALL(nvmlSystemGetDriverVersion, version, sizeof version);
    return strtoul(version, NULL, 10);
}

nvmlReturn_t field_value(nvmlDevice_t gpu, unsigned id, unsigned scope, long long *number) {
    nvmlFieldValue_t got = {.fieldId = id, .scopeId = scope};
    nvmlReturn_t result = CALL(nvmlDeviceGetFieldValues, gpu, 1, &got) ?: got.nvmlReturn;
    if (result) return result;
    if (got.valueType == NVML_VALUE_TYPE_UNSIGNED_INT)
        *number = got.value.uiVal;
    else if (got.valueType == NVML_VALUE_TYPE_SIGNED_INT)
        *number = got.value.siVal;
    else
        *number = got.valueType ? (long long)got.value.ullVal : (long long)got.value.dVal;
    return result;
}

/* One of the calls that the library offers to nvidia-smi alone. */
nvmlReturn_t private_call(unsigned place, void **function) {
    static const unsigned char id[16] = PRIVATE_TABLE_ID;
    const void *table;
    nvmlReturn_t result = CALL(nvmlInternalGetExportTable, &table, id);
    if (!result) *function = ((void *const *)table)[place];
    return result;
}
