#include "daemon/index/dataset.h"

#include <stdlib.h>
#include <string.h>

bool dataset_name_columns(struct dataset *dataset, char *const *names, size_t count,
                          struct error *error)
{
    if (count == 0)
        return true;
    size_t size = count * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += strlen(names[i]) + 1;
    char **columns = malloc(size);
    if (columns == NULL)
        return error_no_memory(error);

    char *text = (char *)(columns + count);
    for (size_t i = 0; i < count; i++) {
        columns[i] = text;
        text = mempcpy(text, names[i], strlen(names[i]) + 1);
    }
    dataset->columns = columns;
    dataset->column_count = count;
    return true;
}

void dataset_clear(struct dataset *dataset)
{
    tree_destroy(dataset->tree);
    free(dataset->labels);
    free(dataset->columns);
    free(dataset->periods);
    *dataset = (struct dataset){0};
}
