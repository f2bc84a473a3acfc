/* Which devices a process gets, and in what order: CUDA_DEVICE_ORDER, CUDA_VISIBLE_DEVICES and MIG.
 */
#include <ctype.h>
#include <stdlib.h>

#include "../nvml/core/visibility.h"
#include "cuda_calls.h"

#define MAX_MIG_DEVICES 64
#define FIRST_BRANCH_WITH_MANY 570 /* Before it, a process gets one MIG device. */
#define MIG_DEVICES_PER_GPU 8

struct candidate {
    nvmlDevice_t handle;
    uint64_t address;
    int64_t speed;
    bool has_mig, awaits_fabric;
    char uuid[80];
};

struct node {
    unsigned count, branch;
    struct candidate gpus[DECAF_MAX_GPUS];
};

/* Return whether the view's GPU has yet to join its NVLink fabric. */
static bool awaits_fabric(const struct view *view) {
    int64_t state = view->gpu->fabric_state;
    if (state == ABSENT || state == DECAF_FABRIC_STATE_NOT_SUPPORTED)
        return OPTIONAL_SLOT(awaits_switches) == 1;
    return state != DECAF_FABRIC_STATE_COMPLETED || OPTIONAL_SLOT(fabric_status) > 0;
}

/* List the visible GPUs in the order of the bus. One that is lost keeps its place. */
static nvmlReturn_t list_gpus(struct view *view, struct node *node) {
    struct list gpus = gpus_of(view);
    char version[32] = "";
    put_text(view, view->node->driver_version, version, sizeof version);
    node->branch = atoi(version);
    node->count = 0;
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = list_entry(gpus, n);
        view->gpu = gpu;
        if (!decaf_is_visible(gpu)) continue;
        struct candidate candidate = {.handle = &decaf_handles[n],
                                      .address = (uint64_t)gpu->pci_domain << 16 |
                                                 (uint64_t)gpu->pci_bus << 8 | gpu->pci_slot,
                                      .speed = saturating_multiply(or_else(gpu->num_gpu_cores, 0),
                                                                   or_else(gpu->clocks_sm_max, 1)),
                                      .has_mig = gpu->mig_mode_current == 1,
                                      .awaits_fabric = awaits_fabric(view)};
        put_text(view, gpu->uuid, candidate.uuid, sizeof candidate.uuid);
        unsigned position = node->count++;
        for (; position && node->gpus[position - 1].address > candidate.address; position--)
            node->gpus[position] = node->gpus[position - 1];
        node->gpus[position] = candidate;
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t read_node(struct node *node) { ANSWER_NODE(true, list_gpus(view, node)); }

/* Sort the GPUs as CUDA_DEVICE_ORDER says, by default the fastest first. */
static CUresult put_in_order(struct node *node) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (order && !strcmp(order, "PCI_BUS_ID")) return CUDA_SUCCESS;
    if (order && *order && strcmp(order, "FASTEST_FIRST")) {
        decaf_print_error("CUDA_DEVICE_ORDER is %s; make it FASTEST_FIRST or PCI_BUS_ID", order);
        return CUDA_ERROR_INVALID_DEVICE;
    }
    for (unsigned n = 1; n < node->count; n++)
        for (unsigned position = n;
             position && node->gpus[position - 1].speed < node->gpus[position].speed; position--) {
            struct candidate faster = node->gpus[position];
            node->gpus[position] = node->gpus[position - 1];
            node->gpus[position - 1] = faster;
        }
    return CUDA_SUCCESS;
}

/* What one word of the variable names. `mig_device` is null for a whole GPU. */
struct selection {
    const struct candidate *gpu;
    nvmlDevice_t mig_device;
};

/* Return a GPU's MIG device at an index, or null. */
static nvmlDevice_t mig_device_at(const struct candidate *gpu, unsigned mig_index) {
    nvmlDevice_t mig_device;
    return gpu->has_mig && !nvmlDeviceGetMigDeviceHandleByIndex(gpu->handle, mig_index, &mig_device)
               ? mig_device
               : NULL;
}

static unsigned instance_of(nvmlDevice_t mig_device) {
    unsigned id = NO_INSTANCE;
    nvmlDeviceGetGpuInstanceId(mig_device, &id);
    return id;
}

/* Return whether a UUID starts with `length` characters of `start`, which must be more than its
 * prefix. */
static bool has_uuid_prefix(const char *text, const char *start, size_t length) {
    return length > sizeof "GPU" && !strncmp(text, start, length);
}

/* Return whether a word names a MIG device: by its own UUID, or as MIG-GPU-UUID/GPU
 * INSTANCE/COMPUTE INSTANCE. */
