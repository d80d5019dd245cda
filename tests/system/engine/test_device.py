"""A device that is full, limited or failing."""

import collections
import itertools
import re

import numpy as np
import pytest

from programs import Daemon, eventually
from wire import Client, RefusedError

POINTS = np.random.default_rng(5).random((40_000, 3), dtype="f4")


def test_a_full_device_refuses_a_load_and_keeps_serving(client):
    size = client.load("sized", POINTS).device_bytes
    assert 16 * len(POINTS) < size < 1.55 * 16 * len(POINTS)
    too_little_to_stream = 20_000
    with Daemon("--device-memory", size + too_little_to_stream) as daemon, Client(daemon) as client:
        client.load("first", POINTS)
        for name in ("second", "first"):
            with pytest.raises(RefusedError, match=r"NO_MEMORY: device memory is full.*--device-m"):
                client.load(name, POINTS)
        with pytest.raises(RefusedError, match="LIMIT: not enough device memory"):
            client.upload("never", POINTS[:0], expected_rows=10**9)
        assert client.query("first", POINTS[7:8], 1).row(0) == ([7], [0])
        eventually(lambda: client.stats()["device_bytes"] == size)
        client.call(drop={"name": "first"})
        eventually(lambda: client.stats()["device_bytes"] == 0)
        assert client.load("second", POINTS).points == len(POINTS)


def test_the_number_of_indexes_is_limited():
    with Daemon("--max-indexes", 2) as daemon, Client(daemon) as client:
        for name in "bab":
            client.load(name, POINTS[:5])
        with pytest.raises(RefusedError, match=r"LIMIT: .*--max-indexes"):
            client.load("c", POINTS[:5])
        assert client.names() == ["a", "b"]


def test_a_device_without_float64_refuses_it_by_name(device):
    device.hide_f64 = 1
    with Daemon(env=device.env) as daemon, Client(daemon) as client:
        with pytest.raises(RefusedError, match=r"UNSUPPORTED: .*has no float64"):
            client.load("wide", POINTS.astype("f8"))
        with pytest.raises(RefusedError, match=r"UNSUPPORTED: .*no float64: the sphere metric"):
            client.load("sky", POINTS[:, :2], metric="METRIC_SPHERE")
        client.load("narrow", POINTS)
        assert client.query("narrow", POINTS[:1].astype("f8"), 1).row(0) == ([0], [0])


def test_a_dead_device_fails_requests_until_it_recovers(faulty, device):
    with Client(faulty) as client:
        device.dead = 1
        with pytest.raises(RefusedError, match=r"DEVICE|NO_MEMORY") as refusal:
            client.query("line", [(1, 0)], 1)
        assert refusal.value.retry
        with pytest.raises(RefusedError, match=r"DEVICE|NO_MEMORY"):
            client.load("line", [(5, 5)])
        device.dead = 0
        assert client.query("line", [(1, 0)], 1).row(0) == ([1], [0])
        assert "error: searching line" in faulty.log


@pytest.mark.parametrize(
    ("path", "rows", "box", "k"),
    [
        ("routed,unbuilt,unconverted", len(POINTS), [], 1),
        ("flushed,quantised,rotated,unbuilt,unconverted", len(POINTS), [], 1000),
        ("built,converted", 1100, [9, 9, 9], 1),
    ],
)
@pytest.mark.sweep
def test_failing_each_device_call_in_turn_leaks_nothing(device, path, rows, box, k):
    """The host stands in for a build that fails, and says so."""
    env = device.env | {"KNND_TEST_PATH": path}
    with Daemon(env=env) as daemon, Client(daemon) as client:
        client.load("points", POINTS[:rows], box=box)
        objects, used = device.objects, client.stats()["device_bytes"]
        for nth in itertools.count(1):
            device.countdown, stand_ins = nth, daemon.log.count("on the host")
            try:
                client.load("points", POINTS[:rows], box=box)
                answers = client.query("points", POINTS[:50], k)
            except RefusedError as refusal:
                assert refusal.code in ("DEVICE", "NO_MEMORY")
                assert device.countdown == 0
                eventually(lambda: device.objects == objects)
                eventually(lambda: client.stats()["device_bytes"] == used)
                # Without this, so many failures in a row could end the daemon.
                assert client.query("points", POINTS[:1], k).ids[0] == 0
            else:
                assert answers.ids[::k].tolist() == list(range(50))
                if device.countdown > 0:
                    break
                assert daemon.log.count("on the host") > stand_ins, "a failure went unnoticed"
                eventually(lambda: device.objects == objects)
        assert nth > 12
    assert device.objects == 0


