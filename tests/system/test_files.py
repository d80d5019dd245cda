"""What knn makes of files."""

import gzip
import io
import re

import numpy as np
import pytest

from programs import rows_of

POINTS = [(1, 2), (3, 4), (5, 6)]
# Their ids and distances from (3, 4) and from (6, 6).
QUERIES = b"3,4\n6,6\n"
EXPECTED = [(0, 0, 1, 0), (1, 0, 2, 1)]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def with_header(text, body=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + body


@pytest.fixture(params=["file", "pipe"])
def load(request, daemon, tmp_path):
    def load_bytes(content, *options, status=0):
        (tmp_path / "points").write_bytes(content)
        path = "-" if request.param == "pipe" else tmp_path / "points"
        return daemon.knn("load", "read", path, *options, stdin=content, status=status).stderr

    return load_bytes


def nearest(daemon, queries=QUERIES, *options):
    return rows_of(daemon.knn("query", "read", "-", "-k", 1, *options, stdin=queries).stdout)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "f2", "g", "i1", ">i2", "u4", ">i8"])
def test_npy_types_and_layouts(daemon, load, dtype, order):
    load(npy(np.array(POINTS, dtype, order=order)))
    assert nearest(daemon) == EXPECTED
    assert daemon.json("info", "read")["dtype"] == ("f32" if dtype[-2:] in ("f2", "f4") else "f64")


@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 127], "i1"),
        np.array([-(2**62), 2**63 - 1], ">i8"),
        np.array([2**64 - 1, 2**63], "u8"),
        np.array([-65504, 6e-8, 0.333], ">f2"),
        np.array([True, False]),
    ],
    ids=lambda values: values.dtype.str,
)
def test_npy_values_arrive_whole(daemon, load, values):
    load(npy(values))
    assert nearest(daemon, npy(values.astype("f8"))) == [(i, 0, i, 0) for i in range(len(values))]


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_npy_versions(daemon, load, version):
    load(npy(POINTS, version))
    assert nearest(daemon) == EXPECTED


def test_npy_from_another_writer(daemon, load):
    header = '{"shape":(3L,2L),"fortran_order":False,"descr":"|u1"}\n'
    load(with_header(header, bytes([1, 2, 3, 4, 5, 6])))
    assert nearest(daemon) == EXPECTED


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_large_npy_with_chosen_columns(daemon, load, layout):
    wide = np.random.default_rng(7).random((600_000, 3))
    load(npy(layout(wide)), "--columns", "2,0")
    assert nearest(daemon, npy(wide[::1000, [2, 0]])) == [(i, 0, i * 1000, 0) for i in range(600)]


CLEAN = {
    "no header": "1,2\n3,4\n5,6\n",
    "header": "x,y\n1,2\n3,4\n5,6",
    "mark and CRLF": "\ufeffx,y\r\n1,2\r\n3,4\r\n5,6\r\n",
    "mark without header": "\ufeff1,2\n3,4\n5,6\n",
    "CR": "x,y\r1,2\r3,4\r5,6\r",
    "comments and blanks": "# made by hand, twice\n\nx,y\n1,2\n  \n# more\n3,4\n5,6\n\n",
    "quotes and padding": '"x" , "y"\n"1", 2\n 3 ,"4"\n+5.0,0.6e1\n',
    "text columns": 'id,x,note,y\n"a, b",1,"two\n# lines",2\nNan,3,,4\n"c ""d""",5,2024-01-02,6\n',
    "text without header": "a,1,2\nb,3,4\nc,5,6\n",
    "row labels": ",x,y\n0,1,2\n1,3,4\n2,5,6\n",
    "row labels and numbered columns": ",0,1\n0,1,2\n1,3,4\n2,5,6\n",
    "semicolons in a cell": "x,y,tags\n1,2,a;b\n3,4,c;d\n5,6,e;f\n",
    "tabs": "x\tthe name\ty\n1\ta, b\t2\n3\t\t4\n5\tc\t6\n",
    "semicolons": "x;y\n1;2\n3;4\n5;6\n",
    "blanks": "  1   2\n  3   4 \n  5   6\n",
    "trailing delimiters": "x,y,\n1,2,\n3,4,\n5,6,\n,,\n,,\n",
}


