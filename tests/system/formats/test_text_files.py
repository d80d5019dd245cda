"""What knn makes of text."""

import gzip
import re

import numpy as np
import pytest

from programs import run
from sample_tables import EXPECTED, POINTS, each_itself, nearest
from writers import npy

pytestmark = pytest.mark.data_only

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
    "decimal commas": "x;y\n1,0;2\n0,3e1;4,00\n5;,6E+1\n",
    "decimal commas without header": "1,0;2,0\n3,0;4,0\n5,0;6,0\n",
    "decimal commas and blanks": "1,0 2,0\n3,0 4,0\n5,0 6,0\n",
    "decimal commas and tabs": "1,0\t2,0\n3,0\t4,0\n5,0\t6,0\n",
    "decimal commas in quotes": 'x,y\n"1,0","2,0"\n"3,0",4\n5,"6,0"\n',
    "dates with points": "Tag;x;y\n01.02.2024;1,0;2\n02.02.2024;3,0;4\n03.02.2024;5,0;6\n",
    "numbers in a cell": "x,y,tags\n1,2,7;8;9\n3,4,7;8;9\n5,6,7;8;9\n",
    "numbers in names": "NGC 224\t1\t2\nNGC 598\t3\t4\nM 31\t5\t6\n",
    "spaced digits and tabs": "00 42 44.3\t1\t2\n01 33 50.9\t3\t4\n02 00 00.0\t5\t6\n",
    "spaced digits and commas": "0 42 44 3,1.0,2.0\n1 33 50 9,3.0,4.0\n2 0 0 0,5.0,6.0\n",
    "two words above spaced digits": "the code\tx\ty\n5 12\t1\t2\n5 98\t3\t4\n5 1\t5\t6\n",
    "bars in a cell": "1,2,3|4\n3,4,5|6\n5,6,7|8\n",
    "units in names": "Sites,\nx/m,y/m\n1,2\n3,4\n5,6\n",
    "a row commented out": "#version 2\n1,2\n#9,9\n3,4\n5,6\n",
    "a remark with commas": "name,x,y\na,1,2\n# checked, twice, 2024\nb,3,4\nc,5,6\n",
    "a row commented out among blanks": "a 1 2\n# z 9 9\nb 3 4\nc 5 6\n",
    "a rule above the header": "= ===\nx y\n= ===\n1 2\n3 4\n5 6\n",
    "times": "2024-01-02 10:00:00,1,2\n2024-01-02 10:00:01,3,4\n2024-01-02 10:00:02,5,6\n",
    "bars": "x|y\n1|2\n3|4\n5|6\n",
    "commas and blanks": "x, y\n1, 2\n3,\t4\n5, 6\n",
    "tabs and blanks": "x\ty\n1\t\t2\n3 \t4\n5\t6\n",
    "quotes and blanks": '"the name" x y\n"a b" 1 2\n"" 3 4\nc 5 6\n',
    "inch marks": 'x,y,size\n1,2,5" pipe\n3,4,12°30\'45"\n5,6,a\n',
    "Fortran's exponent": "x y\n0.1D+01 2.\n3 4\n5 60e-1\n",
    "mixed endings": "x,y\r\n1,2\n3,4\r5,6\r\n\x1a",
    "empty rows": ",\nx,y\n,\n1,2\n , \n3,4\n5,6\n,\n",
    "title": "Stars of the north\nx,y\n1,2\n3,4\n5,6\n",
    "title with a delimiter": "Stars, northern\n\nx,y\n1,2\n3,4\n5,6\n",
    "title with a quote": '"Stars" of 2024\nx;y\n1;2\n3;4\n5;6\n',
    "title over blanks": "Scan 12 of 2024, in metres\nx y\n1 2\n3 4\n5 6\n",
    "title without header": "Stars\n1.0,2\n3,4\n5,6\n",
    "title as wide as a row": "My scan\nx y\n1 2\n3 4\n5 6\n",
    "title as wide, over tabs": "My scan\na\tb\n1\t2\n3\t4\n5\t6\n",
    "padded title": "Stars,,\n,,\nname,x,y\na,1,2\nb,3,4\nc,5,6\n",
    "details of an export": "Made by,us,\nRows,3,\nname,x,y\na,1,2\nb,3,4\nc,5,6\n",
    "group names": ",position,\nname,x,y\na,1,2\nb,3,4\nc,5,6\n",
    "Excel's separator": "sep=;\nx;y\n1;2\n3;4\n5;6\n",
    "units and a rule": "x\ty\ndeg\t[m]\n---\t--\n1\t2\n3\t4\n5\t6\n",
    "R's header": '"x" "y"\n"1" 1 2\n"7" 3 4\n"9" 5 6\n',
    "a delimiter after rows only": "x,y\n1,2,\n3,4,\n5,6,\n",
    "a delimiter after the header only": "x,y,\n1,2\n3,4\n5,6\n",
    "a column called as a format": "LASF,PAR1\n1,2\n3,4\n5,6\n",
}


