"""Shared memory on the wire: its answers, its limits, and clients that misuse it."""

import fcntl
import mmap
import os
import socket
import threading
from contextlib import suppress

import numpy as np
import pytest

import relay
from programs import Daemon, eventually
from sharing import ARRAYS, SharingClient, local_id, mailbox, span
from wire import Client, joined, refused

MIB = 1 << 20
POINTS = np.random.default_rng(1).random((3000, 3), "f4")
QUERIES = np.random.default_rng(2).random((500, 3), "f4")
LABELS = np.arange(len(POINTS)) * -7
ROOM = span(MIB // 4 + 1, MIB // 2)


@pytest.fixture(scope="module", autouse=True)
def loaded(daemon):
    with Client(daemon) as client:
        client.load("regions", POINTS, labels=LABELS)
        yield
        client.call(drop={"name": "regions"})


@pytest.fixture
def sharer(daemon):
    with SharingClient(daemon) as connected:
        yield connected


def arrays_of(answers):
    return [getattr(answers, field).tobytes() for field in ARRAYS]


def pieces_of(client, points, **options):
    request = client.start("regions", points, **options)
    return [reply.neighbours for reply in client.replies(request)]


def share(client, **changes):
    with mailbox() as (name, _):
        client.call(share={"size": MIB, "name": name, "peer": local_id(client)} | changes)


# ---- Answers ----

QUESTIONS = [
    {"k": 5},
    {"k": 5, "row_numbers": True, "with_keys": True},
    {"k": 9, "max_distance": 0.05},
    {"k": 5, "detail": "DETAIL_IDS"},
    {"k": 5, "detail": "DETAIL_KTH"},
    {"radius": 0.1},
    {"radius": 0.1, "detail": "DETAIL_COUNTS"},
    {"radii": np.linspace(0, 0.1, len(QUERIES))},
]


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda each: ",".join(each))
def test_a_region_gives_the_same_bytes_as_the_socket(client, sharer, question):
    own = {"own_rows": len(QUERIES), "first_row": 7}
    for points, inline, shared in (QUERIES, {}, sharer.source(QUERIES, 3)), (None, own, own):
        pieces = pieces_of(sharer, None, **shared, **question, room=ROOM)
        assert all(piece.shared for piece in pieces)
        expected = client.ask("regions", points, **inline, **question)
        assert arrays_of(joined(pieces)) == arrays_of(expected)


def test_pair_counts_take_shared_queries_and_leave_their_room_alone(client, sharer):
    edges = np.linspace(0, 1, 60)
    found = sharer.ask("regions", None, **sharer.source(QUERIES), edges=edges, room=ROOM)
    assert found == client.ask("regions", QUERIES, edges=edges)
    assert not any(sharer.region[QUERIES.nbytes :])


def test_a_room_of_any_size_is_kept_to_and_what_does_not_fit_comes_inline(client, sharer):
    random, was_shared = np.random.default_rng(3), set()
    for _ in range(150):
        queries, offset, size = QUERIES[: random.integers(5)], *random.integers(1, 500, 2).tolist()
        sharer.region[:2000] = b"x" * 2000
        pieces = pieces_of(sharer, queries, k=3, with_keys=True, room=span(offset, size))
        expected = client.query("regions", queries, 3, with_keys=True)
        assert arrays_of(joined(pieces)) == arrays_of(expected)
        assert set(sharer.region[:offset] + sharer.region[offset + size : 2000]) == set(b"x")
        was_shared |= {bool(piece.shared) for piece in pieces}
    assert was_shared == {False, True}


def test_pieces_go_on_inline_when_the_room_is_full(daemon, client):
    with SharingClient(daemon, 5 * MIB) as sharer:
        pieces = pieces_of(sharer, None, own_rows=3000, k=256, room=span(0, 5 * MIB))
    assert pieces[0].shared and not all(piece.shared for piece in pieces)
    assert arrays_of(joined(pieces)) == arrays_of(client.query("regions", None, 256, own_rows=3000))


def upload_through(sharer, **piece):
    upload = sharer.upload("shared", POINTS[:0], LABELS[:0])
    sharer.call(upload_piece={"upload": upload} | piece)
    return sharer.call(upload_commit={"upload": upload}).index


