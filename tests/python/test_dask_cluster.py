"""knnd.dask on worker processes, and with workers, daemons and loads that fail."""

import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import knnd
import knnd.dask
from credentials import ADMIN_TOKEN, QUERY_TOKEN, WRONG_TOKEN, Secrets
from faults import DeviceFaults
from knnd.dask import OwnRows, _catalogue, _load
from programs import DEADLINE, SOURCE, Daemon, eventually, run
from sharded import assert_same, bytes_of, index_names, running

pytestmark = pytest.mark.long

# Along a line, so that the three shards are its thirds.
POINTS = np.random.default_rng(1).random((3000, 3), "f4") * np.float32([90, 1, 1])
FIRST_THIRD = POINTS[POINTS[:, 0] < 20]


def chunked(points):
    return da.from_array(points, (500, 3))


def connect(daemons, **options):
    return knnd.dask.connect([each.address for each in daemons], timeout=DEADLINE, **options)


def has_request(daemon):
    return knnd.connect(daemon.address).stats()["open_requests"] > 0


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # On a busy host, a killed worker takes longer to come back than a cluster usually waits.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": DEADLINE})
    with (
        patient,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=0,
            local_directory=tmp_path_factory.mktemp("workers"),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # the scheduler has an HTTP port even without one
            scheduler_kwargs={"dashboard": False},
        ) as started,
    ):
        yield started


@pytest.fixture
def workers(cluster):
    """A Dask client, which runs every task while it lasts."""
    with Client(cluster, timeout=DEADLINE) as connected:
        connected.wait_for_workers(2, timeout=DEADLINE)
        yield connected


@pytest.fixture
def shared_device(tmp_path):
    return DeviceFaults.at(tmp_path / "controls")


@pytest.fixture
def daemons(shared_device):
    with running([()] * 3, env=shared_device.env) as started:
        yield started


@pytest.fixture
def unsharded(client):
    """A client of one daemon that has all of POINTS."""
    client.load("line", POINTS)
    return client


def test_every_question_on_workers(workers, daemons, unsharded, monkeypatch):
    monkeypatch.setattr(_load, "SHARD_BYTES", 13_000)
    monkeypatch.setattr(_load, "FAN_OUT", 2)
    sharded, points = connect(daemons), chunked(POINTS).persist()
    assert len(sharded.load("line", points).shards) == 6
    radii = sharded.kth("line", points, 4)
    wanted = unsharded.radius("line", POINTS, unsharded.kth("line", POINTS, 4), keys=True)
    assert_same(sharded.radius("line", points, radii, keys=True), wanted)
    assert_same(
        sharded.pairs("line", points, [0, 1, 2]), unsharded.pairs("line", POINTS, [0, 1, 2])
    )
    graph = sharded.query("line", OwnRows(points), 5).persist()
    wanted = unsharded.query("line", knnd.OwnRows(), 5)
    assert_same(graph, wanted)
    assert_same(graph.ids, wanted.ids)


def test_a_worker_is_killed_during_a_search(workers, daemons, shared_device, unsharded):
    def running_searches(dask_worker):
        keys = [task.key for task in dask_worker.state.executing]
        return os.getpid(), [key for key in keys if "knnd-search" in str(key)]

    sharded = connect(daemons)
    sharded.load("line", chunked(POINTS))
    lazy = sharded.query("line", chunked(POINTS), 5, keys=True)
    assert not any(map(has_request, daemons))
    with shared_device.holding():  # so no search can end
        result = workers.compute(lazy, optimize_graph=False)
        eventually(lambda: any(map(has_request, daemons)))
        busy = [each for each in workers.run(running_searches).values() if each[1]]
        victim, (key,) = busy[0]
        os.kill(victim, signal.SIGKILL)
        eventually(
            lambda: workers.run_on_scheduler(
                lambda dask_scheduler: dask_scheduler.tasks[key].suspicious
            )
        )
    assert bytes_of(result.result()) == bytes_of(unsharded.query("line", POINTS, 5, keys=True))