@pytest.mark.parametrize("kind", CLEAN)
def test_text_as_people_save_it(daemon, read, kind):
    read(CLEAN[kind].encode())
    assert nearest(daemon) == EXPECTED
    assert daemon.json("info", "read")["rows"] == 3


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("encoding", "option"),
    [
        ("utf-8", None),
        ("utf-16", None),
        ("utf-32", None),
        ("utf-8-sig", "cp1252"),
        ("utf-16", "utf-8"),
        ("cp1252", "windows-1252"),
        ("utf-16-le", "UTF-16LE"),
        ("utf-16-be", "UTF-16BE"),
        ("gb18030", "GB18030"),
    ],
)
def test_a_mark_or_else_an_option_names_the_encoding(daemon, read, encoding, option, compress):
    text = " Größe ;Höhe €;Ort\r\n1,0;2;Köln\r\n3;4;Gießen\r\n5;6;a\r\n"
    content, columns = compress(text.encode(encoding)), ("--columns", "GRößE,höhe €")
    if encoding not in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert "--encoding" in read(content, *columns, status=1)
        assert "--encoding" in read(content, status=1)
    read(content, *columns, *(("--encoding", option) if option else ()))
    assert daemon.json("info", "read")["columns"] == ["Größe", "Höhe €"]
    assert nearest(daemon) == EXPECTED


def test_only_the_bytes_that_are_used_need_decoding(daemon, read):
    text = "Miejscowość,x,y,name\nŁódź,3,4,Łódź\n".encode("cp1250")
    read(text)
    assert nearest(daemon, text) == each_itself(1)

    def kept(columns, *options, status=0):
        question = ["query", "read", "-", "-k", 1, "--keep", columns, *options]
        return daemon.knn(*question, stdin=text, status=status)

    assert re.search("line 2, column 3, name: .*--encoding", kept("name", status=1).stderr)
    assert re.search("the name of column 0, .*--encoding", kept("0", status=1).stderr)
    assert kept("0", "--encoding", "cp1250").stdout.split() == [
        "query,rank,id,distance,Miejscowość",
        "0,0,0,0,Łódź",
    ]
    for cell in ("12.5°", "1\u00a0234"):
        assert "--encoding" in read(f"a;b\n1;{cell}\n".encode("cp1252"), status=1)


@pytest.mark.parametrize("encoding", ["iso2022_jp", "shift_jis", "utf-16"])
def test_characters_and_shifts_may_straddle_the_buffer(daemon, read, encoding):
    names = ["東京" * (1 + row % 7) for row in range(70_000)]
    text = "".join(f"{name},1,2\n" for name in names).encode(encoding)
    read(npy(POINTS))
    question = ["--keep", 0, "--encoding", encoding.replace("iso2022_", "iso-2022-")]
    done = daemon.knn("query", "read", "-", "-k", 1, *question, stdin=text)
    assert [line.split(",")[4] for line in done.stdout.split()[1:]] == names


def test_a_name_is_found_however_unicode_spells_it(daemon, read):
    for header, asked in (("Ho\u0308he", "Höhe"), ("Höhe", "Ho\u0308he")):
        read(f"a,{header}\n1,2\n".encode(), "--columns", asked)
        assert daemon.json("info", "read")["columns"] == ["Höhe"]


