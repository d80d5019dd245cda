"""The rule that chooses columns: the cases that knn passes too, and what only Python has."""

import io
import tomllib
from decimal import Decimal

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import CartesianRepresentation, EarthLocation
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time
from numpy.testing import assert_allclose, assert_array_equal

import knnd
from knnd._tables import parse
from knnd._tables.points import PointReader, for_index
from programs import SOURCE

CASES = tomllib.loads((SOURCE / "tests/columns.toml").read_text())
ASKS = {
    "columns": r"columns=\[|plain array",
    "metric": "metric='sphere'",
    "units": "unit",
    "rounding": "would round",
}


def by_pandas(text):
    return pd.read_csv(io.StringIO(text))


def by_pyarrow(text):
    return pytest.importorskip("pyarrow.csv").read_csv(io.BytesIO(text.encode()))


def by_polars(text):
    return pytest.importorskip("polars").read_csv(text.encode())


def by_astropy(text):
    return Table.read(text.split("\n"), format="ascii.csv", fast_reader=False)


def records(text):
    return by_pandas(text).to_records(index=False)


def in_library(frame, library):
    if library == "pandas":
        return frame
    table = pytest.importorskip("pyarrow").table(frame)
    return pytest.importorskip("polars").from_arrow(table) if library == "polars" else table


def coordinates(table, metric=None, columns=None):
    """As a load reads them, but with no kernel to compile for each number of dimensions."""
    return PointReader(metric, None, columns, False).read(table)


@pytest.mark.parametrize("read", [by_pandas, by_pyarrow, by_polars, by_astropy, records])
@pytest.mark.parametrize("title", CASES)
def test_the_cases_that_knn_passes(client, title, read):
    case = CASES[title]
    table = read(case["table"].replace(" / ", "\n"))
    options = {"metric": case.get("metric"), "columns": case.get("columns")}

    def taken():
        if "index" not in case:
            found = coordinates(table, **options)
            if "asks" in case:  # it is the server that refuses NaN
                client.load("case", table, **options)
            return found
        index = client.load("case", read(case["index"].replace(" / ", "\n")), **options)
        return for_index(table, lambda: index, False)

    if "asks" in case:
        with pytest.raises(knnd.InvalidError, match=ASKS.get(case["asks"], case["asks"])):
            taken()
        return
    found, points = taken(), case.get("points", [])
    assert list(found.columns) == case.get("takes", list(found.columns))
    assert_allclose(found.values[: len(points)].ravel(), np.ravel(points), rtol=1e-15)


@pytest.mark.parametrize(
    ("title", "words", "role"),
    [
        ("GPSLatitude", "gps latitude", "latitude"),
        ("RAdeg", "radeg", "longitude"),
        ("_RAJ2000", "raj 2000", "longitude"),
        ("dec_long_va", "dec long va", "longitude"),
        ("La\u0308nge", "länge", "longitude"),
        ("x (km)", "x", "x"),
        ("err_rad", "err rad", None),
        ("e_RAJ2000", "e raj 2000", None),
        ("pmRA", "pm ra", None),
    ],
)
def test_the_words_of_a_name(title, words, role):
    name = parse.column_name(title)
    assert (" ".join(name.words), name.role) == (words, role)


def test_any_angle_is_read_as_it_was_written(random):
    for _ in range(300):
        whole, minutes, seconds = random.integers(90), random.integers(60), random.integers(6000)
        form = random.choice(["{}:{:02}:{:05.2f}", "{} {} {}", "{}d{}m{}s", "{}° {}' {}\""])
        sign, side = random.choice(["{}", "+{}", "{}N", "-{}", "S {}", "{} S"]), "latitude"
        text = sign.format(form.format(whole, minutes, seconds / 100))
        wanted = (whole + minutes / 60 + seconds / 360_000) * (-1 if {*"-S"} & {*sign} else 1)
        assert parse.degrees(text, side, None, parse.DEGREE) == pytest.approx(wanted, rel=1e-15)


def test_other_columns_and_their_order_change_no_answer(client, random):
    points = pd.DataFrame(random.random((30, 2)), columns=["x", "y"])
    others = {
        "id": range(30),
        "name": "a",
        "mass": random.random(30),
        "seen": pd.Timestamp(0),
        "tags": [["a"]] * 30,
        "note": None,
    }
    index = client.load("plain", points)
    for _ in range(20):
        extra = {name: cell for name, cell in others.items() if random.random() < 0.5}
        table = points.assign(**extra)
        assert client.load("wide", table).generation == index.generation
        shuffled = table[random.permutation(table.columns)]
        assert_array_equal(client.query("plain", shuffled, 1).ids.ravel(), range(30))


