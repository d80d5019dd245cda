"""What np.asarray() would lose in silence: units, masks and the low bits of integers."""

from contextlib import nullcontext

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.cosmology.units import littleh
from astropy.io import fits
from astropy.table import Column, MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal

import knnd
from knnd._tables.points import PointReader, by_position
from knnd.sklearn import KNeighborsTransformer, RadiusNeighborsTransformer

SKY = np.array([(150.0, 2.0), (150.0, 2 + 1 / 3600), (150.0, 2 + 5 / 3600)])
RA, DEC = np.radians(SKY).T
IN_RADIANS = Table([Column(DEC, "dec", unit="rad"), Column(RA, "ra", unit="rad")])
SKIES = {
    "Table": IN_RADIANS,
    "QTable": QTable(IN_RADIANS),
    "FITS": fits.table_to_hdu(IN_RADIANS).data,
    "hours": Table([Column(SKY[:, 0] / 15, "ra", unit="h"), Column(SKY[:, 1], "dec")]),
    "Quantity": np.radians(SKY) * u.rad,
    "Angle": Angle(SKY / 15, u.hourangle),
    "rows": [row * u.rad for row in np.radians(SKY)],
    "scalars": [(ra * u.rad, dec * u.deg) for ra, dec in zip(RA, SKY[:, 1], strict=True)],
    "names": pd.DataFrame({"ra_rad": RA, "dec_rad": DEC}),
    "SkyCoord": SkyCoord(RA, DEC, unit="rad"),
    "objects": pd.DataFrame({0: pd.Series(list(RA * u.rad), dtype=object), 1: SKY[:, 1]}),
    "its column": Table({"mag": [1, 2, 3], "where": SkyCoord(RA, DEC, unit="rad")}),
}


@pytest.mark.parametrize("form", SKIES)
def test_angles_become_degrees(client, form):
    assert client.load("sky", SKIES[form], metric="sphere").coordinate_unit is None
    assert_allclose(client.kth("sky", SKY, 1), 0, atol=1e-12)
    client.load("sky", SKY, metric="sphere")
    assert_allclose(client.kth("sky", SKIES[form], 1), 0, atol=1e-12)


@pytest.mark.parametrize("unit", [None, "arcmin", "km"])
def test_distances_on_a_sphere(client, unit):
    client.load("sky", SKY, metric="sphere")
    for radius in (
        2 * u.arcsec,
        60 * u.m,
        [2 * u.arcsec, 2000 * u.mas, 0],
        Column([2, 2, 2], unit="arcsec"),
    ):
        assert client.count("sky", SKY, radius, unit=unit).tolist() == [2, 2, 1]
    found = client.query("sky", SKY[:1], 3, max_distance=2 * u.arcsec, unit=unit)
    arcsecond = {None: 1 / 3600, "arcmin": 1 / 60, "km": 0.0308875}[unit]
    assert_allclose(found.distances, [[0, arcsecond, np.inf]], rtol=1e-5)
    pairs = client.pairs("sky", knnd.OwnRows(), [0, 2, 4.5, 6] * u.arcsec, unit=unit)
    assert pairs.counts.tolist() == [2, 2, 2]


def test_a_sky_coord_keeps_its_frame(client):
    sky = SKIES["SkyCoord"]
    assert client.load("sky", sky.galactic, metric="sphere").columns == ("glon", "glat")
    assert client.query("sky", sky.galactic[2], 1).ids == 2
    for queries, words in [(sky, "frame"), (sky.fk4, "frame"), (sky.supergalactic, "transform")]:
        with pytest.raises(knnd.InvalidError, match=words):
            client.query("sky", queries, 1)


@pytest.mark.parametrize(("unit", "other"), [(u.km, u.m), (u.km / u.s, u.m / u.s), (u.h, u.s)])
def test_a_flat_index_keeps_its_unit(client, unit, other):
    def held(values):
        return (values * unit).to(other)

    table = QTable({"x": [0, 1, 9] * unit, "y": held([0, 1, 0])})
    index = client.load("measured", table, box=held(10))
    assert (index.coordinate_unit, index.box, index.highest) == (str(unit), (10, 10), (9, 1))
    assert_allclose(client.kth("measured", held([(1, 3)]), 1), 2)
    assert client.count("measured", [(0, 0)], held(1.1)) == 2
    found = client.histogram("measured", "x", bins=held([0, 2, 10]), where={"y": (0, held(0.5))})
    assert found.counts.tolist() == [1, 1]
    assert client.histogram("measured", "x", bins=1, range=held([0, 2])).counts == 2


