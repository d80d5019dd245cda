"""Formats that knn names but does not read, and the commands that it prints to convert them."""

import csv
import gzip
import io
import json
import os
import pickle
import sqlite3
import struct
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from host import require
from programs import run
from sample_tables import each_itself, nearest
from writers import las, npy, records, vecs

REAL = Path(os.environ.get("KNND_TEST_DATA", "/nonexistent")) / "formats"
# Each needs all 17 digits.
POINTS = np.random.default_rng(7).random((3, 3)) * 80
X, Y, Z = POINTS.T

pytestmark = [pytest.mark.data_only, pytest.mark.usefixtures("here")]


def refusal(daemon, name):
    return daemon.knn("load", "read", "--", name, status=1).stderr


def paste(command, shell="bash", status=0):
    """Runs it with this Python as python3, and returns what it made."""
    require(shell)
    before = set(os.listdir())
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run(shell, "-c", command, env={"PATH": path}, status=status)
    return sorted(set(os.listdir()) - before)


def convert(daemon, name, what):
    """Runs the printed command, and returns the path of what it made."""
    said, command = refusal(daemon, name).split("\n", 1)
    assert f"it is {what}, which knn does not read" in said
    (made,) = paste(command)
    assert said.endswith(f" {made} by:")
    return Path(made)


def assert_loads(daemon, path, points, *options):
    points = np.asarray(points, "f8")
    info = daemon.json("load", "read", path.absolute(), *options)
    assert (info["points"], info["dimensions"]) == points.shape
    assert nearest(daemon, npy(points)) == each_itself(len(points))


def columns_of(path):
    with path.open(newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}


def lines_of(points, form):
    return "".join(form.format(*row) + "\n" for row in points.tolist())


# ---- Names ----


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, lines_of(POINTS, "{},{},{}"))
    return content.getvalue()


def tarred(form):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", format=form) as archive:
        archive.addfile(tarfile.TarInfo("points.csv"))
    return content.getvalue()


def database(application):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"pragma application_id = {application}; create table t (x)")
        return connection.serialize()


