"""The fixtures that the system tests share."""

import os

import numpy as np
import pytest
from pytest import mark

from credentials import Authority
from faults import DeviceFaults
from programs import SANITIZE, Daemon
from wire import Client, table

os.environ.pop("KNND_SERVER", None)

# The paths differ mostly in their kernels, which no sanitizer sees. So for each backend, only the
# one with the most work on the host runs under those.
PATHS = [
    pytest.param("vector,unrouted,unflushed,unspread", marks=mark.unsanitized),
    pytest.param("vector,routed,flushed,rotated,spread", marks=mark.long),
    pytest.param("portable,routed,unflushed,unspread", marks=mark.portable),
    pytest.param("portable,unrouted,flushed,quantised", marks=mark.portable),
    pytest.param("ptx,routed,unflushed,unspread", marks=mark.unsanitized),
    pytest.param("ptx,unrouted,unflushed,rotated,spread", marks=[mark.long, mark.unsanitized]),
    pytest.param("ptx,unrouted,flushed,unquantised,unspread", marks=mark.unsanitized),
    pytest.param("ptx,routed,flushed,quantised,spread"),
    pytest.param("ptx,routed,flushed,quantised,rotated", marks=[mark.long, mark.unsanitized]),
]


def pytest_runtest_setup(item):
    if SANITIZE != "none" and item.get_closest_marker("unsanitized"):
        pytest.skip("not for sanitizers")


@pytest.fixture(scope="session")
def daemon():
    """One daemon for the tests that need nothing special of it."""
    with Daemon() as running:
        yield running


@pytest.fixture
def client(daemon):
    with Client(daemon) as connected:
        yield connected


@pytest.fixture(scope="module", params=PATHS)
def path(request, daemon):
    """A client of a daemon that is forced onto each search path in turn."""
    if request.param.startswith("ptx") and "ptx walk" not in daemon.log:
        pytest.skip("needs an NVIDIA GPU")
    with Daemon(env={"KNND_TEST_PATH": request.param}) as running, Client(running) as client:
        assert f"{request.param.split(',')[0]} walk" in running.log
        yield client


@pytest.fixture(params=[0, 50_000], ids=["alone", "among distant points"])
def load(request, path):
    """Loads points as "case"; the second time, with enough others to make a deep tree."""

    def load_with_others(points, dtype="f8", **options):
        points = table(points, dtype)
        others = np.random.default_rng(1).uniform(-2e8, -1e8, (request.param, points.shape[1]))
        return path.load("case", np.vstack([points, others.astype(dtype)]), **options)

    return load_with_others


@pytest.fixture(params=["file", "pipe"])
def read(request, daemon, tmp_path):
    """Loads bytes as "read", and returns what knn says. A pipe gets --format for a name."""

    def read_bytes(content, *options, name="points", status=0):
        path = tmp_path / name
        path.write_bytes(content)
        if request.param == "pipe":
            path = "-"
            options += ("--format", name.split(".")[1]) if "." in name else ()
        return daemon.knn("load", "read", path, *options, stdin=content, status=status).stderr

    return read_bytes


@pytest.fixture
def device(tmp_path):
    return DeviceFaults.at(tmp_path / "controls")


@pytest.fixture
def faulty(device):
    """A daemon on that device, with the points (i, 0), i < 100, loaded as "line"."""
    with Daemon(env=device.env) as running:
        with Client(running) as loader:
            loader.load("line", [(i, 0) for i in range(100)])
        yield running


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"), "other")
