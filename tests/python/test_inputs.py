"""Arrays as people hold them, and the arguments that must be refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import knnd
from programs import Daemon

POINTS = np.array([(1.0, 2.0), (3.0, 4.0), (5.0, 6.0)])
FRAME = pd.DataFrame(POINTS, columns=["x", "y"])
FORMS = {
    "lists": (POINTS.tolist(), "f8"),
    "Fortran order": (np.asfortranarray(POINTS), "f8"),
    "big-endian": (POINTS.astype(">f8"), "f8"),
    "big-endian float32": (POINTS.astype(">f4"), "f4"),
    "strided": (np.repeat(POINTS[::-1], 2, axis=1)[::-1, ::2], "f8"),
    "unaligned": (np.frombuffer(b"." + POINTS.tobytes(), offset=1).reshape(3, 2), "f8"),
    "float16": (POINTS.astype("f2"), "f4"),
    "long double": (POINTS.astype("g"), "f8"),
    "objects": (POINTS.astype(object), "f8"),
    "bytes": (POINTS.astype("u1"), "f8"),
    "none masked": (np.ma.array(POINTS), "f8"),
    "structured": (np.array([(1, 2), (3, 4), (5, 6)], [("x", ">i2"), ("y", "f4")]), "f8"),
    "frame": (FRAME, "f8"),
    "float32 frame": (FRAME.astype("f4"), "f4"),
    "frame with integers": (FRAME.astype({"x": "i2", "y": "f4"}), "f8"),
    "nullable frame": (FRAME.astype({"x": "Int64", "y": "Float64"}), "f8"),
}
BAD_POINTS = {
    "complex128": POINTS * 1j,
    "not {} in row 1": [[1, 2], [3, {}]],
    "a record each": np.zeros((3, 2), [("x", "f8")]),
    "U1": [["1", "2"]],
    "datetime": POINTS.astype("M8[s]"),
    "column 'y'": FRAME.assign(y=["a", "b", "c"]),
    "not an array": [[1, 2], [3]],
    r"shape \(2,\)": [1, 2],
    r"shape \(1, 3, 2\)": [POINTS],
    "NoneType": None,
    "row 1": FRAME.astype("Float64").mask(FRAME == 4),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_layout_and_real_type(client, form):
    points, dtype = FORMS[form]
    index = client.load("form", points)
    assert (
        index.generation
        == client.load("plain", POINTS.astype(dtype), columns=index.columns).generation
    )
    assert index.columns == (("x", "y") if "frame" in form or form == "structured" else ())
    found = client.query("form", points, 1)
    assert found.ids.tolist() == [[0], [1], [2]] and not found.distances.any()


@pytest.mark.parametrize("words", BAD_POINTS)
def test_what_is_not_a_table_of_numbers(client, line, words):
    with pytest.raises(knnd.InvalidError, match=words):
        client.load("line", BAD_POINTS[words])
    with pytest.raises(knnd.InvalidError, match=words):
        client.query("line", BAD_POINTS[words], 1)
    assert client.info("line") == line


def test_a_frames_columns_are_matched_by_name(client):
    index = client.load("frame", FRAME)
    swapped = FRAME[["y", "x"]]
    for queries in (swapped, swapped.rename(columns=str.upper), swapped.to_records(index=False)):
        assert client.kth("frame", queries, 1).tolist() == [0, 0, 0]
    assert client.load("frame", swapped, columns=["x", "y"]) == index
    assert client.kth("frame", FRAME.set_axis(["a", "b"], axis=1), 1).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "names",
    [
        "lon,lat",
        "pickup_lng,pickup_lat",
        "decimalLongitude,decimalLatitude",
        "dec_long_va,dec_lat_va",
        "RAJ2000,DEJ2000",
        "gaia_ra,gaia_dec",
        "ALPHA_J2000,DELTA_J2000",
        "Right Ascension,Declination",
        "x,y",
        "l,b",
    ],
)
def test_a_sphere_finds_the_longitude(client, names):
    places = pd.DataFrame(POINTS, columns=names.split(","))
    swapped = places[places.columns[::-1]]
    index = client.load("globe", places, metric="sphere")
    assert client.load("globe", swapped, metric="sphere") == index
    assert not client.kth("globe", swapped, 1).any()
    client.load("globe", POINTS, metric="sphere")
    assert not client.kth("globe", swapped, 1).any()
    with pytest.raises(knnd.InvalidError, match="longitude first"):
        client.load("globe", POINTS, metric="sphere", columns=swapped.columns)


def test_a_bad_row_is_named_among_all_the_rows(client, line, small_requests):
    points = np.zeros((200_000, 2))
    points[150_001, 1], points[140, 0] = np.inf, 1e300
    with pytest.raises(knnd.InvalidError, match="row 140"):
        client.query("line", points[:500], 1)
    with pytest.raises(knnd.InvalidError, match="row 140"):
        client.load("line", points, dtype=np.float32)
    with pytest.raises(knnd.InvalidError, match="row 149801"):
        client.load("line", points[200:])
    client.load("case", [(0, 0), (np.nan, 1), (2, 0), (np.inf, 0)], skip_invalid=True)
    assert client.query("case", [(1.9, 0)], 1).ids.item() == 2


@pytest.mark.parametrize("kind", [list, np.uint64, lambda ids: pd.Series(ids, dtype="Int64")])
def test_labels_of_any_integer_type(client, kind):
    labels = [2**53 + 1, 2**63 - 1, 0]
    client.load("named", POINTS, labels=kind(labels))
    assert client.query("named", POINTS, 1).ids.ravel().tolist() == labels


@pytest.mark.parametrize(
    "options",
    [
        {"labels": [1.0, 2.0, 3.0]},
        {"labels": [2**63, 1, 2]},
        {"labels": np.uint64([2**63, 1, 2])},
        {"labels": [2**70, 1, 2]},
        {"labels": pd.Series([1, None, 2], dtype="Int64")},
        {"labels": [1, 2]},
        {"metric": "taxi"},
        {"dtype": "int32"},
        {"dtype": "single precision"},
        {"box": [1, 2, 3]},
        {"box": -1},
        {"columns": "xy"},
        {"columns": ["x"]},
    ],
    ids=str,
)
def test_bad_options_of_a_load(client, options):
    with pytest.raises(knnd.InvalidError, match=next(iter(options))[:5]):
        client.load("refused", POINTS, **options)


KEYWORDS = knnd.Keywords([0, 1], [5])


@pytest.mark.parametrize(
    ("rows", "options", "metric", "dtype"),
    [
        ([[1]], {}, "euclidean", "f64"),
        ([[1]], {"dtype": "f32"}, "euclidean", "f32"),
        ([[1]], {"dtype": ">f4", "metric": "cosine"}, "cosine", "f32"),
        ([[1]], {"dtype": float}, "euclidean", "f64"),
        ([[1]], {"dtype": "i64"}, "match", "i64"),
        ([[1]], {"dtype": np.dtype("i8")}, "match", "i64"),
        ([[1]], {"metric": "match"}, "match", "i64"),
        (KEYWORDS, {}, "match", "i64"),
        (["word"], {"dtype": "tokens"}, "match", "tokens"),
        (["word"], {"dtype": "text"}, "match", "text"),
    ],
)
def test_the_metric_and_dtype_imply_each_other(client, rows, options, metric, dtype):
    index = client.load("kind", rows, **options)
    assert (index.metric, index.dtype) == (metric, dtype)
    assert client.load_parts("kind", [rows], **options) == index
    assert client.load("kind", rows, metric=index.metric, dtype=index.dtype) == index


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (POINTS, {"metric": "sphere", "dtype": "f32"}, "'sphere' .* dtype 'f32'"),
        (POINTS, {"metric": "sphere", "dtype": np.float32}, "'sphere' .* dtype 'f32'"),
        (POINTS, {"metric": "match", "dtype": "f64"}, "'match' .* dtype 'f64'"),
        (POINTS, {"metric": "euclidean", "dtype": "i64"}, "'euclidean' .* dtype 'i64'"),
        (["word"], {"metric": "cosine", "dtype": "text"}, "'cosine' .* dtype 'text'"),
        (KEYWORDS, {"metric": "euclidean"}, "'euclidean' .* Keywords"),
        (KEYWORDS, {"dtype": "text"}, "Keywords .* dtype 'text'"),
    ],
)
def test_a_contradiction_is_refused_by_name(client, rows, options, words):
    with pytest.raises(knnd.InvalidError, match=words):
        client.load("refused", rows, **options)
    with pytest.raises(knnd.InvalidError, match=words):
        client.load_parts("refused", [rows], **options)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda client: client.query("line", POINTS, 0), knnd.InvalidError),
        (lambda client: client.query("line", POINTS, 1.5), knnd.InvalidError),
        (lambda client: client.query("line", POINTS, 2**32 - 1), knnd.LimitError),
        (lambda client: client.query("line", POINTS, 2**32 + 1), knnd.LimitError),
        (lambda client: client.query("line", POINTS, 1, max_distance=np.nan), knnd.InvalidError),
        (lambda client: client.query("line", POINTS, 1, unit="km"), knnd.InvalidError),
        (lambda client: client.query("line", POINTS, 1, unit="miles"), knnd.InvalidError),
        (lambda client: client.query("line", POINTS, 1, generation=-1), knnd.InvalidError),
        (lambda client: client.query("line", POINTS.T, 1), knnd.InvalidError),
        (
            lambda client: client.query("line", knnd.OwnRows(first_row=99, rows=2), 1),
            knnd.InvalidError,
        ),
        (lambda client: client.query("line", knnd.OwnRows(first_row=101), 1), knnd.InvalidError),
        (lambda client: client.query(POINTS, "line", 1), knnd.InvalidError),
        (lambda client: client.query("nowhere", POINTS, 1), knnd.NotFoundError),
        (lambda client: client.radius("line", POINTS, [1, 2]), knnd.InvalidError),
        (lambda client: client.radius_pieces("line", POINTS, -1), knnd.InvalidError),
        (lambda client: client.pairs("line", POINTS, [2, 1]), knnd.InvalidError),
        (lambda client: client.pairs("line", POINTS, 1), knnd.InvalidError),
        (lambda client: client.pairs("line", POINTS, range(2050)), knnd.LimitError),
    ],
)
def test_a_bad_search_fails_alone(client, line, call, error):
    with pytest.raises(error):
        call(client)
    assert client.query("line", [(50.2, 0)], 3).ids.tolist() == [[50, 51, 49]]


def test_parts_that_share_one_buffer(client, random):
    points, labels = random.random((300_000, 2)), random.integers(2**62, size=300_000)

    def parts():
        buffer = np.empty((100_000, 2))
        yield points[:0], []
        for first in range(0, len(points), len(buffer)):
            buffer[:] = points[first : first + len(buffer)]
            yield buffer, labels[first : first + len(buffer)]

    whole = client.load("whole", points, labels=labels)
    assert client.load_parts("parts", parts(), labelled=True).generation == whole.generation


def failing_parts():
    yield POINTS
    raise EOFError("the file is cut short")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([], "no parts"),
        ([POINTS, POINTS.T], "3 columns"),
        ([POINTS.astype("f4"), POINTS], "needs float64"),
        ([FRAME, FRAME.set_axis(["a", "b"], axis=1)], "columns"),
        ([POINTS, knnd.Keywords([0, 1], [5])], "a part is Keywords"),
        (failing_parts(), "cut short"),
    ],
)
def test_a_failed_load_changes_nothing(client, line, parts, words):
    with pytest.raises((knnd.InvalidError, EOFError), match=words):
        client.load_parts("line", parts)
    assert client.info("line") == line


def test_requests_stay_below_the_servers_frame_limit(random):
    points = random.random((30_000, 2))
    with Daemon("--max-frame", "128K") as strict, knnd.connect(strict.address) as client:
        client.load("all", points, labels=np.arange(30_000))
        assert_array_equal(client.radius("all", points, np.zeros(30_000)).ids, np.arange(30_000))
        assert client.pairs("all", points, np.arange(2049) * 1e-12).counts[0] == 30_000
