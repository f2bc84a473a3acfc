/* Count the GPUs that this process can see, and find their handles. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "answer.h"
#include "hold.h"
#include "mig.h"

struct nvmlDevice_st decaf_handles[DECAF_MAX_GPUS];
static bool hidden_minors[256], drained_minors[256];

/* A container that has /dev/nvidiactl sees only the GPUs whose device files it was given. No client
 * sees one that was draining when it started. */
void decaf_choose_visible(const struct view *view) {
    struct list gpus = gpus_of(view);
    char file[32];
    memset(hidden_minors, 0, sizeof hidden_minors);
    memset(drained_minors, 0, sizeof drained_minors);
    bool follows_dev = view->node->follow_dev && !access("/dev/nvidiactl", F_OK);
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = entry(gpus, n);
        uint8_t minor = gpu->minor_number;
        drained_minors[minor] = gpu->draining == 1;
        if (!follows_dev) continue;
        snprintf(file, sizeof file, "/dev/nvidia%u", minor);
        hidden_minors[minor] = access(file, F_OK);
    }
}

bool decaf_is_reachable(gpu_t *gpu) {
    return !hidden_minors[(uint8_t)gpu->minor_number] && !HAS(gpu, MISSING);
}

bool decaf_is_visible(gpu_t *gpu) {
    return decaf_is_reachable(gpu) && !drained_minors[(uint8_t)gpu->minor_number];
}

static unsigned visible_before(const struct view *view, size_t end) {
    struct list gpus = gpus_of(view);
    unsigned count = 0;
    for (unsigned n = 0; n < gpus.count && n < end; n++) count += decaf_is_visible(entry(gpus, n));
    return count;
}

typedef bool matcher(const struct view *, gpu_t *, unsigned index, const void *key);

static nvmlReturn_t find(struct view *view, matcher matches, const void *key, nvmlDevice_t *out,
                         nvmlReturn_t otherwise) {
    struct list gpus = gpus_of(view);
    for (unsigned n = 0, index = 0; n < gpus.count; n++) {
        gpu_t *gpu = entry(gpus, n);
        if (!decaf_is_visible(gpu) || !matches(view, gpu, index++, key)) continue;
        if (LOAD(decaf_is_detached)) decaf_hold_gpus();
        /* Only a handle from before knows that its GPU has fallen off the bus. */
        if (HAS(gpu, LOST)) return NVML_ERROR_UNKNOWN;
        return decaf_select_gpu(view, &decaf_handles[n]) ?: FILL(true, out, &decaf_handles[n]);
    }
    return otherwise;
}

static bool same_text(const struct view *view, decaf_span span, const char *key) {
    struct list text = list_at(view, span, 1);
    return span && strlen(key) == text.count && !memcmp(key, text.data, text.count);
}

#define MATCHER(name, condition)                                                                   \
    static bool name(const struct view *view, gpu_t *gpu, unsigned index, const void *key) {       \
        (void)view, (void)gpu, (void)index;                                                        \
        return condition;                                                                          \
    }

MATCHER(has_index, index == *(const unsigned *)key)
MATCHER(has_uuid, same_text(view, gpu->uuid, key))
MATCHER(has_serial, same_text(view, gpu->serial, key))
MATCHER(has_address, same_text(view, gpu->pci_bus_id, key))

/* [domain:]bus:device[.function], into the spelling that the state file has. */
static bool read_address(const char *text, char address[static 80]) {
    unsigned long parts[3], function = 0;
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
    ANSWER_NODE(out, PUT(out, visible_before(view, DECAF_MAX_GPUS)))
}
ALIAS(nvmlDeviceGetCount, nvmlDeviceGetCount_v2)

GETTER(nvmlDeviceGetIndex, FACT, unsigned,
       is_handle(device) ? visible_before(view, device - decaf_handles)
                         : decaf_mig_index(view, device))

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    ANSWER_NODE(out, find(view, has_index, &index, out, NVML_ERROR_INVALID_ARGUMENT))
}
ALIAS(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2)

static nvmlReturn_t put_address(const struct view *view, unsigned index, char *out, unsigned size) {
    struct list gpus = gpus_of(view);
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = entry(gpus, n);
        if (decaf_is_visible(gpu) && !index--) return put_text(view, gpu->pci_bus_id, out, size);
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

/* For nvidia-smi to say which GPU gives no handle. */
nvmlReturn_t decaf_address_at(unsigned index, char *out, unsigned size) {
    ANSWER_NODE(out, put_address(view, index, out, size))
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *out) {
    ANSWER_NODE(uuid && out, strncmp(uuid, "MIG-", 4)
                                 ? find(view, has_uuid, uuid, out, NVML_ERROR_NOT_FOUND)
                                 : decaf_find_mig_device(view, uuid, out))
}

nvmlReturn_t nvmlDeviceGetHandleByUUIDV(const nvmlUUID_v1_t *uuid, nvmlDevice_t *out) {
    char text[48] = "GPU-", *end = text + 4;
    if (!uuid || !out) return nvmlDeviceGetHandleByUUID(NULL, out);
    if (uuid->version != VERSION_OF(*uuid, 1)) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (uuid->type == NVML_UUID_TYPE_ASCII) {
        memcpy(text, uuid->value.str, sizeof uuid->value.str);
        return nvmlDeviceGetHandleByUUID(text, out);
    }
    if (uuid->type != NVML_UUID_TYPE_BINARY) return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned n = 0; n < 16; n++)
        end += sprintf(end, "%s%02x", n >= 4 && n <= 10 && n % 2 == 0 ? "-" : "",
                       uuid->value.bytes[n]);
    nvmlReturn_t result = nvmlDeviceGetHandleByUUID(text, out);
    return result == NVML_ERROR_NOT_FOUND ? nvmlDeviceGetHandleByUUID(memcpy(text, "MIG", 3), out)
                                          : result;
}

nvmlReturn_t nvmlDeviceGetHandleBySerial(const char *serial, nvmlDevice_t *out) {
    ANSWER_NODE(serial && out, find(view, has_serial, serial, out, NVML_ERROR_NOT_FOUND))
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *text, nvmlDevice_t *out) {
    char address[80];
    bool valid = text && out && read_address(text, address);
    ANSWER_NODE(valid, find(view, has_address, address, out, NVML_ERROR_NOT_FOUND))
}
ALIAS(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2)