def test_an_upload_through_a_region_makes_the_same_index(sharer):
    before = sharer.stats()["shared_bytes"]
    index = upload_through(
        sharer, shared_coordinates=sharer.put(1, POINTS), shared_labels=sharer.put(99_999, LABELS)
    )
    assert index.generation == sharer.call(info={"name": "regions"}).index.generation
    assert sharer.stats()["shared_bytes"] - before == POINTS.nbytes + LABELS.nbytes
    sharer.call(drop={"name": "shared"})


# ---- Who may have one ----


def test_a_unix_socket_shares_with_the_process_that_connected(tmp_path):
    with Daemon("--listen", f"unix:{tmp_path}/socket", bare=True) as daemon:
        with Client(daemon) as client, refused("UNSUPPORTED", "no proxy"):
            share(client, peer=os.getppid())
        with SharingClient(daemon) as sharer:
            assert sharer.region[:16] == sharer.proof


def test_a_client_behind_a_relay_is_refused_and_goes_on(daemon):
    with relay.cutting(daemon, [1 << 40]) as (address, _), Client(address) as client:
        with refused("UNSUPPORTED", "no proxy"):
            share(client)
        assert client.query("regions", POINTS[5:6], 1).labels.tolist() == [LABELS[5]]


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"peer": 0}, "UNSUPPORTED", "no proxy"),
        ({"name": b"short"}, "INVALID", "16 bytes"),
        ({"name": os.urandom(16)}, "UNSUPPORTED", "cannot send"),
        ({"size": 15}, "INVALID", "at least 16"),
        ({"size": 2**64 - 1}, "LIMIT", "max-client-queue"),
    ],
)
def test_a_refused_share_costs_nothing_and_may_be_followed_by_one(client, changes, code, words):
    with refused(code, words):
        share(client, **changes)
    eventually(lambda: client.stats()["region_bytes"] == 0)
    share(client)
    with refused("INVALID", "already"):
        share(client)


def test_a_mailbox_that_is_full_does_not_hold_the_daemon_up(client):
    with mailbox() as (name, bound):
        with suppress(BlockingIOError):
            while True:
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                    sender.sendto(bytes(1000), socket.MSG_DONTWAIT, bound.getsockname())
        with refused("UNSUPPORTED", "cannot send"):
            share(client, name=name)
    assert "regions" in client.names()


def test_there_is_no_region_before_the_greeting(daemon):
    with Client(daemon, greet=False) as stranger, refused("PROTOCOL", "Hello"):
        share(stranger)


