/* The fields of --query-gpu: how each is read, and how it is spelled. */
#pragma once
#include "smi.h"

struct value {
    long long number;
    char text[TEXT_SIZE]; /* Used in place of the number by fields with no style. */
};

struct style {
    const char *format, *unit;
    const char *words; /* One for each number from 0, between bars. */
    double divisor;    /* With one, `format` takes a double. */
};

struct field;
typedef nvmlReturn_t reader(const struct field *, nvmlDevice_t, struct value *);

struct field {
    const char *names; /* The heading, then its aliases, between spaces. */
    const struct style *style;
    reader *read;
    const char *function;
    unsigned a, b, c;
};

/* fields.c. The last has no names. */
extern const struct field GPU_FIELDS[];

/* spelling.c */
bool has_name(const char *names, const char *name);
const struct field *field_named(const char *name);
nvmlReturn_t read_field(const struct field *field, nvmlDevice_t gpu, struct value *value);

/* readers.c. Each calls `function` where a field has one, with `a`, `b` and `c` as it says. */
reader read_timestamp, read_driver_version, read_count, read_text, read_inforom, read_capability;
reader read_number, read_pair, read_choice, read_mask, read_bit, read_by_id, read_member;
reader read_memory, read_pci, read_ecc, read_sram, read_margin, read_encoder, read_fabric;
reader read_fabric_health, read_cluster, read_platform;
