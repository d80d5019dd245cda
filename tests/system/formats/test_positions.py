"""Positions as people write them: the rule that finds them, their units, and their numbers."""

import io
import re
import tomllib

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.table import QTable, Table

from programs import SOURCE, rows_of
from sample_tables import each_itself, nearest
from writers import npy, records

pytestmark = pytest.mark.data_only

CASES = tomllib.loads((SOURCE / "tests/columns.toml").read_text())
ASKS = {
    "columns": "--columns",
    "metric": "--metric sphere",
    "units": "--column-units",
    "rounding": "--allow-rounding",
}
SPHERE = ("--metric", "sphere")


def lines(text):
    return (text.replace(" / ", "\n") + "\n").encode()


@pytest.fixture
def load(daemon):
    return lambda content, *options, status=0: (
        daemon.knn("load", "read", "-", *options, stdin=content, status=status).stderr
    )


def assert_each_is_itself(found, count, within=1e-12):
    assert found == [(i, 0, i, pytest.approx(0, abs=within)) for i in range(count)]


@pytest.mark.parametrize("title", CASES)
def test_the_cases_that_python_passes(daemon, load, title):
    case = CASES[title]
    table, points = lines(case["table"]), case.get("points")
    options = ["--metric", case["metric"]] if "metric" in case else []
    options += ["--columns", ",".join(case["columns"])] if "columns" in case else []
    command = ["load", "read", "-", *options]
    if "index" in case:
        # Its one point takes the place of its zeros.
        header, row = case["index"].split(" / ")
        row = row.replace("0", "{}").format(*points[0]) if points else row
        load(lines(f"{header} / {row}"), *options)
        command = ["query", "read", "-", "-k", 1]

    done = daemon.knn(*command, stdin=table, status=int("asks" in case))
    if "asks" in case:
        assert re.search(ASKS.get(case["asks"], case["asks"]), done.stderr)
    elif "index" in case:
        assert_each_is_itself(rows_of(done.stdout), 1)
    else:
        assert points or "takes" in case
        if "takes" in case:
            assert daemon.json("info", "read")["columns"] == case["takes"]
        if points:
            assert_each_is_itself(nearest(daemon, npy(np.array(points, "f8"))), len(points))


def test_other_columns_and_their_order_change_no_answer(daemon, load):
    random = np.random.default_rng(23)
    columns = {"x": random.random(9), "y": random.random(9)}
    others = {
        "id": range(9),
        "Unnamed: 0": range(9),
        "name": ["a"] * 9,
        "mass": random.random(9),
        "x_err": random.random(9),
        "seen": ["10:00:00"] * 9,
        "rgb": ["[1 2 3]"] * 9,
        "note": [""] * 9,
    }

    def written(names):
        rows = zip(*((columns | others)[name] for name in names), strict=True)
        return "".join(",".join(map(str, row)) + "\n" for row in (names, *rows)).encode()

    load(written("xy"))
    generation = daemon.json("info", "read")["generation"]
    for _ in range(12):
        names = [name for name in others if random.random() < 0.5]
        load(written([*names[::2], "x", *names[1::2], "y"]))
        assert daemon.json("info", "read")["generation"] == generation
        assert nearest(daemon, written(random.permutation([*names, "x", "y"]))) == each_itself(9)


def test_all_is_every_column_of_numbers(daemon, load):
    load(lines("id,name,x,y,w / 1,a,2,3,4"), "--columns", "all", "--id-column", "id")
    assert daemon.json("info", "read")["columns"] == ["x", "y", "w"]


# ---- Angles ----

PLACES = np.random.default_rng(5).uniform((0, -90), (360, 90), (200, 2))
PLACES[:3] = (0.001, -0.25), (359.999, 0.25), (15, -89.999)


def sexagesimal(separator):
    ra, dec = Angle(PLACES.T, u.deg)
    style = {"sep": separator, "precision": 7, "pad": True}
    return ra.to_string(u.hour, **style), dec.to_string(u.deg, alwayssign=True, **style)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("separator", [":", " ", "fromunit"])
