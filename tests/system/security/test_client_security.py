"""Tokens and TLS in libknnd, through knn, against a server in Python."""

import json
import socket
import ssl
import threading

import pytest

from credentials import openssl
from mock_server import INDEX, WELCOME, Last, Mock, lists, pieces, refusal, reply, tls_as, usual
from programs import DEADLINE, knn, rows_of

TOKEN = "s3cret#token"
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


@pytest.fixture(autouse=True)
def files(here, authority):
    (here / "token").write_text(f"{TOKEN}\n")
    (here / "ca.pem").symlink_to(authority.certificate)


def tokens(mock):
    return [hello.token for hello in mock.got("hello")]


# ---- Tokens ----


@pytest.mark.parametrize(
    "text",
    ["{}", "\ufeff{}\r\n", "\ufeff# ours\r\n\r\n \t{} \r\nother\r\n", "#" * 9000 + "\n{}\n"],
    ids=["bare", "from Windows", "among others", "after a long comment"],
)
@pytest.mark.parametrize("token", [TOKEN, "x" * 1024], ids=["short", "longest"])
def test_the_first_token_of_a_file_counts(here, text, token):
    (here / "token").write_bytes(text.format(token).encode())
    with Mock({}) as mock:
        mock.knn("list --token-file token")
    assert tokens(mock) == [token]


BAD_FILES = {
    "holds no token": b"# nothing\n\n",
    "line 2: the token must be printable ASCII": f"\n{TOKEN} and more\n".encode(),
    "line 1: the token must be printable ASCII": f"{TOKEN}é\n".encode(),
    "longer than 1,024": TOKEN.encode() * 1000,
    "save it as UTF-8": f"{TOKEN}\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("why", BAD_FILES)
def test_a_bad_token_file_is_explained_and_not_quoted(here, why):
    (here / "token").write_bytes(BAD_FILES[why])
    with Mock({}) as mock:
        error = mock.knn("list --token-file token", status=1).stderr
    assert why in error and "s3cret" not in error
    assert mock.connections == 0


def test_a_token_is_never_an_argument():
    assert TOKEN not in knn("list", f"--token={TOKEN}", status=2).stderr


def test_a_token_from_a_pipe_serves_every_connection():
    with Mock({"list": lambda _: None}, {}) as mock:
        mock.knn("list --token-file /dev/stdin", stdin=TOKEN.encode())
    assert tokens(mock) == [TOKEN, TOKEN]


def test_a_refused_token_is_tried_once():
    with Mock({"hello": lambda _: Last(refusal("DENIED", "a token is needed"))}) as mock:
        error = mock.knn("list", status=1).stderr
    assert "a token is needed" in error and "--token-file" in error
    assert tokens(mock) == [""]


# ---- The server's certificate ----


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("host", "listed", "options", "asked_for"),
    [
        ("localhost", "localhost", "", "localhost"),
        ("127.0.0.1", "127.0.0.1", "", None),
        ("127.0.0.1", "*.knnd.test", "--tls-name gpu.knnd.test.", "gpu.knnd.test"),
        ("localhost", "::1", "--tls-name ::1", None),
    ],
)
def test_a_verified_server_gets_the_token(authority, version, host, listed, options, asked_for):
    tls = tls_as(authority.server(listed), version=version)
    with Mock({"query": pieces(lists([1], [0]))}, tls=tls) as mock:
        line = f"query mock --self -k 1 --tls-ca ca.pem --token-file token {options}"
        assert len(rows_of(knn("--server", f"{host}:{mock.port}", *line.split()).stdout)) == 2
    assert (tokens(mock), tls.names) == ([TOKEN], [asked_for])


@pytest.mark.parametrize("version", VERSIONS)
def test_no_other_server_gets_it(authority, other_authority, version):
    for identity, options, why in [
        (authority.server("localhost"), "--tls-ca ca.pem", "is not for 127.0.0.1"),
        (authority.server(), "--tls-ca ca.pem --tls-name other.test", "is not for other.test"),
        (authority.server("a.knnd.test"), "--tls-ca ca.pem --tls-name .knnd.test", "not a name"),
        (authority.server(), "--tls-ca ca.pem --tls-name .", "not a name"),
        (authority.server(expired=True), "--tls-ca ca.pem", "has expired"),
        (authority.client("localhost"), "--tls-ca ca.pem --tls-name localhost", "purpose"),
        (other_authority.server(), "--tls-ca ca.pem", "unknown authority"),
        (authority.server(), "--tls", "unknown authority"),
    ]:
        with Mock({}, tls=tls_as(identity, version=version)) as mock:
            assert why in mock.knn(f"list --token-file token {options}", status=1).stderr
        assert mock.connections <= 1 and mock.requests == []


def test_a_ca_file_replaces_the_authorities_of_the_system(authority, other_authority):
    system = {"SSL_CERT_FILE": str(other_authority.certificate)}
    with Mock({}, tls=tls_as(other_authority.server())) as mock:
        mock.knn("list --tls", env=system)
        assert "unknown authority" in mock.knn("list --tls-ca ca.pem", env=system, status=1).stderr


