"""systemd's protocols, with the test in systemd's place."""

import ctypes
import fcntl
import os
import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from namespaces import as_user, require_privilege
from programs import BUILD, DEADLINE, Daemon, eventually
from wire import Client, refused

EXTEND = "EXTEND_TIMEOUT_USEC"


class Manager:
    """The other end of NOTIFY_SOCKET."""

    def __init__(self, inbox):
        self.inbox, self.env = inbox, {"NOTIFY_SOCKET": inbox.getsockname()}

    def hear(self, timeout=DEADLINE):
        self.inbox.settimeout(timeout)
        return dict(line.split("=", 1) for line in self.inbox.recv(4096).decode().splitlines())

    def hear_news(self):
        while EXTEND in (news := self.hear()):
            pass
        return news

    def falls_silent(self):
        """Whether a second passes without a word, before a hundred have come."""
        with suppress(TimeoutError):
            for _ in range(100):
                self.hear(1)
            return False
        return True


@pytest.fixture
def manager(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(str(tmp_path / "notify"))
        yield Manager(inbox)


# ---- Notices ----


def test_ready_reloading_and_stopping(manager, tmp_path):
    file = tmp_path / "knnd.conf"
    file.write_text("")
    with Daemon("--config", file, env=manager.env, wait=False) as daemon:
        news = manager.hear_news()
        with Client(daemon) as client:
            assert news == {"READY": "1", "STATUS": f"Serving from {client.welcome.device}"}

        for text in ["max-frame = 1M", "nonsense"]:
            file.write_text(text)
            before = time.monotonic_ns() // 1000
            daemon.reload()
            news = manager.hear()
            assert before <= int(news.pop("MONOTONIC_USEC")) <= time.monotonic_ns() // 1000
            assert news == {"RELOADING": "1"} and manager.hear() == {"READY": "1"}
    assert manager.hear() == {"STOPPING": "1"}


def test_a_start_that_fails_is_never_ready(manager, daemon):
    with Daemon("--listen", daemon.address, env=manager.env, wait=False) as second:
        second.status = 1
        second.process.wait(DEADLINE)
    assert manager.hear() == {"STOPPING": "1"}


def hold_in_restoration(device, daemon):
    """Let the held calls pass one by one, until the ports are open."""
    while eventually(lambda: device.held) and "http://" not in daemon.log:
        device.frozen, device.hold = 1, 0
        eventually(lambda: not device.held)
        device.hold, device.frozen = 1, 0


def test_a_long_restoration_asks_for_time_and_is_not_ready(manager, device, tmp_path):
    options = ["--data-dir", tmp_path / "data", "--http", "127.0.0.1:0", "--device-check", 0]
    with Daemon(*options) as first, Client(first) as client:
        client.load("kept", [(0, 0), (1, 0)])

    device.hold = 1
    with Daemon(*options, env=device.env | manager.env, wait=False) as daemon:
        with device.holding():
            hold_in_restoration(device, daemon)
            assert [manager.hear() for _ in range(2)] == [{EXTEND: "30000000"}] * 2
            assert daemon.get("/readyz") == (503, "starting or stopping\n")
            assert daemon.get("/livez")[0] == 200 and daemon.metrics()["ready"] == 0
            assert "reloaded" in daemon.reload()
            assert manager.hear().keys() == {EXTEND}
        assert manager.hear_news()["READY"] == "1"
        assert daemon.get("/readyz")[0] == 200 and daemon.metrics()["indexes"] == 1


# ---- The watchdog ----


@contextmanager
def a_loop_stopped(daemon):
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    loop = next(int(t.name) for t in threads if (t / "comm").read_text() == "knnd-loop\n")
    if ptrace(seize, loop, None, None) != 0:
        pytest.skip("needs ptrace")
    assert ptrace(interrupt, loop, None, None) == 0
    os.waitpid(loop, any_thread)
    try:
        yield
    finally:
        ptrace(detach, loop, None, None)


def test_the_watchdog_is_fed_only_while_every_loop_runs(manager):
    with Daemon(env=manager.env | {"WATCHDOG_USEC": "200000"}, wait=False) as daemon:
        try:
            while "READY" not in manager.hear():
                pass
            assert [manager.hear() for _ in range(5)] == [{"WATCHDOG": "1"}] * 5
            with a_loop_stopped(daemon):
                assert manager.falls_silent()
            assert manager.hear() == {"WATCHDOG": "1"}
        finally:
            manager.inbox.close()  # or the daemon might wait for room in it


def test_another_process_s_watchdog_is_not_fed(manager):
    watchdog = {"WATCHDOG_USEC": "4000", "WATCHDOG_PID": str(os.getpid())}
    with Daemon(env=manager.env | watchdog, wait=False):
        assert "READY" in manager.hear_news()
        with pytest.raises(TimeoutError):
            manager.hear(0.3)


# ---- Socket activation ----


def activated(sockets, *options, names=None, **more):
    """A daemon that inherits these sockets."""

    def become_daemon():
        copies = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in sockets]
        for number, copy in enumerate(copies, 3):
            os.dup2(copy, number)
        env = {"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": str(len(sockets))}
        env["LISTEN_FDNAMES"] = names or ":".join(["knnd.socket"] * len(sockets))
        os.execve(BUILD / "knnd", ["knnd", *map(str, options)], os.environ | env)

    return Daemon(bare=True, preexec_fn=become_daemon, **more)


