/* One shared copy of what view.h inlines, for the calls that need not be the fastest. */
#include "view.h"

nvmlReturn_t decaf_open_node(struct view *view, bool valid) { return open_node(view, valid); }

nvmlReturn_t decaf_open_gpu(struct view *view, nvmlDevice_t device, enum access access, bool valid) {
    return open_gpu(view, device, access == WHOLE ? WHOLE : FACT, valid);
}

nvmlReturn_t decaf_select_gpu(struct view *view, nvmlDevice_t device) {
    return select_gpu(view, device, FACT);
}
