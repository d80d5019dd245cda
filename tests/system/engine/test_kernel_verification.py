"""No kernel serves before it has agreed with a plain scan, and only what fails is refused."""

import itertools
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import matching
from faults import ABORT, CRASH, EXIT, FAULT, HANG, MEMORY, WRONG, HostFaults
from placement import TWO_CPUS, first_cpu, lattice, placement_of
from programs import BUILD, DEADLINE, Daemon, eventually
from wire import Client, RefusedError

POINTS = lattice(20_001)
ROWS = np.arange(200).reshape(-1, 2) % 7
ITEMS = [[(3, 4, 0, 1), (4, 4, 1, 1)]]
KEYS = ((POINTS - POINTS[0]) ** 2).sum(axis=1)
RANKED = np.argsort(KEYS, kind="stable")
WITHIN = int((KEYS <= 1).sum())


def nearest(client, k=5):
    assert client.query("points", POINTS[:1], k).ids.tolist() == RANKED[:k].tolist()


def large_k(client):
    nearest(client, 2000)


def counts(client):
    assert client.ask("points", POINTS[:1], radius=1, detail="DETAIL_COUNTS").counts == [WITHIN]


def lists(client):
    assert client.ask("points", POINTS[:1], radius=1).ids.tolist() == RANKED[:WITHIN].tolist()


def pairs(client):
    assert client.ask("points", POINTS[:1], edges=[0, 1]).counts == [(KEYS < 1).sum()]


def histogram(client):
    assert client.histogram("points", {0: [0, 1]})[0].counts == [(POINTS[:, 0] < 1).sum()]


def matches(client):
    matching.load(client, "rows", ROWS)
    assert matching.ask(client, "rows", ITEMS, 5) == matching.scan(ROWS, ITEMS, 5)


def load(client):
    client.load("points", POINTS)


def start(env, *options, **more):
    """On PoCL, which the controls may have pose as a GPU."""
    first_cpu()
    env = {"OCL_ICD_VENDORS": "pocl.icd", "KNND_TEST_PATH": "vector"} | env
    return Daemon(*options, env=env, **more)


@contextmanager
def serving(env, *options):
    with start(env, *options) as daemon, Client(daemon) as client:
        yield daemon, client


@pytest.fixture
def gpu(device):
    """Its trials run in the daemon itself."""
    device.gpus = 1
    return device


def refusal_of(act, client, operation, reason):
    """Returns what it says to do."""
    expected = (
        rf"UNSUPPORTED: the driver Portable Computing Language \S+ failed its trial of {operation}"
        rf".*: {re.escape(reason)}.*\. To try again, (.*)"
    )
    with pytest.raises(RefusedError, match=expected) as refusal:
        act(client)
    assert not refusal.value.retry
    return re.search(expected, str(refusal.value))[1]


# ---- Wrong answers ----


@pytest.mark.data_only
@pytest.mark.parametrize(
    ("kernel", "act", "operation"),
    [
        ("select_histogram", large_k, r"large k and long lists \(f32, 3 dimensions, euclidean\)"),
        ("range_count", counts, "radius counts"),
        ("sort_rows", lists, "radius lists"),
        ("pair_count", pairs, "pair counts"),
        ("column_histogram", histogram, r"histograms \(f32\)"),
        ("sort_rows", matches, "matches"),
    ],
)
def test_a_wrong_kernel_is_refused_by_name_and_all_else_serves(device, kernel, act, operation):
    with serving(device.miscompiling(kernel, WRONG)) as (daemon, client):
        load(client)
        refusal_of(act, client, operation, "it disagreed with a plain scan")
        assert "gave a wrong answer" in daemon.log
        nearest(client)
        (counts if act is pairs else pairs)(client)


@pytest.mark.data_only
@pytest.mark.parametrize(
    ("kernel", "path", "options"),
    [
        ("knn_traverse", "", ()),
        ("knn_refine", "flushed", ()),
        ("gather_queries", "", ("--device-memory", 200_000)),
        ("knn_refine", "flushed", ("--device-memory", 200_000)),
    ],
)
def test_a_load_tries_each_kernel_that_its_index_could_need(device, kernel, path, options):
    env = device.miscompiling(kernel, WRONG) | {"KNND_TEST_PATH": path}
    with serving(env, *options) as (_, client):
        refusal_of(load, client, "nearest neighbours", "it disagreed")
        assert client.names() == []


