"""What a peer that has shown no token can make the daemon hold. Run with -s to see the figures."""

import resource
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, PIPE

import pytest

from credentials import QUERY_TOKEN, Secrets
from programs import Daemon, eventually
from wire import Client, closing_error, dial

KIB = 1024
LONGEST_GREETING, LONGEST_CHAIN = 4 * KIB, 8 * KIB
HANDSHAKE, CLIENT_HELLO = 22, 1
UNFINISHED_GREETING = struct.pack("<I", LONGEST_GREETING) + bytes(LONGEST_GREETING - 1)
UNFINISHED_RECORD = b"\x17\x03\x03" + struct.pack(">H", 16 * KIB) + bytes(16 * KIB - 1)


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def secured(secrets):
    with Daemon(*secrets.tokens, *secrets.tls, "--hello-timeout", 0) as running:
        yield running


def sized(width, body):
    return len(body).to_bytes(width, "big") + body


def records(content):
    parts = (content[at : at + 16 * KIB] for at in range(0, len(content), 16 * KIB))
    return b"".join(bytes([HANDSHAKE, 3, 3]) + sized(2, part) for part in parts)


def client_hello(padding=0, has_key=True):
    """The least that TLS 1.3 accepts. Without a key, the server asks for a second one."""
    x25519 = b"\x00\x1d"
    extensions = {
        10: sized(2, x25519),
        13: sized(2, b"\x04\x03"),
        21: bytes(padding),
        43: sized(1, b"\x03\x04"),
        51: sized(2, x25519 + sized(2, bytes(range(32))) if has_key else b""),
    }
    listed = b"".join(kind.to_bytes(2, "big") + sized(2, body) for kind, body in extensions.items())
    suites = sized(2, b"\x13\x01")
    body = b"\x03\x03" + bytes(32) + sized(1, b"") + suites + sized(1, b"\0") + sized(2, listed)
    return bytes([CLIENT_HELLO]) + sized(3, body)


def next_record(peer):
    """Its type, or None once the daemon has closed."""
    with peer.makefile("rb", buffering=0) as stream, suppress(ConnectionResetError):
        if header := stream.read(5):
            left = int.from_bytes(header[3:], "big")
            while left > 0:
                left -= len(stream.read(left))
            return header[0]
    return None


def read_to_end(peer):
    while next_record(peer) is not None:
        pass


# ---- The limits ----


def test_a_greeting_has_at_most_4_kib(secured, secrets):
    with Client(secured, greet=False, tls=secrets.context()) as client:
        client.socket.sendall(struct.pack("<I", LONGEST_GREETING + 1))
        assert "limit of 4096 (for a greeting)" in closing_error(client).message


@pytest.mark.parametrize("is_retry", [False, True], ids=["first", "second"])
@pytest.mark.parametrize(
    "hello",
    [records(client_hello(9 * KIB)), records(client_hello(60 * KIB)[:100])],
    ids=["sent", "only claimed"],
)
def test_no_client_hello_may_be_long(secured, is_retry, hello):
    with dial(secured.address) as peer:
        if is_retry:
            peer.sendall(records(client_hello(has_key=False)))
            assert next_record(peer) == HANDSHAKE
        peer.sendall(hello)
        read_to_end(peer)
        secured.await_log(f":{peer.getsockname()[1]}: its ClientHello is too long")


def test_one_within_the_limit_is_answered_however_it_arrives(secured):
    hello = records(client_hello(7 * KIB))
    with dial(secured.address) as peer, Client(secured, greet=False):
        peer.sendall(records(client_hello(has_key=False)))
        assert next_record(peer) == HANDSHAKE
        for at in range(len(hello)):
            peer.sendall(hello[at : at + 1])
        assert HANDSHAKE in (next_record(peer), next_record(peer))


def test_a_handshake_may_begin_with_one_byte(secured, secrets):
    hello = records(client_hello())
    with dial(secured.address) as peer:
        peer.sendall(hello[:1])
        for _ in range(3):  # by then, every loop has had its chance to misjudge
            Client(secured, token=QUERY_TOKEN, tls=secrets.context()).close()
        peer.sendall(hello[1:])
        assert next_record(peer) == HANDSHAKE


