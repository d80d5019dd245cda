"""knn match, and the loading of its indexes."""

import gzip
import shlex
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import matching
from programs import knn
from writers import npy

pytestmark = pytest.mark.data_only

PARTS = "id,colour,size,shape\n70,1,10,5\n71,1,12,6\n72,2,10,5\n73,3,99,7\n"
NAMES = "Müller\nMiller\n\nSchmidt\n"


@pytest.fixture
def do(daemon, here):
    Path("parts.csv").write_text(PARTS)
    Path("wanted.csv").write_text("note,shape,size,colour\nfirst,5,11,1\nnone,0,0,0\n")
    Path("names").write_text(NAMES)
    daemon.knn("load", "parts", "parts.csv", "--metric", "match", "--id-column", "id")
    daemon.knn("load", "names", "names", "--dtype", "text")
    return lambda line, **options: daemon.knn(*shlex.split(line), **options)


ANSWERS = {
    "-k 9": "0,0,70,2|0,1,71,1|0,2,72,1",
    "-k 2 --tolerance 1": "0,0,70,3|0,1,71,3|1,0,70,1|1,1,71,1",
    "-k 9 --tolerance 0,1,0 --weights 1,10,65536": "0,0,70,65547|0,1,72,65546|0,2,71,11",
    "-k 1 --row-numbers --weights 2": "0,0,0,4",
    "-k 1 --tolerance 18446744073709551615": "0,0,70,3|1,0,70,3",
}


@pytest.mark.parametrize("line", ANSWERS)
def test_answers(do, line):
    lines = do(f"match parts wanted.csv {line}").stdout.splitlines()
    assert lines == ["query,rank,id,score", *ANSWERS[line].split("|")]


def test_kept_columns_and_a_file_of_results(do):
    do("match parts wanted.csv -k 1 --keep note -o found.csv")
    assert Path("found.csv").read_text() == "query,rank,id,score,note\n0,0,70,2,first\n"


def test_it_needs_no_daemon(do):
    found = knn(*shlex.split("match --points parts.csv --id-column id wanted.csv -k 1"))
    assert found.stdout == "query,rank,id,score\n0,0,70,2\n"
    found = knn(*shlex.split("match --points names --dtype tokens - -k 3"), stdin=b"x Miller")
    assert found.stdout == "query,rank,id,score\n0,0,1,1\n"


def test_an_index_describes_itself(do, daemon):
    parts, names = daemon.json("info", "parts"), daemon.json("info", "names")
    assert (parts["metric"], parts["dtype"], parts["keywords"]) == ("match", "i64", 12)
    assert (names["dtype"], names["gram"], names["points"]) == ("text", 2, 4)


def test_many_rows_answer_as_a_scan(do):
    random = np.random.default_rng(3)
    rows, queries = random.integers(0, 40, (400, 5)), random.integers(0, 40, (4500, 5))
    do("load m - --metric match", stdin=npy(rows))
    found = do("match m - -k 3 --tolerance 2", stdin=npy(np.asfortranarray(queries, "u1"))).stdout
    items = [[(v - 2, v + 2, column, 1) for column, v in enumerate(row)] for row in queries]
    assert found.splitlines()[1:] == [
        f"{query},{rank},{row},{score}"
        for query, best in enumerate(matching.scan(rows, items, 3))
        for rank, (row, score) in enumerate(best)
    ]


@pytest.mark.parametrize("dtype", ["text", "<i8", ">i8", "u8"])
def test_hashes_keep_every_digit(do, dtype):
    hashes = [[2**63 - 1], [2**63 - 2]]
    given = (
        b"%d\n%d\n" % (*hashes[0], *hashes[1]) if dtype == "text" else npy(np.array(hashes, dtype))
    )
    do("load m - --metric match", stdin=given)
    assert do("match m - -k 2", stdin=given).stdout.split()[1:] == ["0,0,0,1", "1,0,1,1"]


NOT_INTEGERS = {
    "line 2, column 1: '2.5' is not an integer": b"1,2\n1,2.5\n",
    "line 2, column 1: '' is missing": b"1,2\n1,\n",
    "is beyond the range of a signed 64-bit integer": npy(np.uint64([[2**63]])),
    "row 1, column 0: '0.5' is not an integer": npy([[1], [0.5]]),
    "there is text in column colour": b"size,colour\n1,red\n2,blue\n",
    "give --decimal": b'a,b\n1,2\n3,"1,000"\n',
    "may have lost digits": npy(np.float32([[2**24 + 2]])),
}