@pytest.mark.data_only
@pytest.mark.parametrize("kernel", ["rotate_queries", "query_scatter"])
def test_a_load_tries_routing_too(device, kernel):
    """Left out, these would send later kernels astray in memory."""
    env = device.miscompiling(kernel, FAULT) | {"KNND_TEST_PATH": "rotated"}
    with serving(env) as (_, client), pytest.raises(RefusedError, match="DEVICE"):
        load(client)


@pytest.mark.data_only
def test_a_refusal_lasts_until_its_file_is_removed(device):
    env = device.miscompiling("knn_traverse", WRONG)
    with serving(env) as (_, client):
        advice = refusal_of(load, client, "nearest", "it disagreed")
    device.symptom = device.launches = 0
    with serving(env) as (_, client):
        assert refusal_of(load, client, "nearest", "it disagreed") == advice
        assert device.launches == 0
        Path(advice.removeprefix("remove ")).unlink()
        load(client)
        nearest(client)


def test_a_kernel_that_passed_and_goes_wrong_in_its_warm_up_is_refused_too(device):
    env = device.miscompiling("knn_traverse", 0)
    with serving(env) as (_, client):
        load(client)
    for device.symptom in (WRONG, 0):
        with serving(env) as (_, client):
            assert refusal_of(load, client, "nearest", "it disagreed").startswith("remove /")


def test_a_device_that_passed_takes_the_work(gpu):
    both = "--device", "gpu", "--device", "cpu"
    with serving(gpu.miscompiling("pair_count", WRONG) | TWO_CPUS, *both) as (daemon, client):
        assert placement_of(client.load("points", POINTS)) == ("replicated", 2)
        pairs(client)
        daemon.await_log("failed its trial of pair counts")
        pairs(client)
    gpu.cache /= "again"
    with serving(gpu.miscompiling("knn_traverse", WRONG) | TWO_CPUS, *both) as (_, client):
        assert placement_of(client.load("points", POINTS)) == ("resident", 1)
        nearest(client)


# ---- What a trial costs ----


@pytest.mark.data_only
@pytest.mark.parametrize(
    ("options", "programs"), [((), 12), (("--device-memory", 200_000), 12)], ids=["whole", "chunks"]
)
def test_a_trial_is_made_once_and_compiles_only_what_serves(gpu, options, programs):
    def count():
        gpu.builds = gpu.launches = 0
        with serving(gpu.miscompiling("none", 0), *options) as (_, client):
            load(client)
            matching.load(client, "rows", ROWS)
            launches = gpu.launches
            for act in (nearest, large_k, counts, lists, pairs, histogram, matches):
                act(client)
        return gpu.builds, launches

    builds, launches = count()
    builds_again, warm_ups = count()
    assert builds == builds_again == programs and warm_ups < launches / 2


# ---- Crashes and hangs ----


def test_on_a_cpu_the_daemon_outlives_a_crash(device):
    with serving(device.miscompiling("pair_count", CRASH)) as (_, client):
        load(client)
        assert refusal_of(pairs, client, "pair counts", "it crashed").startswith("remove /")
        nearest(client)


@pytest.mark.parametrize("symptom", [ABORT, EXIT])
def test_a_driver_that_gives_up_blocks_no_kernel(device, symptom):
    """As PoCL does when it is short of memory, or its linker is killed."""
    with serving(device.miscompiling("pair_count", symptom)) as (_, client):
        load(client)
        for _ in range(2):
            assert refusal_of(pairs, client, "pair counts", "it aborted").startswith("repeat")
        nearest(client)
        device.symptom = 0
        pairs(client)


@contextmanager
def stuck_in_trial(device, env):
    device.held = 0
    with serving(env) as (daemon, client):
        load(client)
        request = client.start("points", POINTS[:1], edges=[0, 1])
        eventually(lambda: device.held > 0)
        yield daemon, lambda _: client.answers(request)


