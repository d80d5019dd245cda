"""Builds and conversions on the device: the same bytes as on the host, which stands in for them."""

import mmap
import threading
from contextlib import suppress

import numpy as np
import pytest

from faults import WRONG, DeviceFaults
from programs import Daemon, eventually
from sharing import ARRAYS, SharingClient, span
from wire import Client, RefusedError, refused

MIB = 1 << 20
ROOM = span(MIB // 4 + 1, MIB // 2)
RANDOM = np.random.default_rng(25)
POINTS = RANDOM.random((5000, 3), "f4")
HOLES = np.where(RANDOM.random((5000, 1)) < 0.1, np.nan, POINTS)
SKY = POINTS[:, :2] * (360, 180) - (0, 90)
LABELS = RANDOM.integers(-(2**63), 2**63, len(POINTS))

# The points, how they are loaded, and a distance that leaves rows of every length.
INDEXES = {
    "plain": (POINTS, {}, 0.06),
    "holes": (HOLES.astype("f4"), {"skip_invalid": True, "labels": LABELS}, 0.06),
    "duplicates": (np.round(POINTS * 2), {}, 0.5),
    "box": (POINTS - 0.3, {"box": [0.5, 1, np.inf]}, 0.05),
    "cosine": (POINTS - 0.5, {"metric": "METRIC_COSINE"}, 0.002),
    "sphere": (SKY, {"metric": "METRIC_SPHERE", "labels": LABELS}, 3),
    "dot": (HOLES - 0.5, {"metric": "METRIC_DOT", "skip_invalid": True, "labels": LABELS}, -0.3),
}
TREES = [name for name in INDEXES if name != "dot"]


def load(client, name):
    points, options, _ = INDEXES[name]
    return client.load(name, points, **options)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two daemons with every index: the first leaves the work to the host, and the second not."""
    folder = tmp_path_factory.mktemp("work")
    counter = DeviceFaults.at(folder / "controls")
    host = {"KNND_TEST_PATH": "unbuilt,unconverted"}
    device = counter.env | {"KNND_TEST_PATH": "built,converted"}
    with (
        Daemon("--data-dir", folder / "host", env=host) as first,
        Daemon("--data-dir", folder / "device", env=device) as second,
    ):
        for daemon in first, second:
            with Client(daemon) as client:
                for name in INDEXES:
                    load(client, name)
        second.counter, second.folder = counter, folder
        yield first, second
        assert "on the host" not in second.log


def launches_of(device, act):
    before = device.launches
    act()
    return device.launches - before


def arrays_of(answers):
    return [getattr(answers, field).tobytes() for field in ARRAYS]


# ---- Builds ----


@pytest.mark.parametrize("name", TREES)
def test_the_stored_file_does_not_show_its_builder(pair, name):
    _, daemon = pair
    with Client(daemon) as client:
        assert launches_of(daemon.counter, lambda: load(client, name)) > 10
    host, device = (daemon.folder / side / f"{name}.knnd" for side in ("host", "device"))
    assert host.read_bytes() == device.read_bytes()


def test_the_host_builds_where_the_device_has_no_room_to(pair, device):
    with Client(pair[1]) as client:
        index = client.call(info={"name": "plain"}).index
    env = device.env | {"KNND_TEST_PATH": "built,converted"}
    with Daemon("--device-memory", index.device_bytes, env=env) as daemon, Client(daemon) as client:
        load(client, "plain")  # which may try the kernels
        client.call(drop={"name": "plain"})
        eventually(lambda: client.stats()["device_bytes"] == 0)
        assert launches_of(device, lambda: load(client, "plain")) == 0
        assert client.call(info={"name": "plain"}).index == index


def test_a_build_lets_queries_through_and_can_be_cancelled(device):
    env = device.env | {"KNND_TEST_PATH": "built,sliced"}
    with Daemon(env=env) as daemon, Client(daemon) as client, Client(daemon) as loader:
        size, objects = load(client, "plain").device_bytes, device.objects
        upload = loader.upload("large", np.tile(POINTS, (200, 1)))
        before = device.launches
        commit = loader.send(upload_commit={"upload": upload})
        eventually(lambda: device.launches > before + 100)
        assert client.query("plain", POINTS[7:8], 1).row(0) == ([7], [0])
        loader.call(cancel={"id": commit})
        with refused("CANCELLED"):
            loader.replies(commit)
        eventually(lambda: (device.objects, client.stats()["device_bytes"]) == (objects, size))
        assert client.names() == ["plain"]


@pytest.mark.data_only
@pytest.mark.parametrize(
    ("kernel", "warning"),
    [("write_positions", "building plain on the host"), ("gather_rows", "converting on the host")],
)
def test_the_host_stands_in_for_a_kernel_that_fails_its_trial(pair, device, kernel, warning):
    env = device.miscompiling(kernel, WRONG) | {"KNND_TEST_PATH": "built,converted"}
    with Daemon(env=env) as daemon, Client(daemon) as client, Client(pair[0]) as host:
        load(client, "plain")
        assert warning in daemon.log
        found, expected = (each.query("plain", None, 3, own_rows=99) for each in (client, host))
        assert arrays_of(found) == arrays_of(expected)


# ---- Conversions ----


def questions(distance):
    yield {"k": 5, "with_keys": True}
    yield {"k": 9, "max_distance": distance}
    yield {"k": 9, "max_distance": distance, "detail": "DETAIL_IDS", "row_numbers": True}
    yield {"k": 9, "max_distance": distance, "detail": "DETAIL_COUNTS"}
    yield {"k": 4, "max_distance": distance, "detail": "DETAIL_KTH", "with_keys": True}


@pytest.mark.parametrize("name", INDEXES)
def test_conversions_give_the_bytes_of_the_host(pair, name):
    points, _, distance = INDEXES[name]
    queries = np.nan_to_num(points[:700] * 0.99, nan=0.5)
    with Client(pair[0]) as host, SharingClient(pair[1]) as client:
        own = {"own_rows": 700, "first_row": 7}
        for question in questions(distance):
            for given in queries.astype("f4"), queries.astype("f8"):
                expected = arrays_of(host.ask(name, given, **question))
                shared = client.source(given, 3)
                assert arrays_of(client.ask(name, given, **question)) == expected
                assert (
                    arrays_of(client.ask(name, None, **shared, **question, room=ROOM)) == expected
                )
            expected = arrays_of(host.ask(name, None, **own, **question))
            assert arrays_of(client.ask(name, None, **own, **question)) == expected
            assert arrays_of(client.ask(name, None, **own, **question, room=ROOM)) == expected


@pytest.mark.parametrize("name", ["holes", "box", "dot"])
def test_range_queries_are_converted_too(pair, name):
    _, _, radius = INDEXES[name]
    with Client(pair[0]) as host, SharingClient(pair[1]) as client:
        for source in client.source(POINTS[:300]), {"own_rows": 300}:
            given = None if "own_rows" in source else POINTS[:300]
            inline = source if given is None else {}
            found = client.ask(name, None, **source, radius=radius, room=ROOM)
            assert arrays_of(found) == arrays_of(host.ask(name, given, **inline, radius=radius))


def test_the_device_does_the_converting(pair):
    def ask(**options):
        return launches_of(pair[1].counter, lambda: client.ask("plain", None, k=3, **options))

    with SharingClient(pair[1]) as client:
        shared = client.source(POINTS[:9])
        search = ask(**shared, skip_invalid=True)
        assert ask(**shared) == ask(own_rows=9) == search + 1
        assert ask(**shared, room=ROOM) == search + 3


def test_requests_of_each_kind_share_a_batch(pair):
    daemon, queries = pair[1], POINTS[:300]
    with Client(pair[0]) as host, SharingClient(daemon) as client:
        kinds = [
            (queries, {}),
            (None, {"own_rows": 300, "room": span(100_000, 100_000)}),
            (None, client.source(queries)),
            (queries, {"room": span(200_000, 100_000)}),
        ]
        with daemon.counter.occupied(daemon, "plain", (0, 0, 0)):
            sent = [client.start("plain", points, k=4, **options) for points, options in kinds]
            eventually(lambda: client.stats()["open_requests"] == 8)
        given, own = host.query("plain", queries, 4), host.query("plain", None, 4, own_rows=300)
        for request, expected in zip(sent, (given, own, given, given), strict=True):
            assert arrays_of(client.answers(request)) == arrays_of(expected)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("plain", (0, np.nan, 0)),
        ("box", (0, 0, 2e17)),
        ("cosine", (0, -0.0, 1e-60)),
        ("sphere", (0, 90.5)),
    ],
)
def test_an_invalid_row_gets_the_error_of_the_host(pair, name, row):
    queries = INDEXES[name][0][:500].astype("f8")
    queries[[321, 400]] = row
    with Client(pair[0]) as host, SharingClient(pair[1]) as client:
        with pytest.raises(RefusedError, match="INVALID: bad query: row 1321") as expected:
            host.query(name, queries, 1, first_row=1000)
        with refused("INVALID", expected.value.message):
            client.query(name, None, 1, first_row=1000, **client.source(queries), room=ROOM)
        skipping = {"skip_invalid": True, "room": ROOM} | client.source(queries)
        assert arrays_of(client.query(name, None, 1, **skipping)) == arrays_of(
            host.query(name, queries, 1, skip_invalid=True)
        )


def test_scribbling_on_rows_that_the_device_reads_harms_nobody_else(pair):
    def spoil():
        while not done.is_set():
            for rows in RANDOM.random(30_000, "f4").tobytes(), RANDOM.bytes(120_000):
                sharer.region[: len(rows)] = rows
            sharer.region.madvise(mmap.MADV_REMOVE)

    with Client(pair[1]) as client, SharingClient(pair[1]) as sharer:
        expected, done = arrays_of(client.query("holes", None, 5, own_rows=500)), threading.Event()
        source = sharer.source(POINTS[:500]) | {"room": ROOM}
        spoiler = threading.Thread(target=spoil)
        spoiler.start()
        try:
            for question in [{"k": 5}, {"radius": 0.1}] * 10:
                request = sharer.start("holes", None, **source, **question)
                assert arrays_of(client.query("holes", None, 5, own_rows=500)) == expected
                with suppress(RefusedError):
                    sharer.replies(request)
        finally:
            done.set()
            spoiler.join()
