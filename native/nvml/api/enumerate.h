/* What the private table needs of the list of GPUs. */
#pragma once
#include <nvml_types.h>

#pragma GCC visibility push(hidden)
nvmlReturn_t decaf_address_at(unsigned index, char *out, unsigned size);
#pragma GCC visibility pop