def test_the_locale_changes_nothing(daemon, read, tmp_path):
    run("localedef", "--inputfile=de_DE", "--charmap=ISO-8859-1", tmp_path / "de_DE")
    read(npy(POINTS))
    for locale, mark in (("C", "."), ("de_DE", ",")):
        env = {"LC_ALL": locale, "LOCPATH": str(tmp_path)}
        assert run("locale", "decimal_point", env=env).stdout.strip() == mark
        done = daemon.knn("query", "read", "-", "-k", 1, stdin=b"3;4,5\n", env=env)
        assert done.stdout.endswith("0,0,1,0.5\n")


@pytest.mark.parametrize("header", ["# y x", "#y\tx", "// y x", "#y,x", "# y x\n# deg deg\n"])
def test_a_comment_may_be_the_header(daemon, read, header):
    read(b"x,y\n1,2\n3,4\n5,6\n")
    assert nearest(daemon, f"# some stars\n{header}\n4 3\n6 6\n".encode()) == EXPECTED
    assert nearest(daemon, f"{header}\n4 3\n6 6\n".encode(), "--header") == EXPECTED
    assert nearest(daemon, f"{header}\n3 4\n6 6\n".encode(), "--no-header") == EXPECTED


def test_what_is_passed_over_is_said(read):
    said = read(b"Stars\nof 2024\n\nx,y\nm,m\n1,2\n")
    assert "lines 1 to 2, as a title" in said and "line 5, as part of the header" in said
    assert "if it parts thousands, give --decimal point" in read(b"1,234;2\n")
    assert "if it parts thousands, give --decimal comma" in read(b"1.234;2\n")


def test_what_could_shift_ids_is_said_and_can_be_changed(daemon, read):
    dittos = b'name,x,y\na,1,2\n",3,4\n",5,6\n'
    assert "join lines into rows (1, from line 3), unless you give --no-quotes" in read(dittos)
    read(dittos, "--no-quotes")
    assert nearest(daemon) == EXPECTED
    read(b"x,y\n,\n3,4\n5,6\n", "--count-empty-rows", "--skip-invalid")
    assert nearest(daemon) == EXPECTED
    assert "if it numbers the columns" in read(b"0\n1.5\n2.5\n")
    assert "taking columns 0, 1" in read(b"1,5\n2,25\n")
    assert "only comments" in read(b"#a,1,2\n", status=1)


def test_a_place_may_be_called_as_a_total_is(daemon, read):
    read(b"name,x,y\nBase,1,2\nHut,3,4\nSummit,4,6\nTotal,8,0\n")
    assert daemon.json("info", "read")["rows"] == 4


def test_a_few_numbers_do_not_make_names_a_coordinate(read):
    text = b"name,x,y\n" + b"a,1,2\n" * 9 + b"1770,3,4\n"
    assert "taking columns x, y; leaving out name" in read(text)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0 255 0 9\n3 4 0 255 0 9\n",
        "//R G B Z Y X\n255 0 9 0 2 1\n255 0 9 0 4 3\n",
        "2\n1 2 0 -1024\n3 4 0 -1024\n",
        "2\ni = 1, E = -76.4\nO 1 2 0\nH 3 4 0\n",
        "2\nY X Elevation\n2 1 0\n4 3 0\n",
        "2\ntitle\n8 1 2 0\n1 3 4 0\n",
        "2\n\n8 1 2 0\n1 3 4 0\n",
        "2\n\n1 2 0 255 0 0\n3 4 0 255 0 0\n",
        "2\nwater in a box\n8 1 2 0\n1 3 4 0\n",
        "2\nProperties=id:I:1:species:S:1:q:R:1:pos:R:3\n7 O 0.5 1 2 0\n8 H 0.5 3 4 0\n",
        "id a b c d\n7 1 2 0 9\n8 3 4 0 9\n",
    ],
    ids=[
        "colours",
        "names",
        "a count",
        "chemistry",
        "two names",
        "types",
        "no remark",
        "a blank line",
        "a remark as wide",
        "extended",
        "ids",
    ],
)
def test_xyz_has_three_coordinates(daemon, read, text):
    read(text.encode(), name="scan.XYZ")
    assert nearest(daemon, b"1,2,0\n3,4,0\n") == each_itself(2)