@pytest.mark.parametrize("why", NOT_INTEGERS)
def test_a_value_must_be_an_integer(do, why):
    assert why in do("load m - --metric match", stdin=NOT_INTEGERS[why], status=1).stderr


SPELT = "query,rank,id,score,distance,exact\n0,0,0,5,1,1\n0,1,1,5,1,1\n1,0,2,1,0,1\n2,0,3,6,1,1\n"
QUERIES = "Muller\n\nSchmitt\n"
FORMS = {
    "plain": str.encode,
    "unended": lambda text: text.encode()[:-1],
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "padded": lambda text: text.replace("\n", " \t\n ").encode()[:-1],
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_line_of_text_is_a_row(do, daemon, form):
    do("load m - --dtype text", stdin=FORMS[form](NAMES))
    assert daemon.json("info", "m")["generation"] == daemon.json("info", "names")["generation"]
    assert do("match m - -k 2", stdin=FORMS[form](QUERIES)).stdout == SPELT


@pytest.mark.parametrize("options", ["", "--columns city"], ids=["lines", "a table"])
def test_a_code_page_is_never_guessed(do, options):
    text = ("city\n" * bool(options) + "\n".join(["Минск", "Москва"])).encode("cp1251")
    assert "--encoding" in do(f"load m - --dtype text {options}", stdin=text, status=1).stderr
    do(f"load m - --dtype text {options} --encoding cp1251", stdin=text)
    assert do("match m - -k 1", stdin="Москва".encode()).stdout.endswith("0,0,1,7,0,1\n")
    query = "Москва".encode("koi8_r")
    assert do("match m - -k 1 --encoding koi8-r", stdin=query).stdout.endswith("0,0,1,7,0,1\n")


def test_text_in_a_binary_table_is_decoded_by_the_option_too(do):
    np.save("cities.npy", np.array([("Москва".encode("cp1251"),)], [("city", "S8")]))
    line = "load m cities.npy --dtype text --columns city"
    assert "--encoding" in do(line, status=1).stderr
    do(f"{line} --encoding cp1251")
    assert do("match m - -k 1", stdin="Москва".encode()).stdout.endswith("0,0,0,7,0,1\n")


@pytest.mark.parametrize(
    "title", ["Site report,,,\n", "Site report\n\n", "Made by,us,on,Monday\n,,,\n", ",Names,,\n"]
)
def test_a_title_does_not_hide_the_header_of_a_table_of_text(do, daemon, title):
    text = f"{title}id,first,last,city\n1,Maria,Garcia,Madrid\n".encode()
    assert "as a title" in do("load m - --dtype text --columns first,last", stdin=text).stderr
    assert daemon.json("info", "m")["rows"] == 1
    assert do("match m - -k 1", stdin=b"Maria Garcia").stdout.endswith("0,0,0,13,0,1\n")


def test_case_and_spelling_in_unicode(do, daemon):
    names = "Renee\nRenée\nSTRASSE\n".encode()
    do("load m - --dtype text", stdin=names)
    assert do("match m - -k 1", stdin="Rene\u0301e".encode()).stdout.endswith("0,0,1,6,0,1\n")
    refusal = do("match m - -k 1 --ignore-case", stdin=b"a", status=1).stderr
    assert "load it with --ignore-case" in refusal
    do("load m - --dtype text --ignore-case", stdin=names)
    assert daemon.json("info", "m")["ignore_case"]
    assert do("match m - -k 1", stdin="Straße".encode()).stdout.endswith("0,0,2,8,0,1\n")


def test_a_tables_own_ids_are_not_matched(do, daemon):
    said = do("load m - --metric match", stdin=b"id,brand_id,x,y\n1,7,8,9\n").stderr
    assert "taking columns brand_id, x, y; leaving out id" in said


def test_a_line_may_look_like_anything(do):
    lines = b'ply\n# no comment\n"a,b\n12\n'
    do("load m - --dtype text", stdin=lines)
    found = do("match m - -k 1", stdin=lines).stdout.split()[1:]
    assert [line.split(",")[2::2] for line in found] == [[str(row), "0"] for row in range(4)]


@pytest.mark.parametrize("name", ["people.csv", "people.fits"])
def test_text_comes_from_the_columns_of_a_table(do, name):
    people = [(7, "Ada", "Lovelace"), (9, "Alan", "Turing, OBE")]
    Table(rows=people, names=["id", "first", "last"]).write(name)
    do(f"load m {name} --dtype text --columns first,last --id-column id")
    assert do("match m - -k 1", stdin=b"Ada Lovelace").stdout.endswith("0,0,7,13,0,1\n")
    found = do(f"match m {name} --columns last -k 1 --keep first").stdout
    assert found.splitlines()[2] == "1,0,9,11,5,1,Alan"


WORDS_ALONE = {
    "--columns name": "name\nAnna Smith\nBob Null\nMary Jones\n",
    "--columns title": "title\nAnna Smith\n1984\nMary Jones\n",
    "--columns 0 --header": "full name\nAnna Smith\nBob Null\nMary Jones\n",
    "--columns 0,1 --no-header": "Anna,Smith\nBob,Null\nMary,Jones\n",
    "--columns a --no-comments": "a\nAnna Smith\n#1 Dad\nMary Jones\n",
    "--columns a,b": "a,b\nAnna,Smith\nBob,7\nMary,Jones\n",
}


@pytest.mark.parametrize("options", WORDS_ALONE)
def test_a_table_of_words_alone_loses_no_row_or_word(do, options):
    do(f"load m - --dtype text {options}", stdin=WORDS_ALONE[options].encode())
    found = do("match m - -k 1", stdin=b"Anna Smith\nMary Jones").stdout
    assert found.split()[1:] == ["0,0,0,11,0,1", "1,0,2,11,0,1"]


def test_a_row_of_words_is_not_taken_for_a_comment(do):
    assert (
        "--no-comments"
        in do("load m - --dtype text --columns a", stdin=b"a\n#1 Dad\nb\n", status=1).stderr
    )


def test_a_long_file_of_text(do):
    lines = "".join(f"w{nth} v{nth % 7}\n" for nth in range(40_000)).encode()
    do("load m - --dtype tokens", stdin=lines)
    found = do("match m - -k 1", stdin=b"".join(lines.splitlines(True)[::9])).stdout
    assert found.split()[1:] == [f"{nth},0,{nth * 9},2" for nth in range(4445)]


REFUSALS = {
    "query parts wanted.csv -k 1": "is a match index, which has no distances; use knn match",
    "histogram parts": "is a match index",
    "bench parts wanted.csv -k 1": "is a match index",
    "match points wanted.csv -k 1": "use knn query, or load it with --metric match",
    "match parts wanted.csv -k 1 --weights 1,2": "has 2 values, but index 'parts' has 3 columns",
    "match parts wanted.csv -k 1 --columns size": "the queries have 1 dimensions",
    "match parts wanted.csv -k 1 --candidates 5": "loaded with --dtype text",
    "match names names -k 1 --tolerance 1": "--tolerance is for integers",
    "match names names -k 9 --candidates 5": "fewer than k",
    "match names names -k 1 --keep 0": "need --columns",
    "load m parts.csv --dtype text": "say by --columns which hold the text",
    "load m names --dtype text --columns 0": "give --header or --no-header",
    "load m names": "knn load --dtype text",
    "load m names --dtype text --gram 9": "2 to 8 characters",
}
MISUSES = {
    "match parts wanted.csv": "say how many rows to find",
    "match parts --self -k 1": "does not take --self",
    "match parts wanted.csv -k 1 --weights 0": "from 1 to 65536",
    "match parts wanted.csv -k 1 --weights 1,65537": "from 1 to 65536",
    "match parts wanted.csv -k 1 --tolerance -1": "0 or more",
    "match parts wanted.csv -k 1 --tolerance 0.5": "a whole number",
    "load m names --dtype text --metric cosine": "--dtype text does not go with --metric cosine",
    "load m parts.csv --dtype f32 --metric match": "--dtype f32 does not go with --metric match",
    "match --points parts.csv --dtype f64 wanted.csv -k 1": "match does not go with --dtype f64",
    "match --points parts.csv --metric cosine wanted.csv -k 1": "not go with --metric cosine",
    "load m names --dtype tokens --gram 3": "--gram needs --dtype text",
    "load m parts.csv --metric match --box 5": "--box does not go with",
    "load m parts.csv --metric match --skip-invalid": "--skip-invalid does not go with",
    "query --points parts.csv --metric match --self -k 1": "use knn match",
}


@pytest.mark.parametrize("line", REFUSALS | MISUSES)
def test_refusals(do, line):
    do("load points parts.csv")
    done = do(line, status=1 if line in REFUSALS else 2)
    assert (REFUSALS | MISUSES)[line] in done.stderr and done.stdout == ""