ATOM = "ATOM      1  N   GLY A   1      11.104   6.134  -6.504  1.00  0.00           N\n"
# The name, the content, and what it is called.
NAMED = [
    ("a", b"ASTM-E57\x01\0\0\0", "E57"),
    ("a", b"Obj\x01\x04", "Avro"),
    ("a.orc", b"ORC\n\x0b", "ORC"),
    ("a", b"CDF\x01\0\0\0\0", "netCDF"),
    ("a", b"MATLAB 7.3 MAT-file, Platform", "a MATLAB 7.3 file"),
    ("a.mat", struct.pack("<5i", 0, 3, 3, 0, 2), "a MATLAB file"),
    *(("a", pickle.dumps(POINTS, protocol), "a Python pickle") for protocol in range(2, 6)),
    ("a.pkl", pickle.dumps([1], 0), "a Python pickle"),
    ("a.rds", gzip.compress(b"X\n\0\0\0\x03"), "R data"),
    ("a", database(0), "an SQLite database"),
    ("a", database(int.from_bytes(b"GPKG")), "a GeoPackage"),
    ("a", struct.pack(">i96x", 9994), "a shapefile"),
    ("a", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an old Excel workbook"),
    ("a", zipped("model/data.pkl"), "a PyTorch file"),
    *(
        ("a.tgz", tarred(form), "a tar archive")
        for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)
    ),
    ("a.fits", b"version https://git-lfs.example/spec/v1\noid 1\n", "a Git LFS pointer"),
    ("a.npy", b"\n<!DOCTYPE html>\n<html><body>404</body></html>\n", "HTML"),
    ("a", b'<table border="1">\n<tr><td>1</td></tr>\n', "HTML"),
    ("a", b'\xef\xbb\xbf<?xml version="1.0"?>\n<points/>\n', "XML"),
    ("a", b'<?xml version="1.0"?>\n<kml></kml>\n', "KML"),
    ("a", b'<gpx version="1.1">\n</gpx>\n', "GPX"),
    ("a", b'{\n "x": [1, 2],\n "y": [3, 4]\n}\n', "JSON"),
    ("a", '{"x": [1, 2]}'.encode("utf-16"), "JSON"),
    ("a", b"# .PCD v0.7\nVERSION 0.7\nFIELDS x\nDATA binary_compressed\n", "compressed PCD"),
    ("a", b"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n1\n", "a LAMMPS dump"),
    ("a", b"LAMMPS data file\n\n1 atoms\n0 9 xlo xhi\n", "a LAMMPS data file"),
    ("a", b"# made\nmtllib a.mtl\no cube\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "an OBJ mesh"),
    ("a.OBJ", b"v -1 0 0\nvn 0 0 1\n", "an OBJ mesh"),
    ("a", b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n", "an OFF mesh"),
    ("a", b"solid cube\n facet normal 0 0 1\n", "an STL mesh"),
    ("a.stl", bytes(84), "an STL mesh"),
    ("a", f"HEADER    HYDROLASE\nREMARK   1\n{ATOM}".encode(), "a PDB structure"),
    ("a", (ATOM * 2).encode(), "a PDB structure"),
    ("a.pdb.gz", gzip.compress(b"REMARK\n"), "a PDB structure"),
    ("a", b"data_1ABC\n#\n_entry.id 1ABC\n", "a CIF structure"),
    ("a", b"water\n\n\n  3  2  0  0  0  0  0  0  0  0999 V2000\n", "an MDL molfile"),
    ("a", b"% iris\n@RELATION iris\n@DATA\n1,2\n", "ARFF"),
    ("a", b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", "Matrix Market"),
    ("a", b"# vtk DataFile Version 3.0\n", "VTK"),
]


@pytest.mark.parametrize(("name", "content", "what"), NAMED, ids=[what for *_, what in NAMED])
def test_a_format_without_a_command_is_named(daemon, name, content, what):
    Path(name).write_bytes(content)
    (said,) = refusal(daemon, name).splitlines()
    assert f"{name}: it is {what}" in said


@pytest.mark.parametrize(
    "start",
    [
        *(f"{name},x,y\na" for name in ("PAR1", "ARROW1", "BZh", "VERSION", "OFF", "<TICKER>")),
        *(f"{name} x y\na" for name in ("VERSION", "FIELDS", "HEADER", "ITEM:", "ATOM")),
        "# 1 NAME of the star\n# 2 EAST in metres\nname,x,y\na",
        "name,x,y\n<b>",
        '"{""a"": 1}",x,y\na',
    ],
)
def test_a_table_that_starts_like_another_format_loads(daemon, start):
    mark = "," if "," in start else " "
    Path("table").write_text(start + ",1,2\nb,3,4\n".replace(",", mark))
    assert_loads(daemon, Path("table"), [(1, 2), (3, 4)])


@pytest.mark.parametrize("text", ['"[1, 2]"\n"[3, 4]"\n', "[1, 2]\ta\n[3, 4]\tb\n"])
def test_a_table_that_starts_with_a_vector_is_not_json(daemon, text):
    Path("table").write_text(text)
    assert_loads(daemon, Path("table"), [(1, 2), (3, 4)])


def test_text_is_what_the_options_say(daemon):
    Path("odd").write_text('{"a":1} 1 2\n{"a":2} 3 4\n')
    assert "JSON, which knn does not read (if it is a plain table" in refusal(daemon, "odd")
    assert_loads(daemon, Path("odd"), [(1, 2), (3, 4)], "--format", "csv", "--no-quotes")
    assert daemon.json("load", "read", "odd", "--dtype", "text")["points"] == 2


def test_vectors_without_a_name_are_not_taken_for_a_pickle(daemon):
    Path("a").write_bytes(vecs(np.zeros((2, 0x0480), "f4")))
    assert "if it is fvecs" in refusal(daemon, "a")


def test_a_pipe_gets_the_name_and_no_command(daemon):
    piped = daemon.knn("load", "read", "-", stdin=zipped("a.csv"), status=1).stderr
    (said,) = piped.splitlines()
    assert "it is a zip archive" in said and "give it as a file" in said


# ---- Archives, and what all commands share ----


def compress(tool, content):
    require(tool)
    return run(tool, "-c", stdin=content).raw


@pytest.mark.parametrize(
    ("tool", "name", "made"),
    [
        ("zstd", "x.xyz.zst", "x.xyz"),
        ("zstd", "x.xyz", "2-x.xyz"),
        ("xz", "x.fvecs.xz", "x.fvecs"),
        ("bzip2", "x.xyz.BZ2", "x.xyz"),
        ("LZ4", "x.fvecs.lz4", "x.fvecs"),
    ],
)
def test_decompressing_keeps_the_inner_extension(daemon, tool, name, made):
    points = POINTS.astype("f4")
    content = vecs(points) if "fvecs" in name else lines_of(points, "{} {} {} 255").encode()
    Path(name).write_bytes(compress(tool.lower(), content))
    assert convert(daemon, name, f"compressed by {tool}") == Path(made)
    assert_loads(daemon, Path(made), points)


HARD_NAMES = ["-rf", "it's $(touch a) `touch b` \"!*\\", "é\n\x1b'\\n!\udcff", "~", "http:"]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("name", HARD_NAMES, ids=ascii)
@pytest.mark.parametrize("extension", [".zip", ".xz"])
def test_a_command_takes_any_name_and_overwrites_nothing(daemon, shell, name, extension):
    text = lines_of(POINTS, "{},{},{}").encode()
    Path(name + extension).write_bytes(zipped("a") if extension == ".zip" else compress("xz", text))
    command = refusal(daemon, name + extension).split("\n", 1)[1]
    assert command.replace("\n", "").isprintable()
    assert paste(command, shell) == [name]
    made = Path(name, "a") if extension == ".zip" else Path(name)
    assert made.read_bytes() == text
    made.write_text("mine")
    assert (paste(f"exec 2>&1; {command}", shell, status=1), made.read_text()) == ([], "mine")


def test_an_npz_is_unpacked(daemon):
    np.savez_compressed("a.npz", other=[1], points=POINTS)
    assert_loads(daemon, convert(daemon, "a.npz", "NumPy's .npz") / "points.npy", POINTS)


# ---- Tables ----


@pytest.fixture
def arrow():
    for module in ("pandas", "pyarrow.feather", "pyarrow.parquet"):
        pytest.importorskip(module)
    return sys.modules["pyarrow"]


@pytest.mark.unsanitized
def test_parquet_keeps_long_lists_nulls_and_large_integers(daemon, arrow):
    vectors = np.random.default_rng(8).random((2, 1001), "f4")
    ids = [2**62 + 1, None, 2**62 + 3]
    table = {"id": ids, "text": ['#é, "a"\nb', None, ""], "emb": [vectors[0], None, vectors[1]]}
    arrow.parquet.write_table(arrow.table(table), "-a 'b'\n.parquet")
    command = refusal(daemon, "-a 'b'\n.parquet").split("\n", 1)[1]
    (made,) = map(Path, paste(command))
    cells = columns_of(made)
    assert cells["id"] == [str(id or "") for id in ids] and cells["text"][0] == table["text"][0]
    assert [json.loads(cell) for cell in cells["emb"][::2]] == vectors.tolist()
    assert paste(command, status=1) == [] and columns_of(made) == cells

    daemon.knn("load", "read", made.absolute(), "--skip-invalid")
    assert nearest(daemon, npy(vectors)) == [(0, 0, 0, 0), (1, 0, 2, 0)]


@pytest.mark.unsanitized
def test_parquet_keeps_a_named_index(daemon, arrow):
    pandas = sys.modules["pandas"]
    index = pandas.RangeIndex(100, 130, 10, name="star")  # which is stored as no column
    frame = pandas.DataFrame({"a": X, "b": Y.astype("f4"), "more": [{"note": "a"}] * 3}, index)
    frame.to_parquet("a.parquet")
    daemon.knn("load", "read", convert(daemon, "a.parquet", "Parquet"), "--id-column", "star")
    found = nearest(daemon, npy(np.c_[X, Y.astype("f4")]))
    assert found == [(row, 0, star, 0) for row, star in enumerate(index)]


@pytest.mark.unsanitized
def test_arrow_makes_no_coordinate_of_an_unnamed_index(daemon, arrow):
    frame = sys.modules["pandas"].DataFrame(POINTS, [7, 3, 9])
    arrow.feather.write_feather(arrow.Table.from_pandas(frame), "a.feather")
    made = convert(daemon, "a.feather", "Arrow")
    assert columns_of(made)["Unnamed: 0"] == ["7", "3", "9"]
    assert_loads(daemon, made, POINTS)


@pytest.mark.unsanitized
def test_an_arrow_stream_has_its_structs_flattened(daemon, arrow):
    table = arrow.table({"mag": Z, "pos": [{"x": x, "y": y} for x, y, _ in POINTS]})
    with arrow.ipc.new_stream("a.arrows", table.schema) as stream:
        stream.write(table)
    made = convert(daemon, "a.arrows", "an Arrow stream")
    assert columns_of(made)["pos.y"] == [str(y) for y in Y]
    assert_loads(daemon, made, POINTS[:, :2])


@pytest.mark.unsanitized
def test_geoparquet_has_its_points_as_wkt(daemon, arrow):
    forms = [("<BI3d", 1, 1001), (">BI3d", 0, 2**31 + 1), ("<BI3d8x", 1, 3001)]
    points = [struct.pack(*form, *point) for form, point in zip(forms, POINTS, strict=True)]
    flat = [struct.pack("<BI2d", 1, 1, 1.5, -2), struct.pack(">BI3d", 0, 2001, 1, 2, 3), None]
    arrow.parquet.write_table(arrow.table({"n": X, "geometry": points, "to": flat}), "a.parquet")
    made = convert(daemon, "a.parquet", "Parquet")
    cells = columns_of(made)
    assert cells["geometry"] == lines_of(POINTS, "POINT Z ({} {} {})").splitlines()
    assert cells["to"] == ["POINT (1.5 -2.0)", "POINT (1.0 2.0)", ""]
    assert_loads(daemon, made, POINTS)


RECORDS = [{"x": x, "y": y, "z": z} for x, y, z in POINTS]
RECORDS[1]["note"] = "only here"
FEATURES = [
    {"type": "Feature", "properties": {"n": 5}, "geometry": {"type": "Point", "coordinates": point}}
    for point in POINTS.tolist()
]
JSON = {
    "records": ("JSON", json.dumps(RECORDS, indent=1), "x y z note"),
    "rows": ("JSON", json.dumps(POINTS.tolist()), "vector"),
    "features": (
        "GeoJSON",
        json.dumps({"type": "FeatureCollection", "features": FEATURES}),
        "fid n geometry",
    ),
}


@pytest.mark.unsanitized
@pytest.mark.usefixtures("arrow")
@pytest.mark.parametrize("kind", JSON)
def test_json(daemon, kind):
    what, text, columns = JSON[kind]
    Path("a").write_text(text)
    made = convert(daemon, "a", what)
    assert list(columns_of(made)) == ["Unnamed: 0", *columns.split()]
    assert_loads(daemon, made, POINTS)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("arrow")
def test_json_lines_in_gzip(daemon):
    text = "".join(f"{json.dumps(record)}\n" for record in RECORDS) + "\n"
    Path("a.gz").write_bytes(gzip.compress(text.encode()))
    unpacked = convert(daemon, "a.gz", "JSON Lines")
    assert_loads(daemon, convert(daemon, unpacked, "JSON Lines"), POINTS)


@pytest.mark.unsanitized
def test_each_sheet_of_a_workbook(daemon):
    book = pytest.importorskip("openpyxl").Workbook()
    sheet, points = book.create_sheet("Sites"), POINTS.round(12)  # a workbook has 15 digits
    for row in [list("xyz"), *points.tolist()]:
        sheet.append(row)
    book.save("a.xlsx")
    assert_loads(daemon, convert(daemon, "a.xlsx", "an Excel workbook") / "Sites.csv", points)


RADIANS = POINTS[:, :2] / 80
CATALOGUES = {
    "a VOTable": '<?xml version="1.0"?>\n<VOTABLE version="1.4"><RESOURCE><TABLE>\n'
    '<FIELD ID="c1" name="ra" datatype="double" unit="rad"/>\n'
    '<FIELD ID="c2" name="dec" datatype="double" unit="rad"/>\n<DATA><TABLEDATA>\n'
    + lines_of(RADIANS, "<TR><TD>{}</TD><TD>{}</TD></TR>")
    + "</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>\n",
    "an IPAC table": '\\catalog = "made"\n'
    + lines_of(np.array([["ra", "dec"], ["double"] * 2, ["rad"] * 2]), "|{:>22}|{:>22}|")
    + lines_of(RADIANS, " {:22} {:22}"),
    "a SExtractor catalogue": "#   1 ALPHA_J2000  Right ascension  [rad]\n"
    "#   2 DELTA_J2000  Declination  [rad]\n" + lines_of(RADIANS, " {} {}"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("what", CATALOGUES)
def test_a_catalogue_keeps_its_units(daemon, what):
    Path("a\n.txt").write_text(CATALOGUES[what])
    said, command = refusal(daemon, "a\n.txt").split("\n", 1)
    (made,) = paste(command)
    assert what in said and Path(made).read_text().count("unit: rad") == 2
    assert Path(made).read_text().endswith(lines_of(RADIANS, "{},{}"))

    daemon.knn("load", "read", made, "--metric", "sphere")
    found = nearest(daemon, npy(np.degrees(RADIANS)))
    assert found == [(row, 0, row, pytest.approx(0, abs=1e-12)) for row in range(3)]


# ---- Point clouds and arrays ----


@pytest.mark.unsanitized
@pytest.mark.parametrize("what", ["LAZ", "COPC, a kind of LAZ"])
def test_laz(daemon, what):
    pytest.importorskip("lazrs")
    laspy = pytest.importorskip("laspy")
    integers = (POINTS * 1000).astype(int)
    cloud = laspy.read(las(integers, (0.25,) * 3, minor=4, kind=6))
    cloud.withheld[:] = 0
    if "COPC" in what:  # its records, though not its order of points
        cloud.vlrs[:] = [laspy.VLR("copc", 1, record_data=bytes(160))]
        cloud.evlrs.append(laspy.VLR("copc", 1000))
    cloud.write("a.laz")
    assert_loads(daemon, convert(daemon, "a.laz", what), integers / 4)


@pytest.mark.unsanitized
@pytest.mark.parametrize("data", ["ascii", "binary"])
def test_pcd(daemon, data):
    size = 4 if data == "ascii" else 8  # text has more digits than it admits
    head = f"# .PCD\nVERSION .7\nFIELDS x y _ z _\nSIZE {size} {size} 1 {size} 2\nTYPE F F U F I\n"
    head += f"COUNT 1 1 2 1 1\nWIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA {data}\n"
    binary = records(x=X, y=Y, a=np.ones((3, 2), "u1"), z=Z, b=np.ones(3, "i2")).tobytes()
    text = lines_of(POINTS, "{} {} 1 1 {} 1").encode()
    Path("a").write_bytes(head.encode() + (text if data == "ascii" else binary))
    assert_loads(daemon, convert(daemon, "a", "PCD"), POINTS)


@pytest.mark.unsanitized
def test_hdf5(daemon):
    with pytest.importorskip("h5py").File("a.h5", "w") as file:
        file.update({"train": POINTS, "version": 1, "a/b/whole": records(x=X, y=Y)})
        file.update({"scan/X": X, "scan/Y": Y, "scan/Z": Z, "scan/name": ["a", "b", "c"]})
    folder = convert(daemon, "a.h5", "HDF5")
    assert_loads(daemon, folder / "train.npy", POINTS)
    assert_loads(daemon, folder / "a.b.whole.npy", POINTS[:, :2])
    assert_loads(daemon, folder / "scan.table_3.npy", POINTS)


@pytest.mark.unsanitized
def test_safetensors(daemon):
    head = {
        "__metadata__": {"format": "pt"},
        "a/b": {"dtype": "F64", "shape": [3, 3], "data_offsets": [0, 72]},
        "brief": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [72, 76]},
    }
    text = json.dumps(head).encode()
    data = POINTS.tobytes() + struct.pack("<2H", 0x3FC0, 0xC000)
    Path("a").write_bytes(struct.pack("<Q", len(text)) + text + data)
    folder = convert(daemon, "a", "safetensors")
    assert_loads(daemon, folder / "a.b.npy", POINTS)
    assert np.load(folder / "brief.npy").tolist() == [[1.5, -2]]


@pytest.mark.unsanitized
def test_matlab(daemon):
    pytest.importorskip("scipy.io").savemat("a.mat", {"points": POINTS, "title": "scan"})
    assert_loads(daemon, convert(daemon, "a.mat", "a MATLAB file") / "points.npy", POINTS)


@pytest.mark.unsanitized
def test_real_copc_gives_the_points_of_its_las(daemon):
    laspy = pytest.importorskip("laspy")
    if not (REAL / "simple.copc.laz").exists():
        pytest.skip("needs KNND_TEST_DATA")
    made = convert(daemon, REAL / "simple.copc.laz", "COPC, a kind of LAZ")
    assert daemon.json("load", "read", made)["points"] == 1065
    found = nearest(daemon, npy(laspy.read(REAL / "simple.las").xyz))
    assert max(distance for *_, distance in found) < 1e-6
