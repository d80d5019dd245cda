/* Commands on several servers, which should all end with the same index. Each outcome is reported
 * by its server's address, or with --json as an item of an array. */
#include "client/cli/commands.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "client/cli/describe.h"
#include "client/formats/console.h"

static const char *address_of(const struct broadcast *broadcast, size_t nth)
{
    return broadcast->servers->each[nth].address;
}

/* Reports each error, and returns true if there is none. */
static bool say_errors(const struct broadcast *broadcast)
{
    bool ok = true;
    for (size_t i = 0; i < broadcast->servers->count; i++) {
        if (broadcast_error(broadcast, i) != NULL)
            ok = COMPLAIN("%s: %s", address_of(broadcast, i), broadcast_error(broadcast, i));
    }
    return ok;
}

static bool check_generations(const struct broadcast *broadcast, const char *name)
{
    const knnd_index *first = NULL;
    for (size_t i = 0; i < broadcast->servers->count; i++) {
        const knnd_index *index = broadcast_index(broadcast, i);
        first = first != NULL ? first : index;
        if (index != NULL && knnd_index_generation(index) != knnd_index_generation(first))
            return COMPLAIN("the servers have different generations of %s, so their answers may "
                            "differ",
                            name);
    }
    return true;
}

/* The errors are those of one broadcast, and the indexes those of the other. `dropped` is the name
 * of the index, if the calls were to drop it, or else NULL. */
static void print_json(const struct broadcast *errors, const struct broadcast *indexes,
                       const char *dropped)
{
    json_t *all = must(json_array());
    for (size_t i = 0; i < errors->servers->count; i++) {
        json_t *outcome = must(json_pack("{so}", "server", describe_text(address_of(errors, i))));
        if (broadcast_index(indexes, i) != NULL)
            json_object_update_new(outcome, describe_index(broadcast_index(indexes, i)));
        if (broadcast_error(errors, i) != NULL)
            json_object_set_new(outcome, "error", describe_text(broadcast_error(errors, i)));
        else if (dropped != NULL)
            json_object_set_new(outcome, "dropped", describe_text(dropped));
        json_array_append_new(all, outcome);
    }
    describe_print(all, true);
}

/* ---- Loading ---- */

/* A commit that failed may have left the old index, or none, or have succeeded with its reply lost.
 */
static void report_generations(const struct broadcast *commits, const struct options *options)
{
    const struct broadcast infos = broadcast_call(commits->servers, options->name, knnd_start_info);
    for (size_t i = 0; i < commits->servers->count; i++) {
        const char *address = address_of(&infos, i);
        const knnd_index *index = broadcast_index(&infos, i);
        if (index != NULL)
            say("%s now has generation %016" PRIx64, address, knnd_index_generation(index));
        else if (knnd_call_status(infos.calls[i]) == KNND_NOT_FOUND)
            say("%s now has no index %s", address, options->name);
        else
            say("%s did not say what it has: %s", address, knnd_call_error(infos.calls[i]));
    }
    if (options->json)
        print_json(commits, &infos, NULL);
    broadcast_free(&infos);
}

bool replicas_report_load(const struct broadcast *commits, const struct options *options)
{
    if (!say_errors(commits)) {
        report_generations(commits, options);
        return COMPLAIN("not every server has confirmed the load; it is safe to repeat");
    }
    if (options->json)
        print_json(commits, commits, NULL);
    for (size_t i = 0; i < commits->servers->count && !options->json; i++) {
        const knnd_index *index = broadcast_index(commits, i);
        say("%s: loaded %s: %" PRIu64 " x %u %s, generation %016" PRIx64, address_of(commits, i),
            options->name, knnd_index_points(index), knnd_index_dimensions(index),
            knnd_dtype_name(knnd_index_dtype(index)), knnd_index_generation(index));
    }
    return check_generations(commits, options->name);
}

/* ---- Info and drop ---- */

static void print_table(const struct broadcast *infos)
{
    int width = (int)strlen("SERVER");
    for (size_t i = 0; i < infos->servers->count; i++)
        width = MAX(width, (int)strlen(address_of(infos, i)));
    printf("%-*s      POINTS  GENERATION\n", width, "SERVER");
    for (size_t i = 0; i < infos->servers->count; i++) {
        const knnd_index *index = broadcast_index(infos, i);
        if (index != NULL)
            printf("%-*s  %10" PRIu64 "  %016" PRIx64 "\n", width, address_of(infos, i),
                   knnd_index_points(index), knnd_index_generation(index));
    }
    fflush(stdout); /* ahead of any error */
}

bool command_info_replicas(const struct server_list *servers, const struct options *options)
{
    const struct broadcast infos = broadcast_call(servers, options->name, knnd_start_info);
    if (options->json)
        print_json(&infos, &infos, NULL);
    else
        print_table(&infos);
    bool ok = say_errors(&infos);
    ok &= check_generations(&infos, options->name);
    broadcast_free(&infos);
    return ok;
}

bool command_drop_replicas(const struct server_list *servers, const struct options *options)
{
    const struct broadcast drops = broadcast_call(servers, options->name, knnd_start_drop);
    if (options->json)
        print_json(&drops, &drops, options->name);
    for (size_t i = 0; i < servers->count && !options->json; i++) {
        if (broadcast_error(&drops, i) == NULL)
            say("%s: dropped %s", address_of(&drops, i), options->name);
    }
    bool ok = say_errors(&drops);
    broadcast_free(&drops);
    return ok;
}
