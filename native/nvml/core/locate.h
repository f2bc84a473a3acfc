/* Where the state file is. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)
bool decaf_locate(char *path, size_t size);
bool decaf_choose_state_path(void);
const char *decaf_state_path(void);
#pragma GCC visibility pop
