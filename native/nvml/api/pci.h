/* Fill in a PCI address, for a GPU or for the far end of a link. */
#pragma once
#include "../core/answer.h"

/* Store an address with an 8-digit domain. The state file has 4 digits. */
static inline nvmlReturn_t put_long_address(const struct view *view, decaf_span address,
                                            char out[static 32]) {
    memset(out, 0, 32);
    memcpy(out, "0000", 4);
    return put_text(view, address, out + 4, 28);
}

/* Store `pci` with its addresses. Callers of the older versions may have a struct that ends before
 * `busId`. */
static inline nvmlReturn_t put_pci(const struct view *view, decaf_span address, nvmlPciInfo_t pci,
                                   bool with_long_address, nvmlPciInfo_t *out) {
    nvmlReturn_t result =
        FIRST_ERROR(put_text(view, address, pci.busIdLegacy, sizeof pci.busIdLegacy),
                    put_long_address(view, address, pci.busId));
    if (!result) memcpy(out, &pci, with_long_address ? sizeof pci : offsetof(nvmlPciInfo_t, busId));
    return result;
}
