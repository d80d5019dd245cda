"""Memory shared with a daemon on the same host: it changes no answer, and harms no call."""

import dataclasses
import fcntl
import gc
import itertools
import os
import socket
import struct
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import knnd
from knnd import OwnRows
from mock_server import WELCOME, Mock, lists, pieces, refusal, reply
from programs import DEADLINE, Daemon, eventually
from relay import cutting
from sharing import ARRAYS, abstract_name

pytestmark = pytest.mark.usefixtures("small_regions")

SEARCHES = {
    "query": lambda client, queries: client.query("scene", queries, 5, keys=True),
    "short rows": lambda client, queries: client.query("scene", queries, 3, max_distance=0.03),
    "ids": lambda client, queries: client.query("scene", queries, 1, ids_only=True),
    "row numbers": lambda client, queries: client.query("scene", queries, 2, row_numbers=True),
    "kth": lambda client, queries: client.kth("scene", queries, 4),
    "radius": lambda client, queries: client.radius("scene", queries, 0.1, keys=True),
    "radii": lambda client, queries: client.radius("scene", queries, np.arange(500) / 5000),
    "beyond the room": lambda client, queries: client.radius("scene", queries, 0.6),
    "count": lambda client, queries: client.count("scene", queries, 0.1),
    "stream": lambda client, queries: np.hstack(
        [piece.ids for piece in list(client.radius_pieces("scene", queries, 0.1))]
    ),
}


@contextmanager
def sharing(client, expected=True):
    """Checks whether the daemon moves any bytes through a region during the block."""
    before = client.stats()["shared_bytes"]
    yield
    assert (client.stats()["shared_bytes"] > before) == expected


def contents(result):
    values = dataclasses.astuple(result) if dataclasses.is_dataclass(result) else [result]
    return [(it.dtype, it.shape, it.tobytes()) if hasattr(it, "shape") else it for it in values]


def regions_here():
    """How many regions this process has mapped."""
    return Path("/proc/self/maps").read_text().count("memfd:knnd-region")


def on_line(rows):
    return np.column_stack([np.arange(rows) % 100, np.zeros(rows)])


def assert_finds_the_line(client, rows=500):
    assert_array_equal(client.query("line", on_line(rows), 1).ids[:, 0], np.arange(rows) % 100)


@pytest.fixture
def plain():
    with knnd.connect(timeout=DEADLINE, shared_memory=False) as connected:
        yield connected


@pytest.mark.parametrize("labelled", [False, True])
def test_every_search_gives_the_same_bytes_as_through_the_socket(client, plain, random, labelled):
    points = random.random((500, 2))
    options = {"labels": random.integers(-(2**62), 2**62, 500) if labelled else None}
    with sharing(plain):
        index = client.load("scene", points, **options)
    with sharing(plain, False):
        assert plain.load("scene", points, **options) == index

    odd = np.asfortranarray(random.random((500, 2))).astype(">f4")
    for queries in (points[::-1], odd, OwnRows()):
        with sharing(plain, False):
            expected = {name: search(plain, queries) for name, search in SEARCHES.items()}
        found = {}  # all are kept, so a view of the region would be overwritten
        for name, search in SEARCHES.items():
            with sharing(plain):
                found[name] = search(client, queries)
        for name in SEARCHES:
            assert contents(found[name]) == contents(expected[name]), name
        with sharing(plain, not isinstance(queries, OwnRows)):
            pairs = client.pairs("scene", queries, [0, 0.1, 0.2])
        assert contents(pairs) == contents(plain.pairs("scene", queries, [0, 0.1, 0.2]))


def test_any_sizes_of_region_and_search_give_the_same_answers(plain, line, random, monkeypatch):
    for _ in range(40):
        monkeypatch.setattr(knnd._region, "REGION_BYTES", int(2 ** random.uniform(4, 16)))
        monkeypatch.setattr(knnd._threads, "COPY_THREADS", int(random.integers(4)))
        queries = random.uniform(-5, 105, (random.integers(1, 200), 2)) * [1, 0]
        k, reach = int(random.integers(1, 30)), random.choice([0.3, 5, np.inf])
        with knnd.connect(timeout=DEADLINE) as client:
            found, expected = (
                contents(by.load("copy", queries))
                + contents(by.query("line", queries, k, max_distance=reach))
                + contents(by.radius("line", queries, reach))
                for by in (client, plain)
            )
        assert found == expected


def test_parts_may_share_a_buffer_and_a_match_index_keeps_to_the_socket(client, plain, random):
    def parts():
        for part in np.split(points, 5):
            buffer[:] = part
            yield buffer

    points, buffer = random.random((10_000, 2)), np.empty((2000, 2))
    with sharing(plain):
        index = client.load_parts("parts", parts(), dtype="f32")
    assert index == plain.load("parts", points, dtype="f32")
    with sharing(plain, False):
        client.load("parts", random.integers(9, size=(100, 2)), metric="match")


