"""Signals. On SIGTERM, what was asked is answered, and then the daemon exits with 0."""

import resource
import select
import signal
import socket
import time

import numpy as np
import pytest

from programs import DEADLINE, Daemon, eventually
from wire import Client, RefusedError, joined

# ---- Stopping ----


def stop(daemon, number=signal.SIGTERM):
    daemon.process.send_signal(number)
    daemon.await_log(f"stopping on {number.name}")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_work_under_way_is_finished(device, number):
    with Daemon("--http", "127.0.0.1:0", env=device.env) as daemon, Client(daemon) as client:
        client.load("one", [(0, 0)])
        client.upload("open", [(0, 0)])
        with device.holding():
            query = client.start_query("one", [(1, 1)], 1)
            commit = client.send(upload_commit={"upload": client.upload("two", [(0, 0)])})
            eventually(lambda: device.held == 2)
            stop(daemon, number)
            with pytest.raises(ConnectionRefusedError):
                Client(daemon)
            assert [daemon.get(probe)[0] for probe in ("/readyz", "/livez")] == [503, 200]
            client.stats()  # by now its loop knows
            with pytest.raises(RefusedError, match="BUSY: the server is stopping"):
                client.query("one", [(1, 1)], 1)
        assert client.answers(query).ids.tolist() == [0]
        assert client.replies(commit)[0].index.name == "two"
        assert "stopping" in client.next_reply().error.message
        assert client.next_reply() is None
        assert daemon.process.wait(DEADLINE) == 0
    assert device.objects == 0


def test_requests_that_wait_in_the_socket_are_answered(device):
    with Daemon("--max-client-queue", "64K", env=device.env) as daemon, Client(daemon) as client:
        client.load("line", [(i, 0) for i in range(200)])
        with device.holding():
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            sent = [client.start_query("line", [(i, 1)], 1) for i in range(200)]
            client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)  # all arrive at once
            stop(daemon)
        assert [client.answers(request).ids[0] for request in sent] == list(range(200))


def test_a_long_reply_is_sent_whole():
    points = np.random.default_rng(2).random((30_000, 2))
    with (
        Daemon("--max-client-queue", "1M", "--drain-timeout", 0) as daemon,
        Client(daemon) as client,
    ):
        client.load("many", points)
        request = client.start_query("many", points, 100)
        first = client.next_reply()
        stop(daemon)
        answers = joined([reply.neighbours for reply in (first, *client.replies(request))])
        assert answers.ids[::100].tolist() == list(range(len(points)))


def test_a_reply_that_waits_in_our_socket_is_sent_whole():
    """If that socket were closed, the client's next request would reset it."""
    points = np.random.default_rng(2).random((1000, 2))
    with Daemon("--drain-timeout", 0) as daemon, Client(daemon) as client:
        client.load("many", points)
        request = client.start_query("many", points, 100)
        select.select([client.socket], [], [])
        stop(daemon)
        time.sleep(2.5)  # longer than a connection lingers
        client.send(stats={})
        assert client.answers(request).ids[::100].tolist() == list(range(len(points)))


@pytest.mark.parametrize("by", ["timeout", "second signal"])
def test_a_client_that_never_reads_is_not_waited_for(by):
    options = ["--stall-timeout", 0, "--drain-timeout", 0.2 if by == "timeout" else 0]
    with Daemon("--max-client-queue", "1M", *options) as daemon, Client(daemon) as non_reader:
        non_reader.load("many", np.random.default_rng(4).random((70_000, 2)))
        non_reader.start_query("many", None, 1000, own_rows=70_000)
        assert non_reader.next_reply().more
        stop(daemon)
        if by == "second signal":
            daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0
        assert "not finished: 1" in daemon.log


def test_idle_and_half_open_connections_do_not_delay_it():
    options = ["--hello-timeout", 0, "--stall-timeout", 0, "--drain-timeout", 0]
    with (
        Daemon(*options) as daemon,
        Client(daemon, greet=False) as silent,
        Client(daemon) as idle,
        Client(daemon) as halfway,
    ):
        halfway.socket.sendall(b"\x10\0\0\0\x08")
        stop(daemon)
        assert daemon.process.wait(DEADLINE) == 0
        for client in (silent, idle, halfway):
            assert "stopping" in client.next_reply().error.message


# ---- Signals for which PoCL's compiler sets handlers of its own ----


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGQUIT], ids=lambda each: each.name)
def test_a_watchdog_or_a_terminal_can_abort_it(number):
    """A shell starts its background jobs with SIGQUIT ignored, so that is undone first."""
    with Daemon(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as daemon:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_CORE, (0, 0))
        daemon.knn("load", "one", "-", stdin=b"1,2\n")
        daemon.status = -number
        daemon.process.send_signal(number)
        daemon.process.wait(DEADLINE)


def test_it_still_reloads_and_stops_cleanly_after_a_file_was_too_large():
    with Daemon() as daemon:
        daemon.process.send_signal(signal.SIGXFSZ)
        daemon.knn("stats")
        assert "reloaded" in daemon.reload()