@pytest.mark.parametrize("moment", ["halfway", "after its commit"])
def test_a_worker_is_killed_during_an_upload(workers, daemons, unsharded, tmp_path, moment):
    sharded, note = connect(daemons), tmp_path / "last words"
    undisturbed = sharded.load("line", chunked(POINTS))

    def kill_the_first_uploader():
        load_parts = knnd.Client.load_parts

        def die(client, name):
            try:
                with open(note, "x") as file:
                    print(client.stats()["open_uploads"], client.info(name).points, file=file)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

        def load_and_die(client, name, parts, **options):
            def feed():
                for nth, part in enumerate(parts):
                    if nth == 3 and moment == "halfway":
                        die(client, name)
                    yield part

            knnd.Client.load_parts = load_parts
            loaded = load_parts(client, name, feed(), **options)
            die(client, name)
            return loaded

        knnd.Client.load_parts = load_and_die

    before = set(workers.run(os.getpid).values())
    workers.run(kill_the_first_uploader)
    assert sharded.load("line", chunked(POINTS)).generation == undisturbed.generation
    assert note.read_text() == ("1 0\n" if moment == "halfway" else "0 1000\n")
    assert len(before - set(workers.run(os.getpid).values())) == 1
    assert_same(sharded.query("line", chunked(POINTS), 5), unsharded.query("line", POINTS, 5))
    assert len(index_names(daemons)) == 6


@pytest.mark.parametrize(
    ("fate", "error"),
    [
        ("killed", knnd.ConnectionFailedError),
        ("dropped", knnd.NotFoundError),
        ("replaced", knnd.StaleError),
    ],
)
def test_a_lost_shard_is_an_error_wherever_it_is_needed(workers, daemons, unsharded, fate, error):
    sharded = connect(daemons, retry_time=0)
    shard = sharded.load("line", chunked(POINTS)).shards[2]
    earlier = sharded.query("line", POINTS, 1)
    if fate == "killed":
        daemons[2].kill()
    elif fate == "dropped":
        knnd.connect(shard.server).drop(shard.name)
    else:
        knnd.connect(shard.server).load(shard.name, POINTS[:9], labels=range(9))

    sharded = connect(daemons[::-1], retry_time=0)
    for lazy in (
        earlier,
        sharded.query("line", FIRST_THIRD[:1], 2001),
        sharded.radius("line", FIRST_THIRD[:1], 70),
        sharded.count("line", POINTS, 0.1),
        sharded.pairs("line", POINTS, [0, 0.1]),
    ):
        with pytest.raises(error, match=f"shard 2 of 'line', on {daemons[2].address}: "):
            lazy.compute()
    assert_same(sharded.query("line", FIRST_THIRD, 5), unsharded.query("line", FIRST_THIRD, 5))
    assert_same(
        sharded.pairs("line", FIRST_THIRD, [0, 1]), unsharded.pairs("line", FIRST_THIRD, [0, 1])
    )


def test_a_daemon_is_killed_during_a_request(workers, daemons, shared_device):
    sharded = connect(daemons, retry_time=0)
    sharded.load("line", POINTS)
    lazy = sharded.query("line", FIRST_THIRD, 5)
    with shared_device.holding():
        result = workers.compute(lazy)
        eventually(lambda: has_request(daemons[0]))
        daemons[0].kill()
    with pytest.raises(knnd.ConnectionFailedError, match=f"shard 0 .* {daemons[0].address}"):
        result.result()
    before = index_names(daemons[1:])
    for refused in (lambda: sharded.load("line", POINTS), lambda: sharded.drop("line")):
        with pytest.raises(knnd.ConnectionFailedError, match=f"server {daemons[0].address}"):
            refused()
    assert index_names(daemons[1:]) == before


