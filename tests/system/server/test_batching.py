"""Many clients at once. The tests hold the device, so they know what waits together."""

import math
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from programs import Daemon, eventually
from wire import Client, RefusedError


def await_open(client, count):
    eventually(lambda: client.stats()["open_requests"] == count)


def test_one_batch_is_split_back_rightly(faulty, device):
    with Client(faulty) as first, Client(faulty) as second, Client(faulty) as bad:
        with device.occupied(faulty, "line", (0, 0)) as slots:
            one = first.start_query("line", [(10.2, 0)], 1)
            with Client(faulty) as departing:
                departing.start_query("line", [(70, 0)] * 5, 7)
                await_open(bad, slots + 2)
                three = second.start_query("line", [(50.2, 0)], 3)
                capped = first.start_query("line", [(-1, 0), (200, 0)], 40, max_distance=2)
                await_open(bad, slots + 4)
            with pytest.raises(RefusedError, match=r"row 0, column 0.*NaN"):
                bad.query("line", [(math.nan, 0)], 1)
            await_open(bad, slots + 3)
        assert first.answers(one).ids.tolist() == [10]
        assert second.answers(three).ids.tolist() == [50, 51, 49]
        short = first.answers(capped)
        assert (short.counts.tolist(), short.ids.tolist()) == ([2, 0], [0, 1])
        stats = bad.stats()
        assert (stats["batches"], stats["batched_requests"]) == (slots + 1, slots + 3)


def test_a_client_may_vanish_while_its_batch_is_on_the_device(faulty, device):
    with Client(faulty) as client:
        with device.holding():
            with Client(faulty) as departing:
                departing.start_query("line", [(1, 0)], 5)
                eventually(lambda: device.held)
                departing.socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            await_open(client, 0)
        assert client.query("line", [(7, 0)], 1).ids.tolist() == [7]


@pytest.mark.parametrize("coalesce", [True, False])
def test_waiting_clients_share_a_batch(device, coalesce):
    options = [] if coalesce else ["--no-coalesce"]
    with Daemon(*options, env=device.env) as daemon, ExitStack() as stack:
        clients = [stack.enter_context(Client(daemon)) for _ in range(20)]
        clients[0].load("line", [(i, 0) for i in range(100)])
        with device.occupied(daemon, "line", (0, 0)) as slots:
            sent = [each.start_query("line", [(-i, 0)], i + 1) for i, each in enumerate(clients)]
            await_open(clients[0], slots + 20)
        for i, (client, request) in enumerate(zip(clients, sent, strict=True)):
            assert client.answers(request).row(0) == (list(range(i + 1)), list(range(i, 2 * i + 1)))
        assert clients[0].stats()["batches"] == slots + (1 if coalesce else 20)


def question_of(kind, i):
    """A question about (-i, 0) that reaches i + 1 points, a field of its answer, and the value."""
    return {
        "large k": ({"k": 1025 + i, "max_distance": 2 * i}, "ids", [*range(i + 1)]),
        "k-th": ({"k": i + 1, "detail": "DETAIL_KTH"}, "distances", [2 * i]),
        "count": ({"radius": 2 * i, "detail": "DETAIL_COUNTS"}, "counts", [i + 1]),
        "list": ({"radius": 2 * i}, "distances", [*range(i, 2 * i + 1)]),
        "radii": ({"radii": [2 * i], "detail": "DETAIL_IDS"}, "ids", [*range(i + 1)]),
        "pairs": ({"edges": range(2 * i + 2)}, "counts", [0] * i + [1] * (i + 1)),
        "most bins": ({"edges": range(2049)}, "counts", [0] * i + [1] * 100 + [0] * (1948 - i)),
    }[kind]


def ask_together(device, kinds):
    """A client for each, and one that leaves. Returns the batches, and the places in them."""
    questions = [question_of(kind, i) for i, kind in enumerate(kinds)]
    # With one loop, the lists that were counted together also come back together.
    with Daemon("--loops", 1, env=device.env) as daemon, ExitStack() as stack:
        departing, *clients = (stack.enter_context(Client(daemon)) for _ in range(len(kinds) + 1))
        departing.load("line", [(i, 0) for i in range(100)])
        for question, *_ in questions:  # so that none waits for its kernels
            departing.ask("line", [(0, 0)], **question)
        before = departing.stats()
        with device.occupied(daemon, "line", (0, 0)) as slots:
            departing.start("line", [(70, 0)], **questions[-1][0])
            await_open(clients[0], slots + 1)
            sent = [
                each.start("line", [(-i, 0)], **questions[i][0]) for i, each in enumerate(clients)
            ]
            await_open(clients[0], slots + 1 + len(sent))
            departing.close()
            await_open(clients[0], slots + len(sent))
        for client, request, (_, field, value) in zip(clients, sent, questions, strict=True):
            assert list(getattr(client.answers(request), field)) == value
        after = clients[0].stats()
    return [after[name] - before[name] - slots for name in ("batches", "batched_requests")]


