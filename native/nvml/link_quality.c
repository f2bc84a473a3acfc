/* What an NVLink 5 port tells of its signal: its bit error rate, and its history of FEC corrections. */
#include "readings.h"

#define BER(mantissa, exponent) ((mantissa) << 8 | (exponent))
#define NO_ERRORS BER(15, 255)
#define CODEWORD_BITS 5440 /* RS(544, 514), in symbols of 10 bits. */
#define LAST_BIN 15

static double bits_a_second(const struct view *view) {
    return clamp(view->node->nvlink_speed, 1, UINT32_MAX) * 8e6;
}

int64_t decaf_link_ber(const struct view *view, link_t *link) {
    double ratio = (link->errors.rate + link->injected_errors.rate) / bits_a_second(view);
    unsigned exponent = 0;
    for (; ratio > 0 && ratio < 1 && exponent < 255; exponent++) ratio *= 10;
    return ratio >= 1 && exponent < 255 ? BER(ratio < 9 ? (unsigned)ratio : 9, exponent) : NO_ERRORS;
}

/* Bin N counts the codewords in which N symbols were corrected. An error is a codeword that was past
 * correcting, and each bin below that has twice as many as the next. */
int64_t decaf_link_fec_bin(const struct view *view, link_t *link, unsigned bin) {
    if (bin) return scale(decaf_link_errors(link), 2LL << (LAST_BIN - bin));
    decaf_accrual clean = {0, bits_a_second(view) / CODEWORD_BITS, view->node->origin};
    return link->active ? accrued(&clean) : 0;
}
