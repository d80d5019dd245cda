"""Coordinates keep what tells them apart, in a periodic box and at tiny scales; and their unit."""

import math
import shutil
from fractions import Fraction

import numpy as np
import pytest

from data_folder import contents
from programs import SOURCE, Daemon, eventually
from wire import REALS, Client, Pairs, RefusedError, table

pytestmark = pytest.mark.data_only

KEPT = SOURCE / "tests/stored/1"
UNDERFLOWING = SOURCE / "tests/stored/underflowing"
DTYPES = ["f4", "f8"]


def on_a_line(values, dtype):
    """In three dimensions, whose kernels other tests have compiled."""
    return table([(value, 0, 0) for value in values], dtype)


def refusal(load, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        load(*arguments, **options)
    return caught.value


# ---- Periodic boxes ----


def exact_gap(a, b, period):
    gap = abs(Fraction(float(a)) - Fraction(float(b)))
    if period < math.inf:
        gap %= Fraction(period)
        gap = min(gap, Fraction(period) - gap)
    return gap


@pytest.mark.parametrize(
    ("values", "query"),
    [
        ((-3e-5, -2e-5, -1e-5), 0),
        ((3e-5, 2e-5, 1e-5), 999.99994),
        ((999.9998, 999.9999, 999.99994), 1e-6),
        ((499.9999, 499.99994, 499.99997), 500),
        ((500.0001, 500.00006, 500.00003), 499.99997),
        ((-1500.0004, 2500.0002, -499.9999), 500),
    ],
)
def test_wrapping_rounds_nothing(client, values, query):
    points, queries = on_a_line(values, "f4"), on_a_line([query], "f4")
    assert REALS[client.load("box", points, box=[1000] * 3).dtype] == "f4"
    due = [float(exact_gap(value, queries[0, 0], 1000)) for value in points[::-1, 0]]
    assert client.query("box", queries, 3).row(0) == ([2, 1, 0], pytest.approx(due, 2e-7, 0))


def near_the_seams(random, rows, box, dtype):
    """Around multiples of half a side, at every scale."""
    sides = np.where(np.isinf(box), 1, box)
    multiples = random.integers(-3, 4, (rows, len(box))) * np.isfinite(box)
    offsets = random.uniform(-1, 1, multiples.shape) * 2.0 ** -random.integers(0, 32, (rows, 1))
    return ((multiples / 2 + offsets) * sides).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(3))
def test_distances_in_a_box_are_those_of_exact_arithmetic(client, dtype, seed):
    random = np.random.default_rng(seed)
    box = [*random.uniform(0.5, 2000, 2).astype(dtype).tolist(), math.inf]
    points, queries = np.split(near_the_seams(random, 1106, box, dtype), [1100])
    client.load("box", points, box=box)
    every, error = client.query("box", queries, len(points)), 4 * np.finfo(dtype).eps
    nearest = client.query("box", queries, 10)
    for nth, query in enumerate(queries):
        ids, distances = every.row(nth)
        squares = [sum(gap**2 for gap in map(exact_gap, points[i], query, box)) for i in ids]
        np.testing.assert_allclose(distances, np.sqrt(table(squares)), rtol=error)
        assert nearest.row(nth) == (ids[:10], distances[:10])
        for radius in distances[5::150]:
            counts = client.ask("box", [query], radius=radius, detail="DETAIL_COUNTS").counts
            assert counts.tolist() == [np.searchsorted(distances, radius, "right")]


def test_a_side_too_small_to_halve(client):
    least = 5e-324
    options = {"box": [5 * least, math.inf, math.inf], "metric": "METRIC_MANHATTAN"}
    client.load("box", on_a_line(least * np.arange(5), "f8"), **options)
    found = client.query("box", on_a_line([2 * least], "f8"), 5)
    assert found.row(0) == ([2, 1, 3, 0, 4], [0, least, least, 2 * least, 2 * least])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [5, 40_000])
