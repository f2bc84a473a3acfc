/* The MIG mode, and MIG devices: each is one compute instance, seen as a GPU. */
#include "mig.h"

#include <stdio.h>

#include "change.h"
#include "dynamic.h"

uint64_t decaf_parts[PART_KINDS][DECAF_MAX_GPUS][16][PLACES];

struct part decaf_instance_at(const struct view *view, unsigned start) {
    struct list profiles = mig_profiles(view);
    volatile uint64_t *place = cell(view, view->gpu->mig_instances, start);
    uint64_t number = place && view->gpu->mig_mode_current == 1 ? *place : 0;
    if (!number || number > profiles.count) return (struct part){0};
    mig_profile_t *profile = entry(profiles, number - 1);
    int64_t size = profile->size;
    unsigned id = size == 8 ? 0 : size == 4 ? 1 + start / 4 : size == 2 ? 3 + start / 2 : 7 + start;
    return (struct part){.profile = profile, .start = start, .id = id};
}

struct part decaf_instance_by_id(const struct view *view, unsigned id) {
    unsigned start = !id ? 0 : id < 3 ? (id - 1) * 4 : id < 7 ? (id - 3) * 2 : id - 7;
    struct part instance = decaf_instance_at(view, start);
    return instance.id == id ? instance : (struct part){0};
}

struct part decaf_compute_in(const struct view *view, struct part part, unsigned id) {
    volatile uint64_t *place = cell(view, view->gpu->mig_computes, part.start * PLACES + id);
    uint64_t code = part.profile && id < PLACES && place ? *place % 64 : 0;
    if (!code) return (struct part){0};
    part.compute_id = id, part.compute_slices = code / PLACES, part.compute_start = code % PLACES;
    return part;
}

struct part decaf_part_of(const struct view *view, nvmlDevice_t device) {
    return decaf_compute_in(view, decaf_instance_by_id(view, instance_id_in(device)),
                            compute_id_in(device));
}

bool decaf_part_exists(struct view view, nvmlDevice_t device) {
    return decaf_part_of(&view, device).profile;
}

/* MIG devices are in the order of their ids. */
static struct part nth_device(const struct view *view, unsigned index) {
    for (unsigned id = 0; id < 15; id++) {
        struct part instance = decaf_instance_by_id(view, id);
        for (unsigned n = 0; instance.profile && n < PLACES; n++) {
            struct part part = decaf_compute_in(view, instance, n);
            if (part.profile && !index--) return part;
        }
    }
    return (struct part){0};
}

unsigned decaf_mig_index(const struct view *view, nvmlDevice_t device) {
    unsigned index = 0;
    while (index < PLACES &&
           part_handle(MIG_DEVICE, whole(device), nth_device(view, index)) != device)
        index++;
    return index;
}

void decaf_part_name(const struct view *view, mig_profile_t *profile, unsigned slices,
                     char out[96]) {
    struct list name = list_at(view, profile->name, 1);
    char share[16] = "";
    if (slices != profile->slices) snprintf(share, sizeof share, "%uc.", slices);
    snprintf(out, 96, "MIG %s%.*s", share, (int)name.count % 32, name.data);
}

/* A part of an instance has the smallest profile's multiprocessors for each slice. */
unsigned decaf_multiprocessors(const struct view *view, mig_profile_t *profile, unsigned slices) {
    mig_profile_t *smallest = entry(mig_profiles(view), 0);
    return slices == profile->slices ? (unsigned)profile->multiprocessors
                                     : (unsigned)smallest->multiprocessors * slices;
}