VECTORS = np.float32([[1, 0], [0, 1], [0.5, 0.25]])


def arrow_lists(rows, size=-1):
    pa = pytest.importorskip("pyarrow")
    lists = pa.array([[9, 9], *rows], pa.list_(pa.float32(), size))[1:]
    return pa.table({"n": [5, 5, 9], "v": pa.chunked_array([lists[:1], lists[1:]])})


def polars_lists(rows, size=None):
    pl = pytest.importorskip("polars")
    dtype = pl.Array(pl.Float32, size) if size else pl.List(pl.Float32)
    return pl.DataFrame({"n": [5, 5, 9], "v": pl.Series(rows, dtype=dtype)})


LISTS = {
    "lists": lambda rows: pd.DataFrame({"n": [5, 5, 9], "v": rows}),
    "arrays": lambda rows: pd.DataFrame({"n": 5, "v": [row and np.float32(row) for row in rows]}),
    "text": lambda rows: pd.DataFrame({"n": 5, "v": [row and str(row) for row in rows]}),
    "Arrow": arrow_lists,
    "fixed Arrow": lambda rows: arrow_lists(rows, 2),
    "polars": polars_lists,
    "fixed polars": lambda rows: polars_lists(rows, 2),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_column_of_vectors(client, form):
    make, rows = LISTS[form], VECTORS.tolist()
    index = client.load("vectors", make(rows))
    assert index.columns == ("v[0]", "v[1]")
    assert index.dtype == ("f64" if form in ("lists", "text") else "f32")
    for queries in (VECTORS, make(rows), make(rows)["v"]):
        assert client.kth("vectors", queries, 1).tolist() == [0, 0, 0]

    with pytest.raises(knnd.InvalidError, match="row 0 .* skip_invalid"):
        client.load("vectors", make([None, *rows[1:]]))
    assert client.load("vectors", make([None, *rows[1:]]), skip_invalid=True).points == 2
    assert client.query("vectors", VECTORS[2:], 1).ids == 2
    if "fixed" not in form:
        with pytest.raises(knnd.InvalidError, match="row 2.* has 3 numbers, but the first has 2"):
            client.load("vectors", make([*rows[:2], [1, 2, 3]]))


@pytest.mark.parametrize("columns", [None, ["v"]])
def test_a_part_whose_vectors_are_all_missing(client, columns):
    parts = arrow_lists([[1, 0], None, [0, 1]]).to_batches(1)
    index = client.load_parts("vectors", parts, columns=columns, skip_invalid=True)
    assert (index.points, index.rows, index.dtype) == (2, 3, "f32")
    assert client.query("vectors", parts[1], 1, skip_invalid=True).ids == -1


def test_array_fields_and_geometries():
    class Point:
        wkt = "POINT (1 0)"

    fields = np.zeros(3, [("n", "i4"), ("pos", "f4", 2), ("image", "f4", (2, 2))])
    fields["pos"] = VECTORS
    for table in (fields, Table(fields), Table({"n": [1, 2, 3], "pos": MaskedColumn(VECTORS)})):
        assert_array_equal(coordinates(table).values, VECTORS)
    assert coordinates(np.zeros(3, [("a", "f4", (1,)), ("b", "f4")])).columns == ("a", "b")
    found = coordinates(pd.DataFrame({"n": [7], "geometry": [Point()]}))
    assert (found.columns, found.values.tolist()) == (("geometry.x", "geometry.y"), [[1, 0]])


def test_a_longer_vector_is_not_cut_to_fit(client):
    client.load("vectors", pd.DataFrame({"v": list(VECTORS)}))
    with pytest.raises(knnd.InvalidError, match="have 3 dimensions"):
        client.query("vectors", pd.DataFrame({"v": [[1, 0, 0]]}), 1)


def test_tables_without_rows(client):
    frame = pd.DataFrame({"name": "a", "v": list(VECTORS)})
    assert client.load_parts("vectors", [frame, frame[:0]]).points == 3
    blank = pd.DataFrame({"name": [], "v": []}, dtype=object)
    assert client.load_parts("vectors", [blank, frame]).columns == ("v[0]", "v[1]")
    assert client.query("vectors", frame[:0], 2).ids.shape == (0, 2)


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
def test_columns_of_other_types_are_passed_over(library):
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime([None, "2020-01-01"], utc=True),
            "wait": pd.to_timedelta([1, 2]),
            "kind": pd.Categorical([None, "a"]),
            "name": pd.array(["a", None], "string"),
            "blob": [b"\xff", None],
            "tags": [[], ["a", "b"]],
            "codes": [[3], [4]],
            "none": None,
            "a": [Decimal("1.5"), Decimal(2)],
            "flag": [True, False],
            "b": [1, 0],
        }
    )
    assert coordinates(in_library(frame, library)).values.tolist() == [[1.5, 1], [2, 0]]


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
@pytest.mark.parametrize("cell", [{"x": 1.0, "y": 2.0}, [[1.0, 2.0]]])
def test_nested_cells_may_be_the_position(library, cell):
    frame = pd.DataFrame({"p": [None, cell], "a": 1, "b": 2})
    with pytest.raises(knnd.InvalidError, match="'p' looks like a position"):
        coordinates(in_library(frame, library))
    assert coordinates(in_library(frame.rename(columns={"p": "id"}), library)).columns == ("a", "b")