@pytest.mark.parametrize("kind", ["large k", "count", "pairs"])
def test_waiting_clients_of_each_kind_share_batches(device, kind):
    batches, places = ask_together(device, [kind] * 20)
    assert places == 20
    assert batches <= 5


def test_waiting_lists_are_counted_together_and_then_listed_together(device):
    batches, places = ask_together(device, ["list", "radii"] * 10)
    assert places == 40
    assert batches <= 15


def test_different_kinds_may_wait_together(device):
    kinds = ["pairs", "most bins", "list", "k-th", "count", "large k", "radii", "most bins"]
    assert ask_together(device, kinds * 3)[1] == 3 * (len(kinds) + 2)


def test_own_rows_and_units_stay_with_their_request_in_a_batch(faulty, device):
    with Client(faulty) as client:
        client.load("sky", [(0, 0), (0, 1), (0, 3)], metric="METRIC_SPHERE")
        own = {"first_row": 1, "own_rows": 1, "unit": "UNIT_ARCMINUTES"}
        for question in ({"radius": 1}, {"edges": [0, 1]}):  # so that none waits for its kernels
            client.ask("sky", None, **question, **own)
        with device.occupied(faulty, "sky", (0, 0)) as slots:
            sent = [
                client.start("sky", None, edges=[0, 90, 150], **own),
                client.start("sky", [(0, 1)], edges=[0, 1.5, 2.5]),
                client.start("sky", None, radius=90, **own),
                client.start("sky", [(0, 1)], radius=90),
            ]
            await_open(client, slots + 4)
        answers = [client.answers(request) for request in sent]
        assert [each.counts for each in answers[:2]] == [[1, 1], [2, 1]]
        assert answers[2].row(0) == ([0], [pytest.approx(60)])
        assert answers[3].row(0) == ([1, 0, 2], pytest.approx([0, 1, 2]))


def test_deadlines_and_cancels_do_not_wait_for_the_device(faulty, device):
    with Client(faulty) as client:
        with device.holding(), pytest.raises(RefusedError, match="DEADLINE") as on_device:
            client.query("line", [(1, 0)], 1, timeout_ms=50)
        assert on_device.value.retry
        eventually(lambda: device.held == 0)
        with device.occupied(faulty, "line", (0, 0)):
            patient = client.start_query("line", [(5, 0)], 1, timeout_ms=3_000_000)
            unwanted = client.start_query("line", [(6, 0)], 1)
            with pytest.raises(RefusedError, match="DEADLINE"):
                client.query("line", [(1, 0)], 1, timeout_ms=50)
            client.call(cancel={"id": unwanted})
            with pytest.raises(RefusedError, match="CANCELLED"):
                client.replies(unwanted)
        assert client.answers(patient).ids.tolist() == [5]


@pytest.mark.parametrize("by", ["upload", "commit"])
def test_a_cancelled_commit_changes_nothing(faulty, device, by):
    with Client(faulty) as client:
        before = client.stats()["device_bytes"]
        with device.holding():
            upload = client.upload("line", [(7, 7)])
            commit = client.send(upload_commit={"upload": upload})
            eventually(lambda: device.held)
            client.call(cancel={"id": upload if by == "upload" else commit})
            with pytest.raises(RefusedError, match="CANCELLED"):
                client.replies(commit)
        eventually(lambda: client.stats()["device_bytes"] == before)
        assert client.call(info={"name": "line"}).index.points == 100


def test_a_slow_build_does_not_undo_a_later_change(faulty, device):
    with Client(faulty) as client:
        with device.holding():
            commit = client.send(upload_commit={"upload": client.upload("line", [(7, 7)])})
            client.call(drop={"name": "line"})
        client.replies(commit)
        assert client.names() == []

        uploads = [client.upload("line", np.zeros((rows, 2))) for rows in (2_000_000, 5)]
        for commit in [client.send(upload_commit={"upload": upload}) for upload in uploads]:
            client.replies(commit)
        assert client.call(info={"name": "line"}).index.points == 5


