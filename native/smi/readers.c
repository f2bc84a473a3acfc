/* One reader for each shape of NVML getter. */
#include <time.h>

#include "fields.h"

#define READER(name)                                                                               \
    nvmlReturn_t name(__attribute__((unused)) const struct field *field,                           \
                      __attribute__((unused)) const struct subject *of,                            \
                      __attribute__((unused)) struct value *value)
#define GETTER(type) ((type *)function_named(field->function))
/* Make the call, and only then take the number. */
#define GIVE(call, result) ((call) ?: (value->number = (result), NVML_SUCCESS))
#define SAY(...) snprintf(value->text, TEXT_SIZE, __VA_ARGS__)
#define TURING 6
#define BLACKWELL 10
#define NO_PLACE 255
#define MOST_SAMPLES 256

typedef nvmlReturn_t struct_getter(nvmlDevice_t, void *);
typedef nvmlReturn_t triple_getter(nvmlDevice_t, unsigned *, unsigned *, unsigned *);

static int spell_instant(unsigned long long microseconds, struct value *value) {
    time_t seconds = microseconds / 1000000;
    struct tm local;
    char date[64] = "";
    if (localtime_r(&seconds, &local)) strftime(date, sizeof date, "%Y/%m/%d %H:%M:%S", &local);
    return SAY("%s.%03llu", date, microseconds / 1000 % 1000);
}

READER(read_timestamp) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    spell_instant(now.tv_sec * 1000000ULL + now.tv_nsec / 1000, value);
    return NVML_SUCCESS;
}

READER(read_driver_version) { return CALL(nvmlSystemGetDriverVersion, value->text, TEXT_SIZE); }

READER(read_cuda_version) {
    int version;
    return GIVE(CALL(nvmlSystemGetCudaDriverVersion, &version),
                SAY("%d.%d", version / 1000, version % 1000 / 10));
}

READER(read_count) {
    unsigned count;
    return GIVE(CALL(nvmlDeviceGetCount_v2, &count), count);
}

/* For what NVML has no public call for, and no data centre GPU has. */
READER(read_nothing) { return NVML_ERROR_NOT_SUPPORTED; }

READER(read_text) { return GETTER(text_getter)(of->device, value->text, TEXT_SIZE); }

READER(read_inforom) {
    return CALL(nvmlDeviceGetInforomVersion, of->device, field->a, value->text, TEXT_SIZE);
}

READER(read_validation) {
    nvmlReturn_t result = CALL(nvmlDeviceValidateInforom, of->device);
    value->number = !result;
    return result == NVML_ERROR_CORRUPTED_INFOROM ? NVML_SUCCESS : result;
}

READER(read_capability) {
    int major, minor;
    return GIVE(CALL(nvmlDeviceGetCudaComputeCapability, of->device, &major, &minor),
                SAY("%d.%d", major, minor));
}

/* When it was, or with a style how long it took. */
READER(read_flush) {
    unsigned long long seconds;
    unsigned long duration;
    return GIVE(CALL(nvmlDeviceGetLastBBXFlushTime, of->device, &seconds, &duration),
                (spell_instant(seconds, value), duration));
}

/* From the private call `a`. */
READER(read_private) {
    void *getter;
    unsigned number;
    return GIVE(private_call(field->a, &getter) ?: ((number_getter *)getter)(of->device, &number),
                number);
}

READER(read_part_number) {
    void *getter;
    return private_call(PRIVATE_PART_NUMBER, &getter)
               ?: ((text_getter *)getter)(of->device, value->text, TEXT_SIZE);
}

READER(read_number) {
    unsigned number;
    return GIVE(GETTER(number_getter)(of->device, &number), number);
}

READER(read_pair) {
    unsigned pair[2];
    return GIVE(GETTER(pair_getter)(of->device, &pair[0], &pair[1]), pair[field->a]);
}

READER(read_triple) {
    unsigned three[3];
    return GIVE(GETTER(triple_getter)(of->device, &three[0], &three[1], &three[2]),
                three[field->a]);
}

READER(read_choice) {
    unsigned number;
    return GIVE(GETTER(choice_getter)(of->device, field->a, &number), number);
}

