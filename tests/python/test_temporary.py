"""Temporary indexes, by themselves and under trees and transformers."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import knnd
from haproxy import Proxy
from mock_server import Mock, refusal
from programs import DEADLINE, Daemon, eventually, run
from sharded import running
from test_waiting import interrupted

LINE = np.array([(i, 0) for i in range(100)], float)
FAR = [(1000, 0)]


@pytest.fixture
def count(client):
    """How many more temporary indexes the server has than at the start."""
    gc.collect()
    before = client.stats()["temporary_indexes"]
    return lambda: client.stats()["temporary_indexes"] - before


def last(client, name):
    return client.query(name, FAR, 1).ids.item()


def test_every_call_reaches_the_clients_own_index(client, line):
    with knnd.connect() as own:
        assert own.load("line", LINE[:3], temporary=True).temporary
        assert own.load_parts("words", [["ada"], ["grace"]], dtype="text", temporary=True).temporary
        assert own.info("line").temporary and not client.info("line").temporary
        assert (last(own, "line"), last(client, "line")) == (2, 99)
        assert own.count("line", knnd.OwnRows(), 9).tolist() == [2, 2, 2]
        assert own.histogram("line", 0).counts.sum() == 3
        assert own.match("words", ["grice"], 1).ids == 1
        assert [each.name for each in own.list() if each.temporary] == ["line", "words"]
        assert "words" not in [each.name for each in client.list()]
        with pytest.raises(knnd.NotFoundError):
            client.drop("words")
        own.drop("line")
        assert last(own, "line") == 99


def test_what_a_load_replaces(client, line, count):
    with knnd.connect() as own:
        with pytest.raises(knnd.InvalidError):
            own.load("line", [(np.nan, 0)], temporary=True)
        assert last(own, "line") == 99
        own.load("line", LINE[:0], temporary=True)
        own.load("line", LINE[:3], temporary=True)
        for temporary in True, False:
            with pytest.raises(knnd.InvalidError, match="drop 'line' first"):
                own.load("line", LINE[:0], temporary=temporary)
        assert (last(own, "line"), last(client, "line")) == (2, 99)
        assert not own.load("line", LINE[:5]).temporary
        assert (last(own, "line"), last(client, "line"), count()) == (4, 4, 0)


def test_it_goes_when_its_client_is_closed_or_collected(count):
    clients = [knnd.connect(), knnd.connect()]
    for each in 0, 1:
        clients[each].load("brief", LINE, temporary=True)
    clients[0].close()
    eventually(lambda: count() == 1)
    clients.clear()
    eventually(lambda: count() == 0)


def test_it_outlasts_time_outs_and_ctrl_c(client, device):
    client.load("kept", LINE, temporary=True)
    with device.holding():
        client.timeout = 0.3
        while device.held == 0:
            with pytest.raises(knnd.DeadlineError):
                last(client, "kept")
        client.timeout, held = DEADLINE, device.held
        with interrupted(lambda: device.held > held):
            last(client, "kept")
    assert last(client, "kept") == 99


def test_it_outlasts_idleness():
    with (
        Daemon("--idle-timeout", 1, "--http", "127.0.0.1:0") as daemon,
        knnd.connect(daemon.address) as client,
    ):
        client.load("kept", LINE, temporary=True)
        eventually(lambda: daemon.metrics()["connections"] == 1)
        assert last(client, "kept") == 99


def test_after_a_restart_its_name_leads_to_no_public_index(tmp_path):
    options = "--listen", f"unix:{tmp_path}/socket", "--data-dir", tmp_path / "data"
    with Daemon(*options, bare=True) as daemon:
        client = knnd.connect(daemon.address)
        client.load("line", LINE)
        client.load("line", LINE[:3], temporary=True)
        tree = knnd.KDTree(LINE, server=client)
    with Daemon(*options, bare=True), client, tree:
        for call in lambda name: last(client, name), client.info, client.drop:
            with pytest.raises(knnd.NotFoundError, match="restarted"):
                call("line")
        assert [(each.name, each.points) for each in client.list()] == [("line", 100)]
        client.load("line", LINE[:5], temporary=True)
        assert last(client, "line") == 4
        assert tree.query(FAR[0]) == (901, 99)


def test_an_older_server_gets_no_upload():
    older = {"keep_alive": lambda request: refusal("UNSUPPORTED", "unknown field", request.id)}
    with (
        Mock(older) as mock,
        knnd.connect(mock.address) as client,
        pytest.raises(knnd.UnsupportedError, match="upgrade the server"),
    ):
        client.load("secret", LINE, temporary=True)
    assert not mock.got("upload_begin")


def test_behind_a_proxy_calls_find_the_replica_that_has_it(tmp_path):
    with (
        running([("--http", "127.0.0.1:0", "--anonymous", "admin")] * 3) as daemons,
        Proxy(tmp_path, daemons) as proxy,
        knnd.connect(proxy.address) as client,
    ):
        client.load("line", LINE, temporary=True)
        streams = [client.radius_pieces("line", [(x, 0)], 0) for x in range(6)]
        assert [next(each).ids.item() for each in streams] == [*range(6)]  # a connection each
        assert sorted(each.metrics()["temporary_indexes"] for each in daemons) == [0, 0, 1]


def test_threads_that_load_at_once_share_one_owner(client):
    names = [f"thread-{i}" for i in range(8)]
    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(lambda name: client.load(name, LINE, temporary=True), names))
    assert [each.name for each in client.list() if each.temporary] == names


# ---- Processes ----


@contextmanager
def script(text):
    """Yields once it has printed a line. It may wait for the end of its input."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", "if True:" + text], **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def test_a_killed_parent_loses_them_although_its_child_lives(count):
    with script("""
        import os, sys, knnd
        client, tree = knnd.connect(), knnd.KDTree([(0, 0), (5, 5)])
        client.load("own", [(0, 0)], temporary=True)
        if os.fork() == 0:
            print("ready", flush=True)
            sys.stdin.readline()
            print(tree.query((5, 4))[1], flush=True)
        else:
            os.wait()
    """) as process:
        assert count() == 2
        process.kill()
        eventually(lambda: count() == 0)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "1\n"
    eventually(lambda: count() == 0)


