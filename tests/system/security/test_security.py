"""Tokens, TLS and addresses, against the real daemon."""

import json
import socket
import ssl
import subprocess

import numpy as np
import pytest

import matching
from credentials import ADMIN_TOKEN, QUERY_TOKEN, VERSIONS, WRONG_TOKEN, Authority, Secrets
from programs import DEADLINE, Daemon, check_config, eventually, knn, rows_of
from wire import Client, Request, closing_error, framed, refused

LINE = np.arange(2000, dtype="f4").reshape(-1, 1)
ASK = {"name": "line", "own_rows": 1}
READING = [
    {"list": {}},
    {"info": {"name": "line"}},
    {"stats": {}},
    {"cancel": {"id": 99}},
    {"keep_alive": {}},
    {"query": ASK | {"k": 1}},
    {"histogram": {"name": "line", "bins": [{"edges": np.array([0, 9], "<f8").tobytes()}]}},
    {"match": {"name": "words", "k": 1, "dtype": matching.TOKENS}},
]
CHANGING = [
    {"upload_begin": {"name": "line", "dtype": 1, "dimensions": 1}},
    {"drop": {"name": "line"}},
]
CONTINUING = [{"upload_piece": {"upload": 2}}, {"upload_commit": {"upload": 2}}]
SHARING = [{"share": {"size": 1 << 20}}]


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def secured(secrets):
    """With tokens and TLS, a Unix socket at `local`, and LINE loaded."""
    local = f"unix:{secrets.folder}/socket"
    more = ["--listen", local, "--http", "127.0.0.1:0", "--max-client-queue", "1M"]
    with Daemon(*secrets.tokens, *secrets.tls, *more) as running:
        running.local = local
        with Client(local, token=ADMIN_TOKEN) as admin:
            admin.load("line", LINE)
            matching.load(admin, "words", ["a word"], matching.TOKENS)
        yield running
        assert "s3cret" not in running.log + running.get("/metrics")[1]


@pytest.fixture(params=["unix", *VERSIONS], ids=lambda way: getattr(way, "name", way))
def connect(request, secured, secrets):
    if request.param == "unix":
        return lambda **options: Client(secured.local, **options)
    return lambda **options: Client(secured, tls=secrets.context(request.param), **options)


# ---- Tokens ----


def test_every_kind_of_request_is_tried_here():
    tried = {name for request in READING + CHANGING + CONTINUING + SHARING for name in request}
    kinds = {field.name for field in Request.DESCRIPTOR.oneofs_by_name["body"].fields}
    assert tried == kinds - {"hello"}


def test_nothing_is_served_before_the_greeting(connect):
    for request in READING + CHANGING + CONTINUING + SHARING:
        with connect(greet=False) as client:
            client.send(**request)
            assert closing_error(client).code == "PROTOCOL"


def test_only_a_whole_token_will_do(connect):
    near = [ADMIN_TOKEN[:-1], ADMIN_TOKEN.upper(), *(ADMIN_TOKEN + end for end in "= \n\0")]
    for token in ["", "\0", WRONG_TOKEN, "s3cret" * 600, *near]:
        with connect(greet=False) as client:
            greeting = Request(id=1, hello={"protocol": 1, "token": token})
            drop = Request(id=2, drop={"name": "line"})
            client.socket.sendall(b"".join(framed(m.SerializeToString()) for m in (greeting, drop)))
            error = closing_error(client)
        assert (error.code, error.retry) == ("DENIED", False) and "s3cret" not in error.message
    with connect(token=QUERY_TOKEN) as client:
        assert "line" in client.names()


def test_a_greeting_in_an_unknown_version_ends_the_connection(connect):
    with connect(greet=False) as client:
        client.send(hello={"protocol": 0, "token": ADMIN_TOKEN})
        error = closing_error(client)
    assert error.code == "UNSUPPORTED" and "speaks protocol version 1" in error.message