def test_xyz_that_may_start_with_a_type_is_refused(daemon, read):
    text = b"8 1.0 2.0 0.0\n1 3.0 4.0 0.0\n"
    assert "an id or a type; choose by --columns" in read(text, name="a.xyz", status=1)
    assert "an id or a type" in read(b"1\ntitle\n1 8 0.5 0.5 0.5\n", name="a.xyz", status=1)
    for option in (("--columns", "1,2,3"), ("--id-column", 0)):
        read(text, *option, name="a.xyz")
        assert nearest(daemon, b"1,2,0\n3,4,0\n", "--row-numbers") == each_itself(2)


# The text, what its refusal says, and the option that then reads it as the points.
SETTLED = {
    "two headers": ("a,b\nc,d\n1,2\n", "line 1 or line 2 could be", "--ignore-lines 1", [(1, 2)]),
    "one column": ("x\n1,5\n2,5\n", "line 1: if it names one", "--decimal comma", [[1.5], [2.5]]),
    "two columns": ("x\n1,5\n2,5\n", "--ignore-lines 1", "--ignore-lines 1", [(1, 5), (2, 5)]),
    "thousands": ("1,234\t2\n", "line 1, column 0: .* either", "--decimal point", [(1234, 2)]),
    "thousandths": ("1,234\t2\n", "--decimal comma", "--decimal comma", [(1.234, 2)]),
    "grouped": (
        "1.234,5;\u22122 000\n",
        "only with --decimal comma",
        "--decimal ,",
        [(1234.5, -2000)],
    ),
    "totals": (
        "a,1,2\nb,3,4\nTotal,4,6\n",
        "line 3: .*totals",
        "--ignore-lines 3",
        [(1, 2), (3, 4)],
    ),
    "a footer": (
        "1,2\n3,4\n(2 rows)\nend\n",
        "line 3: .* 1 cell",
        "--ignore-lines 3-9",
        [(1, 2), (3, 4)],
    ),
    "totals below ids": (
        "1,1,2\n2,3,4\nSum:,4,6\n",
        "line 3",
        "--ignore-lines 3 --columns 1,2",
        POINTS[:2],
    ),
    "colours": (
        "c,x,y\n#f00,1,2\n#0f0,3,4\n",
        "line 2: .*--no-comments",
        "--no-comments",
        POINTS[:2],
    ),
    "a first label": (
        "#1 1 2\nb 3 4\n",
        "line 1: it could be a comment",
        "--no-comments",
        POINTS[:2],
    ),
    "an address": (
        "name,x,y\nA,1,2\n# 7 Bridge St,3,4\nC,5,6\n",
        "line 3: it could be a comment or a row",
        "--no-comments",
        POINTS,
    ),
    "rows commented out": (
        "name;x;y\nA;1;2\n# B;9;9\n // C;9;\nD;3;4\n",
        "line 3: .*--comments passes",
        "--comments",
        POINTS[:2],
    ),
    "frames": (
        "2\nt = 0\nO 1 2 0\nH 3 4 0\n2\nt = 1\nO 1 2 1\nH 3 4 1\n",
        "line 5: it is XYZ with several frames.* --ignore-lines 5-999999999999",
        "--ignore-lines 5-999999999999",
        [(1, 2, 0), (3, 4, 0)],
    ),
    "a German #N/A": ("x;y\n1;2\n#NV;3\n", "line 3: it could be", "--ignore-lines 3", POINTS[:1]),
    "quotes as text": ('"Big" Rock\t1\t2\nb\t3\t4\n', "--no-quotes", "--no-quotes", POINTS[:2]),
    "R without quotes": (
        "x y\n1 1 2\n2 3 4\n",
        "line 1: .*fewer",
        "--ignore-lines 1 --columns 1,2",
        POINTS[:2],
    ),
    "two delimiters": ("7;8;9,1.0,2.0\n", "by ';' or by ','", "--delimiter ,", POINTS[:1]),
    "another delimiter": ("1:2\n3:4\n", "no column of numbers", "--delimiter :", [(1, 2), (3, 4)]),
}


@pytest.mark.parametrize("kind", SETTLED)
def test_what_is_in_doubt_is_refused_until_an_option_settles_it(daemon, read, kind):
    text, why, option, points = SETTLED[kind]
    assert re.search(why, read(text.encode(), status=1))
    read(text.encode(), *option.split())
    assert daemon.json("info", "read")["rows"] == len(points)
    assert nearest(daemon, npy(points)) == each_itself(len(points))


