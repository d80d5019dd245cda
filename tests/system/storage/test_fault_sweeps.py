"""Fails the Nth allocation or call on a file, for every N, in all that a daemon does.

Each time, the client gets the right answer, a clear error or a closed connection; the daemon gives
back all that it took, and serves on. With -s, each sweep says how far N went.
"""

import itertools
import os
import shutil
import ssl
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pytest

from credentials import Authority
from data_folder import (
    answer_bytes,
    contents,
    drafts,
    drop,
    is_rotated,
    load,
    points_of,
    served,
    stored,
)
from faults import FILES, MEMORY, OPENSSL, HostFaults
from programs import eventually
from wire import Client, RefusedError

pytestmark = pytest.mark.sweep

TOKEN = "a-token-for-the-sweeps"
ROWS = 20_000  # a file of two blocks, and a build that is shared out
EXTRAS = {"labels": np.arange(ROWS), "box": [4, 4, 4]}
CODES = {FILES: "STORAGE", MEMORY: "NO_MEMORY", OPENSSL: "NO_MEMORY"}
COUNTERS = ("indexes", "device_bytes", "host_bytes", "open_uploads", "open_requests", "connections")

each_kind = pytest.mark.parametrize("kind", [FILES, MEMORY], ids=["files", "memory"])
once_or_persistent = pytest.mark.parametrize(
    "persistent", [False, True], ids=["once", "persistent"]
)


