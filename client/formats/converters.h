/* The commands that advice.c prints. Each keeps every digit, and fails rather than overwrite.
 * tests/system/formats/test_foreign_files.py runs them all. */
#ifndef CLIENT_FORMATS_CONVERTERS_H
#define CLIENT_FORMATS_CONVERTERS_H

#define FOLDER "" /* as an extension: the result is a folder of files */

/* It has a script or a tool. */
struct converter {
    const char *script;    /* Python without apostrophes, from the path `source` to `target` */
    const char *tool;      /* takes -dc to decompress */
    const char *packages;  /* that the script needs, as pip names them; or NULL */
    const char *extension; /* of what it makes, or NULL if it only unpacks */
};

/* ---- Tables, to CSV ---- */

/* From a pandas `frame`. Its index comes first: as an identifier unless it has a name, and always,
 * so that a row of nulls is no blank line. Points in WKB become WKT, and names that are numbers get
 * a letter, so that the header is not taken for a row. */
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

/* From a pyarrow `table`. */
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

/* From the dictionary `arrays`. */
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

/* Not unzip, which takes its file's name for a pattern. */
static const struct converter from_zip = {
    .script = "import os, zipfile\n"
              "os.mkdir(target)\n"
              "zipfile.ZipFile(source).extractall(target)\n",
    .extension = FOLDER,
};

static const struct converter from_gzip = {.tool = "gzip"}, from_zstd = {.tool = "zstd"},
                              from_xz = {.tool = "xz"}, from_bzip2 = {.tool = "bzip2"},
                              from_lz4 = {.tool = "lz4"};

#endif
