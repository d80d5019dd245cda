"""An index gets a kind's kernels ready at its first such request. The tests hold it there."""

from contextlib import contextmanager

import numpy as np
import pytest

from programs import DEADLINE, eventually
from wire import Client, RefusedError

pytestmark = pytest.mark.long

# Each has a count of 3.
QUESTIONS = {
    "large k": {"k": 1025, "max_distance": 1},
    "count": {"radius": 1, "detail": "DETAIL_COUNTS"},
    "list": {"radius": 1},
    "pairs": {"edges": [0, 2]},
}
QUERY = [(7, 0)]


@pytest.fixture
def device(device):
    """With no verdicts at hand, so that a first use launches kernels on any driver."""
    device.env["CACHE_DIRECTORY"] = str(device.cache)
    return device


@pytest.fixture
def client(faulty, device):
    with Client(faulty) as connected:
        yield connected
        eventually(lambda: connected.stats()["open_requests"] == 0)


@contextmanager
def first_use(client, device, question, **options):
    """Everything else passes the device meanwhile."""
    device.hold_once = 1
    with device.holding():
        request = client.start("line", QUERY, **question, **options)
        eventually(lambda: device.held)
        yield request


@pytest.mark.parametrize("kind", QUESTIONS)
def test_only_that_kind_waits_and_its_requests_can_end(faulty, device, client, kind):
    question, objects = QUESTIONS[kind], device.objects
    with first_use(client, device, question) as unwanted:
        patient = client.start("line", QUERY, **question)
        assert client.query("line", QUERY, 1).ids.tolist() == [7]
        with pytest.raises(RefusedError, match="DEADLINE"):
            client.ask("line", QUERY, timeout_ms=50, **question)
        client.call(cancel={"id": unwanted})
        with pytest.raises(RefusedError, match="CANCELLED"):
            client.replies(unwanted)
        with Client(faulty) as departing:
            departing.start("line", QUERY, **question)
            eventually(lambda: client.stats()["open_requests"] == 2)
        eventually(lambda: client.stats()["open_requests"] == 1)
    assert list(client.answers(patient).counts) == [3]
    eventually(lambda: device.objects == objects)


@pytest.mark.parametrize("cancel", [False, True])
def test_the_index_may_be_dropped_meanwhile(device, client, cancel):
    with first_use(client, device, QUESTIONS["list"]) as request:
        client.call(drop={"name": "line"})
        if cancel:
            client.call(cancel={"id": request})
    if cancel:
        with pytest.raises(RefusedError, match="CANCELLED"):
            client.replies(request)
    else:
        assert client.answers(request).ids.tolist() == [7, 6, 8]
    eventually(lambda: client.stats()["device_bytes"] == 0)


def test_stopping_meanwhile(faulty, device):
    with Client(faulty) as client, first_use(client, device, QUESTIONS["list"]):
        faulty.process.terminate()
        assert client.next_reply() is None
    assert faulty.process.wait(DEADLINE) == 0
    assert device.objects == 0


@pytest.mark.parametrize("waiting", [1, 8])
def test_another_index_does_not_wait(device, client, waiting):
    client.load("other", np.array([(6, 0), (7, 0)], "f4"))  # which has kernels of its own
    with first_use(client, device, QUESTIONS["list"]) as first:
        sent = [client.start("line", QUERY, radius=1) for _ in range(waiting - 1)]
        other = client.ask("other", QUERY, radius=1, timeout_ms=60_000)
        assert other.ids.tolist() == [1, 0]
    for request in (first, *sent):
        assert client.answers(request).ids.tolist() == [7, 6, 8]


@pytest.mark.unsanitized  # sanitizers keep freed memory
def test_requests_that_have_ended_do_not_pile_up_behind_it(faulty, device, client):
    queries = np.ones((500_000, 2))  # 8 MB
    with first_use(client, device, QUESTIONS["list"]) as first:
        before = faulty.resident_bytes()
        for _ in range(40):
            with pytest.raises(RefusedError, match="DEADLINE"):
                client.ask("line", queries, radius=1, timeout_ms=1)
        assert faulty.resident_bytes() < before + (128 << 20)  # twice --max-client-queue
    assert client.answers(first).ids.tolist() == [7, 6, 8]
