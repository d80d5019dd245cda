"""When libknnd and knn share memory, and what they make of a server or a neighbour that lies."""

import fcntl
import mmap
import os
import socket

import numpy as np
import pytest

from mock_server import WELCOME, Mock, packed, refusal, reply
from programs import BUILD, Daemon, knn, run
from relay import cutting
from sharing import abstract_name
from wire import Client

MIB = 1 << 20


@pytest.mark.parametrize("limits", ["", "--max-frame 128K --max-client-queue 1M"])
def test_library(limits):
    with Daemon(*limits.split()) as daemon:
        done = run(BUILD / "tests/system/test-library-sharing", env={"KNND_SERVER": daemon.address})
    assert "PASSED" in done.stderr


# ---- knn ----


def shared_bytes(daemon):
    with Client(daemon) as client:
        return client.stats()["shared_bytes"]


def test_a_large_load_shares_memory_wherever_nothing_lies_between(daemon, here, authority):
    def load(address, *options, env=None):
        words = ["--server", address, *options]
        knn("load", "sparse", "points.npy", "--skip-invalid", *words, env=env)
        return knn("info", "sparse", "--json", *words).stdout.split('"generation"')[1][:24]

    points = np.full((33 * MIB // 16, 2), np.nan)
    points[::1000] = np.random.default_rng(1).random(points[::1000].shape)
    np.save("points.npy", points)
    before = shared_bytes(daemon)
    generation = load(daemon.address, env={"KNND_SHARED_MEMORY": "0"})
    with cutting(daemon, [1 << 40] * 2) as (address, _):
        assert load(address) == generation
    assert shared_bytes(daemon) == before
    assert load(daemon.address) == generation
    assert shared_bytes(daemon) - before > 32 * MIB

    identity, local = authority.server(), f"unix:{here}/socket"
    tls = ["--tls-certificate", identity.certificate, "--tls-key", identity.key]
    with Daemon("--listen", local, *tls) as secure:
        assert load(secure.address, "--tls-ca", authority.certificate) == generation
        assert load(local) == generation
        assert shared_bytes(local) > 64 * MIB


def test_a_long_query_goes_on_through_a_region_with_the_same_answers(daemon, client, here):
    def answers(**env):
        words = ["--out-ids", "ids.npy", "--out-distances", "distances.npy"]
        daemon.knn("query", "dense", "--self", "-k", 32, *words, env=env)
        return (here / "ids.npy").read_bytes() + (here / "distances.npy").read_bytes()

    client.load("dense", np.random.default_rng(2).random((260_000, 1)))  # more than is in flight
    before = shared_bytes(daemon)
    expected = answers(KNND_SHARED_MEMORY="off")
    assert shared_bytes(daemon) == before
    assert answers() == expected
    assert shared_bytes(daemon) > before


def test_a_variable_that_is_neither_on_nor_off_is_an_error(daemon):
    said = daemon.knn("list", env={"KNND_SHARED_MEMORY": "perhaps"}, status=1).stderr
    assert "$KNND_SHARED_MEMORY must be" in said


# ---- A scripted server ----

ROWS = 4096
PROOF = bytes(range(16))
SEALED = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW


def welcome(request):
    """The further replies count as traffic, and are otherwise ignored."""
    filler = reply(request, neighbours={"ids": bytes(11 * MIB)})
    return reply(request, welcome=WELCOME | {"max_region": MIB}) + filler * 3


def memfd(size=MIB, start=PROOF, seals=SEALED):
    fd = os.memfd_create("mock", os.MFD_ALLOW_SEALING)
    os.write(fd, start)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


class Sharer(Mock):
    """Sends a datagram for each list of descriptors, of which the last may be the region. Each
    query's neighbour is 1. `spoil` changes the spans of a reply, given them and the room."""

    def __init__(self, *datagrams, spoil=lambda spans, room: spans, share=None, inline=b""):
        self.datagrams, self.spoil, self.inline = datagrams, spoil, inline
        super().__init__({"hello": welcome, "share": share or self.share, "query": self.query})

    def __exit__(self, *failure):
        super().__exit__(*failure)
        for fds in self.datagrams:
            for fd in fds:
                os.close(fd)

    def share(self, request):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(abstract_name(request.share.name))
            for fds in self.datagrams:
                socket.send_fds(sender, [b"x"], fds)
        return reply(request, region={"proof": PROOF})

    def query(self, request):
        query = request.query
        rows = (query.shared_coordinates.size or len(query.coordinates)) // 8
        ones, reals = packed("I", 1) * rows, packed("f", 1) * rows
        fields = {"generation": 5, "dtype": 1, "first_row": query.first_row}
        if not query.HasField("room"):
            fields |= {"counts": ones, "ids": ones, "distances": reals}
            return reply(request, neighbours=fields)
        at, size = query.room.offset, len(ones)
        with mmap.mmap(self.datagrams[-1][0], 0) as region:
            region[at : at + 2 * size] = ones + reals
        spans = self.spoil([at, size, at, size, 0, 0, at + size, size, 0, 0], query.room)
        fields |= {"shared": packed("Q", *spans), "ids": self.inline}
        return reply(request, neighbours=fields)

    def ask(self, status=0):
        np.save("points.npy", np.zeros((ROWS, 1)))
        done = self.knn("query mock points.npy -k 1", status=status)
        assert status != 0 or done.stdout.count(",0,1,1\n") == ROWS
        return done.stderr

    def was_shared(self):
        assert len(self.got("share")) == 1
        return any(query.HasField("room") for query in self.got("query"))


FORGERIES = {
    "none": list,
    "unsealed": lambda: [memfd(seals=fcntl.F_SEAL_GROW)],
    "short": lambda: [memfd(size=MIB // 2)],
    "unproven": lambda: [memfd(start=bytes(16))],
    "pipe": lambda: list(os.pipe()),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_region_leaves_the_client_on_the_socket(here, forgery):
    with Sharer(FORGERIES[forgery]()) as mock:
        mock.ask()
    assert not mock.was_shared()


def test_forgeries_do_not_hide_the_real_region(here):
    with Sharer(*(forge() for forge in FORGERIES.values()), [memfd()]) as mock:
        mock.ask()
    assert mock.was_shared()


@pytest.mark.parametrize("code", ["BUSY", "UNSUPPORTED"])
def test_a_refusal_is_silent_and_final(here, code):
    with Sharer(share=lambda request: refusal(code, "no region", request.id)) as mock:
        assert mock.ask() == ""
    assert not mock.was_shared()


def with_ids_at(place):
    return {"spoil": lambda spans, room: [*spans[:2], place(room), *spans[3:]]}


BAD_REPLIES = {
    "before the room": with_ids_at(lambda room: room.offset - 64),
    "beyond the room": with_ids_at(lambda room: (room.offset + room.size) // 64 * 64),
    "wrapping round": with_ids_at(lambda room: 2**64 - 64),
    "unaligned": with_ids_at(lambda room: room.offset + 4),
    "too few spans": {"spoil": lambda spans, room: spans[:-2]},
    "too few ids": {"spoil": lambda spans, room: [*spans[:3], 4, *spans[4:]]},
    "inline too": {"inline": bytes(4 * ROWS)},
}


@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_spans_are_checked_like_any_reply(here, fault):
    with Sharer([memfd()], **BAD_REPLIES[fault]) as mock:
        assert "does not fit the request" in mock.ask(status=1)


@pytest.mark.parametrize("option", ["", "--shared-memory"])
def test_a_benchmark_keeps_to_the_socket_unless_asked(here, option):
    np.save("points.npy", np.zeros((ROWS, 1)))
    with Sharer([memfd()]) as mock:
        mock.knn(f"bench mock points.npy -k 1 --request-size {ROWS} --seconds 0.1 {option}")
    assert bool(mock.got("share")) == bool(option)
