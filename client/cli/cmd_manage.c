/* knn list, info, drop and stats. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/commands.h"
#include "client/cli/describe.h"
#include "client/formats/console.h"

/* Prints the periods as --box takes them. */
static void print_box(const knnd_index *index)
{
    const double *box = knnd_index_box(index);
    uint32_t dimensions = box != NULL ? knnd_index_dimensions(index) : 0;
    bool is_cube = true;
    for (uint32_t j = 1; j < dimensions; j++)
        is_cube &= box[j] == box[0];
    for (uint32_t j = 0; j < dimensions && (j == 0 || !is_cube); j++)
        printf("%s%g", j > 0 ? "," : "", box[j]);
    puts(box != NULL ? "" : "none");
}

static void print_table(const knnd_report *report)
{
    const knnd_index *index;
    int width = (int)strlen("NAME");
    for (size_t i = 0; (index = knnd_report_index(report, i)) != NULL; i++)
        width = MAX(width, (int)strlen(knnd_index_name(index)));
    printf("%-*s      POINTS  DIMENSIONS  DTYPE   METRIC     LABELLED  DEVICE_BYTES  "
           "GENERATION        BOX\n",
           width, "NAME");
    for (size_t i = 0; (index = knnd_report_index(report, i)) != NULL; i++) {
        json_t *name = describe_text(knnd_index_name(index));
        printf("%-*s  %10" PRIu64 "  %10u  %-6s  %-9s  %-8s  %12" PRIu64 "  %016" PRIx64 "  ",
               width, json_string_value(name), knnd_index_points(index),
               knnd_index_dimensions(index), knnd_dtype_name(knnd_index_dtype(index)),
               knnd_metric_name(knnd_index_metric(index)),
               knnd_index_labelled(index) ? "yes" : "no", knnd_index_device_bytes(index),
               knnd_index_generation(index));
        print_box(index);
        json_decref(name);
    }
}

bool command_list(struct server_conn *server, const struct options *options)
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

bool command_info(struct server_conn *server, const struct options *options)
{
    knnd_report *report;
    if (!server_ok(server, knnd_info(server->client, options->name, &report)))
        return false;
    describe_print(describe_index(knnd_report_index(report, 0)), options->json);
    knnd_report_free(report);
    return true;
}

bool command_drop(struct server_conn *server, const struct options *options)
{
    if (!server_ok(server, knnd_drop(server->client, options->name)))
        return false;
    if (options->json)
        describe_print(must(json_pack("{so}", "dropped", describe_text(options->name))), true);
    else
        say("dropped %s", options->name);
    return true;
}

bool command_stats(struct server_conn *server, const struct options *options)
{
    knnd_client *client = server->client;
    knnd_report *report;
    if (!server_ok(server, knnd_stats(client, &report)))
        return false;
    json_t *stats = must(json_pack(
        "{so so sb sb sI}", "version", describe_text(knnd_server_version(client)), "device",
        describe_text(knnd_server_device(client)), "gpu", knnd_server_gpu(client), "admin",
        knnd_server_admin(client), "max_k", (json_int_t)knnd_server_max_k(client)));
    const char *name;
    uint64_t value;
    for (size_t i = 0; (name = knnd_report_counter(report, i, &value)) != NULL; i++) {
        json_t *key = describe_text(name);
        json_object_set_new(stats, json_string_value(key), json_integer((json_int_t)value));
        json_decref(key);
    }
    describe_print(stats, options->json);
    knnd_report_free(report);
    return true;
}
