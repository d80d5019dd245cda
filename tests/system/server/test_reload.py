"""SIGHUP: tokens, certificates and limits change together, or not at all."""

import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from credentials import ADMIN_TOKEN, QUERY_TOKEN, Authority, Secrets, write_secret
from programs import Daemon, eventually
from wire import Client, RefusedError, closing_error, refused

TOKENS = "query-token-file = query.token\nadmin-token-file = admin.token\n"
TLS = "tls-certificate = server.pem\ntls-key = server.key\n"
CERTIFIED = TLS + "tls-client-ca = clients.pem\n"


@pytest.fixture
def secrets(tmp_path):
    made = Secrets(tmp_path)
    install(made, made.server)
    shutil.copy(made.authority.certificate, tmp_path / "clients.pem")
    return made


def install(secrets, identity):
    shutil.copy(identity.certificate, secrets.folder / "server.pem")
    shutil.copy(identity.key, secrets.folder / "server.key")


@contextmanager
def configured(secrets, text, *options):
    """A daemon, and a function that gives it another file and returns what it logs."""
    file = secrets.folder / "knnd.conf"
    file.write_text(text)
    with Daemon("--config", file, "--http", "127.0.0.1:0", *options) as daemon:

        def change(text):
            file.write_text(text)
            return daemon.reload()

        yield daemon, change


def is_admin(client):
    with pytest.raises(RefusedError, match=r"DENIED|NOT_FOUND") as caught:
        client.call(drop={"name": "none"})
    return caught.value.code == "NOT_FOUND"


def test_tokens_change_for_open_connections_too(secrets):
    write_secret(secrets.query_file, "kept\nrevoked\npromoted\n")
    with configured(secrets, TOKENS) as (daemon, _), ExitStack() as stack:
        kept, revoked, promoted, demoted = (
            stack.enter_context(Client(daemon, token=token))
            for token in ["kept", "revoked", "promoted", ADMIN_TOKEN]
        )
        upload = demoted.upload("late", [(0, 0)])
        write_secret(secrets.query_file, f"kept\nnew\n{ADMIN_TOKEN}\n")
        write_secret(secrets.admin_file, "promoted\n")
        assert "reloaded" in daemon.reload()

        assert closing_error(revoked).code == "DENIED"
        eventually(lambda: is_admin(promoted) and not is_admin(demoted))
        with refused("DENIED"):
            demoted.call(upload_commit={"upload": upload})
        assert kept.names() == []
        Client(daemon, token="new").close()
        with refused("DENIED"):
            Client(daemon, token="revoked")


def test_a_first_token_file_ends_anonymous_connections(secrets):
    with configured(secrets, "") as (daemon, change), Client(daemon) as anonymous:
        change(TOKENS)
        assert "needs a token" in closing_error(anonymous).message


def test_a_new_certificate_is_for_new_connections(secrets):
    def shown(client):
        return client.socket.getpeercert(binary_form=True)

    with configured(secrets, TLS) as (daemon, _), Client(daemon, tls=secrets.context()) as old:
        renewed = secrets.authority.server()
        install(secrets, renewed)
        daemon.reload()
        with Client(daemon, tls=secrets.context()) as new:
            assert shown(new) == ssl.PEM_cert_to_DER_cert(renewed.certificate.read_text())
            end = ssl.cert_time_to_seconds(new.socket.getpeercert()["notAfter"])
            assert shown(old) != shown(new) and old.names() == []
        assert daemon.metrics()["tls_certificate_expiry_timestamp_seconds"] == end

        install(secrets, secrets.authority.server(expired=True))
        assert "warning: the TLS certificate has expired" in daemon.reload()
        assert daemon.metrics()["tls_certificate_expiry_timestamp_seconds"] < end


def test_new_authorities_judge_new_connections(secrets):
    successor = Authority(secrets.folder, "successor")
    old, new = (secrets.context(identity=a.client()) for a in (secrets.authority, successor))
    with configured(secrets, CERTIFIED) as (daemon, _), Client(daemon, tls=old) as before:
        shutil.copy(successor.certificate, secrets.folder / "clients.pem")
        daemon.reload()
        Client(daemon, tls=new).close()
        with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
            Client(daemon, tls=old)
        assert before.names() == []


