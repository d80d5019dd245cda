"""Which columns of a file knn takes: coordinates, labels, and those that it keeps."""

import csv
import io
import re

import numpy as np
import pytest

from programs import knn, rows_of
from sample_tables import EXPECTED, POINTS, nearest
from writers import fits, npy, records

pytestmark = pytest.mark.data_only


def test_columns_by_name_or_number(daemon, read):
    text = b"id,Y,X,name\n7,2,1,a\n8,4,3,b\n9,6,5,c\n"
    assert "taking columns Y, X; leaving out id, name" in read(text)
    for columns in ("X,Y", "2,1", "x, 1"):
        read(text, "--columns", columns)
        assert daemon.json("info", "read")["columns"] == ["X", "Y"]
        assert nearest(daemon) == EXPECTED
    assert nearest(daemon, b"y,x\n4,3\n6,6\n") == EXPECTED
    assert nearest(daemon, b"y,x\n3,4\n6,6\n", "--columns", "y,x") == EXPECTED
    assert "no column 'z'; its columns are id, Y, X, name" in read(text, "--columns", "z", status=1)
    assert "no column '4'" in read(text, "--columns", "4", status=1)


def test_queries_with_misplaced_columns_are_refused(daemon, read):
    read(b"g,r\n1,2\n")
    done = daemon.knn("query", "read", "-", "-k", 1, stdin=b"r,i\n2,1\n", status=1)
    assert "column 'r' is not where the index has it" in done.stderr
    assert nearest(daemon, b"1,2,\n") == [(0, 0, 0, 0)]


def test_rows_with_missing_values_keep_their_ids(daemon, read):
    text = b"x,y\n0,0\n#N/A,1\n,\n\n2,0\ninf,0\n4,\n"
    assert "line 3, row 1, column 0, x: '#N/A' is missing" in read(text, status=1)
    said = read(text, "--skip-invalid")
    assert "skipped 3 invalid rows" in said and "take no id (1, from line 4)" in said
    assert nearest(daemon, b"2,1\n") == [(0, 0, 2, 1)]
    done = daemon.knn("query", "read", "-", "-k", 1, stdin=b"n,x,y\na,1,2\nb,3,\n", status=1)
    assert "line 3, row 1, column 2, y: '' is missing" in done.stderr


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
def test_npy_labels_arrive_whole(daemon, read, dtype, order, ids):
    said = read(with_ids(ids, dtype, order), "--id-column", 1)
    assert "taking columns 0, 2; ids from 1" in said
    assert labels_of(daemon) == ids


def test_csv_labels_arrive_whole(daemon, read):
    def text(*ids):
        return "x,id,y\n1,{},2\n3,{},4\n5,{},6\n".format(*ids).encode()

    assert "taking columns x, y; ids from id" in read(text(*EXTREMES), "--id-column", "id")
    assert labels_of(daemon) == EXTREMES
    read(text('" +007 "', "-12.0", "1.230000000000000000e+02"), "--id-column", 1)
    assert labels_of(daemon) == [7, -12, 123]
    read(b",x,y\n9,1,2\n8,3,4\n7,5,6\n", "--id-column", 0)
    assert labels_of(daemon) == [9, 8, 7]
    assert "no column 'name'" in read(text(1, 2, 3), "--id-column", "name", status=1)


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
def test_a_bad_csv_label_is_refused_by_line(read, cell, why):
    text = f"id,x\n1,1\n\n{cell},2\n".encode()
    said = read(text, "--id-column", "id", "--skip-invalid", status=1)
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
def test_a_bad_npy_label_is_refused_by_row(read, dtype, id, why):
    said = read(with_ids([0, 1, id], dtype), "--id-column", 1, status=1)
    assert re.search(f"row 2, column 1: .*{why}", said)


