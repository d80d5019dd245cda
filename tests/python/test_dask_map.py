"""The map of the shards is a stored format, so what was once written must always be read."""

import json
from dataclasses import replace
from math import inf

import dask
import pytest

import knnd
import knnd.dask
from knnd.dask import Index, Shard, _catalogue
from knnd.dask._index import decode, encode
from programs import Daemon

# Never to be edited. The spaces at its end are the padding that it is stored with.
RECORDED = b"""{"format": 1, "name": "scan", "generation": 18446744073709551557, "dtype": "f32",
"dimensions": 2, "metric": "manhattan", "columns": ["x", "y"], "points": 3, "rows": 4,
"box": [10.0, null], "shards": [
{"name": "scan.dask-1-0123abcd.0", "server": "unix:one", "generation": 7, "points": 3,
"low": [0.5, -1.0], "high": [9.0, 2.25]},
{"name": "scan.dask-1-0123abcd.1", "server": "unix:two", "generation": 8, "points": 0,
"low": [], "high": []}]}   """
FULL = Shard(
    name="scan.dask-1-0123abcd.0",
    server="unix:one",
    generation=7,
    points=3,
    _low=(0.5, -1),
    _high=(9, 2.25),
)
EMPTY = Shard(
    name="scan.dask-1-0123abcd.1", server="unix:two", generation=8, points=0, _low=(), _high=()
)
INDEX = Index(
    name="scan",
    generation=2**64 - 59,
    dtype="f32",
    dimensions=2,
    metric="manhattan",
    columns=("x", "y"),
    points=3,
    rows=4,
    box=(10, inf),
    shards=(FULL, EMPTY),
)


def changed(**keys: object) -> bytes:
    return json.dumps(json.loads(RECORDED) | keys).encode()


def test_a_recorded_map_is_read_and_written_alike() -> None:
    assert decode(RECORDED) == INDEX
    assert json.loads(encode(INDEX)) == json.loads(RECORDED)
    assert decode(changed(box=None)) == replace(INDEX, box=None)


def test_keys_of_a_later_version_are_ignored() -> None:
    shards = [shard | {"replicas": ["unix:three"]} for shard in json.loads(RECORDED)["shards"]]
    assert decode(changed(owner={"name": "x"}, shards=shards)) == INDEX


@pytest.mark.parametrize(
    "text",
    [changed(format=2), changed(shards=[{}]), changed(columns=3), RECORDED[:99], b"[]", b"\xff"],
    ids=["later", "no keys", "wrong type", "cut short", "no object", "no text"],
)
def test_any_other_is_refused(text: bytes) -> None:
    with pytest.raises(knnd.UnsupportedError, match="damaged, or needs a newer"):
        decode(text)


@pytest.mark.parametrize("key", ["dtype", "metric"])
def test_an_index_of_a_later_kind_is_listed_but_not_searched(
    monkeypatch: pytest.MonkeyPatch, key: str
) -> None:
    monkeypatch.setattr(_catalogue, "encode", lambda it: encode(replace(it, **{key: "later"})))
    with Daemon() as daemon, dask.config.set(scheduler="sync"):
        sharded = knnd.dask.connect([daemon.address])
        sharded.load("scan", [(0, 0)])
        assert [getattr(index, key) for index in sharded.list()] == ["unknown"]
        with pytest.raises(knnd.UnsupportedError, match="newer knnd"):
            sharded.query("scan", [(0, 0)], 1)
