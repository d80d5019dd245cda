#include "client/cli/output.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "client/formats/table.h"

/* ---- Temporary files ---- */

#define MAX_TEMPORARIES 8

static _Atomic(const char *) paths[MAX_TEMPORARIES];
static int count;

static void remove_temporaries(void)
{
    for (int i = MAX_TEMPORARIES - 1; i >= 0; i--) {
        const char *path = paths[i];
        if (path != NULL && unlink(path) != 0)
            rmdir(path);
    }
}

static void on_signal(int number)
{
    remove_temporaries();
    raise(number); /* now with its default action */
}

static void install_cleanup(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction inherited;
        if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    }
    atexit(remove_temporaries);
}

void temporary_register(const char *path)
{
    assert(count < MAX_TEMPORARIES);
    if (count == 0)
        install_cleanup();
    paths[count++] = must(strdup(path));
}

static bool failed(const struct output_file *output)
{
    return COMPLAIN("%s: %s", output->name, strerror(errno));
}

/* ---- Paths ---- */

/* Returns the real path of the file's folder, joined to `last` or else to the file's own name; or
 * NULL. */
static char *sibling_path(const char *path, const char *last)
{
    char *copy = must(strdup(path)), *joined = NULL;
    char *folder = realpath(dirname(copy), NULL);
    const char *slash = strrchr(path, '/');
    if (last == NULL)
        last = slash != NULL ? slash + 1 : path;
    if (folder != NULL && asprintf(&joined, "%s/%s", folder, last) < 0)
        out_of_memory();
    free(folder);
    free(copy);
    return joined;
}

/* Follows links, so that it is their target that gets replaced. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    return real != NULL ? real : sibling_path(path, NULL);
}

bool is_standard_output(const char *path)
{
    return path != NULL && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
                            strcmp(path, "/dev/fd/1") == 0);
}

/* A descriptor's name counts too, even if it leads to a file: that is the shell's to truncate. */
bool is_stream(const char *path)
{
    static const char *const streams[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < sizeof streams / sizeof *streams; i++) {
        if (strstr(path, streams[i]) == path)
            return true;
    }
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool same_file(const char *first, const char *second)
{
    if (first == NULL || second == NULL || is_stream(first) || is_stream(second))
        return false;
    char *a = resolve(first), *b = resolve(second);
    bool same = a != NULL && b != NULL && strcmp(a, b) == 0;
    free(a);
    free(b);
    return same;
}

/* ---- Formats ---- */

#define NAMED(extensions) "*.@(" extensions ")?(.gz)"
#define TSV NAMED("tsv|tab")
#define GZIP "*.gz"

/* The first pattern that matches a file's name gives the format that the name implies. */
static const struct {
    const char *pattern, *name;
    enum output_type type;
} formats[] = {
    {NAMED("csv"), "CSV", OUTPUT_CSV},
    {TSV, "TSV", OUTPUT_CSV},
    {NAMED("txt"), "text", OUTPUT_CSV},
    {"*.npy", "NumPy's .npy", OUTPUT_NPY},
    {NAMED("npy"), "NumPy's .npy in gzip", OUTPUT_OTHER},
    {NAMED("npz"), "NumPy's .npz", OUTPUT_OTHER},
    {NAMED("fits|fit|fts|fz"), "FITS", OUTPUT_OTHER},
    {NAMED("ecsv"), "ECSV", OUTPUT_OTHER},
    {NAMED("vot|votable"), "VOTable", OUTPUT_OTHER},
    {NAMED("ipac"), "an IPAC table", OUTPUT_OTHER},
    {NAMED("parquet|geoparquet|parq|pq"), "Parquet", OUTPUT_OTHER},
    {NAMED("arrow|arrows|feather|ipc"), "Arrow", OUTPUT_OTHER},
    {NAMED("orc"), "ORC", OUTPUT_OTHER},
    {NAMED("avro"), "Avro", OUTPUT_OTHER},
    {NAMED("h5|hdf5|hdf|he5|h5ad"), "HDF5", OUTPUT_OTHER},
    {NAMED("nc|nc4"), "netCDF", OUTPUT_OTHER},
    {NAMED("zarr"), "Zarr", OUTPUT_OTHER},
    {NAMED("json|jsonl|ndjson|geojson"), "JSON", OUTPUT_OTHER},
    {NAMED("yaml|yml"), "YAML", OUTPUT_OTHER},
    {NAMED("xml|kml|gpx|gml"), "XML", OUTPUT_OTHER},
    {NAMED("html|htm"), "HTML", OUTPUT_OTHER},
    {NAMED("xlsx|xlsm|xlsb|xls|ods"), "a workbook", OUTPUT_OTHER},
    {NAMED("sqlite|sqlite3|db|duckdb|gpkg|dbf"), "a database", OUTPUT_OTHER},
    {NAMED("shp"), "a shapefile", OUTPUT_OTHER},
    {NAMED("las|laz|e57|pcd|xyz|pts"), "a point cloud", OUTPUT_OTHER},
    {NAMED("ply|obj|off|stl|vtk|glb"), "a mesh", OUTPUT_OTHER},
    {NAMED("[fib]vecs"), "fvecs or its kin", OUTPUT_OTHER},
    {NAMED("fbin|ibin|u8bin|i8bin"), "fbin or its kin", OUTPUT_OTHER},
    {NAMED("safetensors"), "safetensors", OUTPUT_OTHER},
    {NAMED("pt|pth"), "a PyTorch file", OUTPUT_OTHER},
    {NAMED("pkl|pickle"), "a pickle", OUTPUT_OTHER},
    {NAMED("mat"), "a MATLAB file", OUTPUT_OTHER},
    {NAMED("rds|rda|rdata"), "R data", OUTPUT_OTHER},
    {NAMED("dta"), "a Stata file", OUTPUT_OTHER},
    {NAMED("pdf"), "PDF", OUTPUT_OTHER},
    {NAMED("png|jpg|jpeg|tif|tiff|svg"), "an image", OUTPUT_OTHER},
    {NAMED("zip|7z|rar|tar|tgz"), "an archive", OUTPUT_OTHER},
    {NAMED("zst|zstd"), "zstd", OUTPUT_OTHER},
    {NAMED("xz|lzma"), "xz", OUTPUT_OTHER},
    {NAMED("bz2"), "bzip2", OUTPUT_OTHER},
    {NAMED("lz4"), "LZ4", OUTPUT_OTHER},
    {NAMED("br"), "Brotli", OUTPUT_OTHER},
    {GZIP, "gzip", OUTPUT_CSV},
};

const char *output_conflicting_format(const char *path, enum output_type type)
{
    if (path == NULL || is_stream(path))
        return NULL;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (name_matches(path, formats[i].pattern))
            return formats[i].type != type ? formats[i].name : NULL;
    }
    return NULL;
}