class FaultyServer:
    """A daemon with a data folder, tokens and metrics: TLS on its port, and none on its socket."""

    def __init__(self, root):
        self.host, self.folder = HostFaults.at(root), root / "data"
        self.socket = f"unix:{root}/socket"
        authority = Authority(root)
        identity = authority.server()
        self.tls = ssl.create_default_context(cafile=authority.certificate)
        (root / "token").touch(0o600)
        (root / "token").write_text(TOKEN)
        (root / "knnd.conf").write_text(
            f"[knnd]\nlisten = 127.0.0.1:0\nlisten = {self.socket}\nhttp = 127.0.0.1:0\n"
            "loops = 1\ndata-dir = data\nadmin-token-file = token\n"
            f"tls-certificate = {identity.certificate}\ntls-key = {identity.key}\n"
        )
        self.options = "--config", root / "knnd.conf"

    def start(self, **options):
        self.daemon = self.host.daemon(*self.options, bare=True, **options)
        return self.daemon

    def client(self):
        return Client(self.socket, token=TOKEN)

    def secure_client(self):
        return Client(self.daemon, token=TOKEN, tls=self.tls)

    def resources(self, client):
        stats = client.stats()
        return [stats[name] for name in COUNTERS], self.descriptors(), drafts(self.folder)

    def descriptors(self):
        """But for the driver's files, which it opens when it will."""
        found = []
        for link in Path(f"/proc/{self.daemon.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                found.append(os.readlink(link))
        return {each for each in found if each.startswith(("socket:", self.host.root.decode()))}

    def sweep(self, kind, persistent, act, recover=None):
        """`act` gets a client, and checks what it is told. `recover` gets any error too."""
        errors = []
        with self.client() as observer:
            eventually(lambda: observer.stats()["connections"] == 1)
            counters, descriptors, _ = self.resources(observer)

            def is_as_before():
                now = self.resources(observer)
                return now[0] == counters and now[1] <= descriptors and not now[2]

            for nth in itertools.count(1):
                with self.client() as client, self.host.failing(kind, nth, persistent=persistent):
                    error = attempt(act, client, CODES[kind])
                assert self.daemon.process.poll() is None, self.daemon.log
                assert self.host.injected or error is None
                errors.append(error)
                if recover:
                    recover(observer, error)
                eventually(is_as_before)
                if not self.host.injected:
                    break
        report(errors)


def report(errors):
    count = sum(error is not None for error in errors)
    print(f"\n{len(errors) - 1} calls; {count} made it fail", end=" ")
    assert count > 0


def attempt(act, client, code):
    """The text of its error, or None."""
    try:
        return act(client)
    except RefusedError as refusal:
        assert refusal.code == code, refusal
        return refusal.message
    except (ConnectionError, ssl.SSLError, HTTPException) as loss:
        assert code != "STORAGE"
        return repr(loss)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = FaultyServer(tmp_path_factory.mktemp("sweeps"))
    with server.start():
        with server.client() as client:
            load(client, "base", 1, ROWS, **EXTRAS)
        yield server
        with server.secure_client() as client:
            assert served(client, "base") == 1


# ---- Changes ----

CHANGES = {"load": (None, 2), "replace": (1, 2), "drop": (1, None)}


@each_kind
@once_or_persistent
@pytest.mark.parametrize(("old", "new"), CHANGES.values(), ids=CHANGES)
def test_a_change(server, kind, persistent, old, new):
    def change(client, version=new):
        load(client, "x", version, ROWS, **EXTRAS) if version else drop(client, "x")

    def recover(client, error):
        # Memory may run out after the change, and before its reply.
        eventually(lambda: client.stats()["open_uploads"] == 0)
        possible = [new] if error is None else [old] if kind == FILES else [old, new]
        found = served(client, "x")
        assert found in possible
        assert stored(server.folder / "x.knnd") == (new if "not be undone" in str(error) else found)
        if kind == FILES and (persistent or server.host.failed_call == b"unlinkat"):
            for draft in drafts(server.folder):  # as the next start would
                draft.unlink(missing_ok=True)
        reset(client)

    def reset(client):
        change(client, 1)
        if old is None:
            change(client, None)

    with server.client() as client:
        reset(client)
    server.sweep(kind, persistent, change, recover)


@once_or_persistent
def test_a_load_that_is_worth_rotating(server, persistent):
    axes = [(1, 1, 1, 1), (0.3, -0.3, 0.3, -0.3), (0.1, 0.1, -0.1, -0.1)]
    points = (points_of(1, 5000) @ axes).astype("f4")

    def change(client):
        client.load("flat", points)

    def recover(client, error):
        found = client.query("flat", points, 1)
        assert np.array_equal(found.ids, np.arange(len(points))) and not found.distances.any()
        change(client)

    with server.client() as client:
        change(client)
    assert is_rotated(server.folder / "flat.knnd")
    server.sweep(MEMORY, persistent, change, recover)


# ---- Questions ----

FEW, MANY = points_of(9, 20), points_of(9, 30_000)
QUESTIONS = {
    "nearest": (FEW, {"k": 5}),
    "nearest-in-pieces": (MANY, {"k": 40}),
    "converted": (FEW.astype("f8"), {"k": 5, "max_distance": 0.03, "with_keys": True}),
    "kth": (FEW, {"k": 5, "detail": "DETAIL_KTH"}),
    "deep": (FEW, {"k": 3000}),
    "self-join": (None, {"k": 3, "own_rows": 500}),
    "radius": (FEW, {"radius": 0.1}),
    "radii": (FEW, {"radii": np.linspace(0, 0.5, len(FEW))}),
    "counts": (FEW, {"radius": 0.1, "detail": "DETAIL_COUNTS"}),
    "pairs": (FEW, {"edges": [0, 0.1, 0.2]}),
}


@once_or_persistent
@pytest.mark.parametrize(("points", "options"), QUESTIONS.values(), ids=QUESTIONS)
def test_a_question(server, persistent, points, options):
    """The index is new, so that its kernels for the question are not yet ready."""
    answers = set()

    def ask(client):
        answers.add(answer_bytes(client.ask("base", points, **options)))

    def renew(client, error=None):
        load(client, "base", 1, ROWS, **EXTRAS)

    with server.client() as client:
        renew(client)
    server.sweep(MEMORY, persistent, ask, renew)
    assert len(answers) == 1  # and the last had no fault


# ---- The rest ----


@once_or_persistent
def test_connecting_and_looking_around(server, persistent):
    with server.client() as client:
        names, index = client.names(), client.call(info={"name": "base"}).index

    def look_around(_):
        with server.secure_client() as client:
            assert client.welcome.admin and client.names() == names
            assert client.call(info={"name": "base"}).index == index
            assert client.stats()["indexes"] == len(names)

    server.sweep(MEMORY, persistent, look_around)


def test_a_tls_greeting_within_openssl(server):
    def greet(_):
        with server.secure_client() as client:
            assert "base" in client.names()

    greet(None)  # what OpenSSL sets up only once, it does not try again
    server.sweep(OPENSSL, False, greet)


@once_or_persistent
def test_a_wrong_token_within_openssl(server, persistent):
    def show_wrong_token(_):
        with pytest.raises(RefusedError) as refusal:
            Client(server.socket, token="wrong")
        if refusal.value.code != "DENIED":
            raise refusal.value

    server.sweep(OPENSSL, persistent, show_wrong_token)


@once_or_persistent
def test_scraping(server, persistent):
    samples = server.daemon.metrics().keys()

    def scrape(_):
        assert server.daemon.metrics().keys() >= samples
        assert server.daemon.get("/readyz") == (200, "ok\n")

    server.sweep(MEMORY, persistent, scrape)


@each_kind
@once_or_persistent
def test_reloading(server, kind, persistent):
    def reload(_):
        said = server.daemon.reload()
        return None if "reloaded" in said else said

    def recover(client, error):
        assert error is None or "kept the old settings" in error
        server.secure_client().close()
        with pytest.raises(RefusedError, match="DENIED"):
            Client(server.socket)

    server.sweep(kind, persistent, reload, recover)


# ---- Starting ----


def start_once(server, kind, nth):
    """The text of its error, or None."""
    with server.host.failing(kind, nth), server.start(wait=False) as daemon:
        eventually(lambda: "listening on unix" in daemon.log or daemon.process.poll() is not None)
        server.host.kind = 0
        if daemon.process.poll() is not None:
            daemon.status, last = daemon.process.returncode, daemon.log.splitlines()[-1]
            assert daemon.status in (1, 2) and last.startswith("error: "), daemon.log
            return last
        with server.client() as client:
            error = attempt(lambda _: served(client, "base") != 1 or None, client, "STORAGE")
            stats = client.stats()
            assert stats["refused_files"] == 1 + (error is not None)
            assert (stats["host_bytes"] == 0) == (stats["device_bytes"] == 0) == (error is not None)
            assert not [each for each in server.descriptors() if each.endswith(".knnd")]
            return error


@each_kind
def test_starting_and_restoring(server, tmp_path, kind):
    fresh = FaultyServer(tmp_path)
    fresh.folder.mkdir()
    shutil.copy(server.folder / "base.knnd", fresh.folder)
    (fresh.folder / "damaged.knnd").write_bytes(b"")
    files, errors = contents(fresh.folder), []
    for nth in itertools.count(1):
        (fresh.folder / ".knnd-draft-7").touch()
        errors.append(start_once(fresh, kind, nth))
        for draft in drafts(fresh.folder) if fresh.host.injected else ():
            draft.unlink()
        assert contents(fresh.folder) == files
        if not fresh.host.injected:
            break
    assert errors[-1] is None
    report(errors)
