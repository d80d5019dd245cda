"""Questions and options that make no sense get clear errors, and fail alone."""

import math

import numpy as np
import pytest

from programs import eventually
from wire import Client, RefusedError, table

NAN, INF = math.nan, math.inf
THREE = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
SPHERE, COSINE, DOT = ({"metric": f"METRIC_{name}"} for name in ("SPHERE", "COSINE", "DOT"))


@pytest.fixture(scope="module", autouse=True)
def indexes(daemon):
    with Client(daemon) as client:
        client.load("flat", THREE)
        client.load("cosine", THREE, **COSINE)
        client.load("dot", THREE, **DOT)
        client.load("sky", [(0, 0), (0, 1)], **SPHERE)


QUESTIONS = [
    ({}, "INVALID: the query has no k, radius or edges"),
    ({"radius": -1}, "INVALID: the radius must be 0 or more, not -1"),
    ({"radius": -5e-324}, "INVALID: the radius must be 0 or more"),
    ({"radius": -INF}, "INVALID: the radius must be 0 or more, not -inf"),
    ({"radius": NAN}, "INVALID: the radius must be 0 or more, not nan"),
    ({"radii": [1, 1, -2], "first_row": 40}, "INVALID: .*row 42: the radius must be 0 or more"),
    ({"radii": [1, NAN, 1]}, "INVALID: .*row 1: the radius must be 0 or more, not nan"),
    ({"radii": []}, "INVALID: 0 bytes of radii are not a float64 for each of 3 queries"),
    ({"radii": [1]}, "INVALID: 8 bytes of radii"),
    ({"radii": [1] * 4}, "INVALID: 32 bytes of radii"),
    ({"radii": bytes(25)}, "INVALID: 25 bytes of radii"),
    ({"edges": []}, "INVALID: the edges must be 2 or more"),
    ({"edges": [1]}, "INVALID: the edges must be 2 or more"),
    ({"edges": bytes(17)}, "INVALID: the edges must be .*float64, not 17 bytes"),
    ({"edges": [0, 2, 1]}, "INVALID: the edges must ascend, but edge 2 is 1, after 2"),
    ({"edges": [0, 1, 1]}, "INVALID: the edges must ascend"),
    ({"edges": [-0.0, 0]}, "INVALID: the edges must ascend"),
    ({"edges": [0, INF, INF]}, "INVALID: the edges must ascend"),
    ({"edges": [-1, 1]}, "INVALID: an edge must be 0 or more, not -1"),
    ({"edges": [0, NAN, 1]}, "INVALID: edge 1 is NaN"),
    ({"edges": range(2050)}, "LIMIT: there are 2049 bins, above the limit of 2048"),
    ({"radius": 1, "max_distance": 1}, "INVALID: a maximum distance goes only with k"),
    ({"edges": [0, 1], "max_distance": 1}, "INVALID: a maximum distance goes only with k"),
    ({"radius": 1, "detail": "DETAIL_KTH"}, "INVALID: the k-th distance goes only with k"),
    ({"edges": [0, 1], "detail": "DETAIL_KTH"}, "INVALID: the k-th distance goes only with k"),
    ({"edges": [0, 1], "detail": "DETAIL_COUNTS"}, "INVALID: pair counts have no details"),
    ({"edges": [0, 1], "with_keys": True}, "INVALID: pair counts have no .*keys"),
    ({"edges": [0, 1], "row_numbers": True}, "INVALID: pair counts have no .*labels"),
    ({"k": 1, "detail": "DETAIL_IDS", "with_keys": True}, "INVALID: keys come only with"),
    ({"radius": 1, "detail": "DETAIL_COUNTS", "with_keys": True}, "INVALID: keys come only with"),
    ({"k": 1, "detail": 4}, "UNSUPPORTED: .*detail 4"),
    ({"radius": 1, "detail": -1}, "UNSUPPORTED: .*detail -1"),
    ({"k": 1, "unit": 6}, "UNSUPPORTED: .*unit 6"),
    ({"edges": [0, 1], "unit": -1}, "UNSUPPORTED: .*unit -1"),
    ({"k": 1, "unit": "UNIT_DEGREES"}, "INVALID: a unit is only for the sphere.*is euclidean"),
    ({"radius": 1, "unit": "UNIT_METRES"}, "INVALID: a unit is only for the sphere"),
    ({"edges": [0, 1], "unit": "UNIT_ARCSECONDS"}, "INVALID: a unit is only for the sphere"),
    ({"radius": 1, "generation": 1}, "STALE"),
    ({"edges": [0, 1], "generation": 1}, "STALE"),
]
ASKED = [
    *(("flat", THREE, question, error) for question, error in QUESTIONS),
    ("flat", [THREE[0], (0, NAN, 0)], {"radius": 1}, "INVALID: .*row 1, column 1"),
    ("flat", [THREE[0], (0, 0, INF)], {"edges": [0, 1]}, "INVALID: .*row 1, column 2"),
    ("flat", np.empty((0, 3)), {"radius": -1}, "INVALID: the radius"),
    ("flat", None, {"own_rows": 4, "radius": 1}, "INVALID: index 'flat' has 3 rows"),
    ("flat", None, {"own_rows": 2**32 - 1, "edges": [0, 1]}, "INVALID: index 'flat' has 3 rows"),
    ("flat", None, {"own_rows": 2, "radii": [1] * 3}, "INVALID: .*each of 2 queries"),
    ("cosine", THREE, {"k": 1, "unit": "UNIT_DEGREES"}, "INVALID: a unit is only .*is cosine"),
    ("cosine", [*THREE, (0, -0.0, 0)], {"radius": 1}, "INVALID: .*row 3: a zero vector"),
    ("dot", THREE, {"radius": NAN}, "INVALID: the radius"),
    ("dot", THREE, {"radii": [-1, NAN, 1]}, "INVALID: .*row 1: the radius"),
    ("dot", THREE, {"k": 1, "max_distance": NAN}, "INVALID: the maximum distance"),
    ("dot", THREE, {"edges": [NAN, 1]}, "INVALID: .*edge"),
    ("dot", THREE, {"edges": [-1, -2]}, "INVALID: the edges must ascend"),
    ("dot", THREE, {"k": 1, "unit": "UNIT_DEGREES"}, "INVALID: a unit is only .*is dot"),
    ("dot", [(0, 0, 0), (0, INF, 0)], {"k": 1}, "INVALID: .*row 1, column 1"),
    ("sky", THREE, {"k": 1}, "INVALID: the queries have 3 dimensions, but index 'sky' has 2"),
    ("sky", [(0, 0), (48, 120)], {"k": 1, "first_row": 7}, "INVALID: .*row 8: .*120.*swapped"),
    ("sky", [(0, math.nextafter(-90, -91))], {"radius": 1}, "INVALID: .*beyond ±90"),
    ("sky", [(0, 0)] * 5000 + [(0, 91)], {"edges": [0, 1]}, "INVALID: .*row 5000: the latitude"),
    ("sky", [(INF, 0)], {"radius": 1}, "INVALID: .*row 0, column 0"),
    ("sky", [(0, 0), (0, NAN)], {"radius": 1}, "INVALID: .*row 1, column 1"),
]