@pytest.mark.parametrize(
    "content",
    [
        b"id,x\n7,0\n8,nan\n,nan\nNA,\n9,5\n",
        npy([(7, 0), (8, np.nan), *[(np.nan,) * 2] * 2, (9, 5)]),
    ],
    ids=["csv", "npy"],
)
def test_a_skipped_row_needs_no_label(daemon, read, content):
    assert "row 1, column 1" in read(content, "--id-column", 0, status=1)
    assert "skipped 3 invalid rows" in read(content, "--id-column", 0, "--skip-invalid")
    assert nearest(daemon, b"4\n") == [(0, 0, 9, 1)]
    assert nearest(daemon, b"4\n", "--row-numbers") == [(0, 0, 4, 1)]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_labels_stay_with_their_rows_in_a_large_file(daemon, read, layout):
    rows = np.arange(700_000)
    read(npy(layout(np.stack([rows, 2**62 - rows, rows], 1))), "--id-column", 1)
    found = nearest(daemon, npy(np.stack([rows, rows], 1)[::999]))
    assert [row[2] for row in found] == (2**62 - rows[::999]).tolist()


def test_a_query_file_may_have_other_columns(daemon, read):
    def said(queries, *options, status=0):
        done = daemon.knn("query", "read", "-", "-k", 1, *options, stdin=queries, status=status)
        assert status != 0 or rows_of(done.stdout) == [(0, 0, 8, 0)]
        return done.stderr

    read(b"id,x,y\n7,1,2\n8,3,4\n", "--id-column", "id")
    assert "taking columns x, y; leaving out id, mass" in said(b"y,id,x,mass\n4,1,3,9\n")
    assert "--id-column leaves out" in said(b"n,a,b\n1,3,4\n", status=1)
    assert "taking columns a, b; leaving out n" in said(b"n,a,b\n1,3,4\n", "--id-column", "n")
    assert "taking columns 0, 1; leaving out 2" in said(npy([(3, 4, 0.5)]), "--id-column", 2)
    assert "no column 'id'" in said(b"x,y\n3,4\n", "--id-column", "id", status=1)
    assert "not where the index has it" in said(b"n,x\n3,4\n", status=1)


def test_a_header_alone_is_an_empty_table(daemon, client, read):
    client.drop_if_present("read")
    read(b"x,y\n")
    assert nearest(daemon) == []
    read(npy(POINTS))
    for nothing in (b"", b"x,y\n", b"name,a,b\n", npy(np.empty((0, 2)))):
        assert nearest(daemon, nothing) == []


# ---- Longitude and latitude ----

SKY = {
    "dec,ra": "ra, dec",
    "Latitude , Longitude": "Longitude, Latitude",
    "lat,lng": "lng, lat",
    "DEJ2000,RAJ2000": "RAJ2000, DEJ2000",
    "DE_ICRS,RA_ICRS": "RA_ICRS, DE_ICRS",
    "DEdeg,RAdeg": "RAdeg, DEdeg",
    "Dec (deg),Right Ascension (deg)": r"Right Ascension \(deg\), Dec \(deg\)",
    "DELTA_J2000,ALPHA_J2000": "ALPHA_J2000, DELTA_J2000",
    "decimalLatitude,decimalLongitude": "decimalLongitude, decimalLatitude",
    "pickup_lat,pickup_lon": "pickup_lon, pickup_lat",
    "GPSLatitude,GPSLongitude": "GPSLongitude, GPSLatitude",
    "lat1,lon1": "lon1, lat1",
    "dec_lat_va,dec_long_va": "dec_long_va, dec_lat_va",
    "Lat (N),Lon (dec deg)": r"Lon \(dec deg\), Lat \(N\)",
    "INTPTLAT,INTPTLONG": "INTPTLONG, INTPTLAT",
    "Y,X": "X, Y",
    "b,l": "l, b",
    "GLAT,GLON": "GLON, GLAT",
}
DECOYS = "id,ra_error,dec_error,pmRA,pmDE,e_RAdeg,ra_dec_corr,plate"


@pytest.mark.parametrize("names", SKY)
def test_a_sphere_finds_its_columns(daemon, read, names):
    text = f"{DECOYS},{names}\n" + "".join(f"{'1,' * 8}{lat},{lon}\n" for lon, lat in POINTS)
    assert re.search(
        f"taking columns {SKY[names]} as longitude and", read(text.encode(), "--metric", "sphere")
    )
    assert nearest(daemon, npy([(3, 4)])) == [(0, 0, 1, 0)]


