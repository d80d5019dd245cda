/* A token, from a string or a file. No failure quotes it, and no other copy is left in memory. */
#ifndef CLIENT_LIB_TOKEN_H
#define CLIENT_LIB_TOKEN_H

#include "client/lib/failure.h"

#define LONGEST_TOKEN 1024

struct token {
    char text[LONGEST_TOKEN + 1]; /* empty for none */
};

bool token_set(struct token *token, const char *text, struct failure *failure);

/* Takes the first line that is neither blank nor a comment. The file may be a pipe. */
bool token_read(struct token *token, const char *path, struct failure *failure);

void token_wipe(struct token *token);

#endif
