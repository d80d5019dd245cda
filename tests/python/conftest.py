import os
import sys
from pathlib import Path

import numpy as np
import pytest

TOP = Path(__file__).resolve().parents[2]
PACKAGE = str(TOP / "client/python/src")
sys.path += [str(TOP / "tests/system/support")]
sys.path.insert(0, PACKAGE)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE, os.getenv("PYTHONPATH")]))
os.environ["OMP_NUM_THREADS"] = "1"  # on a busy machine, TSNE's threads spin for many seconds
for name in [name for name in os.environ if name.startswith(("KNND_TLS", "KNND_TOKEN"))]:
    del os.environ[name]
os.environ.pop("KNND_SHARED_MEMORY", None)

import knnd  # noqa: E402
from faults import DeviceFaults  # noqa: E402
from programs import DEADLINE, Daemon  # noqa: E402


def pytest_itemcollected(item):
    item.add_marker("unsanitized")  # the package has no C of its own


@pytest.fixture(scope="session")
def device(tmp_path_factory):
    return DeviceFaults.at(tmp_path_factory.mktemp("device") / "controls")


@pytest.fixture(scope="session", autouse=True)
def daemon(device):
    """The default server of every test, on a device that a test can hold."""
    with Daemon(env=device.env) as running:
        os.environ["KNND_SERVER"] = running.address
        yield running


@pytest.fixture
def client():
    with knnd.connect(timeout=DEADLINE) as connected:
        yield connected


@pytest.fixture
def line(client):
    """The points (i, 0), i < 100, loaded as "line"."""
    return client.load("line", [(i, 0) for i in range(100)])


@pytest.fixture
def random():
    return np.random.default_rng(6)


@pytest.fixture
def small_requests(monkeypatch):
    """So that a few hundred rows take the paths of millions."""
    for name, limits in list(vars(knnd._question).items()):
        if name.endswith("_LIMITS"):
            monkeypatch.setattr(knnd._question, name, limits._replace(rows=37))
    monkeypatch.setattr(knnd._assembly, "MAX_LONE_BYTES", 99)
    monkeypatch.setattr(knnd._codec, "MIN_BORROWED_BYTES", 100)
    monkeypatch.setattr(knnd._region, "MIN_SHARED_BYTES", 100)
    monkeypatch.setattr(knnd._search, "FEW_COUNTS", 20)
    monkeypatch.setattr(knnd._threads, "COPY_THREADS", 2)
    monkeypatch.setattr(knnd._threads, "MIN_THREADED_BYTES", 100)


@pytest.fixture
def small_regions(small_requests, monkeypatch):
    """So that they also go through a region, and use each of its slots many times."""
    monkeypatch.setattr(knnd._region, "MIN_MOVED_BYTES", 0)
    monkeypatch.setattr(knnd._region, "REGION_BYTES", 1 << 16)
    monkeypatch.setattr(knnd._upload, "MIN_STRIPE_BYTES", 1000)