def test_asking_to_renegotiate_ends_the_connection(secured):
    command = ["openssl", "s_client", "-connect", secured.address, "-tls1_2"]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, bufsize=0) as peer:
        peer.stdin.write(b"R\n")
        secured.await_log("it tried to renegotiate")


# ---- The memory ----


def sending(data):
    def stall(peer):
        peer.sendall(data)
        return peer

    return stall


def in_handshake(peer):
    peer.sendall(records(client_hello(7 * KIB)))
    assert next_record(peer) == HANDSHAKE
    peer.sendall(UNFINISHED_RECORD)
    return peer


def after_handshake(context):
    def stall(peer):
        peer = context.wrap_socket(peer, server_hostname="localhost")
        peer.sendall(UNFINISHED_GREETING)
        socket.socket.sendall(peer, UNFINISHED_RECORD)
        return peer

    return stall


def before_its_proof(context):
    """Sends its certificates, which anyone may copy, and not the signature that takes the key."""

    def stall(peer):
        heard, said = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(heard, said, server_hostname="localhost")
        while tls.version() is None:
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                peer.sendall(said.read())
                heard.write(peer.recv(64 * KIB))
        for _ in ("ChangeCipherSpec", "Certificate"):
            header = said.read(5)
            peer.sendall(header + said.read(int.from_bytes(header[3:], "big")))
        return peer

    return stall


def cost_of_each(daemon, stack, stall, count, member):
    """They stay open, so that no later one reuses their memory."""
    before, connections = daemon.resident_bytes(), daemon.metrics()["connections"]
    for _ in range(count):
        stack.enter_context(stall(dial(daemon.address)))
    eventually(lambda: daemon.metrics()["connections"] == connections + count)
    for _ in range(3):  # turns of the loop, in which it reads them all
        member.stats()
    return (daemon.resident_bytes() - before) / count


def padded_identity(secrets, size):
    """With as many needless certificates as a chain of that size has room for."""
    identity = secrets.authority.client()
    pem = identity.certificate.read_text()
    identity.certificate.write_text(pem * (size // (len(ssl.PEM_cert_to_DER_cert(pem)) + 6)))
    return identity


def test_a_chain_of_certificates_may_not_be_long(secrets):
    with Daemon(*secrets.certified) as daemon:
        Client(
            daemon, tls=secrets.context(identity=padded_identity(secrets, LONGEST_CHAIN))
        ).close()
        with pytest.raises(ssl.SSLError):
            Client(daemon, tls=secrets.context(identity=padded_identity(secrets, 9 * KIB)))
        daemon.await_log("excessive message size")


@pytest.mark.unsanitized  # the sanitizers take memory of their own
@pytest.mark.parametrize("way", ["plain", "tls", "certified"])
def test_an_unauthenticated_peer_costs_little_memory(secrets, way):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    context = secrets.context(identity=padded_identity(secrets, LONGEST_CHAIN))
    stages = {  # how to stall, and the most KiB that it may cost
        "plain": {
            "silent": (sending(b""), 4),
            "in its greeting": (sending(UNFINISHED_GREETING), 8),
        },
        "tls": {
            "silent": (sending(b""), 4),
            "in its ClientHello": (sending(records(client_hello(7 * KIB))[:-1]), 80),
            "in the handshake": (in_handshake, 96),
            "in its greeting": (after_handshake(context), 64),
        },
        "certified": {"before its proof": (before_its_proof(context), 256)},
    }
    options = [*secrets.tokens, *getattr(secrets, way, []), "--hello-timeout", 0]
    with Daemon(*options, "--loops", 1, "--http", "127.0.0.1:0") as daemon, ExitStack() as stack:
        member = Client(daemon, token=QUERY_TOKEN, tls=None if way == "plain" else context)
        stack.enter_context(member)
        for stage, (stall, most) in stages[way].items():
            cost = cost_of_each(daemon, stack, stall, 200, member) / KIB
            print(f"{way}, {stage}: {cost:.1f} KiB")
            assert cost < most, stage