def test_a_child_uses_its_parents_and_takes_only_its_own_along(count):
    text = """if True:
        import os, sys, knnd
        client, tree = knnd.connect(), knnd.KDTree([(0, 0), (5, 5)])
        client.load("own", [(0, 0)], temporary=True)
        before = client.stats()["temporary_indexes"]
        if os.fork() == 0:
            assert client.info("own").points == 1 and tree.query((5, 4)) == (1, 1)
            assert client.stats()["temporary_indexes"] == before
            client.load("own", [(0, 0), (1, 1)], temporary=True)
            assert client.info("own").points == 2
            tree.close()
            client.close()
            sys.exit()
        assert os.wait()[1] == 0
        assert client.info("own").points == 1 and client.stats()["temporary_indexes"] == before
    """
    assert run(sys.executable, "-c", text).stderr == ""
    eventually(lambda: count() == 0)


def test_a_child_finds_out_about_a_restart_where_few_connections_are_free(tmp_path):
    options = "--in-memory", "--max-connections", 8, "--listen", f"unix:{tmp_path}/socket"
    text = f"""
        import os, sys, knnd
        tree = knnd.KDTree([(0, 0), (5, 5)], server="unix:{tmp_path}/socket")
        print("ready", flush=True)
        sys.stdin.readline()
        if os.fork() == 0:
            print(tree.query((5, 4))[1], flush=True)
        else:
            os.wait()
    """
    with ExitStack() as stack:
        with Daemon(*options, bare=True):
            process = stack.enter_context(script(text))
        with Daemon(*options, bare=True):
            assert process.communicate("\n")[0] == "1\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_trees_go_with_the_workers_of_a_pool(tmp_path, count, method):
    (tmp_path / "main.py").write_text(f"""if True:
        import multiprocessing, knnd
        kept = []
        def work(tree, x):
            kept.extend([tree, knnd.KDTree([(x, 0)])])
            return int(tree.query((x, 0))[1]), kept[-1].query((0, 0))[0]
        if __name__ == "__main__":
            tree = knnd.KDTree([(x, 0) for x in range(6)])
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                found = pool.starmap(work, [(tree, x) for x in range(6)])
            assert found == [(x, x) for x in range(6)] and tree.query((9, 0)) == (4, 5)
    """)
    run(sys.executable, tmp_path / "main.py")
    eventually(lambda: count() == 0)


def test_a_transformer_in_joblibs_workers(count):
    text = """if True:
        import joblib, numpy as np
        from knnd.sklearn import KNeighborsTransformer
        points = np.arange(9.0)[:, None]
        fitted = KNeighborsTransformer(n_neighbors=1, mode="connectivity").fit(points)
        graphs = joblib.Parallel(2)(joblib.delayed(fitted.transform)([x]) for x in points)
        assert [graph.indices[0] for graph in graphs] == [*range(9)]
    """
    run(sys.executable, "-c", text)
    eventually(lambda: count() == 0)


def test_many_trees_share_two_connections():
    with Daemon() as daemon, knnd.connect(daemon.address) as client:
        trees = [knnd.KDTree(LINE[: n + 1], server=daemon.address) for n in range(40)]
        assert [tree.query(FAR[0])[1] for tree in trees] == [*range(40)]
        assert client.stats()["connections"] == 1 + 2 and client.list() == []
        del trees[1:]
        assert client.stats()["indexes"] == 1
        trees[0].close()
        eventually(lambda: client.stats()["connections"] == 1)