def test_astropys_objects_may_be_the_position():
    for place in (
        np.ones((2, 1, 3)),
        CartesianRepresentation([1, 2], [3, 4], [5, 6]),
        EarthLocation.from_geodetic([13, 14], [52, 3]),
    ):
        with pytest.raises(knnd.InvalidError, match="'p' looks like a position"):
            coordinates(QTable({"a": [1, 2], "p": place}))
    assert coordinates(QTable({"a": [1, 2], "t": Time([1, 2], format="mjd")})).columns == ("a",)


def test_the_index_of_a_frame():
    frame = pd.DataFrame({"patient": [7, 3], "x": [1, 2], "y": [3, 5], "a": [1.5, 2.5]})
    with pytest.raises(knnd.InvalidError, match="index 'x' .* reset_index"):
        coordinates(frame.set_index(["x", "y"]))
    assert coordinates(in_library(frame.set_index(["x", "y"]), "pyarrow")).columns == ("x", "y")
    for rest in (frame.set_index("patient")[["a"]], frame[["a"]].set_axis([7, 3])):
        assert coordinates(in_library(rest, "pyarrow")).columns == ("a",)


def test_rows_and_levels_keep_their_names(client):
    cities = pd.DataFrame({"lat": [52.52, 12.79], "lon": [13.41, 45.02]})
    client.load("cities", cities, metric="sphere")
    for queries in (
        [cities.iloc[0], cities.iloc[1]],
        list(cities.itertuples()),
        cities.groupby([0, 1]).agg(["mean"]),
    ):
        assert client.kth("cities", queries, 1).tolist() == [0, 0]
    with pytest.raises(knnd.InvalidError, match="row 1 .* other names"):
        client.kth("cities", [cities.iloc[0], cities.iloc[1, ::-1]], 1)
    with pytest.raises(knnd.InvalidError, match="MultiIndex"):
        client.kth("cities", pd.MultiIndex.from_frame(cities), 1)
    unnamed = pd.DataFrame([[1, 2]]).itertuples(index=False)
    assert coordinates(list(unnamed), "sphere").values.tolist() == [[1, 2]]


def test_an_empty_position_is_skipped_as_one(client):
    client.load("cities", pd.DataFrame({"lon": [100], "lat": [3]}), metric="sphere")
    for read in (by_pandas, by_astropy, by_pyarrow, by_polars):
        queries = read("longitude,latitude,a,b\n,,100,3")
        assert client.query("cities", queries, 1, skip_invalid=True).ids == -1


def test_labels_that_are_not_strings():
    assert coordinates(pd.DataFrame({0: [1], 1: [2.5]}), "sphere").values.tolist() == [[1, 2.5]]
    assert coordinates(pd.DataFrame({"id": [7], 0: [1], 1: [2.5]})).columns == ("0", "1")


