/* What the C tests and the benchmark share. */
#pragma once
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                        \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

/* Declare `name_` as that function of an opened library. */
#define BIND(library, name) __typeof__(name) *name##_ = dlsym(library, #name)