def test_a_bad_row_is_named_and_the_client_goes_on(client, line):
    queries = on_line(500)
    queries[321, 0] = np.nan
    with pytest.raises(knnd.InvalidError, match="321"):
        client.query("line", queries, 1)
    with pytest.raises(knnd.InvalidError, match="321"):
        client.load("bad", queries)
    assert_finds_the_line(client)


def test_a_unix_socket_shares_and_a_busy_server_is_waited_for(tmp_path, device):
    address = f"unix:{tmp_path}/socket"
    with (
        Daemon("--listen", address, "--max-client-work", 50, env=device.env, bare=True),
        knnd.connect(address, retry_time=DEADLINE) as client,
    ):
        client.load("line", on_line(100))
        with sharing(client), device.holding():
            search = client.start(assert_finds_the_line, client)
            eventually(lambda: client.stats()["failed_requests"] > 0)
        search.result()


def test_a_relay_keeps_it_on_the_socket(daemon, plain, line):
    with (
        cutting(daemon, itertools.repeat(1 << 30)) as (address, used),
        knnd.connect(address, timeout=DEADLINE) as client,
        sharing(plain, False),
    ):
        assert_finds_the_line(client)
        assert len(used) == 1


def test_the_variable_turns_it_off_unless_the_argument_says_otherwise(plain, line, monkeypatch):
    monkeypatch.setenv("KNND_SHARED_MEMORY", "0")
    for given in (None, True):
        with knnd.connect(shared_memory=given) as client, sharing(plain, bool(given)):
            assert_finds_the_line(client)
    monkeypatch.setenv("KNND_SHARED_MEMORY", "perhaps")
    with pytest.raises(knnd.InvalidError, match="KNND_SHARED_MEMORY"):
        knnd.connect()


def test_only_a_connection_that_moves_enough_gets_a_region(plain, line, monkeypatch):
    monkeypatch.setattr(knnd._region, "MIN_MOVED_BYTES", 40_000)
    with knnd.connect(timeout=DEADLINE) as client:
        with sharing(plain, False):
            assert_finds_the_line(client, 1000)  # 32,000 bytes
        with sharing(plain):
            assert_finds_the_line(client, 1000)
    with knnd.connect(timeout=DEADLINE) as client, sharing(plain):
        # The size of lists shows only as they come.
        assert client.radius("line", on_line(1000), 100).counts.tolist() == [100] * 1000


def test_a_region_goes_with_its_client(plain, line):
    gc.collect()
    before = regions_here()
    with knnd.connect(timeout=DEADLINE) as client:
        kept = client.query("line", on_line(500), 1)
        assert regions_here() == before + 1
    eventually(lambda: regions_here() == before)
    assert kept.ids[-1] == 99


def test_a_python_without_names_for_seals_gets_a_region(client, line, monkeypatch):
    for name in [each for each in vars(fcntl) if "SEAL" in each]:
        monkeypatch.delattr(fcntl, name)
    with knnd.connect(timeout=DEADLINE) as fresh, sharing(client):
        assert_finds_the_line(fresh)


def test_slow_copies_keep_their_slots_and_their_connection(client, line, monkeypatch):
    def slowly(*arguments):
        time.sleep(0.001)
        store(*arguments)

    def search(place):
        for _ in range(3):
            places = (np.arange(400) + place) % 100
            assert_array_equal(client.query("line", on_line(100)[places], 1).ids[:, 0], places)

    store = knnd._assembly._store
    monkeypatch.setattr(knnd._assembly, "_store", slowly)
    monkeypatch.setattr(knnd._threads, "COPY_THREADS", 8)
    for call in [client.start(search, place) for place in range(4)]:
        call.result()


def test_closing_the_client_leaves_a_copy_its_memory(client, line, monkeypatch):
    def after_closing(part, values, touches):
        expected = values.copy()
        begun.set()
        closed.wait(DEADLINE)
        store(part, values, touches)
        stored.append((part == expected).all())

    store, begun, closed, stored = knnd._assembly._store, threading.Event(), threading.Event(), []
    monkeypatch.setattr(knnd._assembly, "_store", after_closing)
    call = client.start(client.query, "line", on_line(5000), 1)
    assert begun.wait(DEADLINE)
    client.close()
    closed.set()
    assert isinstance(call.exception(DEADLINE), knnd.CancelledError)
    assert stored and all(stored)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_regions_alone(client, line):
    stream = client.radius_pieces("line", on_line(500), 0)
    ids = [next(stream).ids]
    assert_finds_the_line(client)
    regions = [each.region for each in knnd._pool._connections if each.region]
    before = list(map(bytes, regions))
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(knnd.InvalidError, match="fork"):
                next(stream)
            with sharing(client):
                assert_finds_the_line(client, 777)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert len(regions) >= 2 and list(map(bytes, regions)) == before
    assert_array_equal(np.hstack(ids + [piece.ids for piece in stream]), np.arange(500) % 100)


# Servers that misbehave.

PROOF = bytes(range(16))
ROWS = 37


def memfd(size, start=PROOF, seals=fcntl.F_SEAL_SHRINK):
    descriptor = os.memfd_create("mock", os.MFD_ALLOW_SEALING)
    os.write(descriptor, start.ljust(size, b"\0"))
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor


