"""Match indexes, against plain scans."""

import io

import numpy as np
import pandas as pd
import pytest

import knnd
import knnd.dask
import matching
from programs import Daemon

MOST = 2**63 - 1


def listed(found):
    rows = zip(found.ids.tolist(), found.scores.tolist(), found.counts, strict=True)
    return [list(zip(ids[:count], scores, strict=False)) for ids, scores, count in rows]


@pytest.mark.usefixtures("small_requests")
@pytest.mark.parametrize("dtype", ["u1", ">i8", "f4"])
def test_a_table_with_a_tolerance_and_weights(client, random, dtype):
    rows, queries = random.integers(0, 99, (200, 3)), random.integers(0, 99, (100, 3))
    index = client.load("m", rows.astype(dtype), metric="match")
    assert (index.dtype, index.metric, index.keywords) == ("i64", "match", 600)
    reach, weights = [0, 1, 2], [65536, 2, 1]
    found = client.match("m", queries.astype(dtype), 15, tolerance=reach, weights=weights)
    items = [
        [(v - reach[j], v + reach[j], j, weights[j]) for j, v in enumerate(q)] for q in queries
    ]
    assert listed(found) == matching.scan(rows, items, 15)
    short = np.arange(15) >= found.counts[:, None]
    assert short.any() and (found.ids[short] == -1).all() and (found.scores[short] == 0).all()
    assert found.generation == index.generation
    with pytest.raises(AttributeError, match="only an index of text"):
        _ = found.exact


def test_a_frame_keeps_every_digit_beside_floats(client):
    frame = pd.DataFrame({"hash": [MOST, MOST - 1, -MOST - 1], "count": [1.0, 2.0, 3.0]})
    assert client.load("m", frame, metric="match", labels=[7, 8, 9]).columns == ("hash", "count")
    assert listed(client.match("m", frame, 3)) == [[(7, 2)], [(8, 2)], [(9, 2)]]
    found = client.match("m", frame.to_records(index=False), 3, tolerance=[5, 0], row_numbers=True)
    assert listed(found) == [[(0, 2), (1, 1)], [(1, 2), (0, 1)], [(2, 2)]]
    assert listed(client.match("m", frame[["count", "hash"]], 1)) == [[(7, 2)], [(8, 2)], [(9, 2)]]


def test_a_tables_own_ids_are_not_matched(client):
    table = pd.DataFrame({"id": [1], "brand_id": [7], "size": [8]})
    assert client.load("own", table, metric="match").columns == ("brand_id", "size")


def test_sets_of_keywords_and_lists_of_items_span_requests(random):
    offsets, starts = np.cumsum([0, *random.integers(0, 40, 2000)]), np.arange(0, 12_001, 600)
    columns, values = random.integers(0, 2, offsets[-1]), random.integers(0, 9999, offsets[-1])
    low, weights = random.integers(0, 9999, 12_000), random.integers(1, 5, 12_000)
    with Daemon("--max-frame", "128K") as daemon, knnd.connect(daemon.address) as client:
        client.load("m", knnd.Keywords(offsets, values, columns=columns, dimensions=2))
        found = client.match("m", knnd.Items(starts, low, low + 3, columns=1, weights=weights), 5)
    rows = np.split(np.column_stack([columns, values]), offsets[1:-1])
    items = np.split(np.column_stack([low, low + 3, np.ones_like(low), weights]), starts[1:-1])
    assert listed(found) == matching.scan(rows, items, 5)


def test_text_and_tokens(client):
    parts = [(["Müller", "Miller"], [5, 6]), (np.array(["Schmidt"]), [7]), ([], [])]
    index = client.load_parts("m", parts, metric="match", dtype="text", gram=3, labelled=True)
    assert (index.dtype, index.gram, index.rows) == ("text", 3, 3)
    found = client.match("m", pd.Series(["Muller", "zzz"]), 3)
    assert found.ids.tolist() == [[5, 6, -1], [-1, -1, -1]]
    assert found.distances.tolist() == [[1, 1, -1], [-1, -1, -1]]
    assert found.exact.tolist() == [[True, True, False], [False] * 3]
    assert client.match("m", [], 2).exact.shape == (0, 2)

    client.load("m", (line for line in ["a b", "b b c"]), metric="match", dtype="tokens")
    assert listed(client.match("m", [b"b b"], 2)) == [[(1, 2), (0, 1)]]


def test_text_is_matched_in_nfc_and_perhaps_in_any_case(client):
    names = ["Renee", "Renée", "RENÉE"]
    assert not client.load("m", names, dtype="text").ignore_case
    assert client.match("m", ["Rene\u0301e"], 2).distances.tolist() == [[0, 1]]
    assert client.load_parts("m", [names], dtype="text", ignore_case=True).ignore_case
    assert client.match("m", ["renée"], 2).distances.tolist() == [[0, 0]]


BAD_ROWS = {
    r"that at \[1, 0\] is 0.5": ([[1], [0.5]], {}),
    "is nan": (np.array([[np.nan]]), {}),
    r"values of 'a' .* at \[1\] is": (pd.DataFrame({"a": [1, None]}, dtype="Int64"), {}),
    "integer codes": (pd.DataFrame({"a": ["red"]}, dtype="category"), {}),
    "one for each row": ({"name": ["word"]}, {"dtype": "text"}),
    "keep their endings": (io.StringIO("word\n"), {"dtype": "text"}),
    "must be exact integers": (np.float32([[2**24 + 2]]), {}),
    "make hashes signed": ([[2**63]], {}),
    "with dtype='text'": (["word"], {}),
    "a list of strings": ("word", {"dtype": "text"}),
    "row 1 is None": (["word", None], {"dtype": "text"}),
    "row 0: the text is not UTF-8": (["\ud800"], {"dtype": "text"}),
    "i64, tokens or text": ([[1]], {"dtype": "f32"}),
    "never falls": (knnd.Keywords([0, 2, 1], [5]), {}),
    "one number or 2": (knnd.Keywords([0, 2], [5, 6, 7]), {}),
    "cannot be negative": (knnd.Keywords([0, 1], [5], columns=[-1]), {}),
}


@pytest.mark.parametrize("why", BAD_ROWS)
def test_bad_rows(client, why):
    rows, options = BAD_ROWS[why]
    with pytest.raises(knnd.InvalidError, match=why):
        client.load("bad", rows, **{"metric": "match"} | options)


BAD_CALLS = {
    "has no distances": lambda client: client.query("m", [[0, 0]], 1),
    "is a match index": lambda client: client.histogram("m", 0),
    "use query": lambda client: client.match("line", [[0, 0]], 1),
    "have 1 columns": lambda client: client.match("m", [[0]], 1),
    "must be exact integers": lambda client: client.match("m", ["word"], 1),
    "cannot be negative": lambda client: client.match("m", [[0, 0]], 1, tolerance=-1),
    "not 65537": lambda client: client.match("m", [[0, 0]], 1, weights=65537),
    "only for a table": lambda client: client.match("m", knnd.Items([0], 0, 0), 1, weights=2),
    "cannot be sharded": lambda client: knnd.dask.connect([client.address]).load(
        "m", np.eye(2), metric="match"
    ),
}


@pytest.mark.usefixtures("line")
@pytest.mark.parametrize("why", BAD_CALLS)
def test_bad_calls(client, why):
    client.load("m", [[1, 2]], metric="match")
    with pytest.raises(knnd.InvalidError, match=why):
        BAD_CALLS[why](client)
