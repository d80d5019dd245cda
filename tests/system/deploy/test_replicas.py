"""Three daemons behind deploy/haproxy.cfg."""

import itertools
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from credentials import Secrets
from faults import DeviceFaults
from haproxy import PROGRAM, SHIPPED, Proxy
from programs import DEADLINE, SOURCE, Daemon, default_of, eventually, knn, run
from wire import Client

sys.path.append(str(SOURCE / "client/python/src"))
import knnd

pytestmark = pytest.mark.long

# The queries are enough for several requests in flight on one connection.
POINTS, QUERIES = np.split(np.random.default_rng(7).random((45_000, 2)), [5000])
WORKERS = 6
# However slowly a test runs, a device that it holds must not count as hung.
NO_TIMEOUTS = ["--device-timeout", 0, "--device-check", 0, "--drain-timeout", 0]
# To a daemon, the proxy is a local user like any other.
OPEN = ["--anonymous", "admin"]


@pytest.fixture(autouse=True)
def files(here):
    np.save("points.npy", POINTS)
    np.save("queries.npy", QUERIES)


@contextmanager
def replicas(folder, *options):
    """Each has a loopback address to itself, so that nothing else takes the port of a dead one."""
    with ExitStack() as stack:
        daemons = []
        for nth in range(3):
            host, device = f"127.0.74.{nth + 1}", DeviceFaults.at(folder / f"device{nth}")
            ports = ["--listen", f"{host}:0", "--http", f"{host}:0", "--data-dir", f"data{nth}"]
            daemon = Daemon(
                *ports, *NO_TIMEOUTS, *(options or OPEN), env=device.env, bare=True, wait=False
            )
            daemon.device = device
            daemons.append(stack.enter_context(daemon))
        for daemon in daemons:
            daemon.await_log("listening on")
        yield daemons


def load(daemons, *options):
    servers = [f"--server={daemon.address}" for daemon in daemons]
    knn(*servers, "load", "scan", "points.npy", *options)


def as_options(access):
    return [f"--{name.replace('_', '-')}={value}" for name, value in access.items()]


# ---- Under load ----


def by_knn(address, access, question):
    line = [
        "query scan queries.npy -k 3",
        "radius scan queries.npy -r 0.01",
        "pairs scan queries.npy --edges 0,0.005,0.01",
    ][question]
    return knn(
        "--server", address, "--retry-time", DEADLINE, *as_options(access), *line.split()
    ).raw


def by_python(address, access, question):
    with knnd.connect(address, timeout=DEADLINE, retry_time=DEADLINE, **access) as client:
        if question == 0:
            found = client.query("scan", QUERIES, 3)
        elif question == 1:
            found = client.radius("scan", QUERIES, 0.01)
        else:
            return client.pairs("scan", QUERIES, [0, 0.005, 0.01]).counts.tobytes()
    return found.counts.tobytes() + found.ids.tobytes() + found.distances.tobytes()


class Traffic:
    """Workers that ask each question in turn. One that fails, or is told wrong, fails the test."""

    def __init__(self, ask, expected):
        self._ask, self._expected = ask, expected
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(WORKERS)
        self.answers = [0] * WORKERS
        self._workers = [self._pool.submit(self._work, nth) for nth in range(WORKERS)]

    def _work(self, nth):
        for turn in itertools.count(nth):
            if self._stop.is_set():
                return
            question = turn % len(self._expected)
            is_right = self._ask(question) == self._expected[question]  # too long to print
            assert is_right, f"a wrong answer to question {question}"
            self.answers[nth] += 1

    def until(self, condition):
        def holds():
            for worker in self._workers:
                if worker.done():
                    worker.result()
            return condition()

        eventually(holds)

    def go_on(self):
        """Until each worker has finished the question that it is at, and a whole further one."""
        goals = [count + 2 for count in self.answers]
        self.until(lambda: all(map(int.__ge__, self.answers, goals)))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._stop.set()
        self._pool.shutdown()
        for worker in self._workers:
            worker.result()


def answered(daemon):
    return daemon.metrics()['requests_total{kind="query",outcome="ok"}']


def is_at_work(daemon):
    """Of one whose device is held, so that it stays true."""
    return daemon.metrics()["open_requests"] > 0 and daemon.device.held > 0


@pytest.mark.parametrize("secured", [False, True], ids=["plain", "TLS and tokens"])
@pytest.mark.parametrize("ask", [by_knn, pytest.param(by_python, marks=pytest.mark.unsanitized)])
def test_a_kill_and_a_drain_lose_no_query_and_change_no_answer(here, ask, secured):
    guards, admin, access = [], {}, {}
    if secured:
        secrets = Secrets(here)  # its certificate names the proxy's address, and no replica's
        guards = [*secrets.tls, *secrets.tokens]
        access = {"tls_ca": secrets.authority.certificate, "token_file": secrets.query_file}
        admin = access | {"tls_name": "localhost", "token_file": secrets.admin_file}

    with replicas(here, *guards) as daemons, Proxy(here, daemons) as proxy:
        survivor, killed, drained = daemons
        load(daemons, *as_options(admin))
        expected = [ask(survivor.address, admin, question) for question in range(3)]

        with Traffic(lambda question: ask(proxy.address, access, question), expected) as traffic:
            traffic.until(lambda: answered(killed) > 0 and answered(drained) > 0)
            with killed.device.holding():
                traffic.until(lambda: is_at_work(killed))
                killed.kill()
            with drained.device.holding():
                traffic.until(lambda: is_at_work(drained))
                drained.process.terminate()
                proxy.await_state(2, "DOWN", "503")
                assert is_at_work(drained)
            assert drained.process.wait(DEADLINE) == 0
            traffic.go_on()
        proxy.await_state(1, "DOWN", "")


