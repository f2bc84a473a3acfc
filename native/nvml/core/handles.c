/* The arrays that handles point into. */
#include "handles.h"

struct nvmlDevice_st decaf_handles[DECAF_MAX_GPUS];
uint64_t decaf_mig_handles[MIG_HANDLE_KINDS][DECAF_MAX_GPUS][16][8];
