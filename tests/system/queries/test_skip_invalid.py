"""With skip_invalid, an invalid query has no answer, and every other has its usual one."""

import math

import numpy as np
import pytest

from placement import as_bytes, questions
from wire import Pairs, RefusedError

NAN, INF = math.nan, math.inf
NOT_FINITE = [(NAN, 1), (1, INF), (-INF, NAN)]
# The type and options of an index, and rows that it cannot search for.
SPACES = {
    "euclidean": ("f4", {}, [*NOT_FINITE, (1e39, 0)]),
    "cosine": ("f4", {"metric": "METRIC_COSINE"}, [*NOT_FINITE, (0, -0.0)]),
    "sphere": ("f8", {"metric": "METRIC_SPHERE"}, [*NOT_FINITE, (0, 90.5), (0, -91)]),
}


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
@pytest.mark.parametrize("space", SPACES)
def test_the_valid_queries_are_answered_as_if_alone(client, space, share):
    dtype, options, bad = SPACES[space]
    random = np.random.default_rng(23)
    client.load("case", random.uniform(-9, 9, (1100, 2)).astype(dtype), **options)
    queries = random.uniform(-9, 9, (100, 2))
    valid = random.random(len(queries)) >= share
    queries[~valid] = random.choice(bad, (~valid).sum())
    for question in questions(0.5).values():
        found = client.ask("case", queries, skip_invalid=True, first_row=7, **question)
        alone = client.ask("case", queries[valid], **question)
        if "edges" in question:
            assert found == alone
            continue
        field, nothing = ("counts", 0) if len(found.counts) else ("distances", INF)
        by_row = getattr(found, field)
        assert (by_row[~valid] == nothing).all()
        setattr(found, field, by_row[valid])
        assert as_bytes(found) == as_bytes(alone)


def test_rows_keep_their_numbers_across_pieces(client):
    client.load("case", np.float32([(row, 0) for row in range(10)]))
    nearest = np.arange(150_000) % 10
    queries = np.column_stack([nearest, np.where(nearest % 3 == 0, NAN, 0)]).astype("f4")
    found = client.query("case", queries, 8, skip_invalid=True)
    assert found.pieces > 1 and np.array_equal(found.counts, np.where(nearest % 3 == 0, 0, 8))
    assert np.array_equal(found.ids[::8], nearest[nearest % 3 != 0])


@pytest.mark.parametrize("detail", ["DETAIL_FULL", "DETAIL_COUNTS"])
def test_a_radius_of_nan_skips_its_query_and_a_skipped_querys_is_ignored(client, detail):
    rows = np.float32([(0, 0), (NAN, 0), (1, 0), (NAN, 0), (NAN, 0)])
    client.load("case", rows, skip_invalid=True)
    asked = {"radii": [NAN, NAN, 5, -1, INF], "skip_invalid": True, "detail": detail}
    assert client.ask("case", rows, **asked).counts.tolist() == [0, 0, 2, 0, 0]
    assert client.ask("case", None, own_rows=5, **asked).counts.tolist() == [0, 0, 1, 0, 0]


def test_an_empty_index_has_no_point_to_stand_in(client):
    client.drop_if_present("case")
    client.load("case", np.empty((0, 2), "f4"))
    assert client.query("case", NOT_FINITE, 1, skip_invalid=True).counts.tolist() == [0, 0, 0]
    assert client.ask("case", NOT_FINITE, edges=[0, 1], skip_invalid=True) == Pairs(0, [0], 0)


@pytest.mark.parametrize(
    ("second", "asked", "why"),
    [
        ((NAN, 0), {"k": 1}, "bad query: row 1"),
        ((1, 0), {"radii": [1, NAN]}, "row 1: the radius must be 0 or more, not nan"),
        ((1, 0), {"radii": [1, -1], "skip_invalid": True}, "row 1: the radius must be 0 or more"),
        ((1, 0), {"radius": NAN, "skip_invalid": True}, "the radius must be 0 or more"),
    ],
)
def test_nothing_else_is_skipped(client, second, asked, why):
    client.load("case", np.zeros((1, 2), "f4"))
    with pytest.raises(RefusedError, match=f"INVALID: .*{why}"):
        client.ask("case", [(0, 0), second], **asked)
