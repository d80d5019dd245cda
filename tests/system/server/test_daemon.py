"""knnd as an operator meets it."""

import fcntl
import os
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from placement import first_cpu
from programs import BUILD, Daemon, eventually, knn, run
from wire import Client

UNSHARE = ["unshare", "--mount", "--map-root-user"]


def knnd(*arguments, **options):
    return run(BUILD / "knnd", *arguments, **options)


@pytest.mark.long
@pytest.mark.unsanitized
def test_self_test(tmp_path):
    assert "passed" in knnd("--self-test", env={"XDG_STATE_HOME": tmp_path}).stdout
    assert not list(tmp_path.iterdir())


def test_without_opencl_it_says_what_to_install(tmp_path):
    env = {"OCL_ICD_VENDORS": str(tmp_path)}
    for arguments in (["--listen", "127.0.0.1:0"], ["--list-devices"], ["--self-test"]):
        assert "pocl-opencl-icd" in knnd(*arguments, env=env, status=1).stderr


def test_a_cpu_is_used_loudly_and_never_for_a_gpu(daemon, client):
    listed = knnd("--list-devices").stdout
    assert client.welcome.device in listed
    assert client.welcome.gpu == ("  gpu  " in listed)
    assert ("NO GPU FOUND" in daemon.log) != client.welcome.gpu
    if not client.welcome.gpu:
        assert "no GPU found" in knnd("--device", "gpu", "--self-test", status=1).stderr


def test_a_device_by_number():
    with Daemon("--device", 0) as daemon, Client(daemon) as client:
        assert client.welcome.device in knnd("--list-devices").stdout.splitlines()[0]
    assert "there is no device 63" in knnd("--device", 63, "--self-test", status=1).stderr


@pytest.mark.parametrize(
    "line",
    [
        "--nonsense",
        "--max-ind 5",
        "--no-coalesce=yes",
        "--listen",
        "--listen nowhere",
        "--listen 127.0.0.1:65536",
        "--device tpu",
        "--device-memory lots",
        "--device-memory -1",
        "--device-memory 99999999999T",
        "--max-frame 1K",
        "--max-indexes 0",
        "--loops 0",
        "--loops 257",
        "--busy-poll 1.5",
        "--no-coalesce=1",
        "-x",
        "stray",
    ],
)
def test_bad_options(line):
    assert line.split()[0] in knnd("--version", *line.split(), status=2).stderr


def test_a_busy_port_is_refused(daemon):
    assert "already in use" in knnd("--listen", daemon.address, status=1).stderr


def test_a_unix_socket_is_served_beside_tcp_and_then_removed(here):
    with Daemon("--listen", "unix:socket") as daemon:
        daemon.knn("load", "one", "-", stdin=b"1,2\n")
        assert "one" in knn("list", env={"KNND_SERVER": "unix:socket"}).stdout
        assert "already in use" in knnd("--listen", "unix:socket", status=1).stderr
        assert "one" in knn("--server", "unix:socket", "list").stdout
    assert not list(here.iterdir())


def test_only_a_dead_daemons_socket_is_replaced(here):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("socket")
    with Daemon("--listen", "unix:socket"):
        knn("--server", "unix:socket", "stats")
    (here / "notes").write_text("keep me")
    knnd("--listen", "unix:notes", status=1)
    assert (here / "notes").read_text() == "keep me"
    assert "no such file" in knnd("--listen", "unix:missing/socket", status=1).stderr


def test_connections_spread_evenly_over_the_loops(here):
    with Daemon("--listen", "unix:socket") as daemon, ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(Client(daemon))
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect("socket")
        eventually(lambda: sum(daemon.sockets_by_loop()) == 2 + 12)
        assert daemon.sockets_by_loop() == [2, 4, 4, 4]  # the first two listen


def threads_under(quota, **env):
    """Of a daemon on the CPU, in a mount namespace whose control groups have that quota."""
    script = f"""
        mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu
        echo {quota} 100000 >cpu.max
        echo {quota} >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us
        exec "$0" "$@"
    """
    with Daemon("--device", "cpu", env=env, under=[*UNSHARE, "sh", "-ec", script]) as daemon:
        # The thread that restores indexes has ended by now.
        return len(daemon.thread_states())


def test_pocl_has_as_many_threads_as_the_cpu_quota_allows():
    if len(os.sched_getaffinity(0)) < 2 or subprocess.call([*UNSHARE, "true"]) != 0:
        pytest.skip("needs two cores, and a mount namespace")
    first_cpu()
    one = threads_under(100_000)
    assert threads_under(150_000) == one + 1
    assert threads_under(100_000, POCL_MAX_PTHREAD_COUNT="4") == one + 3


def test_loops_that_cannot_start_are_an_error():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    failed = knnd("--listen", "127.0.0.1:0", "--loops", 200, status=1, preexec_fn=limit_files)
    assert "(--loops): too many open files" in failed.stderr
    assert "listening" not in failed.stderr


def test_out_of_descriptors_it_turns_new_clients_away_and_recovers():
    def connect(stack):
        with suppress(ConnectionError):
            client = stack.enter_context(Client(daemon, greet=False))
            client.send(hello={"protocol": 1})
            return client.next_reply()

    with Daemon() as daemon, Client(daemon) as client:
        client.load("one", [(0, 0)])
        sockets = daemon.sockets()
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (100, hard))
        with ExitStack() as stack:
            welcomes = [connect(stack) for _ in range(150)]
            assert welcomes[0] and not welcomes[-1]
            assert client.query("one", [(0, 1)], 1).row(0) == ([0], [1])
            eventually(lambda: "too many open files" in daemon.log)
        eventually(lambda: daemon.sockets() == sockets)
        with Client(daemon) as new_client:
            assert new_client.names() == ["one"]


@pytest.mark.parametrize("busy_poll", [0, 20_000])
def test_an_idle_daemon_uses_no_cpu(busy_poll):
    with Daemon("--busy-poll", busy_poll) as daemon, Client(daemon) as client:
        client.load("one", [(0, 0)])
        assert client.query("one", [(0, 1)] * 1000, 1).ids.tolist() == [0] * 1000
        assert client.query("one", [(0, 1)], 1).row(0) == ([0], [1])

        def stays_asleep():
            before = daemon.activity()
            time.sleep(1.2)
            return all(state == "S" for state, *_ in before) and daemon.activity() == before

        assert any(stays_asleep() for _ in range(10))
        assert client.query("one", [(0, 2)], 1).row(0) == ([0], [2])


def test_a_log_that_nobody_reads_blocks_nothing():
    command = [BUILD / "knnd", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith("listening on"))
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            with Client(SimpleNamespace(address=ready.split()[-1])) as client:
                for _ in range(200):
                    assert client.load("n" * 100, [(0, 0)]).points == 1
                assert process.stderr.readline().startswith("loaded")
        finally:
            process.terminate()
        assert process.stderr.read().count("loaded") < 199


@pytest.mark.parametrize("before", ["--loops=1", "--data-dir --odd", "operand"])
def test_an_unknown_letter_is_named(before):
    assert "unknown option -x" in run(BUILD / "knnd", *before.split(), "-xy", status=2).stderr
