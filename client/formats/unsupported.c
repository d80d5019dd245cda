/* Formats that knn recognises but does not read, and the commands that it prints to convert them.
 * Each command keeps every digit, and fails rather than overwrite a file. The tests of foreign
 * files run them all. */
#include <regex.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"
#include "client/formats/format.h"

/* ---- Converters ---- */

#define FOLDER "" /* as an extension: the result is a folder of files */

/* A command that converts a file: either a script or a tool. */
struct converter {
    const char *script;    /* Python without apostrophes, from the path `source` to `target` */
    const char *tool;      /* takes -dc to decompress */
    const char *packages;  /* that the script needs, as pip names them; or NULL */
    const char *extension; /* of what it makes, or NULL if it only unpacks */
};

/* ---- Tables, to CSV ---- */

/* Writes the pandas `frame` as CSV. Its index always comes first, so that a row of nulls is no
 * blank line, and is named as an identifier unless it has a name. Points in WKB become WKT. Names
 * that are numbers get a letter, so that the header is not taken for a row. */
#define WRITE_FRAME                                                                            \
    "import csv, pandas, struct\n"                                                             \
    "def cell(value):\n"                                                                       \
    "    if isinstance(value, bytes) and len(value) in (21, 29, 37) and value[0] < 2:\n"       \
    "        kind, *at = struct.unpack(\"><\"[value[0]] + f\"xI{len(value) // 8}d\", value)\n" \
    "        if kind in (1, 2001): return \"POINT ({} {})\".format(*at)\n"                     \
    "        if kind in (1001, 3001, 2**31 + 1): return \"POINT Z ({} {} {})\".format(*at)\n"  \
    "    if value is pandas.NA or value is pandas.NaT: return None\n"                          \
    "    return value.tolist() if hasattr(value, \"tolist\") else value\n"                     \
    "frame.index.names = [n or f\"Unnamed: {i}\" for i, n in enumerate(frame.index.names)]\n"  \
    "frame = frame.reset_index([n for n in frame.index.names if n not in frame])\n"            \
    "with open(target, \"x\", newline=\"\", encoding=\"utf-8\") as file:\n"                    \
    "    rows = (map(cell, row) for row in frame.itertuples(index=False))\n"                   \
    "    csv.writer(file).writerow(f\"c{n}\" if str(n).isdigit() else n for n in frame)\n"     \
    "    csv.writer(file).writerows(rows)\n"

/* Writes the pyarrow `table` as CSV. */
#define WRITE_TABLE                                                  \
    "while any(map(pyarrow.types.is_struct, table.schema.types)):\n" \
    "    table = table.flatten()\n"                                  \
    "frame = table.to_pandas(integer_object_nulls=True)\n" WRITE_FRAME

#define FROM_TABLE(reading)                                                              \
    {                                                                                    \
        .script = reading WRITE_TABLE, .packages = "pandas pyarrow", .extension = ".csv" \
    }

static const struct converter from_parquet =
    FROM_TABLE("import pyarrow.parquet\n"
               "table = pyarrow.parquet.ParquetFile(open(source, \"rb\")).read()\n");

static const struct converter from_arrow =
    FROM_TABLE("import pyarrow.feather\n"
               "table = pyarrow.feather.read_table(open(source, \"rb\"))\n");

static const struct converter from_arrow_stream =
    FROM_TABLE("import pyarrow\n"
               "table = pyarrow.ipc.open_stream(open(source, \"rb\")).read_all()\n");

/* Each of the values is a row: an object, or a list of numbers. pyarrow would sort the names. */
#define FROM_JSON(values)                                                                 \
    FROM_TABLE("import json, pyarrow\n"                                                   \
               "file = open(source, \"rb\")\n"                                            \
               "values = " values "\n"                                                    \
               "rows = [v if isinstance(v, dict) else {\"vector\": v} for v in values]\n" \
               "names = dict.fromkeys(name for row in rows for name in row)\n"            \
               "table = pyarrow.table({n: [row.get(n) for row in rows] for n in names})\n")

static const struct converter from_json = FROM_JSON("json.load(file)");
static const struct converter from_json_lines =
    FROM_JSON("map(json.loads, filter(bytes.strip, file))");