# The number of points, and the question.
KINDS = {
    "large k": (5000, {"k": 1025}),
    "count": (5000, {"radius": 0.1, "detail": "DETAIL_COUNTS"}),
    "lists and pages": (66_000, {"radii": [0.02, 0.3, 2]}),
    "pairs": (5000, {"edges": [0, 0.1, 0.2]}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sweep
def test_failing_each_device_call_of_each_kind_leaks_nothing(device, kind):
    def ask():
        answers = client.ask("points", POINTS[:3], **question)
        return list(answers.counts), bytes(getattr(answers, "ids", b""))

    rows, question = KINDS[kind]
    points = np.resize(POINTS, (rows, 3))
    env = device.env | {"KNND_TEST_PATH": "routed"}
    with Daemon(env=env) as daemon, Client(daemon) as client:
        client.load("points", points)
        objects, expected = device.objects, ask()
        for nth in itertools.count(1):
            client.load("points", points)
            device.countdown = nth
            try:
                answers = ask()
            except RefusedError as refusal:
                assert refusal.code in ("DEVICE", "NO_MEMORY")
                assert device.countdown == 0
                answers = ask()
            else:
                assert device.countdown > 0, "a failure went unnoticed"
            assert answers == expected
            eventually(lambda: device.objects == objects)
            if device.countdown > 0:
                break
        assert nth > 10
        assert client.stats()["open_requests"] == 0
    assert device.objects == 0


@pytest.mark.sweep
def test_failing_each_device_call_of_a_start_leaks_nothing(device, tmp_path):
    """The daemon exits with the reason, or refuses the index, or tries again and serves it."""

    def start_and_ask():
        with Daemon("--data-dir", tmp_path / "data", env=device.env, wait=False) as daemon:
            eventually(lambda: "listening on" in daemon.log or daemon.process.poll() is not None)
            if "listening on" not in daemon.log:
                daemon.status = 1
                assert re.search("^error: .*the device (failed|ran out)", daemon.log, re.MULTILINE)
                return "exited"
            try:
                with Client(daemon) as client:
                    assert client.query("points", POINTS[7:8], 1).row(0) == ([7], [0])
            except RefusedError as refusal:
                assert "the device" in str(refusal)
                return "refused"
            return "served"

    with Daemon("--data-dir", tmp_path / "data") as daemon, Client(daemon) as client:
        client.load("points", POINTS[:100])
    outcomes = collections.Counter()
    for nth in itertools.count(1):
        device.countdown = nth
        outcome = start_and_ask()
        assert (device.objects, device.code_objects) == (0, 0)
        if device.countdown > 0:
            break
        outcomes[outcome] += 1
    assert outcome == "served"
    assert min(outcomes["exited"], outcomes["refused"]) > 0


def test_a_kernel_never_overlaps_itself_on_pocl(device):
    """PoCL 5 aborts if it does, with a larger grid than it has seen."""
    env = device.env | {"KNND_TEST_PATH": "unrouted"}
    with Daemon("--no-coalesce", env=env) as daemon, Client(daemon) as client:
        if "Portable Computing Language" not in daemon.log:
            pytest.skip("needs PoCL")
        client.load("points", POINTS)
        device.watch = 1
        sizes = range(500, 16_000, 500)
        sent = [client.start_query("points", POINTS[:size], 1) for size in sizes]
        for size, request in zip(sizes, sent, strict=True):
            assert client.answers(request).ids.tolist() == list(range(size))
        assert device.overlaps == 0


def test_a_client_cannot_size_an_allocation():
    with Daemon() as daemon, Client(daemon) as client:
        client.load("points", POINTS)
        client.query("points", POINTS[:1], 1)
        before = daemon.resident_bytes()
        for _ in range(100):
            with pytest.raises(RefusedError, match="LIMIT"):
                client.query("points", POINTS[:1], 2**32 - 1)
            with pytest.raises(RefusedError, match="INVALID"):
                client.ask("points", None, own_rows=2**32 - 1, radius=2)
        client.upload("claimed", POINTS[:1], labels=[7], expected_rows=10_000_000)
        assert daemon.resident_bytes() < before + (16 << 20)
        assert client.query("points", POINTS[:1], 1).row(0) == ([0], [0])
