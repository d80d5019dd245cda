"""The data folder: what is acknowledged is on the disk, and what fails changes nothing."""

import errno
import os
import random
import resource
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from data_folder import contents, drafts, drop, load, points_of, resources, served, stored, upload
from faults import FILES, HostFaults
from programs import BUILD, Daemon, eventually, run
from wire import Client, RefusedError


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def host(tmp_path):
    return HostFaults.at(tmp_path)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For the tests that need no restart: a daemon, its host and its folder."""
    root = tmp_path_factory.mktemp("storage")
    host = HostFaults.at(root)
    with host.daemon("--data-dir", root / "data") as daemon:
        yield daemon, host, root / "data"


# ---- Acknowledgements ----


def steps(host, folder):
    """What it did since it was last asked. A run of one call counts once."""
    found = []
    for call, path in host.calls():
        what = "folder" if path == folder else "draft" if "draft" in path.name else path.name
        step = f"{call.rstrip('0123456789')} {what}".strip()
        if step.startswith(("pwrite", "fsync", "rename", "sendmsg")) and found[-1:] != [step]:
            found.append(step)
    return found


def test_a_change_is_acknowledged_only_after_its_syncs(shared):
    daemon, host, folder = shared
    with Client(daemon) as client:
        for version in (1, 2):
            begun = client.upload("order", points_of(version, 50_000))
            host.forget_calls()
            client.call(upload_commit={"upload": begun})
            assert steps(host, folder) == [
                "pwrite draft",
                "fsync draft",
                "renameat order.knnd",
                "fsync folder",
                "sendmsg",
            ]
        drop(client, "order")
        assert steps(host, folder) == ["renameat draft", "fsync folder", "sendmsg"]


def test_nobody_sees_a_change_before_it_is_durable(shared):
    daemon, host, _ = shared
    with Client(daemon) as writer, Client(daemon) as reader:
        load(writer, "seen", 1)
        with host.holding("fsync", 2):
            commit = upload(writer, "seen", 2)
            eventually(lambda: host.injected)
            assert served(reader, "seen") == 1
        writer.replies(commit)
        with host.holding("fsync"):
            dropping = writer.send(drop={"name": "seen"})
            eventually(lambda: host.injected)
            assert served(reader, "seen") == 2
        writer.replies(dropping)
        assert served(reader, "seen") is None


def test_a_new_folder_is_private_and_synced_into_its_parents(host, tmp_path):
    folder = tmp_path / "a/b"
    with host.daemon("--data-dir", folder, umask=0) as daemon, Client(daemon) as client:
        synced = [path for call, path in host.calls() if call == "fsync"]
        assert synced == [tmp_path, folder.parent, folder]
        load(client, "x", 1)
    modes = [path.stat().st_mode & 0o777 for path in (folder.parent, folder, folder / "x.knnd")]
    assert modes == [0o700, 0o700, 0o600]


# ---- Replacing ----


def test_running_requests_finish_on_the_generation_that_they_began_with(device, folder):
    queries = points_of(1, 100)
    with (
        Daemon("--data-dir", folder, env=device.env) as daemon,
        Client(daemon) as reader,
        Client(daemon) as writer,
    ):
        old = load(writer, "x", 1)
        alone = resources(writer)
        device.hold_once = 1
        with device.holding():
            running = reader.start_query("x", queries, 1)
            eventually(lambda: device.held)
            new = load(writer, "x", 2)
            assert served(writer, "x") == stored(folder / "x.knnd") == 2
        found = reader.answers(running)
        assert found.generation == old.generation != new.generation
        assert found.ids.tolist() == list(range(100)) and not found.distances.any()
        eventually(lambda: resources(writer) == alone)


def test_a_load_that_fails_or_is_given_up_leaves_the_old_index(host, folder):
    with host.daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        load(client, "x", 1)
        before, files = resources(client), contents(folder)
        with pytest.raises(RefusedError, match="INVALID"):
            client.load("x", [(0, float("nan"), 0)])
        for nth in (1, 2):
            with host.failing(FILES, nth, "fsync"), pytest.raises(RefusedError, match="STORAGE"):
                load(client, "x", 2)
        with host.holding("fsync"):
            commit = upload(client, "x", 3)
            eventually(lambda: host.injected)
            client.call(cancel={"id": commit})
        with pytest.raises(RefusedError, match="CANCELLED"):
            client.replies(commit)
        with host.holding("pwrite64"):
            with Client(daemon) as departing:
                upload(departing, "x", 4)
                eventually(lambda: host.injected)
            eventually(lambda: client.stats()["connections"] == 1)
        eventually(lambda: resources(client) == before and not drafts(folder))
        assert served(client, "x") == 1 and contents(folder) == files
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        assert served(client, "x") == 1


@pytest.mark.parametrize("later", [3, None], ids=["load", "drop"])
def test_a_slow_load_does_not_undo_a_later_change(shared, later):
    daemon, host, folder = shared
    with Client(daemon) as slow, Client(daemon) as quick:
        load(quick, "slow", 1)
        with host.holding("pwrite64"):
            commit = upload(slow, "slow", 2)
            eventually(lambda: host.injected)
            load(quick, "slow", later) if later else drop(quick, "slow")
        slow.replies(commit)
        assert served(slow, "slow") == stored(folder / "slow.knnd") == later
        eventually(lambda: not drafts(folder))


def test_racing_loads_and_drops_leave_memory_and_disk_in_agreement(shared):
    daemon, _, folder = shared

    def change(version):
        rng = random.Random(version)
        with Client(daemon) as client:
            if rng.random() < 0.6:
                load(client, "race", version, rng.choice([100, 3000, 20_000]))
                return
            try:
                drop(client, "race")
            except RefusedError as refusal:
                assert refusal.code == "NOT_FOUND"

    with Client(daemon) as client, ThreadPoolExecutor(6) as pool:
        before = resources(client)
        for first in range(0, 180, 6):
            list(pool.map(change, range(first, first + 6)))
            assert served(client, "race") == stored(folder / "race.knnd")
        with suppress(RefusedError):
            drop(client, "race")
        eventually(lambda: resources(client) == before and not drafts(folder))


# ---- Refused files ----


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "header": (lambda good: flipped(good, 33), "is damaged"),
    "legend": (lambda good: flipped(good, 128), "is damaged"),
    "points": (lambda good: flipped(good, 5000), "is damaged"),
    "checksum": (lambda good: flipped(good, len(good) - 1), "is damaged"),
    "short": (lambda good: good[:-1], "is truncated"),
    "hollow": (lambda good: b"", "is truncated"),
    "long": (lambda good: good + b"\0", "is too long"),
    "newer": (lambda good: good[:8] + struct.pack("<I", 2) + good[12:], "needs a newer knnd"),
    "text": (lambda good: b"x,y\n1,2\n" * 40, "is not a knnd index"),
}


@pytest.fixture(scope="module")
def good(shared):
    """The bytes of a file of version 1."""
    daemon, _, folder = shared
    with Client(daemon) as client:
        load(client, "good", 1)
    return (folder / "good.knnd").read_bytes()


def fill(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return files


def test_a_bad_file_is_refused_by_name_and_kept_while_others_serve(good, folder):
    bad = {f"{name}.knnd": damage(good) for name, (damage, _) in DAMAGE.items()}
    others = {"notes.txt": b"mine", "not a name.knnd": good, ".hidden.knnd": good}
    files = fill(folder, bad | others | {"a.knnd": good, "z.knnd": good})
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        assert client.names() == ["a", "z"] and served(client, "a") == served(client, "z") == 1
        assert client.stats()["refused_files"] == len(DAMAGE) and contents(folder) == files
        assert f"ignored {folder}/not a name.knnd" in daemon.log
        for name, (_, reason) in DAMAGE.items():
            (line,) = (line for line in daemon.log.splitlines() if f"/{name}.knnd" in line)
            assert "refused" in line and reason in line
            with pytest.raises(RefusedError, match=f"STORAGE: .*'{name}'.*{reason}"):
                client.query(name, points_of(1, 1), 1)

        for turn, name in enumerate(DAMAGE):
            version = 2 if turn % 2 else None
            load(client, name, version) if version else drop(client, name)
            assert served(client, name) == stored(folder / f"{name}.knnd") == version
        assert client.stats()["refused_files"] == 0
    assert others.items() <= contents(folder).items()


@pytest.mark.parametrize("limit", ["device-memory", "host-memory", "max-indexes"])
def test_an_index_beyond_a_lowered_limit_is_kept_for_a_later_start(good, folder, limit):
    files = fill(folder, {"a.knnd": good, "b.knnd": good})
    room = {"device-memory": len(good), "host-memory": len(good) * 3 // 2, "max-indexes": 1}[limit]
    with Daemon("--data-dir", folder, f"--{limit}", room) as daemon, Client(daemon) as client:
        assert served(client, "a") == 1
        with pytest.raises(RefusedError, match=f"STORAGE: .*'b'.*--{limit}"):
            served(client, "b")
        with pytest.raises(RefusedError, match=f"--{limit}"):
            load(client, "b", 2)
    assert contents(folder) == files


def test_a_file_that_is_replaced_during_the_start_is_not_mistaken(good, shared, host, folder):
    with Client(shared[0]) as client:
        load(client, "next", 2)
    fill(folder, {"a.knnd": good, "next": (shared[2] / "next.knnd").read_bytes()})
    with host.holding("fgetxattr"), host.daemon("--data-dir", folder, wait=False) as daemon:
        eventually(lambda: host.injected)
        (folder / "next").rename(folder / "a.knnd")
        host.hold = 0
        daemon.await_log("listening on")
        assert "a.knnd, and kept it: it was replaced during the start" in daemon.log


# ---- A full disk ----


@pytest.mark.parametrize("call", ["openat64", "pwrite64", "fsync", "close", "renameat2"])
def test_a_full_disk_fails_the_load_alone(shared, call):
    daemon, host, folder = shared
    with Client(daemon) as client:
        load(client, "full", 1)
        full = host.failing(FILES, only=call, persistent=True, reason=errno.ENOSPC)
        with full, pytest.raises(RefusedError, match=r"STORAGE: .*the disk is full"):
            load(client, "full", 2)
        assert served(client, "full") == stored(folder / "full.knnd") == 1 and not drafts(folder)


def test_a_drop_needs_no_room_on_the_disk(shared):
    """A rename may: the folder can have to grow for the new name."""
    daemon, host, folder = shared
    with Client(daemon) as client:
        load(client, "room", 1)
        with host.failing(FILES, only="renameat", persistent=True, reason=errno.ENOSPC):
            drop(client, "room")
        assert served(client, "room") is stored(folder / "room.knnd") is None


def test_the_limit_on_the_size_of_a_file_is_an_error_and_not_a_signal(folder):
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        load(client, "x", 1)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with pytest.raises(RefusedError, match=r"STORAGE: .*size of a file"):
            load(client, "x", 2, 100_000)
        assert served(client, "x") == 1 and not drafts(folder)


# ---- The folder ----


def test_two_daemons_cannot_share_a_folder(shared, tmp_path):
    daemon, host, folder = shared
    (tmp_path / "alias").symlink_to(folder)
    with Client(daemon) as client:
        with host.holding("fsync"):  # the second must not sweep this draft away
            commit = upload(client, "mine", 1)
            eventually(lambda: host.injected)
            for path in (folder, tmp_path / "alias"):
                second = run(BUILD / "knnd", "--listen=127.0.0.1:0", "--data-dir", path, status=1)
                assert f"{path}: it is in use by another knnd" in second.stderr
        client.replies(commit)
        assert stored(folder / "mine.knnd") == 1


def test_no_name_leads_outside_the_folder(shared):
    daemon, host, folder = shared
    outside = folder.parent / "outside.knnd"
    outside.write_bytes(b"not an index")
    names = ["../outside", str(outside.with_suffix("")), "a/../../outside", "..", ".", ""]
    with Client(daemon) as client:
        host.forget_calls()
        for name in [*names, ".knnd-draft-1", "a\0/../outside", "..\\outside", "a" * 300]:
            for change in (lambda name: load(client, name, 1), lambda name: drop(client, name)):
                with pytest.raises(RefusedError, match="INVALID"):
                    change(name)
    assert steps(host, folder) == ["sendmsg"] and outside.read_bytes() == b"not an index"


def test_links_and_special_files_are_not_followed(good, folder, tmp_path):
    outside = tmp_path / "outside.knnd"
    outside.write_bytes(good)
    (folder / "folder.knnd").mkdir(parents=True)
    os.mkfifo(folder / "pipe.knnd")
    for name in ("loaded.knnd", "dropped.knnd", ".knnd-draft-1"):
        (folder / name).symlink_to(outside)
    with Daemon("--data-dir", folder) as daemon, Client(daemon) as client:
        for name in ("folder", "pipe", "loaded", "dropped"):
            with pytest.raises(RefusedError, match=r"STORAGE: [^/]*not a regular file"):
                served(client, name)
        load(client, "loaded", 2)
        drop(client, "dropped")
        drop(client, "pipe")
        with pytest.raises(RefusedError, match=r"STORAGE: .*it is a folder"):
            drop(client, "folder")
    assert sorted(os.listdir(folder)) == ["folder.knnd", "loaded.knnd"]
    assert outside.read_bytes() == good and stored(folder / "loaded.knnd") == 2


# ---- Stopping ----


@pytest.mark.parametrize("nth", [2, 9], ids=["a head", "a body"])
def test_sigterm_while_restoring_reads_no_more_and_loses_nothing(good, host, folder, nth):
    files = fill(folder, {f"{name}.knnd": good for name in "abc"})
    with host.holding("pread64", nth), host.daemon("--data-dir", folder, wait=False) as daemon:
        eventually(lambda: host.injected)
        daemon.process.send_signal(signal.SIGTERM)
        daemon.await_log("stopping on SIGTERM")
        host.forget_calls()
        host.hold = 0
        eventually(lambda: daemon.process.poll() is not None)
        assert not any(word in daemon.log for word in ("listening", "restored", "error"))
    assert {path.name for call, path in host.calls() if call == "pread64"} == {"a.knnd"}
    assert contents(folder) == files


@pytest.mark.parametrize("nth", [1, 2], ids=["the file", "the folder"])
def test_sigterm_lets_a_commit_finish_its_sync(host, folder, nth):
    with host.daemon("--data-dir", folder) as daemon:
        with Client(daemon) as client:
            with host.holding("fsync", nth):
                commit = upload(client, "x", 1)
                eventually(lambda: host.injected)
                daemon.process.send_signal(signal.SIGTERM)
                daemon.await_log("stopping on SIGTERM")
            client.replies(commit)
        eventually(lambda: daemon.process.poll() is not None)
    assert stored(folder / "x.knnd") == 1 and not drafts(folder)
