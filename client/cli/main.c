/* knn, the command-line client. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/resources.h"
#include "client/cli/commands.h"
#include "client/formats/console.h"

#define EXIT_USAGE 2

static bool (*const commands[COMMANDS])(struct server_conn *, const struct options *) = {
    [LOAD] = command_load,    [LIST] = command_list,         [INFO] = command_info,
    [DROP] = command_drop,    [STATS] = command_stats,       [QUERY] = command_query,
    [RADIUS] = command_query, [PAIR_COUNTS] = command_query, [HISTOGRAM] = command_histogram,
    [MATCH] = command_query,  [BENCH] = command_bench,
};

/* For several servers, which the options allow only to REPLICA_COMMANDS. */
static bool (*const for_replicas[COMMANDS])(const struct server_list *, const struct options *) = {
    [LOAD] = command_load_replicas,
    [INFO] = command_info_replicas,
    [DROP] = command_drop_replicas,
};

/* Returns the exit status. */
static int run(const struct options *options)
{
    struct server_list servers;
    bool ok = server_list_open(&servers, options) &&
              (servers.count == 1 ? commands[options->command](servers.each, options)
                                  : for_replicas[options->command](&servers, options));
    bool has_bad_option = servers.count == 1 && servers.each->has_bad_option;
    server_list_close(&servers);
    return ok ? EXIT_SUCCESS : has_bad_option ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct options options;
    descriptors_prepare();
    if (!options_parse(&options, argc, argv)) {
        if (options.command == NO_COMMAND)
            fputs("Try knn --help.\n", stderr);
        else
            fprintf(stderr, "Try knn %s --help.\n", knn_program.commands[options.command].name);
        bins_free(&options.bins);
        return EXIT_USAGE;
    }

    int status = EXIT_SUCCESS;
    if (options.help && options.command == NO_COMMAND)
        options_print_help();
    else if (options.help)
        options_print_command_help(options.command);
    else if (options.version)
        puts("knn " KNND_VERSION);
    else
        status = run(&options);

    bins_free(&options.bins);
    progress_clear();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        say("standard output: %s", strerror(errno));
        status = EXIT_FAILURE;
    }
    return status;
}
