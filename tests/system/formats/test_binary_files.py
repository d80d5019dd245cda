"""What knn makes of binary files."""

import gzip
import io
import struct

import numpy as np
import pytest
from astropy.io import fits as astropy

from sample_tables import CLOUD, EXPECTED, POINTS, VERTICES, each_itself, nearest, with_header
from writers import LAS_POINT_SIZES, fbin, fits, las, npy, ply, records, vecs

pytestmark = pytest.mark.data_only

XYZ = np.column_stack([VERTICES[axis] for axis in "xyz"])


def has_points(daemon, points):
    rows = daemon.json("info", "read")["rows"]
    return rows == len(points) and nearest(daemon, npy(points)) == each_itself(rows)


def kept(daemon, content, columns, *options):
    """Those cells of each row, when the content is queries."""
    question = ["--count", "-r", 0, "--keep", columns, *options]
    lines = daemon.knn("radius", "read", "-", *question, stdin=content).stdout.splitlines()
    return [line.split(",")[2:] for line in lines[1:]]


# ---- .npy ----


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "f2", "g", "i1", ">i2", "u4", ">i8"])
def test_npy_types_and_layouts(daemon, read, dtype, order):
    read(npy(np.array(POINTS, dtype, order=order)))
    assert nearest(daemon) == EXPECTED
    assert daemon.json("info", "read")["dtype"] == ("f32" if dtype[-2:] in ("f2", "f4") else "f64")


@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 127], "i1"),
        np.array([-(2**62), 2**63 - 2**10], ">i8"),
        np.array([2**64 - 2**11, 2**63], "u8"),
        np.array([-65504, 6e-8, 0.333], ">f2"),
        np.array([True, False]),
    ],
    ids=lambda values: values.dtype.str,
)
def test_npy_values_arrive_whole(daemon, read, values):
    read(npy(values))
    assert nearest(daemon, npy(values.astype("f8"))) == [(i, 0, i, 0) for i in range(len(values))]


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_npy_versions(daemon, read, version):
    read(npy(POINTS, version))
    assert nearest(daemon) == EXPECTED


def test_npy_from_another_writer(daemon, read):
    header = '{"shape":(3L,2L),"fortran_order":False,"descr":"|u1"}\n'
    read(with_header(header, bytes([1, 2, 3, 4, 5, 6])))
    assert nearest(daemon) == EXPECTED


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_large_npy_with_chosen_columns(daemon, read, layout):
    wide = np.random.default_rng(7).random((600_000, 3))
    read(npy(layout(wide)), "--columns", "2,0")
    assert nearest(daemon, npy(wide[::1000, [2, 0]])) == [(i, 0, i * 1000, 0) for i in range(600)]


def test_every_half(daemon, read):
    halves = np.arange(2**16, dtype="u2").view("f2")
    halves = halves[np.isfinite(halves) & (halves != 0)]
    read(npy(halves))
    assert has_points(daemon, halves.astype("f8"))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_structured_npy(daemon, read, aligned, version):
    fields = [("name", "S3"), (("a title", "é'\""), ">U2"), ("when", "M8[s]"), ("id", ">u8")]
    fields += [("at", [("flag", "?"), ("pos", "f4", (2,))]), ("wave", "c8"), ("y", ">i2")]
    table = np.zeros(3, np.dtype(fields, align=aligned))
    table["name"], table["é'\""], table["id"] = "abc", "東", [2**63 - 1, 7, 8]
    table["at"]["pos"], table["y"] = POINTS, [2, 4, 6]
    content = npy(table, version)
    assert "taking columns at.pos[0], at.pos[1]; leaving out name, é'" in read(content)
    for columns, dtype in (("AT.POS", "f32"), ("at.pos[0],y", "f64")):
        read(content, "--columns", columns)
        assert daemon.json("info", "read")["dtype"] == dtype
        assert nearest(daemon) == EXPECTED
    assert kept(daemon, content, "name,1,id")[0] == ["abc", "東", str(2**63 - 1)]
    assert "wave holds neither" in read(content, "--columns", "wave", status=1)
    assert "row 0, column 0, name" in read(content, "--columns", "name", status=1)


# ---- LAS ----

SCALES, OFFSETS = (0.01, 1e-7, 0.00025), (500000.1, 5e6, -3.3)


