/* The calls that the model has no answer to. Each checks its arguments, and then gives what a
 * bare-metal datacentre GPU does. unanswered.def lists them, and docs/functions.md comes from it.
 */
#include "../core/answer.h"

/* Check the arguments, and return `code` if they are good. `shape` has one letter for each: d a
 * GPU, i a GPU instance, p a pointer that must be given, o one that may be null, z a count that is
 * set to 0, Z the same with a second after it, and - anything else.
 */
static nvmlReturn_t check_arguments(struct view *view, const char *shape, void *const arguments[],
                                    nvmlReturn_t code) {
    for (unsigned n = 0; shape[n]; n++) {
        if (strchr("pzZ", shape[n]) && !arguments[n]) return NVML_ERROR_INVALID_ARGUMENT;
        if (!strchr("di", shape[n])) continue;
        nvmlDevice_t device =
            shape[n] == 'i' ? parent_gpu(GPU_INSTANCE, arguments[n]) : arguments[n];
        if (!is_device(device)) return NVML_ERROR_INVALID_ARGUMENT;
        nvmlReturn_t result = decaf_select_gpu(view, device);
        if (result) return result;
    }
    for (unsigned n = 0; shape[n]; n++)
        if (strchr("zZ", shape[n]))
            memset(arguments[n], 0, sizeof(unsigned) * (shape[n] == 'Z' ? 2 : 1));
    return code;
}

static nvmlReturn_t answer_call(const char *shape, void *const arguments[], nvmlReturn_t code) {
    ANSWER_NODE(true, check_arguments(view, shape, arguments, code));
}

/* Every argument is an integer or a pointer, and so comes in a register of its own. */
#define REASON(name, code, text) enum { name = NVML_##code };
#define CALL(name, shape, reason)                                                                  \
    nvmlReturn_t unanswered_##name(void *a, void *b, void *c, void *d, void *e) __asm__(#name);    \
    nvmlReturn_t unanswered_##name(void *a, void *b, void *c, void *d, void *e) {                  \
        return answer_call(shape, (void *const[]){a, b, c, d, e}, reason);                         \
    }
#include "unanswered.def"