def test_a_query_token_reads_and_changes_nothing(connect):
    with connect(token=QUERY_TOKEN) as client:
        assert not client.welcome.admin
        for request in CHANGING:
            with refused("DENIED", "admin token"):
                client.call(**request)
        for request in CONTINUING:
            with refused("NOT_FOUND"):
                client.call(**request)
        for request in READING:
            client.call(**request)
        assert client.query("line", LINE[7:8], 1).row(0) == ([7], [0])
        client.owner = bytes(range(16))
        with refused("DENIED", "admin token"):
            client.call(keep_alive={})


def test_an_admin_token_does_everything(connect):
    with connect(token=ADMIN_TOKEN) as client:
        assert client.welcome.admin
        for request in READING:
            client.call(**request)
        assert client.load("other", LINE[:3]).points == 3
        client.call(drop={"name": "other"})
        assert "other" not in client.names()


def test_a_second_greeting_is_judged_afresh(connect):
    with connect(token=ADMIN_TOKEN) as client:
        upload = client.upload("other", LINE[:3])
        assert not client.call(hello={"protocol": 1, "token": QUERY_TOKEN}).welcome.admin
        with refused("DENIED"):
            client.call(upload_commit={"upload": upload})
        client.send(hello={"protocol": 1, "token": WRONG_TOKEN})
        assert closing_error(client).code == "DENIED"


@pytest.mark.parametrize("role", ["query", "admin"])
def test_anonymous_is_the_least_that_anyone_gets(secrets, role):
    with Daemon(*secrets.tokens, "--anonymous", role) as daemon:
        for token in ["", QUERY_TOKEN, ADMIN_TOKEN]:
            is_admin = role == "admin" or token == ADMIN_TOKEN
            with Client(daemon, token=token) as client:
                assert client.welcome.admin == is_admin and client.names() == []
                with refused("NOT_FOUND" if is_admin else "DENIED"):
                    client.call(drop={"name": "none"})
        with refused("DENIED", "does not accept"):
            Client(daemon, token=WRONG_TOKEN)


def test_a_daemon_without_tokens_ignores_one(daemon):
    with Client(daemon, token=WRONG_TOKEN) as client:
        assert client.welcome.admin


# ---- Addresses ----


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "[::ffff:0.0.0.0]:0"])
def test_other_hosts_are_let_in_only_on_purpose(secrets, address):
    listen = ["--listen", "127.0.0.1:0", "--listen", address]
    for options in [[], secrets.tls]:
        assert f"other hosts can reach {address}" in check_config(*listen, *options, status=2)
    for options in [secrets.tokens[:2], secrets.tokens[2:], secrets.certified]:
        check_config(*listen, *options)
    check_config(*listen, "--anonymous", "query")


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1:0", "127.8.9.10:0", "[::1]:0", "[::ffff:127.0.0.1]:0", "localhost:0", "unix:x"],
)
def test_this_host_needs_no_setting(address):
    assert check_config("--listen", address) == ""


def test_a_start_refuses_as_the_check_does():
    with Daemon("--listen", "0.0.0.0:0", wait=False) as daemon:
        daemon.status = daemon.process.wait(DEADLINE)
        assert daemon.status == 2 and "--anonymous admin" in daemon.log


# ---- TLS ----


@pytest.mark.parametrize("size", [0, 14, 780], ids=["short", "22 bytes", "0x316 bytes"])
def test_a_plain_client_is_told_to_speak_tls(secured, size):
    """The longer ones start as a TLS record does."""
    with Client(secured, greet=False) as client:
        client.send(hello={"protocol": 1, "token": "x" * size})
        error = closing_error(client)
    assert error.code == "PROTOCOL" and "only TLS" in error.message


def test_a_tls_client_of_a_plain_port_fails_at_once(daemon, secrets):
    with pytest.raises(ssl.SSLError):
        Client(daemon, tls=secrets.context())


@pytest.mark.parametrize(
    ("offer", "why"),
    [
        ("-tls1_1 -cipher ALL:@SECLEVEL=0", "alert protocol version"),
        ("-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA", "alert handshake failure"),
    ],
)
def test_old_versions_and_ciphers_are_refused(secured, offer, why):
    command = ["openssl", "s_client", "-connect", secured.address, *offer.split()]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=DEADLINE)
    assert why in done.stderr


