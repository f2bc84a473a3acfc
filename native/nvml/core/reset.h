/* The GPU reset. */
#pragma once
#include "state.h"

#pragma GCC visibility push(hidden)
nvmlReturn_t decaf_reset_gpu(const struct view *view);
#pragma GCC visibility pop
