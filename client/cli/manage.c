/* knn list, info, drop and stats. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/describe.h"

static void print_table(const knnd_report *report)
{
    const knnd_index *index;
    int width = (int)strlen("NAME");
    for (size_t i = 0; (index = knnd_report_index(report, i)) != NULL; i++)
        width = MAX(width, (int)strlen(knnd_index_name(index)));
    printf("%-*s      POINTS  DIMENSIONS  DTYPE  METRIC     DEVICE_BYTES  GENERATION\n", width,
           "NAME");
    for (size_t i = 0; (index = knnd_report_index(report, i)) != NULL; i++)
        printf("%-*s  %10" PRIu64 "  %10u  %-5s  %-9s  %12" PRIu64 "  %016" PRIx64 "\n", width,
               knnd_index_name(index), knnd_index_points(index), knnd_index_dimensions(index),
               real_name(knnd_index_type(index)), knnd_index_metric(index),
               knnd_index_device_bytes(index), knnd_index_generation(index));
}

bool command_list(struct server *server, const struct options *options)
{
    knnd_report *report;
    if (!server_ok(server, knnd_list(server->client, &report)))
        return false;
    if (options->json) {
        json_t *all = must(json_array());
        for (size_t i = 0; knnd_report_index(report, i) != NULL; i++)
            json_array_append_new(all, describe_index(knnd_report_index(report, i)));
        describe_print(all, true);
    } else {
        print_table(report);
    }
    knnd_report_free(report);
    return true;
}

bool command_info(struct server *server, const struct options *options)
{
    knnd_report *report;
    if (!server_ok(server, knnd_info(server->client, options->name, &report)))
        return false;
    describe_print(describe_index(knnd_report_index(report, 0)), options->json);
    knnd_report_free(report);
    return true;
}

bool command_drop(struct server *server, const struct options *options)
{
    if (!server_ok(server, knnd_drop(server->client, options->name)))
        return false;
    if (options->json)
        describe_print(must(json_pack("{so}", "dropped", describe_text(options->name))), true);
    else
        say("dropped %s", options->name);
    return true;
}

bool command_stats(struct server *server, const struct options *options)
{
    knnd_client *client = server->client;
    knnd_report *report;
    if (!server_ok(server, knnd_stats(client, &report)))
        return false;
    json_t *stats = must(
        json_pack("{so so sb}", "server", describe_text(knnd_server_version(client)), "device",
                  describe_text(knnd_server_device(client)), "gpu", knnd_server_has_gpu(client)));
    const char *name;
    uint64_t value;
    for (size_t i = 0; (name = knnd_report_counter(report, i, &value)) != NULL; i++)
        json_object_set_new(stats, name, json_integer((json_int_t)value));
    describe_print(stats, options->json);
    knnd_report_free(report);
    return true;
}
