"""What each client sends to another host, by the packets between two network namespaces."""

import sys
from contextlib import ExitStack, contextmanager

import pytest

from credentials import ADMIN_TOKEN, Secrets
from namespaces import Network, launcher, require_privilege, seeing
from programs import BUILD, SOURCE, Daemon, knn, run

TOKEN = ADMIN_TOKEN.encode()
CLIENT_HELLO = b"\x16\x03\x01"
PLAIN, SECURE, OPEN = 7001, 7002, 7003
FAR, FAR6 = "192.0.2.1", "2001:db8::1"
# Whichever address of "both" is tried first, only one of the two has each port.
HOSTS = f"{FAR} far.test\n127.0.0.1 near.test\n127.0.0.1 both.test\n{FAR} both.test\n"
NEAR = 7004


class Hosts:
    """Clients run on `near`. Daemons on `far` have the ports PLAIN, SECURE and OPEN."""

    def __init__(self, stack, folder):
        self._stack, self.folder, self.secrets = stack, folder, Secrets(folder)
        self.near, self.far = stack.enter_context(Network()), stack.enter_context(Network())
        self.near.ip(f"link add wire type veth peer name wire netns {self.far.name}")
        for number, network in enumerate([self.far, self.near], 1):
            network.ip(f"address add 192.0.2.{number}/24 dev wire")
            network.ip(f"address add 2001:db8::{number}/64 dev wire nodad")
            network.ip("link set wire up")
        names = {"hosts": HOSTS, "host.conf": "multi on\n", "nsswitch.conf": "hosts: files\n"}
        for name, text in names.items():
            (folder / name).write_text(text)
        self._enter = [*self.near.enter, *seeing(*(folder / name for name in names))]

        tokens, identity = self.secrets.tokens, self.secrets.authority.server(FAR, "far.test")
        tls = ["--tls-certificate", identity.certificate, "--tls-key", identity.key]
        daemons = [
            self._start(self.far, PLAIN, *tokens),
            self._start(self.far, SECURE, *tokens, *tls),
            self._start(self.far, OPEN, "--anonymous", "query"),
            self._start(self.near, NEAR, *tokens, "--listen", f"unix:{folder}/socket"),
        ]
        for daemon in daemons:
            daemon.await_log("listening on")

    def _start(self, network, port, *options):
        program = launcher(self.folder / f"knnd-{port}", *network.enter, BUILD / "knnd")
        options += "--listen", f"[::]:{port}", "--data-dir", self.folder / f"data-{port}"
        daemon = Daemon(*options, bare=True, wait=False, executable=program)
        return self._stack.enter_context(daemon)

    def run(self, *command, **options):
        return run(*self._enter, *command, **options)

    def knn(self, *arguments, **options):
        return self.run(
            BUILD / "knn", "--token-file", self.secrets.admin_file, *arguments, **options
        )

    @contextmanager
    def expecting(self, manner):
        """That the token crosses in the clear, or else that it does not and TLS is tried."""
        with self.near.capturing("wire") as crossed:
            yield
        assert (TOKEN in crossed) == (manner == "clear")
        assert manner == "clear" or CLIENT_HELLO in crossed


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    require_privilege()
    with ExitStack() as stack:
        yield Hosts(stack, tmp_path_factory.mktemp("hosts"))


# ---- Every client ----


def by_knn(hosts, address, no_tls=False, **options):
    return hosts.knn("--server", address, "list", *["--no-tls"] * no_tls, **options)


def by_libknnd(hosts, address, no_tls=False, env=None, **options):
    """By knnd_connect(), unless it takes an option that only knnd_connect_with() has."""
    given = [ADMIN_TOKEN, "no_tls"] * no_tls
    env = {"KNND_TOKEN_FILE": hosts.secrets.admin_file} | (env or {})
    return hosts.run(BUILD / "tests/system/test-connect", address, *given, env=env, **options)


def by_python(hosts, address, no_tls=False, env=None, module="knnd", **options):
    given = f"{address!r}, token={ADMIN_TOKEN!r}, tls={False if no_tls else None}"
    script = f"import {module}; {module}.connect({given})"
    env = {"PYTHONPATH": SOURCE / "client/python/src"} | (env or {})
    return hosts.run(sys.executable, "-c", script, env=env, **options)


OPTIONS = {by_knn: "--no-tls", by_libknnd: "knnd_options_set_no_tls", by_python: "tls=False"}
every_client = pytest.mark.parametrize("connect", OPTIONS)


