/* nvidia-smi mig */
#include "fields.h"

#define MAX_INSTANCES 16 /* Of instances or placements of one profile. */
#define SHARED_ENGINES 0

enum { HELP, ID, GI, CI, WITH_COMPUTE, LGIP, LGIPP, LGI, CGI, DGI, LCIP, LCIPP, LCI, CCI, DCI };

static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ID] = {"-i --id", VALUE, "Only these GPUs"},
    [GI] = {"-gi --gpu-instance-id", VALUE, "Only these GPU instances"},
    [CI] = {"-ci --compute-instance-id", VALUE, "Only these compute instances"},
    [WITH_COMPUTE] = {"-C --default-compute-instance", FLAG,
                      "With -cgi, fill each with a compute instance"},
    [LGIP] = {"-lgip --list-gpu-instance-profiles", FLAG, "List the profiles of GPU instances"},
    [LGIPP] = {"-lgipp --list-gpu-instance-possible-placements", FLAG, "List where they may sit"},
    [LGI] = {"-lgi --list-gpu-instances", FLAG, "List the GPU instances"},
    [CGI] = {"-cgi --create-gpu-instance", VALUE,
             "Make these: a profile's name or id each, with :START or not"},
    [DGI] = {"-dgi --destroy-gpu-instance", FLAG, "Destroy GPU instances"},
    [LCIP] = {"-lcip --list-compute-instance-profiles", FLAG,
              "List the profiles of compute instances"},
    [LCIPP] = {"-lcipp --list-compute-instance-possible-placements", FLAG,
               "List where they may sit"},
    [LCI] = {"-lci --list-compute-instances", FLAG, "List the compute instances"},
    [CCI] = {"-cci --create-compute-instance", MAYBE_VALUE,
             "Make these, or one that fills the instance"},
    [DCI] = {"-dci --destroy-compute-instance", FLAG, "Destroy compute instances"},
    {NULL},
};

/* Where a walk over the GPUs, their profiles and their instances has got to. */
struct cursor {
    struct gpu gpu;
    nvmlGpuInstanceProfileInfo_v2_t profile;
    nvmlGpuInstance_t instance;
    nvmlGpuInstanceInfo_t info;
    nvmlComputeInstanceProfileInfo_v2_t compute_profile;
    nvmlComputeInstance_t compute;
    nvmlComputeInstanceInfo_t compute_info;
};

enum depth { OF_GPUS, OF_PROFILES, OF_INSTANCES, OF_COMPUTE_PROFILES, OF_COMPUTES };
typedef nvmlReturn_t visitor(struct cursor *);

static const struct action *action; /* What the walk does, and at which depth. */
static unsigned visits;
static unsigned long long instances_seen,
    computes_seen; /* A bit for each id that a walk has met. */

struct action {
    enum depth depth;
    visitor *visit;
    const char *doing, *heading, *rule;
};

/* From the smallest to the largest, which is not the order of NVML's numbers. */
static const unsigned PROFILE_ORDER[] = {0, 7, 9, 1, 8, 2, 3, 4, 5, 6, 10, 11, 12, 13, 14, 15, 16};
static const unsigned COMPUTE_ORDER[] = {0, 7, 1, 2, 3, 6, 4, 5};

/* Move to the profile at an index of PROFILE_ORDER, and return whether the GPU has it. */
static bool find_profile(struct cursor *cursor, size_t index) {
    cursor->profile.version = VERSION_OF(cursor->profile, 2);
    return !CALL(nvmlDeviceGetGpuInstanceProfileInfoV, cursor->gpu.handle, PROFILE_ORDER[index],
                 &cursor->profile);
}

static bool find_compute_profile(struct cursor *cursor, size_t index) {
    cursor->compute_profile.version = VERSION_OF(cursor->compute_profile, 2);
    return !CALL(nvmlGpuInstanceGetComputeInstanceProfileInfoV, cursor->instance,
                 COMPUTE_ORDER[index], SHARED_ENGINES, &cursor->compute_profile);
}

static nvmlReturn_t walk(struct cursor *cursor, enum depth depth);

