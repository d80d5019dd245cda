"""A server of one index, "mock", that answers queries as a test tells it to."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress

from programs import knn
from wire import Reply, Request, framed

WELCOME = {"version": 1, "server": "mock", "device": "none", "max_frame": 1 << 20, "max_k": 9}
INDEX = {"name": "mock", "generation": 5, "type": 1, "dimensions": 1, "points": 2, "rows": 2}


def reply(request, **fields):
    return framed(Reply(id=request.id, **fields).SerializeToString())


@contextmanager
def serving(*answers):
    """Serves one connection with each answer: the bytes for a query, or None to hang up."""

    def serve(answer, *later):
        connection = listener.accept()[0]
        if later:
            threading.Thread(target=serve, args=later, daemon=True).start()
        with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
            while header := stream.read(4):
                request = Request.FromString(stream.read(*struct.unpack("<I", header)))
                fixed = {"hello": {"welcome": WELCOME}, "info": {"index": INDEX}}
                kind = request.WhichOneof("body")
                data = answer(request) if kind == "query" else reply(request, **fixed.get(kind, {}))
                if data is None:
                    return
                connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, args=answers, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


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
            piece = {"generation": 5, "type": 1, "more": nth < len(all_fields)} | fields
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
