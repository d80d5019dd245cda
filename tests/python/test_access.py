"""Addresses, tokens and TLS; and the private daemon."""

import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import knnd
from credentials import ADMIN_TOKEN, QUERY_TOKEN, WRONG_TOKEN, Authority, Secrets, openssl
from programs import BUILD, Daemon, eventually


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def secure_daemon(secrets):
    local = ["--listen", f"unix:{secrets.folder}/socket"]
    with Daemon(*local, *secrets.tokens, *secrets.certified) as running:
        yield running


@pytest.fixture
def admin_options(secrets):
    """The options of connect() that the secure daemon needs."""
    identity = secrets.authority.client()
    return {
        "token_file": secrets.admin_file,
        "tls_ca": secrets.authority.certificate,
        "tls_certificate": identity.certificate,
        "tls_key": identity.key,
    }


def test_bulk_work_through_tls(secure_daemon, admin_options, random):
    points = random.random((200_000, 2))
    with knnd.connect(
        secure_daemon.address.replace("127.0.0.1", "localhost"), **admin_options
    ) as client:
        client.load("secret", points)
        assert (client.query("secret", points, 2).ids[:, 0] == np.arange(200_000)).all()
        assert "s3cret" not in repr([client, vars(client), vars(client._pool)])


def test_the_variables_of_knn(secure_daemon, secrets, admin_options, monkeypatch):
    for name, value in (
        admin_options | {"server": secure_daemon.address, "tls_name": "localhost"}
    ).items():
        monkeypatch.setenv(f"KNND_{name.upper()}", str(value))
    assert knnd.connect().server.admin
    assert knnd.connect(f"unix:{secrets.folder}/socket").server.admin  # which ignores those of TLS
    with knnd.connect(token=QUERY_TOKEN) as client, pytest.raises(PermissionError):
        client.drop("secret")


@pytest.mark.parametrize("word", ["1", "yes", "True", "ON"])
def test_knnd_tls_trusts_only_the_systems_authorities(secure_daemon, monkeypatch, word):
    monkeypatch.setenv("KNND_TLS", word)
    with pytest.raises(knnd.UntrustedError):
        knnd.connect(secure_daemon.address)


@pytest.mark.parametrize("word", ["", "0", "no", "False", "OFF"])
def test_knnd_tls_may_say_no(daemon, monkeypatch, word):
    monkeypatch.setenv("KNND_TLS", word)
    assert knnd.connect(daemon.address).server.admin


@pytest.mark.parametrize("word", ["2", "maybe", "yes "])
def test_knnd_tls_says_nothing_else(daemon, monkeypatch, word):
    monkeypatch.setenv("KNND_TLS", word)
    for tls in (None, True):
        with pytest.raises(knnd.InvalidError, match=r"^\$KNND_TLS must be"):
            knnd.connect(daemon.address, tls=tls)
    assert knnd.connect(daemon.address, tls=False).server.admin


def test_each_way_of_being_denied(secure_daemon, daemon, admin_options, tmp_path):
    stranger = Authority(tmp_path, "stranger")
    unknown = stranger.client()
    locked = tmp_path / "locked.key"
    openssl(
        "pkey", "-in", admin_options["tls_key"], "-aes128", "-passout", "pass:word", "-out", locked
    )
    for error, changes in [
        (knnd.DeniedError, {"token_file": None, "token": WRONG_TOKEN}),
        (knnd.DeniedError, {"token_file": None}),
        (knnd.DeniedError, {"tls_certificate": None, "tls_key": None}),
        (knnd.DeniedError, {"tls_certificate": unknown.certificate, "tls_key": unknown.key}),
        (knnd.UntrustedError, {"tls_ca": stranger.certificate}),
        (knnd.UntrustedError, {"tls_name": "other.example"}),
        (knnd.ProtocolError, {"tls_ca": None, "tls_certificate": None, "tls_key": None}),
        (knnd.ProtocolError, {"address": daemon.address}),
        (knnd.InvalidError, {"tls_key": unknown.key}),
        (knnd.InvalidError, {"tls_key": locked}),
        (knnd.InvalidError, {"tls_ca": tmp_path / "absent"}),
        (knnd.InvalidError, {"tls": False}),
        (knnd.InvalidError, {"address": f"unix:{tmp_path}/socket"}),
        (knnd.InvalidError, {"token": ADMIN_TOKEN}),
        (knnd.InvalidError, {"token_file": None, "token": f"{ADMIN_TOKEN} and more"}),
        (knnd.InvalidError, {"token_file": tmp_path / "absent"}),
        (knnd.InvalidError, {"timeout": -1}),
    ]:
        with pytest.raises(error) as caught:
            knnd.connect(**{"address": secure_daemon.address} | admin_options | changes)
        assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_a_token_file_as_people_save_it(secure_daemon, admin_options, tmp_path):
    file = admin_options["token_file"] = tmp_path / "token"
    file.write_bytes(f"\ufeff# ours\r\n\r\n  {ADMIN_TOKEN} \r\nanother".encode())
    assert knnd.connect(secure_daemon.address, **admin_options).server.admin
    for contents in (b"# none\n", ADMIN_TOKEN.encode("utf-16")):
        file.write_bytes(contents)
        with pytest.raises(knnd.InvalidError, match="token"):
            knnd.connect(secure_daemon.address, **admin_options)


@pytest.mark.parametrize("address", ["", "localhost", ":1", "::1:1", "localhost:65536", "unix:"])
def test_a_bad_address(address):
    with pytest.raises(knnd.InvalidError, match="HOST:PORT"):
        knnd.connect(address)


def processes_naming(text):
    def command(process):
        try:
            return process.read_bytes()
        except OSError:
            return b""

    return [each for each in Path("/proc").glob("[0-9]*/cmdline") if text.encode() in command(each)]


def folder_of(address):
    folder = os.path.dirname(address.removeprefix("unix:"))
    assert os.stat(folder).st_mode & 0o777 == 0o700 and len(processes_naming(folder)) == 1
    return folder


def test_a_private_daemon_leaves_nothing_behind(monkeypatch):
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    with pytest.raises(EOFError), knnd.private_daemon("--max-indexes", "1") as client:
        folder = folder_of(client.address)
        tree = knnd.KDTree([(0, 0), (3, 4)], server=client)
        assert tree.query((3, 5)) == (1, 1)
        with pytest.raises(knnd.LimitError):
            client.load("second", [(0, 0)])
        raise EOFError
    assert not os.path.exists(folder) and not processes_naming(folder)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_private_daemon_goes_when_python_and_its_group_are_killed(number):
    script = f"""if True:
        import knnd
        with knnd.private_daemon(program={str(BUILD / "knnd")!r}) as client:
            print(client.address, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], start_new_session=True, **pipes
    ) as python:
        folder = folder_of(python.stdout.readline().strip())
        os.killpg(python.pid, number)
        eventually(lambda: not os.path.exists(folder) and not processes_naming(folder))


def test_a_private_daemon_that_cannot_start_says_why(tmp_path):
    for program, words in ((BUILD / "knnd", "--nonsense"), (tmp_path / "knnd", "cannot find")):
        with (
            pytest.raises(knnd.ConnectionFailedError, match=words),
            knnd.private_daemon("--nonsense", program=program),
        ):
            pytest.fail("it started")