@every_client
@pytest.mark.parametrize("host", [FAR, f"[{FAR6}]", f"[::ffff:{FAR}]", "both.test"])
def test_a_plain_server_never_gets_the_token(hosts, connect, host):
    with hosts.expecting("tls"):
        said = connect(hosts, f"{host}:{PLAIN}", status=1).stderr
    assert "does not speak TLS" in said and "token" in said and OPTIONS[connect] in said


@every_client
def test_a_server_that_the_system_trusts_gets_it_by_tls(hosts, connect):
    system = {"SSL_CERT_FILE": hosts.secrets.authority.certificate}
    with hosts.expecting("tls"):
        connect(hosts, f"far.test:{SECURE}", env=system)
        said = connect(hosts, f"{FAR}:{SECURE}", status=1).stderr
    assert "the server's certificate" in said and OPTIONS[connect] not in said


@every_client
def test_it_goes_in_the_clear_when_asked(hosts, connect):
    with hosts.expecting("clear"):
        connect(hosts, f"{FAR}:{PLAIN}", no_tls=True, env={"KNND_TLS": "1", "KNND_TLS_CA": "none"})
    with hosts.expecting("clear"):
        connect(hosts, f"{FAR}:{PLAIN}", env={"KNND_TLS": "0"})


@every_client
def test_a_variable_that_asks_for_tls_overrides_one_that_does_not(hosts, connect):
    env = {"KNND_TLS": "0", "KNND_TLS_CA": hosts.secrets.authority.certificate}
    with hosts.expecting("tls"):
        connect(hosts, f"{FAR}:{SECURE}", env=env)


@every_client
@pytest.mark.parametrize("host", ["127.8.9.10", "[::1]", "[::ffff:127.0.0.1]", "both.test"])
def test_loopback_needs_no_tls(hosts, connect, host):
    connect(hosts, f"{host}:{NEAR}")


def test_a_client_without_a_token_stays_plain(hosts):
    hosts.run(BUILD / "knn", "--server", f"{FAR}:{OPEN}", "list")
    script = f"import knnd; knnd.connect('{FAR}:{OPEN}')"
    hosts.run(sys.executable, "-c", script, env={"PYTHONPATH": SOURCE / "client/python/src"})


# ---- Each one's own ways ----


def test_libknnd_with_options_ignores_the_variable(hosts):
    command = BUILD / "tests/system/test-connect", f"{FAR}:{PLAIN}", ADMIN_TOKEN
    with hosts.expecting("tls"):
        hosts.run(*command, env={"KNND_TLS": "0"}, status=1)
    assert "does not go with" in hosts.run(*command, "no_tls", "tls", status=1).stderr


@pytest.mark.parametrize("other", ["--tls", "--tls-ca=a", "--tls-key=a", "--tls-name=a"])
def test_no_tls_conflicts_with_the_other_options(other):
    assert "--no-tls does not go with" in knn("list", "--no-tls", other, status=2).stderr


def test_each_of_several_servers_is_judged_by_itself(hosts):
    local = [f"--server=unix:{hosts.folder}/socket", f"--server=near.test:{NEAR}"]
    load = {"stdin": b"0,0\n3,4\n", "env": {"SSL_CERT_FILE": hosts.secrets.authority.certificate}}
    with hosts.expecting("tls"):
        hosts.knn(*local, f"--server={FAR}:{SECURE}", "load", "two", "-", **load)
        said = hosts.knn(*local, f"--server={FAR}:{PLAIN}", "drop", "two", status=1).stderr
    assert "--no-tls" in said and "1 of the 3 servers" in said
    with hosts.expecting("clear"):
        hosts.knn(*local, f"--server={FAR}:{PLAIN}", "--no-tls", "load", "two", "-", **load)


@pytest.mark.parametrize(("port", "manner"), [(SECURE, "tls"), (PLAIN, "clear")])
def test_every_connection_of_a_benchmark(hosts, port, manner):
    server = [f"--server={FAR}:{port}", *["--no-tls"] * (manner == "clear")]
    given = {"stdin": b"0,0\n3,4\n", "env": {"SSL_CERT_FILE": hosts.secrets.authority.certificate}}
    hosts.knn(*server, "load", "two", "-", **given)
    bench = ["bench", "two", "-", "-k", 1, "--connections", 3, "--rate", 100, "--seconds", 0.05]
    with hosts.expecting(manner):
        hosts.knn(*server, *bench, **given)


def test_dask(hosts):
    pytest.importorskip("dask")
    with hosts.expecting("tls"):
        said = by_python(hosts, [f"{FAR}:{PLAIN}"], module="knnd.dask", status=1).stderr
    assert "tls=False" in said
    with hosts.expecting("clear"):
        by_python(hosts, [f"{FAR}:{PLAIN}"], no_tls=True, module="knnd.dask")
