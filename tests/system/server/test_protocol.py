"""Bad requests get clear errors, and no other client notices."""

import math
import socket
import struct

import numpy as np
import pytest

from programs import Daemon, eventually
from wire import CODES, Client, RefusedError, Request, framed

HELLO = framed(Request(id=1, hello={"protocol": 1}).SerializeToString())
BEGIN = Request(id=2, upload_begin={"name": "a", "dtype": 1, "dimensions": 1}).SerializeToString()
PAIR = [(0, 0), (3, 4)]
UNKNOWN_FIELD = b"\xf8\x07\x01"


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as running:
        yield running


@pytest.fixture(autouse=True)
def other_client(daemon):
    """A client that must be served throughout, and sees that nothing is left behind."""
    with Client(daemon) as client:
        index = client.load("pair", PAIR)
        sockets = daemon.sockets()
        yield
        assert client.query("pair", [(3, 3)], 1).row(0) == ([1], [1])
        for name in set(client.names()) - {"pair"}:
            client.call(drop={"name": name})
        idle = {"connections": 1, "open_requests": 0, "device_bytes": index.device_bytes}
        eventually(lambda: idle.items() <= client.stats().items())
        eventually(lambda: daemon.sockets() <= sockets)


def closing_error(daemon, data):
    with Client(daemon, greet=False) as client:
        client.socket.sendall(data)
        client.socket.shutdown(socket.SHUT_WR)
        return list(iter(client.next_reply, None))


FATAL = {
    "malformed": (HELLO + framed(b"\xff" * 9), "PROTOCOL", "malformed frame"),
    "oversized": (HELLO + struct.pack("<I", 2**32 - 1), "LIMIT", "--max-frame"),
    "oversized, and sent": (HELLO + framed(bytes(17 << 20)), "LIMIT", "--max-frame"),
    "truncated": (HELLO + framed(bytes(100))[:50], "PROTOCOL", "truncated frame"),
    "truncated length": (HELLO + b"\x05", "PROTOCOL", "truncated frame"),
    "empty": (HELLO + framed(b""), "PROTOCOL", "id other than 0"),
    "no greeting": (framed(Request(id=1, list={}).SerializeToString()), "PROTOCOL", "Hello"),
    "id in use": (HELLO + framed(BEGIN) * 2, "PROTOCOL", "id 2 is that of"),
    "http": (b"GET / HTTP/1.1\r\n\r\n", "LIMIT", "oversized frame"),
    "swelling": (HELLO + framed(b"\x08\x02" + UNKNOWN_FIELD * 10**6), "PROTOCOL", "malformed"),
}


@pytest.mark.parametrize("kind", FATAL)
def test_a_broken_frame_is_explained_before_the_connection_closes(daemon, kind):
    data, code, words = FATAL[kind]
    last = closing_error(daemon, data)[-1]
    assert (last.id, CODES[last.error.code]) == (0, code)
    assert words in last.error.message


def test_damaged_requests_get_well_formed_replies(daemon):
    query = {"name": "pair", "k": 2, "coordinates": bytes(32), "dtype": 2, "dimensions": 2}
    begin = {"name": "new", "dtype": 1, "dimensions": 2, "columns": ["x", "y"]}
    own = {"name": "pair", "own_rows": 2}
    radii = own | {"radii": struct.pack("2d", 1, 5), "detail": "DETAIL_IDS"}
    edges = own | {"edges": struct.pack("3d", 0, 1, 5)}
    boxed = begin | {"metric": "METRIC_CHEBYSHEV", "box": [1, math.inf], "labelled": True}
    requests = [{"query": each} for each in (query, radii, edges)]
    requests += [{"upload_begin": each} for each in (begin, boxed)]
    random = np.random.default_rng(2)
    for fields in requests * 300:
        message = bytearray(Request(id=2, **fields).SerializeToString())
        message[random.integers(len(message))] = random.integers(256)
        replies = closing_error(daemon, HELLO + framed(message))
        assert replies[0].HasField("welcome")
        assert all(reply.WhichOneof("body") for reply in replies)


def test_frames_may_arrive_in_any_fragments(daemon):
    with Client(daemon, greet=False) as client:
        for byte in HELLO + framed(Request(id=2, info={"name": "pair"}).SerializeToString()):
            client.socket.sendall(bytes([byte]))
        assert client.replies(2)[0].index.points == 2


