"""An index is replicated, split or streamed as memory allows, and its answers stay the same."""

import itertools
import math
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from placement import as_bytes, ask_every_kind, differences, lattice, on_cpu, on_two, placement_of
from programs import BUILD, Daemon, eventually
from scan import Scan, flat_keys
from wire import Client, RefusedError

pytestmark = pytest.mark.long

ROWS = 60_001  # so the last chunk is short, and so is its last leaf
POINTS = lattice(ROWS)
# On the lattice, between its points, and outside it.
QUERIES = np.random.default_rng(2).integers(-8, 72, (120, 3)).astype("f4") / 8


def ribbon():
    """Its axes are worth rotating."""
    random = np.random.default_rng(3)
    rows = random.normal(size=(ROWS + 100, 3)) @ random.normal(size=(3, 12))
    return np.split((rows + random.normal(0, 0.01, rows.shape)).astype("f4"), [ROWS])


def sky():
    places = np.random.default_rng(4).uniform((0, -90), (360, 90), (ROWS + 100, 2))
    places[::97] = math.nan
    return places[:ROWS], np.nan_to_num(places[ROWS:], nan=90)


# The points and queries, a radius, and options for the load.
CASES = {
    "lattice": lambda: (POINTS, QUERIES, 0.5, {"labels": np.arange(ROWS) * 3}),
    "box": lambda: (
        *(POINTS.astype("f8"), QUERIES, 0.75),
        {"metric": "METRIC_MANHATTAN", "box": [8, math.inf, 8]},
    ),
    "flat": lambda: (POINTS - 4, QUERIES - 4, -16, {"metric": "METRIC_DOT"}),
    "one place": lambda: (np.ones((20_000, 3), "f4"), np.float32([[1, 1, 1], [1, 2, 1]]), 0.5, {}),
    "ribbon": lambda: (*ribbon(), 0.8, {}),
    "sky": lambda: (*sky(), 3, {"metric": "METRIC_SPHERE", "skip_invalid": True}),
}


PLACEMENTS = [
    ("replicated", 2, 1.5),
    ("split", 2, 0.8),
    ("streamed", 1, 0.25),
    ("streamed", 2, 0.25),
]
# A second device compiles every kernel again, so it gets the shape that other tests use. The kernel
# fixture shares out the others.
PLACED = [
    *(("lattice", *placed) for placed in PLACEMENTS),
    *(pytest.param("flat", *placed, marks=pytest.mark.data_only) for placed in PLACEMENTS[:3]),
    *(pytest.param("one place", *placed, marks=pytest.mark.data_only) for placed in PLACEMENTS),
    *(
        pytest.param(name, "streamed", 1, 0.25, marks=pytest.mark.data_only)
        for name in ("box", "ribbon", "sky")
    ),
]


@pytest.fixture(scope="module")
def case(request, daemon):
    points, queries, radius, options = CASES[request.param]()
    with Client(daemon) as client:
        index = client.load("whole", points, **options)
        assert (placement_of(index), index.chunks) == (("resident", 1), 0)
        assert index.flat == (request.param == "flat")
        return SimpleNamespace(
            load=lambda client: client.load("placed", points, **options),
            ask=lambda client: ask_every_kind(client, "placed", queries, radius),
            expected=ask_every_kind(client, "whole", queries, radius),
        )


@pytest.fixture(scope="module")
def size(daemon):
    with Client(daemon) as client:
        return client.load("sized", POINTS).device_bytes


@pytest.mark.parametrize(("case", "placement", "devices", "room"), PLACED, indirect=["case"])
def test_every_answer_is_the_same(case, placement, devices, room):
    start = on_two if devices == 2 else Daemon
    with start() as daemon, Client(daemon) as client:
        size = case.load(client).device_bytes // devices
    with start("--device-memory", int(size * room)) as daemon, Client(daemon) as client:
        index = case.load(client)
        assert placement_of(index) == (placement, devices)
        assert index.device_bytes <= devices * size * room
        before = client.stats()["streamed_bytes"]
        assert differences(case.ask(client), case.expected) == []
        assert (client.stats()["streamed_bytes"] > before) == (placement == "streamed")