def test_regions_have_limits_of_their_own_and_leave_the_queue_alone():
    limits = ["--max-client-queue", "2M", "--max-queue", "4M", "--max-frame", "1M"]
    with Daemon(*limits) as daemon, Client(daemon) as client:
        client.load("regions", POINTS)
        assert client.welcome.max_region == 2 * MIB
        with refused("LIMIT", "max-client-queue"):
            share(client, size=2 * MIB + 1)
        with SharingClient(daemon, 2 * MIB) as first, SharingClient(daemon, 2 * MIB):
            assert client.stats()["region_bytes"] == 4 * MIB
            with refused("BUSY", "max-queue"):
                share(client)
            assert client.query("regions", POINTS[5:6], 1).ids.tolist() == [5]
            with refused("LIMIT", "max-frame"):
                first.query("regions", None, 1, **first.source(np.zeros((MIB // 12 + 1, 3), "f4")))
        eventually(lambda: client.stats()["region_bytes"] == 0)
        share(client)


# ---- Bad spans ----


@pytest.mark.parametrize(
    "bad", [span(MIB - 11, 12), span(MIB + 1, 0), span(2**64 - 12, 24), span(24, 2**64 - 12)]
)
def test_a_span_outside_the_region_is_refused(sharer, bad):
    for field in "shared_coordinates", "room":
        with refused("INVALID", "outside the region"):
            sharer.query("regions", None, 1, **sharer.source(QUERIES) | {field: bad})
    for field in "shared_coordinates", "shared_labels":
        with refused("INVALID", "outside the region"):
            upload_through(sharer, **{field: bad})
    assert sharer.stats()["open_uploads"] == 0
    last = sharer.source(POINTS[5:6], MIB - 12)
    assert sharer.query("regions", None, 1, **last).labels.tolist() == [LABELS[5]]


def test_a_room_may_touch_the_coordinates_but_not_overlap_them(sharer):
    source = sharer.source(POINTS[5:6], 1024)
    for room in span(0, 1024), span(1036, 1024), span(1030, 0):
        assert sharer.query("regions", None, 1, **source, room=room).labels.tolist() == [LABELS[5]]
    for room in span(0, 1025), span(1035, 1024), span(1028, 4), span(0, MIB):
        with refused("INVALID", "overlaps"):
            sharer.query("regions", None, 1, **source, room=room)


def test_a_span_needs_a_region_of_its_own_connection(client, sharer):
    with refused("INVALID", "no region"):
        client.query("regions", None, 1, **sharer.source(QUERIES))
    with refused("INVALID", "no region"):
        client.query("regions", QUERIES, 1, room=ROOM)


def test_a_piece_has_an_array_or_a_span_and_rows_to_match_no_span(sharer):
    with refused("INVALID", "both"):
        upload_through(sharer, coordinates=bytes(12), shared_coordinates=span(0, 12))
    upload = sharer.upload("rows", np.zeros((0, 1)), dtype="DTYPE_I64", metric="METRIC_MATCH")
    with refused("INVALID", "span"):
        sharer.call(upload_piece={"upload": upload, "shared_coordinates": span(0, 8)})


def test_many_large_spans_in_one_read_are_all_served(sharer):
    source = sharer.source(np.full((MIB // 12, 3), np.nan, "f4"))
    requests = [sharer.start_query("regions", None, 1, **source) for _ in range(200)]
    for request in requests:
        with refused("INVALID", "NaN"):
            sharer.replies(request)


# ---- Misuse ----


def test_a_fresh_region_holds_only_its_proof(daemon):
    proofs = set()
    for _ in range(3):
        with SharingClient(daemon) as sharer:
            assert sharer.region[:] == sharer.proof + bytes(MIB - 16)
            proofs.add(sharer.proof)
            sharer.query("regions", None, 20, **sharer.source(QUERIES), room=ROOM)
    assert len(proofs) == 3


def test_a_region_cannot_be_resized_or_sealed_further(sharer):
    for size in 0, MIB - 1, MIB + 1:
        with pytest.raises(PermissionError):
            os.ftruncate(sharer.fd, size)
    with pytest.raises(PermissionError):
        fcntl.fcntl(sharer.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)


def test_scribbling_and_punching_holes_harm_nobody_else(client, sharer):
    def spoil():
        noise = np.random.default_rng(4).bytes(MIB)
        while not done.is_set():
            sharer.region[:] = noise
            sharer.region.madvise(mmap.MADV_REMOVE)

    expected, done = arrays_of(client.query("regions", QUERIES, 5)), threading.Event()
    source = sharer.source(QUERIES) | {"skip_invalid": True}
    questions = [QUESTIONS[n] | {"room": span((n + 1) * MIB // 4, MIB // 4)} for n in range(3)]
    spoiler = threading.Thread(target=spoil)
    spoiler.start()
    try:
        for _ in range(20):
            spoilt = [sharer.start("regions", None, **source, **each) for each in questions]
            assert arrays_of(client.query("regions", QUERIES, 5)) == expected
            for request in spoilt:
                sharer.replies(request)
    finally:
        done.set()
        spoiler.join()
    assert arrays_of(sharer.query("regions", None, 5, **sharer.source(QUERIES), room=ROOM)) == (
        expected
    )


def test_a_request_ends_only_when_nothing_can_write_to_its_room(faulty, device):
    with SharingClient(faulty) as sharer:
        with device.holding():
            request = sharer.start_query("line", [(7, 0)], 1, room=ROOM)
            eventually(lambda: device.held)
            sharer.call(cancel={"id": request})
            assert sharer.stats()["open_requests"] == 1
        with refused("CANCELLED"):
            sharer.replies(request)


def test_a_request_that_still_waits_for_a_batch_ends_at_once(faulty, device):
    with (
        SharingClient(faulty) as sharer,
        device.occupied(faulty, "line", (7, 0)),
        refused("DEADLINE"),
    ):
        sharer.query("line", [(7, 0)], 1, room=ROOM, timeout_ms=1)


def test_a_region_that_is_abandoned_lasts_until_its_batch_ends(faulty, device):
    with Client(faulty) as client:
        with device.holding(), SharingClient(faulty) as sharer:
            sharer.start_query("line", None, 1, **sharer.source([(7, 0)]), room=ROOM)
            eventually(lambda: device.held)
            sharer.close()
            eventually(lambda: client.stats()["connections"] == 1)
            assert client.stats()["region_bytes"] == MIB
        eventually(lambda: client.stats()["region_bytes"] == 0)
        assert client.query("line", [(9, 0)], 1).ids.tolist() == [9]
