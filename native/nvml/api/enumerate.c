/* Count the GPUs that this process can see, and find their handles. */
#include "enumerate.h"

#include "../core/hold.h"
#include "../core/visibility.h"
#include "mig.h"
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

/* Count the visible GPUs among the first `end` of the node. */
static unsigned visible_before(const struct view *view, size_t end) {
    struct list gpus = gpus_of(view);
    unsigned count = 0;
    for (unsigned n = 0; n < gpus.count && n < end; n++)
        count += decaf_is_visible(list_entry(gpus, n));
    return count;
}

typedef bool matcher(const struct view *, gpu_t *, unsigned index, const void *key);

/* Store the handle of the first visible GPU that matches `key`, or return `otherwise`. */
static nvmlReturn_t find_gpu(struct view *view, matcher matches, const void *key, nvmlDevice_t *out,
                             nvmlReturn_t otherwise) {
    struct list gpus = gpus_of(view);
    unsigned index = 0;
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        if (!decaf_is_visible(gpu)) continue;
        if (!matches(view, gpu, index++, key)) continue;
        if (LOAD(decaf_is_detached)) decaf_hold_gpus();
        /* Only a handle from before knows that its GPU has fallen off the bus. */
        if (HAS(gpu, LOST)) return NVML_ERROR_UNKNOWN;
        return FIRST_ERROR(decaf_select_gpu(view, &decaf_handles[n]),
                           FILL(true, out, &decaf_handles[n]));
    }
    return otherwise;
}

static bool same_text(const struct view *view, decaf_span span, const char *key) {
    struct list text = list_at(view, span, 1);
    return span && strlen(key) == text.count && !memcmp(key, text.data, text.count);
}

#define MATCHER(name, condition)                                                                   \
    static bool name(const struct view *view, gpu_t *gpu, unsigned index, const void *key) {       \
        (void)view;                                                                                \
        (void)gpu;                                                                                 \
        (void)index;                                                                               \
        return condition;                                                                          \
    }

MATCHER(has_index, index == *(const unsigned *)key)
MATCHER(has_uuid, same_text(view, gpu->uuid, key))
MATCHER(has_serial, same_text(view, gpu->serial, key))
MATCHER(has_address, same_text(view, gpu->pci_bus_id, key))

/* Turn [domain:]bus:device[.function] into the spelling that the state file has. Return whether it
 * is valid. */
static bool normalize_address(const char *text, char address[static 80]) {
    unsigned long parts[3];
    unsigned long function = 0;
    unsigned count = 0;
    char *end;
    do {
        if (count == 3 || !isxdigit((unsigned char)*text)) return false;
        parts[count++] = strtoul(text, &end, 16);
        text = end + 1;
    } while (*end == ':');
    if (*end == '.' && isxdigit((unsigned char)*text)) function = strtoul(text, &end, 16);
    if (*end || count < 2) return false;
    snprintf(address, 80, "%04lX:%02lX:%02lX.%lX", count == 3 ? parts[0] : 0, parts[count - 2],
             parts[count - 1], function);
    return true;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) {
    ANSWER_NODE(out, PUT(out, visible_before(view, DECAF_MAX_GPUS)));
}
ALIAS(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)

GETTER(nvmlDeviceGetIndex, FACT, unsigned,
       is_gpu_handle(device) ? visible_before(view, device - decaf_handles)
                             : decaf_mig_index(view, device))

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    ANSWER_NODE(out, find_gpu(view, has_index, &index, out, NVML_ERROR_INVALID_ARGUMENT));
}
ALIAS(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)

static nvmlReturn_t put_address(const struct view *view, unsigned index, char *out, unsigned size) {
    struct list gpus = gpus_of(view);
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        if (!decaf_is_visible(gpu)) continue;
        if (index == 0) return put_text(view, gpu->pci_bus_id, out, size);
        index--;
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

/* Store the address of the GPU at an index, for nvidia-smi to say which one gives no handle. */
nvmlReturn_t decaf_address_at(unsigned index, char *out, unsigned size) {
    ANSWER_NODE(out, put_address(view, index, out, size));
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *out) {
    ANSWER_NODE(uuid && out, strncmp(uuid, "MIG-", 4)
                                 ? find_gpu(view, has_uuid, uuid, out, NVML_ERROR_NOT_FOUND)
                                 : decaf_find_mig_device(view, uuid, out));
}

nvmlReturn_t nvmlDeviceGetHandleByUUIDV(const nvmlUUID_v1_t *uuid, nvmlDevice_t *out) {
    char text[48] = "GPU-";
    if (!uuid || !out) return nvmlDeviceGetHandleByUUID(NULL, out);
    if (uuid->version != VERSION_OF(*uuid, 1)) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (uuid->type == NVML_UUID_TYPE_ASCII) {
        memcpy(text, uuid->value.str, sizeof uuid->value.str);
        return nvmlDeviceGetHandleByUUID(text, out);
    }
    if (uuid->type != NVML_UUID_TYPE_BINARY) return NVML_ERROR_INVALID_ARGUMENT;
    char *end = text + strlen("GPU-");
    for (unsigned n = 0; n < 16; n++) {
        bool starts_group = n == 4 || n == 6 || n == 8 || n == 10;
        end += sprintf(end, "%s%02x", starts_group ? "-" : "", uuid->value.bytes[n]);
    }
    nvmlReturn_t result = nvmlDeviceGetHandleByUUID(text, out);
    if (result != NVML_ERROR_NOT_FOUND) return result;
    memcpy(text, "MIG", 3);
    return nvmlDeviceGetHandleByUUID(text, out);
}

nvmlReturn_t nvmlDeviceGetHandleBySerial(const char *serial, nvmlDevice_t *out) {
    ANSWER_NODE(serial && out, find_gpu(view, has_serial, serial, out, NVML_ERROR_NOT_FOUND));
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *text, nvmlDevice_t *out) {
    char address[80];
    bool valid = text && out && normalize_address(text, address);
    ANSWER_NODE(valid, find_gpu(view, has_address, address, out, NVML_ERROR_NOT_FOUND));
}
ALIAS(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2)
