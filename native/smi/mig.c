/* nvidia-smi mig */
#include "fields.h"

#define MOST 16 /* Of instances or placements of one profile. */
#define SHARED_ENGINES 0

enum { HELP, ID, GI, CI, WITH_COMPUTE, LGIP, LGIPP, LGI, CGI, DGI, LCIP, LCIPP, LCI, CCI, DCI };

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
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
struct place {
    struct gpu gpu;
    nvmlGpuInstanceProfileInfo_v2_t profile;
    nvmlGpuInstance_t instance;
    nvmlGpuInstanceInfo_t info;
    nvmlComputeInstanceProfileInfo_v2_t compute_profile;
    nvmlComputeInstance_t compute;
    nvmlComputeInstanceInfo_t compute_info;
};

enum depth { OF_GPUS, OF_PROFILES, OF_INSTANCES, OF_COMPUTE_PROFILES, OF_COMPUTES };
typedef nvmlReturn_t visitor(struct place *);

static const struct action *action;
static unsigned visits;
static unsigned long long instances_seen, computes_seen; /* A bit for each id that a walk has met. */

struct action {
    enum depth depth;
    visitor *visit;
    const char *doing, *heading, *rule;
};

/* From the smallest to the largest, which is not the order of NVML's numbers. */
static const unsigned PROFILE_ORDER[] = {0, 7, 9, 1, 8, 2, 3, 4, 5, 6, 10, 11, 12, 13, 14, 15, 16};
static const unsigned COMPUTE_ORDER[] = {0, 7, 1, 2, 3, 6, 4, 5};

static bool find_profile(struct place *at, size_t place) {
    at->profile.version = VERSION_OF(at->profile, 2);
    return !CALL(nvmlDeviceGetGpuInstanceProfileInfoV, at->gpu.handle, PROFILE_ORDER[place],
                 &at->profile);
}

static bool find_compute_profile(struct place *at, size_t place) {
    at->compute_profile.version = VERSION_OF(at->compute_profile, 2);
    return !CALL(nvmlGpuInstanceGetComputeInstanceProfileInfoV, at->instance, COMPUTE_ORDER[place],
                 SHARED_ENGINES, &at->compute_profile);
}

static nvmlReturn_t walk(struct place *at, enum depth depth) {
    nvmlReturn_t result = NVML_SUCCESS;
    unsigned count = MOST;
    if (depth == action->depth) {
        if (!visits++ && action->heading) printf("%s\n%s\n", action->rule, action->heading);
        result = action->visit(at);
        if (!result && action->heading) puts(action->rule);
    } else if (depth == OF_GPUS) {
        for (size_t n = 0; !result && n < COUNT(PROFILE_ORDER); n++)
            if (find_profile(at, n)) result = walk(at, depth + 1);
    } else if (depth == OF_PROFILES) {
        nvmlGpuInstance_t found[MOST];
        result = CALL(nvmlDeviceGetGpuInstances, at->gpu.handle, at->profile.id, found, &count);
        for (unsigned n = 0; !result && n < count; n++) {
            result = CALL(nvmlGpuInstanceGetInfo, at->instance = found[n], &at->info);
            if (result || !is_listed(options[GI].value, at->info.id)) continue;
            instances_seen |= 1ULL << at->info.id % 64;
            result = walk(at, depth + 1);
        }
    } else if (depth == OF_INSTANCES) {
        for (size_t n = 0; !result && n < COUNT(COMPUTE_ORDER); n++)
            if (find_compute_profile(at, n)) result = walk(at, depth + 1);
    } else {
        nvmlComputeInstance_t found[MOST];
        result = CALL(nvmlGpuInstanceGetComputeInstances, at->instance, at->compute_profile.id,
                      found, &count);
        for (unsigned n = 0; !result && n < count; n++) {
            result = CALL(nvmlComputeInstanceGetInfo_v2, at->compute = found[n], &at->compute_info);
            if (result || !is_listed(options[CI].value, at->compute_info.id)) continue;
            computes_seen |= 1ULL << at->compute_info.id % 64;
            result = walk(at, depth + 1);
        }
    }
    return result;
}