def query(**changes):
    fields = {"name": "pair", "k": 1, "coordinates": bytes(16), "dtype": 2, "dimensions": 2}
    return {"query": fields | changes}


def begin(**changes):
    return {"upload_begin": {"name": "new", "dtype": 1, "dimensions": 2} | changes}


REFUSED = [
    (query(name="other"), "NOT_FOUND: there is no index named 'other'"),
    (query(name="pair\0x"), "INVALID: the field 'name' holds a NUL"),
    (begin(columns=["x", "y\0"]), "INVALID: the field 'columns' holds a NUL"),
    (query(dimensions=1), "INVALID: the queries have 1 dimensions, but index 'pair' has 2"),
    (query(coordinates=bytes(17)), "INVALID: 17 bytes of coordinates are not whole rows"),
    (query(dtype=0), "INVALID: the dtype must be"),
    (query(dtype=6), "UNSUPPORTED: this server does not know dtype 6"),
    (query(k=65537), "LIMIT: k is 65537, above the limit of 65536"),
    (query(k=2**32 - 1), "LIMIT: k is 4294967295"),
    (query(max_distance=-1), "INVALID: the maximum distance"),
    (query(max_distance=math.nan), "INVALID: the maximum distance"),
    (query(generation=1), "STALE"),
    (query(coordinates=struct.pack("4d", 0, 0, 0, math.nan), first_row=40), "row 41, column 1"),
    ({"query": {"name": "pair", "k": 1, "own_rows": 3}}, "INVALID: index 'pair' has 2 rows"),
    ({"query": {"name": "pair", "k": 1, "own_rows": 2, "first_row": 2**64 - 1}}, "INVALID"),
    ({"info": {"name": "other"}}, "NOT_FOUND"),
    ({"drop": {"name": "other"}}, "NOT_FOUND"),
    (begin(name=""), "INVALID: an index's name"),
    (begin(name="../up"), "INVALID: an index's name"),
    (begin(name="n" * 129), "INVALID: an index's name"),
    (begin(dimensions=0), "INVALID: an index has 1 to 4096 dimensions"),
    (begin(dimensions=4097), "LIMIT: an index has 1 to 4096 dimensions"),
    (begin(dimensions=4096, columns=["n" * 65] * 4096), "LIMIT: .*names"),
    (begin(metric=9), "UNSUPPORTED: .*metric 9"),
    (begin(columns=["x"]), "INVALID: there are 1 column names for 2 dimensions"),
    (begin(columns=["x", "\x1b[2J"]), "INVALID: the name of column 1"),
    (begin(expected_rows=2**32), "LIMIT: an index holds at most"),
    ({"upload_piece": {"upload": 99}}, "NOT_FOUND: upload 99"),
    ({"upload_commit": {"upload": 99}}, "NOT_FOUND: upload 99"),
    ({}, "INVALID: the request asks for nothing"),
    ({"list": {}, "suffix": UNKNOWN_FIELD}, "UNSUPPORTED: .*field 127"),
]