@pytest.mark.parametrize("kind", CLEAN)
def test_csv_as_people_save_it(daemon, load, kind):
    load(CLEAN[kind].encode())
    assert nearest(daemon) == EXPECTED
    assert daemon.json("info", "read")["rows"] == 3


def test_large_csv_keeps_every_digit(daemon, load):
    points = np.random.default_rng(8).random((70_000, 2)) + 5e6
    text = "".join(f'{x!r},"a\r\nb",{y!r}\r\n' for x, y in points.tolist()).encode()
    load(text)
    assert nearest(daemon, text) == [(i, 0, i, 0) for i in range(len(points))]
    assert "line 140001, column 2" in load(text + b"1,a,b\r\n", status=1)


def test_columns_by_name_or_number(daemon, load):
    text = b"id,Y,X,name\n7,2,1,a\n8,4,3,b\n9,6,5,c\n"
    assert "taking columns id, Y, X; leaving out name" in load(text)
    for columns in ("X,Y", "2,1", "x, 1"):
        load(text, "--columns", columns)
        assert daemon.json("info", "read")["columns"] == ["X", "Y"]
        assert nearest(daemon) == EXPECTED
    assert nearest(daemon, b"y,x\n4,3\n6,6\n") == EXPECTED
    assert nearest(daemon, b"y,x\n3,4\n6,6\n", "--columns", "y,x") == EXPECTED
    assert "no column 'z'; its columns are id, Y, X, name" in load(text, "--columns", "z", status=1)
    assert "no column '4'" in load(text, "--columns", "4", status=1)


def test_a_doubtful_header_is_settled_by_an_option(daemon, load):
    text = b"x,2024\n1,2\n3,4\n5,6\n"
    assert "--header" in load(text, status=1)
    assert "line 1, column 0" in load(text, "--no-header", status=1)
    load(text, "--header")
    assert nearest(daemon) == EXPECTED
    assert "if it numbers the columns, give --header" in load(b"0,1\n1,2\n3,4\n")
    assert daemon.json("info", "read")["points"] == 3


def test_queries_with_misplaced_columns_are_refused(daemon, load):
    load(b"ra,dec\n1,2\n")
    done = daemon.knn("query", "read", "-", "-k", 1, stdin=b"dec,ra_deg\n2,1\n", status=1)
    assert "column 'dec' is not where the index has it" in done.stderr
    assert nearest(daemon, b"1,2,\n") == [(0, 0, 0, 0)]


def test_rows_with_missing_values_keep_their_ids(daemon, load):
    text = b"x,y\n0,0\n#N/A,1\n,\n\n2,0\ninf,0\n4,\n"
    assert "row 1, column 0" in load(text, status=1)
    assert "skipped 4 invalid rows" in load(text, "--skip-invalid")
    assert nearest(daemon, b"2,1\n") == [(0, 0, 3, 1)]


def labels_of(daemon):
    """Those of the index of POINTS, in their order."""
    return [row[2] for row in nearest(daemon, npy(POINTS))]


def with_ids(ids, dtype, order="C"):
    return npy(
        np.array([(x, id, y) for id, (x, y) in zip(ids, POINTS, strict=True)], dtype, order=order)
    )


EXTREMES = [2**53 + 1, -(2**63), 2**63 - 1]


@pytest.mark.parametrize(
    ("dtype", "order", "ids"),
    [
        ("<i8", "C", EXTREMES),
        (">i8", "F", EXTREMES),
        ("u8", "C", [2**63 - 1, 0, 0]),
        (">i2", "C", [-1, 300, -300]),
        ("f8", "F", [2**53 - 1, 1 - 2**53, 0]),
        ("f4", "C", [2**24 - 1, -7, 0]),
    ],
)
def test_npy_labels_arrive_whole(daemon, load, dtype, order, ids):
    said = load(with_ids(ids, dtype, order), "--id-column", 1)
    assert "taking columns 0, 2; ids from 1" in said
    assert labels_of(daemon) == ids


