#include "client/cli/conflicts.h"

#include <string.h>

#include "client/cli/output.h"
#include "client/formats/console.h"

static bool check_metric(const struct options *options)
{
    knnd_metric metric = options->metric;
    if (options->box.count > 0 && (metric == KNND_COSINE || metric == KNND_SPHERE))
        return COMPLAIN("--box does not go with --metric %s", knnd_metric_name(metric));
    if (metric == KNND_SPHERE && options->dtype == KNND_F32)
        return COMPLAIN("--metric sphere works in float64, so it does not go with --dtype f32");
    if (options->private_daemon && metric != KNND_SPHERE &&
        options->question.unit != KNND_DEFAULT_UNIT)
        return COMPLAIN("--unit needs --metric sphere");
    return true;
}

static bool check_comments(const struct hints *hints, const char *prefix)
{
    return !hints->comments || !hints->no_comments ||
           COMPLAIN("%scomments does not go with %sno-comments", prefix, prefix);
}

static bool check_self_join(const struct options *options)
{
    const char *beside = options->radius_column != NULL ? "--radius-column"
                         : options->keep != NULL        ? "--keep"
                                                        : NULL;
    if (options->private_daemon)
        return beside == NULL || !is_stream(options->points) ||
               COMPLAIN("--self with %s reads the points twice, so they must be in a regular file",
                        beside);
    const char *idle = options->hints.columns != NULL     ? "--columns"
                       : hints_are_given(&options->hints) ? "options about one"
                       : options->id_column != NULL       ? "--id-column"
                       : options->skip_invalid            ? "--skip-invalid"
                                                          : beside;
    return idle == NULL || COMPLAIN("--self reads no file, so it has no use for %s", idle);
}

static bool is_standard(const char *path)
{
    return path != NULL && strcmp(path, "-") == 0;
}

static bool check_inputs(const struct options *options)
{
    bool has_points = options->private_daemon && is_standard(options->points);
    return is_standard(options->file) + has_points + is_standard(options->verify) <= 1 ||
           COMPLAIN("only one file can be standard input");
}

static bool check_outputs(const struct options *options)
{
    const char *outputs[] = {options->output, options->out_ids, options->out_distances};
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++) {
        bool clashes =
            same_file(outputs[i], options->file) || same_file(outputs[i], options->points);
        for (size_t other = 0; other < i; other++)
            clashes |= same_file(outputs[i], outputs[other]) ||
                       (is_standard_output(outputs[i]) && is_standard_output(outputs[other]));
        if (clashes)
            return COMPLAIN("%s is given twice, and would be overwritten", outputs[i]);
    }
    return options->keep == NULL || options->output != NULL ||
           COMPLAIN("--keep adds to the CSV, so with arrays it needs -o");
}

static bool check_csv_name(const struct options *options)
{
    const char *format = output_conflicting_format(options->output, OUTPUT_CSV);
    bool wants_arrays = format != NULL && strstr(format, "NumPy") != NULL;
    return format == NULL ||
           COMPLAIN("-o %s: that name is for %s, but -o writes CSV; %s", options->output, format,
                    wants_arrays ? "for .npy arrays, query has --out-ids and --out-distances"
                                 : "name it .csv, .tsv or .csv.gz, and convert that");
}

static bool check_array_name(const char *option, const char *path)
{
    const char *format = output_conflicting_format(path, OUTPUT_NPY);
    return format == NULL ||
           COMPLAIN("%s %s: that name is for %s, but %s writes a plain .npy; name it so, or for "
                    "CSV give -o",
                    option, path, format, option);
}

static bool check_servers(const struct options *options)
{
    enum command command = options->command;
    return options->servers.count <= 1 || command == LOAD || command == INFO || command == DROP ||
           COMPLAIN("only load, info and drop take more than one --server; to ask replicas, give "
                    "the address of their proxy");
}

static bool check_access(const struct access *access)
{
    return !access->no_tls || !access_asks_for_tls(access) ||
           COMPLAIN("--no-tls does not go with the other options for TLS");
}

bool conflicts_check(const struct options *options)
{
    return check_servers(options) && check_access(&options->access) && check_metric(options) &&
           check_comments(&options->hints, "--") &&
           check_comments(&options->points_hints, "--points-") &&
           (!options->self || check_self_join(options)) && check_inputs(options) &&
           check_outputs(options) && check_csv_name(options) &&
           check_array_name("--out-ids", options->out_ids) &&
           check_array_name("--out-distances", options->out_distances);
}
