/* This process's mapping of the state file. */
#pragma once
#include "state.h"

#pragma GCC visibility push(hidden)
extern const struct decaf_header *decaf_mapping; /* Null unless initialised. */
extern char decaf_installed_version[80]; /* Empty unless Init was refused for the version. */
nvmlReturn_t decaf_attach(void);
nvmlReturn_t decaf_remap(void);
void decaf_hold_gpus(void);
nvmlReturn_t decaf_validate(const struct view *view);
uint32_t decaf_adler32(const unsigned char *data, size_t size);
#pragma GCC visibility pop