def test_csv_labels_arrive_whole(daemon, load):
    def text(*ids):
        return "x,id,y\n1,{},2\n3,{},4\n5,{},6\n".format(*ids).encode()

    assert "taking columns x, y; ids from id" in load(text(*EXTREMES), "--id-column", "id")
    assert labels_of(daemon) == EXTREMES
    load(text('" +007 "', "-12.0", "1.230000000000000000e+02"), "--id-column", 1)
    assert labels_of(daemon) == [7, -12, 123]
    load(b",x,y\n9,1,2\n8,3,4\n7,5,6\n", "--id-column", 0)
    assert labels_of(daemon) == [9, 8, 7]
    assert "no column 'name'" in load(text(1, 2, 3), "--id-column", "name", status=1)


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("", "missing"),
        ("NA", "missing"),
        ("1.5", "not a whole number"),
        ("1.00000000000000000001", "not a whole number"),
        ("5e-1", "not a whole number"),
        ("NGC 224", "not a whole number"),
        ("0x10", "not a whole number"),
        (2**63, "beyond the range"),
        (-(2**63) - 1, "beyond the range"),
        ("9007199254740992.0", "may have lost digits"),
        ("1.23457E+11", "may have lost digits"),
    ],
)
def test_a_bad_csv_label_is_refused_by_line(load, cell, why):
    text = f"id,x\n1,1\n\n{cell},2\n".encode()
    said = load(text, "--id-column", "id", "--skip-invalid", status=1)
    assert re.search(f"line 4, column 0, id: '{re.escape(str(cell))}' .*{why}", said)


@pytest.mark.parametrize(
    ("dtype", "id", "why"),
    [
        ("f8", np.nan, "missing"),
        ("f8", 0.5, "not a whole number"),
        ("f8", -(2**53), "may have lost digits"),
        ("f4", 2**24, "may have lost digits"),
        ("f2", 2**11, "may have lost digits"),
        ("f8", np.inf, "beyond the range"),
        ("u8", 2**63, "beyond the range"),
    ],
)
def test_a_bad_npy_label_is_refused_by_row(load, dtype, id, why):
    said = load(with_ids([0, 1, id], dtype), "--id-column", 1, status=1)
    assert re.search(f"row 2, column 1: .*{why}", said)


@pytest.mark.parametrize(
    "content",
    [b"id,x\n7,0\n8,nan\n,\nNA,\n9,5\n", npy([(7, 0), (8, np.nan), *[(np.nan,) * 2] * 2, (9, 5)])],
    ids=["csv", "npy"],
)
def test_a_skipped_row_needs_no_label(daemon, load, content):
    assert "row 1, column 0" in load(content, "--id-column", 0, status=1)
    assert "skipped 3 invalid rows" in load(content, "--id-column", 0, "--skip-invalid")
    assert nearest(daemon, b"4\n") == [(0, 0, 9, 1)]
    assert nearest(daemon, b"4\n", "--row-numbers") == [(0, 0, 4, 1)]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_labels_stay_with_their_rows_in_a_large_file(daemon, load, layout):
    rows = np.arange(700_000)
    load(npy(layout(np.stack([rows, 2**62 - rows, rows], 1))), "--id-column", 1)
    found = nearest(daemon, npy(np.stack([rows, rows], 1)[::999]))
    assert [row[2] for row in found] == (2**62 - rows[::999]).tolist()