def test_histograms_and_extents_see_a_box_from_0(client, dtype, rows):
    points = np.random.default_rng(rows).uniform(-20, 20, (rows, 3)).astype(dtype)
    points[:5, 0] = -1e-17, 1e-3, 5, 9.999999, 4.9999995
    index = client.load("box", points, box=[10, 7, math.inf])
    shown = points.copy()
    shown[:, :2] %= table([10, 7], dtype)
    shown[0, 0] = np.nextafter(10, 0, dtype=dtype)
    assert [list(index.lowest), list(index.highest)] == [list(shown.min(0)), list(shown.max(0))]

    for edges in (np.linspace(0, 10, 11), np.unique([0, 10, *shown[:, 0]])):
        for low, high in ((0, 7), (3, 6)):
            inside = shown[(shown[:, 1] >= low) & (shown[:, 1] < high), 0]
            due = Pairs(0, np.histogram(inside, edges)[0].tolist(), 0)
            assert client.histogram("box", {0: edges}, {1: (low, high)}) == [due]


def test_a_generation_differs_only_where_wrapping_from_0_would_round(client):
    def generation(*values):
        return client.load("box", on_a_line(values, "f4"), box=[1000] * 3).generation

    as_in_release_1 = 11794483891832321631
    assert generation(-0.25, 1500, 0.1) == generation(999.75, 500, 0.1) == as_in_release_1
    assert len({generation(value) for value in (-2e-5, -1e-5, 0, 999.99994)}) == 4


def test_an_uncentred_file_needs_no_room_for_its_rebuild(tmp_path):
    shutil.copy(KEPT / "periodic.knnd", tmp_path)
    size = 3364
    with Daemon("--data-dir", tmp_path, "--host-memory", size) as daemon, Client(daemon) as client:
        assert client.call(info={"name": "periodic"}).index.points == 100
        assert client.stats()["host_bytes"] == size
        assert "not centred, so every start rebuilds it" in daemon.log
    assert (tmp_path / "periodic.knnd").read_bytes() == (KEPT / "periodic.knnd").read_bytes()


# ---- Tiny coordinates ----

TINY = (3e-24, 2e-24, 1e-24)


@pytest.mark.parametrize("box", [(), [1000] * 3], ids=["open", "periodic"])
@pytest.mark.parametrize("others", [0, 5000])
@pytest.mark.parametrize("sign", [1, -1])
def test_tiny_f32_gaps_make_an_f64_index(client, box, others, sign):
    ordinary = np.random.default_rng(0).uniform(1, 2, (others, 3))
    points = np.vstack([sign * on_a_line(TINY, "f4"), ordinary], dtype="f4")
    index = client.load("tiny", points, box=box)
    assert REALS[index.dtype] == "f8"
    due = np.abs(points[2::-1, 0]).tolist()
    for dtype in DTYPES:
        assert client.query("tiny", on_a_line([0], dtype), 3).row(0) == ([2, 1, 0], due)
    assert client.ask("tiny", points[1:2], radius=0).row(0) == ([1], [0])
    assert client.load("tiny", table(points, "f8"), box=box).generation != index.generation


@pytest.mark.parametrize("box", [(), [1, 1, math.inf]], ids=["open", "periodic"])
def test_widening_changes_no_answer_about_other_rows(client, box):
    """Tenths are in neither type, so a query, radius or edge that is not rounded misses them."""
    tenths = np.arange(-10, 11) / 10
    values = [*tenths, *np.nextafter(table(tenths[:10], "f4"), 1), -1e-9]
    queries, edges = on_a_line(tenths, "f8"), tenths[10:]

    def answers(extra, dtype):
        index = client.load("tenths", on_a_line([*values, extra], "f4"), box=box)
        assert REALS[index.dtype] == dtype
        origin = queries[10:11]
        return {
            "extent": (list(index.lowest), list(index.highest)),
            "bins": client.histogram("tenths", {0: tenths}),
            "ranges": [client.histogram("tenths", {1: [0, 1]}, {0: (x, 2)}) for x in tenths],
            "equal": client.ask("tenths", queries[11:-1], radius=0).ids.tolist(),
            "within": [client.ask("tenths", origin, radius=r).ids.tolist() for r in edges[1:]],
            "near": [
                client.query("tenths", origin, 40, max_distance=r).counts[0] for r in edges[1:]
            ],
            "pairs": client.ask("tenths", origin, edges=edges),
        }

    assert answers(1e-20, "f8") == answers(0, "f4")