def test_queries_on_a_sphere_may_have_other_names(daemon, read):
    def said(queries, *options, status=0):
        done = daemon.knn("query", "read", "-", "-k", 1, *options, stdin=queries, status=status)
        assert status != 0 or rows_of(done.stdout) == [(0, 0, 1, 0)]
        return done.stderr

    read(b"glon,glat,dec,ra\n0,0,2,1\n0,0,4,3\n", "--metric", "sphere")
    assert "taking columns lon, lat as" in said(b"mass,lat,lon\n9,4,3\n")
    assert "taking columns RA, DEC as" in said(fits(records(DEC=[4.0], RA=[3.0], MAG=[9.0])))
    assert "taking columns 0, 1 as longitude and latitude" in said(npy([(3, 4)]))
    for header in (b"# lat lon\n", b"# dec ra\n# by me\n", b"#Lat (N),Lon (E)\n\n"):
        said(header + b"4,3\n")
    for names in (b"glon,glat", b"l,b", b"gal_lon,gal_lat", b"ecl_lon,ecl_lat"):
        assert "another frame" in said(names + b"\n3,4\n", status=1)
    assert "only 'ra' is named as one" in said(b"id,ra\n3,4\n", status=1)
    assert "only 'lat' is named as one" in said(b"lat,u\n4,3\n", status=1)
    assert "'a_lon' or 'b_lon' could be" in said(
        b"p,q,a_lon,a_lat,b_lon,b_lat\n" + b"1," * 5 + b"1\n", status=1
    )
    assert "taking columns ra, dec as" in said(b"ra,dec,mag\n00:12:00,+04:00:00,9\n")
    assert "choose those two by --columns" in said(b"p,q,r\n3,4,5\n", status=1)
    assert "'lon' as the longitude" in said(b"lat,lon\n4,3\n", "--columns", "lat,lon")
    assert "longitude comes first" in said(b"lat,u\n4,3\n", "--columns", "lat,u", status=1)
    assert "another frame" in said(b"l,b\n3,4\n", "--columns", "l,b")


# ---- --keep ----


def table_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_kept_columns_follow_every_line_of_their_query(daemon, read):
    read(npy(POINTS))
    queries = "id;name;a;b\n007;Zoë;3;4,0\n1,5;far;90;90\n9007199254740993;b;6;6\n".encode()

    def lines(*question):
        command = [question[0], "read", "-", *question[1:], "--keep", "name,id"]
        return daemon.knn(*command, stdin=queries).stdout.splitlines()

    assert lines("query", "-k", 2, "--max-distance", 3, "--ids-only") == [
        "query,rank,id,name,query_id",
        "0,0,1,Zoë,007",
        "0,1,0,Zoë,007",
        "2,0,2,b,9007199254740993",
    ]
    assert lines("radius", "-r", 1)[1:] == ["0,0,1,0,Zoë,007", "2,0,2,1,b,9007199254740993"]
    assert lines("radius", "-r", 1, "--count")[2] == "1,0,far,1.5"
    assert lines("query", "-k", 1, "--kth")[:2] == ["query,distance,name,query_id", "0,0,Zoë,007"]