static nvmlReturn_t list_profile(struct place *at) {
    const nvmlGpuInstanceProfileInfo_v2_t *of = &at->profile;
    unsigned room;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetGpuInstanceRemainingCapacity, at->gpu.handle, of->id, &room);
    if (result) return result;
    printf("| %3u  %-17s %2u    %2u/%-2u       %-10.2f %-6s %-6u %-5u %-3u |\n", at->gpu.index,
           of->name, of->id, room, of->instanceCount, of->memorySizeMB / 1024.0,
           of->isP2pSupported ? "Yes" : "No", of->multiprocessorCount, of->decoderCount,
           of->encoderCount);
    printf("| %61u     %-5u %-3u |\n", of->copyEngineCount, of->jpegCount, of->ofaCount);
    return result;
}

static void print_placements(unsigned id, const nvmlGpuInstancePlacement_t *places,
                             unsigned count) {
    printf("Profile ID %2u Placement%c: {", id, count > 1 ? 's' : ' ');
    for (unsigned n = 0; n < count; n++) printf(n ? ",%u" : "%u", places[n].start);
    printf("}:%u\n", count ? places->size : 0);
}

static nvmlReturn_t list_placements(struct place *at) {
    nvmlGpuInstancePlacement_t places[MOST];
    unsigned count = MOST, id = at->profile.id;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetGpuInstancePossiblePlacements_v2, at->gpu.handle, id, places, &count);
    if (!result) printf("GPU %2u ", at->gpu.index), print_placements(id, places, count);
    return result;
}

static nvmlReturn_t list_instance(struct place *at) {
    printf("| %3u  %-17s   %2u       %2u         %2u:%-2u    |\n", at->gpu.index, at->profile.name,
           at->profile.id, at->info.id, at->info.placement.start, at->info.placement.size);
    return NVML_SUCCESS;
}

static nvmlReturn_t list_compute_profile(struct place *at) {
    const nvmlComputeInstanceProfileInfo_v2_t *of = &at->compute_profile;
    unsigned room;
    nvmlReturn_t result =
        CALL(nvmlGpuInstanceGetComputeInstanceRemainingCapacity, at->instance, of->id, &room);
    if (result) return result;
    printf("| %3u     %2u       %-19s %2u%c    %2u/%-2u         %3u       %2u    %2u    %2u   |\n",
           at->gpu.index, at->info.id, of->name, of->id,
           of->sliceCount == at->profile.sliceCount ? '*' : ' ', room, of->instanceCount,
           of->multiprocessorCount, of->sharedDecoderCount, of->sharedEncoderCount,
           of->sharedOfaCount);
    printf("| %70u    %2u         |\n", of->sharedCopyEngineCount, of->sharedJpegCount);
    return result;
}

static nvmlReturn_t list_compute_placements(struct place *at) {
    nvmlComputeInstancePlacement_t places[MOST];
    unsigned count = MOST, id = at->compute_profile.id;
    nvmlReturn_t result =
        CALL(nvmlGpuInstanceGetComputeInstancePossiblePlacements, at->instance, id, places, &count);
    if (result) return result;
    printf("GPU %2u GI %2u ", at->gpu.index, at->info.id);
    print_placements(id, (const nvmlGpuInstancePlacement_t *)places, count);
    return result;
}

static nvmlReturn_t list_compute(struct place *at) {
    printf("| %3u     %2u       %-19s %2u        %2u         %2u:%-2u    |\n", at->gpu.index,
           at->info.id, at->compute_profile.name, at->compute_profile.id, at->compute_info.id,
           at->compute_info.placement.start, at->compute_info.placement.size);
    return NVML_SUCCESS;
}

/* One of a list such as 9,1g.10gb:0. */
struct wish {
    char name[TEXT_SIZE];
    bool is_placed, is_valid;
    unsigned start;
};

static bool next_wish(const char **rest, struct wish *wish) {
    if (!*rest) return false;
    strcpy(wish->name, before_comma(*rest).text);
    *rest = after_comma(*rest);
    char *colon = strchr(wish->name, ':');
    wish->is_placed = colon, wish->is_valid = !colon || to_number(colon + 1, &wish->start);
    if (colon) *colon = 0;
    return true;
}