def test_a_search_waits_for_a_daemon_that_restarts(unsharded, tmp_path, monkeypatch):
    options = ["--listen", f"unix:{tmp_path}/socket", "--data-dir", tmp_path / "data"]
    with Daemon(*options, bare=True) as first:
        sharded = connect([first], retry_time=DEADLINE)
        sharded.load("line", POINTS)
        lazy = sharded.query("line", POINTS, 5)
    pauses, pause = [], knnd._deadline.Deadline.back_off
    monkeypatch.setattr(
        knnd._deadline.Deadline, "back_off", lambda *given: pauses.append(pause(*given))
    )
    with ThreadPoolExecutor() as threads:
        result = threads.submit(lazy.compute)
        eventually(lambda: pauses or result.done())
        with Daemon(*options, bare=True):
            assert bytes_of(result.result()) == bytes_of(unsharded.query("line", POINTS, 5))


def test_another_process_opens_and_drops_it_after_the_daemons_move(tmp_path):
    folders = [("--data-dir", tmp_path / str(nth)) for nth in range(3)]
    with running(folders) as daemons:
        index = connect(daemons).load("line", POINTS, box=[90, 0, 0], columns=["x", "y", "z"])
        assert connect(daemons).list() == [index]
    moved = [("--listen", f"unix:{each[1]}.socket", *each) for each in folders[::-1]]
    with running(moved, bare=True) as daemons:
        with pytest.raises(knnd.NotFoundError, match=r"shard 0 .* none of the servers given"):
            connect(daemons[:2]).count("line", POINTS, 1).compute()
        script = """if True:
            import sys, knnd.dask
            client = knnd.dask.connect(sys.argv[1:])
            print(client.info("line"), client.count("line", [(0, 0, 0)], 99).compute())
            client.drop("line")
        """
        said = run(sys.executable, "-c", script, *(each.address for each in daemons)).stdout
        assert said == f"{index} [3000]\n"
    assert list(tmp_path.glob("*/*.knnd")) == []


def during_the_last_pass(points, action):
    """An array that does something when a load reads it to send it."""
    readings = [action, lambda: None]

    def read():
        readings.pop()()
        return points

    return da.from_delayed(dask.delayed(read)(), points.shape, points.dtype)


def test_a_failed_load_leaves_the_old_index_and_nothing_else(unsharded):
    with running([(), (), ("--host-memory", "2M")]) as daemons:
        sharded = connect(daemons)
        index = sharded.load("line", POINTS)
        before = index_names(daemons)
        with pytest.raises(knnd.LimitError, match=f"shard 2 of 'line', on {daemons[2].address}"):
            sharded.load("line", np.tile(POINTS, (200, 1)))
        with pytest.raises(ZeroDivisionError):
            sharded.load("line", during_the_last_pass(POINTS, lambda: 1 / 0))
        assert (index_names(daemons), sharded.info("line")) == (before, index)
        assert_same(sharded.query("line", POINTS, 5), unsharded.query("line", POINTS, 5))


def test_a_load_that_loses_a_shard_replaces_nothing(daemons, monkeypatch):
    def upload_and_lose(load, number, blocks):
        shard = upload(load, number, blocks)
        if number == 1:
            knnd.connect(shard.server).drop(shard.name)
        return shard

    sharded, upload = connect(daemons), _load.Load._upload
    index = sharded.load("line", POINTS)
    monkeypatch.setattr(_load.Load, "_upload", upload_and_lose)
    with pytest.raises(knnd.NotFoundError, match=r"shard 1 .* lost during the load"):
        sharded.load("line", FIRST_THIRD)
    assert sharded.info("line") == index


def test_a_load_that_ends_spares_a_later_one(daemons, monkeypatch):
    def upload_and_sweep(load, number, blocks):
        shard = upload(load, number, blocks)
        _catalogue.Catalogue(load.servers).drop_older("line")  # the earlier load's last step
        return shard

    sharded, upload = connect(daemons), _load.Load._upload
    sharded.load("line", FIRST_THIRD)
    monkeypatch.setattr(_load.Load, "_upload", upload_and_sweep)
    sharded.load("line", POINTS)
    assert sharded.count("line", [(0, 0, 0)], 99).compute() == 3000


