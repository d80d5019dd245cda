"""What clients can make the daemon hold is bounded, and beyond that they hear "busy"."""

import os
import select
import signal
import socket
import struct
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from programs import LOOPS, Daemon, eventually
from wire import Client, RefusedError, Request, framed

LINE = [(i, 0) for i in range(100)]


@contextmanager
def busy(setting):
    with pytest.raises(RefusedError, match=rf"BUSY: .*\(--{setting}\)") as refusal:
        yield
    assert refusal.value.retry


@contextmanager
def paused(daemon):
    """What is sent meanwhile reaches it all at once."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_connections():
    with Daemon("--max-connections", 3) as daemon, ExitStack() as stack:
        first, second, _ = (stack.enter_context(Client(daemon)) for _ in range(3))
        with busy("max-connections"):
            Client(daemon)
        second.close()
        eventually(lambda: first.stats()["connections"] == 2)
        assert stack.enter_context(Client(daemon)).names() == []


def test_uploads():
    options = ["--max-uploads", 3, "--max-client-uploads", 2]
    with Daemon(*options) as daemon, Client(daemon) as first, Client(daemon) as second:
        for name in "ab":
            first.upload(name, LINE)
        with pytest.raises(RefusedError, match=r"LIMIT: .*--max-client-uploads"):
            first.upload("c", LINE)
        upload = second.upload("c", LINE)
        with busy("max-uploads"):
            second.upload("d", LINE)
        first.close()
        eventually(lambda: second.stats()["open_uploads"] == 1)
        second.upload("d", LINE)
        assert second.call(upload_commit={"upload": upload}).index.points == len(LINE)


def test_host_memory_bounds_uploads_and_indexes():
    points = np.random.default_rng(1).random((100_000, 3), dtype="f4")
    with Daemon("--host-memory", "8M") as daemon, Client(daemon) as client:
        with pytest.raises(RefusedError, match=r"LIMIT: not enough host memory.*--host-memory"):
            client.upload("endless", np.tile(points, (10, 1)))
        assert client.stats()["host_bytes"] == 0
        with pytest.raises(RefusedError, match="NO_MEMORY: host memory is full"):
            for nth in range(10):
                client.load(f"copy{nth}", points)
        names, stats = client.names(), client.stats()
        assert len(names) * points.nbytes < stats["host_bytes"] < stats["host_limit_bytes"]
        for name in names:
            assert client.query(name, points[7:8], 1).row(0) == ([7], [0])
            client.call(drop={"name": name})
        eventually(lambda: client.stats()["host_bytes"] == 0)


def test_work_for_each_client_and_for_all(device):
    options = ["--max-client-work", 100, "--max-work", 250]
    with Daemon(*options, env=device.env) as daemon, ExitStack() as stack:
        clients = [stack.enter_context(Client(daemon)) for _ in range(4)]
        *served, last = clients
        last.load("line", LINE)
        with device.holding():
            sent = []
            for client in served:
                sent.append(client.start_query("line", LINE[:10], 10))
                with busy("max-client-work"):
                    client.query("line", LINE[:1], 1)
                client.stats()  # by now its loop has told the others
            with busy("max-work"):
                last.query("line", LINE[:1], 1)
            assert last.names() == ["line"]
        for client, request in zip(served, sent, strict=True):
            assert client.answers(request).ids[::10].tolist() == list(range(10))
            client.stats()
        # No request is too large for an empty queue.
        assert last.query("line", LINE, 100).counts.sum() == 10_000


def test_a_disconnect_cancels_queued_work_and_frees_its_room(device):
    with Daemon("--max-queue", "1M", env=device.env) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        with device.occupied(daemon, "line", (0, 0)) as slots:
            with Client(daemon) as departing:
                departing.start_query("line", np.zeros((70_000, 2)), 1)
                eventually(lambda: client.stats()["queue_bytes"] > 1 << 20)
                with busy("max-queue"):
                    client.query("line", LINE[:1], 1)
            eventually(lambda: client.stats()["queue_bytes"] < 1 << 20)
        assert client.query("line", LINE[5:6], 1).ids.tolist() == [5]
        assert client.stats()["queries"] == slots + 1


def test_clients_that_never_read_share_one_bound():
    """Each asks for 840 MB, and its own backlog would allow it 64 MB."""
    with Daemon("--max-queue", "4M") as daemon, Client(daemon) as client, ExitStack() as stack:
        client.load("many", np.random.default_rng(4).random((70_000, 2)))
        non_reader = [stack.enter_context(Client(daemon)) for _ in range(8)]
        for each in non_reader:
            each.start_query("many", None, 1000, own_rows=70_000)
        searched = []

        def has_stalled():
            stats = client.stats()
            # Each loop may admit one at once, for a piece in the making and a piece unread.
            assert stats["queue_bytes"] < (LOOPS * 2 * 4 + 1) << 20
            searched.append(stats["queries"])
            return stats["queue_bytes"] >= 4 << 20 and searched[-200:] == searched[-1:] * 200

        eventually(has_stalled)
        with busy("max-queue"):
            client.query("many", [(2, 2)], 1)
        stack.close()
        eventually(lambda: client.stats()["queue_bytes"] < 1 << 10)
        assert client.query("many", [(2, 2)], 1).counts.tolist() == [1]


def test_unfinished_frames_share_one_bound():
    with Daemon("--max-queue", "1M") as daemon, Client(daemon) as client, ExitStack() as stack:
        slow = {each.socket: each for each in (stack.enter_context(Client(daemon)) for _ in "abcd")}
        for each in slow:
            each.sendall(struct.pack("<I", 2 << 20) + bytes(1 << 20))
        refused = eventually(lambda: select.select(slow, [], [], 0)[0])
        with busy("max-queue"):
            slow[refused[0]].replies(0)
        assert client.names() == []
        stack.close()
        eventually(lambda: client.stats()["connections"] == 1)
        assert client.load("large", np.zeros((50_000, 2))).points == 50_000


def test_idle_connections_hold_no_buffers():
    query = np.zeros((60_000, 2))
    with Daemon() as daemon, ExitStack() as stack:

        def greet_and_send(count):
            for client in (stack.enter_context(Client(daemon)) for _ in range(count)):
                with pytest.raises(RefusedError, match="NOT_FOUND"):
                    client.query("none", query, 1)
            return daemon.resident_bytes()

        before = greet_and_send(30)
        assert greet_and_send(200) - before < 200 * query.nbytes / 10


def test_one_huge_request_leaves_room_for_others(device):
    options = ["--max-client-work", 100, "--max-work", 250, "--loops", 1]
    with Daemon(*options, env=device.env) as daemon, Client(daemon) as big, Client(daemon) as small:
        big.load("line", LINE)
        with device.holding():
            huge = big.start_query("line", LINE, 100)
            big.stats()
            modest = small.start_query("line", LINE[5:6], 1)
            small.stats()
        assert small.answers(modest).ids.tolist() == [5]
        assert big.answers(huge).counts.sum() == 10_000


def test_clients_that_ask_at_once_and_never_read_share_one_bound():
    """Each asks for 30 MB of small replies, which are made as soon as they are read."""
    requests = framed(Request(id=2, list={}).SerializeToString()) * 2000
    with Daemon("--max-queue", "1M") as daemon, Client(daemon) as client, ExitStack() as stack:
        for nth in range(25):
            client.load(f"wide{nth}", LINE, columns=["x" * 250, "y" * 250])
        non_reader = [stack.enter_context(Client(daemon)) for _ in range(9)]
        with paused(daemon):
            for each in non_reader:
                each.socket.sendall(requests)
        for each in non_reader:
            each.next_reply()
        assert max(client.stats()["queue_bytes"] for _ in range(100)) < 4 << 20


def test_unread_replies_count_until_their_connection_is_gone():
    with Daemon("--max-client-queue", "8M", "--loops", 1) as daemon, Client(daemon) as client:
        client.load("many", np.random.default_rng(4).random((70_000, 2)))
        sockets = daemon.sockets()
        with Client(daemon) as non_reader:
            non_reader.start_query("many", None, 1000, own_rows=70_000)
            eventually(lambda: client.stats()["queue_bytes"] > 8 << 20)
            non_reader.socket.shutdown(socket.SHUT_WR)
            eventually(lambda: client.stats()["queue_bytes"] < 1 << 20)
            client.stats()  # by now its loop has closed what it was closing
            assert daemon.sockets() == sockets


def test_an_upload_ends_with_the_right_to_load(tmp_path):
    admin, query = tmp_path / "admin", tmp_path / "query"
    first, second = "a" * 32, "b" * 32
    admin.write_text(first)
    query.write_text(second)
    options = ["--admin-token-file", admin, "--query-token-file", query]
    with Daemon(*options) as daemon, Client(daemon, token=first) as client:
        piece = {"upload": client.upload("line", LINE), "coordinates": bytes(16)}
        admin.write_text(second)
        query.write_text(first)
        daemon.reload()
        with pytest.raises(RefusedError, match="DENIED"):
            for _ in range(10_000):  # until its loop knows
                client.call(upload_piece=piece)
        assert client.stats()["host_bytes"] == 0


def test_a_flood_of_tiny_requests_takes_turns_with_others():
    flood = framed(Request(id=2, cancel={"id": 1}).SerializeToString()) * 6000
    with Daemon("--loops", 1) as daemon, Client(daemon) as loud, Client(daemon) as quiet:
        before = quiet.stats()["requests"]
        with paused(daemon):
            loud.socket.sendall(flood)
            request = quiet.send(stats={})
        counters = quiet.replies(request)[0].statistics.counters
        assert {each.name: each.value for each in counters}["requests"] - before < 6000