def test_angles_as_astropy_writes_them(daemon, load, separator, delimiter):
    rows = [("Dec", "RA"), *zip(*sexagesimal(separator)[::-1], strict=True)]
    text = "".join(delimiter.join(row) + "\n" for row in rows)
    load((text.replace(".", ",") if delimiter == ";" else text).encode(), *SPHERE)
    assert_each_is_itself(nearest(daemon, npy(PLACES)), len(PLACES), 1e-9)


def saved(table, form):
    file = io.BytesIO() if form == "fits" else io.StringIO()
    table.write(file, format=form)
    return file.getvalue() if form == "fits" else file.getvalue().encode()


def test_angles_in_the_text_of_binary_tables(daemon, load):
    ra, dec = sexagesimal(":")
    table = Table({"vmag": PLACES[:, 1], "RA": ra, "DEC": dec, "z": PLACES[:, 1]})
    for content in (saved(table, "fits"), npy(table.as_array())):
        load(content, *SPHERE)
        assert_each_is_itself(nearest(daemon, npy(PLACES)), len(PLACES), 1e-9)
        assert "--metric sphere" in load(content, status=1)


def test_a_vizier_table_with_its_line_of_units(daemon, load):
    text = '#Title: a\n\nName\tRAJ2000\tDEJ2000\n\t"h:m:s"\t"d:m:s"\n----\t----\t----\n'
    load(f"{text}A\t05 40 59.0\t-02 27 30\nB\t05 41 00.0\t-02 27 30\n".encode(), *SPHERE)
    found = rows_of(daemon.knn("query", "read", "--self", "-k", 1).stdout)
    assert found[0] == (0, 0, 1, pytest.approx(0.004163, abs=1e-6))


@pytest.mark.parametrize(
    ("row", "options", "place"),
    [
        ("05:41:00 -02:30:00", "--column-units hours,deg", (85.25, -2.5)),
        ("05:41:00 -02:30:00", "--column-units hours", (85.25, -2.5)),
        ("05:45:00 -02:30:00", "--column-units deg --columns 0,1", (5.75, -2.5)),
        ("5h41m00s -2d30m00s", "", (85.25, -2.5)),
        ("52.40N 13.06E", "", (13.06, 52.4)),
        ("52.40,13.06", "--columns 1,0", (13.06, 52.4)),
        ("1.5,-0.5", "--columns 0,1 --column-units rad", np.degrees((1.5, -0.5))),
        ('"[52.40, 13.06]"', "--columns 0[1],0[0]", (13.06, 52.4)),
    ],
)
def test_a_place_without_a_header(daemon, load, row, options, place):
    if options:
        assert options.split()[0] in load(lines(row), *SPHERE, status=1)
    load(lines(row), *SPHERE, *options.split())
    assert_each_is_itself(nearest(daemon, npy([place])), 1)


def test_text_that_fits_either_order_is_not_answered(daemon, load):
    load(npy([(13.41, 52.52), (45.02, 12.79)]), *SPHERE)
    done = daemon.knn("query", "read", "-", "-k", 1, stdin=b"52.40,13.06\n", status=1)
    assert "--columns '1,0'" in done.stderr and done.stdout == ""
    assert nearest(daemon, b"52.40,13.06\n", "--columns", "1,0")[0][2] == 0
    assert nearest(daemon, npy([(52.40, 13.06)]))[0][2] == 1
    # A value that marks a missing one shows nothing, but one far down the file does.
    assert "--columns" in load(b"52.4,13.06\n-999,0\n", *SPHERE, status=1)
    load(b"13.06,52.4\n" * 400_000 + b"91,0\n", *SPHERE)


# ---- Vectors ----