@pytest.mark.data_only
def test_a_hang_is_refused_by_the_next_start_and_tried_again_with_more_time(gpu):
    env = gpu.miscompiling("pair_count", HANG)
    with stuck_in_trial(gpu, env) as (daemon, _):
        daemon.kill()
    with stuck_in_trial(gpu, env) as (_, answer):
        gpu.fast_sleep = 1
        refusal_of(answer, None, "pair counts", "it hung")
    gpu.symptom = gpu.fast_sleep = 0
    with serving(env) as (_, client):
        load(client)
        refusal_of(pairs, client, "pair counts", "it hung")
    with serving(env, "--device-timeout", 1000) as (_, client):
        load(client)
        pairs(client)


@pytest.fixture
def stored(tmp_path):
    """The options of a daemon that has both indexes to restore."""
    options = "--data-dir", tmp_path / "data"
    with serving({}, *options) as (_, client):
        load(client)
        matches(client)
    return options


def assert_only_points_are_refused(env, options, reason):
    with serving(env, *options) as (daemon, client):
        assert re.search(f"points.*failed its trial of nearest neighbours.*{reason}", daemon.log)
        assert matching.ask(client, "rows", ITEMS, 5) == matching.scan(ROWS, ITEMS, 5)


def assert_start_ends(env, options, status):
    with start(env, *options, wait=False) as daemon:
        daemon.status = status
        daemon.process.wait(DEADLINE)


def test_a_stored_index_whose_kernel_crashes_makes_no_crash_loop(gpu, stored):
    env = gpu.miscompiling("knn_traverse", CRASH)
    assert_start_ends(env, stored, -signal.SIGSEGV)
    for gpu.symptom in (CRASH, 0):  # the second time, only the verdict refuses it
        assert_only_points_are_refused(env, stored, "crashed. To try again, remove /")


@pytest.mark.data_only
@pytest.mark.parametrize(("symptom", "status"), [(CRASH, -signal.SIGSEGV), (FAULT, 1)])
def test_a_gpu_that_takes_one_process_has_no_crash_loop_either(gpu, stored, symptom, status):
    env = gpu.miscompiling("knn_traverse", symptom)
    gpu.parent = os.getpid()
    for _ in range(2):
        assert_start_ends(env, stored, status)
    assert_only_points_are_refused(env, stored, "crashed. To try again, restart knnd")
    gpu.symptom = 0
    with serving(env, *stored) as (_, client):
        nearest(client)


@pytest.mark.data_only
def test_a_warm_up_ends_only_one_start(device, stored):
    """PoCL aborts there if a file in its cache is damaged."""
    env = device.miscompiling("knn_traverse", 0)
    with serving(env, *stored) as (_, client):
        nearest(client)
    device.symptom = ABORT
    assert_start_ends(env, stored, -signal.SIGABRT)
    assert_only_points_are_refused(env, stored, "aborted")
    device.symptom = 0
    with serving(env, *stored) as (_, client):
        nearest(client)


def test_a_failing_device_leaves_passed_kernels_passed(device):
    env = device.miscompiling("none", 0)
    with serving(env) as (_, client):
        load(client)
    for _ in range(3):
        with serving(env) as (_, client):
            device.searches_fail = 1
            with pytest.raises(RefusedError, match=r"DEVICE|NO_MEMORY"):
                load(client)
            device.searches_fail = 0
    with serving(env) as (_, client):
        load(client)
        nearest(client)


def test_a_kill_blocks_no_kernel_on_a_gpu_that_takes_one_process(gpu):
    env = gpu.miscompiling("pair_count", HANG)
    gpu.parent = os.getpid()
    with stuck_in_trial(gpu, env) as (daemon, _):
        daemon.kill()
    gpu.symptom = 0
    with serving(env) as (_, client):
        load(client)
        pairs(client)


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_stop_gives_up_on_a_stored_index_whose_trial_hangs(device, stored, gpus):
    device.gpus = gpus
    env = device.miscompiling("knn_traverse", HANG)
    with start(env, *stored, "--drain-timeout", 0.1, "--device-timeout", 3, wait=False) as daemon:
        eventually(lambda: device.held > 0)
        daemon.process.terminate()
        daemon.status = 1
        daemon.process.wait(DEADLINE)
        assert "gave up waiting" in daemon.log
    device.symptom = 0
    with serving(env, *stored) as (_, client):
        nearest(client)


