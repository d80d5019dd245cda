#include "client/cli/table/advice.h"

#include "client/cli/table/buffer.h"

#define PYTHON(modules, code) "python3 -c 'import sys, " modules "; " code "'"
#define PANDAS(reader) \
    PYTHON("pandas", "pandas." reader "(sys.argv[1]).to_csv(\"points.csv\", index=False)")

/* The file's name goes between `command` and `rest`. */
struct foreign {
    const char *signature;
    const char *what, *command, *rest;
};

static const struct foreign foreigners[] = {
    {"PAR1", "Parquet", PANDAS("read_parquet"), ""},
    {"ARROW1", "Arrow", PANDAS("read_feather"), ""},
    {"\x89HDF", "HDF5",
     PYTHON("h5py, numpy", "numpy.save(\"points.npy\", h5py.File(sys.argv[1])[sys.argv[2]])"),
     " DATASET"},
    {"PK\x03\x04", "a zip archive (if a workbook, save it as CSV)", "unzip", ""},
    {"\x28\xb5\x2f\xfd", "compressed by zstd", "zstd -dc <", " > points"},
    {"\3757zXZ", "compressed by xz", "xz -dc <", " > points"},
    {"BZh", "compressed by bzip2", "bzip2 -dc <", " > points"},
};

/* The name is quoted, so that the line is safe to paste into a shell. */
static void advise(const struct input *input, const struct foreign *foreign)
{
    bool is_standard = strcmp(input->name, STANDARD_INPUT) == 0;
    struct buffer name = {0};
    buffer_add(&name, "'", 1);
    for (const char *at = is_standard ? "FILE" : input->name; *at != '\0'; at++)
        buffer_add(&name, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    say("%s: it is %s, which knn does not read; convert it by: %s %s'%s", input->name,
        foreign->what, foreign->command, name.bytes, foreign->rest);
    free(name.bytes);
}

bool advice_give(const struct input *input)
{
    for (size_t i = 0; i < sizeof foreigners / sizeof *foreigners; i++) {
        if (input_starts_with(input, foreigners[i].signature)) {
            advise(input, &foreigners[i]);
            return true;
        }
    }
    return false;
}

void advice_for_laz(const struct input *input)
{
    static const struct foreign laz = {
        NULL, "LAZ", PYTHON("laspy", "laspy.read(sys.argv[1]).write(\"points.las\")"),
        " # after: pip install 'laspy[lazrs]'"};
    advise(input, &laz);
}
