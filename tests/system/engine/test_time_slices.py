"""Calls that read every point pass for no hang, keep nobody waiting, and stop if abandoned."""

import time

import numpy as np
import pytest

import matching
from programs import Daemon, eventually
from wire import Client, RefusedError

TIMEOUT = 2
QUESTIONS = {
    "nearest": {"k": 10},
    "none within reach": {"k": 10, "max_distance": 0.9999},
    "large k": {"k": 1025, "detail": "DETAIL_KTH"},
    "count": {"radius": 1, "detail": "DETAIL_COUNTS"},
    "list": {"radius": 0.9999999},
    "pairs": {"edges": [0.9999999, 1, 1.0000001]},
}


def shell(count):
    """Points on the unit sphere, so that a query at the origin is equally far from all."""
    points = np.random.default_rng(22).normal(size=(count, 3))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype("f4")


def origins(count):
    return np.zeros((count, 3), "f4")


@pytest.fixture(scope="module")
def large():
    points = shell(2_000_000)
    with Daemon("--device-timeout", TIMEOUT) as daemon, Client(daemon) as client:
        client.load("shell", points)
        yield daemon, points


@pytest.mark.parametrize("kind", ["nearest", "count"])
def test_others_are_served_throughout_a_call_that_outlasts_the_timeout(large, kind):
    daemon, points = large
    with Client(daemon) as other, Client(daemon) as costly:
        easy = QUESTIONS[kind] | ({"radius": 0.001} if kind == "count" else {})
        costly.ask("shell", points[:200_000], **easy)
        for _ in range(4):
            costly.start("shell", origins(50_000), **QUESTIONS[kind])
        end = time.monotonic() + TIMEOUT + 1
        while time.monotonic() < end:
            assert other.query("shell", points[7:8], 1).ids.tolist() == [7]
            assert other.query("shell", points[:1000], 1).ids.tolist() == [*range(1000)]
    assert "error" not in daemon.log


@pytest.fixture
def sliced(request, device):
    """A daemon whose time slices are tiny, so that a little work takes many on any device."""
    env = device.env | {"KNND_TEST_PATH": "sliced"}
    options = getattr(request, "param", ())
    with Daemon(*options, env=env) as daemon, Client(daemon) as client:
        client.load("shell", shell(40_000))
        yield daemon, client


def start(client, kind):
    if kind == "histogram":
        return client.start_histogram("shell", {column: [-1, 0, 1] for column in range(3)})
    if kind == "match":
        return matching.start(client, "rows", [[(0, 9, 0, 1)]] * 20, 5)
    return client.start("shell", origins(30), **QUESTIONS[kind])


def test_an_abandoned_batch_of_any_kind_stops(sliced, device):
    daemon, client = sliced
    matching.load(client, "rows", np.arange(40_000)[:, None] % 10)
    for kind in [*QUESTIONS, "histogram", "match"]:
        client.replies(start(client, kind))  # so that it waits for no kernels
        before = client.stats()["batches"]
        with device.holding():
            request = start(client, kind)
            eventually(lambda: device.held)
            client.call(cancel={"id": request})
            with pytest.raises(RefusedError, match="CANCELLED"):
                client.replies(request)
        eventually(lambda: all(state == "S" for state, *_ in daemon.activity()) and not device.held)
        client.query("shell", [(1, 0, 0)], 1)
        assert client.stats()["batches"] == before + 1, kind


@pytest.mark.parametrize("sliced", [("--device-timeout", TIMEOUT)], indirect=True, ids=["brief"])
def test_a_slow_device_that_makes_progress_is_not_lost(sliced, device):
    daemon, client = sliced
    question = QUESTIONS["count"]
    due = client.ask("shell", origins(1), **question).counts
    device.delay = 50_000
    began = time.monotonic()
    assert client.ask("shell", origins(1), **question).counts == due
    assert time.monotonic() - began > TIMEOUT
    assert "error" not in daemon.log


def test_a_batch_that_overruns_gives_way_and_is_answered_later(sliced, device):
    daemon, client = sliced
    due = client.query("shell", origins(1), 10).row(0)
    with Client(daemon) as other:
        with device.occupied(daemon, "shell", (1, 0, 0)) as slots:
            costly = client.start_query("shell", origins(200), 10)
            lone = other.start_query("shell", shell(40_000)[5:6], 1)
            eventually(lambda: other.stats()["open_requests"] == slots + 2)
            device.delay = 20_000
        assert other.answers(lone).ids.tolist() == [5]
        assert other.stats()["open_requests"] == 1
        device.delay = 0
    answers = client.answers(costly)
    assert all(answers.row(nth) == due for nth in range(200))


@pytest.mark.parametrize(
    "path",
    ["sliced", "sliced,flushed", pytest.param("portable,sliced", marks=pytest.mark.portable)],
)
@pytest.mark.data_only
def test_a_search_resumes_among_nodes_that_hold_nothing_for_it(path):
    """From the centre of a ring, nearly all boxes above the leaves are in reach, but no leaf is."""
    angles = np.linspace(0, 2 * np.pi, 1 << 22, endpoint=False)
    points = np.stack([np.cos(angles), np.sin(angles)], 1).astype("f4")
    inside = [70_000, 70_000 + len(points) // 2]
    points[inside] *= [[0.9948], [0.9949]]
    with Daemon(env={"KNND_TEST_PATH": path}) as daemon, Client(daemon) as client:
        client.load("ring", points)
        assert client.query("ring", [(0, 0)], 5, max_distance=0.995).ids.tolist() == inside


def test_a_match_that_reads_one_segment_thousands_of_times_gives_way(device):
    rows = np.arange(40_000)[:, None] % 1000
    query = [(low % 500, 999, 0, 1) for low in range(6000)]
    with Daemon(env=device.env) as daemon, Client(daemon) as client:
        matching.load(client, "rows", rows)
        due = [(row, 6000) for row in range(499, 504)]
        assert matching.ask(client, "rows", [query], 5) == [due]
        with device.holding():
            request = matching.start(client, "rows", [query] * 60, 5)
            eventually(lambda: device.held)
            client.call(cancel={"id": request})
        client.call(drop={"name": "rows"})
        eventually(lambda: client.stats()["device_bytes"] == 0)
        assert client.stats()["batches"] == 1