# ---- One at a time ----


@pytest.fixture
def cluster(here):
    with replicas(here) as daemons, Proxy(here, daemons) as proxy:
        load(daemons)
        yield daemons, proxy


def connections(daemon):
    return daemon.metrics()["connections"]


@pytest.mark.unsanitized
def test_a_restart_costs_even_a_client_that_never_retries_nothing(cluster):
    """It is answered by the replica that drains. Once that is back, it gets the next clients."""
    daemons, proxy = cluster
    leaving = daemons[0]
    leaving.knn("load", "mark", "points.npy")
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(proxy)) for _ in range(6)]
        eventually(lambda: [connections(each) for each in daemons] == [2, 2, 2])
        its_own = [client for client in clients if client.names() == ["mark", "scan"]]
        with leaving.device.holding():
            asked = [client.start_query("scan", POINTS[7:8], 1) for client in clients]
            eventually(lambda: leaving.metrics()["open_requests"] == 2)
            leaving.process.terminate()
            leaving.await_log("stopping on")
            for _ in range(3):  # before a check has failed, so one is sent to its closed port
                with Client(proxy) as new_client:
                    assert new_client.query("scan", POINTS[8:9], 1).ids.tolist() == [8]
            proxy.await_state(0, "DOWN", "503")
        for client, request in zip(clients, asked, strict=True):
            assert client.answers(request).ids.tolist() == [7]
        for client in its_own:
            client.close()
        assert leaving.process.wait(DEADLINE) == 0

        ports = ["--listen", leaving.address, "--http", leaving.http_address]
        back = stack.enter_context(Daemon(*ports, *OPEN, "--data-dir", "data0", bare=True))
        proxy.await_state(0, "UP", "200")
        eventually(lambda: [row["scur"] for row in proxy.replicas()] == ["0", "2", "2"])
        for _ in range(2):
            client = stack.enter_context(Client(proxy))
            assert client.query("scan", POINTS[9:10], 1).ids.tolist() == [9]
        assert connections(back) == 2


@pytest.mark.unsanitized
def test_a_replica_that_differs_is_an_error_and_never_a_mixture(cluster):
    daemons, proxy = cluster
    pinned = int(daemons[0].json("info", "scan")["generation"], 16)
    daemons[1].knn("load", "scan", "queries.npy")
    daemons[2].knn("drop", "scan")
    outcomes = set()
    with ExitStack() as stack:
        eventually(lambda: [row["scur"] for row in proxy.replicas()] == ["0"] * 3)
        for client in [stack.enter_context(knnd.connect(proxy.address)) for _ in daemons]:
            try:
                outcomes.add(client.query("scan", POINTS[7:8], 1, generation=pinned).ids[0, 0])
            except knnd.Error as error:
                outcomes.add(type(error))
    assert outcomes == {7, knnd.StaleError, knnd.NotFoundError}


@pytest.mark.unsanitized
def test_clients_that_start_while_no_replica_is_up_wait_for_one(cluster):
    daemons, proxy = cluster
    expected = [ask(daemons[0].address, {}, 0) for ask in (by_knn, by_python)]
    for nth, daemon in enumerate(daemons):
        daemon.kill()
        proxy.await_state(nth, "DOWN", "")
    assert "gave up after" in proxy.knn("list", "--retry-time", 0.1, status=1).stderr

    ports = ["--listen", daemons[0].address, "--http", daemons[0].http_address]
    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(ask, proxy.address, {}, 0) for ask in (by_knn, by_python)]
        with Daemon(*ports, *OPEN, "--data-dir", "data0", bare=True):
            are_right = [each.result() for each in asked] == expected
    assert are_right


# ---- The file ----


@pytest.mark.skipif(PROGRAM is None, reason="needs haproxy")
def test_haproxy_has_no_warning_about_the_file():
    run(PROGRAM, "-c", "-dW", "-f", SOURCE / "deploy/haproxy.cfg")


def test_each_server_has_its_own_limit_on_silence():
    """On loopback no host vanishes, and HAProxy accepts tcp-ut in places where it has no effect."""
    assert re.findall(r"^ +(\S+) [^#\n]* tcp-ut 30s$", SHIPPED, re.M) == ["server"] * 3


def test_knnd_times_out_before_haproxy_does():
    def timeout(name):
        number, unit = re.search(rf"timeout {name} (\d+)(\w)", SHIPPED).groups()
        return int(number) * {"s": 1, "h": 3600}[unit]

    assert min(timeout("client"), timeout("server")) > default_of("idle-timeout")
    assert min(timeout("client-fin"), timeout("server-fin")) >= default_of("stall-timeout")