def test_a_doubtful_header_is_settled_by_an_option(daemon, read):
    text = b"x,2024\n1,2\n3,4\n5,6\n"
    assert "--header" in read(text, status=1)
    assert "line 1, column 0" in read(text, "--no-header", status=1)
    read(text, "--header")
    assert nearest(daemon) == EXPECTED
    assert "if it numbers the columns, give --header" in read(b"0,1\n1,2\n3,4\n")
    assert daemon.json("info", "read")["points"] == 3


def test_large_csv_keeps_every_digit(daemon, read):
    points = np.random.default_rng(8).random((70_000, 2)) + 5e6
    text = "".join(f'{x!r},"a\r\nb",{y!r}\r\n' for x, y in points.tolist()).encode()
    read(text)
    assert nearest(daemon, text) == [(i, 0, i, 0) for i in range(len(points))]
    assert "line 140001, column 2" in read(text + b"1,a,b\r\n", status=1)


REFUSED = {
    "empty": (b"", "empty"),
    "no numbers": (b"a,b\nc,d\n", "no column of numbers"),
    "bad cell": (b"x,y\n1,2\n3,4o\n", "line 3, column 1, y: '4o' is not a number"),
    "bad first row": (b"x,y\nlost,\n1,2\n", "line 2, column 0, x: 'lost'"),
    "repeated header": (b"x,y\n1,2\nx,y\n3,4\n", "line 3, column 0, x: 'x'"),
    "brackets": (b"x,y\n1,(2)\n3,(4)\n", "line 2, column 1, y"),
    "both marks": (b"1,5;2,5\n3,5;4.5\n", "line 2, column 1: '4.5' .*--decimal point"),
    "a late comma": (b"1;2\n" * 300_000 + b"1,5;2\n", "line 300001, .*--decimal comma"),
    "commas for both": (b"x,y\n1,5,2,5\n3,5,4,5\n", "line 1: .* 2 cells, but other rows have 4"),
    "all NaN": (b"x,y\n1,nan\n2,nan\n", "line 2, row 0, column 1"),
    "late numbers": (b"1,\n" * 400_000 + b"2,3\n", "line 400001, column 1: .*left out as empty"),
    "a late z": (b"x,y,z\n" + b"1,2,\n" * 300_000 + b"1,2,3\n", "line 300002, .*left out as empty"),
    "row or comment": (b"name,x\na,0\n#2 pit,1\n", "line 3: it could be a comment or a row"),
    "ragged": (b"1,2\n3,4\n5,6,7\n", "line 3: with --delimiter ',' it has 3 cells"),
    "short first row": (b"1,2\n3,4,5\n6,7,8\n", "line 1: .* 2 cells"),
    "a word that is no unit": (b"n,x,y\na,n/d,n/d\nb,1,2\n", "line 1 or line 2 could be"),
    "wrong count above a header": (b"3\nx y z\n1 2 3\n4 5 6\n", "the number 3, but has 2"),
    "wrong count": (b"3\n1 2 3\n4 5 6\n", "the number 3, but has 2 rows"),
    "open quote": (b'1,2,a\n3,4,"b\n5,6,c\n', "line 2: a quote is never closed"),
    "stray quote": (b'1,2,a\n3,4,"b"c\n5,6,"d"\n', "line 2: a quote is out of place"),
    "NUL": (b"1,2\n3,4\0\n", "line 2: there is a NUL"),
    "half a character": ("1,2\n".encode("utf-16")[:-1], "UTF-16LE is truncated"),
    "half a pair": ("1,2\n".encode("utf-16") + b"\x00\xdc\n\x00", "UTF-16LE is damaged"),
    "truncated gzip": (gzip.compress(b"1,2\n")[:-1], "ends within its gzip"),
    "damaged gzip": (gzip.compress(b"1,2\n")[:-8] + bytes(8), "gzip data is damaged"),
    "more after gzip": (gzip.compress(b"1,2\n") + b"3,4\n", "gzip data is damaged"),
    "binary": (bytes(100), "not text, .* --format"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_bad_text_is_refused_and_the_old_index_stays(daemon, read, kind):
    content, why = REFUSED[kind]
    read(npy(POINTS))
    assert re.search(why, read(content, status=1))
    assert nearest(daemon) == EXPECTED
