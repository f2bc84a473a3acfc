/* Look fields up by name, and turn their numbers into text. */
#include "fields.h"

/* Return the field with a CSV name, or null. Look at `first` and the rows after it that are no
 * higher, but for those of lists. */
const struct field *field_in(const struct field *first, const char *name) {
    unsigned list_depth = 0;
    for (const struct field *field = first; field->depth >= first->depth; field++) {
        if (list_depth && field->depth > list_depth) continue;
        list_depth = field->list && first == GPU_FIELDS ? field->depth : 0;
        if (field->names && !field->list && has_name(field->names, name)) return field;
    }
    return NULL;
}

/* Set a value's text to the word at its number. */
static void choose_word(const char *words, struct value *value) {
    for (long long n = 0; words && n < value->number; n++) words = after_bar(words);
    if (!words || value->number < 0) words = "Unknown";
    snprintf(value->text, TEXT_SIZE, "%.*s", (int)strcspn(words, "|"), words);
}

/* Read a field, and leave it in `value->text` with no unit. */
nvmlReturn_t read_field(const struct field *field, const struct subject *subject,
                        struct value *value) {
    const struct style *style = field->style;
    nvmlReturn_t result = field->read(field, subject, value);
    if (result == NVML_ERROR_GPU_IS_LOST) return note_failure(result);
    if (field->deprecated && driver_branch() >= field->deprecated)
        return NVML_ERROR_DEPRECATED_HERE;
    if (result || !style) return result;
    if (field->width) value->number = value->number >> field->shift & ((1 << field->width) - 1);
    if (style->is_bytes) value->number = ceil_mib(value->number);
    if (style->words)
        choose_word(style->words, value);
    else if (style->divisor)
        snprintf(value->text, TEXT_SIZE, style->format, value->number / style->divisor);
    else
        snprintf(value->text, TEXT_SIZE, style->format, value->number);
    return result;
}

/* Return what is shown in place of a value that could not be read. */
const char *why_absent(nvmlReturn_t result) {
    if (result == NVML_ERROR_DEPRECATED_HERE) return "Requested functionality has been deprecated";
    return result == NVML_ERROR_NOT_SUPPORTED ? "N/A" : ERROR_TEXT(result);
}

/* Return a field as a table shows it, in whole units. */
struct text cell(const char *name, nvmlDevice_t device, const char *suffix) {
    const struct field *field = field_in(GPU_FIELDS, name);
    struct value value;
    struct text cell;
    nvmlReturn_t result = read_field(field, &(struct subject){.device = device}, &value);
    if (result)
        strcpy(cell.text, result == NVML_ERROR_NOT_SUPPORTED ? "N/A" : "ERR!");
    else if (field->style && field->style->divisor)
        snprintf(cell.text, sizeof cell.text, "%lld%s",
                 (long long)(value.number / field->style->divisor), suffix);
    else
        snprintf(cell.text, sizeof cell.text, "%s%s", value.text, suffix);
    return cell;
}

/* Return a field's number, or `otherwise` if it cannot be read. */
long long number_of(const char *name, nvmlDevice_t device, long long otherwise) {
    struct value value;
    const struct subject subject = {.device = device};
    return read_field(field_in(GPU_FIELDS, name), &subject, &value) ? otherwise : value.number;
}