static const struct converter from_geojson = {
    .script = "import json, pandas\n"
              "def record(feature):\n"
              "    shape, cells = feature[\"geometry\"], feature.get(\"properties\") or {}\n"
              "    if shape and shape[\"type\"] == \"Point\":\n"
              "        at = [str(x) for x in shape[\"coordinates\"][:3]]\n"
              "        shape = (\"POINT Z (%s)\" if at[2:] else \"POINT (%s)\") % \" \".join(at)\n"
              "    return {\"fid\": feature.get(\"id\"), **cells, \"geometry\": shape}\n"
              "features = json.load(open(source, \"rb\"))[\"features\"]\n"
              "frame = pandas.DataFrame(map(record, features), dtype=object)\n" WRITE_FRAME,
    .packages = "pandas",
    .extension = ".csv",
};

static const struct converter from_workbook = {
    .script = "import csv, os, openpyxl\n"
              "book = openpyxl.load_workbook(open(source, \"rb\"), data_only=True)\n"
              "os.mkdir(target)\n"
              "for sheet in book.worksheets:\n"
              "    path = f\"{target}/{sheet.title}.csv\"\n"
              "    with open(path, \"x\", newline=\"\", encoding=\"utf-8\") as file:\n"
              "        csv.writer(file).writerows(sheet.values)\n",
    .packages = "openpyxl",
    .extension = FOLDER,
};

/* ---- Catalogues, to ECSV, which keeps their units ---- */

#define FROM_ASTROPY(options)                                                             \
    {                                                                                     \
        .script = "from astropy.table import Table\n"                                     \
                  "table = Table.read(open(source, \"rb\"), format=" options ")\n"        \
                  "with open(target, \"x\", newline=\"\", encoding=\"utf-8\") as file:\n" \
                  "    table.write(file, format=\"ascii.ecsv\", delimiter=\",\")\n",      \
        .packages = "astropy", .extension = ".ecsv"                                       \
    }

static const struct converter from_votable = FROM_ASTROPY("\"votable\", use_names_over_ids=True");
static const struct converter from_ipac = FROM_ASTROPY("\"ascii.ipac\"");
static const struct converter from_sextractor = FROM_ASTROPY("\"ascii.sextractor\"");

/* ---- Point clouds ---- */

/* laspy does not write COPC's own records, which only index the compressed points. */
static const struct converter from_laz = {
    .script = "import laspy\n"
              "cloud = laspy.read(source)\n"
              "for records in filter(None, (cloud.vlrs, cloud.evlrs)):\n"
              "    records[:] = [each for each in records if each.user_id != \"copc\"]\n"
              "with open(target, \"xb\") as file:\n"
              "    cloud.write(file, do_compress=False)\n",
    .packages = "laspy lazrs",
    .extension = ".las",
};

/* Text may have more digits than its header's type holds. Fields of padding are all called _. */
static const struct converter from_pcd = {
    .script =
        "import numpy\n"
        "file, head = open(source, \"rb\"), {}\n"
        "while \"DATA\" not in head:\n"
        "    key, *head[key] = next(file).decode().split() or \"#\"\n"
        "rows, is_text, fields = int(*head[\"POINTS\"]), head[\"DATA\"] == [\"ascii\"], []\n"
        "for i, name in enumerate(head[\"FIELDS\"]):\n"
        "    kind = head[\"TYPE\"][i].lower() + (\"8\" if is_text else head[\"SIZE\"][i])\n"
        "    count = int(head[\"COUNT\"][i]) if \"COUNT\" in head else 1\n"
        "    fields.append((f\"_{i}\" if name == \"_\" else name, kind, (count,) * (count > 1)))\n"
        "data = numpy.loadtxt(file, fields).tobytes() if is_text else file.read()\n"
        "points = numpy.frombuffer(data, fields, rows)\n"
        "numpy.save(open(target, \"xb\"), points)\n",
    .packages = "numpy",
    .extension = ".npy",
};

/* ---- Named arrays, to a folder of .npy ---- */

