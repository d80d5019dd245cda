"""Devices share the work, and carry on when one of them is slow, fails or hangs."""

from contextlib import contextmanager

import numpy as np
import pytest

from faults import SLOTS
from placement import (
    TWO_CPUS,
    as_bytes,
    ask_every_kind,
    differences,
    first_cpu,
    kinds_of_devices,
    lattice,
    on_cpu,
    on_two,
    placement_of,
)
from programs import BUILD, DEADLINE, Daemon, eventually, run
from wire import Client, RefusedError

pytestmark = pytest.mark.long

POINTS = lattice(60_001)
QUERIES = POINTS[:60] + np.float32(0.125)
WATCHED = "--http", "127.0.0.1:0", "--device-check", 0.05
TIMEOUT = 3


@pytest.fixture(scope="module")
def whole():
    """The index's size and answers on one device. It leaves the kernels of both compiled."""
    first = first_cpu()
    for number in (first + 1, first):
        with Daemon("--device", number, env=TWO_CPUS) as daemon, Client(daemon) as client:
            size = client.load("whole", POINTS).device_bytes
            answers = ask_every_kind(client, "whole", QUERIES, 0.5)
    return size, answers


def assert_right(client, whole):
    assert differences(ask_every_kind(client, "points", QUERIES, 0.5), whole[1]) == []


def placement_now(client):
    return placement_of(client.call(info={"name": "points"}).index)


@contextmanager
def replicated(device, *options):
    with on_two(*WATCHED, *options, env=device.env) as daemon, Client(daemon) as client:
        assert placement_of(client.load("points", POINTS)) == ("replicated", 2)
        yield daemon, client


def test_devices_are_chosen_by_kind_or_by_number():
    with on_two() as daemon, Client(daemon) as client:
        assert (client.stats()["devices"], client.welcome.device.count(" + ")) == (2, 1)
    first = first_cpu()
    for numbers, count in (([first + 1], 1), ([first, first], 1), ([first + 1, first], 2)):
        options = [word for number in numbers for word in ("--device", number)]
        with Daemon(*options, env=TWO_CPUS) as daemon:
            assert daemon.json("stats")["devices"] == count
    refusal = run(BUILD / "knnd", "--device", "cpu", "--device", 60, status=1).stderr
    assert "there is no device 60" in refusal


@pytest.mark.data_only
def test_no_two_of_pocls_devices_share_a_kernel(tmp_path):
    """PoCL 5 aborts if they run one at once. It knows a program by its folder in the cache."""
    programs = []
    for start in (on_cpu, on_two):
        with start(env={"POCL_CACHE_DIR": str(tmp_path)}) as daemon, Client(daemon) as client:
            client.load("few", POINTS[:9, :1])
        programs.append(len(list(tmp_path.glob("*/*/program.bc"))))
    assert programs[1] == 2 * programs[0] > 0


@pytest.mark.parametrize("slow", [0, 1])
def test_a_busy_device_does_not_hold_back_a_free_one(device, whole, slow):
    """Every slot of the busy one is filled: a slot counts as taken for a moment after its reply,
    so a device with one batch may look as free as the other, and get a query."""
    due = whole[1]["nearest", "given"]
    with replicated(device, "--no-coalesce") as (daemon, client), Client(daemon) as interrupted:
        with device.holding():
            sent = [interrupted.start_query("points", QUERIES, 1) for _ in range(2 * SLOTS)]
            eventually(lambda: device.held == 2 * SLOTS)
            device.target = slow + 1
            eventually(lambda: device.held == SLOTS)
            for _ in range(20):
                assert as_bytes(client.query("points", QUERIES, 1)) == due
            assert device.held == SLOTS
        assert [as_bytes(interrupted.answers(request)) for request in sent] == [due] * len(sent)
        assert min(daemon.by_device("device_queries_total")) > 0


@pytest.mark.parametrize(
    ("room", "before", "after"),
    [(2, "replicated", "resident"), (0.8, "split", "streamed"), (0.25, "streamed", "streamed")],
)
@pytest.mark.parametrize("failing", [0, 1])
def test_no_query_notices_that_a_device_fails(device, whole, room, before, after, failing):
    options = "--http", "127.0.0.1:0", "--device-memory", int(whole[0] * room)
    with on_two(*options, env=device.env) as daemon, Client(daemon) as client:
        assert placement_of(client.load("points", POINTS)) == (before, 2)
        device.target, device.dead = failing + 1, 1
        assert_right(client, whole)
        eventually(lambda: placement_now(client) == (after, 1))
        assert daemon.by_device("device_healthy") == [failing, 1 - failing]
        assert daemon.get("/readyz")[0] == 200


def test_a_device_that_recovers_is_used_again_and_one_that_stays_dead_is_not(device, whole):
    with replicated(device, "--device-timeout", TIMEOUT) as (daemon, client):
        device.target, device.dead = 1, 1
        eventually(lambda: client.stats()["healthy_devices"] == 1)
        device.dead = 0
        eventually(lambda: placement_now(client) == ("replicated", 2))
        client.query("points", QUERIES, 1)

        device.dead = 1
        daemon.await_log("is lost until a restart")
        device.dead = 0
        assert placement_of(client.load("points", POINTS)) == ("resident", 1)
        assert_right(client, whole)
        assert daemon.by_device("device_queries_total")[0] == len(QUERIES)

        device.target, device.dead, daemon.status = 0, 1, 1
        assert daemon.process.wait(DEADLINE) == 1