class SharingMock(Mock):
    """Answers a Share with a datagram for each list of descriptors that `files` makes for a size.
    The very last descriptor is the region. `spoil` may change the spans and fields of a reply."""

    def __init__(self, files=lambda size: [[memfd(size)]], spoil=None, share=None, query=None):
        self._files, self._spoil, self._sent = files, spoil, []
        script = {
            "hello": lambda request: reply(request, welcome=WELCOME | {"max_region": 1 << 20}),
            "share": share or self.share,
            "query": query or self.query,
        }
        super().__init__(script)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        for descriptor in self._sent:
            os.close(descriptor)

    def share(self, request):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(abstract_name(request.share.name))
            for descriptors in self._files(request.share.size):
                socket.send_fds(sender, [b"x"], descriptors)
                self._sent += descriptors
        return reply(request, region={"proof": PROOF})

    def query(self, request):
        """Each row's one neighbour is its own number."""
        query = request.query
        rows = (query.shared_coordinates.size or len(query.coordinates)) // 4
        own = range(query.first_row, query.first_row + rows)
        fields = lists(*([row] for row in own), first_row=query.first_row)
        if query.HasField("room") or self._spoil:
            spans, offset = {}, query.room.offset
            for name in ARRAYS:
                data = fields.pop(name, b"")
                os.pwrite(self._sent[-1], data, offset)
                spans[name] = [offset, len(data)]
                offset += len(data) + -len(data) % 64
            changes = self._spoil(spans, query.room) if self._spoil else {}
            fields |= {"shared": struct.pack("<10Q", *itertools.chain(*spans.values()))} | changes
        return pieces(fields)(request)

    def search(self, rows=ROWS):
        with knnd.connect(self.address, timeout=DEADLINE) as client:
            for _ in range(2):
                found = client.query("mock", np.zeros((rows, 1), "f4"), 1)
                assert found.ids.ravel().tolist() == list(range(rows))
        return {query.HasField("room") for query in self.got("query")}


WRONG_FILES = {
    "none": lambda size: [],
    "no descriptor": lambda size: [[]],
    "another proof": lambda size: [[memfd(size, bytes(16))]],
    "unsealed": lambda size: [[memfd(size, seals=fcntl.F_SEAL_GROW)]],
    "short": lambda size: [[memfd(size - 1)]],
    "long": lambda size: [[memfd(size + 1)]],
    "a pipe": lambda size: [list(os.pipe())],
    "many": lambda size: [[memfd(size, bytes(16)) for _ in range(5)]],
}


@pytest.mark.parametrize("files", WRONG_FILES.values(), ids=WRONG_FILES)
@pytest.mark.parametrize("right_one_follows", [False, True])
def test_only_the_proven_file_is_taken_and_the_rest_are_closed(files, right_one_follows):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    right = range(right_one_follows)
    with SharingMock(lambda size: files(size) + [[memfd(size)] for _ in right]) as mock:
        assert mock.search() == {right_one_follows}
        assert len(mock.got("share")) == mock.connections == 1
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= before)


def test_a_refusal_is_silent_and_final():
    with SharingMock(share=lambda request: refusal("BUSY", "full", request.id)) as mock:
        assert mock.search() == {False}
        assert len(mock.got("share")) == mock.connections == 1


def moved(name, offset=None, size=None):
    """Spoils one span, by functions of the room."""

    def spoil(spans, room):
        old_offset, old_size = spans[name]
        spans[name] = [offset(room) if offset else old_offset, old_size if size is None else size]
        return {}

    return spoil


BAD_REPLIES = {
    "before the room": moved("ids", lambda room: room.offset - 64),
    "past the room": moved("ids", lambda room: room.offset + room.size - 64),
    "past the region": moved("ids", lambda room: 2**64 - 64),
    "unaligned": moved("distances", lambda room: room.offset + 4),
    "huge": moved("ids", size=2**64 - 1),
    "short": moved("distances", size=4),
    "keys unasked": moved("keys", size=4 * ROWS),
    "wrong counts": moved("counts", lambda room: room.offset + 192),
    "too few spans": lambda spans, room: {"shared": bytes(64)},
    "also inline": lambda spans, room: {"ids": bytes(4 * ROWS)},
}


@pytest.mark.parametrize("spoil", BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_shared_reply_is_a_protocol_error(spoil):
    with SharingMock(spoil=spoil) as mock, pytest.raises(knnd.ProtocolError, match="does not fit"):
        mock.search(2 * ROWS)


def test_a_shared_reply_to_a_request_without_room_is_a_protocol_error():
    answer = pieces(lists([0]) | {"shared": bytes(80)})
    with SharingMock(query=answer) as mock, pytest.raises(knnd.ProtocolError, match="does not fit"):
        mock.search(1)


def test_a_search_resumes_on_a_new_connection_with_a_new_region():
    def hanging_up_once(request):
        return None if len(mock.got("query")) == 3 else mock.query(request)

    with SharingMock(query=hanging_up_once) as mock:
        assert mock.search(20 * ROWS) == {True}
        assert len(mock.got("share")) == mock.connections == 2
