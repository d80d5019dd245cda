/* test-connect ADDRESS [TOKEN [tls] [no_tls]]: connects by libknnd, and prints why it could not.
 * With only an address, the options come from the environment. */
#include <stdio.h>
#include <string.h>

#include "client/include/knnd.h"

int main(int argc, char **argv)
{
    knnd_client *client = knnd_client_new();
    knnd_options *options = knnd_options_new();
    for (int i = 2; i < argc; i++) {
        if (i == 2)
            knnd_options_set_token(options, argv[i]);
        else if (strcmp(argv[i], "tls") == 0)
            knnd_options_set_tls(options, NULL);
        else
            knnd_options_set_no_tls(options);
    }
    knnd_status status =
        argc > 2 ? knnd_connect_with(client, argv[1], options) : knnd_connect(client, argv[1]);
    if (status != KNND_OK)
        fprintf(stderr, "%s\n", knnd_error(client));
    knnd_options_free(options);
    knnd_client_free(client);
    return status != KNND_OK;
}