@pytest.mark.parametrize(("fields", "error"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_request_fails_alone(client, fields, error):
    with pytest.raises(RefusedError, match=error):
        client.call(**fields)
    assert client.query("pair", [(0, 1)], 1).row(0) == ([0], [1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_long_query_is_checked_and_converted_throughout(client, dtype):
    points = np.array(PAIR * 2500, dtype)
    assert client.query("pair", points, 1).ids.tolist() == [0, 1] * 2500
    points[4321, 1] = math.inf
    with pytest.raises(RefusedError, match="row 4321, column 1"):
        client.query("pair", points, 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_arrays_at_any_offset_and_the_longest_numbers(client, dtype):
    first_row = 2**64 - 3
    for length in range(1, 9):
        name = "n" * length
        client.load(name, PAIR)
        for row in (0, first_row):  # 10 bytes are too long for a view
            answers = client.query(name, np.array(PAIR, dtype), 2, first_row=row, with_keys=True)
            assert answers.ids.tolist() == [0, 1, 1, 0]
            assert (answers.distances.tolist(), answers.keys.tolist()) == ([0, 5] * 2, [0, 25] * 2)


def test_radii_edges_and_labels_at_any_offset(client):
    for length in range(1, 9):
        name = "n" * length
        client.load(name, PAIR, labels=[-1, 2**62])
        for row in (0, 2**64 - 3):
            listed = client.ask(name, PAIR, radii=[5, 4], first_row=row)
            assert listed.labels.tolist() == [-1, 2**62, 2**62]
            assert client.ask(name, PAIR, edges=[0, 5, 6], first_row=row).counts == [2, 2]


def test_a_second_body_replaces_the_first(client):
    second = Request(**query(k=2)).SerializeToString()
    request = client.send(**query(max_distance=1), suffix=second)
    assert client.answers(request).row(0) == ([0, 1], [0, 5])


def test_a_newer_client_is_told_our_version(daemon):
    with Client(daemon, greet=False) as client:
        welcome = client.call(hello={"protocol": 7}, suffix=UNKNOWN_FIELD).welcome
    assert (welcome.protocol, welcome.max_k, welcome.max_frame) == (1, 65536, 16 << 20)


def test_a_failed_piece_ends_its_upload_and_the_old_index_stays(client):
    upload = client.upload("pair", [(9, 9)])
    piece = client.send(upload_piece={"upload": upload, "coordinates": bytes(7)})
    commit = client.send(upload_commit={"upload": upload})
    with pytest.raises(RefusedError, match="not whole rows"):
        client.replies(piece)
    with pytest.raises(RefusedError, match="NOT_FOUND"):
        client.replies(commit)


def test_an_upload_belongs_to_its_connection_and_ends_with_it(daemon, client):
    with Client(daemon) as other:
        upload = other.upload("pair", np.ones((5000, 2)))
        with pytest.raises(RefusedError, match="NOT_FOUND"):
            client.call(upload_commit={"upload": upload})


def test_open_uploads_are_limited(client):
    uploads = [client.upload("new", [(0, 0)]) for _ in range(16)]
    with pytest.raises(RefusedError, match="LIMIT: a connection may have 16 uploads"):
        client.upload("new", [(0, 0)])
    client.call(cancel={"id": uploads[0]})
    assert client.load("new", [(0, 0)]).points == 1


def test_a_generation_depends_on_data_and_options_alone(daemon, client):
    first = client.load("a", PAIR).generation
    with Daemon() as replica, Client(replica) as other:
        assert other.load("b", PAIR).generation == first
    changed = [
        client.load("a", PAIR[::-1]),
        client.load("a", np.float32(PAIR)),
        client.load("a", PAIR, columns=["x", "y"]),
        client.load("a", [(0, 0), (math.nan, 0), (3, 4)], skip_invalid=True),
    ]
    assert len({first, *(index.generation for index in changed)}) == 5


def test_the_metric_the_box_and_the_labels_change_the_generation(client):
    points = np.eye(3)  # which neither scaling nor wrapping changes
    options = [
        {},
        *({"metric": f"METRIC_{name}"} for name in ("MANHATTAN", "CHEBYSHEV", "COSINE", "DOT")),
        *({"box": box} for box in ([5, 5, 5], [5, 5, 6], [5, 5, math.inf])),
        *({"labels": labels} for labels in ([0, 1, 2], [0, 2, 1], [0, 1, 2 + 2**62])),
    ]
    first = [client.load("a", points, **each) for each in options]
    assert len({index.generation for index in first}) == len(options)
    for index, each in zip(first, options, strict=True):
        assert client.load("a", points, **each) == client.call(info={"name": "a"}).index == index


def test_an_index_describes_its_space(client):
    boxed = client.load("a", np.ones((1, 3), "f4"), metric=1, box=[0.1, math.inf, 3])
    assert (boxed.metric, boxed.box) == (1, [float(np.float32(0.1)), math.inf, 3])
    sky = client.load("a", np.float32(PAIR), metric="METRIC_SPHERE", columns=["ra", "dec"])
    assert (sky.metric, sky.dtype, sky.dimensions, sky.columns) == (4, 2, 2, ["ra", "dec"])
    unboxed = client.load("a", PAIR, box=[math.inf] * 2)
    assert (unboxed.box, unboxed.generation) == ([], client.load("a", PAIR).generation)


def test_a_large_reply_comes_in_ordered_pieces(client):
    client.load("long", np.arange(3000.0)[:, None])
    answers = client.query("long", None, 1000, own_rows=3000)
    assert answers.pieces > 5
    assert answers.row(0) == (list(range(1, 1001)), list(range(1, 1001)))
    assert answers.row(2999)[0] == list(range(2998, 1998, -1))