static nvmlReturn_t walk_profiles(struct cursor *cursor) {
    nvmlReturn_t result = NVML_SUCCESS;
    for (size_t n = 0; !result && n < COUNT(PROFILE_ORDER); n++)
        if (find_profile(cursor, n)) result = walk(cursor, OF_PROFILES);
    return result;
}

/* Walk the GPU instances of the current profile that -gi allows. */
static nvmlReturn_t walk_instances(struct cursor *cursor) {
    nvmlGpuInstance_t instances[MAX_INSTANCES];
    unsigned count = MAX_INSTANCES;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetGpuInstances, cursor->gpu.handle, cursor->profile.id, instances, &count);
    for (unsigned n = 0; !result && n < count; n++) {
        cursor->instance = instances[n];
        result = CALL(nvmlGpuInstanceGetInfo, cursor->instance, &cursor->info);
        if (result || !is_listed(options[GI].value, cursor->info.id)) continue;
        instances_seen |= 1ULL << cursor->info.id % 64;
        result = walk(cursor, OF_INSTANCES);
    }
    return result;
}

static nvmlReturn_t walk_compute_profiles(struct cursor *cursor) {
    nvmlReturn_t result = NVML_SUCCESS;
    for (size_t n = 0; !result && n < COUNT(COMPUTE_ORDER); n++)
        if (find_compute_profile(cursor, n)) result = walk(cursor, OF_COMPUTE_PROFILES);
    return result;
}

/* Walk the compute instances of the current compute profile that -ci allows. */
static nvmlReturn_t walk_computes(struct cursor *cursor) {
    nvmlComputeInstance_t computes[MAX_INSTANCES];
    unsigned count = MAX_INSTANCES;
    nvmlReturn_t result = CALL(nvmlGpuInstanceGetComputeInstances, cursor->instance,
                               cursor->compute_profile.id, computes, &count);
    for (unsigned n = 0; !result && n < count; n++) {
        cursor->compute = computes[n];
        result = CALL(nvmlComputeInstanceGetInfo_v2, cursor->compute, &cursor->compute_info);
        if (result || !is_listed(options[CI].value, cursor->compute_info.id)) continue;
        computes_seen |= 1ULL << cursor->compute_info.id % 64;
        result = walk(cursor, OF_COMPUTES);
    }
    return result;
}

/* Run the action here. One that prints a table has its heading before the first row. */
static nvmlReturn_t run_action(struct cursor *cursor) {
    if (!visits && action->heading) printf("%s\n%s\n", action->rule, action->heading);
    visits++;
    nvmlReturn_t result = action->visit(cursor);
    if (!result && action->heading) puts(action->rule);
    return result;
}

/* Run the action if this is its depth, or else go one level down. Stop at the first failure. */
static nvmlReturn_t walk(struct cursor *cursor, enum depth depth) {
    if (depth == action->depth) return run_action(cursor);
    if (depth == OF_GPUS) return walk_profiles(cursor);
    if (depth == OF_PROFILES) return walk_instances(cursor);
    if (depth == OF_INSTANCES) return walk_compute_profiles(cursor);
    return walk_computes(cursor);
}

static nvmlReturn_t list_profile(struct cursor *cursor) {
    const nvmlGpuInstanceProfileInfo_v2_t *profile = &cursor->profile;
    unsigned free_count;
    nvmlReturn_t result = CALL(nvmlDeviceGetGpuInstanceRemainingCapacity, cursor->gpu.handle,
                               profile->id, &free_count);
    if (result) return result;
    printf("| %3u  %-17s %2u    %2u/%-2u       %-10.2f %-6s %-6u %-5u %-3u |\n", cursor->gpu.index,
           profile->name, profile->id, free_count, profile->instanceCount,
           profile->memorySizeMB / 1024.0, profile->isP2pSupported ? "Yes" : "No",
           profile->multiprocessorCount, profile->decoderCount, profile->encoderCount);
    printf("| %61u     %-5u %-3u |\n", profile->copyEngineCount, profile->jpegCount,
           profile->ofaCount);
    return result;
}