@pytest.mark.parametrize("version", VERSIONS)
def test_no_session_can_be_resumed(secured, secrets, version):
    with Client(secured, token=QUERY_TOKEN, tls=secrets.context(version)) as client:
        assert client.socket.version() == version.name.replace("_", ".")
        assert not client.socket.session.has_ticket and client.socket.session.id == b""


def test_a_damaged_record_ends_only_its_connection(secured, secrets):
    with Client(secured, token=QUERY_TOKEN, tls=secrets.context()) as other_client:
        for _ in range(6):  # on every loop
            with Client(secured, token=QUERY_TOKEN, tls=secrets.context()) as client:
                socket.socket.sendall(client.socket, b"\x17\x03\x03\x00\x20" + bytes(32))
                with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
                    client.next_reply()
            assert "line" in other_client.names()


def test_client_certificates(secrets, tmp_path):
    ours, theirs = secrets.authority, Authority(tmp_path, "other")
    unfit = [None, theirs.client(), ours.client(expired=True), ours.server()]
    with Daemon(*secrets.certified, "--listen", f"unix:{tmp_path}/socket") as daemon:
        for version in VERSIONS:
            for identity in unfit:
                with pytest.raises(ssl.SSLError, match="ALERT"):
                    Client(daemon, tls=secrets.context(version, identity))
            with Client(daemon, tls=secrets.context(version, ours.client())) as client:
                assert client.welcome.admin
        eventually(lambda: daemon.log.count("TLS failed with 127.0.0.1:") == 2 * len(unfit))
        assert "certificate has expired" in daemon.log

        trusting = ["list", "--tls-ca", ours.certificate]
        assert "requires a client certificate" in daemon.knn(*trusting, status=1).stderr
        identity = ours.client()
        daemon.knn(*trusting, "--tls-certificate", identity.certificate, "--tls-key", identity.key)
        knn("--server", f"unix:{tmp_path}/socket", "list")


def test_chains_and_a_token_on_top(secrets, tmp_path):
    """The server sends its chain, and trusts a branch of the authority without its root."""
    branch = Authority(tmp_path, "branch", parent=secrets.authority)
    server, chain = branch.server(), tmp_path / "chain.pem"
    chain.write_text(server.certificate.read_text() + branch.certificate.read_text())
    tls = ["--tls-certificate", chain, "--tls-key", server.key]
    with Daemon(*tls, "--tls-client-ca", branch.certificate, *secrets.tokens) as daemon:
        member = secrets.context(identity=branch.client())
        Client(daemon, token=QUERY_TOKEN, tls=member).close()
        with refused("DENIED", "needs a token"):
            Client(daemon, tls=member)
        with pytest.raises(ssl.SSLError, match="ALERT"):
            Client(
                daemon, token=QUERY_TOKEN, tls=secrets.context(identity=secrets.authority.client())
            )


# ---- Traffic ----


def test_requests_that_follow_the_greeting_unanswered_are_all_served(connect):
    """They share records, and cross their ends, in every way."""
    counts = [1, 2, 1000, 1, 4093, 3, 20_000, *[1] * 300]
    requests = [Request(id=1, hello={"protocol": 1, "token": QUERY_TOKEN})]
    for nth, count in enumerate(counts):
        points = np.full(count, nth, "f4").tobytes()
        query = {"name": "line", "k": 1, "dtype": 1, "dimensions": 1, "coordinates": points}
        requests.append(Request(id=2 + nth, query=query | {"detail": "DETAIL_IDS"}))
    with connect(greet=False) as client:
        client.socket.sendall(b"".join(framed(each.SerializeToString()) for each in requests))
        for nth, count in enumerate(counts):
            assert client.answers(2 + nth).ids.tolist() == [nth] * count


def test_large_frames_both_ways(connect):
    nearest = np.random.default_rng(1).integers(len(LINE), size=300_000)
    with connect(token=QUERY_TOKEN) as client:
        answers = client.query("line", LINE[nearest] + np.float32(0.25), 1)
    assert np.array_equal(answers.ids, nearest) and (answers.distances == 0.25).all()