@pytest.mark.data_only
def test_queries_at_the_edges_of_chunks_match_a_scan():
    """In one dimension every point is a query, so some are on each side of every cut."""
    points = np.random.default_rng(5).permutation(np.arange(9000) // 3).astype("f4")[:, None]
    queries = np.arange(-2, 6002, dtype="f4")[:, None] / 2
    with Daemon("--device-memory", "40K") as daemon, Client(daemon) as client:
        index = client.load("line", points)
        assert (placement_of(index), index.chunks) == (("streamed", 1), 9)
        for part in np.array_split(queries, 6):
            keys = flat_keys(part, points, "euclidean").astype("f4")
            scan = Scan(keys, np.sqrt(keys))
            assert np.array_equal(client.query("line", part, 4).ids, scan.order[:, :4].ravel())
            assert np.array_equal(client.ask("line", part, radius=1).ids, scan.neighbours(1)["ids"])
            assert client.ask("line", part, edges=[0, 1, 2]) == scan.pairs([0, 1, 2])


def test_only_the_chunks_that_are_needed_are_streamed(size):
    points = np.random.default_rng(6).random((ROWS, 3), dtype="f4")
    with Daemon("--device-memory", size // 4) as daemon, Client(daemon) as client:
        chunks = client.load("points", points).chunks

        def streamed_for(queries):
            before = client.stats()["streamed_bytes"]
            client.query("points", queries, 1)
            return client.stats()["streamed_bytes"] - before

        assert streamed_for(points[:2000]) > size / 2
        assert streamed_for(points[:1]) < 2 * size / chunks
        assert streamed_for(points[:1]) == 0


def test_many_clients_share_the_berths_while_the_index_is_replaced(daemon, size):
    with Client(daemon) as client:
        client.load("whole", POINTS)
        expected = ask_every_kind(client, "whole", QUERIES[:30], 0.5)

    def ask(_):
        found = []
        with Client(streaming) as client:
            while not replaced.is_set():
                found += differences(ask_every_kind(client, "placed", QUERIES[:30], 0.5), expected)
        return found

    replaced = threading.Event()
    with Daemon("--device-memory", size // 2) as streaming, Client(streaming) as client:
        client.load("placed", POINTS)
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(ask, range(4))
            try:
                eventually(lambda: client.stats()["queries"] > 0)
                assert placement_of(client.load("placed", POINTS)) == ("streamed", 1)
            finally:
                replaced.set()
            assert list(found) == [[]] * 4
        client.call(drop={"name": "placed"})
        eventually(lambda: client.stats()["device_bytes"] == 0)


@pytest.mark.data_only
def test_an_index_may_exceed_the_largest_allocation(device):
    points = np.random.default_rng(7).random((3_000_000, 3))
    device.largest = 64 << 20
    assert points.nbytes > device.largest
    with on_cpu(env=device.env) as daemon, Client(daemon) as client:
        index = client.load("large", points)
        assert (placement_of(index), index.chunks > 1) == (("resident", 1), True)
        before = client.stats()["streamed_bytes"]
        found = client.query("large", points[-5:], 3)
        assert client.stats()["streamed_bytes"] == before
    for row, query in enumerate(points[-5:]):
        assert found.row(row)[0] == np.argsort(np.square(points - query).sum(axis=1))[:3].tolist()


def test_a_stored_index_is_placed_afresh_at_each_start(size, tmp_path):
    seen = []
    for options in (["--device-memory", size // 4], [], ["--device-memory", size // 3]):
        with Daemon("--data-dir", tmp_path, *options) as daemon, Client(daemon) as client:
            if not seen:
                client.load("kept", POINTS)
            answers = as_bytes(client.query("kept", QUERIES, 10))
            seen.append((daemon.json("info", "kept")["placement"], answers))
    assert seen == [(each, answers) for each in ("streamed", "resident", "streamed")]


def test_users_and_operators_are_told(size):
    with Daemon("--device-memory", size // 4) as daemon, Client(daemon) as client:
        chunks = client.load("big", POINTS).chunks
        client.load("small", POINTS[:10])
        assert f"big does not fit in device memory: it will be streamed, in {chunks}" in daemon.log
        assert re.search(r"^placement +streamed$", daemon.knn("info", "big").stdout, re.MULTILINE)
        told = [daemon.json("info", name) for name in ("big", "small")]
    assert [(each["placement"], each["devices"], each["chunks"]) for each in told] == [
        ("streamed", 1, chunks),
        ("resident", 1, 0),
    ]


def test_a_replacement_does_not_quietly_become_streamed(size):
    with Daemon("--device-memory", size * 3 // 2) as daemon, Client(daemon) as client:
        client.load("first", POINTS)
        with pytest.raises(RefusedError, match=r"NO_MEMORY: device memory is full.*drop"):
            client.load("first", POINTS)
        assert placement_of(client.load("second", POINTS)) == ("streamed", 1)


@pytest.mark.parametrize("question", [{"k": 5}, {"radius": 0.25}], ids=["nearest", "lists"])
@pytest.mark.sweep
def test_failing_each_device_call_of_a_streamed_index_leaks_nothing(device, question):
    points, queries = POINTS[:9000], QUERIES[:3]
    with Daemon("--device-memory", "80K", env=device.env) as daemon, Client(daemon) as client:
        client.load("witness", points[:1])
        assert placement_of(client.load("points", points)) == ("streamed", 1)
        expected = as_bytes(client.ask("points", queries, **question))
        objects, failures = device.objects, 0
        for nth in itertools.count(1):
            client.call(drop={"name": "points"})
            device.countdown = nth
            try:
                client.load("points", points)
                assert as_bytes(client.ask("points", queries, **question)) == expected
            except RefusedError as refusal:
                assert refusal.code in ("DEVICE", "NO_MEMORY")
                failures += 1
                if "points" not in client.names():
                    client.load("points", points)
                assert as_bytes(client.ask("points", queries, **question)) == expected
            eventually(lambda: device.objects == objects)
            if device.countdown > 0:
                break
        assert failures > 50
    assert device.objects == 0


@pytest.mark.parametrize("rows", [(45_000, ROWS), (ROWS, 45_000)])
def test_a_restart_keeps_placements(size, tmp_path, rows):
    """Neither their names nor their sizes give the order in which they took their room."""
    for loads in (zip("za", rows, strict=True), []):
        options = "--data-dir", tmp_path, "--device-memory", size * 13 // 10
        with Daemon(*options) as daemon, Client(daemon) as client:
            for name, count in loads:
                client.load(name, POINTS[:count])
            placements = [daemon.json("info", name)["placement"] for name in "za"]
            assert placements == ["resident", "streamed"]


@pytest.mark.parametrize("command", ["bench --request-size 4000000", "query --out-ids ids.npy"])
def test_clients_keep_more_under_way_for_a_streamed_index(device, here, size, command):
    np.save("queries.npy", np.resize(QUERIES, (4_000_000, 3)))
    name, *options = command.split()
    with Daemon("--device-memory", size // 4, env=device.env) as daemon, Client(daemon) as client:
        client.load("big", POINTS)
        words = BUILD / "knn", "--server", daemon.address, name, "big", "queries.npy", "-k", "10"
        device.delay = 1000
        with subprocess.Popen([*words, *options], stderr=subprocess.DEVNULL) as running:
            eventually(lambda: client.stats()["open_requests"] > 200 or running.poll() is not None)
            assert running.poll() is None
            running.kill()


def test_a_later_call_starts_with_as_many_under_way(device, here, size):
    """`knn bench` warms up with one call, and so knows that the index is streamed."""
    np.save("queries.npy", np.resize(QUERIES, (400_000, 3)))
    with Daemon("--device-memory", size // 4, env=device.env) as daemon, Client(daemon) as client:
        client.load("big", POINTS)
        options = "-k", "1", "--request-size", "400000", "--seconds", "600"
        words = BUILD / "knn", "--server", daemon.address, "bench", "big", "queries.npy", *options
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as running:
            try:
                eventually(lambda: client.stats()["queries"] >= 400_000)
                device.delay = 1000
                eventually(lambda: client.stats()["open_requests"] == math.ceil(400_000 / 8192))
            finally:
                running.kill()


@pytest.mark.parametrize(("max_queue", "taken"), [("1G", 32), ("4M", 16), ("2M", 8)])
def test_streamed_searches_count_for_less_while_there_is_room(device, size, max_queue, taken):
    """Each costs a little over 128 KiB. The excuse ends once half of the server's queue is full."""
    limits = "--max-client-queue", "1M", "--max-queue", max_queue, "--device-memory", size // 4
    with Daemon(*limits, env=device.env) as daemon, Client(daemon) as client:
        client.load("big", POINTS)
        with Client(daemon) as eager, device.holding():
            for _ in range(40):
                eager.start_query("big", QUERIES[:14], 1024)
            eventually(lambda: client.stats()["open_requests"] >= taken)
            assert client.stats()["open_requests"] == taken


def test_long_replies_of_streamed_searches_have_the_same_excuse(size):
    """Otherwise the rest of a request would wait behind all later ones. A piece is 4 MiB."""
    limits = "--max-client-queue", "8M", "--max-queue", "1G", "--device-memory", size // 4
    with Daemon(*limits) as daemon, Client(daemon) as client, Client(daemon) as non_reader:
        client.load("big", POINTS)
        for _ in range(6):
            non_reader.start_query("big", None, 1000, own_rows=ROWS)
        eventually(lambda: client.stats()["queries"] * 8004 > 26 << 20)
