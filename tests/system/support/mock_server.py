"""Servers of one index, "mock", that answer as a test tells them to."""

import socket
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

from programs import DEADLINE, knn
from wire import CODES, Reply, Request, framed

WELCOME = {"protocol": 1, "version": "mock", "device": "none", "max_frame": 1 << 20, "max_k": 9}
INDEX = {"name": "mock", "generation": 5, "dtype": 1, "dimensions": 1, "points": 2, "rows": 2}


def reply(request, **fields):
    return framed(Reply(id=request.id, **fields).SerializeToString())


def refusal(code, message, id=0):
    """An Error, which without an id is about the connection."""
    number = next(number for number, name in CODES.items() if name == code)
    error = {"code": number, "message": message, "retry": code in ("BUSY", "DEADLINE")}
    return framed(Reply(id=id, error=error).SerializeToString())


def usual(request):
    """The reply to anything but a query."""
    bodies = {
        "hello": {"welcome": WELCOME},
        "info": {"index": INDEX},
        "upload_commit": {"index": INDEX},
        "stats": {"statistics": {}},
    }
    return reply(request, **bodies.get(request.WhichOneof("body"), {"done": {}}))


class Last(bytes):
    """An answer after which the server hangs up."""


class Fatal(Last):
    """An answer after which the server also stops listening."""


# What a proxy may do to a connection for which it finds no server.


def close_at_once(connection):
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(1 << 16):
        pass


def reset_at_once(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def reset_on_hearing(connection):
    connection.recv(1)


def tls_as(identity, clients=None, version=ssl.TLSVersion.TLSv1_3):
    """A server's context, whose `names` are those that clients asked for."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.certificate, identity.key)
    context.maximum_version = version
    context.names = []
    context.sni_callback = lambda connection, name, context: context.names.append(name)
    if clients:
        context.load_verify_locations(clients.certificate)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class Mock:
    """Serves each connection by the next script, and any later ones by the last.

    A script maps kinds of request to answers. An answer is a function of the request that returns
    bytes, or None to hang up; or a list of such functions to use in turn, whose last repeats.
    A script may instead be a function, which gets the bare socket."""

    def __init__(self, *scripts, tls=None):
        self.requests, self.connections = [], 0
        self._scripts, self._tls, self._threads = scripts, tls, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._start(self._accept)

    def knn(self, line, **options):
        return knn("--server", self.address, *line.split(), **options)

    def got(self, kind):
        return [getattr(each, kind) for each in self.requests if each.HasField(kind)]

    def stop_listening(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stop_listening()
        for thread in self._threads:
            thread.join(DEADLINE)
        self._listener.close()

    def _start(self, work, *arguments):
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self):
        with suppress(OSError):
            while connection := self._listener.accept()[0]:
                script = self._scripts[min(self.connections, len(self._scripts) - 1)]
                self.connections += 1
                self._start(self._serve, connection, script)

    def _serve(self, connection, script):
        with connection, suppress(ConnectionError, ssl.SSLError):
            if callable(script):
                script(connection)
            elif self._tls:
                with self._tls.wrap_socket(connection, server_side=True) as secured:
                    self._converse(secured, script)
            else:
                self._converse(connection, script)

    def _answer(self, script, kind):
        answer = script.get(kind, usual)
        if not isinstance(answer, list):
            return answer
        return answer[min(len(self.got(kind)), len(answer)) - 1]

    def _converse(self, connection, script):
        with connection.makefile("rb") as stream:
            while header := stream.read(4):
                (size,) = struct.unpack("<I", header)
                if len(message := stream.read(size)) < size:
                    return
                request = Request.FromString(message)
                self.requests.append(request)
                data = self._answer(script, request.WhichOneof("body"))(request)
                if isinstance(data, Fatal):
                    self.stop_listening()
                connection.sendall(data or b"")
                if data is None or isinstance(data, Last):
                    return


@contextmanager
def serving(*answers):
    """Answers the queries of each connection with the next answer."""
    with Mock(*({"query": answer} for answer in answers)) as mock:
        yield mock.address


def knn_with(answer, line, **options):
    """Runs a command, given as one line, against a server with that answer."""
    with serving(answer) as address:
        return knn("--server", address, *line.split(), **options)


def packed(code, *values):
    return struct.pack(f"{len(values)}{code}", *values)


def pieces(*all_fields):
    """An answer of a Neighbours with each of these sets of fields, which may include `more`."""

    def answer(request):
        data = b""
        for nth, fields in enumerate(all_fields, 1):
            piece = {"generation": 5, "dtype": 1, "more": nth < len(all_fields)} | fields
            data += reply(request, more=piece.pop("more"), neighbours=piece)
        return data

    return answer


def lists(*rows, **changes):
    """The fields of a piece whose rows have these ids, each at a distance equal to it."""
    ids = [id for row in rows for id in row]
    counts = packed("I", *map(len, rows))
    return {"counts": counts, "ids": packed("I", *ids), "distances": packed("f", *ids)} | changes


def pairs(*counts, more=False, **changes):
    fields = {"generation": 5, "counts": packed("Q", *counts)} | changes
    return lambda request: reply(request, more=more, pairs=fields)
