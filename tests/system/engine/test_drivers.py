"""Which devices a daemon takes, how many kernels it keeps, and PoCL's cache on a bad disk."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import matching
from host import require_file
from placement import TWO_CPUS, first_cpu, on_cpu, placement_of
from programs import BUILD, Daemon, eventually, run
from wire import Client, RefusedError

pytestmark = [pytest.mark.data_only, pytest.mark.long]

LINE = np.arange(100, dtype="f4").reshape(-1, 1)
POCL = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


def listing(env):
    return run(BUILD / "knnd", "--list-devices", env=env).stdout.splitlines()


def assert_serves(client, name="line", points=LINE):
    assert client.query(name, points[7:8], 1).row(0) == ([7], [0])


def test_the_answers_that_pocl_7_got_wrong():
    """.ci/drivers runs this on each driver."""
    random = np.random.default_rng(7)
    rows, queries = random.integers(0, 12, (40_009, 8)), random.integers(0, 12, (20, 8))
    items = [[(value, value, j, 1) for j, value in enumerate(query)] for query in queries]
    keys = ((queries[:, None] - rows) ** 2).sum(axis=2)
    with Daemon() as daemon, Client(daemon) as client:
        assert os.environ.get("KNND_TEST_DRIVER", "") in daemon.log
        matching.load(client, "rows", rows)
        client.load("points", rows.astype("f4"))
        for k in (10, 2000):
            assert matching.ask(client, "rows", items, k) == matching.scan(rows, items, k)
            found = client.query("points", queries.astype("f4"), k).ids.reshape(-1, k)
            assert np.array_equal(found, np.argsort(keys, kind="stable")[:, :k])


# ---- Choosing ----


@pytest.fixture
def vendors(tmp_path):
    """Gives the environment of a host that has just those libraries as its drivers."""
    require_file(POCL)

    def with_drivers(*libraries):
        for nth, library in enumerate(libraries):
            (tmp_path / f"{nth}.icd").write_text(library)
        return {"OCL_ICD_VENDORS": str(tmp_path)}

    return with_drivers


@pytest.fixture
def gpu_and_cpu(device, vendors):
    device.gpus = 1
    return device.env | vendors(POCL.read_text()) | TWO_CPUS | {"KNND_TEST_PATH": "vector"}


@pytest.mark.parametrize(("env", "count"), [({}, 1), (TWO_CPUS, 2)])
def test_a_library_that_two_files_name_is_used_once(vendors, env, count):
    env = env | vendors(POCL.read_text(), POCL.read_text())
    assert len(listing(env)) == count
    with Daemon("--device", "cpu", env=env) as daemon:
        assert daemon.json("stats")["devices"] == count


def test_a_gpu_that_two_drivers_offer_is_used_once(device, vendors):
    require_file(OCLGRIND)
    device.gpus = 2
    env = device.env | vendors(POCL.read_text(), OCLGRIND)
    assert len(listing(env)) == 2
    with Daemon(env=env) as daemon:
        assert daemon.json("stats")["devices"] == 1


def test_two_gpus_of_one_driver_stay_two(device, gpu_and_cpu):
    device.gpus = 2
    with Daemon(env=gpu_and_cpu) as daemon:
        assert daemon.json("stats")["devices"] == 2


def test_auto_leaves_the_cpu_alone_beside_a_gpu_that_lacks_nothing(gpu_and_cpu):
    with Daemon(env=gpu_and_cpu) as daemon:
        assert daemon.json("stats")["devices"] == 1


def test_auto_serves_float64_from_the_cpu_if_the_gpu_lacks_it(device, gpu_and_cpu):
    device.hide_f64 = 1
    with Daemon("--http", "127.0.0.1:0", env=gpu_and_cpu) as daemon, Client(daemon) as client:
        assert placement_of(client.load("wide", LINE.astype("f8"))) == ("resident", 1)
        assert_serves(client, "wide")
        assert daemon.by_device("device_queries_total") == [0, 1]
        client.load("line", LINE)
        assert_serves(client)
        assert daemon.by_device("device_queries_total") == [1, 1]
    with Daemon("--device", "gpu", env=gpu_and_cpu) as daemon:
        assert daemon.json("stats")["devices"] == 1


def test_auto_passes_over_a_gpu_that_flushes_denormals(device, gpu_and_cpu):
    device.hide_denormals = 1
    with Daemon(env=gpu_and_cpu) as daemon:
        assert "leaving out" in daemon.log and "could find the wrong neighbours" in daemon.log
        assert "NO GPU FOUND" not in daemon.log
        assert daemon.json("stats")["devices"] == 1


# ---- Kernels in memory ----


def test_kernels_do_not_pile_up(device):
    def load_and_drop(dimensions):
        client.load("passing", np.zeros((9, dimensions), "f4"))
        client.call(drop={"name": "passing"})
        # Another thread frees the buffers, then the kernels, and then sleeps.
        eventually(lambda: device.objects == objects and daemon.is_asleep())
        assert client.stats()["device_bytes"] == used
        return device.code_objects

    with on_cpu(env=device.env) as daemon, Client(daemon) as client:
        used, objects = client.load("line", LINE).device_bytes, device.objects
        live = [load_and_drop(dimensions) for dimensions in range(2, 12)]
        assert live[0] < live[-3] == live[-1]
        builds = device.builds
        for dimensions in (11, 10, 11, 1, 10):
            load_and_drop(dimensions)
        assert device.builds == builds
        device.launches = 0
        load_and_drop(2)
        assert device.builds > builds and device.launches > 0  # or a query would have to load them
        assert_serves(client)
    assert device.code_objects == 0


# ---- PoCL's cache ----


class Disk:
    """A small one, with the caches of both knnd and PoCL."""

    def __init__(self, root):
        self.root, self.filler = root, root / "filler"
        self.env = {
            "CACHE_DIRECTORY": str(root / "knnd"),
            "POCL_CACHE_DIR": str(root / "pocl"),
            "TMPDIR": str(root.parent),
        }

    def leave(self, free):
        self.filler.unlink(missing_ok=True)
        self.filler.write_bytes(bytes(shutil.disk_usage(self.root).free - free))


@pytest.fixture
def disk(tmp_path):
    first_cpu()
    root = tmp_path / "disk"
    root.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", root]
    if subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("needs the privilege to mount")
    yield Disk(root)
    run("umount", "--lazy", root)


def within(client, name="line"):
    return client.ask(name, LINE[7:8], radius=1, detail="DETAIL_COUNTS").counts


def test_a_full_disk_under_the_cache(disk, tmp_path):
    options = "--data-dir", tmp_path / "data"
    with on_cpu(*options, env=disk.env) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        client.load("spare", LINE)
        for free in (0, 600 << 10):
            disk.leave(free)
            with pytest.raises(RefusedError, match=rf"STORAGE: .*{disk.root}/pocl.*8 MiB free"):
                within(client)
            with pytest.raises(RefusedError, match=rf"STORAGE: .*{disk.root}/pocl"):
                client.load("plane", np.zeros((9, 2)))
            assert_serves(client)
        client.load("spare", LINE)  # its kernels are at hand
        disk.filler.unlink()
        assert within(client) == [3]

    disk.leave(0)
    with on_cpu(*options, env=disk.env) as daemon, Client(daemon) as client:
        assert f"PoCL will compile in {tmp_path}/knnd-pocl-" in daemon.log
        assert_serves(client)
        assert within(client) == [3]
        client.call(drop={"name": "spare"})
        assert client.names() == ["line"]


def test_with_no_room_anywhere_it_still_starts_and_recovers(disk, tmp_path):
    options = "--data-dir", tmp_path / "data"
    with Daemon(*options) as daemon, Client(daemon) as client:
        client.load("line", LINE)
    disk.leave(0)
    script = 'mount --bind "$TMPDIR" /dev/shm && exec "$@"'
    command = "--mount", "sh", "-c", script, "sh", BUILD / "knnd", "--listen", "127.0.0.1:0"
    env = disk.env | {"TMPDIR": str(disk.root)}
    daemon = Daemon(*command, "--device", "cpu", *options, env=env, bare=True, executable="unshare")
    with daemon, Client(daemon) as client:
        with pytest.raises(RefusedError, match=rf"{disk.root}/pocl"):
            assert_serves(client)
        client.call(drop={"name": "line"})
        assert not (tmp_path / "data/line.knnd").exists()
        disk.filler.unlink()
        client.load("line", LINE)
        assert_serves(client)


def test_an_unwritable_cache_is_passed_over(tmp_path, vendors):
    """With two drivers, the loader itself starts PoCL."""
    require_file(OCLGRIND)
    (tmp_path / "file").touch()  # permissions would not stop root
    env = {"POCL_CACHE_DIR": str(tmp_path / "file/pocl"), "TMPDIR": str(tmp_path)}
    env |= vendors(POCL.read_text(), OCLGRIND)
    with on_cpu(env=env) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        assert_serves(client)
        (folder,) = tmp_path.glob("knnd-pocl-*")
        folder.chmod(0o777)
        with pytest.raises(RefusedError, match=r"STORAGE: .*other users can change it"):
            within(client)


def test_kernels_in_memory_need_no_cache_after_others_have_gone(tmp_path):
    usual = Path.home() / ".cache/pocl/kcache"  # which saves compiling
    usual.mkdir(parents=True, exist_ok=True)
    cache = tmp_path / "pocl"
    cache.symlink_to(usual)
    with on_cpu(env={"POCL_CACHE_DIR": str(cache)}) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        for dimensions in range(2, 12):
            client.load("passing", np.zeros((9, dimensions), "f4"))
        cache.unlink()
        cache.touch()
        with pytest.raises(RefusedError, match="STORAGE"):
            within(client)
        client.load("line", LINE)
        assert_serves(client)


def test_the_cache_may_be_removed_under_a_daemon(tmp_path):
    with on_cpu(env={"POCL_CACHE_DIR": str(tmp_path / "pocl")}) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        shutil.rmtree(tmp_path / "pocl")
        assert_serves(client)
        assert within(client) == [3]


def test_no_query_waits_for_the_compiler_after_the_cache_is_emptied(tmp_path):
    """A device worker could not tell that the disk had filled meanwhile."""
    for _ in range(2):
        shutil.rmtree(tmp_path / "pocl", ignore_errors=True)
        with on_cpu(env={"POCL_CACHE_DIR": str(tmp_path / "pocl")}) as daemon, Client(daemon) as c:
            c.load("line", LINE)
            compiled = set(tmp_path.rglob("*.so"))
            c.query("line", np.resize(LINE, (5000, 1)), 100)
            assert set(tmp_path.rglob("*.so")) == compiled != set()