@pytest.mark.parametrize("write", [str, lambda row: str(list(row)), lambda row: str(tuple(row))])
def test_long_vectors_keep_every_digit(daemon, load, write):
    vectors = np.random.default_rng(3).normal(size=(900, 100))
    with np.printoptions(precision=17):
        text = "".join(f'a,{i},"{write(row)}"\n' for i, row in enumerate(vectors))
    load(f"text,n_tokens,embedding\n{text}".encode())
    assert daemon.json("info", "read")["columns"][99] == "embedding[99]"
    index = daemon.json("info", "read")
    assert (index["lowest"], index["highest"]) == (list(vectors.min(0)), list(vectors.max(0)))


def test_a_missing_vector_is_a_missing_point(daemon, load):
    for cells in (
        ["POINT EMPTY", "POINT (1 2)", "", "POINT (3 4)"],
        ["[]", "[1 2]", "NA", "[3 4]"],
        ["[nan 1]", "[1 2]", "[None 1]", "[3 4]"],
    ):
        text = lines(" / ".join(["n,v", *(f"9,{cell}" for cell in cells)]))
        assert re.search("line 2, row 0, column 1, v: .*--skip-invalid", load(text, status=1))
        assert "skipped 2 invalid rows" in load(text, "--skip-invalid")
        assert nearest(daemon, b"3,4\n") == [(0, 0, 3, 0)]


def test_a_vector_can_be_kept_as_its_text(daemon, load):
    text = lines('v / "[1, 2]"')
    load(text)
    done = daemon.knn("query", "read", "-", "-k", 1, "--keep", "v", stdin=text)
    assert done.stdout.endswith('0,0,0,0,"[1, 2]"\n')


# ---- Units ----

FORMS = ["fits", "ascii.ecsv"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [u.rad, u.arcsec, u.mas])
def test_stated_angles_are_converted(daemon, load, form, unit):
    table = QTable({"mag": PLACES[:, 0] * u.mag, "dec": PLACES[:, 1], "ra": PLACES[:, 0]})
    table["ra"], table["dec"] = (PLACES.T * u.deg).to(unit)
    table["mag"].info.description = "not its unit: km, " * 9
    load(saved(table, form), *SPHERE)
    assert_each_is_itself(nearest(daemon, npy(PLACES)), len(PLACES))
    load(npy(PLACES), *SPHERE)
    assert_each_is_itself(nearest(daemon, saved(table, form)), len(PLACES))


def test_a_skycoord_in_ecsv(daemon, load):
    load(saved(QTable({"c": SkyCoord(*np.radians(PLACES.T), unit="rad")}), "ascii.ecsv"), *SPHERE)
    assert_each_is_itself(nearest(daemon, npy(PLACES)), len(PLACES))


def test_radians_in_float32_are_converted_in_float64(daemon, load):
    radians = np.radians(PLACES).astype("f4")
    load(npy(np.degrees(radians.astype("f8"))), *SPHERE)
    found = nearest(daemon, npy(radians), "--column-units", "rad")
    assert_each_is_itself(found, len(PLACES))


def counts(daemon, content, *options, status=0):
    question = ["--count", "--radius-column", *options]
    done = daemon.knn("radius", "read", "-", *question, stdin=content, status=status)
    return done.stderr if status else [int(line.split(",")[1]) for line in done.stdout.split()[1:]]


@pytest.mark.parametrize("unit", ["deg", "arcsec", "km"])
def test_radii_on_a_sphere_are_converted(daemon, load, unit):
    load(npy([(0, 0), (0, 1.9 / 3600), (0, 2.1 / 3600), (0, 1.5)]), *SPHERE)
    for form in FORMS:
        for radius in (2 * u.arcsec, 61.8 * u.m):
            table = QTable({"ra": [0.0], "dec": [0.0], "r": [radius]})
            assert counts(daemon, saved(table, form), "r", "--unit", unit) == [2]
    assert counts(daemon, lines("ra,dec,r (arcsec) / 0,0,2"), 2, "--unit", unit) == [2]
    assert counts(daemon, lines("ra,dec,radius_rad / 0,0,1e-5"), 2, "--unit", unit) == [2]