def test_an_index_without_a_unit_has_that_of_the_queries(client, line):
    assert client.count("line", [(0, 0)] * u.km, 2500 * u.m) == 3


def test_features_keep_a_unit_each(client):
    table = QTable({"mass": [1, 2] * u.kg, "speed": [1, 5] * u.km / u.s, "n": [0, 0]})
    other = QTable({"mass": [2000] * u.g, "speed": [5000] * u.m / u.s, "n": [0]})
    index = client.load_parts("features", [table, other])
    assert (index.coordinate_unit, index.highest) == ("kg,km / s,", (2, 5, 0))
    assert client.query("features", other, 2).distances.tolist() == [[0, 0]]
    assert client.histogram("features", "mass", bins=[0, 1500] * u.g).counts == 1
    assert knnd.KDTree(table).query(other) == (0, 1)
    with pytest.raises(knnd.InvalidError, match="cannot be converted"):
        client.count("features", other, 1 * u.kg)
    with pytest.raises(knnd.InvalidError, match="63 bytes .* plain values"):
        client.load("no", QTable([[1] * u.kg, [1] * u.km / u.s] * 7))

    client.load("features", QTable({"a": [2] * u.km, "b": [30] * u.m}))
    assert client.kth("features", [(2000, 30)] * u.m, 1) == 0


def test_a_unit_that_astropy_cannot_parse(client):
    client.load("halos", [(1, 2)] * u.Mpc / littleh)
    assert_allclose(client.kth("halos", [(1000, 3000)] * u.kpc / littleh, 1), 1)


def test_names_that_convert_nothing(client):
    errors = pd.DataFrame({"err_arcsec": [2, 2, 2]})
    client.load("sky", np.degrees(SKIES["names"]), metric="sphere", columns=["ra", "dec"])
    assert client.count("sky", SKY, errors.err_arcsec / 3600).tolist() == [2, 2, 1]
    with pytest.raises(knnd.InvalidError, match="'ra_rad' converts nothing"):
        client.load("sky", np.radians(SKY), metric="sphere", columns=["ra_rad", "dec_rad"])

    frame = pd.DataFrame({"x_m": [0, 1], "y_ft": [100, 300]})
    assert client.load("named", frame.values, columns=list(frame)).coordinate_unit is None
    for queries in (frame.values, frame):
        assert client.kth("named", queries, 1).tolist() == [0, 0]


def test_a_sexagesimal_right_ascension_said_to_be_in_degrees():
    def read(title, cell):
        table = Table({title: Column([cell], unit="deg"), "dec": [0]})
        return PointReader("sphere", None, None, False).read(table).values[0, 0]

    with pytest.raises(knnd.InvalidError, match="hours or degrees"):
        read("ra", "05:30:00")
    assert read("ra", "5h30m") == read("ra_hours", "05:30:00") == 82.5
    assert read("ra_deg", "05:30:00") == read("lon", "05:30:00") == 5.5


def test_a_sky_coord_is_chosen_by_its_name(client):
    sky = SKIES["SkyCoord"]
    table = Table({"before": sky[::-1], "after": sky})
    client.load("sky", table, metric="sphere", columns=["after"])
    assert client.query("sky", SKY, 1).ids.ravel().tolist() == [0, 1, 2]
    for call in (knnd.KDTree, KNeighborsTransformer().fit):
        with pytest.raises(knnd.InvalidError, match="cannot be a SkyCoord"):
            call(sky)