@pytest.mark.parametrize(("name", "points", "question", "error"), ASKED, ids=range(len(ASKED)))
def test_a_bad_question_fails_alone(client, name, points, question, error):
    before = client.start("flat", THREE, radius=1)
    bad = client.start(name, points, **question)
    after = client.start("flat", THREE, edges=[0, 1, 2])
    with pytest.raises(RefusedError, match=error) as refusal:
        client.answers(bad)
    assert not refusal.value.retry
    assert client.answers(before).ids.tolist() == [0, 1, 2]
    assert client.answers(after).counts == [3, 6]


LOADED = [
    (THREE, {"metric": 7}, "UNSUPPORTED: .*metric 7"),
    (THREE, {"metric": -1}, "UNSUPPORTED: .*metric -1"),
    (THREE, SPHERE, "INVALID: the sphere metric takes 2 columns, longitude and latitude, not 3"),
    ([(0,)], SPHERE, "INVALID: the sphere metric takes 2 columns"),
    ([(0, 90), (48.1, 90.5)], SPHERE, "INVALID: row 1: the latitude 90.5 is beyond ±90.*swapped"),
    (table([(0, 0)] * 20_000 + [(0, -91)], "f4"), SPHERE, "INVALID: row 20000: the latitude -91"),
    ([(0, 91), (NAN, 0)], SPHERE, "INVALID: row 0: the latitude"),
    ([(NAN, 0), (0, 91)], SPHERE, "INVALID: row 0, column 0"),
    ([*THREE, (0, 0, 0)], COSINE, "INVALID: row 3: a zero vector"),
    (THREE, {"box": [1, 1]}, "INVALID: the box has 2 sides for 3 dimensions"),
    (THREE, {"box": [1] * 4}, "INVALID: the box has 4 sides"),
    (THREE, {"box": [1, 0, 1]}, "INVALID: side 1 of the box is 0, but must be above 0"),
    (THREE, {"box": [1, 1, -1]}, "INVALID: side 2 of the box is -1"),
    (THREE, {"box": [NAN, 1, 1]}, "INVALID: side 0 of the box is nan"),
    (THREE, {"box": [INF, INF, -INF]}, "INVALID: side 2 of the box is -inf"),
    (THREE, {"box": [1e151, 1, 1]}, r"INVALID: side 0 .*at most 1e\+150"),
    (table(THREE, "f4"), {"box": [1e39, 1, 1]}, r"INVALID: side 0 .*at most 1e\+17"),
    (table(THREE, "f4"), {"box": [1e-60, 1, 1]}, "INVALID: side 0 of the box is 1e-60"),
    (THREE, {"box": [1] * 3, **COSINE}, "INVALID: the cosine metric cannot have a periodic box"),
    (THREE, {"box": [1] * 3, **DOT}, "INVALID: the dot metric cannot have a periodic box"),
    ([(0, 0)], {"box": [360, INF], **SPHERE}, "INVALID: the sphere metric cannot have a periodic"),
    ([(0, INF, 0)], {"box": [1] * 3}, "INVALID: row 0, column 1"),
    (THREE, {"labels": [1, 2]}, "INVALID: 16 bytes of labels are not an int64 for each of 3 rows"),
    (THREE, {"labels": [1, 2, 3, 4]}, "INVALID: 32 bytes of labels"),
    (THREE, {"labelled": True}, "INVALID: 0 bytes of labels"),
    (THREE, {"labels": [1, 2, 3], "labelled": False}, "INVALID: the piece has labels, but"),
]


