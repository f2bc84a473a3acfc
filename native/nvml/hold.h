/* This process as one that holds the driver, and what it asks of the agent. */
#pragma once
#include "view.h"

#define NO_AGENT (-1)

#pragma GCC visibility push(hidden)
extern char decaf_installed_version[80];
extern bool decaf_is_detached;
void decaf_hold(const struct view *view);
void decaf_hold_gpus(void);
void decaf_let_go(void);
bool decaf_is_held_by_others(unsigned index);
int decaf_ask(const char *request, unsigned number);
void decaf_report_failed_reset(const char *gpu_id, const char *cause);
void decaf_sign(const struct view *view);
#pragma GCC visibility pop
