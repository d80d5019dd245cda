"""/metrics, the probes, knn stats and the log. test_health.py probes a failing device."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest

from credentials import ADMIN_TOKEN, QUERY_TOKEN, WRONG_TOKEN, Secrets
from programs import BUILD, DEADLINE, SOURCE, Daemon, eventually, run
from wire import Client, dial, refused

HTTP = ["--http", "127.0.0.1:0"]
LINE = [(nth, 0) for nth in range(100)]


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def watched(secrets):
    """It has every series that there is."""
    with Daemon(*HTTP, *secrets.tls) as running:
        with Client(running, tls=secrets.context()) as client:
            client.load("a.b-c_1", LINE)
            client.query("a.b-c_1", LINE, 2)
            running.counters = client.stats().keys()
        yield running


def having(samples, prefix):
    """Those that are not zero, by the values of their labels."""
    found = ((name, value) for name, value in samples.items() if name.startswith(prefix) and value)
    return {" ".join(re.findall('"(.*?)"', name)): value for name, value in found}


# ---- Metrics ----


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_finds_no_fault(watched):
    done = run("promtool", "check", "metrics", stdin=watched.get("/metrics")[1].encode())
    assert done.stdout + done.stderr == ""


def test_the_alerts_and_the_manual_name_what_there_is(watched):
    rules, manual = ((SOURCE / f).read_text() for f in ("deploy/alerts.yml", "docs/monitoring.md"))
    series = {name.split("{")[0] for name in watched.metrics()}
    assert set(re.findall(r"\bknnd_(\w+)", rules)) <= series
    families = re.findall(r"^# TYPE (\w+)", watched.get("/metrics")[1], re.MULTILINE)
    assert set(re.findall(r"`(knnd_\w+)", manual)) == set(families)
    for name in [*watched.counters, *re.findall(r"- alert: (\w+)", rules)]:
        assert f"`{name}`" in manual


def test_each_request_is_counted_once_by_its_outcome(secrets):
    with Daemon(*HTTP, *secrets.tokens) as daemon, Client(daemon, token=ADMIN_TOKEN) as admin:
        admin.load("line", LINE)
        with Client(daemon, token=QUERY_TOKEN) as reader:
            for count in [1, 4, 5]:
                reader.query("line", LINE[:count], 1)
            with refused("NOT_FOUND"):
                reader.query("none", LINE, 1)
            with refused("INVALID"):
                reader.query("line", [(np.nan, 0)], 1)
            with refused("DENIED"):
                reader.call(drop={"name": "line"})
        with refused("DENIED"):
            Client(daemon, token=WRONG_TOKEN)
        admin.call(drop={"name": "line"})
        eventually(lambda: daemon.metrics()["connections"] == 1)
        stats = admin.stats()
        eventually(lambda: "other ok" in having(daemon.metrics(), "requests_total"))
        samples = daemon.metrics()

    assert having(samples, "requests_total") == {
        "hello ok": 2,
        "hello denied": 1,
        "upload ok": 2,
        "commit ok": 1,
        "other ok": 1,
        "query ok": 3,
        "query not_found": 1,
        "query invalid": 1,
        "drop ok": 1,
        "drop denied": 1,
    }
    assert having(samples, "connections_dismissed_total") == {"denied": 1}
    timed = having(samples, "request_duration_seconds_count")
    assert timed == {"query": 3, "commit": 1, "drop": 1}
    sizes = [samples[f'batch_queries_bucket{{le="{most}"}}'] for most in (1, 4, 16, "+Inf")]
    assert sizes == [1, 2, 3, 3]
    assert samples["queries_total"] == samples["batch_queries_sum"] == stats["queries"] == 10
    assert samples["device_duration_seconds_count"] == stats["batches"] == 3
    assert samples["batch_wait_seconds_count"] == stats["batched_requests"] == 3
    assert (stats["requests"], stats["failed_requests"], stats["connections_dismissed"]) == (
        14,
        4,
        1,
    )


def test_a_wait_shows_in_the_gauges_the_times_and_the_log(device):
    wait, query_time = 0.3, 'request_duration_seconds_{}{{kind="query"{}}}'.format
    options = [*HTTP, "--slow-request", wait, "--device-check", 0]
    with Daemon(*options, env=device.env) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        start = time.monotonic()
        with device.occupied(daemon, "line", (0, 0)) as held:
            with Client(daemon) as departing:
                departing.start_query("line", LINE[:1], 1)
                request = client.start_query("line", LINE[:2], 3)
                eventually(lambda: daemon.metrics()["open_requests"] == held + 2)
            eventually(lambda: daemon.metrics()["open_requests"] == held + 1)
            eventually(lambda: daemon.metrics()["queue_bytes"] >= (held + 1) * 16384)
            time.sleep(wait)
        client.answers(request)
        eventually(lambda: daemon.metrics()["queue_bytes"] == 0)
        samples, elapsed = daemon.metrics(), time.monotonic() - start
        port = client.socket.getsockname()[1]
        slow = re.search(rf"slow query of line: (\S+) s for 6 queries x k, .*:{port}\n", daemon.log)

    assert wait <= float(slow[1]) <= elapsed + 0.001
    assert having(samples, 'requests_total{kind="query"') == {
        "query ok": held + 1,
        "query abandoned": 1,
    }
    assert (held + 1) * wait <= samples[query_time("sum", "")] <= (held + 2) * elapsed
    assert samples[query_time("bucket", ',le="0.25"')] <= 1 and samples["open_requests"] == 0
    assert held * wait <= samples["device_duration_seconds_sum"] <= (held + 1) * elapsed
    assert wait <= samples["batch_wait_seconds_sum"] <= (held + 1) * elapsed


def test_memory_is_shown_for_each_index_until_it_is_dropped():
    limits = ["--device-memory", "50M", "--host-memory", "1G", "--max-queue", "9M"]
    before = int(time.time()) - 1
    with Daemon(*HTTP, *limits, "--max-connections", 7) as daemon, Client(daemon) as client:
        sizes = {"small": 100, "large": 50_000}
        loaded = {name: client.load(name, np.zeros((size, 2))) for name, size in sizes.items()}
        samples = daemon.metrics()
        assert having(samples, "index_points") == sizes and samples["indexes"] == 2
        on_device = {name: index.device_bytes for name, index in loaded.items()}
        assert having(samples, "index_device_bytes") == on_device
        assert samples["device_bytes"] == sum(on_device.values())
        on_host = having(samples, "index_host_bytes")
        assert samples["host_bytes"] == sum(on_host.values())
        assert 16 * 50_000 < on_host["large"] < 32 * 50_000

        names = ["device_limit_bytes", "host_limit_bytes", "queue_limit_bytes"]
        assert [samples[name] for name in names] == [50 << 20, 1 << 30, 9 << 20]
        assert (samples["connections"], samples["connections_limit"]) == (1, 7)
        assert before <= samples["start_time_seconds"] <= time.time()
        version = client.welcome.version
        assert having(samples, "build_info") == {f"{version} {client.welcome.device}": 1}

        client.call(drop={"name": "large"})
        assert "large" not in daemon.get("/metrics")[1]
        eventually(lambda: daemon.metrics()["device_bytes"] == on_device["small"])


# ---- HTTP ----


def test_only_three_pages_are_served(watched):
    assert watched.get("/livez") == watched.get("/readyz?verbose") == (200, "ok\n")
    assert watched.get("/metrics", "HEAD") == (200, "")
    assert watched.get("/metrics", "POST")[0] == 405
    for path in ["/", "/metrics/", "/../etc/passwd", "/%3Cscript%3E"]:
        assert watched.get(path) == (404, "try /metrics, /livez or /readyz\n")


def test_bad_and_silent_peers_do_not_delay_a_probe(watched):
    address = re.search("http://(.*)/", watched.log)[1]
    with ExitStack() as stack:
        for data in [b"", b"GET /met", b"\x16\x03\x01\0\r\n\r\n", b"GET /" + b"a" * 20_000] * 10:
            stack.enter_context(dial(address)).sendall(data)
        assert watched.get("/readyz")[0] == 200


def test_a_daemon_that_is_stopping_is_alive_but_not_ready(device):
    with Daemon(*HTTP, env=device.env) as daemon, Client(daemon) as client:
        client.load("line", LINE)
        with device.occupied(daemon, "line", (0, 0)):
            daemon.process.terminate()
            daemon.await_log("stopping on SIGTERM")
            assert (daemon.get("/readyz")[0], daemon.get("/livez")[0]) == (503, 200)


# ---- The log ----


def test_the_log_says_who_changed_what_and_is_silent_on_queries(here):
    with Daemon("--listen", "unix:socket", "--slow-request", 0) as daemon:
        with Client(daemon) as remote, Client("unix:socket") as local:
            index = remote.load("line", LINE)
            before, port = daemon.log, remote.socket.getsockname()[1]
            remote.query("line", LINE, 1)
            local.call(drop={"name": "line"})
        loaded = rf"loaded line: 100 x 2 f64, generation {index.generation:016x}, in \S+ s"
        assert re.search(rf"^{loaded}, for 127.0.0.1:{port}$", before, re.MULTILINE)
        dropped = f"dropped line, for process {os.getpid()} of user {os.geteuid()}\n"
        assert daemon.log == before + dropped


def test_a_flood_of_denials_is_counted_and_barely_logged(secrets):
    with Daemon(*HTTP, *secrets.tokens) as daemon:
        start = time.monotonic()
        for _ in range(200):
            with refused("DENIED"):
                Client(daemon, token=WRONG_TOKEN)
        spells = 1 + (time.monotonic() - start) // 10
        assert 10 <= daemon.log.count("warning: denied 127.0.0.1:") <= 10 * spells
        assert having(daemon.metrics(), "connections_dismissed_total") == {"denied": 200}


@pytest.mark.parametrize("is_journal", [True, False], ids=["journal", "redirected"])
def test_only_the_journal_is_told_levels(here, is_journal):
    (here / "tokens").write_text("s3cret\n")
    (here / "tokens").chmod(0o644)
    command = [BUILD / "knnd", "--listen", "unix:no/socket", "--admin-token-file", "tokens"]
    journal, stream = socket.socketpair()
    with journal, stream:
        status = os.fstat((stream if is_journal else journal).fileno())
        env = os.environ | {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        subprocess.run(command, stderr=stream, env=env, timeout=DEADLINE, check=False)
        log = "\n" + journal.recv(1 << 16).decode()
    for level, start in [
        (4, "warning: tokens is a secret"),
        (6, "device 0: "),
        (3, "error: cannot"),
    ]:
        assert (f"\n<{level}>{start}" if is_journal else f"\n{start}") in log