static void print_placements(unsigned id, const nvmlGpuInstancePlacement_t *placements,
                             unsigned count) {
    printf("Profile ID %2u Placement%c: {", id, count > 1 ? 's' : ' ');
    for (unsigned n = 0; n < count; n++) printf(n ? ",%u" : "%u", placements[n].start);
    printf("}:%u\n", count ? placements->size : 0);
}

static nvmlReturn_t list_placements(struct cursor *cursor) {
    nvmlGpuInstancePlacement_t placements[MAX_INSTANCES];
    unsigned count = MAX_INSTANCES;
    unsigned id = cursor->profile.id;
    nvmlReturn_t result = CALL(nvmlDeviceGetGpuInstancePossiblePlacements_v2, cursor->gpu.handle,
                               id, placements, &count);
    if (result) return result;
    printf("GPU %2u ", cursor->gpu.index);
    print_placements(id, placements, count);
    return result;
}

static nvmlReturn_t list_instance(struct cursor *cursor) {
    printf("| %3u  %-17s   %2u       %2u         %2u:%-2u    |\n", cursor->gpu.index,
           cursor->profile.name, cursor->profile.id, cursor->info.id, cursor->info.placement.start,
           cursor->info.placement.size);
    return NVML_SUCCESS;
}

static nvmlReturn_t list_compute_profile(struct cursor *cursor) {
    const nvmlComputeInstanceProfileInfo_v2_t *profile = &cursor->compute_profile;
    unsigned free_count;
    nvmlReturn_t result = CALL(nvmlGpuInstanceGetComputeInstanceRemainingCapacity, cursor->instance,
                               profile->id, &free_count);
    if (result) return result;
    printf("| %3u     %2u       %-19s %2u%c    %2u/%-2u         %3u       %2u    %2u    %2u   |\n",
           cursor->gpu.index, cursor->info.id, profile->name, profile->id,
           profile->sliceCount == cursor->profile.sliceCount ? '*' : ' ', free_count,
           profile->instanceCount, profile->multiprocessorCount, profile->sharedDecoderCount,
           profile->sharedEncoderCount, profile->sharedOfaCount);
    printf("| %70u    %2u         |\n", profile->sharedCopyEngineCount, profile->sharedJpegCount);
    return result;
}

static nvmlReturn_t list_compute_placements(struct cursor *cursor) {
    nvmlComputeInstancePlacement_t placements[MAX_INSTANCES];
    unsigned count = MAX_INSTANCES;
    unsigned id = cursor->compute_profile.id;
    nvmlReturn_t result = CALL(nvmlGpuInstanceGetComputeInstancePossiblePlacements,
                               cursor->instance, id, placements, &count);
    if (result) return result;
    printf("GPU %2u GI %2u ", cursor->gpu.index, cursor->info.id);
    print_placements(id, (const nvmlGpuInstancePlacement_t *)placements, count);
    return result;
}

static nvmlReturn_t list_compute(struct cursor *cursor) {
    printf("| %3u     %2u       %-19s %2u        %2u         %2u:%-2u    |\n", cursor->gpu.index,
           cursor->info.id, cursor->compute_profile.name, cursor->compute_profile.id,
           cursor->compute_info.id, cursor->compute_info.placement.start,
           cursor->compute_info.placement.size);
    return NVML_SUCCESS;
}

/* One instance to make, from a list such as 9,1g.10gb:0. */
struct request {
    char name[TEXT_SIZE];
    bool is_placed, is_valid;
    unsigned start;
};

/* Parse the list's next word and move past it. Return false at the end. */
static bool next_request(const char **rest, struct request *request) {
    if (!*rest) return false;
    strcpy(request->name, before_comma(*rest).text);
    *rest = after_comma(*rest);
    char *colon = strchr(request->name, ':');
    request->is_placed = colon != NULL;
    request->is_valid = !colon || to_number(colon + 1, &request->start);
    if (colon) *colon = 0;
    return true;
}

/* Return whether a request names a profile, by id or by name with or without "MIG ". */
static bool names_profile(const struct request *request, unsigned id, const char *name) {
    unsigned number;
    if (to_number(request->name, &number)) return number == id;
    return !strcmp(request->name, name) || !strcmp(request->name, name + strlen("MIG "));
}

/* Move to the compute profile that a request names or, with no name, to the one that fills the GPU
 * instance. */
