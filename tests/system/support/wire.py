"""A client in stock protobuf, which shares nothing with libknnd but the schema."""

import socket
import struct
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory

from programs import BUILD, DEADLINE

SCHEMA = descriptor_pb2.FileDescriptorSet.FromString(
    (BUILD / "tests/system/knnd.desc").read_bytes()
)
_messages = message_factory.GetMessages(SCHEMA.file)
Request, Reply = _messages["knnd.Request"], _messages["knnd.Reply"]
CODES = {value.number: value.name[len("CODE_") :] for value in SCHEMA.file[0].enum_type[0].value}
TYPES = {np.dtype("f4"): 1, np.dtype("f8"): 2}
REALS = {number: dtype for dtype, number in TYPES.items()}


def framed(message):
    return struct.pack("<I", len(message)) + message


def table(points, dtype=None):
    """Arrays keep their type, and lists become float64."""
    return np.ascontiguousarray(points, dtype or getattr(points, "dtype", "f8"))


class RefusedError(Exception):
    def __init__(self, error):
        self.code, self.message, self.retry = CODES[error.code], error.message, error.retry
        super().__init__(f"{self.code}: {self.message}")


@dataclass
class Answers:
    counts: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    keys: np.ndarray
    labels: np.ndarray
    generation: int
    pieces: int

    def row(self, nth):
        """The ids and distances of one query, as lists."""
        end = int(self.counts[: nth + 1].sum())
        span = slice(end - int(self.counts[nth]), end)
        return self.ids[span].tolist(), self.distances[span].tolist()


@dataclass
class Pairs:
    below: int
    counts: list
    above: int


def joined(pieces):
    """The Answers in a request's Neighbours, with each continued list made whole."""
    row, counts, carried = pieces[0].first_row, [], 0
    for piece in pieces:
        assert (piece.first_row, piece.generation) == (row, pieces[0].generation)
        here = np.frombuffer(piece.counts, "u4").copy()
        rows = len(here) or len(piece.distances) // REALS[piece.dtype].itemsize
        here[:1] += carried
        whole = rows - piece.continued
        carried = here[-1] if piece.continued else 0
        counts.append(here[:whole])
        row += whole
    assert not pieces[-1].continued
    real = REALS[pieces[0].dtype]
    arrays = [
        np.frombuffer(b"".join(getattr(piece, field) for piece in pieces), dtype)
        for field, dtype in (("ids", "u4"), ("distances", real), ("keys", real), ("labels", "i8"))
    ]
    return Answers(np.concatenate(counts), *arrays, pieces[0].generation, len(pieces))


def dial(address):
    if address.startswith("unix:"):
        local = socket.socket(socket.AF_UNIX)
        local.settimeout(DEADLINE)
        local.connect(address.removeprefix("unix:"))
        return local
    host, port = address.rsplit(":", 1)
    remote = socket.create_connection((host, int(port)), DEADLINE)
    remote.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return remote