def test_columns_picks_or_else_names():
    frame = pd.DataFrame({"id": [1], "lat": [2.0], "lon": [3.0]})
    for options, titles, point in [
        ({"columns": ["LON", "id"]}, ("lon", "id"), [3, 1]),
        ({"columns": ["lat", "lon"], "metric": "sphere"}, ("lon", "lat"), [3, 2]),
        ({"columns": ["a", "b", "c"], "metric": "euclidean"}, ("a", "b", "c"), [1, 2, 3]),
    ]:
        found = coordinates(frame, **options)
        assert (found.columns, found.values.tolist()) == (titles, [point])
    with pytest.raises(knnd.InvalidError, match="no one column 'alt'"):
        coordinates(frame, columns=["lat", "alt"])
    with pytest.raises(knnd.InvalidError, match="not in its place"):
        coordinates(frame, columns=["lon", "id", "alt"])
    with pytest.raises(knnd.InvalidError, match="metric='sphere'"):
        coordinates([[1, 2]], columns=["ra", "dec"])
    with pytest.raises(knnd.InvalidError, match="list of names"):
        coordinates(frame, columns=5)


def test_pairs_with_letters_for_numbers_are_a_tie():
    with pytest.raises(knnd.InvalidError, match="'lon_a', 'lon_b' may be the longitude"):
        coordinates(by_pandas("lon_a,lat_a,lon_b,lat_b\n1,2,3,4"), "sphere")


def test_numbers_as_text_are_neither_taken_nor_passed_over():
    with pytest.raises(knnd.InvalidError, match="'zip' holds numbers as text"):
        coordinates(pd.DataFrame({"zip": ["01234"], "a": [1]}))
    with pytest.raises(knnd.InvalidError, match="such as '1,000'"):
        coordinates(pd.DataFrame({"n": ["few", "some", "?", "many", "1,000"], "a": 1}))
    assert coordinates(pd.DataFrame({"film": ["300", *"abcd"], "a": 1})).columns == ("a",)
    assert coordinates(pd.DataFrame({"x": ["1.5"], "y": [1]})).values.tolist() == [[1.5, 1]]


def test_every_part_gives_the_same_columns(client):
    first = pd.DataFrame({"id": [1], "x_km": [1.0], "y_km": [2.0], "z": np.nan})
    later = [first[["y_km", "x_km"]] * 2, first.assign(x_km=np.nan), [(5, 6)]]
    index = client.load_parts("parts", [first, *later], skip_invalid=True)
    assert (index.columns, index.coordinate_unit) == (("x_km", "y_km"), "km")
    assert client.query("parts", [(1, 2), (2, 4), (5, 6)], 1).ids.ravel().tolist() == [0, 1, 3]
    with pytest.raises(knnd.InvalidError, match="a part has 3 columns"):
        client.load_parts("parts", [first, first.assign(z=3)])
    with pytest.raises(knnd.InvalidError, match="part from row 1: row 0 .* masked"):
        client.load_parts("parts", [first, [(None, 1)]])


@pytest.mark.parametrize("read", [by_pandas, by_pyarrow, by_polars, by_astropy])
def test_a_match_takes_all_but_its_ids_and_queries_by_name(client, read):
    table = read("id,a,b\n7,1,2\n8,2,1")
    assert client.load("m", table, metric="match").columns == ("a", "b")
    assert client.match("m", read("name,B,a\nx,1,2"), 2).scores.tolist() == [[2, 0]]
    with pytest.raises(knnd.InvalidError, match="not in its place"):
        client.match("m", read("b,c\n1,2"), 1)
    for columns in (("b",), ("k", "p", "q")):
        assert client.load("m", table, metric="match", columns=columns).columns == columns
    with pytest.raises(knnd.InvalidError, match="no one column 'typo'"):
        client.load("m", table, metric="match", columns=["a", "typo"])


def test_a_match_of_a_chosen_list(client):
    table = pd.DataFrame({"n": 1, "e": [[1, 2], [3, 4]]})
    assert client.load("m", table, metric="match", columns=["e"]).columns == ("e[0]", "e[1]")
    assert client.match("m", table, 1).ids.tolist() == [[0], [1]]


def test_arrays_cost_one_request_and_tables_two(client, line, monkeypatch):
    asked, info = [], knnd._client.index_info
    monkeypatch.setattr(knnd._client, "index_info", lambda *given: asked.append(1) or info(*given))
    client.radius("line", [(1, 2)], [3])
    client.query("line", np.ma.array([(1, 2)]), 1, max_distance=3)
    assert asked == []
    client.radius("line", by_pandas("x_m,y_m\n1,2"), 3 * u.cm)
    assert asked == [1]
