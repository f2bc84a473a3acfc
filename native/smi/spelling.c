/* Look fields up by name, and turn their numbers into text. */
#include <stdio.h>
#include <string.h>

#include "fields.h"

bool has_name(const char *names, const char *name) {
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' '))
        if (length == strlen(name) && !strncmp(names, name, length)) return true;
    return false;
}

const struct field *field_named(const char *name) {
    for (const struct field *field = GPU_FIELDS; field->names; field++)
        if (has_name(field->names, name)) return field;
    return NULL;
}

static void spell_word(const char *words, struct value *value) {
    for (long long n = 0; words && n < value->number; n++)
        words = strchr(words, '|') ? strchr(words, '|') + 1 : NULL;
    if (!words) words = "Unknown";
    snprintf(value->text, TEXT_SIZE, "%.*s", (int)strcspn(words, "|"), words);
}

/* Leaves the value, with no unit, in `value->text`. */
nvmlReturn_t read_field(const struct field *field, nvmlDevice_t gpu, struct value *value) {
    const struct style *style = field->style;
    nvmlReturn_t result = field->read(field, gpu, value);
    if (result == NVML_ERROR_GPU_IS_LOST) note_failure(result);
    if (result || !style) return result;
    if (style->words)
        spell_word(style->words, value);
    else if (style->divisor)
        snprintf(value->text, TEXT_SIZE, style->format, value->number / style->divisor);
    else
        snprintf(value->text, TEXT_SIZE, style->format, value->number);
    return result;
}