def test_a_slow_reader_gets_every_byte(secured, connect):
    """Its 16 MB are more than the sockets hold, so writes stop in the middle of records."""
    k = 1000
    with connect(token=QUERY_TOKEN) as client, connect(token=QUERY_TOKEN) as observer:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        sent = [client.start_query("line", np.full((200, 1), -1, "f4"), k) for _ in range(10)]
        small = [client.send(info={"name": "line"}) for _ in range(10)]
        eventually(lambda: observer.stats()["queue_bytes"] >= 1 << 20)
        for request in sent:
            answers = client.answers(request)
            assert np.array_equal(answers.ids, np.tile(np.arange(k), 200))
            assert np.array_equal(answers.distances, answers.ids + 1)
        assert all(client.replies(request)[0].index.points == len(LINE) for request in small)


def test_knn_with_tokens_and_tls(secured, secrets, here):
    np.save("points.npy", LINE)
    np.save("queries.npy", LINE[:200] + np.float32(0.25))
    trust = ["--tls-ca", secrets.authority.certificate]
    admin, reader = ([*trust, "--token-file", f] for f in (secrets.admin_file, secrets.query_file))

    assert "only TLS" in secured.knn("list", status=1).stderr
    assert "--token-file" in secured.knn("list", *trust, status=1).stderr
    assert "admin token" in secured.knn("load", "copy", "points.npy", *reader, status=1).stderr
    secured.knn("load", "copy", "points.npy", *admin)
    found = rows_of(secured.knn("query", "copy", "queries.npy", "-k", 1, *reader).stdout)
    assert [row[2:] for row in found] == [(nth, 0.25) for nth in range(200)]

    bench = ["bench", "copy", "queries.npy", "-k", 50, "--seconds", 0.1, "--connections", 4]
    for load in (["--request-size", 1000], ["--rate", 200]):
        assert secured.json(*bench, *load, "--verify", "points.npy", *reader)["checked"] > 0
    assert "needs a token" in secured.knn(*bench, *trust, status=1).stderr

    assert "admin token" in secured.knn("drop", "copy", *reader, status=1).stderr
    knn("--server", secured.local, "drop", "copy", "--token-file", secrets.admin_file)


# ---- Clients' text ----

CONTROLS = [b"a\nerror: forged", b"a\r", b"a\x1b[2J", b"a\xc2\x9b", b"a\xff", b"a\xc3", b"a\0b"]
PUNCTUATED = ['a"} 1', "a\\", "<3>forged", "%s%n", "é\u2028", "a,'b'"]


def send_bytes(client, text, **fields):
    """Send a request with these bytes for each "@": stock protobuf would refuse some."""
    request = json.loads(json.dumps(fields).replace("@", "@" * len(text)))
    message = Request(id=1000, **request).SerializeToString()
    client.socket.sendall(framed(message.replace(b"@" * len(text), text)))
    return client.replies(1000)


def test_a_name_that_is_not_plain_is_refused_and_never_shown(secured):
    begin = {"name": "@", "dtype": 1, "dimensions": 1}
    named = [{"info": {"name": "@"}}, {"drop": {"name": "@"}}, {"upload_begin": begin}]
    named.append({"query": ASK | {"name": "@", "k": 1}})
    with Client(secured.local, token=ADMIN_TOKEN) as client:
        before = secured.log
        for text in CONTROLS + [each.encode() for each in PUNCTUATED]:
            for request in named:
                with refused("INVALID"):
                    send_bytes(client, text, **request)
        for text in CONTROLS:
            with refused("INVALID"):
                send_bytes(client, text, upload_begin=begin | {"name": "a", "columns": ["@"]})
    assert secured.log == before


def test_any_other_name_of_a_column_stays_text(secured, secrets):
    with Client(secured.local, token=ADMIN_TOKEN) as client:
        client.load("odd", np.zeros((1, len(PUNCTUATED)), "f4"), columns=PUNCTUATED)
    access = ["--server", secured.local, "--token-file", secrets.query_file, "--json"]
    assert json.loads(knn("info", "odd", *access).stdout)["columns"] == PUNCTUATED
    scraped = secured.get("/metrics")[1]
    assert 'knnd_index_points{index="odd"} 1\n' in scraped
    assert "forged" not in secured.log + scraped