def test_what_only_looks_like_the_unit_of_a_radius(daemon, load):
    load(npy([(0, 0), (0, 1), (0, 3)]), *SPHERE)
    for name in ("err_rad", "r_h"):
        assert counts(daemon, lines(f"ra,dec,{name} / 0,0,2"), 2) == [2]
    table = saved(QTable({"ra": [0.0], "dec": [0.0], "r": [2] * u.pix}), "fits")
    assert "'r' is in 'pix'" in counts(daemon, table, "r", status=1)
    assert counts(daemon, table, "r", "--column-units", "none") == [2]


@pytest.mark.parametrize("form", FORMS)
def test_a_flat_index_keeps_its_unit(daemon, load, form):
    load(saved(QTable({"pos": [(0, 0), (3, 4)] * u.kpc}), form))
    assert daemon.json("info", "read")["coordinate_unit"] == "kpc"
    queries = QTable({"x": [3000] * u.pc, "y": [0.003] * u.Mpc, "r": [1001] * u.pc})
    assert nearest(daemon, saved(queries, form)) == [(0, 0, 1, pytest.approx(1))]
    assert counts(daemon, saved(queries, form), "r") == [1]
    assert nearest(daemon, b"3,3\n") == [(0, 0, 1, 1)]

    load(npy([(0, 0), (3000, 4000)]))
    assert "coordinate_unit" not in daemon.json("info", "read")
    queries["r"] = [1.001] * u.kpc
    assert counts(daemon, saved(queries, form), "r") == [1]
    queries["x"], queries["y"] = [3000], [3000]
    assert "the coordinates, which have no unit" in counts(
        daemon, saved(queries, form), "r", status=1
    )


def test_features_keep_their_units_and_queries_are_converted_to_each(daemon, load):
    load(saved(QTable({"a": [3] * u.km, "b": [4] * u.m, "c": [5], "d": [6] * u.h}), "fits"))
    assert daemon.json("info", "read")["coordinate_unit"] == "km,m,,h"
    assert nearest(daemon, b"3,4,5,6\n") == each_itself(1)
    queries = QTable({"a": [3000] * u.m, "b": [400] * u.cm, "c": [5], "d": [6] * u.h})
    assert_each_is_itself(nearest(daemon, saved(queries, "fits")), 1)


@pytest.mark.parametrize("form", FORMS)
def test_stating_the_coordinates_units_leaves_the_radii_theirs(daemon, load, form):
    load(npy([(0, 0), (0, 1)]), *SPHERE)
    table = saved(QTable({"ra": [0.0], "dec": [0.0], "r": [2] * u.arcsec}), form)
    assert counts(daemon, table, "r", "--column-units", "deg") == [1]


@pytest.mark.parametrize("asked", ["deg", "km"])
@pytest.mark.parametrize("unit", ["Mpc", "nm", "NM"])
def test_lengths_that_are_not_along_the_earth(daemon, load, unit, asked):
    load(npy([(0, 0), (0, 1)]), *SPHERE)
    said = counts(daemon, lines(f"lon,lat,radius_{unit} / 0,0,70"), 2, "--unit", asked, status=1)
    assert f"'radius_{unit}' is in" in said


def test_units_that_differ_only_in_case(daemon, load):
    load(saved(QTable({"a": [3] * u.mJy, "b": [4] * u.mJy}), "fits"))
    queries = saved(QTable({"a": [3] * u.MJy, "b": [4] * u.MJy}), "fits")
    done = daemon.knn("query", "read", "-", "-k", 1, stdin=queries, status=1)
    assert "'a' is in 'MJy', which cannot be converted to mJy" in done.stderr