def test_every_new_connection_is_verified(authority, other_authority):
    tls, impostor = tls_as(authority.server()), other_authority.server()
    script = {"list": lambda _: tls.load_cert_chain(impostor.certificate, impostor.key)}
    with Mock(script, tls=tls) as mock:
        error = mock.knn("list --tls-ca ca.pem --token-file token", status=1).stderr
    assert "cannot reconnect" in error and "unknown authority" in error
    assert (mock.connections, tokens(mock)) == (2, [TOKEN])


def test_a_plain_server_is_named_as_such():
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(refusal("LIMIT", "that frame is too long"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        error = knn("--server", address, "--tls-ca", "ca.pem", "list", status=1).stderr
        thread.join(DEADLINE)
    assert "does not speak TLS" in error


# ---- The client's certificate ----


@pytest.mark.parametrize("version", VERSIONS)
def test_a_server_may_demand_a_certificate(here, authority, other_authority, version):
    def showing(identity):
        files = f"--tls-certificate {identity.certificate} --tls-key {identity.key}"
        return f"list --tls-ca ca.pem {files}"

    ours = authority.client()
    (here / "both.pem").write_text(ours.key.read_text() + ours.certificate.read_text())
    with Mock({}, tls=tls_as(authority.server(), authority, version)) as mock:
        for line, why in [
            ("list --tls-ca ca.pem", "requires a client certificate"),
            (
                showing(other_authority.client()),
                "does not trust the client certificate's authority",
            ),
            (showing(authority.client(expired=True)), "the client certificate has expired"),
        ]:
            assert why in mock.knn(line, status=1).stderr
        assert (mock.connections, mock.requests) == (3, [])
        mock.knn(showing(ours))
        mock.knn("list --tls-ca ca.pem --tls-certificate both.pem")


def test_bad_files_are_named(authority):
    ours, other = authority.client(), authority.client()
    openssl("pkey", "-in", ours.key, "-aes128", "-passout", "pass:word", "-out", "locked.key")
    openssl("genpkey", "-algorithm", "ed25519", "-out", "edwards.key")
    showing = f"--tls-ca ca.pem --tls-certificate {ours.certificate} --tls-key"
    with Mock({}) as mock:
        for options, why in [
            ("--token-file none", "a token from none: No such file"),
            ("--token-file .", "a token from .: Is a directory"),
            ("--token-file /dev/zero", "binary"),
            ("--tls-ca none", "authorities from none: No such file"),
            ("--tls-ca token", "authorities from token: expected PEM"),
            ("--tls-ca ca.pem --tls-certificate token", "a certificate from token: expected PEM"),
            (f"{showing} none", "a key from none: No such file"),
            (f"{showing} token", "a key from token: expected a PEM private key"),
            (f"{showing} locked.key", "it is encrypted"),
            (f"{showing} {other.key}", "is not the key of"),
            (f"{showing} edwards.key", "is not the key of"),
        ]:
            assert why in mock.knn(f"list {options}", status=1).stderr
    assert mock.connections == 0
    local = ["--server", "unix:socket", "--tls-ca", "ca.pem"]
    assert "never speaks TLS" in knn("list", *local, status=1).stderr


# ---- The environment ----


def test_variables_stand_in_for_options(here, authority):
    ours = authority.client()
    env = {
        "KNND_TOKEN_FILE": "token",
        "KNND_TLS_CA": "ca.pem",
        "KNND_TLS_NAME": "gpu.test",
        "KNND_TLS_CERTIFICATE": str(ours.certificate),
        "KNND_TLS_KEY": str(ours.key),
    }
    (here / "other").write_text("other")
    with Mock({}, tls=tls_as(authority.server("gpu.test"), authority)) as mock:
        knn("list", env=env | {"KNND_SERVER": mock.address})
        mock.knn("list --token-file other", env=env)
        assert "unknown authority" in mock.knn("list", env={"KNND_TLS": "1"}, status=1).stderr
    assert tokens(mock) == [TOKEN, "other"]
    assert "No such file" in knn("--server", "unix:none", "list", env=env, status=1).stderr


def test_the_variable_for_tls_is_yes_or_no():
    with Mock({}, {}) as mock:
        for word in "no", "OFF":
            mock.knn("list", env={"KNND_TLS": word})
        assert "$KNND_TLS must be" in mock.knn("list", env={"KNND_TLS": "nein"}, status=1).stderr


def test_a_private_daemon_ignores_them():
    env = {"KNND_TOKEN_FILE": "none", "KNND_TLS_CA": "none", "KNND_TLS": "1"}
    done = knn("query", "--points", "-", "--self", "-k", 1, stdin=b"0\n1\n", env=env)
    assert len(rows_of(done.stdout)) == 2


# ---- The server's text ----


@pytest.mark.parametrize("options", ["", "--json"])
@pytest.mark.parametrize("line", ["list", "info mock", "stats"])
def test_text_from_a_server_stays_text(line, options):
    text = "a\x1b[2J\x9b\nz"
    index = INDEX | {"name": text, "columns": [text]}
    script = {
        "hello": lambda request: reply(
            request, welcome=WELCOME | {"version": text, "device": text}
        ),
        "list": lambda request: reply(request, more=True, index=index) + usual(request),
        "info": lambda request: reply(request, index=index),
        "stats": lambda request: reply(request, statistics={"counters": [{"name": text}]}),
    }
    with Mock(script) as mock:
        shown = mock.knn(f"{line} {options}").stdout
    shown = str(json.loads(shown)) if options else shown
    assert shown.count("a?[2J???z") == shown.count("[2J") > 0
