/* nvidia-smi c2c */
#include "fields.h"

enum { HELP, ID, LINK, STATUS };

static struct option options[] = {
    [HELP] = {"-h --help", FLAG, "Show this help"},
    [ID] = {"-i --id", VALUE, "Only these GPUs"},
    [LINK] = {"-l --link", NUMBER, "Only this link"},
    [STATUS] = {"-s --status", FLAG, "Each link's speed, or that it is inactive"},
    {"-e --errorCounters -gLowPwrInfo --getLowPowerInfo", UNSUPPORTED},
    {NULL},
};

static void print_link(nvmlDevice_t gpu, unsigned link) {
    long long is_active, speed;
    nvmlReturn_t result =
        FIRST_ERROR(field_value(gpu, NVML_FI_DEV_C2C_LINK_GET_STATUS, link, &is_active),
                    field_value(gpu, NVML_FI_DEV_C2C_LINK_GET_MAX_BW, link, &speed));
    if (note_failure(result))
        printf("\t C2C Link %u: %s\n", link, ERROR_TEXT(result));
    else if (is_active)
        printf("\t C2C Link %u: %g GB/s\n", link, speed / 1e3);
    else
        printf("\t C2C Link %u: <inactive>\n", link);
}

void run_c2c(char **words) {
    read_command(words, options, "c2c", "Show the links between each GPU and its CPU.");
    start_nvml();
    struct gpus gpus = choose_gpus(options[ID].value);
    bool any_has_c2c = false;
    FOR_EACH_GPU(gpu, gpus) {
        long long count;
        if (field_value(gpu->handle, NVML_FI_DEV_C2C_LINK_COUNT, 0, &count) || !count) continue;
        print_gpu_line(*gpu);
        any_has_c2c = true;
        for (unsigned link = 0; options[STATUS].value && link < count; link++)
            if (is_listed(options[LINK].value, link)) print_link(gpu->handle, link);
    }
    if (!any_has_c2c) {
        puts("No Devices support C2C.");
        note_failure(NVML_ERROR_NOT_SUPPORTED);
    }
    free(gpus.items);
}
