/* What an NVLink 5 port tells of its signal: its bit error rate, and its history of FEC
 * corrections. */
#include "readings.h"

#define BER(mantissa, exponent) ((mantissa) << 8 | (exponent))
#define NO_ERRORS BER(15, 255)
#define CODEWORD_BITS 5440 /* RS(544, 514), in symbols of 10 bits. */
#define LAST_BIN 15

static double bits_a_second(const struct view *view) {
    return clamp(view->node->nvlink_speed, 1, UINT32_MAX) * 8e6;
}

/* Return a link's bit error rate in NVML's form: one digit, and a negative power of ten. */
int64_t decaf_link_ber(const struct view *view, link_t *link) {
    double ratio = (link->errors.rate + link->injected_errors.rate) / bits_a_second(view);
    unsigned exponent = 0;
    for (; ratio > 0 && ratio < 1 && exponent < 255; exponent++) ratio *= 10;
    if (!(ratio >= 1) || exponent == 255) return NO_ERRORS;
    unsigned mantissa = ratio < 9 ? (unsigned)ratio : 9;
    return BER(mantissa, exponent);
}

/* Count the codewords in which `bin` symbols were corrected. An error is a codeword that was past
 * correcting, and each bin below that has twice as many as the next. */
int64_t decaf_link_fec_bin(const struct view *view, link_t *link, unsigned bin) {
    if (bin) return saturating_multiply(decaf_link_errors(link), 2LL << (LAST_BIN - bin));
    decaf_rate_counter clean = {0, bits_a_second(view) / CODEWORD_BITS, view->node->origin};
    return link->active ? counter_value(&clean) : 0;
}
