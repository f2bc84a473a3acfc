/* Reset a GPU. The model decides what that does, and compiles it into steps: see
 * decaf_model/statefile/reset_steps.py. This file follows them, and knows no rule. */
#include "reset.h"

#include "change.h"

#define NO_LINK (-1)
#define COUNTER_WORDS (sizeof(decaf_rate_counter) / sizeof(int64_t))
#define STEPS_IF_PENDING 3 /* How many steps depend on an IF_PENDING before them. */

/* Return a word of the GPU's record or of a link's, or null unless the record has `count` words
 * from there. */
static int64_t *words_at(const struct view *view, int64_t link, uint64_t word, unsigned count) {
    struct list links = links_of(view);
    if (link >= links.count) return NULL;
    size_t words = (link < 0 ? gpus_of(view).stride : links.stride) / sizeof(int64_t);
    int64_t *record =
        (int64_t *)(link < 0 ? (const volatile void *)view->gpu : list_entry(links, link));
    return word < words && word + count <= words ? record + word : NULL;
}

/* Take one step, and return how many of those after it to skip. */
static unsigned take_step(const struct view *view, struct decaf_reset_step step) {
    unsigned target_words = step.action == DECAF_RESET_RESTART ? COUNTER_WORDS : 1;
    unsigned source_words = step.action == DECAF_RESET_ADD_ERRORS ? COUNTER_WORDS : 1;
    int64_t *target = words_at(view, step.link, step.word, target_words);
    int64_t *source = words_at(view, NO_LINK, step.value, source_words);
    if (!target) return 0;
    switch (step.action) {
    case DECAF_RESET_PUT:
        *target = step.value;
        break;
    case DECAF_RESET_IF_PENDING: {
        bool is_pending = source && *source != ABSENT && *source != *target;
        return is_pending ? 0 : STEPS_IF_PENDING;
    }
    case DECAF_RESET_COPY:
        if (source) *target = *source;
        break;
    case DECAF_RESET_ADD_ERRORS:
        if (source && view->failed) {
            int64_t errors = saturating_add(counter_value((decaf_rate_counter *)source), 1);
            *target = saturating_add(*target, errors);
        }
        break;
    case DECAF_RESET_RESTART: {
        decaf_rate_counter *counter = (decaf_rate_counter *)target;
        restart_counter(counter, 0, step.value ? 0 : counter->rate);
        break;
    }
    case DECAF_RESET_EMPTY:
        clear_mig_table(view, *target);
        break;
    }
    return 0;
}

/* Reset the view's GPU in a setter's copy, or return why the model says that it cannot be. */
nvmlReturn_t decaf_reset_gpu(const struct view *view) {
    int64_t result = OPTIONAL_SLOT(reset_result);
    if (result == ABSENT) {
        decaf_print_error("an older release wrote the state; run `nvml-mock-ctl gpu-reset`");
        return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    }
    if (result) return result;
    struct list steps = list_at(view, OPTIONAL_SLOT(reset_steps), sizeof(struct decaf_reset_step));
    decaf_record_caller(view);
    edit_gpu(view, RESET)->reset_us = wall_clock_us();
    for (unsigned n = 0; n < steps.count; n++)
        n += take_step(view, *(const struct decaf_reset_step *)list_entry(steps, n));
    return NVML_SUCCESS;
}