def test_a_query_file_may_have_other_columns(daemon, load):
    def said(queries, *options, status=0):
        done = daemon.knn("query", "read", "-", "-k", 1, *options, stdin=queries, status=status)
        assert status != 0 or rows_of(done.stdout) == [(0, 0, 8, 0)]
        return done.stderr

    load(b"id,x,y\n7,1,2\n8,3,4\n", "--id-column", "id")
    assert "taking columns x, y; leaving out id, mass" in said(b"y,id,x,mass\n4,1,3,9\n")
    assert "--id-column leaves out" in said(b"n,a,b\n1,3,4\n", status=1)
    assert "taking columns a, b; leaving out n" in said(b"n,a,b\n1,3,4\n", "--id-column", "n")
    assert "taking columns 0, 1; leaving out 2" in said(npy([(3, 4, 0.5)]), "--id-column", 2)
    assert "no column 'id'" in said(b"x,y\n3,4\n", "--id-column", "id", status=1)
    assert "not where the index has it" in said(b"id,x\n3,4\n", status=1)


def test_a_header_alone_is_an_empty_table(daemon, load):
    load(b"x,y\n")
    assert nearest(daemon) == []
    load(npy(POINTS))
    for nothing in (b"", b"x,y\n", npy(np.empty((0, 2)))):
        assert nearest(daemon, nothing) == []


def claiming(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(256))


REFUSED = {
    "wraps at 32 bits": (claiming((2**26 + 1, 64)), "size"),
    "wraps at 64 bits": (claiming((2**58 + 1, 64)), "wrong size"),
    "truncated": (npy(POINTS)[:-1], "wrong size: it holds fewer"),
    "truncated in Fortran order": (npy(np.asfortranarray(POINTS))[:-1], "it holds fewer"),
    "too long": (npy(POINTS) + bytes(8), "wrong size: it holds more"),
    "truncated header": (npy(POINTS)[:40], "ends within its .npy header"),
    "damaged header": (with_header("{'descr': '<f4', 'shape': (-1,)}"), "header is damaged"),
    "future version": (b"\x93NUMPY\x04\x00" + bytes(99), "version 4"),
    "three axes": (npy(np.zeros((2, 2, 2))), "3 axes"),
    "no axes": (npy(np.float64(1)), "0 axes"),
    "no columns": (npy(np.zeros((2, 0))), "0 columns"),
    "too many columns": (npy(np.zeros((2, 1025))), "1 to 1024 dimensions"),
    "complex": (npy(np.zeros((2, 2), "c8")), "real numbers"),
    "structured": (npy(np.zeros(2, "f4,f4")), "structured array"),
    "empty": (b"", "empty"),
    "no numbers": (b"a,b\nc,d\n", "no column of numbers"),
    "bad cell": (b"x,y\n1,2\n3,4o\n", "line 3, column 1, y: '4o' is not a number"),
    "decimal commas": (b"x;y;z\n1;2,5;3\n4;5,5;6\n", "line 2, column 1, y: '2,5'"),
    "all NaN": (b"x,y\n1,nan\n2,nan\n", "row 0, column 1"),
    "late numbers": (b"1,\n" * 400_000 + b"2,3\n", "line 400001, column 1: .*left out as empty"),
    "row or comment": (b"name,x\na,0\n#2 pit,1\n", "line 3: if this is a row"),
    "PLY": (b"ply\nformat ascii 1.0\n", "it is PLY"),
    "ragged": (b"1,2\n3,4\n5,6,7\n", "line 3: there are 3 cells"),
    "open quote": (b'1,2,a\n3,4,"b\n5,6,c\n', "line 2: a quote is never closed"),
    "stray quote": (b'1,2,a\n3,4,"b"c\n5,6,"d"\n', "line 2: a quote is out of place"),
    "UTF-16": ("1,2\n".encode("utf-16"), "UTF-16"),
    "gzip": (gzip.compress(b"1,2\n"), "zcat"),
    "binary": (bytes(100), "neither a .npy file nor text"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_bad_file_is_refused_and_the_old_index_stays(daemon, load, kind):
    content, why = REFUSED[kind]
    load(npy(POINTS))
    assert re.search(why, load(content, status=1))
    assert nearest(daemon) == EXPECTED