def test_kept_text_reads_back_and_is_never_a_formula(daemon, read):
    plain = ["a, b", 'say "hi"', "two\nlines", " padded ", "a;b", "", "-5", "+1e3", "a=b", "東京"]
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =cmd|' /C calc'!A0", "\t=1,2", "-inf"]
    text = io.StringIO()
    rows = [("=name", "x", "y"), *((cell, 3, 4) for cell in plain + formulas)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    read(npy(POINTS))
    strings = records(**{"=name": plain + formulas, "x": [3] * 17, "y": [4] * 17})
    for queries in (text.getvalue().encode(), npy(strings)):
        done = daemon.knn("query", "read", "-", "-k", 1, "--keep", 0, stdin=queries)
        kept = [row[4] for row in table_of(done.stdout)]
        if queries.startswith(b"\x93"):
            kept[4] += " "  # a binary field's padding is not text
        assert kept == ["'=name", *plain, *("'" + formula for formula in formulas)]


def test_kept_numbers_read_back_exactly(daemon, read):
    random = np.random.default_rng(9)
    count = 30_000
    reals = random.normal(size=count) * 10.0 ** random.integers(-15, 25, count)
    columns = {
        "a": reals,
        "b": reals.astype("f4"),
        "c": random.integers(2**64, size=count, dtype="u8"),
    }
    columns["a"][:2] = columns["b"][:2] = 17.1, np.nan
    read(npy(POINTS))
    queries = npy(records(x=np.ones(count), y=np.ones(count), **columns))
    done = daemon.knn("radius", "read", "-", "-r", 1, "--keep", "a,b,c", stdin=queries)
    a, b, c = list(zip(*table_of(done.stdout)[1:], strict=True))[4:]
    assert a[:2] == b[:2] == ("17.1", "")
    assert np.array_equal(np.array(a[2:], "f8"), reals[2:])
    assert np.array_equal(np.array(b[2:], "f4"), columns["b"][2:])
    assert list(map(int, c)) == columns["c"].tolist()


@pytest.mark.parametrize("question", [("query", "-k", 1), ("radius", "-r", 0)], ids=["k", "r"])
def test_kept_columns_stay_with_their_rows_in_a_large_file(daemon, read, question):
    rows = np.arange(300_000)
    read(npy(POINTS))
    queries = npy(np.asfortranarray(np.column_stack([np.array(POINTS)[rows % 3], -rows])))
    done = daemon.knn(question[0], "read", "-", *question[1:], "--keep", 2, stdin=queries)
    lines = [f"{row},0,{row % 3},0,{-row}" for row in rows]
    assert done.stdout.splitlines() == ["query,rank,id,distance,query_2", *lines]


def test_a_self_join_keeps_columns_of_its_points(here):
    (here / "p.csv").write_text("name,x,y\na,0,0\nb,,1\nc,3,4\n")
    options = ["--points", "p.csv", "--self", "-k", 1, "--skip-invalid", "--keep", "name"]
    assert knn("query", *options).stdout.splitlines()[1:] == ["0,0,2,5,a", "2,0,0,5,c"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("query a --self -k 1 --keep x", "no use for --keep"),
        ("query a --self -k 1 --header", "no use for options about one"),
        ("query --points - --self -k 1 --keep x", "regular file"),
        ("query a b -k 1 --keep x --out-ids c", "needs -o"),
        ("pairs a b --edges 0,1 --keep x", "does not take --keep"),
        ("load a b --delimiter ab", "expected comma"),
        ("load a b --decimal ;", "expected point or comma"),
        ("load a b --ignore-lines 3-2", "as in 1-3,7"),
        ("load a b --ignore-lines 0", "from 1"),
        ("load a b --format xlsx", "expected csv"),
        ("load a b --points-hdu 1", "does not take --points-hdu"),
    ],
)
def test_options_about_files_are_checked(words, why):
    assert why in knn(*words.split(), status=2).stderr


def test_each_file_can_have_its_own_options(here):
    (here / "p").write_text("1,5\t2\n3,25\t4\n")
    (here / "q").write_text("total\n3.25:4\n")
    options = ["--points-decimal", "comma", "--points-delimiter", "tab", "--delimiter", ":"]
    assert rows_of(knn("query", "--points", "p", "q", "-k", 1, *options).stdout) == [(0, 0, 1, 0)]


def test_what_settles_the_queries_leaves_the_points_alone(here):
    (here / "p").write_text("0\t0\n1.250\t2\n")
    (here / "q").write_text("x;y\noops\n1,25;2\n")
    options = ["-k", 1, "--ignore-lines", 2, "--header", "--decimal", "comma"]
    assert rows_of(knn("query", "--points", "p", "q", *options).stdout) == [(0, 0, 1, 0)]
    assert "start with --points-" in knn("query", "--points", "q", "p", "-k", 1, status=1).stderr
    assert rows_of(knn("query", "--points", "q", "q", *options).stdout) == [(0, 0, 0, 0)]