def address_of(listener):
    return "{}:{}".format(*listener.getsockname())


def test_clients_wait_in_the_sockets_before_a_start_and_between_two(here):
    with ExitStack() as stack:
        tcp, http = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        local = stack.enter_context(socket.create_server("socket", family=socket.AF_UNIX))
        for _ in range(2):
            places = [address_of(tcp), "unix:socket"]
            early = [stack.enter_context(Client(place, greet=False)) for place in places]
            greetings = [client.send(hello={"protocol": 1}) for client in early]
            with activated([tcp, http, local], names="knnd.socket:http:local") as daemon:
                for client, greeting in zip(early, greetings, strict=True):
                    assert client.replies(greeting)[0].welcome.admin
                    client.close()
                assert f"http://{address_of(http)}/" in daemon.log
                assert daemon.get("/readyz")[0] == 200
                assert daemon.log.count("listening on") == 2


def test_they_are_served_beside_listen_and_by_the_same_rules(here):
    (here / "tokens").write_text("s3cret\n")
    options = ["--listen", "unix:socket", "--query-token-file", "tokens"]
    with socket.create_server(("127.0.0.1", 0)) as tcp, activated([tcp], *options):
        for place in [address_of(tcp), "unix:socket"]:
            Client(place, token="s3cret").close()
            with refused("DENIED"):
                Client(place)


def test_only_their_permissions_let_another_user_in(here):
    require_privilege()
    outsider, abstract = 61004, f"\0knnd-test-{os.getpid()}"
    here.chmod(0o755)
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        local = [
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX))
            for name in ("shared", "open", abstract)
        ]
        os.chown("shared", 0, outsider)
        os.chmod("shared", 0o660)
        os.chmod("open", 0o666)
        with activated([tcp, *local], "--data-dir", "data"), as_user(outsider):
            Client("unix:shared").close()
            for place in [address_of(tcp), "unix:open", f"unix:{abstract}"]:
                with refused("DENIED", "knnd-users"):
                    Client(place)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: socket.create_server(("0.0.0.0", 0)), "other hosts can reach 0.0.0.0:"),
        (lambda: socket.socket(type=socket.SOCK_DGRAM), "not a listening stream socket"),
        (socket.socket, "not a listening stream socket"),
    ],
    ids=["exposed", "datagrams", "not listening"],
)
def test_an_unfit_socket_fails_the_start(make, words):
    with make() as unfit, activated([unfit], wait=False) as daemon:
        daemon.status = 1
        daemon.process.wait(DEADLINE)
        assert words in daemon.log and "listening on" not in daemon.log


def test_another_process_s_sockets_are_not_taken():
    with Daemon(env={"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": "1"}) as daemon:
        Client(daemon).close()
        assert daemon.log.count("listening on") == 1