def test_a_load_leaves_out_a_device_that_fails_it(device, whole):
    with on_two("--device-check", 0, env=device.env) as daemon, Client(daemon) as client:
        device.target, device.dead = 2, 1
        index = client.load("points", POINTS)
        assert (placement_of(index), index.device_bytes) == (("resident", 1), whole[0])
        assert "points goes without device 1" in daemon.log
        assert_right(client, whole)


def test_an_index_whose_only_device_fails_says_so(device, whole):
    with on_two(*WATCHED, "--device-timeout", TIMEOUT, env=device.env) as daemon:
        device.target, device.searches_fail = 2, 1
        with Client(daemon) as client:
            client.load("points", POINTS)
            device.searches_fail = 0
            device.target, device.dead = 1, 1
            daemon.await_log("is lost until a restart")
            with pytest.raises(RefusedError, match=r"DEVICE: every device .* load it again"):
                client.query("points", QUERIES, 1)
            client.load("points", POINTS)
            assert_right(client, whole)


def test_a_hang_fails_only_the_requests_on_that_device(device, whole):
    options = "--device-timeout", TIMEOUT, "--stall-timeout", 0
    with replicated(device, *options) as (daemon, client), Client(daemon) as non_reader:
        device.target, device.searches_fail = 1, 1
        assert placement_of(client.load("other", POINTS)) == ("resident", 1)
        device.searches_fail = 0
        # It stays open until it is read, as its replies are more than a client may have waiting.
        long = non_reader.start_query("other", None, 200, own_rows=len(POINTS))
        eventually(lambda: client.stats()["queries"] > 0)
        with device.holding():
            with pytest.raises(RefusedError, match="DEVICE: a device has hung") as refusal:
                client.query("points", QUERIES, 1)
            assert refusal.value.retry
            assert (daemon.by_device("device_healthy"), daemon.get("/readyz")[0]) == ([0, 1], 200)
            assert client.stats()["open_requests"] == 1
            assert_right(client, whole)
            assert non_reader.answers(long).counts.sum() == 200 * len(POINTS)


@pytest.mark.parametrize("room", [2, 0.25], ids=["whole", "streamed"])
def test_a_cpu_stands_by_for_a_gpu(device, whole, room):
    if not {"gpu", "cpu"} <= set(kinds_of_devices()):
        pytest.skip("needs a GPU and PoCL")
    options = "--device", "cpu", "--device", "gpu", "--device-memory", int(whole[0] * room)
    with Daemon(*WATCHED, *options, env=device.env) as daemon, Client(daemon) as client:
        client.load("points", POINTS)
        assert_right(client, whole)
        by_gpu, by_cpu = daemon.by_device("device_queries_total")
        assert by_gpu > by_cpu
        device.target, device.dead = 1, 1
        assert_right(client, whole)
        assert daemon.by_device("device_queries_total")[1] > by_cpu


def test_a_stuck_compiler_holds_up_no_other_device(device, whole):
    """More jobs get stuck than a device has threads to compile on."""
    with replicated(device, "--device-timeout", 0) as (_, client):
        names = [client.load(f"copy{nth}", POINTS).name for nth in range(4)]
        device.target, device.frozen = 1, 1
        try:
            found = [as_bytes(client.ask(name, QUERIES, radius=0.5)) for name in names]
        finally:
            device.frozen = 0
        assert found == [whole[1]["lists", "given"]] * len(names)


def test_a_device_that_missed_its_kernels_gets_them_later(device, whole):
    with on_two(*WATCHED, env=device.env) as daemon, Client(daemon) as client:
        client.load("points", POINTS)
        device.target, device.countdown = 1, 1
        client.ask("points", QUERIES, edges=[0, 1])
        daemon.await_log("searching points on device 0")

        def is_used():
            client.ask("points", QUERIES, edges=[0, 1])
            return daemon.by_device("device_queries_total")[0] > 0

        eventually(is_used)


def test_waiting_for_another_batch_is_no_hang(device, whole):
    """Each visit to a chunk is quick enough, but a batch keeps its slot for all of them."""
    options = "--device-memory", whole[0] // 4, "--device-timeout", 2, "--no-coalesce"
    with on_two(*options, env=device.env) as daemon, Client(daemon) as client:
        assert client.load("points", POINTS).chunks > 50
        expected = as_bytes(client.query("points", QUERIES, 1))
        device.target, device.delay = 2, 40_000
        for request in [client.start_query("points", QUERIES, 1) for _ in range(5)]:
            assert as_bytes(client.answers(request)) == expected
        assert "hung" not in daemon.log


def test_a_batch_that_fails_everywhere_ends(device, whole):
    with replicated(device) as (daemon, client):
        device.delay, device.searches_fail = 700_000, 1  # so the other passes a probe meanwhile
        with pytest.raises(RefusedError, match=r"DEVICE|NO_MEMORY"):
            client.query("points", QUERIES, 1)
        device.delay = device.searches_fail = 0
        eventually(lambda: client.stats()["healthy_devices"] == 2)
        assert 2 <= daemon.log.count("searching points on device") <= 4