def test_even_bins_across_a_widened_index_take_in_every_value(daemon, tmp_path):
    np.save(tmp_path / "points.npy", on_a_line([0.7, 0.9, 0, 1e-20], "f4"))
    daemon.knn("load", "tiny", tmp_path / "points.npy")
    for bins, due in ((["--bins", 2], [2, 2]), (["--edges", "0.6,0.7,0.8,0.9,1"], [0, 1, 0, 1])):
        lines = daemon.knn("histogram", "tiny", "--column", 0, *bins).stdout.splitlines()
        assert [int(line.split(",")[-1]) for line in lines[1:]] == due


def test_a_widened_index_is_restored_as_one(tmp_path):
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        loaded = client.load("tiny", on_a_line([0.7, *TINY], "f4"))
    with Daemon("--data-dir", tmp_path) as daemon, Client(daemon) as client:
        assert client.call(info={"name": "tiny"}).index == loaded
        assert client.ask("tiny", on_a_line([0.7], "f8"), radius=0).row(0) == ([0], [0])
        assert "was stored with" not in daemon.log


def nearest_to_0(client, name):
    return client.query(name, on_a_line([0], "f4"), 3).row(0)


def test_tiny_f32_points_that_were_stored_answer_as_if_loaded_now(tmp_path):
    folder = shutil.copytree(UNDERFLOWING, tmp_path / "data")
    files, points = contents(folder), on_a_line(TINY, "f4")
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        claimed = client.stats()
        assert daemon.log.count("may underflow, so every start rebuilds it") == 2
        assert "cannot be migrated: no type is wider" in daemon.log
        assert nearest_to_0(client, "f64") == ([0, 1, 2], [0, 0, 0])
        assert contents(folder) == files
        for name, box in (("f32", ()), ("periodic", [1000] * 3)):
            assert nearest_to_0(client, name) == ([2, 1, 0], points[::-1, 0].tolist())
            migrated = client.call(info={"name": name}).index
            assert client.load(name, points, box=box) == migrated
        for counter in ("device_bytes", "host_bytes"):
            assert client.stats()[counter] == claimed[counter]


@pytest.mark.parametrize("name", ["f32", "periodic"])
@pytest.mark.parametrize("reason", ["--host-memory", "has no float64"])
def test_stored_points_that_cannot_be_widened_still_serve(tmp_path, device, name, reason):
    shutil.copy(UNDERFLOWING / f"{name}.knnd", tmp_path)
    device.hide_f64 = int(reason == "has no float64")
    options = ["--data-dir", tmp_path, *([reason, 2000] if reason == "--host-memory" else [])]
    with Daemon(*options, env=device.env) as daemon, Client(daemon) as client:
        assert nearest_to_0(client, name) == ([0, 1, 2], [0, 0, 0])
        (warning,) = [line for line in daemon.log.splitlines() if "was stored with" in line]
        assert "may be wrong until you load it again" in warning and reason in warning