class Client:
    """Of a Daemon, or of an address. `tls` is an SSLContext."""

    def __init__(self, daemon, greet=True, token="", tls=None):
        self.socket = dial(getattr(daemon, "address", daemon))
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self._stream = self.socket.makefile("rb")
        self._last_id = 0
        self.owner = None  # that each request names
        self._early = defaultdict(list)
        try:
            if greet:
                self.welcome = self.call(hello={"protocol": 1, "token": token}).welcome
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def send(self, suffix=b"", **fields):
        self._last_id += 1
        message = Request(id=self._last_id, owner=self.owner, **fields).SerializeToString()
        self.socket.sendall(framed(message + suffix))
        return self._last_id

    def next_reply(self):
        """None once the server has closed."""
        if not (header := self._stream.read(4)):
            return None
        size = int.from_bytes(header, "little")
        if len(header) < 4 or len(message := self._stream.read(size)) < size:
            raise ConnectionResetError("the server hung up within a reply")
        return Reply.FromString(message)

    def replies(self, request):
        """All the replies to a request. Those to others are kept for later."""
        found = self._early[request]
        while not found or found[-1].more:
            reply = self.next_reply()
            if reply is None:
                raise ConnectionResetError("the server hung up")
            if reply.id == 0:
                raise RefusedError(reply.error)
            self._early[reply.id].append(reply)
        del self._early[request]
        if found[-1].HasField("error"):
            raise RefusedError(found[-1].error)
        return found

    def call(self, **fields):
        return self.replies(self.send(**fields))[-1]

    def stats(self):
        return {each.name: each.value for each in self.call(stats={}).statistics.counters}

    def names(self):
        return [reply.index.name for reply in self.replies(self.send(list={}))[:-1]]

    def drop_if_present(self, name):
        """Drop any index of that name, which an empty one could not replace."""
        if name in self.names():
            self.call(drop={"name": name})

    def upload(self, name, points, labels=None, **options):
        """Begin an upload and send its points."""
        points = table(points)
        begin = {"name": name, "dtype": TYPES[points.dtype], "dimensions": points.shape[1]}
        upload = self.send(upload_begin=begin | {"labelled": labels is not None} | options)
        self.replies(upload)
        step = max(100_000 // (points.shape[1] * points.itemsize), 1)
        for first in range(0, len(points), step):
            piece = {"upload": upload, "coordinates": points[first : first + step].tobytes()}
            if labels is not None:
                piece["labels"] = table(labels[first : first + step], "i8").tobytes()
            self.call(upload_piece=piece)
        return upload

    def load(self, name, points, **options):
        return self.call(upload_commit={"upload": self.upload(name, points, **options)}).index

    def start(self, name, points, timeout_ms=0, **options):
        """Send any question. With `points` None, the options say where the queries come from."""
        query = {"name": name}
        if points is not None:
            points = table(points)
            query["coordinates"] = points.tobytes()
            query["dtype"], query["dimensions"] = TYPES[points.dtype], points.shape[1]
        for field in options.keys() & {"radii", "edges"}:
            if not isinstance(options[field], bytes):
                options[field] = table(options[field], "f8").tobytes()
        return self.send(query=query | options, timeout_ms=timeout_ms)

    def answers(self, request):
        """Answers, or Pairs if it asked for those."""
        replies = self.replies(request)
        if not replies[0].HasField("pairs"):
            return joined([reply.neighbours for reply in replies])
        (pairs,) = (reply.pairs for reply in replies)
        return Pairs(pairs.below, np.frombuffer(pairs.counts, "u8").tolist(), pairs.above)

    def ask(self, name, points, **options):
        return self.answers(self.start(name, points, **options))

    def start_query(self, name, points, k, **options):
        return self.start(name, points, k=k, **options)

    def query(self, name, points, k, **options):
        return self.ask(name, points, k=k, **options)

    def start_histogram(self, name, bins, where=None):
        """Both are by column: its edges, and its (low, high)."""
        asked = {
            "name": name,
            "bins": [{"column": c, "edges": table(bins[c], "f8").tobytes()} for c in bins],
            "where": [{"column": c, "low": a, "high": b} for c, (a, b) in (where or {}).items()],
        }
        return self.send(histogram=asked)

    def tallies(self, request):
        """Each has the form of Pairs."""
        (reply,) = self.replies(request)
        return [
            Pairs(each.below, np.frombuffer(each.counts, "u8").tolist(), each.above)
            for each in reply.tallies.tallies
        ]

    def histogram(self, name, bins, where=None):
        return self.tallies(self.start_histogram(name, bins, where))


@contextmanager
def refused(code, words=""):
    with pytest.raises(RefusedError) as caught:
        yield
    assert caught.value.code == code and words in caught.value.message, caught.value


def closing_error(client):
    """The Error with which the daemon closes a connection."""
    reply = client.next_reply()
    assert reply.id == 0 and client.next_reply() is None
    return RefusedError(reply.error)
