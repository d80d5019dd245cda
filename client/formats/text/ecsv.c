/* Reads the columns' units from the header of astropy's ECSV, which is YAML in comments. */
#include <yaml.h>

#include "client/formats/text/csv.h"

#define SIGNATURE "# %ECSV"
#define MARK "# "

/* Copies the comments that follow the signature, without their marks. */
static void copy_header(const struct input *input, struct buffer *header)
{
    struct input sample = input_sample(input);
    const char *line;
    size_t length;
    input_line(&sample, &line, &length);
    while (input_line(&sample, &line, &length) && line != NULL && *line == '#') {
        if (strncmp(line, MARK, strlen(MARK)) == 0)
            buffer_add(header, line + strlen(MARK), length - strlen(MARK));
        buffer_add(header, "\n", 1);
    }
    buffer_add(header, "\n", 1);
}

/* Returns a key's value if it is of that type, or NULL. The mapping may be any node, or NULL. */
static yaml_node_t *look_up(yaml_document_t *document, const yaml_node_t *mapping, const char *key,
                            yaml_node_type_t type)
{
    if (mapping == NULL || mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = yaml_document_get_node(document, pair->key);
        yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (name->type == YAML_SCALAR_NODE && value->type == type &&
            strcmp((const char *)name->data.scalar.value, key) == 0)
            return value;
    }
    return NULL;
}

static bool take_units(struct table *table, yaml_document_t *document)
{
    const yaml_node_t *list =
        look_up(document, yaml_document_get_root_node(document), "datatype", YAML_SEQUENCE_NODE);
    if (list == NULL ||
        list->data.sequence.items.top - list->data.sequence.items.start != table->width)
        return false;
    for (uint32_t column = 0; column < table->width; column++) {
        const yaml_node_t *entry =
            yaml_document_get_node(document, list->data.sequence.items.start[column]);
        const yaml_node_t *unit = look_up(document, entry, "unit", YAML_SCALAR_NODE);
        free(table->columns[column].unit);
        table->columns[column].unit =
            unit != NULL ? unit_copy((const char *)unit->data.scalar.value) : NULL;
    }
    return true;
}

bool ecsv_find_units(struct table *table)
{
    if (!input_starts_with(&table->input, SIGNATURE))
        return true;
    struct buffer header = {0};
    copy_header(&table->input, &header);
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        out_of_memory();
    yaml_parser_set_input_string(&parser, (const unsigned char *)header.bytes, header.size);
    bool ok = yaml_parser_load(&parser, &document);
    if (ok) {
        ok = take_units(table, &document);
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    free(header.bytes);
    return ok || table->given_units != NULL ||
           COMPLAIN("%s: its ECSV header is damaged, or is not of its %u columns, so their "
                    "units are unknown; --column-units states them",
                    table->input.name, table->width);
}
