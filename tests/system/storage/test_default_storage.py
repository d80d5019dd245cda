"""Where a daemon keeps its indexes when it is not told, and when it keeps none."""

import os
import socket

import pytest

from data_folder import load, served
from programs import BUILD, Daemon, check_config, knn, run
from wire import Client

WAYS_OUT = "give --data-dir DIR, or --in-memory"
# For a daemon with another home, so that it finds the compiled kernels.
CACHE = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def env(state):
    return {"XDG_STATE_HOME": str(state)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def replace(daemon, version):
    """Load that version, stop, and return the one that it had."""
    with daemon, Client(daemon) as client:
        had = served(client, "x")
        load(client, "x", version)
        return had


def listening(address, *options, **more):
    return Daemon("--listen", address, *options, bare=True, **more)


def test_a_bare_daemon_keeps_its_indexes(tmp_path):
    if os.system("unshare --net --map-root-user ip link set lo up 2>/dev/null") != 0:
        pytest.skip("needs ip, and a network namespace")
    script = """
        ip link set lo up
        life() {
            touch log; knnd 2>log &
            until grep -q 'listening on' log; do kill -0 $!; sleep 0.02; done
            knn "$@" || echo failed
            kill $! && wait $! && mv log old-log
        }
        life load x -
        life query x --self -k 1
    """
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": tmp_path, "XDG_STATE_HOME": ""}
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-ec", script]
    found = run(*isolated, stdin=b"0,0\n3,4\n", env=env | CACHE, cwd=tmp_path).stdout
    assert found.endswith("0,0,1,5\n1,0,0,5\n")
    folder = tmp_path / ".local/state/knnd/7411"
    assert os.listdir(folder) == ["x.knnd"] and folder.stat().st_mode & 0o777 == 0o700
    assert f"keeping indexes in {folder}\n" in (tmp_path / "old-log").read_text()


def test_a_port_has_its_folder_by_any_name_and_from_systemd(env, state):
    port = free_port()
    assert replace(listening(f"127.0.0.1:{port}", "--listen", "127.0.0.1:0", env=env), 1) is None
    assert replace(listening(f"localhost:{port}", env=env), 2) == 1
    with (
        socket.create_server(("127.0.0.1", 0)) as http,
        socket.create_server(("127.0.0.1", port)) as tcp,
    ):
        files = [http.fileno(), tcp.fileno()]
        script = 'LISTEN_PID=$$ LISTEN_FDS=2 LISTEN_FDNAMES=http:main exec "$0" "$@" 3<&{} 4<&{}'
        under = ["bash", "-c", script.format(*files)]
        passed = Daemon(env=env, under=under, pass_fds=files)
        assert replace(passed, 3) == 2
    assert os.listdir(state / "knnd") == [str(port)]


def test_each_socket_has_its_folder_however_it_is_spelt(env, state, here):
    deep = here.joinpath(*["d" * 200] * 3)
    deep.mkdir(parents=True)
    (here / "link").symlink_to(deep)
    assert replace(listening("unix:socket", env=env), 1) is None
    with listening("unix:socket", env=env, cwd=deep), Client("unix:link/socket") as client:
        assert served(client, "x") is None
        load(client, "x", 2)
        assert replace(listening("unix:../work/./socket", env=env), 3) == 1
    assert replace(listening("unix:link/socket", env=env), 4) == 2
    assert [name.split("-")[0] for name in os.listdir(state / "knnd")] == ["socket", "socket"]


def test_one_port_on_two_addresses_is_told_what_to_do(env):
    port = free_port()
    with listening(f"127.0.0.1:{port}", env=env):
        fault = run(BUILD / "knnd", "--listen", f"127.0.0.2:{port}", env=env, status=1).stderr
    assert "in use by another knnd" in fault and WAYS_OUT in fault


# ---- Keeping none ----


@pytest.mark.parametrize(
    "line", ["unix:socket --in-memory", "127.0.0.1:0", "127.0.0.1:0 --listen unix:socket"]
)
def test_it_says_when_it_keeps_none(env, state, here, line):
    with listening(*line.split(), env=env) as daemon, Client(daemon) as client:
        load(client, "x", 1)
        assert "keeping indexes in memory only" in daemon.log
    assert not state.exists()


def test_a_private_daemon_keeps_none(env, state, here):
    (here / "points.csv").write_text("0,0\n3,4\n")
    said = knn("query", "--points", "points.csv", "--self", "-k", 1, env=env).stderr
    assert "keeping" not in said and not state.exists()


@pytest.mark.parametrize("action", ["--check-config", "--list-devices"])
def test_an_action_that_does_not_serve_makes_no_folder(env, state, action):
    run(BUILD / "knnd", action, env=env)
    assert not state.exists()


@pytest.mark.parametrize(
    ("line", "options", "place"),
    [
        ("data-dir = data", ["--in-memory"], "memory"),
        ("in-memory = yes", ["--data-dir", "other"], "other"),
        ("in-memory = yes", [], "memory"),
        ("in-memory = no\ndata-dir = data", [], "data"),
    ],
)
def test_an_option_for_either_setting_overrides_the_file(here, line, options, place):
    (here / "knnd.conf").write_text(line)
    with listening("unix:socket", "--config", "knnd.conf", *options) as daemon:
        assert f"keeping indexes in {place}" in daemon.log and "restart" not in daemon.reload()
    assert set(os.listdir(here)) == {"knnd.conf", place} - {"memory"}


def test_in_memory_beside_data_dir_is_an_error(here):
    (here / "knnd.conf").write_text("in-memory = yes\ndata-dir = data\n")
    for options, origin in [
        (["--in-memory", "--data-dir", "data"], "--in-memory"),
        (["--config", "knnd.conf"], "knnd.conf:1: in-memory"),
    ]:
        fault = check_config(*options, status=2)
        assert fault.startswith(f"error: {origin}: ") and "data-dir" in fault


# ---- Nowhere to write ----


@pytest.mark.parametrize(
    ("home", "cause"),
    [("", "nor HOME"), ("relative", "nor HOME"), ("/dev/null", "/dev/null/.local/state/knnd/")],
)
def test_with_nowhere_to_write_the_start_fails_and_names_the_ways_out(here, home, cause):
    env = {"HOME": home, "XDG_STATE_HOME": "relative"} | CACHE
    fault = run(BUILD / "knnd", "--listen", "unix:socket", env=env, status=1).stderr
    assert WAYS_OUT in fault and cause in fault and "listening" not in fault
    assert not os.listdir(here)
    assert replace(listening("unix:socket", "--in-memory", env=env), 1) is None
