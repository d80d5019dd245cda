/* What the text of one cell means. */
#ifndef CLIENT_CLI_TABLE_CELL_H
#define CLIENT_CLI_TABLE_CELL_H

enum cell {
    CELL_NUMBER,
    CELL_MISSING, /* empty, a marker such as NA, or not finite */
    CELL_GARBLED, /* meant as a number, such as 1,5 or 1 000 */
    CELL_TEXT,
};

/* Sets `value` for the first two kinds. */
enum cell cell_parse(const char *text, double *value);

#endif