/* Writes each array of the dictionary `arrays` to a file of its own. */
#define WRITE_ARRAYS                                                      \
    "os.mkdir(target)\n"                                                  \
    "for name, array in arrays.items():\n"                                \
    "    path = target + \"/\" + name.replace(\"/\", \".\") + \".npy\"\n" \
    "    numpy.save(open(path, \"xb\"), array)\n"                         \
    "    print(repr(path), array.shape, array.dtype)\n"

/* A group's datasets of one length are the columns of one table, as X, Y and Z often are. */
static const struct converter from_hdf5 = {
    .script =
        "import h5py, numpy, os\n"
        "arrays, tables = {}, {}\n"
        "def visit(path, item):\n"
        "    if not isinstance(item, h5py.Dataset) or not item.shape: return\n"
        "    array = numpy.array(item[:].tolist()) if item.dtype == object else item[:]\n"
        "    arrays[path] = array\n"
        "    if not array.dtype.names:\n"
        "        tables.setdefault((os.path.dirname(path), len(array)), []).append(path)\n"
        "h5py.File(source, \"r\").visititems(visit)\n"
        "for (group, rows), paths in tables.items():\n"
        "    if len(paths) == 1: continue\n"
        "    columns = {os.path.basename(path): arrays.pop(path) for path in paths}\n"
        "    table = numpy.empty(rows, [(n, c.dtype, c.shape[1:]) for n, c in columns.items()])\n"
        "    for name in columns: table[name] = columns[name]\n"
        "    arrays[os.path.join(group, f\"table_{rows}\")] = table\n" WRITE_ARRAYS,
    .packages = "h5py",
    .extension = FOLDER,
};

/* NumPy has no bfloat16, which is the high half of a float32. */
static const struct converter from_safetensors = {
    .script =
        "import json, numpy, os\n"
        "file, arrays = open(source, \"rb\"), {}\n"
        "head = json.loads(file.read(int.from_bytes(file.read(8), \"little\")))\n"
        "head.pop(\"__metadata__\", None)\n"
        "data = memoryview(file.read())\n"
        "for name, tensor in head.items():\n"
        "    kind = {\"BF16\": \"U16\", \"BOOL\": \"U8\"}.get(tensor[\"dtype\"], "
        "tensor[\"dtype\"])\n"
        "    kind = kind[0].lower() + str(int(kind[1:]) // 8)\n"
        "    array = numpy.frombuffer(data[slice(*tensor[\"data_offsets\"])], kind)\n"
        "    if tensor[\"dtype\"] == \"BF16\": array = (array.astype(\"u4\") << 16).view(\"f4\")\n"
        "    arrays[name] = array.reshape(tensor[\"shape\"])\n" WRITE_ARRAYS,
    .packages = "numpy",
    .extension = FOLDER,
};

static const struct converter from_matlab = {
    .script =
        "import numpy, os, scipy.io\n"
        "arrays = scipy.io.loadmat(source)\n"
        "arrays = {n: a for n, a in arrays.items() if isinstance(a, numpy.ndarray)}\n" WRITE_ARRAYS,
    .packages = "scipy",
    .extension = FOLDER,
};

/* ---- Archives ---- */

/* unzip will not do, as it takes its file's name for a pattern. */
static const struct converter from_zip = {
    .script = "import os, zipfile\n"
              "os.mkdir(target)\n"
              "zipfile.ZipFile(source).extractall(target)\n",
    .extension = FOLDER,
};

static const struct converter from_gzip = {.tool = "gzip"}, from_zstd = {.tool = "zstd"},
                              from_xz = {.tool = "xz"}, from_bzip2 = {.tool = "bzip2"},
                              from_lz4 = {.tool = "lz4"};

/* ---- Formats ---- */

#define HEAD_SIZE ((size_t)64 << 10) /* how much of a file is searched */

/* A file is of a format if it passes every test that the format has. */
struct unsupported_format {
    const char *what;
    const char *magic; /* `size` bytes at `offset` */
    size_t offset, size;
    const char *contains; /* anywhere in the first HEAD_SIZE bytes */
    const char *named;    /* an fnmatch() pattern for the file's name */
    const char *pattern;  /* a regular expression for the start of a text */
    /* The format has either a converter or advice. */
    const struct converter *converter;
    const char *advice;
};

