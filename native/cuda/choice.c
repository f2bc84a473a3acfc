/* Which devices a process gets, and in what order: CUDA_DEVICE_ORDER, CUDA_VISIBLE_DEVICES and MIG. */
#include <ctype.h>
#include <stdlib.h>

#include "cuda_calls.h"

#define MOST_MIG_DEVICES 64
#define FIRST_BRANCH_WITH_MANY 570 /* Before it, a process gets one MIG device. */
#define MIG_PLACES 8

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

static bool awaits_fabric(const struct view *view) {
    int64_t state = view->gpu->fabric_state;
    if (state == ABSENT || state == DECAF_FABRIC_STATE_NOT_SUPPORTED) return LATER(awaits_switches) == 1;
    return state != DECAF_FABRIC_STATE_COMPLETED || LATER(fabric_status) > 0;
}

/* In the order of the bus. A GPU that is lost keeps its place. */
static nvmlReturn_t list_gpus(struct view *view, struct node *node) {
    struct list gpus = gpus_of(view);
    char version[32] = "";
    put_text(view, view->node->driver_version, version, sizeof version);
    node->branch = atoi(version), node->count = 0;
    for (unsigned n = 0; n < gpus.count; n++) {
        gpu_t *gpu = view->gpu = entry(gpus, n);
        if (!decaf_is_visible(gpu)) continue;
        struct candidate own = {
            .handle = &decaf_handles[n],
            .address = (uint64_t)gpu->pci_domain << 16 | (uint64_t)gpu->pci_bus << 8 | gpu->pci_slot,
            .speed = scale(or_else(gpu->num_gpu_cores, 0), or_else(gpu->clocks_sm_max, 1)),
            .has_mig = gpu->mig_mode_current == 1,
            .awaits_fabric = awaits_fabric(view)};
        put_text(view, gpu->uuid, own.uuid, sizeof own.uuid);
        unsigned place = node->count++;
        for (; place && node->gpus[place - 1].address > own.address; place--)
            node->gpus[place] = node->gpus[place - 1];
        node->gpus[place] = own;
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t read_node(struct node *node) { ANSWER_NODE(true, list_gpus(view, node)) }

static CUresult put_in_order(struct node *node) {
    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (order && !strcmp(order, "PCI_BUS_ID")) return CUDA_SUCCESS;
    if (order && *order && strcmp(order, "FASTEST_FIRST")) {
        decaf_complain("CUDA_DEVICE_ORDER is %s; make it FASTEST_FIRST or PCI_BUS_ID", order);
        return CUDA_ERROR_INVALID_DEVICE;
    }
    for (unsigned n = 1; n < node->count; n++)
        for (unsigned at = n; at && node->gpus[at - 1].speed < node->gpus[at].speed; at--) {
            struct candidate faster = node->gpus[at];
            node->gpus[at] = node->gpus[at - 1], node->gpus[at - 1] = faster;
        }
    return CUDA_SUCCESS;
}

/* What one word of the variable names. `part` is null for a whole GPU. */
struct named {
    const struct candidate *gpu;
    nvmlDevice_t part;
};

static nvmlDevice_t part_at(const struct candidate *gpu, unsigned place) {
    nvmlDevice_t part;
    return gpu->has_mig && !nvmlDeviceGetMigDeviceHandleByIndex(gpu->handle, place, &part) ? part : NULL;
}

static unsigned instance_of(nvmlDevice_t part) {
    unsigned id = NO_INSTANCE;
    nvmlDeviceGetGpuInstanceId(part, &id);
    return id;
}

static bool starts(const char *text, const char *start, size_t length) {
    return length > sizeof "GPU" && !strncmp(text, start, length);
}

/* By its own UUID, or as MIG-GPU-UUID/GPU INSTANCE/COMPUTE INSTANCE. */
static bool names_part(const char *word, const struct candidate *gpu, nvmlDevice_t part) {
    char uuid[80], *end;
    unsigned compute;
    const char *slash = strchr(word, '/');
    if (!slash) return !nvmlDeviceGetUUID(part, uuid, sizeof uuid) && starts(uuid, word, strlen(word));
    return slash > word + 4 && starts(gpu->uuid, word + 4, slash - word - 4) &&
           strtoul(slash + 1, &end, 10) == instance_of(part) && *end == '/' &&
           !nvmlDeviceGetComputeInstanceId(part, &compute) && strtoul(end + 1, &end, 10) == compute;
}

/* A UUID may be cut short, while it fits only one. */
static struct named look_up(const struct node *node, const char *word) {
    struct named found = {0};
    unsigned matches = 0;
    if (isdigit((unsigned char)*word)) {
        unsigned long index = strtoul(word, NULL, 10);
        return (struct named){index < node->count ? &node->gpus[index] : NULL, NULL};
    }
    for (const struct candidate *gpu = node->gpus; gpu < node->gpus + node->count; gpu++) {
        if (starts(gpu->uuid, word, strlen(word))) found = (struct named){gpu, NULL}, matches++;
        for (unsigned place = 0; place < MIG_PLACES && !strncmp(word, "MIG-", 4); place++) {
            nvmlDevice_t part = part_at(gpu, place);
            if (part && names_part(word, gpu, part)) found = (struct named){gpu, part}, matches++;
        }
    }
    return matches == 1 ? found : (struct named){0};
}

struct wishes {
    unsigned count;
    struct named each[DECAF_MAX_GPUS * MIG_PLACES];
};

/* The list ends at the first word that names nothing. */
static CUresult read_wishes(const struct node *node, struct wishes *wishes) {
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    for (wishes->count = 0; !text && wishes->count < node->count; wishes->count++)
        wishes->each[wishes->count] = (struct named){&node->gpus[wishes->count], NULL};
    while (text && *(text += strspn(text, " ")) && wishes->count < COUNT(wishes->each)) {
        char word[128] = "";
        size_t length = strcspn(text, ",");
        if (length < sizeof word) memcpy(word, text, strcspn(text, ", "));
        struct named named = look_up(node, word);
        if (!named.gpu) break;
        for (unsigned n = 0; n < wishes->count; n++)
            if (wishes->each[n].gpu == named.gpu && wishes->each[n].part == named.part)
                return CUDA_ERROR_INVALID_DEVICE;
        wishes->each[wishes->count++] = named;
        text += length + !!text[length];
    }
    return CUDA_SUCCESS;
}

/* A process gets one compute instance of each GPU instance. */
static void add_part(struct devices *chosen, unsigned most, nvmlDevice_t gpu, nvmlDevice_t part) {
    for (unsigned n = 0; part && n < chosen->count; n++)
        if (chosen->each[n].gpu == gpu && instance_of(chosen->each[n].handle) == instance_of(part)) return;
    if (part && chosen->count < most) chosen->each[chosen->count++] = (struct device){part, gpu};
}

CUresult decaf_cuda_choose(struct devices *chosen) {
    struct node node;
    struct wishes wishes;
    CUresult result = decaf_cuda_result(read_node(&node)) ?: put_in_order(&node) ?: read_wishes(&node, &wishes);
    if (result) return result;
    const struct named *end = wishes.each + wishes.count;
    unsigned most = node.branch < FIRST_BRANCH_WITH_MANY ? 1 : MOST_MIG_DEVICES, index;
    for (const struct named *wish = wishes.each; wish < end; wish++) {
        if ((result = decaf_cuda_result(nvmlDeviceGetIndex(wish->gpu->handle, &index)))) return result;
        if (wish->gpu->awaits_fabric) return CUDA_ERROR_SYSTEM_NOT_READY;
        for (unsigned place = 0; place < MIG_PLACES; place++)
            add_part(chosen, most, wish->gpu->handle, wish->part ?: part_at(wish->gpu, place));
    }
    if (chosen->count) return CUDA_SUCCESS; /* MIG devices hide whole GPUs. */
    for (const struct named *wish = wishes.each; wish < end; wish++)
        if (!wish->gpu->has_mig)
            chosen->each[chosen->count++] = (struct device){wish->gpu->handle, wish->gpu->handle};
    return chosen->count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