READER(read_encryption) {
    nvmlDramEncryptionInfo_v1_t modes[2] = {{VERSION_OF(*modes, 1), 0}, {VERSION_OF(*modes, 1), 0}};
    nvmlReturn_t (*getter)(nvmlDevice_t, void *, void *) = function_named(field->function);
    return GIVE(getter(of->device, &modes[0], &modes[1]), modes[field->a].encryptionState);
}

READER(read_mask) {
    unsigned long long mask;
    return GIVE(GETTER(mask_getter)(of->device, &mask), mask);
}

READER(read_by_id) { return field_value(of->device, field->a, field->b, &value->number); }

union record {
    unsigned version;
    unsigned char bytes[TEXT_SIZE];
    long long aligned;
};

static nvmlReturn_t fill(const struct field *field, const struct subject *of,
                         union record *record) {
    memset(record, 0, sizeof *record);
    record->version = field->c;
    return GETTER(struct_getter)(of->device, record);
}

static long long member_of(const struct field *field, const union record *record) {
    const void *place = record->bytes + field->a;
    if (field->b == 8) return *(const long long *)place;
    if (field->b == 1) return *(const unsigned char *)place;
    return field->b < 0 ? (long long)*(const int *)place : (long long)*(const unsigned *)place;
}

/* The member at offset `a` of a struct of version `c`. `b` is its size, and negative for an int. */
READER(read_member) {
    union record record;
    return GIVE(fill(field, of, &record), member_of(field, &record));
}

/* A slot or a tray, which a GPU outside a rack-scale chassis lacks. */
READER(read_place) {
    return read_member(field, of, value)
               ?: value->number == NO_PLACE ? NVML_ERROR_NOT_SUPPORTED
                                            : NVML_SUCCESS;
}

READER(read_member_text) {
    union record record;
    return GIVE(fill(field, of, &record), SAY("%.*s", (int)field->b, record.bytes + field->a));
}

static nvmlReturn_t fill_fabric(const struct field *field, const struct subject *of,
                                union record *to) {
    nvmlReturn_t result = fill(field, of, to);
    return result || to->bytes[offsetof(nvmlGpuFabricInfo_v3_t, state)] ? result
                                                                        : NVML_ERROR_NOT_SUPPORTED;
}

READER(read_fabric) {
    union record record;
    return GIVE(fill_fabric(field, of, &record), member_of(field, &record));
}

READER(read_fabric_status) {
    return read_fabric(field, of, value) ?: GIVE(NVML_SUCCESS, SAY("%s", CAUSE(value->number)));
}

READER(read_cluster) {
    union record record;
    nvmlReturn_t result = fill_fabric(field, of, &record);
    char *end = value->text;
    for (unsigned n = 0; n < field->b && !result; n++)
        end += sprintf(end, n >= 4 && n <= 10 && n % 2 == 0 ? "-%02x" : "%02x",
                       record.bytes[field->a + n]);
    return result;
}

READER(read_guid) {
    union record record;
    return GIVE(fill(field, of, &record),
                (memcpy(&value->number, record.bytes + field->a, 8), value->number));
}

READER(read_ecc) {
    unsigned long long count;
    return GIVE(field->c == NVML_MEMORY_LOCATION_COUNT
                    ? CALL(nvmlDeviceGetTotalEccErrors, of->device, field->a, field->b, &count)
                    : CALL(nvmlDeviceGetMemoryErrorCounter, of->device, field->a, field->b,
                           field->c, &count),
                count);
}

READER(read_retired) {
    struct subject *pages;
    unsigned count;
    nvmlReturn_t result = list_retired(field, of, &pages, &count);
    free(pages);
    return GIVE(result, count);
}

READER(read_atomics) {
    static const char *const names[] = {"FETCHADD_32", "FETCHADD_64", "SWAP_32", "SWAP_64",
                                        "CAS_32",      "CAS_64",      "CAS_128"};
    nvmlReturn_t result = read_by_id(field, of, value);
    *value->text = 0;
    for (size_t n = 0; !result && n < COUNT(names); n++)
        if (value->number >> n & 1) strcat(strcat(value->text, names[n]), " ");
    return result || *value->text ? result : NVML_ERROR_NOT_SUPPORTED;
}

