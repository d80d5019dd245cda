"""What served before a restart serves after it. tests/unit/test_joint_plan.c tries any history."""

import os

import numpy as np
import pytest

from data_folder import contents, drop, load, served
from placement import on_cpu, placement_of
from wire import Client, RefusedError

READY = (200, "ok\n")


def points(rows):
    return np.random.default_rng(rows).random((rows, 3))


def snapshot(client):
    """The placement of each index, and what it finds."""
    return {
        name: (
            placement_of(client.call(info={"name": name}).index),
            client.query(name, points(5), 3).ids.tolist(),
        )
        for name in client.names()
    }


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def with_notes(tmp_path):
    try:
        os.setxattr(tmp_path, "user.test", b"")
    except OSError:
        pytest.skip("needs a file system with extended attributes")


def daemon_on(folder, *options, env=None):
    """On the CPU, where an index has the sizes that these tests count on."""
    return on_cpu("--data-dir", folder, "--http", "127.0.0.1:0", *options, env=env)


def test_a_replaced_index_is_not_crowded_out(folder):
    options = "--device-memory", "12M"
    with daemon_on(folder, *options) as daemon, Client(daemon) as client:
        for name, rows in [("daily", 100_000), ("big", 420_700), ("daily", 100_000)]:
            client.load(name, points(rows))
        before = snapshot(client)
    assert [before[name][0][0] for name in ("daily", "big")] == ["resident", "streamed"]
    for _ in ("as they were written", "as a copy, without extended attributes"):
        with daemon_on(folder, *options) as daemon, Client(daemon) as client:
            assert snapshot(client) == before and daemon.get("/readyz") == READY
        for name in ("big.knnd", "daily.knnd"):
            (folder / "copy").write_bytes((folder / name).read_bytes())
            (folder / "copy").rename(folder / name)


def test_each_index_gets_back_the_memory_that_it_had(folder, with_notes):
    """By its file alone, "large" came first, and would be the resident one."""
    options = "--device-memory", "1200K"
    with daemon_on(folder, *options) as daemon, Client(daemon) as client:
        for name, rows in [("small", 10_000), ("large", 35_000), ("small", 10_000)]:
            client.load(name, points(rows))
        before = snapshot(client)
        held = daemon.by_device("index_device_bytes")
    assert [before[name][0][0] for name in ("small", "large")] == ["resident", "streamed"]
    with daemon_on(folder, *options) as daemon, Client(daemon) as client:
        assert (snapshot(client), daemon.by_device("index_device_bytes")) == (before, held)


def test_under_a_lower_limit_an_index_streams_before_another_is_refused(folder):
    with daemon_on(folder) as daemon, Client(daemon) as client:
        load(client, "a", 1, 50_000)
        tight = client.stats()["device_bytes"] + 1000
        load(client, "b", 2, 50_000)
    with daemon_on(folder, "--device-memory", tight) as daemon, Client(daemon) as client:
        assert (served(client, "a"), served(client, "b")) == (1, 2)


def test_a_refused_index_displaces_none(folder, with_notes):
    with daemon_on(folder) as daemon, Client(daemon) as client:
        load(client, "a", 1)
        load(client, "b", 2)
    with daemon_on(folder, "--max-indexes", 1) as daemon, Client(daemon) as client:
        drop(client, "a")
        load(client, "c", 3)
    with daemon_on(folder, "--max-indexes", 1) as daemon, Client(daemon) as client:
        assert served(client, "c") == 3


def test_a_damaged_index_leaves_its_room_to_another(folder):
    with daemon_on(folder) as daemon, Client(daemon) as client:
        load(client, "a", 1)
        load(client, "b", 2)
    with (folder / "a.knnd").open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    os.utime(folder / "a.knnd", (0, 0))
    with daemon_on(folder, "--max-indexes", 1) as daemon, Client(daemon) as client:
        assert served(client, "b") == 2
        with pytest.raises(RefusedError, match=r"STORAGE: .*'a'.*is damaged"):
            served(client, "a")


def test_an_index_that_the_device_cannot_serve_is_refused_alone(folder, device):
    with daemon_on(folder) as daemon, Client(daemon) as client:
        client.load("doubles", points(10))
        load(client, "floats", 1)
    files, device.hide_f64 = contents(folder), 1
    with daemon_on(folder, env=device.env) as daemon, Client(daemon) as client:
        assert served(client, "floats") == 1 and contents(folder) == files
        with pytest.raises(RefusedError, match=r"STORAGE: .*'doubles'.*no float64"):
            served(client, "doubles")
        assert daemon.get("/readyz") == READY
        assert [daemon.metrics()[name] for name in ("ready", "refused_files")] == [1, 1]