def test_a_running_request_keeps_its_generation(faulty, device):
    with Client(faulty) as client:
        old = client.call(info={"name": "line"}).index.generation
        with device.occupied(faulty, "line", (0, 0)):
            request = client.start_query("line", [(42, 0)], 1)
            client.call(drop={"name": "line"})
        new = client.load("line", [(0, 0)]).generation
        answers = client.answers(request)
        assert (answers.generation, answers.ids.tolist()) == (old, [42])
        assert client.query("line", [(42, 0)], 1, generation=new).ids.tolist() == [0]
        with pytest.raises(RefusedError, match="STALE"):
            client.query("line", [(42, 0)], 1, generation=old)


def test_every_loop_sees_a_change_at_once_though_searches_are_open(faulty, device):
    with Client(faulty) as client, Client(faulty) as other:
        device.hold_once = 1
        with device.holding():
            old = client.start_query("line", [(42, 0)], 1)
            eventually(lambda: device.held)
            other.load("line", [(0, 0)])
            assert client.query("line", [(42, 0)], 1).ids.tolist() == [0]
        assert client.answers(old).ids.tolist() == [42]

        with device.holding():
            old = client.start_query("line", [(42, 0)], 1)
            eventually(lambda: device.held)
            other.call(drop={"name": "line"})
            with pytest.raises(RefusedError, match="NOT_FOUND"):
                client.query("line", [(42, 0)], 1)
        assert client.answers(old).ids.tolist() == [0]


@pytest.mark.parametrize("busy_poll", [0, 200])
def test_replacements_amid_every_kind_of_client(busy_poll):
    """Version n of "clock" is the point n, so each answer tells which version gave it."""
    versions, acknowledged = 60, 0

    def ask(rows):
        with Client(daemon) as client:
            sent = []
            while acknowledged < versions:
                sent.append((acknowledged, client.start_query("clock", np.zeros((rows, 1)), 1)))
                if len(sent) > 3:  # so that its loop always has a search open
                    least, request = sent.pop(0)
                    distances = client.answers(request).distances
                    assert len(distances) == rows
                    assert distances.min() == distances.max() >= least

    def vanish():
        while acknowledged < versions:
            with Client(daemon) as client:
                client.start_query("clock", np.zeros((5000, 1)), 1, timeout_ms=1)
                client.send(cancel={"id": client.start_query("clock", [(0,)], 1)})
                client.send(upload_commit={"upload": client.upload("other", [(0,)])})
                client.start_query("clock", [(0,)], 1)

    with Daemon("--busy-poll", busy_poll) as daemon, Client(daemon) as loader:
        index = loader.load("clock", [(0,)])
        with ThreadPoolExecutor(5) as pool:
            others = [pool.submit(ask, rows) for rows in (1, 1, 100, 5000)] + [pool.submit(vanish)]
            try:
                while acknowledged < versions:
                    loader.load("clock", [(acknowledged + 1,)])
                    acknowledged += 1
            finally:
                acknowledged = versions
            for each in others:
                each.result()
        eventually(lambda: loader.stats()["connections"] == 1)
        idle = {"open_requests": 0, "device_bytes": len(loader.names()) * index.device_bytes}
        eventually(lambda: idle.items() <= loader.stats().items())


def test_other_indexes_answer_during_a_build(faulty, device):
    with Client(faulty) as client:
        device.hold_once = 1
        with device.holding():
            commit = client.send(upload_commit={"upload": client.upload("new", [(0, 0)])})
            eventually(lambda: device.held)
            assert client.query("line", [(7, 1)], 1).row(0) == ([7], [1])
            assert client.names() == ["line"]
        assert client.replies(commit)[0].index.points == 1


def test_a_client_that_never_reads_costs_bounded_work():
    with (
        Daemon("--max-client-queue", "1M") as daemon,
        Client(daemon) as non_reader,
        Client(daemon) as client,
    ):
        client.load("many", np.random.default_rng(4).random((70_000, 2)))
        non_reader.start_query("many", None, 1000, own_rows=70_000)  # 840 MB of answers
        counts = []

        def has_stalled():
            assert client.query("many", [(2, 2)], 1).counts.tolist() == [1]
            counts.append(client.stats()["queries"] - len(counts))
            return len(counts) > 200 and counts[-1] == counts[-200] > 1

        eventually(has_stalled)
        assert counts[-1] < 5000
        while client.stats()["queries"] < len(counts) + 6000:
            assert non_reader.next_reply().more


def test_a_flood_of_small_requests_is_all_answered():
    with Daemon("--max-client-queue", "64K") as daemon, Client(daemon) as client:
        client.load("line", [(i, 0) for i in range(1000)])
        sent = [client.start_query("line", [(i, 1)], 1) for i in range(1000)]
        assert [client.answers(request).ids[0] for request in sent] == list(range(1000))