#define AT(start, bytes) .magic = (bytes), .offset = (start), .size = sizeof(bytes) - 1
#define ZIP AT(0, "PK\x03\x04")
#define NAMED(extensions) .named = "*.@(" extensions ")?(.gz)"

#define AS_CSV .advice = "export its table as CSV"
#define AS_NPY .advice = "save its array as .npy, or its table as CSV"
#define AS_PLY .advice = "export its points as PLY or LAS"
#define ATOMS_AS_CSV .advice = "export the atoms of one frame as CSV, with x, y and z"
#define POINTS_AS_CSV .advice = "export its points as CSV"
#define AS_MATLAB_7 .advice = "save it again with -v7"
#define UNPACK .advice = "unpack it first"

/* Parts of regular expressions. */
#define SPACE "[ \t\r\n]*"
#define REST "[^\n]*\n"
#define COMMENTS "(#" REST "|\r?\n)*"
#define JSON_OBJECT "\\{" SPACE "\"[^\"]*\"" SPACE ":"
#define MARKUP "<(\\?xml|!--|!DOCTYPE|[A-Za-z0-9:]+[ \r\n]+[a-z:]+=)"
#define SEXTRACTOR_COLUMN " +[A-Z][A-Z0-9_]+( [^\n]*)?\r?\n"
#define OBJ_VERTICES "(#" REST "|\r?\n|(mtllib|usemtl|o|g|s) " REST ")*v +[-+.0-9]"

/* The first that fits is taken. A table may have a column called PAR1, so a signature that is the
 * only test has a control character, or is too long for chance. */