@pytest.mark.parametrize("kind", range(len(LAS_POINT_SIZES)))
def test_las_point_formats(daemon, read, kind):
    minor = 2 if kind < 4 else 3 if kind < 6 else 4
    content = las(CLOUD, SCALES, OFFSETS, minor=minor, kind=kind, extra=kind % 3)
    assert "taking columns x, y, z; leaving out intensity" in read(content)
    assert has_points(daemon, CLOUD * SCALES + OFFSETS)
    fields = "intensity,return_number,number_of_returns,classification,point_source_id"
    expected = [0x0D0C, 6, 1, 15, 0x1312] if kind < 6 else [0x0D0C, 14, 0, 16, 0x1514]
    assert kept(daemon, content, fields)[-1] == list(map(str, expected))


@pytest.mark.parametrize(("minor", "kind"), [(1, 0), (2, 3), (4, 6), (4, 10)])
def test_withheld_las_points_are_skipped(daemon, read, minor, kind):
    row = np.arange(len(CLOUD))
    content = las(CLOUD, (1, 1, 1), minor=minor, kind=kind, withheld=row % 3 == 1)
    said = read(content)
    assert "skipped 3000 withheld points" in said and "invalid" not in said
    index = daemon.json("info", "read")
    assert (index["rows"], index["points"]) == (9000, 6000)
    assert nearest(daemon, content) == [(i, 0, i, 0) for i in row if i % 3 != 1]


def test_only_withheld_las_points_are_skipped_unasked(daemon, read):
    places = np.array([(10, 20, 0), (10, 999, 0), (10, 91, 0)])
    content = las(places, (1, 1, 1), withheld=[False, True, False])
    assert "row 2, column 1, y: '91' is beyond" in read(content, "--metric", "sphere", status=1)
    said = read(content, "--metric", "sphere", "--skip-invalid")
    assert "skipped 1 invalid row" in said and "skipped 1 withheld point" in said
    # That bit is one of the class's in version 1.0.
    read(las(places, minor=0, withheld=[False, True, False]))
    assert daemon.json("info", "read")["points"] == 3


def test_las_with_records_after_its_points(daemon, read):
    read(las(CLOUD, (1, 1, 1), minor=4, kind=1, trailer=bytes(999)))
    assert has_points(daemon, CLOUD)


# ---- PLY ----


@pytest.mark.parametrize("faces_first", [False, True])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply(daemon, read, encoding, faces_first):
    assert "taking columns x, y, z; leaving out red" in read(
        ply(VERTICES, encoding, 50, faces_first)
    )
    assert has_points(daemon, XYZ)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("ascii", b"1 0 2\r\n3 2 7 8 4\r\n\r\n5 1 9 6"),
        (
            "binary_big_endian",
            struct.pack(">bHbbH2fbbHfb", 1, 0, 2, 3, 2, 7, 8, 4, 5, 1, 9, 6) + b"\n",
        ),
    ],
)
def test_ply_with_lists_among_its_vertices(daemon, read, encoding, body):
    header = f"""ply
        format {encoding} 1.0
        obj_info anything
        element camera 0
        element vertex 3
        property int8 x
        property list uint16 float32 views
        property int8 y
        end_header
    """
    read("".join(line.strip() + "\r\n" for line in header.strip().splitlines()).encode() + body)
    assert nearest(daemon) == EXPECTED


# ---- FITS ----


def saved(*hdus):
    file = io.BytesIO()
    astropy.HDUList([astropy.PrimaryHDU(np.ones((2, 2))), *hdus]).writeto(file)
    return file.getvalue()


def binary_table(*columns, name=None):
    return astropy.BinTableHDU.from_columns(list(columns), name=name)