@pytest.mark.parametrize(
    ("units", "ra"), [("hours,deg", "05:41:00"), ("[decimal degrees],Degree", "85.25")]
)
def test_a_line_of_units(daemon, load, units, ra):
    load(lines(f"ra,dec / {units} / {ra},-2.5"), *SPHERE)
    assert_each_is_itself(nearest(daemon, npy([(85.25, -2.5)])), 1)


def test_a_right_ascension_that_is_said_to_be_in_degrees_may_be_in_hours(daemon, load):
    text = lines("ra,dec / deg,deg / 05:45:00,-02:30:00")
    assert "could be in hours or degrees" in load(text, *SPHERE, status=1)
    load(text, *SPHERE, "--column-units", "deg")
    assert_each_is_itself(nearest(daemon, npy([(5.75, -2.5)])), 1)


def test_a_damaged_ecsv_header_is_no_licence_to_guess(daemon, load):
    text = lines("# %ECSV 1.0 / # --- / # datatype: / # - {name: ra, unit: rad / ra dec / 1 0")
    assert "--column-units" in load(text, *SPHERE, status=1)
    load(text, *SPHERE, "--column-units", "rad")
    assert_each_is_itself(nearest(daemon, npy([(np.degrees(1), 0)])), 1)


# ---- Numbers ----

TIMES = np.array([1700000000000000000, 1700000000000000100])


@pytest.mark.parametrize(
    "content",
    [
        npy(TIMES),
        npy(TIMES.astype(">u8")),
        npy(records(t=TIMES.astype("U19"))),
        saved(Table({"t": TIMES.astype("u8")}), "fits"),
        lines(f"t / {TIMES[0]}.0 / {TIMES[1]}.0"),
    ],
    ids=["int64", "uint64", "digits", "FITS", "a point"],
)
def test_integers_round_only_if_that_is_allowed(daemon, load, content):
    said = load(content, "--columns", 0, status=1)
    assert re.search(f"row 1, .*'{TIMES[1]}.*--allow-rounding", said)
    load(content, "--columns", 0, "--allow-rounding")
    assert daemon.json("info", "read")["points"] == 2


def test_integers_are_refused_just_where_they_round(daemon, load):
    random = np.random.default_rng(53)
    for value in (random.integers(2**53, 2**55, 12) * random.choice([-1, 1], 12)).tolist():
        status = int(int(float(value)) != value)
        for content in (npy([value]), lines(f"{value}"), lines(f'"[0, {value}]"')):
            assert ("--allow-rounding" in load(content, status=status)) == bool(status)
    load(lines("1.7000000000000001e18"))


def test_tiny_coordinates(daemon, load):
    assert "the index is f64" in load(npy(np.array([3e-24, 2e-24, 1e-24], "f4")))
    found = rows_of(daemon.knn("query", "read", "-", "-k", 3, stdin=b"0\n").stdout)
    assert found == [(0, i, 2 - i, pytest.approx((i + 1) * 1e-24, 1e-7, 0)) for i in range(3)]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("query -k 1", "0,0,1,0 3,0,0,0"),
        ("query -k 1 --kth", "0,0 1,inf 2,inf 3,0"),
        ("radius -r 1 --keep name", "0,0,1,0,a 3,0,0,0,d"),
        ("radius --radius-column r --count", "0,1 1,0 2,0 3,2"),
        ("pairs --edges 0,inf", "0,inf,4"),
    ],
)
def test_a_bad_query_can_be_skipped(daemon, load, question, expected):
    load(npy([(1, 2), (3, 4)]))
    command, *options = question.split()
    queries = lines("name,x,y,r / a,3,4,1 / b,NaN,4, / c,1e200,0,1 / d,1,2,9")
    words = [command, "read", "-", *options]
    assert "--skip-invalid" in daemon.knn(*words, stdin=queries, status=1).stderr
    done = daemon.knn(*words, "--skip-invalid", stdin=queries)
    assert done.stdout.split()[1:] == expected.split()
    assert "skipped 1 query with a missing coordinate" in done.stderr