static nvmlReturn_t put_string(const char *text, char *out, unsigned size) {
    if (strlen(text) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(out, text);
    return NVML_SUCCESS;
}

nvmlReturn_t decaf_put_mig_name(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size) {
    struct part part = decaf_part_of(view, device);
    struct list gpu = list_at(view, view->gpu->name, 1);
    char suffix[96], name[256];
    if (!part.profile) return NVML_ERROR_INVALID_ARGUMENT;
    decaf_part_name(view, part.profile, part.compute_slices, suffix);
    snprintf(name, sizeof name, "%.*s %s", (int)gpu.count % 128, gpu.data, suffix);
    return put_string(name, out, size);
}

static void make_uuid(const struct view *view, struct part part, char out[static 48]) {
    uint64_t key = view->gpu->uuid_key, profile = part.profile ? part.profile->id : 0;
    uint64_t salt = part.id << 24 | part.compute_id << 16 | profile << 8 | part.compute_slices;
    unsigned long high = mix(key ^ salt), low = mix(high ^ key);
    snprintf(out, 48, "MIG-%08lx-%04lx-%04lx-%04lx-%012lx", high >> 32, high >> 16 & 0xFFFF,
             high & 0xFFFF, low >> 48, low & 0xFFFFFFFFFFFF);
}

nvmlReturn_t decaf_put_mig_uuid(const struct view *view, nvmlDevice_t device, char *out,
                                unsigned size) {
    char uuid[48];
    make_uuid(view, decaf_part_of(view, device), uuid);
    return put_string(uuid, out, size);
}

nvmlReturn_t decaf_find_mig_device(struct view *view, const char *wanted, nvmlDevice_t *out) {
    struct list gpus = gpus_of(view);
    char uuid[48];
    for (unsigned n = 0; n < gpus.count; n++) {
        view->gpu = entry(gpus, n);
        for (unsigned index = 0; index < PLACES && decaf_is_visible(view->gpu); index++) {
            struct part part = nth_device(view, index);
            if (!part.profile) break;
            make_uuid(view, part, uuid);
            if (!strcmp(uuid, wanted))
                return decaf_select_gpu(view, &decaf_handles[n])
                           ?: FILL(true, out, part_handle(MIG_DEVICE, &decaf_handles[n], part));
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

PAIR_GETTER(nvmlDeviceGetMigMode, WHOLE, unsigned, gpu->mig_mode_current, gpu->mig_mode_pending)
GETTER(nvmlDeviceGetMaxMigDeviceCount, WHOLE, unsigned,
       gpu->mig_mode_current == 1 ? or_else(gpu->mig_max_gpu_instances, 0) : 0)
GETTER(nvmlDeviceIsMigDeviceHandle, FACT, unsigned, !is_handle(device))

static nvmlReturn_t put_device(const struct view *view, nvmlDevice_t device, unsigned index,
                               nvmlDevice_t *out) {
    struct part part = nth_device(view, index);
    if (!part.profile) return NVML_ERROR_NOT_FOUND;
    return FILL(true, out, part_handle(MIG_DEVICE, device, part));
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *out) {
    ANSWER(WHOLE, device, out,
           NEEDS(gpu->mig_mode_current != ABSENT) ?: put_device(view, device, index, out))
}

#define MIG_GETTER(name, type, value)                                                              \
    nvmlReturn_t name(nvmlDevice_t device, type *out) {                                            \
        ANSWER(FACT, device, out, CHECK(!is_handle(device)) ?: FILL(true, out, value))             \
    }

MIG_GETTER(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, nvmlDevice_t, whole(device))
MIG_GETTER(nvmlDeviceGetGpuInstanceId, unsigned, instance_id_in(device))
MIG_GETTER(nvmlDeviceGetComputeInstanceId, unsigned, compute_id_in(device))

/* Version 1 ends before the slice counts. */
static nvmlReturn_t put_attributes(const struct view *view, nvmlDevice_t device, size_t size,
                                   void *out) {
    struct part part = is_handle(device) ? (struct part){0} : decaf_part_of(view, device);
    mig_profile_t *profile = part.profile;
    if (!profile) return NVML_ERROR_NOT_SUPPORTED;
    nvmlDeviceAttributes_t all = {decaf_multiprocessors(view, profile, part.compute_slices),
                                  profile->copy_engines,
                                  profile->decoders,
                                  0,
                                  profile->jpegs,
                                  profile->ofas,
                                  profile->slices,
                                  part.compute_slices,
                                  profile->memory_mib};
    memcpy(out, &all, size);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *out) {
    ANSWER(FACT, device, out, put_attributes(view, device, sizeof *out, out))
}

nvmlReturn_t nvmlDeviceGetAttributes(nvmlDevice_t device, nvmlDeviceAttributes_t *out) {
    size_t size = offsetof(nvmlDeviceAttributes_t, gpuInstanceSliceCount);
    ANSWER(FACT, device, out, put_attributes(view, device, size, out))
}

static void destroy_instances(const struct view *view) {
    if (!mig_profiles(view).count) return;
    gpu_t *gpu = touch(view, MIG);
    volatile uint64_t *place;
    for (unsigned n = 0; (place = cell(view, gpu->mig_instances, n)); n++) *place = 0;
    for (unsigned n = 0; (place = cell(view, gpu->mig_computes, n)); n++) *place = 0;
}

/* A GPU that is in use takes the mode as pending. One that has instances keeps MIG on. */
static nvmlReturn_t set_mode(const struct view *view, struct decaf_gpu *gpu, unsigned mode,
                             nvmlReturn_t *activation) {
    if (gpu->mig_mode_current == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    for (unsigned start = 0; !mode && start < PLACES; start++)
        if (decaf_instance_at(view, start).profile) return *activation = NVML_ERROR_IN_USE;
    bool differs = gpu->mig_mode_current != mode;
    *activation = differs && decaf_runs_on(view, ABSENT, ABSENT) ? NVML_ERROR_IN_USE : NVML_SUCCESS;
    if (differs && !*activation) {
        destroy_instances(view);
        (void)SET(mig_mode_current, mode);
    }
    return SET(mig_mode_pending, mode);
}

nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t *activation) {
    CHANGE(device, mode <= 1 && activation, set_mode(view, gpu, mode, activation))
}
