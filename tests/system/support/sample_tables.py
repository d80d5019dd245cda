"""What the tests of knn's file readers share."""

import numpy as np

from programs import rows_of
from writers import records

POINTS = [(1, 2), (3, 4), (5, 6)]
# Their ids and distances from (3, 4) and from (6, 6).
QUERIES = b"3,4\n6,6\n"
EXPECTED = [(0, 0, 1, 0), (1, 0, 2, 1)]

CLOUD = np.random.default_rng(4).integers(-(2**31), 2**31, (9000, 3))
VERTICES = records(
    red=np.arange(len(CLOUD)).astype("u1"),
    z=CLOUD[:, 2].astype("i4"),
    x=CLOUD[:, 0] / 7,
    y=CLOUD[:, 1].astype("f4"),
)


def with_header(text, body=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + body


def nearest(daemon, queries=QUERIES, *options):
    return rows_of(daemon.knn("query", "read", "-", "-k", 1, *options, stdin=queries).stdout)


def each_itself(count):
    """What the points of an index get as queries, if they all differ."""
    return [(i, 0, i, 0) for i in range(count)]