/* The numbers of the profiles in the mask at offset `a`. */
READER(read_power_profiles) {
    union record record;
    nvmlReturn_t result = fill(field, of, &record);
    int length = 0;
    for (unsigned n = 0; !result && n < 64; n++)
        if (record.bytes[field->a + n / 8] >> n % 8 & 1)
            length += sprintf(value->text + length, length ? ", %u" : "%u", n);
    return result || length ? result : NVML_ERROR_NOT_SUPPORTED;
}

READER(read_vgpu_driver) {
    unsigned number;
    nvmlReturn_t (*getter)(unsigned, unsigned *) = function_named(field->function);
    return GIVE(getter(field->a, &number), number);
}

/* Of the samples of type `a`, by `b`: their span in microseconds, count, highest, lowest or mean.
 */
READER(read_samples) {
    nvmlSample_t samples[MOST_SAMPLES];
    unsigned type, count = MOST_SAMPLES;
    nvmlReturn_t result =
        CALL(nvmlDeviceGetSamples, of->device, field->a, 0, &type, &count, samples);
    if (result || !count) return result ?: NVML_ERROR_NOT_FOUND;
    long long found[] = {samples[count - 1].timeStamp - samples[0].timeStamp, count, 0, ~0u, 0};
    for (unsigned n = 0; n < count; n++) {
        long long number = samples[n].sampleValue.uiVal;
        if (number > found[2]) found[2] = number;
        if (number < found[3]) found[3] = number;
        found[4] += number;
    }
    found[4] /= count;
    return GIVE(result, found[field->b]);
}

READER(read_part) {
    value->number = of->parts[field->a];
    return value->number < 0 ? of->why_unknown ?: NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

READER(read_retired_at) {
    time_t seconds = of->parts[RETIRED_AT];
    struct tm local;
    if (!localtime_r(&seconds, &local)) return NVML_ERROR_NOT_SUPPORTED;
    strftime(value->text, TEXT_SIZE, DATE_FORMAT, &local);
    return NVML_SUCCESS;
}

/* A vGPU guest's product, or with a style whether it is licensed. */
READER(read_licence) {
    nvmlGridLicensableFeatures_t all;
    const nvmlGridLicensableFeature_t *first = all.gridLicensableFeatures;
    nvmlReturn_t result = CALL(nvmlDeviceGetGridLicensableFeatures_v4, of->device, &all);
    if (result || !all.licensableFeaturesCount) return result ?: NVML_ERROR_NOT_SUPPORTED;
    return GIVE(result, (SAY("%s", first->productName), first->featureState));
}

bool is_licensable(nvmlDevice_t gpu) {
    return !read_licence(NULL, &(struct subject){.device = gpu}, &(struct value){0});
}

READER(read_name) { return GIVE(NVML_SUCCESS, SAY("%s", of->name)); }

static unsigned architecture_of(nvmlDevice_t gpu) {
    unsigned architecture = ~0u;
    CALL(nvmlDeviceGetArchitecture, gpu, &architecture);
    return architecture;
}

bool is_before_turing(nvmlDevice_t gpu) { return architecture_of(gpu) < TURING; }
bool is_from_turing(nvmlDevice_t gpu) { return architecture_of(gpu) >= TURING; }
bool is_turing(nvmlDevice_t gpu) { return architecture_of(gpu) == TURING; }
bool is_from_ampere(nvmlDevice_t gpu) { return architecture_of(gpu) > TURING; }

/* From Ada on, limits are margins below the highest operating temperature. */
bool has_margins(nvmlDevice_t gpu) {
    long long margin;
    nvmlReturn_t result = field_value(gpu, NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT, 0, &margin);
    return !result || (result != NVML_ERROR_NOT_SUPPORTED && architecture_of(gpu) > TURING + 1);
}

bool has_thresholds(nvmlDevice_t gpu) { return !has_margins(gpu); }

bool has_a_platform(nvmlDevice_t gpu) { return architecture_of(gpu) >= BLACKWELL; }
bool is_from_595(__attribute__((unused)) nvmlDevice_t gpu) { return driver_branch() >= 595; }