static bool find_requested_compute_profile(struct cursor *cursor, const struct request *request) {
    const nvmlComputeInstanceProfileInfo_v2_t *profile = &cursor->compute_profile;
    for (size_t n = 0; n < COUNT(COMPUTE_ORDER); n++) {
        if (!find_compute_profile(cursor, n)) continue;
        if (*request->name && names_profile(request, profile->id, profile->name)) return true;
        if (!*request->name && profile->sliceCount == cursor->profile.sliceCount) return true;
    }
    return false;
}

static nvmlReturn_t place_compute(struct cursor *cursor, const struct request *request) {
    if (!find_requested_compute_profile(cursor, request) || !request->is_valid)
        return NVML_ERROR_INVALID_ARGUMENT;
    unsigned id = cursor->compute_profile.id;
    if (!request->is_placed)
        return CALL(nvmlGpuInstanceCreateComputeInstance, cursor->instance, id, &cursor->compute);
    nvmlComputeInstancePlacement_t placement = {request->start, cursor->compute_profile.sliceCount};
    return CALL(nvmlGpuInstanceCreateComputeInstanceWithPlacement, cursor->instance, id, &placement,
                &cursor->compute);
}

/* Make one compute instance, and print the outcome. */
static nvmlReturn_t create_compute(struct cursor *cursor, const struct request *request) {
    nvmlReturn_t result = place_compute(cursor, request);
    if (!result)
        result = CALL(nvmlComputeInstanceGetInfo_v2, cursor->compute, &cursor->compute_info);
    if (result)
        printf("Unable to create a compute instance on GPU %2u GPU instance ID %2u using profile"
               " %s: %s\n",
               cursor->gpu.index, cursor->info.id, *request->name ? request->name : "default",
               ERROR_TEXT(result));
    else
        printf("Successfully created compute instance ID %2u on GPU %2u GPU instance ID %2u using"
               " profile %s (ID %2u)\n",
               cursor->compute_info.id, cursor->gpu.index, cursor->info.id,
               cursor->compute_profile.name, cursor->compute_profile.id);
    return result;
}

static nvmlReturn_t create_computes(struct cursor *cursor) {
    nvmlReturn_t result = NVML_SUCCESS;
    struct request request = {0};
    const char *rest = skip_commas(options[CCI].value) ?: "";
    while (!result && next_request(&rest, &request)) result = create_compute(cursor, &request);
    return result;
}

/* Make the GPU instance that a request names, and move the cursor to it. */
static nvmlReturn_t create_instance(struct cursor *cursor, const struct request *request) {
    nvmlGpuInstancePlacement_t placements[MAX_INSTANCES];
    unsigned count = MAX_INSTANCES;
    bool is_found = false;
    for (size_t n = 0; !is_found && n < COUNT(PROFILE_ORDER); n++)
        is_found = find_profile(cursor, n) &&
                   names_profile(request, cursor->profile.id, cursor->profile.name);
    if (!is_found || !request->is_valid) return NVML_ERROR_INVALID_ARGUMENT;
    nvmlDevice_t gpu = cursor->gpu.handle;
    if (!request->is_placed)
        return CALL(nvmlDeviceCreateGpuInstance, gpu, cursor->profile.id, &cursor->instance);
    nvmlReturn_t result = CALL(nvmlDeviceGetGpuInstancePossiblePlacements_v2, gpu,
                               cursor->profile.id, placements, &count);
    placements->start = request->start;
    return FIRST_ERROR(result, CALL(nvmlDeviceCreateGpuInstanceWithPlacement, gpu,
                                    cursor->profile.id, placements, &cursor->instance));
}