static const struct unsupported_format unsupported_formats[] = {
    {"Parquet", AT(0, "PAR1\x15"), .converter = &from_parquet},
    {"Arrow", AT(0, "ARROW1\0"), .converter = &from_arrow},
    {"an Arrow stream", AT(0, "\xff\xff\xff\xff"), .converter = &from_arrow_stream},
    {"Avro", AT(0, "Obj\x01"), AS_CSV},
    {"ORC", AT(0, "ORC"), NAMED("orc"), AS_CSV},
    {"HDF5", AT(0, "\x89HDF"), .converter = &from_hdf5},
    {"netCDF", AT(0, "CDF\x01"), AS_NPY},
    {"netCDF", AT(0, "CDF\x02"), AS_NPY},
    {"a MATLAB file", AT(0, "MATLAB 5.0 MAT-file"), .converter = &from_matlab},
    {"a MATLAB 7.3 file", AT(0, "MATLAB 7.3 MAT-file"), AS_MATLAB_7},
    {"safetensors", AT(4, "\0\0\0\0{\""), .converter = &from_safetensors},
    /* Its third byte is not 0, as that of an fvecs of 640 or 1,152 dimensions is. */
    {"a Python pickle", AT(0, "\x80"), .pattern = "\x80[\x02-\x05].", AS_NPY},
    {"R data", AT(0, "X\n\0\0\0"), AS_CSV},
    {"R data", AT(4, "\nX\n\0\0\0"), AS_CSV},
    {"a Stata file", AT(0, "<stata_dta>"), AS_CSV},
    {"a ROOT file", AT(0, "root\0"), AS_NPY},
    {"a GeoPackage", AT(0, "SQLite format 3\0"), .contains = "GPKG", AS_CSV},
    {"an SQLite database", AT(0, "SQLite format 3\0"), AS_CSV},
    {"a DuckDB database", AT(8, "DUCK"), NAMED("duckdb|db"), AS_CSV},
    {"a shapefile", AT(0, "\0\0\x27\x0a"), POINTS_AS_CSV},
    {"E57", AT(0, "ASTM-E57\x01"), AS_PLY},
    {"glTF", AT(0, "glTF\x02"), AS_PLY},
    {"PDF", AT(0, "%PDF-"), AS_CSV},
    {"a PNG image", AT(0, "\x89PNG"), AS_NPY},
    {"a JPEG image", AT(0, "\xff\xd8\xff"), AS_NPY},
    {"a TIFF image", AT(0, "II*\0"), AS_NPY},
    {"a TIFF image", AT(0, "MM\0*"), AS_NPY},

    {"an Excel workbook", ZIP, .contains = "xl/work", .converter = &from_workbook},
    {"an OpenDocument workbook", ZIP, .contains = "opendocument.spreadsheet", AS_CSV},
    {"an old Excel workbook, or the like", AT(0, "\xd0\xcf\x11\xe0"), AS_CSV},
    {"a PyTorch file", ZIP, .contains = "/data.pkl", AS_NPY},
    {"NumPy's .npz", ZIP, .contains = ".npy", .converter = &from_zip},
    {"a zip archive", ZIP, .converter = &from_zip},
    {"a tar archive", AT(257, "ustar\0"), UNPACK},
    {"a tar archive", AT(257, "ustar  \0"), UNPACK},
    {"a 7-Zip archive", AT(0, "7z\xbc\xaf"), UNPACK},
    {"a RAR archive", AT(0, "Rar!\x1a"), UNPACK},
    {"compressed by zstd", AT(0, "\x28\xb5\x2f\xfd"), .converter = &from_zstd},
    {"compressed by xz", AT(0, "\3757zXZ"), .converter = &from_xz},
    {"compressed by bzip2", AT(4, "1AY&SY"), .converter = &from_bzip2},
    {"compressed by LZ4", AT(0, "\x04\x22\x4d\x18"), .converter = &from_lz4},

    {"a Git LFS pointer", AT(0, "version https://git-lfs"), .advice = "fetch it by git lfs pull"},
    {"a LAMMPS dump", AT(0, "ITEM: "), .contains = "ITEM: TIMESTEP", ATOMS_AS_CSV},
    {"a LAMMPS data file", AT(0, "LAMMPS "), .contains = " xlo xhi", ATOMS_AS_CSV},
    {"VTK", AT(0, "# vtk DataFile"), AS_PLY},
    {"Matrix Market", AT(0, "%%MatrixMarket"), AS_NPY},
    {"an STL mesh", AT(0, "solid"), .contains = "facet normal", AS_PLY},
    {"compressed PCD", .contains = "\nDATA binary_compressed",
     .pattern = COMMENTS "(VERSION|FIELDS) ", .advice = "save it as binary PCD, or as PLY"},
    {"PCD", .contains = "\nDATA ", .pattern = COMMENTS "(VERSION " REST ")?FIELDS " REST "SIZE ",
     .converter = &from_pcd},
    {"GeoJSON", .contains = "\"FeatureCollection\"", .pattern = SPACE JSON_OBJECT,
     .converter = &from_geojson},
    {"JSON Lines", .contains = "{", .pattern = JSON_OBJECT "[^\n]*\\}[ \r]*\n" SPACE "\\{",
     .converter = &from_json_lines},
    {"JSON Lines", NAMED("jsonl|ndjson"), .pattern = "[[{]", .converter = &from_json_lines},
    {"JSON", .contains = "{", .pattern = SPACE "\\[" SPACE JSON_OBJECT, .converter = &from_json},
    {"JSON", .contains = "[", .pattern = SPACE "\\[" SPACE "\\[" SPACE "[^], \t\r\n]+" SPACE "[],]",
     .converter = &from_json},
    {"JSON", .contains = "{", .pattern = SPACE JSON_OBJECT, AS_CSV},
    {"JSON", NAMED("json"), .pattern = SPACE "\\[", .converter = &from_json},
    {"a VOTable", .contains = "VOTABLE", .pattern = SPACE "(" MARKUP "|<VOTABLE>)",
     .converter = &from_votable},
    {"KML", .contains = "<kml", .pattern = SPACE MARKUP, POINTS_AS_CSV},
    {"GPX", .contains = "<gpx", .pattern = SPACE MARKUP, POINTS_AS_CSV},
    {"HTML", .contains = "<", .pattern = SPACE "<(!DOCTYPE html|!doctype html|html|HTML|table)[ >]",
     .advice = "download the data and not its page, or export the table as CSV"},
    {"XML", .contains = "<", .pattern = SPACE MARKUP, AS_CSV},
    {"an IPAC table", .contains = "|",
     .pattern = "(\\\\" REST "|\r?\n)*(\\|[^\n]*\\|[ \r]*\n){1,4} [^|\n]+(\n|$)",
     .converter = &from_ipac},
    {"a SExtractor catalogue", .contains = " 1 ", AT(0, "#"),
     .pattern = "# +1" SEXTRACTOR_COLUMN "(# +[0-9]+" SEXTRACTOR_COLUMN ")+[^#,;\n]+(\n|$)",
     .converter = &from_sextractor},
    {"ARFF", .contains = "\n@", .pattern = "(%" REST "|\r?\n)*@(relation|RELATION) ", AS_CSV},
    {"an OFF mesh", .contains = "OFF",
     .pattern = COMMENTS "C?N?OFF" SPACE COMMENTS "[0-9]+ +[0-9]+ ", AS_PLY},
    {"an OBJ mesh", .contains = "\nf ", .pattern = OBJ_VERTICES, AS_PLY},
    {"an OBJ mesh", NAMED("obj"), .pattern = OBJ_VERTICES, AS_PLY},
    {"a PDB structure", AT(0, "HEADER    "), NAMED("pdb|ent"), ATOMS_AS_CSV},
    {"a PDB structure", .contains = "\nATOM  ",
     .pattern = "([A-Z]" REST ")*ATOM  [ 0-9]{5} .{18}[- 0-9]{4}\\.", ATOMS_AS_CSV},
    {"a CIF structure", .contains = "\n_", .pattern = COMMENTS "data_" REST COMMENTS "(_|loop_)",
     ATOMS_AS_CSV},
    {"an MDL molfile", .contains = " V2000", .pattern = REST REST REST "[ 0-9]+ V2000",
     ATOMS_AS_CSV},

    /* These have no signature. */
    {"an STL mesh", NAMED("stl"), AS_PLY},
    {"a PDB structure", NAMED("pdb"), ATOMS_AS_CSV},
    {"a GROMACS file", NAMED("gro|xtc|trr"), ATOMS_AS_CSV},
    {"a PTX scan", NAMED("ptx"), AS_PLY},
    {"a dBASE table", NAMED("dbf"), AS_CSV},
    {"a MATLAB file", NAMED("mat"), AT(1, "\0\0\0"), AS_MATLAB_7},
    {"a Python pickle", NAMED("pkl|pickle"), AS_NPY},
};

