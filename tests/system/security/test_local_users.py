"""Without tokens, which users of this host get in. Each daemon has accounts of the test's own."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from credentials import QUERY_TOKEN, Secrets
from namespaces import as_user, launcher, require_privilege, seeing
from programs import BUILD, DEADLINE, SOURCE, Daemon, eventually, paused, run
from wire import Client, RefusedError, Request, closing_error, framed, refused

sys.path.append(str(SOURCE / "client/python/src"))
import knnd

OWNER, MEMBER, PRIMARY, OUTSIDER, UNKNOWN = range(61001, 61006)
NOBODY, GROUP = 65534, 61000
PASSWD = f"""root:x:0:0::/root:/bin/sh
nobody:x:{NOBODY}:{NOBODY}::/:/bin/sh
member:x:{MEMBER}:{MEMBER}::/:/bin/sh
primary:x:{PRIMARY}:{GROUP}::/:/bin/sh
outsider:x:{OUTSIDER}:{OUTSIDER}::/:/bin/sh
"""
ADVICE = "sudo usermod -aG knnd-users outsider"
TCP_REPAIR = 19


def becoming(user, capability="dac_override"):
    """The start of a command that runs as that user, and can still reach the build's files."""
    caps = [f"--inh-caps=+{capability}", f"--ambient-caps=+{capability}"]
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *caps]


class Accounts:
    def __init__(self, folder):
        self._folder, self.group_file = folder, folder / "group"
        (folder / "passwd").write_text(PASSWD)
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        self.set_members("member")

    def set_members(self, *names):
        self.group_file.write_text(f"knnd-users:x:{GROUP}:{','.join(names)}\n")

    def daemon(self, *options, through=(), **more):
        files = (self._folder / name for name in ("passwd", "group", "nsswitch.conf"))
        program = launcher(self._folder / "knnd", *seeing(*files), *through, BUILD / "knnd")
        return Daemon(*options, executable=program, **more)

    @contextmanager
    def stalled(self):
        """While the test has a lease on the file, opening it blocks. Yields whether any does."""
        with self.group_file.open() as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


@pytest.fixture
def accounts(tmp_path, here):
    require_privilege()
    here.chmod(0o755)
    return Accounts(tmp_path)


def connect(address, *identity, **options):
    with as_user(*identity):
        return Client(address, **options)


def gets_in(address, *identity, **options):
    try:
        with connect(address, *identity, **options) as client:
            return client.welcome.admin
    except RefusedError as error:
        assert (error.code, error.retry) == ("DENIED", False) and "knnd-users" in error.message
        return False


def addresses(daemon, count):
    eventually(lambda: daemon.log.count("listening on") == count)
    return [line.split()[0] for line in daemon.log.split("listening on ")[1:]]


def drop_unheard(client, name):
    requests = Request(id=1, hello={"protocol": 1}), Request(id=2, drop={"name": name})
    client.socket.sendall(b"".join(framed(each.SerializeToString()) for each in requests))


def has_ipv6():
    listed = Path("/proc/net/if_inet6")
    return listed.exists() and "lo" in listed.read_text().split()


# ---- Who gets in ----


@pytest.mark.parametrize(
    ("listen", "dialled"),
    [
        ("127.8.9.10:0", ["127.8.9.10", "::ffff:127.8.9.10"]),
        ("[::1]:0", ["::1"]),
        ("[::ffff:127.0.0.1]:0", ["127.0.0.1", "::ffff:127.0.0.1"]),
    ],
)
def test_over_loopback(accounts, listen, dialled):
    if not has_ipv6():
        pytest.skip("needs IPv6")
    with accounts.daemon("--listen", listen) as daemon:
        port = addresses(daemon, 2)[1].rpartition(":")[2]
        for address in (f"{host}:{port}" for host in dialled):
            users = [0, MEMBER, PRIMARY, OUTSIDER, UNKNOWN]
            assert [user for user in users if gets_in(address, user)] == [0, MEMBER, PRIMARY]


def test_the_daemon_s_own_user_and_root(accounts, tmp_path):
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
    with accounts.daemon(through=becoming(OWNER), env=home) as daemon:
        users = [OWNER, 0, MEMBER, OUTSIDER]
        assert [user for user in users if gets_in(daemon, user)] == [OWNER, 0, MEMBER]