@pytest.mark.parametrize("maps", [0, 1])
def test_a_killed_load_leaves_one_whole_index(daemons, maps):
    """The load dies with every shard in place, before or after its first map."""
    script = f"""if True:
        import os, sys, numpy, knnd.dask
        load, maps = knnd.Client.load, []
        def load_or_exit(client, name, *points, **options):
            if name.endswith(".map"):
                if len(maps) == {maps}:
                    os._exit(9)
                maps.append(name)
            return load(client, name, *points, **options)
        knnd.Client.load = load_or_exit
        knnd.dask.connect(sys.argv[1:]).load("line", numpy.ones((30, 3), "f4"))
    """
    sharded = connect(daemons)
    sharded.load("line", POINTS)
    run(sys.executable, "-c", script, *sharded.addresses, status=9)
    assert len(index_names(daemons)) == 9 + maps
    for order in (daemons, daemons[::-1]):
        assert connect(order).count("line", [(0, 0, 0)], 99).compute() == (30 if maps else 3000)
    sharded.load("line", FIRST_THIRD)
    assert len(index_names(daemons)) == 6


def test_the_later_of_two_loads_wins_and_ends_earlier_results(daemons):
    sharded = connect(daemons)
    sharded.load("line", POINTS[:10])
    sharded.load("line.2", POINTS[:20])
    earlier = sharded.count("line", [(0, 0, 0)], 99)
    sharded.load("line", during_the_last_pass(POINTS, lambda: sharded.load("line", POINTS[:30])))
    assert [(each.name, each.points) for each in sharded.list()] == [("line", 30), ("line.2", 20)]
    assert sharded.count("line", [(0, 0, 0)], 99).compute() == 30
    assert len(index_names(daemons)) == 12
    with pytest.raises(knnd.NotFoundError, match="shard 0 of 'line'"):
        earlier.compute()


def test_one_valid_map_is_enough_and_none_is_needed_to_drop(daemons):
    sharded = connect(daemons)
    index = sharded.load("line", POINTS)
    for daemon in daemons:
        assert sharded.info("line") == index
        knnd.connect(daemon.address).load(
            index_names(daemons)[-1], np.zeros((1, 1), "f4"), labels=[7]
        )
    with pytest.raises(knnd.UnsupportedError, match="damaged"):
        sharded.info("line")
    sharded.drop("line")
    assert index_names(daemons) == []


def test_tokens_and_tls_reach_the_workers_and_no_log(workers, unsharded, tmp_path):
    secrets = Secrets(tmp_path)
    trust = {"tls_ca": secrets.authority.certificate, "tls_name": "localhost"}
    with running([(*secrets.tokens, *secrets.tls)] * 2) as daemons:
        with pytest.raises(knnd.DeniedError):
            connect(daemons, token=WRONG_TOKEN, **trust)
        reader = connect(daemons, token=QUERY_TOKEN, **trust)
        with pytest.raises(knnd.DeniedError):
            reader.load("line", POINTS)
        connect(daemons, token_file=secrets.admin_file, **trust).load("line", POINTS)
        lazy = reader.query("line", POINTS, 5)
        assert_same(lazy, unsharded.query("line", POINTS, 5))

        # Workers log the arguments of a task that fails.
        admin = connect(daemons, token=ADMIN_TOKEN, **trust)
        admin.drop("line")
        with pytest.raises(knnd.NotFoundError) as caught:
            lazy.compute()
    logs = repr([workers.get_worker_logs(), workers.get_scheduler_logs()])
    assert "Compute Failed" in logs
    assert "s3cret" not in logs + repr([vars(admin), lazy, dict(lazy.ids.dask), caught.value])


def test_the_pages_example_runs(workers, daemons):
    page = (SOURCE / "docs/dask.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    addresses = [workers.scheduler.address, *(each.address for each in daemons)]
    example = re.sub(r'"\w+:\d+"', lambda _: repr(addresses.pop(0)), example)
    assert addresses == []
    said = run(sys.executable, "-c", example).stdout
    assert said.startswith("100000 points in 3 shards\nmean spacing: 0.01")
    assert index_names(daemons) == []