static bool is_wished(const struct wish *wish, unsigned id, const char *name) {
    unsigned number;
    if (to_number(wish->name, &number)) return number == id;
    return !strcmp(wish->name, name) || !strcmp(wish->name, name + strlen("MIG "));
}

/* With no name, the one that fills the GPU instance. */
static nvmlReturn_t create_compute(struct place *at, const struct wish *wish) {
    const nvmlComputeInstanceProfileInfo_v2_t *of = &at->compute_profile;
    bool is_found = false;
    for (size_t n = 0; !is_found && n < COUNT(COMPUTE_ORDER); n++)
        is_found =
            find_compute_profile(at, n) && (*wish->name ? is_wished(wish, of->id, of->name)
                                                        : of->sliceCount == at->profile.sliceCount);
    nvmlComputeInstancePlacement_t place = {wish->start, of->sliceCount};
    nvmlReturn_t result = NVML_ERROR_INVALID_ARGUMENT;
    if (is_found && wish->is_valid && wish->is_placed)
        result = CALL(nvmlGpuInstanceCreateComputeInstanceWithPlacement, at->instance, of->id,
                      &place, &at->compute);
    else if (is_found && wish->is_valid)
        result = CALL(nvmlGpuInstanceCreateComputeInstance, at->instance, of->id, &at->compute);
    if ((result = result ?: CALL(nvmlComputeInstanceGetInfo_v2, at->compute, &at->compute_info)))
        printf(
            "Unable to create a compute instance on GPU %2u GPU instance ID %2u using profile %s: %s\n",
            at->gpu.index, at->info.id, *wish->name ? wish->name : "default", CAUSE(result));
    else
        printf(
            "Successfully created compute instance ID %2u on GPU %2u GPU instance ID %2u using profile %s (ID %2u)\n",
            at->compute_info.id, at->gpu.index, at->info.id, of->name, of->id);
    return result;
}

static nvmlReturn_t create_computes(struct place *at) {
    nvmlReturn_t result = NVML_SUCCESS;
    struct wish wish = {0};
    for (const char *rest = skip_commas(options[CCI].value) ?: ""; !result && next_wish(&rest, &wish);)
        result = create_compute(at, &wish);
    return result;
}

static nvmlReturn_t create_instance(struct place *at, const struct wish *wish) {
    nvmlGpuInstancePlacement_t places[MOST];
    unsigned count = MOST;
    bool is_found = false;
    for (size_t n = 0; !is_found && n < COUNT(PROFILE_ORDER); n++)
        is_found = find_profile(at, n) && is_wished(wish, at->profile.id, at->profile.name);
    if (!is_found || !wish->is_valid) return NVML_ERROR_INVALID_ARGUMENT;
    nvmlDevice_t gpu = at->gpu.handle;
    if (!wish->is_placed)
        return CALL(nvmlDeviceCreateGpuInstance, gpu, at->profile.id, &at->instance);
    nvmlReturn_t result =
        CALL(nvmlDeviceGetGpuInstancePossiblePlacements_v2, gpu, at->profile.id, places, &count);
    places->start = wish->start;
    return result
               ?: CALL(nvmlDeviceCreateGpuInstanceWithPlacement, gpu, at->profile.id, places,
                       &at->instance);
}

static nvmlReturn_t create_instances(struct place *at) {
    nvmlReturn_t result = NVML_SUCCESS;
    struct wish wish = {0};
    for (const char *rest = skip_commas(options[CGI].value); !result && next_wish(&rest, &wish);) {
        if ((result = create_instance(at, &wish)
                          ?: CALL(nvmlGpuInstanceGetInfo, at->instance, &at->info))) {
            printf("Unable to create a GPU instance on GPU %2u using profile %s: %s\n",
                   at->gpu.index, wish.name, CAUSE(result));
            break;
        }
        printf("Successfully created GPU instance ID %2u on GPU %2u using profile %s (ID %2u)\n",
               at->info.id, at->gpu.index, at->profile.name, at->profile.id);
        if (options[WITH_COMPUTE].value)
            result = create_compute(at, &(struct wish){.is_valid = true});
    }
    return result;
}