/* A stream that takes CSV, and writes it with tabs, in gzip, or both. */
struct csv_filter {
    gzFile file;
    bool has_tabs, in_quotes;
};

static ssize_t write_filtered(void *cookie, const char *bytes, size_t size)
{
    struct csv_filter *filter = cookie;
    char piece[BUFSIZ];
    for (size_t done = 0, length; done < size; done += length) {
        length = MIN(size - done, sizeof piece);
        memcpy(piece, bytes + done, length);
        for (size_t at = 0; filter->has_tabs && at < length; at++) {
            filter->in_quotes ^= piece[at] == '"';
            if (piece[at] == ',' && !filter->in_quotes)
                piece[at] = '\t';
        }
        if (gzwrite(filter->file, piece, (unsigned)length) == 0)
            return 0;
    }
    return (ssize_t)size;
}

static int close_filtered(void *cookie)
{
    struct csv_filter *filter = cookie;
    int status = gzclose(filter->file);
    free(filter);
    return status == Z_OK ? 0 : EOF;
}

static FILE *open_as_named(int fd, const char *name)
{
    bool has_tabs = name_matches(name, TSV), is_gzip = name_matches(name, GZIP);
    if (!has_tabs && !is_gzip)
        return must(fdopen(fd, "w"));
    struct csv_filter *filter = allocate(1, sizeof *filter);
    /* The search waits for its writer, so gzip has its fastest level. T does not compress. */
    *filter = (struct csv_filter){must(gzdopen(fd, is_gzip ? "w1" : "wT")), has_tabs, false};
    const cookie_io_functions_t functions = {.write = write_filtered, .close = close_filtered};
    return must(fopencookie(filter, "w", functions));
}

/* ---- Writing ---- */

static mode_t mode_for(const char *path)
{
    struct stat status;
    mode_t mask = umask(0);
    umask(mask);
    return stat(path, &status) == 0 ? status.st_mode & 0777 : 0666 & ~mask;
}

static bool open_temporary(struct output_file *output)
{
    output->path = resolve(output->name);
    if (output->path == NULL || (access(output->path, W_OK) != 0 && errno != ENOENT))
        return failed(output);
    output->temporary = must(sibling_path(output->path, ".knn-XXXXXX"));
    int fd = mkostemp(output->temporary, O_CLOEXEC);
    if (fd < 0)
        return failed(output);
    temporary_register(output->temporary);
    fchmod(fd, mode_for(output->path));
    output->file = open_as_named(fd, output->name);
    return true;
}

bool output_open(struct output_file *output, const char *path)
{
    *output = (struct output_file){.name = path};
    if (is_standard_output(path)) {
        *output = (struct output_file){.file = stdout, .name = "standard output"};
        return true;
    }
    if (!is_stream(path))
        return open_temporary(output);
    output->file = fopen(path, "ae");
    return output->file != NULL || failed(output);
}

bool output_flush(struct output_file *output)
{
    return output->file == NULL || (fflush(output->file) == 0 && !ferror(output->file)) ||
           failed(output);
}

bool output_finish(struct output_file *output)
{
    if (!output_flush(output))
        return false;
    if (output->temporary == NULL)
        return true;
    int closed = fclose(output->file); /* a network's file system may fail only now */
    output->file = NULL;
    return closed == 0 || failed(output);
}

bool output_publish(struct output_file *output)
{
    return output->temporary == NULL || rename(output->temporary, output->path) == 0 ||
           failed(output);
}

void output_close(struct output_file *output)
{
    if (output->file != NULL && output->file != stdout)
        fclose(output->file);
    free(output->temporary);
    free(output->path);
}
