import os

import pytest

from device import Device
from programs import Daemon
from wire import Client

os.environ.pop("KNND_SERVER", None)


@pytest.fixture(scope="session")
def daemon():
    """One daemon for the tests that need nothing special of it."""
    with Daemon() as running:
        yield running


@pytest.fixture
def client(daemon):
    with Client(daemon) as connected:
        yield connected


@pytest.fixture
def device(tmp_path):
    return Device.at(tmp_path / "controls")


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
