"""libknnd, through knn, against a real daemon that is secured, busy or restarting."""

import functools
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from programs import BUILD, DEADLINE, Daemon, eventually, knn
from wire import Client

CLOUD = np.random.default_rng(6).random((400_000, 1), dtype="f4")
# Each prints far more than knn asks ahead, or sockets hold.
# The second has lists of several pieces.
NEAREST, LISTS = "query cloud --self -k 1", "radius cloud few.csv -r 0.2"
TRUSTING = "--tls-ca ca.pem"


@pytest.fixture(autouse=True)
def files(here, authority):
    (here / "ca.pem").symlink_to(authority.certificate)
    (here / "few.csv").write_text("0.3\n0.5\n0.7\n" * 4)
    np.save(here / "cloud.npy", CLOUD)
    for role in ("query", "admin", "other"):
        (here / role).write_text(f"the-{role}-token-of-this-test\n")


@pytest.fixture(scope="module")
def right(daemon):
    """What a line prints when nothing goes wrong."""
    with Client(daemon) as client:
        client.load("cloud", CLOUD)
    return functools.cache(lambda line: ask(daemon, line).raw)


def showing(identity):
    return f"--tls-certificate {identity.certificate} --tls-key {identity.key}"


def serving(line, address="127.0.0.1:0", **options):
    return Daemon("--listen", address, "--http", "127.0.0.1:0", *line.split(), bare=True, **options)


def ask(daemon, line, **options):
    return daemon.knn(*line.split(), **options)


def count(daemon, *words):
    """The sum of the samples whose names and labels hold all the words."""
    return sum(n for name, n in daemon.metrics().items() if all(word in name for word in words))