static bool names_mig_device(const char *word, const struct candidate *gpu,
                             nvmlDevice_t mig_device) {
    const char *slash = strchr(word, '/');
    if (!slash) {
        char uuid[80];
        return !nvmlDeviceGetUUID(mig_device, uuid, sizeof uuid) &&
               has_uuid_prefix(uuid, word, strlen(word));
    }
    const char *gpu_uuid = word + strlen("MIG-");
    if (slash <= gpu_uuid || !has_uuid_prefix(gpu->uuid, gpu_uuid, slash - gpu_uuid)) return false;
    char *end;
    if (strtoul(slash + 1, &end, 10) != instance_of(mig_device) || *end != '/') return false;
    unsigned compute_id;
    if (nvmlDeviceGetComputeInstanceId(mig_device, &compute_id)) return false;
    return strtoul(end + 1, NULL, 10) == compute_id;
}

/* Return what an index or a UUID names. A UUID may be cut short, while it fits only one device. */
static struct selection look_up(const struct node *node, const char *word) {
    struct selection match = {0};
    unsigned matches = 0;
    if (isdigit((unsigned char)*word)) {
        unsigned long index = strtoul(word, NULL, 10);
        return (struct selection){index < node->count ? &node->gpus[index] : NULL, NULL};
    }
    for (const struct candidate *gpu = node->gpus; gpu < node->gpus + node->count; gpu++) {
        if (has_uuid_prefix(gpu->uuid, word, strlen(word))) {
            match = (struct selection){gpu, NULL};
            matches++;
        }
        for (unsigned mig_index = 0; mig_index < MIG_DEVICES_PER_GPU && !strncmp(word, "MIG-", 4);
             mig_index++) {
            nvmlDevice_t mig_device = mig_device_at(gpu, mig_index);
            if (mig_device && names_mig_device(word, gpu, mig_device)) {
                match = (struct selection){gpu, mig_device};
                matches++;
            }
        }
    }
    return matches == 1 ? match : (struct selection){0};
}

struct requested {
    unsigned count;
    struct selection items[DECAF_MAX_GPUS * MIG_DEVICES_PER_GPU];
};

/* Read CUDA_VISIBLE_DEVICES, up to the first word that names nothing. Without it, list every GPU.
 */
static CUresult read_visible_devices(const struct node *node, struct requested *requested) {
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    requested->count = 0;
    if (!text) {
        for (unsigned n = 0; n < node->count; n++)
            requested->items[n] = (struct selection){&node->gpus[n], NULL};
        requested->count = node->count;
        return CUDA_SUCCESS;
    }
    while (requested->count < COUNT(requested->items)) {
        text += strspn(text, " ");
        if (!*text) break;
        char word[128] = "";
        size_t length = strcspn(text, ",");
        if (length < sizeof word) memcpy(word, text, strcspn(text, ", "));
        struct selection selection = look_up(node, word);
        if (!selection.gpu) break;
        for (unsigned n = 0; n < requested->count; n++)
            if (requested->items[n].gpu == selection.gpu &&
                requested->items[n].mig_device == selection.mig_device)
                return CUDA_ERROR_INVALID_DEVICE;
        requested->items[requested->count++] = selection;
        text += length;
        if (*text == ',') text++;
    }
    return CUDA_SUCCESS;
}

/* Add a MIG device, if there is one. A process gets one compute instance of each GPU instance. */
static void add_mig_device(struct devices *chosen, unsigned maximum, nvmlDevice_t gpu,
                           nvmlDevice_t mig_device) {
    if (!mig_device) return;
    for (unsigned n = 0; n < chosen->count; n++)
        if (chosen->items[n].gpu == gpu &&
            instance_of(chosen->items[n].handle) == instance_of(mig_device))
            return;
    if (chosen->count < maximum) chosen->items[chosen->count++] = (struct device){mig_device, gpu};
}

/* Choose this process's devices, for cuInit. */
CUresult decaf_cuda_choose(struct devices *chosen) {
    struct node node;
    struct requested requested;
    CUresult result = FIRST_ERROR(decaf_cuda_result(read_node(&node)), put_in_order(&node),
                                  read_visible_devices(&node, &requested));
    if (result) return result;
    const struct selection *end = requested.items + requested.count;
    unsigned maximum = node.branch < FIRST_BRANCH_WITH_MANY ? 1 : MAX_MIG_DEVICES;
    for (const struct selection *request = requested.items; request < end; request++) {
        unsigned index; /* Any call would do, to learn that the GPU is lost. */
        result = decaf_cuda_result(nvmlDeviceGetIndex(request->gpu->handle, &index));
        if (result) return result;
        if (request->gpu->awaits_fabric) return CUDA_ERROR_SYSTEM_NOT_READY;
        for (unsigned mig_index = 0; mig_index < MIG_DEVICES_PER_GPU; mig_index++)
            add_mig_device(chosen, maximum, request->gpu->handle,
                           request->mig_device ?: mig_device_at(request->gpu, mig_index));
    }
    if (chosen->count) return CUDA_SUCCESS; /* MIG devices hide whole GPUs. */
    for (const struct selection *request = requested.items; request < end; request++)
        if (!request->gpu->has_mig)
            chosen->items[chosen->count++] =
                (struct device){request->gpu->handle, request->gpu->handle};
    return chosen->count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