def test_users_outside_its_namespace_do_not_pass_for_nobody(accounts):
    if subprocess.run(["unshare", "--map-root-user", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    accounts.set_members("nobody")
    with accounts.daemon() as daemon:
        assert gets_in(daemon, NOBODY)
    with accounts.daemon(through=["unshare", "--map-root-user"]) as daemon:
        assert gets_in(daemon, 0)
        with refused("DENIED", "outside the server's user namespace"):
            connect(daemon, OUTSIDER)


def test_an_outsider_learns_nothing_but_the_way_in(accounts):
    with accounts.daemon() as daemon, Client(daemon) as admin:
        admin.load("private", [(0, 0)])
        with connect(daemon, OUTSIDER, greet=False) as client:
            drop_unheard(client, "private")
            assert ADVICE in closing_error(client).message
        with refused("DENIED", "to let the user nobody in"):
            connect(daemon, NOBODY)
        with refused("DENIED", f"user {UNKNOWN} has no account"):
            connect(daemon, UNKNOWN, token="any")
        knn = [*becoming(OUTSIDER), BUILD / "knn", "--server", daemon.address]
        said = run(*knn, "drop", "private", status=1).stderr
        assert ADVICE in said and "--token-file" not in said
        assert admin.names() == ["private"] and admin.stats()["connections_dismissed"] == 4
        assert "denied 127.0.0.1:" in daemon.log


def test_a_change_to_the_group_holds_for_the_next_connection(accounts):
    with accounts.daemon() as daemon:
        accounts.group_file.write_text("")
        with refused("DENIED", f"sudo groupadd --system knnd-users && {ADVICE}"):
            connect(daemon, OUTSIDER)
        assert not gets_in(daemon, OUTSIDER, 0)
        accounts.set_members(*(f"user{nth}" for nth in range(20_000)), "outsider")
        assert gets_in(daemon, OUTSIDER)
        accounts.set_members()
        assert not gets_in(daemon, OUTSIDER)


def test_tokens_certificates_and_anonymous_take_its_place(accounts, tmp_path):
    secrets = Secrets(tmp_path)
    trusting, certified = secrets.context(), secrets.context(identity=secrets.authority.client())
    with accounts.daemon("--anonymous", "admin") as daemon:
        assert gets_in(daemon, OUTSIDER)
    with accounts.daemon(*secrets.tokens) as daemon:
        connect(daemon, OUTSIDER, token=QUERY_TOKEN).close()
        with refused("DENIED", "needs a token"):
            connect(daemon, MEMBER)
    with accounts.daemon(*secrets.tls) as daemon:  # which says nothing of the client
        assert gets_in(daemon, MEMBER, tls=trusting) and not gets_in(daemon, OUTSIDER, tls=trusting)
    with accounts.daemon(*secrets.certified, "--listen", "unix:socket", umask=0) as daemon:
        assert gets_in(daemon, OUTSIDER, tls=certified)
        assert gets_in("unix:socket", MEMBER) and not gets_in("unix:socket", OUTSIDER)


# ---- A peer that has gone ----


@pytest.mark.parametrize("manner", ["closes", "leaves its port to root"])
def test_a_peer_that_has_gone_does_not_pass_for_root(accounts, manner, monkeypatch):
    # A port that connect() chooses may be in use towards other servers, and so not free for root.
    bound = partial(socket.create_connection, source_address=("127.0.0.1", 0))
    monkeypatch.setattr(socket, "create_connection", bound)
    with accounts.daemon() as daemon, Client(daemon) as admin, ExitStack() as stack:
        admin.load("private", [(0, 0)])
        with paused(daemon), connect(daemon, OUTSIDER, greet=False) as client:
            drop_unheard(client, "private")
            if manner != "closes":
                its_end = client.socket.getsockname()
                client.socket.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)  # no FIN and no RST
                client.close()
                stack.enter_context(socket.create_server(its_end))
        daemon.await_log("whose this connection is (the client may have closed it)")
        assert admin.names() == ["private"]


def test_a_member_who_has_only_stopped_writing_is_served(accounts):
    with accounts.daemon() as daemon, connect(daemon, MEMBER, greet=False) as client:
        with paused(daemon):
            greeting = client.send(hello={"protocol": 1})
            client.socket.shutdown(socket.SHUT_WR)
        assert client.replies(greeting)[0].welcome.admin


def test_a_check_of_the_port_is_no_refusal(accounts):
    with accounts.daemon() as daemon, Client(daemon) as admin:
        with connect(daemon, OUTSIDER, greet=False) as client:
            client.socket.shutdown(socket.SHUT_WR)
            assert client.next_reply() is None
        assert admin.stats()["connections_dismissed"] == 0


# ---- Unix sockets ----


def test_a_socket_that_is_open_to_all(accounts):
    with accounts.daemon("--listen", "unix:socket", umask=0):
        for identity in [(0,), (MEMBER,), (PRIMARY,), (UNKNOWN, GROUP)]:
            assert gets_in("unix:socket", *identity)
        assert gets_in("unix:socket", UNKNOWN, UNKNOWN, [*range(1000, 3000), GROUP])
        assert not gets_in("unix:socket", OUTSIDER, OUTSIDER, [1, 2])


def test_a_socket_s_permissions_guard_it_as_they_are_now(accounts, here):
    place, path = "unix:ours/socket", here / "ours/socket"
    path.parent.mkdir()
    with accounts.daemon("--listen", place):
        for each in path, path.parent:
            os.chown(each, 0, OUTSIDER)
        for folder, file, is_guarded in [
            (0o755, 0o660, True),
            (0o755, 0o666, False),
            (0o750, 0o666, True),
            (0o751, 0o662, False),
        ]:
            path.parent.chmod(folder)
            path.chmod(file)
            assert gets_in(place, OUTSIDER) == is_guarded

        path.rename(here / "moved")
        assert not gets_in("unix:moved", OUTSIDER)
        with socket.create_server("ours/socket", family=socket.AF_UNIX):
            path.chmod(0o600)
            assert not gets_in("unix:moved", OUTSIDER)


def test_one_whom_its_permissions_keep_out_learns_the_way_in(accounts):
    advice = "Permission denied: ask the socket's owner for write access"
    with accounts.daemon("--listen", "unix:socket", umask=0o022):
        knn = [*becoming(MEMBER, "dac_read_search"), BUILD / "knn", "--server", "unix:socket"]
        said = run(*knn, "list", status=1).stderr
        assert advice in said and "start knnd" not in said
        with pytest.raises(knnd.ConnectionFailedError, match=advice), as_user(MEMBER):
            knnd.connect("unix:socket")


# ---- The name service ----


def test_a_slow_name_service_holds_up_only_those_who_need_it(accounts):
    with accounts.daemon("--loops", 1, "--hello-timeout", 0) as daemon, ExitStack() as stack:
        users = [MEMBER, OUTSIDER] * 100
        clients = [stack.enter_context(connect(daemon, user, greet=False)) for user in users]
        with accounts.stalled() as is_asked:
            greetings = [client.send(hello={"protocol": 1}) for client in clients]
            eventually(is_asked)
            for client in clients[:20]:
                client.close()
            with Client(daemon) as admin:
                assert admin.names() == []
            threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/comm")
            assert [each.read_text() for each in threads].count("user-lookup\n") == 1
        for user, client, greeting in list(zip(users, clients, greetings, strict=True))[20:]:
            if user == MEMBER:
                assert client.replies(greeting)[0].welcome.admin
            else:
                assert closing_error(client).code == "DENIED"


def test_one_that_hangs_is_named_and_does_not_hold_up_a_stop(accounts):
    with accounts.daemon("--hello-timeout", 1) as daemon, accounts.stalled() as is_asked:
        with refused("DEADLINE", "the name service gave no answer in 1 s"):
            connect(daemon, MEMBER)
        daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0 and is_asked()


# ---- Reloading ----


def test_a_reload_judges_open_connections(accounts, here):
    file = here / "knnd.conf"
    file.write_text("anonymous = admin\n")
    with accounts.daemon("--config", file) as daemon, ExitStack() as stack:
        root, member, outsider = (
            stack.enter_context(connect(daemon, user)) for user in (0, MEMBER, OUTSIDER)
        )
        file.write_text("")
        daemon.reload()
        assert ADVICE in closing_error(outsider).message
        assert member.names() == [] and not gets_in(daemon, OUTSIDER)

        accounts.set_members()
        assert member.names() == []
        daemon.reload()
        assert closing_error(member).code == "DENIED" and root.names() == []

        file.write_text("anonymous = admin\n")
        daemon.reload()
        assert gets_in(daemon, OUTSIDER)