@contextmanager
def running(daemon, line):
    """A knn that never gives up, and stands still while its output is left unread."""
    command = [BUILD / "knn", "--server", daemon.address, "--retry-time", "1e6", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def first_part(process):
    text = b""
    while text.count(b"\n") < 2:
        text += (more := process.stdout.read(4096))
        assert more, process.stderr.read()
    return text


def the_rest(process, status=0):
    output, error = process.communicate(timeout=DEADLINE)
    assert process.returncode == status and b"Sanitizer" not in error, error
    return output, error.decode()


# ---- Getting in ----


def test_the_name_is_verified_before_anything_is_sent(authority):
    with serving(showing(authority.server("localhost", "*.knnd.test"))) as daemon:
        for options, why in [
            (TRUSTING, "is not for 127.0.0.1"),
            (f"{TRUSTING} --tls-name knnd.test", "is not for knnd.test"),
            (f"{TRUSTING} --tls-name a.gpu.knnd.test", "is not for a.gpu.knnd.test"),
            (f"{TRUSTING} --tls-name server", "is not for server"),  # its common name
            ("--tls --tls-name localhost", "unknown authority"),
            ("", "speaks only TLS"),
        ]:
            assert why in ask(daemon, f"list --token-file query {options}", status=1).stderr
        assert count(daemon, "requests_total") == 0
        ask(daemon, f"list {TRUSTING} --tls-name GPU.knnd.test")
        knn("list", *TRUSTING.split(), "--server", daemon.address.replace("127.0.0.1", "localhost"))
        assert count(daemon, "requests_total") == 4


def test_a_plain_daemon_is_named_as_such(daemon):
    assert "does not speak TLS" in ask(daemon, f"list {TRUSTING}", status=1).stderr


def test_each_refusal_is_explained_and_final(authority, other_authority):
    guards = "--tls-client-ca ca.pem --query-token-file query --admin-token-file admin"
    ours = showing(authority.client())
    with serving(f"{showing(authority.server())} {guards}") as daemon:
        for options, why in [
            ("", "requires a client certificate"),
            (
                showing(other_authority.client()),
                "does not trust the client certificate's authority",
            ),
            (showing(authority.client(expired=True)), "the client certificate has expired"),
            (showing(authority.server()), "refused the client certificate"),
            (ours, "--token-file gives a token"),
            (f"{ours} --token-file other", "--token-file gives a token"),
            (f"{ours} --token-file query", "it takes an admin token"),
        ]:
            line = f"load few few.csv --retry-time 1e6 {TRUSTING} {options}"
            assert why in ask(daemon, line, status=1).stderr
        ask(daemon, f"load few few.csv {TRUSTING} {ours} --token-file admin")
        ask(daemon, f"query few --self -k 1 {TRUSTING} {ours} --token-file query")


# ---- Busy ----


def test_a_full_daemon_is_waited_for(authority):
    settings = f"{showing(authority.server())} --max-connections 1 --hello-timeout 0"
    with serving(settings) as daemon, Client(daemon, greet=False) as occupant:
        eventually(lambda: daemon.metrics()["connections"] == 1)
        error = ask(daemon, f"list {TRUSTING} --retry-time 0", status=1).stderr
        assert "--max-connections" in error
        with running(daemon, f"list {TRUSTING}") as waiter:
            eventually(lambda: count(daemon, "busy") >= 4)
            occupant.close()
            the_rest(waiter)


@pytest.mark.parametrize("limit", ["--max-client-work 1", "--max-queue 64K"])
def test_a_busy_daemon_gives_the_same_answers(right, limit):
    with serving(limit) as daemon:
        ask(daemon, "load cloud cloud.npy --retry-time 1e6")
        for line in (NEAREST, "pairs cloud --self --edges 0,0.00001"):
            assert ask(daemon, f"{line} --retry-time 1e6").raw == right(line)
        assert count(daemon, "requests_total", "busy") > 0


# ---- Restarts ----


@pytest.mark.parametrize(
    ("line", "is_killed", "has_tls"),
    [(NEAREST, True, True), (NEAREST, False, False), (LISTS, True, False), (LISTS, False, True)],
)
def test_a_search_survives_a_restart(authority, right, line, is_killed, has_tls):
    settings = (
        "--data-dir data --max-client-queue 64K --drain-timeout 0.2 --admin-token-file admin "
    )
    settings += showing(authority.server()) * has_tls
    access = f"--token-file admin {TRUSTING * has_tls}"
    with serving(settings) as old:
        ask(old, f"load cloud cloud.npy {access}")
        with running(old, f"{line} {access}") as search:
            begun = first_part(search)
            stop = old.kill if is_killed else old.process.terminate
            stop()
            old.process.wait(DEADLINE)
            with serving(settings, old.address, wait=False) as new:
                assert begun + the_rest(search)[0] == right(line)
                assert count(new, "requests_total", "query") > 0


@pytest.mark.parametrize("line", [NEAREST, LISTS])
def test_a_search_does_not_go_on_with_other_points(right, line):
    with serving("--max-client-queue 64K") as old:
        ask(old, "load cloud cloud.npy")
        with running(old, line) as search:
            begun = first_part(search)
            search.send_signal(signal.SIGSTOP)
            old.kill()
            with serving("", old.address) as new, Client(new) as client:
                client.load("cloud", CLOUD[::-1])
                search.send_signal(signal.SIGCONT)
                output, error = the_rest(search, status=1)
    assert "was replaced" in error and right(line).startswith(begun + output)


def test_a_daemon_that_comes_back_with_an_untrusted_certificate_gets_nothing(
    authority, other_authority
):
    with serving(showing(authority.server())) as old:
        ask(old, f"load cloud cloud.npy {TRUSTING}")
        with running(old, f"{NEAREST} {TRUSTING}") as search:
            first_part(search)
            old.kill()
            with serving(showing(other_authority.server()), old.address) as new:
                assert "unknown authority" in the_rest(search, status=1)[1]
                assert count(new, "requests_total") == 0


def test_a_commit_in_doubt_is_not_sent_to_the_next_daemon(device):
    with (
        serving("", env=device.env) as old,
        device.holding(),
        running(old, "load few few.csv") as load,
    ):
        eventually(lambda: device.held > 0 and old.metrics()["open_requests"] == 1)
        old.kill()
        with serving("", old.address) as new:
            assert "the commit may have taken effect" in the_rest(load, status=1)[1]
            assert count(new, "requests_total") == 0


def test_a_reader_that_was_closed_for_stalling_goes_on(here, right):
    (here / "knnd.ini").write_text("[knnd]\n")
    with serving("--max-client-queue 64K --config knnd.ini") as daemon:
        ask(daemon, "load cloud cloud.npy")
        (here / "knnd.ini").write_text("[knnd]\nstall-timeout = 0.2\n")  # too short for a load
        daemon.reload()
        with running(daemon, LISTS) as search:
            daemon.await_log("no reply was read")
            assert the_rest(search)[0] == right(LISTS)