static nvmlReturn_t destroy_instance(struct place *at) {
    nvmlReturn_t result = CALL(nvmlGpuInstanceDestroy, at->instance);
    printf("%s GPU instance ID %2u from GPU %2u%s%s\n",
           result ? "Unable to destroy" : "Successfully destroyed", at->info.id, at->gpu.index,
           result ? ": " : "", result ? CAUSE(result) : "");
    return result;
}

static nvmlReturn_t destroy_compute(struct place *at) {
    nvmlReturn_t result = CALL(nvmlComputeInstanceDestroy, at->compute);
    printf("%s compute instance ID %2u from GPU %2u GPU instance ID %2u%s%s\n",
           result ? "Unable to destroy" : "Successfully destroyed", at->compute_info.id,
           at->gpu.index, at->info.id, result ? ": " : "", result ? CAUSE(result) : "");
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

/* Returns the action, or 0. A change comes before a list, so that it is never passed over. */
static unsigned chosen_action(void) {
    unsigned chosen = 0;
    for (unsigned n = DCI; n >= LGIP; n--)
        if (options[n].value && (is_change(n) || !is_change(chosen))) chosen = n;
    return chosen;
}

static void check_wishes(const struct option *option) {
    struct wish wish;
    bool is_valid = option->takes != VALUE || skip_commas(option->value);
    for (const char *rest = skip_commas(option->value); next_wish(&rest, &wish);)
        is_valid &= wish.is_valid && *wish.name;
    if (!is_valid)
        refuse(EXIT_USAGE, "Option \"%s\" is invalid for \"%s\".", option->value, option->as_given);
}

/* NVIDIA's would go ahead without the part of the line that does not fit. */
static void check_change(unsigned chosen) {
    const struct option *change = &options[chosen];
    refuse_two_values(options);
    for (unsigned n = LGIP; n <= DCI; n++) refuse_together(change, &options[n]);
    refuse_together(change, &options[chosen == CGI ? GI : WITH_COMPUTE]);
    if (chosen != DCI) refuse_together(change, &options[CI]);
    check_wishes(change);
}

static nvmlReturn_t only_look(__attribute__((unused)) struct place *at) { return NVML_SUCCESS; }

static void check_all_seen(const char *ids, unsigned long long seen, const char *kind) {
    unsigned id;
    for (const char *rest = skip_commas(ids); seen && rest; rest = after_comma(rest))
        if (!to_number(before_comma(rest).text, &id) || id >= 64 || !(seen >> id & 1))
            refuse(NVML_ERROR_NOT_FOUND, "No %s instance has the ID %s.", kind,
                   before_comma(rest).text);
}

/* Refuses a change if only some of the ids of -gi or -ci name an instance. */
static void check_instances_exist(struct gpus gpus) {
    static const struct action look = {OF_COMPUTES, only_look};
    action = &look;
    for EACH(gpu, gpus)
        if (has_mig_on(gpu->handle)) walk(&(struct place){.gpu = *gpu}, OF_GPUS);
    check_all_seen(options[GI].value, instances_seen, "GPU");
    check_all_seen(options[CI].value, computes_seen, "compute");
    visits = 0;
}

void run_mig(char **words) {
    const char *about = "List, make and destroy MIG instances.";
    read_command(words, options, "mig", about);
    unsigned chosen = chosen_action();
    if (!chosen && (options[GI].value || options[CI].value || options[WITH_COMPUTE].value))
        refuse(EXIT_USAGE, "Nothing to do. Please run 'nvidia-smi mig -h' for help.");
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
    for EACH(gpu, gpus) {
        /* Profiles can be asked for with MIG off. */
        if (result || !(has_mig_on(gpu->handle) || action->depth == OF_PROFILES)) continue;
        any_is_on = true, result = walk(&(struct place){.gpu = *gpu}, OF_GPUS);
    }
    if (!result && !visits && action->depth == OF_PROFILES) result = NVML_ERROR_NOT_SUPPORTED;
    if (note_failure(result))
        printf("Failed to %s: %s\n", action->doing, CAUSE(result));
    else if (!any_is_on)
        puts("No MIG-enabled devices found.");
    else if (!visits)
        printf("No %s instances found: %s\n", instances_seen ? "compute" : "GPU",
               CAUSE(note_failure(NVML_ERROR_NOT_FOUND)));
    free(gpus.each);
}