@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "TLS"])
def test_going_from_tokens_to_certificates_promotes_nobody(secrets, has_tls):
    """Without a token file, whoever is let in may do everything."""
    local, tls = f"unix:{secrets.folder}/socket", secrets.context() if has_tls else None
    with (
        configured(secrets, TOKENS + TLS * has_tls, "--listen", local) as (daemon, change),
        Client(daemon, greet=False, tls=tls) as ungreeted,
        Client(daemon, token=QUERY_TOKEN, tls=tls) as reader,
        Client(local, token=QUERY_TOKEN) as neighbour,
    ):
        change(CERTIFIED)
        for client in (ungreeted, reader):
            assert "needs a certificate" in closing_error(client).message
        eventually(lambda: is_admin(neighbour))


def test_limits_change_and_evict_nothing(secrets):
    with configured(secrets, "max-indexes = 2") as (daemon, change), Client(daemon) as old:
        for name in "ab":
            old.load(name, [(0, 0)])
        change("max-indexes = 1\nmax-frame = 128K\nmax-connections = 2\nhost-memory = 1G")
        with Client(daemon) as new:
            assert new.welcome.max_frame == 128 << 10
            assert new.stats()["host_limit_bytes"] == 1 << 30
            with refused("BUSY", "max-connections"):
                Client(daemon)
            with refused("LIMIT", "max-indexes"):
                new.load("c", [(0, 0)])
        assert len(old.query("b", [(0, 0)] * 20_000, 1).ids) == 20_000  # in one frame of 320 kB

        change("")
        assert old.load("c", [(0, 0)]).points == 1
        change("idle-timeout = 0.05")
        assert "idle-timeout" in closing_error(old).message


def test_a_bad_reload_changes_nothing(secrets):
    good = TOKENS + TLS + "max-frame = 1M\n"
    better = good.replace("1M", "2M")
    with configured(secrets, good) as (daemon, change):

        def assert_kept(log, words):
            assert "error: kept the old settings: " in log and words in log
            assert daemon.metrics()["last_reload_successful"] == 0
            with Client(daemon, token=QUERY_TOKEN, tls=secrets.context()) as client:
                assert client.welcome.max_frame == 1 << 20

        write_secret(secrets.query_file, "next\n")
        assert_kept(change(better + "loops = many"), "knnd.conf:6: loops")
        assert_kept(change(better + "device-memory = 1000T"), "knnd.conf:6: device-memory")
        write_secret(secrets.admin_file, "")
        assert_kept(change(better), "has no token")
        write_secret(secrets.admin_file, ADMIN_TOKEN)
        renewed = secrets.authority.server()
        shutil.copy(renewed.certificate, secrets.folder / "server.pem")
        assert_kept(change(better), "knnd.conf:4: tls-key")
        (secrets.folder / "knnd.conf").unlink()
        assert_kept(daemon.reload(), "No such file")

        install(secrets, renewed)
        assert "reloaded" in change(better) and daemon.metrics()["last_reload_successful"] == 1
        with Client(daemon, token="next", tls=secrets.context()) as client:
            assert client.welcome.max_frame == 2 << 20


def test_a_reload_cannot_open_a_port_to_other_hosts(secrets):
    with configured(secrets, TOKENS, "--listen", "0.0.0.0:0") as (daemon, change):
        assert "warning: tokens travel to 0.0.0.0:" in daemon.log
        assert "kept the old settings: other hosts can reach 0.0.0.0:" in change("")
        with refused("DENIED"):
            Client(daemon)


def test_it_names_what_takes_a_restart(secrets):
    with configured(secrets, "device-check = 5") as (_, change):
        assert "restart" not in change("device = auto")
        log = change("device-check = 6\ndata-dir = data")
        assert log.count("takes a restart") == 2 and "device-check" in log and "data-dir" in log


def test_clients_never_notice(secrets):
    def ask():
        for nth in range(40):
            with Client(daemon, token=QUERY_TOKEN, tls=secrets.context()) as client:
                assert client.query("line", [(nth, 0)], 1).row(0) == ([nth], [0])

    with configured(secrets, TOKENS + TLS) as (daemon, _), ThreadPoolExecutor() as pool:
        with Client(daemon, token=ADMIN_TOKEN, tls=secrets.context()) as admin:
            admin.load("line", [(nth, 0) for nth in range(40)])
        requesters = [pool.submit(ask) for _ in range(3)]
        while "reloaded" in daemon.reload() and not all(
            requester.done() for requester in requesters
        ):
            pass
        for requester in requesters:
            requester.result()
        assert "kept the old" not in daemon.log