/* Make the instances of -cgi on one GPU, up to the first failure, and print each outcome. */
static nvmlReturn_t create_instances(struct cursor *cursor) {
    nvmlReturn_t result = NVML_SUCCESS;
    struct request request = {0};
    const char *rest = skip_commas(options[CGI].value);
    while (!result && next_request(&rest, &request)) {
        result = create_instance(cursor, &request);
        if (!result) result = CALL(nvmlGpuInstanceGetInfo, cursor->instance, &cursor->info);
        if (result) {
            printf("Unable to create a GPU instance on GPU %2u using profile %s: %s\n",
                   cursor->gpu.index, request.name, ERROR_TEXT(result));
            break;
        }
        printf("Successfully created GPU instance ID %2u on GPU %2u using profile %s (ID %2u)\n",
               cursor->info.id, cursor->gpu.index, cursor->profile.name, cursor->profile.id);
        if (options[WITH_COMPUTE].value)
            result = create_compute(cursor, &(struct request){.is_valid = true});
    }
    return result;
}

static nvmlReturn_t destroy_instance(struct cursor *cursor) {
    nvmlReturn_t result = CALL(nvmlGpuInstanceDestroy, cursor->instance);
    if (result)
        printf("Unable to destroy GPU instance ID %2u from GPU %2u: %s\n", cursor->info.id,
               cursor->gpu.index, ERROR_TEXT(result));
    else
        printf("Successfully destroyed GPU instance ID %2u from GPU %2u\n", cursor->info.id,
               cursor->gpu.index);
    return result;
}

static nvmlReturn_t destroy_compute(struct cursor *cursor) {
    nvmlReturn_t result = CALL(nvmlComputeInstanceDestroy, cursor->compute);
    if (result)
        printf("Unable to destroy compute instance ID %2u from GPU %2u GPU instance ID %2u: %s\n",
               cursor->compute_info.id, cursor->gpu.index, cursor->info.id, ERROR_TEXT(result));
    else
        printf("Successfully destroyed compute instance ID %2u from GPU %2u GPU instance ID %2u\n",
               cursor->compute_info.id, cursor->gpu.index, cursor->info.id);
    return result;
}

static const struct action ACTIONS[] = {
    [LGIP] = {OF_PROFILES, list_profile, "display GPU instance profiles",
              "| GPU instance profiles:                                                      |\n"
              "| GPU   Name             ID    Instances   Memory     P2P    SM    DEC   ENC  |\n"
              "|                              Free/Total   GiB              CE    JPEG  OFA  |\n"
              "|=============================================================================|",
              "+-----------------------------------------------------------------------------+"},
    [LGIPP] = {OF_PROFILES, list_placements, "display GPU instance possible placements"},
    [LGI] = {OF_INSTANCES, list_instance, "display GPU instances",
             "| GPU instances:                                        |\n"
             "| GPU   Name             Profile  Instance   Placement  |\n"
             "|                          ID       ID       Start:Size |\n"
             "|=======================================================|",
             "+-------------------------------------------------------+"},
    [CGI] = {OF_GPUS, create_instances, "create GPU instances"},
    [DGI] = {OF_INSTANCES, destroy_instance, "destroy GPU instances"},
    [LCIP] =
        {OF_COMPUTE_PROFILES, list_compute_profile, "display compute instance profiles",
         "| Compute instance profiles:                                                           |\n"
         "| GPU     GPU       Name             Profile  Instances   Exclusive       Shared       |\n"
         "|       Instance                       ID     Free/Total     SM       DEC   ENC   OFA  |\n"
         "|         ID                                                          CE    JPEG       |\n"
         "|======================================================================================|",
         "+--------------------------------------------------------------------------------------+"},
    [LCIPP] = {OF_COMPUTE_PROFILES, list_compute_placements,
               "display compute instance possible placements"},
    [LCI] = {OF_COMPUTES, list_compute, "display compute instances",
             "| Compute instances:                                                 |\n"
             "| GPU     GPU       Name             Profile   Instance   Placement  |\n"
             "|       Instance                       ID        ID       Start:Size |\n"
             "|         ID                                                         |\n"
             "|====================================================================|",
             "+--------------------------------------------------------------------+"},
    [CCI] = {OF_INSTANCES, create_computes, "create compute instances"},
    [DCI] = {OF_COMPUTES, destroy_compute, "destroy compute instances"},
};

static bool is_change(unsigned option) {
    return option == CGI || option == DGI || option == CCI || option == DCI;
}

/* Return the action, or 0. A change comes before a list, so that it is never passed over. */
static unsigned chosen_action(void) {
    unsigned chosen = 0;
    for (unsigned n = DCI; n >= LGIP; n--)
        if (options[n].value && (is_change(n) || !is_change(chosen))) chosen = n;
    return chosen;
}