def test_kills_block_no_kernel(gpu):
    env = gpu.miscompiling("pair_count", HANG)
    for _ in range(2):  # the second takes a subprocess with it
        with stuck_in_trial(gpu, env) as (daemon, _):
            daemon.kill()
    with stuck_in_trial(gpu, env) as (daemon, answer):
        tasks = Path(f"/proc/{daemon.process.pid}/task")
        (child,) = " ".join(each.read_text() for each in tasks.glob("*/children")).split()
        os.kill(int(child), signal.SIGKILL)
        refusal_of(answer, None, "pair counts", "the device failed, or the trial was killed")
    gpu.symptom = 0
    with serving(env) as (_, client):
        load(client)
        pairs(client)


def test_daemons_share_the_folder(gpu):
    env = gpu.miscompiling("pair_count", HANG)
    with stuck_in_trial(gpu, env) as (first, _):
        with serving(env | {"KNND_TEST_BAD_KERNEL": "none"}) as (_, client):
            load(client)
            pairs(client)
        first.kill()


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_device_error_blocks_no_kernel_and_ends_no_second_start(device, gpus):
    device.gpus = gpus
    env = device.miscompiling("pair_count", FAULT)
    with serving(env) as (_, client):
        load(client)
        for _ in range(2):
            with pytest.raises(RefusedError, match="DEVICE"):
                pairs(client)
    with serving(env) as (_, client):
        load(client)
        refusal_of(pairs, client, "pair counts", "the device failed")
        device.symptom = 0
        pairs(client)


@pytest.mark.parametrize("kind", ["device", "memory"])
@pytest.mark.sweep
def test_failing_each_call_of_a_trial_leaks_nothing_and_blocks_no_kernel(gpu, tmp_path, kind):
    host = HostFaults.at(tmp_path)
    env = gpu.miscompiling("none", 0) | host.env
    daemon = start(env, executable=BUILD / "tests/system/faulty-knnd")
    with daemon, Client(daemon) as client:
        load(client)
        objects, verdicts = gpu.objects, set(gpu.cache.iterdir())
        for nth in itertools.count(1, 3):
            gpu.countdown = nth if kind == "device" else 0
            try:
                with (
                    host.failing(MEMORY if kind == "memory" else 0, nth),
                    Client(daemon) as requester,
                ):
                    histogram(requester)
            except RefusedError as refusal:
                assert refusal.code in ("DEVICE", "NO_MEMORY")
            except ConnectionError:
                assert kind == "memory"
            else:
                if gpu.countdown > 0 or (kind == "memory" and not host.injected):
                    break
            gpu.countdown = 0
            eventually(lambda: gpu.objects == objects)
            histogram(client)
            (verdict,) = set(gpu.cache.iterdir()) - verdicts
            verdict.unlink()
            load(client)
            eventually(lambda: gpu.objects == objects)
        assert nth > 40
        gpu.countdown = 0
    assert (gpu.objects, gpu.code_objects) == (0, 0)


def test_without_a_folder_a_crash_is_survived_and_remembered_until_a_restart(gpu):
    gpu.cache.touch()  # permissions would not stop root
    with serving(gpu.miscompiling("pair_count", CRASH)) as (_, client):
        load(client)
        assert refusal_of(pairs, client, "pair counts", "it crashed") == "restart knnd"
        gpu.launches = 0
        refusal_of(pairs, client, "pair counts", "it crashed")
        load(client)
        assert gpu.launches == 0
        nearest(client)


def test_without_a_folder_a_device_error_in_a_trial_ends_no_start(gpu, stored):
    gpu.cache.touch()
    assert_only_points_are_refused(
        gpu.miscompiling("knn_traverse", FAULT), stored, "the device failed"
    )