def test_knn_answers_from_a_widened_index(daemon, tmp_path):
    np.save(tmp_path / "points.npy", on_a_line(TINY, "f4"))
    daemon.knn("load", "tiny", tmp_path / "points.npy")
    assert daemon.json("info", "tiny")["dtype"] == "f64"
    lines = daemon.knn("query", "tiny", "-", "-k", 3, stdin=b"0,0,0\n").stdout.splitlines()
    ids, distances = np.loadtxt(lines[1:], delimiter=",")[:, -2:].T
    assert (ids.tolist(), distances.tolist()) == ([2, 1, 0], table(TINY[::-1], "f4").tolist())


def test_a_lone_tiny_point_is_at_its_distance(client):
    point = on_a_line([1e-24], "f4")
    client.load("tiny", point)
    assert client.query("tiny", on_a_line([0], "f4"), 1).row(0) == ([0], [point[0, 0]])


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1), ("f4", 1e-15), ("f8", 1e-150)])
def test_stray_tiny_values_and_small_scales_keep_their_type(client, dtype, scale):
    points = (np.random.default_rng(1).uniform(-1, 1, (5000, 3)) * scale).astype(dtype)
    points[:2000, 2] *= math.cos(math.pi / 2)
    points[2000:2100] = 0
    points[2100:2200] = scale, 1e-30 * scale, 0
    assert REALS[client.load("stray", points).dtype] == dtype


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((1, math.nan, 1, 3e-200, 2, 1e-200), "rows 3 and 5 differ by at most 2e-200"),
        ((3e-200, 2e-200, 1e-200), "every coordinate is within ±3e-200"),
    ],
)
def test_gaps_too_small_for_f64_are_refused_with_what_settles_it(client, values, cause):
    points = on_a_line(values, "f8")
    error = refusal(client.load, "tiny", points, skip_invalid=True)
    assert error.code == "INVALID" and error.message.startswith(cause)
    assert "underflow" in error.message and "manhattan" in error.message
    client.load("tiny", points, skip_invalid=True, metric="METRIC_MANHATTAN")
    assert client.query("tiny", on_a_line([0], "f8"), 1).row(0) == ([len(values) - 1], [1e-200])


def test_widening_needs_float64_and_the_memory_for_it(device):
    points = np.random.default_rng(2).uniform(1, 2, (20_000, 3)).astype("f4")
    tiny = np.vstack([points, on_a_line(TINY, "f4")])
    with Daemon("--host-memory", 1_300_000) as daemon, Client(daemon) as client:
        message = refusal(client.load, "tiny", tiny).message
        assert "must be f64" in message and "--host-memory" in message
        eventually(lambda: client.stats()["host_bytes"] == 0)
        client.load("ordinary", points)
    device.hide_f64 = 1
    with Daemon(env=device.env) as daemon, Client(daemon) as client:
        error = refusal(client.load, "tiny", tiny)
        assert error.code == "UNSUPPORTED" and error.message.startswith("rows 2000")
        assert "has no float64: scale the coordinates up" in error.message


# ---- Units ----


def test_a_coordinate_unit_is_kept_and_is_part_of_the_generation(client):
    generations = set()
    for unit in ("", "m", "km", "km", "µ" * 31 + "m"):
        generations.add(client.load("unit", [[1, 2, 3]], coordinate_unit=unit).generation)
        assert client.call(info={"name": "unit"}).index.coordinate_unit == unit
    assert len(generations) == 4


@pytest.mark.parametrize(
    ("unit", "options", "code", "cause"),
    [
        ("µ" * 32, {}, "LIMIT", "longer than 63 bytes"),
        ("k\nm", {}, "INVALID", "control characters"),
        ("rad", {"metric": "METRIC_SPHERE"}, "INVALID", "takes degrees"),
        ("km", {"metric": "METRIC_MATCH", "dtype": "DTYPE_I64"}, "INVALID", "the match metric"),
    ],
)
def test_a_bad_coordinate_unit_is_refused(client, unit, options, code, cause):
    error = refusal(client.load, "unit", [[1, 2]], coordinate_unit=unit, **options)
    assert error.code == code and "coordinate unit" in error.message and cause in error.message