static void check_requests(const struct option *option) {
    struct request request;
    bool is_valid = option->takes != VALUE || skip_commas(option->value);
    const char *rest = skip_commas(option->value);
    while (next_request(&rest, &request))
        if (!request.is_valid || !*request.name) is_valid = false;
    if (!is_valid)
        fail(EXIT_USAGE, "Option \"%s\" is invalid for \"%s\".", option->value, option->as_given);
}

/* Refuse options that do not go with a change. NVIDIA's would go ahead without them. */
static void check_change(unsigned chosen) {
    const struct option *change = &options[chosen];
    refuse_two_values(options);
    for (unsigned n = LGIP; n <= DCI; n++) refuse_together(change, &options[n]);
    refuse_together(change, &options[chosen == CGI ? GI : WITH_COMPUTE]);
    if (chosen != DCI) refuse_together(change, &options[CI]);
    check_requests(change);
}

static nvmlReturn_t visit_nothing(__attribute__((unused)) struct cursor *cursor) {
    return NVML_SUCCESS;
}

static void check_all_seen(const char *ids, unsigned long long seen, const char *kind) {
    unsigned id;
    for (const char *rest = skip_commas(ids); seen && rest; rest = after_comma(rest))
        if (!to_number(before_comma(rest).text, &id) || id >= 64 || !(seen >> id & 1))
            fail(NVML_ERROR_NOT_FOUND, "No %s instance has the ID %s.", kind,
                 before_comma(rest).text);
}

/* Refuse a change if only some of the ids of -gi or -ci name an instance. */
static void check_instances_exist(struct gpus gpus) {
    static const struct action survey = {OF_COMPUTES, visit_nothing};
    action = &survey;
    FOR_EACH_GPU(gpu, gpus)
        if (has_mig_on(gpu->handle)) walk(&(struct cursor){.gpu = *gpu}, OF_GPUS);
    check_all_seen(options[GI].value, instances_seen, "GPU");
    check_all_seen(options[CI].value, computes_seen, "compute");
    visits = 0;
}

void run_mig(char **words) {
    const char *about = "List, make and destroy MIG instances.";
    read_command(words, options, "mig", about);
    unsigned chosen = chosen_action();
    if (!chosen && (options[GI].value || options[CI].value || options[WITH_COMPUTE].value))
        fail(EXIT_USAGE, "Nothing to do. Please run 'nvidia-smi mig -h' for help.");
    if (!chosen) show_help(options, "mig", about);
    if (is_change(chosen)) check_change(chosen);
    /* As with NVIDIA's, a list is not narrowed to ids of its own kind. */
    if (chosen == LGI) options[GI].value = NULL;
    if (chosen == LCI) options[CI].value = NULL;
    start_nvml();
    const char *ids = options[ID].value;
    struct gpus gpus = is_change(chosen) ? choose_gpus_to_change(ids) : choose_gpus(ids);
    if (is_change(chosen)) check_instances_exist(gpus);
    action = &ACTIONS[chosen];
    nvmlReturn_t result = NVML_SUCCESS;
    bool any_is_on = false;
    FOR_EACH_GPU(gpu, gpus) {
        /* Profiles can be asked for with MIG off. */
        if (result || !(has_mig_on(gpu->handle) || action->depth == OF_PROFILES)) continue;
        any_is_on = true;
        result = walk(&(struct cursor){.gpu = *gpu}, OF_GPUS);
    }
    if (!result && !visits && action->depth == OF_PROFILES) result = NVML_ERROR_NOT_SUPPORTED;
    if (note_failure(result))
        printf("Failed to %s: %s\n", action->doing, ERROR_TEXT(result));
    else if (!any_is_on)
        puts("No MIG-enabled devices found.");
    else if (!visits) {
        note_failure(NVML_ERROR_NOT_FOUND);
        printf("No %s instances found: %s\n", instances_seen ? "compute" : "GPU",
               ERROR_TEXT(NVML_ERROR_NOT_FOUND));
    }
    free(gpus.items);
}
