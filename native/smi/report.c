/* -q, as text or as XML. */
#include <ctype.h>
#include <time.h>

#include "fields.h"

#define VALUE_COLUMN 55
#define PROCESS_COLUMN 42 /* These lines have kept the column of older versions. */

struct page {
    bool is_xml;
    const char *displays; /* The words of -d, in upper case and between spaces, or null. */
    int indent, column;
};

static void put_escaped(const char *text) {
    for (size_t plain; *text; text += plain + !!text[plain]) {
        fwrite(text, 1, plain = strcspn(text, "<>&\""), stdout);
        char mark = text[plain];
        if (mark)
            fputs(mark == '<'   ? "&lt;"
                  : mark == '>' ? "&gt;"
                  : mark == '&' ? "&amp;"
                                : "&quot;",
                  stdout);
    }
}

static void put_tag(struct page page, const char *opening, const char *tag, const char *ending) {
    for (int n = 0; n < page.indent; n++) putchar('\t');
    fputs(opening, stdout), fputs(tag, stdout), fputs(ending, stdout);
}

static void put_leaf(struct page page, const char *name, const char *prefix, const char *text,
                     const char *suffix) {
    if (!name) return;
    if (page.is_xml) {
        put_tag(page, "<", name, ">");
        put_escaped(text), fputs(suffix, stdout);
        put_tag((struct page){0}, "</", name, ">\n");
    } else {
        int indent = 4 * page.indent;
        printf("%*s%-*s: %s%s%s\n", indent, "", page.column - indent, name, prefix, text, suffix);
    }
}

/* A section with no name shows its children as if they were its parent's. */
static struct page open_section(struct page page, const char *name) {
    if (name && page.is_xml) put_tag(page, "<", name, ">\n");
    if (name && !page.is_xml) printf("%*s%s\n", 4 * page.indent, "", name);
    page.indent += !!name;
    return page;
}

static void close_section(struct page page, const char *name) {
    if (name && page.is_xml) put_tag(page, "</", name, ">\n");
}

static void put_children(struct page page, const struct field *parent, const struct subject *of);

static void put_list(struct page page, const struct field *field, const char *name,
                     const struct subject *of) {
    struct subject *entries;
    unsigned count;
    nvmlReturn_t result = field->list(field, of, &entries, &count);
    const char *entry_tag = page.is_xml ? field->entry_tag : NULL;
    if (result || (!count && !page.is_xml && field->when_empty)) {
        put_leaf(page, name, "", result ? why_absent(result) : field->when_empty, "");
    } else {
        struct page inner = open_section(page, name);
        if (field->list == list_processes) inner.column = PROCESS_COLUMN;
        if (!count && !field->label && field->when_empty)
            put_tag(inner, "", field->when_empty, "\n");
        for (unsigned n = 0; n < count; n++) {
            put_children(open_section(inner, entry_tag), field, &entries[n]);
            close_section(inner, entry_tag);
        }
        close_section(page, name);
    }
    free(entries);
}

static void put_field(struct page page, const struct field *field, const struct subject *of) {
    const char *name = page.is_xml ? field->tag : field->label;
    const struct style *style = field->style;
    struct value value;
    bool is_only_for_csv = !field->label && !field->tag && (field->names || !field->list);
    if (is_only_for_csv || (field->when && !field->when(of->device))) return;
    if (field->list) {
        if (name || !field->entry_tag) put_list(page, field, name, of);
        return;
    }
    nvmlReturn_t result = field->read && name ? read_field(field, of, &value) : NVML_SUCCESS;
    if (!result && field->known && !field->known(of->device)) result = NVML_ERROR_NOT_SUPPORTED;
    if (result) put_leaf(page, name, "", why_absent(result), "");
    if (!field->read || field->is_section) {
        if (result) return;
        put_children(open_section(page, name), field, of);
        close_section(page, name);
        return;
    }
    if (!result)
        put_leaf(page, name, style && style->is_hex ? "0x" : "", value.text,
                 style && style->suffix ? style->suffix : "");
    page.indent += !page.is_xml; /* Only text puts values under a value. */
    put_children(page, field, of);
}

static void put_children(struct page page, const struct field *parent, const struct subject *of) {
    for (const struct field *field = parent + 1; field->depth > parent->depth; field++)
        if (field->depth == parent->depth + 1) put_field(page, field, of);
}

static bool is_shown(struct page page, const struct field *field) {
    if (page.displays) return field->displays && has_name(page.displays, field->displays);
    return page.is_xml ? !!field->tag : !field->only_on_request;
}

/* For `print_report`, which wants it checked before anything is printed. The caller frees it. */
char *parse_displays(const char *names) {
    if (!names) return NULL;
    char *words = allocate(strlen(names) + 1, 1);
    for (names = skip_commas(names); names; names = after_comma(names)) {
        struct text word = before_comma(names);
        bool is_known = false;
        for (char *letter = word.text; *letter; letter++) *letter = toupper((unsigned char)*letter);
        for FIELDS(field, GPU_FIELDS)
            is_known |= field->displays && !strcmp(field->displays, word.text);
        if (!is_known) refuse(EXIT_USAGE, "Failed to parse --display/-d flags");
        strcat(strcat(words, word.text), " ");
    }
    return words;
}

void print_report(struct gpus gpus, bool as_xml, const char *displays) {
    struct page page = {as_xml, displays, as_xml, VALUE_COLUMN}, of_a_gpu = page;
    of_a_gpu.indent++;
    char date[64];
    time_t now = time(NULL);
    if (!gpus.count) return;
    nvmlDevice_t first = gpus.each->handle;
    strftime(date, sizeof date, DATE_FORMAT, localtime(&now));
    if (as_xml)
        puts("<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v13.dtd\">\n"
             "<nvidia_smi_log>");
    else
        puts("\n==============NVSMI LOG==============\n");
    put_leaf(page, as_xml ? "timestamp" : "Timestamp", "", date, "");
    put_leaf(page, as_xml ? "driver_version" : "Driver Version", "",
             cell("driver_version", first, "").text, "");
    put_leaf(page, as_xml ? "cuda_version" : "CUDA Version", "",
             cell("cuda_version", first, "").text, "");
    if (!as_xml) putchar('\n');
    put_leaf(page, as_xml ? "attached_gpus" : "Attached GPUs", "", cell("count", first, "").text,
             "");
    for EACH(gpu, gpus) {
        const struct subject of = {.device = gpu->handle};
        printf(as_xml ? "\t<gpu id=\"%s\">\n" : "GPU %s\n",
               cell("pci.bus_id", gpu->handle, "").text);
        for FIELDS(field, GPU_FIELDS)
            if (field->depth == 1 && is_shown(page, field)) put_field(of_a_gpu, field, &of);
        puts(as_xml ? "\t</gpu>\n" : "");
    }
    if (as_xml) puts("</nvidia_smi_log>");
}