@pytest.mark.parametrize(("points", "options", "error"), LOADED, ids=range(len(LOADED)))
def test_a_bad_load_leaves_the_old_index(client, points, options, error):
    used = client.stats()["device_bytes"]
    with pytest.raises(RefusedError, match=error):
        client.load("flat", points, **options)
    assert client.ask("flat", THREE, radius=1).ids.tolist() == [0, 1, 2]
    eventually(lambda: client.stats()["device_bytes"] <= used)


@pytest.mark.parametrize(
    ("points", "options"),
    [([(0, 91), (0, 1), (0, -1e9), (0, 2)], SPHERE), ([(0, 0, 0), THREE[0]] * 2, COSINE)],
)
def test_rows_that_do_not_fit_the_metric_can_be_skipped(client, points, options):
    index = client.load("some", points, skip_invalid=True, **options)
    assert (index.rows, index.points) == (4, 2)
    own = client.ask("some", None, own_rows=4, radius=INF)
    assert (own.counts.tolist(), own.ids.tolist()) == ([0, 1, 0, 1], [3, 1])


def test_a_tiny_vector_is_not_a_zero_vector(client):
    answers = client.query("cosine", [(0, 5e-324, 0), (0, 0, -1e150)], 3)
    assert answers.row(0) == ([1, 0, 2], [0, 1, 1])
    assert answers.row(1) == ([0, 1, 2], [1, 1, 2])