def test_fits_with_every_type_of_column(daemon, read):
    column = astropy.Column
    content = saved(
        binary_table(
            column("name", "5A", array=["a", "bc", ""]),
            column("flags", "11X", array=np.ones((3, 11), bool)),
            column("good", "L", array=[True, False, True]),
            column("wave", "2M", array=np.ones((3, 2))),
            column("list", "PJ()", array=np.array([[1], [2, 3], []], object)),
            column("more", "QD()", array=np.array([[1.0], [2, 3], []], object)),
            column("pos", "2E", array=POINTS),
            column("id", "K", bzero=2**63, array=np.array([2**63 - 1, 1, 2**53 + 1], "u8")),
            column("x", "I", bzero=2**15, array=np.array([1, 3, 5], "u2")),
            column("y", "B", array=[2, 4, 6]),
            column("count", "J", null=-1, array=[5, -1, 7]),
        )
    )
    assert "column 'x' or 'pos[0]' could be" in read(content, status=1)
    everything = ("--columns", "all", "--allow-rounding")
    assert "row 1, column 11, count: 'NaN' is missing" in read(content, *everything, status=1)
    read(content, *everything, "--skip-invalid")
    assert daemon.json("info", "read")["columns"] == ["pos[0]", "pos[1]", "id", "x", "y", "count"]
    for columns in ("pos", "X,Y"):
        read(content, "--columns", columns, "--id-column", "id")
        assert nearest(daemon) == [(0, 0, 1, 0), (1, 0, 2**53 + 1, 1)]
    assert kept(daemon, content, "name,good,count")[:2] == [["a", "T", "5"], ["bc", "F", ""]]
    assert "'9223372036854775807' is an integer" in read(content, "--columns", "id", status=1)
    read(content, "--columns", "id", "--allow-rounding")
    assert has_points(daemon, [2.0**63, 1, 2.0**53])


def with_cards(content, **cards):
    """Puts them in place of the table's END, which has room after it."""
    end = content.index(b"END".ljust(80), 2880)
    text = "".join(f"{key:8}= {value:>20}".ljust(80) for key, value in cards.items()) + "END"
    return content[:end] + text.encode() + content[end + len(text) :]


def test_fits_scales_in_float64(daemon, read):
    content = fits(records(x=CLOUD[:, 0].astype("i4"), y=VERTICES["y"]))
    read(gzip.compress(with_cards(content, TSCAL1=0.001, TZERO1=5000000.0, TZERO2=0.25), 1))
    assert has_points(daemon, np.column_stack([CLOUD[:, 0] * 0.001 + 5e6, XYZ[:, 1] + 0.25]))


def test_fits_ascii_table(daemon, read):
    columns = [
        astropy.Column("name", "A4", array=["a b"] * len(XYZ)),
        astropy.Column("x", "D25.17", array=XYZ[:, 0]),
        astropy.Column("y", "F14.1", array=XYZ[:, 1]),
        astropy.Column("z", "I12", array=CLOUD[:, 2]),
        astropy.Column("n", "I4", null="-99", array=np.arange(len(XYZ)) - 99),
    ]
    content = saved(astropy.TableHDU.from_columns(columns))
    read(content, "--columns", "x,y,z")
    assert has_points(daemon, XYZ)
    assert kept(daemon, content, "name,n")[:2] == [["a b", ""], ["a b", "-98"]]


def test_fits_with_several_tables(daemon, read):
    def table(name, x):
        return binary_table(*(astropy.Column(c, "D", array=[x]) for c in "xy"), name=name)

    content = saved(astropy.ImageHDU(np.ones(3)), table("META", 1), table("STARS", 2))
    assert "taking HDU 2, the first of 2 tables; --hdu" in read(content)
    assert has_points(daemon, [(1, 1)])
    for hdu in ("stars", 3):
        read(content, "--hdu", hdu)
        assert has_points(daemon, [(2, 2)])
    assert "no table with the name or number '1'" in read(content, "--hdu", 1, status=1)


# ---- Vectors ----


@pytest.mark.parametrize(
    ("extension", "dtype"),
    [
        ("fvecs", "f4"),
        ("ivecs", "i4"),
        ("bvecs", "u1"),
        ("fbin", "f4"),
        ("ibin", "i4"),
        ("u8bin", "u1"),
        ("i8bin", "i1"),
    ],
)
def test_vectors(daemon, read, extension, dtype):
    points = np.unique(CLOUD.astype(dtype), axis=0)
    content = (vecs if "vecs" in extension else fbin)(points)
    for name, compress in ((f"a.{extension}", bytes), (f"a.{extension}.gz", gzip.compress)):
        read(compress(content), name=name)
        assert daemon.json("info", "read")["dtype"] == ("f32" if dtype == "f4" else "f64")
        assert has_points(daemon, points)


@pytest.mark.parametrize("rows", [0xFEFF, 0x088B1F], ids=["as UTF-16", "as gzip"])
def test_an_fbin_may_start_as_another_format_does(daemon, tmp_path, rows):
    (tmp_path / "a.fbin").write_bytes(fbin(np.zeros((rows, 2), "f4")))
    assert daemon.json("load", "read", tmp_path / "a.fbin")["rows"] == rows