/* ---- Recognising ---- */

static bool text_matches(const struct input *input, const char *pattern)
{
    size_t mark = input_starts_with(input, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    char *head = must(strndup(input_bytes(input) + mark, HEAD_SIZE)), *anchored;
    regex_t compiled;
    if (asprintf(&anchored, "^%s", pattern) < 0 ||
        regcomp(&compiled, anchored, REG_EXTENDED | REG_NOSUB) != 0)
        out_of_memory();
    bool matches = regexec(&compiled, head, 0, NULL, 0) == 0;
    regfree(&compiled);
    free(anchored);
    free(head);
    return matches;
}

/* The quick tests come first, so that most tables meet no regular expression. */
static bool matches_format(const struct input *input, const struct unsupported_format *format)
{
    size_t size = MIN(input_buffered(input), HEAD_SIZE);
    return (format->magic == NULL ||
            input_has_at(input, format->offset, format->magic, format->size)) &&
           (format->contains == NULL ||
            memmem(input_bytes(input), size, format->contains, strlen(format->contains)) != NULL) &&
           (format->named == NULL || name_matches(input->name, format->named)) &&
           (format->pattern == NULL || text_matches(input, format->pattern));
}

/* ---- Commands ---- */

/* Prints a path as one shell word. Bytes that could steer a terminal are written in octal. */
static void print_path(const char *path)
{
    bool is_plain = text_is_plain(path);
    /* With ./ before it, no program takes it for an option or a URL. */
    fprintf(stderr, "%s'%s", is_plain ? "" : "$",
            *path == '/' || strstr(path, "./") == path ? "" : "./");
    for (const unsigned char *at = (const unsigned char *)path; *at != '\0'; at++) {
        if (!is_plain && (*at < ' ' || *at > '~' || strchr("'\\!", *at) != NULL))
            fprintf(stderr, "\\%03o", *at);
        else if (*at == '\'')
            fputs("'\\''", stderr);
        else
            fputc(*at, stderr);
    }
    fputc('\'', stderr);
}

/* Returns an unused name in the working folder, which the caller frees. Unpacking keeps any inner
 * extension, which may be all that tells the format. */
static char *unused_target_name(const char *source, const char *extension)
{
    const char *name = basename(source), *dot = strrchr(name, '.');
    bool loses_extension = extension != NULL || name_matches(name, "*.@(gz|zst|zstd|xz|bz2|lz4)");
    int length =
        (int)(loses_extension && dot != NULL && dot > name ? (size_t)(dot - name) : strlen(name));
    char *target, serial[16] = "";
    for (unsigned attempt = 2;; attempt++) {
        if (asprintf(&target, "%s%.*s%s", serial, length, name, extension ? extension : "") < 0)
            out_of_memory();
        if (access(target, F_OK) != 0)
            return target;
        free(target);
        snprintf(serial, sizeof serial, "%u-", attempt);
    }
}

/* Prints the command on lines of its own, without say()'s prefix, so that it can be copied
 * whole. */
static void print_command(const struct converter *converter, const char *source, const char *target)
{
    if (converter->tool != NULL)
        fprintf(stderr, "(set -C; %s -dc < ", converter->tool);
    else
        fprintf(stderr, "python3 -c 'import sys\nsource, target = sys.argv[1:]\n%s' ",
                converter->script);
    print_path(source);
    fputs(converter->tool != NULL ? " > " : " ", stderr);
    print_path(target);
    fputs(converter->tool != NULL ? ")\n" : "\n", stderr);
}

static bool is_regular_file(const struct input *input)
{
    while (input->source != NULL)
        input = input->source;
    return input->size != UNKNOWN && strcmp(input->name, STANDARD_INPUT) != 0;
}

static void offer_command(const struct input *input, const struct converter *converter,
                          const char *refusal)
{
    bool in_gzip = input->decoder != NULL && name_matches(input->name, "*.gz");
    converter = in_gzip ? &from_gzip : converter;
    char *target = unused_target_name(input->name, converter->extension);
    bool is_folder = converter->extension != NULL && strcmp(converter->extension, FOLDER) == 0;
    const char *step = in_gzip     ? "to be told how to convert it, first unpack it to"
                       : is_folder ? "convert it to files in"
                                   : "convert it to";
    if (converter->packages != NULL)
        say("%s: %s; after pip install %s, %s %s by:", input->name, refusal, converter->packages,
            step, target);
    else
        say("%s: %s; %s %s by:", input->name, refusal, step, target);
    print_command(converter, input->name, target);
    free(target);
}

static void report(const struct input *input, const struct unsupported_format *format)
{
    bool is_certain = format->magic != NULL && format->pattern == NULL;
    char refusal[160];
    snprintf(refusal, sizeof refusal, "it is %s, which knn does not read%s", format->what,
             is_certain ? "" : " (if it is a plain table, give --format csv)");
    if (format->converter == NULL)
        say("%s: %s; %s", input->name, refusal, format->advice);
    else if (!is_regular_file(input))
        say("%s: %s; give it as a file, to be told how to convert it", input->name, refusal);
    else
        offer_command(input, format->converter, refusal);
}

bool unsupported_report(const struct input *input)
{
    for (size_t i = 0; i < sizeof unsupported_formats / sizeof *unsupported_formats; i++) {
        if (matches_format(input, &unsupported_formats[i])) {
            report(input, &unsupported_formats[i]);
            return true;
        }
    }
    return false;
}

void unsupported_report_laz(const struct input *input)
{
    /* COPC's first record follows a header of 375 bytes, and has its name after 2 more. */
    const struct unsupported_format copc = {
        "COPC, a kind of LAZ", AT(377 - input->consumed, "copc\0"), .converter = &from_laz};
    static const struct unsupported_format laz = {"LAZ", AT(0, "LASF"), .converter = &from_laz};
    report(input, matches_format(input, &copc) ? &copc : &laz);
}
