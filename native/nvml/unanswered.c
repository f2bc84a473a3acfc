/* The calls that the model has no answer to. Each checks its arguments, and then gives what a
 * bare-metal datacentre GPU does. unanswered.def lists them, and docs/functions.md comes from it.
 */
#include "answer.h"

/* One letter an argument: d a GPU, i a GPU instance, p a pointer that must be given, o one that
 * may be null, z a count that is set to 0, Z the same with a second after it, and - anything else.
 */
static nvmlReturn_t reply(struct view *view, const char *shape, void *const given[],
                          nvmlReturn_t code) {
    for (unsigned n = 0; shape[n]; n++) {
        nvmlDevice_t device = shape[n] == 'i' ? owner_of(GPU_INSTANCE, given[n]) : given[n];
        nvmlReturn_t result = NVML_SUCCESS;
        if (strchr("pzZ", shape[n]) && !given[n]) return NVML_ERROR_INVALID_ARGUMENT;
        if (strchr("di", shape[n]))
            result =
                is_device(device) ? decaf_select_gpu(view, device) : NVML_ERROR_INVALID_ARGUMENT;
        if (result) return result;
    }
    for (unsigned n = 0; shape[n]; n++)
        if (strchr("zZ", shape[n]))
            memset(given[n], 0, sizeof(unsigned) * (shape[n] == 'Z' ? 2 : 1));
    return code;
}

static nvmlReturn_t checked(const char *shape, void *const given[], nvmlReturn_t code) {
    ANSWER_NODE(true, reply(view, shape, given, code))
}

/* Every argument is an integer or a pointer, and so comes in a register of its own. */
#define REASON(name, code, text) enum { name = NVML_##code };
#define CALL(name, shape, reason)                                                                  \
    nvmlReturn_t unanswered_##name(void *a, void *b, void *c, void *d, void *e) __asm__(#name);    \
    nvmlReturn_t unanswered_##name(void *a, void *b, void *c, void *d, void *e) {                  \
        return checked(shape, (void *const[]){a, b, c, d, e}, reason);                             \
    }
#include "unanswered.def"