REFUSALS = {
    "none to convert": lambda client: client.count("line", [(0, 0)], 2 * u.m),
    "box's sides is m": lambda client: client.load("no", [(0, 0)], box=2 * u.m),
    "converted to deg": lambda client: client.load("no", [(0, 0)] * u.m, metric="sphere"),
    "is h, which": lambda client: client.load(
        "no", QTable({"ra": [1] * u.h, "dec": [1] * u.h}), metric="sphere"
    ),
    "along the Earth": lambda client: client.count(
        client.load("sky", SKY, metric="sphere").name, SKY, 1 * u.Mpc, unit="km"
    ),
    "is nm, but": lambda client: client.count(
        client.load("sky", SKY, metric="sphere").name, SKY, 70 * u.nm
    ),
    "only some": lambda client: client.load("no", [(1 * u.m, 2)]),
    "first had none": lambda client: client.load_parts("no", [[(0, 0)], [(0, 0)] * u.m]),
    "unit s, but the first had none": lambda client: client.load_parts(
        "no", [QTable({"mass": [1] * u.kg, "age": age}) for age in ([1.0], [1] * u.s)]
    ),
}


@pytest.mark.parametrize("why", REFUSALS)
def test_units_that_do_not_fit(client, line, why):
    with pytest.raises(knnd.InvalidError, match=why):
        REFUSALS[why](client)


POINTS, MASK = np.array([(9, 9), (0, 0), (5, 5)]), np.array([(0, 0), (1, 0), (0, 0)], bool)
NULLS = {"x": [9, None, 5], "y": [9, 0, 5], "mag": [None, 1, 2]}
MASKED = {
    "numpy": lambda: np.ma.array(POINTS, mask=MASK),
    "rows": lambda: list(np.ma.array(POINTS, mask=MASK)),
    "None": lambda: [(9, 9), (None, 0), (5, 5)],
    "Masked": lambda: Masked(POINTS, MASK),
    "MaskedColumn": lambda: MaskedColumn(POINTS, mask=MASK),
    "Table": lambda: Table(np.ma.array(POINTS, mask=MASK), names=["x", "y"]),
    "records": lambda: MASKED["Table"]().as_array(),
    "FITS": lambda: fits.table_to_hdu(MASKED["Table"]()).data,
    "QTable": lambda: QTable(list(Masked(POINTS.T * u.m, MASK.T)), names=["x", "y"]),
    "pandas": lambda: pd.DataFrame(NULLS, dtype="Int64"),
    "Arrow": lambda: pytest.importorskip("pyarrow").table(NULLS),
    "polars": lambda: pytest.importorskip("polars").DataFrame(NULLS),
}


@pytest.mark.parametrize("form", MASKED)
def test_a_masked_row_is_refused_or_skipped(client, line, form):
    points = MASKED[form]()
    for call in (client.load, lambda *given: client.kth(*given, 1)):
        with pytest.raises(knnd.InvalidError, match="row 1 .* skip_invalid=True"):
            call("line", points)
    assert client.load("masked", points, skip_invalid=True).points == 2
    assert client.query("masked", [(0.1, 0.1)], 1).ids == 2
    assert client.query("masked", points, 1, skip_invalid=True).ids.tolist() == [[0], [-1], [2]]


def test_labels_and_radii_may_be_missing_only_in_skipped_rows(client):
    points = MASKED["numpy"]()
    for values in (pd.Series([7, None, 8], dtype="Int64"), Masked([7, 0, 8], MASK[:, 0])):
        client.load("masked", points, labels=values, skip_invalid=True)
        assert client.radius("masked", points, values, skip_invalid=True).ids.tolist() == [
            7,
            8,
            8,
            7,
        ]
        with pytest.raises(knnd.InvalidError, match="labels are masked"):
            client.load("masked", POINTS, labels=values, skip_invalid=True)
        with pytest.raises(knnd.InvalidError, match="radii are masked"):
            client.count("masked", POINTS, values, skip_invalid=True)


def test_every_search_skips_invalid_queries(client, line):
    asked, skip = ("line", [(np.nan, 0), (0, 0)]), {"skip_invalid": True}
    assert client.query(*asked, 1, **skip).counts.tolist() == [0, 1]
    assert client.kth(*asked, 2, **skip).tolist() == [np.inf, 1]
    assert client.radius(*asked, 1, **skip).counts.tolist() == [0, 2]
    assert sum(len(piece.ids) for piece in client.radius_pieces(*asked, 1, **skip)) == 2
    assert client.count(*asked, [np.nan, 1], **skip).tolist() == [0, 2]
    pairs = client.pairs(*asked, [0, 2], **skip)
    assert (pairs.counts, pairs.above) == (2, 98)


