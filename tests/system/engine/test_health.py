"""A device that fails or hangs: requests and readiness fail, until it recovers or knnd exits."""

import re
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from programs import DEADLINE, Daemon, eventually, pause
from sharing import SharingClient, span
from wire import Client, RefusedError

pytestmark = pytest.mark.long

TIMEOUT = 3


@pytest.fixture(scope="module", autouse=True)
def compiled(daemon):
    """On PoCL a kernel's first launch compiles it, which could pass for a hang."""
    with Client(daemon) as client:
        client.load("line", [(0, 0), (1, 0)])
        client.query("line", [(1, 0)], 1)


@contextmanager
def served(device, *options):
    with (
        Daemon("--http", "127.0.0.1:0", *options, env=device.env) as daemon,
        Client(daemon) as client,
    ):
        client.load("line", [(0, 0), (1, 0)])
        assert_healthy(daemon, client)
        yield daemon, client


def assert_healthy(daemon, client):
    eventually(lambda: daemon.get("/readyz")[0] == 200)
    assert client.query("line", [(1, 0)], 1).row(0) == ([1], [0])
    assert daemon.by_device("device_healthy") == [1]


def assert_unhealthy(daemon):
    assert daemon.get("/readyz") == (503, "the device does not answer\n")
    assert daemon.get("/livez")[0] == 200
    assert daemon.by_device("device_healthy") == [0]


def assert_gives_up(daemon):
    daemon.status = 1
    assert daemon.process.wait(DEADLINE) == 1, daemon.log
    assert "the device did not recover" in daemon.log or "gave up waiting" in daemon.log


def test_a_failure_shows_at_once_and_a_probe_finds_the_recovery(device):
    with served(device, "--device-check", 0) as (daemon, client):
        device.dead = 1
        with pytest.raises(RefusedError, match=r"DEVICE|NO_MEMORY"):
            client.query("line", [(1, 0)], 1)
        assert_unhealthy(daemon)
        device.dead = 0
        assert_healthy(daemon, client)


def test_a_probe_finds_the_failure_of_an_idle_device(device):
    with served(device, "--device-check", 0.05) as (daemon, client):
        device.dead = 1
        eventually(lambda: daemon.get("/readyz")[0] == 503)
        assert_unhealthy(daemon)
        device.dead = 0
        assert_healthy(daemon, client)


def test_a_device_that_stays_dead_ends_the_daemon(device):
    with served(device, "--device-check", 0.05, "--device-timeout", TIMEOUT) as (daemon, _):
        device.dead = 1
        assert_gives_up(daemon)


def test_a_hang_fails_requests_until_it_ends(device):
    with served(device, "--device-timeout", TIMEOUT) as (daemon, client):
        with device.holding():
            commit = client.send(upload_commit={"upload": client.upload("new", [(0, 0)])})
            for request in (client.start_query("line", [(0, 0)], 1), commit):
                with pytest.raises(RefusedError, match="DEVICE: the device has hung") as refusal:
                    client.replies(request)
                assert refusal.value.retry
            with pytest.raises(RefusedError, match="DEVICE: the device has hung"):
                client.query("line", [(0, 0)], 1)
            assert_unhealthy(daemon)
            assert client.names() == ["line"]
        daemon.await_log(") answers again")
        client.stats()  # by now its loop knows
        assert_healthy(daemon, client)
        assert client.names() == ["line"]


def test_a_hang_ends_the_connection_whose_room_the_device_may_yet_write_to(device):
    with served(device, "--device-timeout", TIMEOUT) as (daemon, _):
        with SharingClient(daemon) as sharer, device.holding(), pytest.raises(ConnectionResetError):
            sharer.query("line", [(0, 0)], 1, room=span(0, 4096))
        daemon.await_log(") answers again")


@pytest.mark.parametrize("during", ["a query", "a load", "a quiet spell", "a stop"])
def test_a_hang_that_lasts_ends_the_daemon(device, during):
    with served(device, "--device-check", 0.05, "--device-timeout", TIMEOUT) as (daemon, client):
        upload = client.upload("new", [(0, 0)])
        device.frozen = 1
        if during == "a stop":
            daemon.process.terminate()
        elif during != "a quiet spell":
            with pytest.raises(RefusedError, match="DEVICE: the device has hung"):
                if during == "a query":
                    client.query("line", [(0, 0)], 1)
                else:
                    client.call(upload_commit={"upload": upload})
        assert_gives_up(daemon)


# ---- Pauses ----


def test_a_pause_is_no_hang_and_hides_none(device):
    with served(device, "--device-check", 0.05, "--device-timeout", TIMEOUT) as (daemon, client):
        with device.holding():
            query = client.start_query("line", [(1, 0)], 1)
            eventually(lambda: device.held)
            pause(daemon, TIMEOUT + 0.2)
            time.sleep(0.3)  # for the watchdog to look
        assert client.answers(query).ids.tolist() == [1]
        assert "hung" not in daemon.log

        with device.holding(), pytest.raises(RefusedError, match="the device has hung"):
            client.query("line", [(1, 0)], 1)
        daemon.await_log(") answers again")


def limits_its_exit(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (signal.SIGALRM - 1) & 1


def test_a_pause_does_not_fail_the_exit(device):
    with served(device, "--device-timeout", TIMEOUT) as (daemon, client):
        with device.holding():
            client.start_query("line", [(1, 0)], 1)
            eventually(lambda: device.held)
            client.close()
            daemon.process.terminate()
            eventually(lambda: limits_its_exit(daemon))
            pause(daemon, TIMEOUT + 0.2)
        assert daemon.process.wait(DEADLINE) == 0, daemon.log
