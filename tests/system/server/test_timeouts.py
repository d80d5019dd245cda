"""Clients that do not do their part are closed, and the others never are."""

import itertools
import select
import socket
import struct
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from programs import Daemon, eventually, pause
from wire import Client, RefusedError, Request, framed

SHORT = 0.2


def assert_dismissed(client, setting):
    with pytest.raises(RefusedError, match=rf"DEADLINE: .* {SHORT} s \(--{setting}\)"):
        client.replies(0)
    assert client.next_reply() is None


def send_slowly(client, data):
    """A byte at a time, until the daemon has something to say."""
    for byte in data:
        client.socket.send(bytes([byte]))
        if select.select([client.socket], [], [], SHORT / 10)[0]:
            return
    pytest.fail("it was allowed to finish")


@pytest.mark.parametrize("manner", ["silent", "dripping"])
def test_a_client_that_does_not_greet(manner):
    with Daemon("--hello-timeout", SHORT) as daemon:
        sockets = daemon.sockets()
        with Client(daemon, greet=False) as client:
            if manner == "dripping":
                send_slowly(client, struct.pack("<I", 4000) + bytes(3999))
            assert_dismissed(client, "hello-timeout")
            eventually(lambda: daemon.sockets() == sockets)  # though the client never closes


def test_a_frame_that_never_ends():
    with Daemon("--stall-timeout", SHORT) as daemon, Client(daemon) as client:
        time.sleep(2 * SHORT)  # between frames, there is no hurry
        assert client.names() == []
        send_slowly(client, struct.pack("<I", 10_000) + bytes(9999))
        assert_dismissed(client, "stall-timeout")


def test_a_stream_of_frames_is_not_one_long_frame():
    """Each write ends in the middle of a frame."""
    frames = [framed(Request(id=id, list={}).SerializeToString()) for id in range(2, 100)]
    with Daemon("--stall-timeout", 2) as daemon, Client(daemon) as client:
        client.socket.sendall(frames[0][:3])
        for id, (this, following) in enumerate(itertools.pairwise(frames), 2):
            client.socket.sendall(this[3:] + following[:3])
            assert client.next_reply().id == id
            time.sleep(0.025)


def test_a_client_that_never_reads():
    with (
        Daemon("--stall-timeout", 1, "--max-client-queue", "1M") as daemon,
        Client(daemon) as client,
    ):
        client.load("many", np.random.default_rng(4).random((70_000, 2)))
        sockets = daemon.sockets()
        with Client(daemon) as non_reader:
            non_reader.start_query("many", None, 1000, own_rows=70_000)
            daemon.await_log("no reply was read in 1 s (--stall-timeout)")
            eventually(lambda: daemon.sockets() == sockets)
        client.call(drop={"name": "many"})
        eventually(lambda: client.stats()["device_bytes"] == 0)


def test_a_client_that_reads_slowly_is_not_stalled():
    """It frees too little of the daemon's socket for a poll to tell."""
    with (
        Daemon("--stall-timeout", 2, "--max-client-queue", "1M") as daemon,
        Client(daemon) as client,
    ):
        client.load("many", np.random.default_rng(4).random((70_000, 2)))
        client.start_query("many", None, 1000, own_rows=70_000)
        for _ in range(50):
            assert client.socket.recv(32 << 10)
            time.sleep(0.1)
        assert "no reply was read" not in daemon.log


def test_a_client_that_asks_without_end_and_never_reads():
    """Its small replies fill the backlog, and the daemon stops reading."""
    requests = framed(Request(id=2, stats={}).SerializeToString()) * 10_000
    with (
        Daemon("--stall-timeout", SHORT, "--max-client-queue", "64K") as daemon,
        Client(daemon) as non_reader,
    ):
        non_reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with suppress(ConnectionError):
            while True:
                non_reader.socket.sendall(requests)
        assert "no reply was read" in daemon.log


def test_an_idle_client_loses_its_upload():
    with Daemon("--idle-timeout", SHORT) as daemon, Client(daemon, greet=False) as idle:
        begin = {"name": "half", "dtype": 1, "dimensions": 2}
        requests = Request(id=1, hello={"protocol": 1}), Request(id=2, upload_begin=begin)
        idle.socket.sendall(b"".join(framed(each.SerializeToString()) for each in requests))
        idle.replies(2)
        assert_dismissed(idle, "idle-timeout")
        assert daemon.json("stats")["open_uploads"] == 0


def test_waiting_for_the_device_is_neither_idle_nor_stalled(device):
    options = ["--idle-timeout", 1, "--stall-timeout", 1, "--max-client-queue", "64K"]
    with Daemon(*options, env=device.env) as daemon:
        daemon.knn("load", "line", "-", stdin=b"0,0\n1,0\n")
        with Client(daemon) as client:
            with device.holding():
                sent = [client.start_query("line", [(1, 0)], 1) for _ in range(50)]
                time.sleep(1.5)
            assert [client.answers(request).ids[0] for request in sent] == [1] * 50


def test_a_pause_of_the_daemon_counts_against_no_client():
    timeout = 3
    options = [f"--{name}-timeout={timeout}" for name in ("hello", "stall", "idle")]
    with Daemon(*options, "--max-client-queue", "1M") as daemon, ExitStack() as stack:
        with Client(daemon) as loader:
            loader.load("many", np.random.default_rng(4).random((5000, 2)))
            loader.query("many", [(0, 0)], 500)
        reader = stack.enter_context(Client(daemon))
        long_reply = reader.start_query("many", None, 500, own_rows=5000)
        select.select([reader.socket], [], [])
        silent = stack.enter_context(Client(daemon, greet=False))
        idle, halfway = (stack.enter_context(Client(daemon)) for _ in range(2))
        frame = framed(Request(id=9, stats={}).SerializeToString())
        halfway.socket.sendall(frame[:3])
        eventually(lambda: idle.stats()["connections"] == 4)

        pause(daemon, timeout + 0.2)
        time.sleep(0.1)  # for its timers to run
        assert silent.call(hello={"protocol": 1}).welcome.admin
        halfway.socket.sendall(frame[3:])
        assert halfway.replies(9) and idle.names() == ["many"]
        assert len(reader.answers(long_reply).ids) == 5000 * 500


def test_nor_against_a_drain(device):
    with Daemon("--drain-timeout", 2, env=device.env) as daemon, Client(daemon) as client:
        client.load("line", [(0, 0), (1, 0)])
        client.query("line", [(1, 0)], 1)
        with device.holding():
            query = client.start_query("line", [(1, 0)], 1)
            eventually(lambda: device.held)
            daemon.process.terminate()
            daemon.await_log("stopping on")
            pause(daemon, 2.2)
            time.sleep(0.1)
        assert client.answers(query).ids.tolist() == [1]
