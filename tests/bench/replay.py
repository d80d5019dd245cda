"""A server that searches nothing, so that a client's own speed shows. Every neighbour is row 0."""

import multiprocessing
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Thread

import numpy as np

from knnd import _codec
from knnd._codec import Fields, Message

MAX_FRAME = 16 << 20
WELCOME = {"protocol": 1, "device": "a replay", "max_frame": MAX_FRAME, "max_k": 1 << 16}


@cache
def canned(rows: int, k: int) -> Fields:
    zeros = np.full(rows * k, 0, np.uint32)
    return {"counts": np.full(rows, k, np.uint32), "ids": zeros, "distances": zeros}


def answer(request: Message, dimensions: int) -> Fields:
    index = {"generation": 1, "dtype": 1}
    if request.hello:
        return {"welcome": WELCOME}
    if query := request.query:
        arrays = canned(len(query.coordinates) // (4 * dimensions), query.k)
        return {"neighbours": {**index, "first_row": query.first_row, **arrays}}
    return {"index": {**index, "dimensions": dimensions, "points": 1 << 16, "rows": 1 << 16}}


def converse(connection: socket.socket, dimensions: int) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    frame = memoryview(bytearray(MAX_FRAME))
    with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
        while size := int.from_bytes(stream.read(4), "little"):
            stream.readinto(frame[:size])
            request = _codec.decode("Request", frame[:size])
            parts = _codec.encode("Reply", {"id": request.id, **answer(request, dimensions)})
            connection.sendmsg([sum(map(len, parts)).to_bytes(4, "little"), *parts])


def serve(listener: socket.socket, dimensions: int) -> None:
    while True:
        Thread(target=converse, args=(listener.accept()[0], dimensions), daemon=True).start()


@contextmanager
def serving(dimensions: int) -> Iterator[str]:
    """Yields its address. It has a process of its own, and so its own interpreter's lock."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=serve, args=(listener, dimensions)
        )
        process.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