TIME = 1_700_000_000_000_000_000
INTEGERS = {
    "int64": lambda t: np.array([(0, 0), (t, 0)]),
    "uint64": lambda t: np.uint64([(0, 0), (8 * t, 0)]),
    "beside floats": lambda t: [(0.5, 0), (t, 0.5)],
    "beyond 64 bits": lambda t: [(0, 0), (t << 40, 0)],
    "frame": lambda t: pd.DataFrame({"t": [0, -t], "v": 0.5}),
    "nullable": lambda t: pd.DataFrame({"t": pd.array([0, t]), "v": 0.5}),
    "in a vector": lambda t: pd.DataFrame({"v": [[0.5, 0], [0.5, t]]}),
    "Arrow": lambda t: pytest.importorskip("pyarrow").table({"t": [None, t], "v": [0.5, 1]}),
    "polars": lambda t: pytest.importorskip("polars").DataFrame({"t": [None, t], "v": [0.5, 1]}),
}


@pytest.mark.parametrize("form", INTEGERS)
def test_integers_are_never_rounded(client, form):
    client.load("times", INTEGERS[form](TIME), skip_invalid=True)
    assert client.kth("times", INTEGERS[form](TIME), 1, skip_invalid=True)[1] == 0
    for call in (client.load, lambda *given: client.kth(*given, 1)):
        with pytest.raises(knnd.InvalidError, match=r"row 1: .* round the integer -?\d+ .* offset"):
            call("times", INTEGERS[form](TIME + 100))


def test_just_the_integers_that_round_are_refused(random):
    spread = (random.integers(2**54, size=200) << random.integers(10, size=200)).tolist()
    for value in [*spread, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 10**400]:
        is_exact = value < 2**64 and int(float(value)) == value
        with nullcontext() if is_exact else pytest.raises(knnd.InvalidError, match="would round"):
            assert int(by_position([[value]], "points").values.item()) == value


def test_trees_and_transformers_keep_units_masks_and_integers():
    frame = pd.DataFrame({"id": [1, 2], "y_km": [0, 3], "x_m": [0, 4]})
    assert_array_equal(knnd.KDTree(frame).data, frame)

    points = [(0, 0), (3, 4)] * u.km
    tree = knnd.KDTree(points)
    assert tree.query([3000, 3000] * u.m) == (1, 1)
    assert tree.query_ball_point([0, 0], 4999 * u.m) == [0]
    assert tree.count_neighbors(knnd.KDTree(points.to(u.m)), 1 * u.m) == 2
    graph = RadiusNeighborsTransformer(radius=1500 * u.m).fit(points)
    assert graph.transform([(3000, 3000)] * u.m).toarray().tolist() == [[0, 1]]

    for bad, words in [(MASKED["numpy"](), "masked"), (INTEGERS["int64"](TIME + 100), "round")]:
        for call in (knnd.KDTree, tree.query, KNeighborsTransformer().fit, graph.transform):
            with pytest.raises(knnd.InvalidError, match=words):
                call(bad)


@pytest.mark.parametrize("library", ["astropy", "pyarrow"])
def test_a_transformer_knows_the_names_of_any_table(library):
    make = Table if library == "astropy" else pytest.importorskip("pyarrow").table
    graph = KNeighborsTransformer(n_neighbors=1)
    assert graph.fit_transform(make({"a": [0, 3], "b": [0, 4]})).toarray()[0].tolist() == [0, 5]
    with pytest.raises(ValueError, match="not in its place"):
        graph.transform(make({"b": [4], "a": [3]}))


def test_a_tree_needs_a_radius_for_each_point():
    with pytest.raises(knnd.InvalidError, match="r has shape"):
        knnd.KDTree(POINTS).query_ball_point(POINTS, [1, 2])
