"""Runs a search as pipelined requests, and assembles its result from their replies.

All replies come from one generation of the index. After a lost connection, the search resumes where
it stopped. No result is returned until every row of it is written.
"""

import os
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._codec import Fields, Message
from ._connection import Connection, Reply
from ._deadline import TRANSIENT_ERRORS, Deadline
from ._errors import BusyError, InvalidError, StaleError, unexpected_reply
from ._inputs import I64, U32
from ._pool import Pool
from ._question import Question, RequestLimits
from ._results import REAL_DTYPES, Lists, Neighbours, Pairs
from ._threads import CopyPool

# A streamed index takes about as long over many requests as over one.
STREAMED_WINDOW_FACTOR = 4

# Each answer comes with a function that recycles its buffer. Calling that is optional.
Answers = Generator[tuple[Any, Callable[[], None]], None, None]

# Filling fresh pages takes longer than reading the socket, so other threads do it for a large
# result. With few cores, they would only take turns with the reader.
COPY_THREADS = min((os.cpu_count() or 1) // 4, 4)
MIN_THREADED_NEIGHBOURS = 1 << 20
# The first rows may have far longer lists than the rest. Room that stays unused is never touched.
MAX_SPARE_NEIGHBOURS = 1 << 26


@dataclass(frozen=True)
class Piece:
    """One checked reply. Its arrays are unaligned views of a frame, or empty if not asked for."""

    first: int  # its first row, counted from the search's first
    rows: int
    continued: bool
    counts: NDArray[Any]
    ids: NDArray[Any]
    distances: NDArray[Any]
    keys: NDArray[Any]

    def after(self, known: int) -> "Piece":
        """The piece without the first `known` neighbours of its first row."""
        counts = self.counts.copy()
        counts[0] -= known
        ids, distances, keys = self.ids[known:], self.distances[known:], self.keys[known:]
        return replace(self, counts=counts, ids=ids, distances=distances, keys=keys)


def array_of(data: memoryview, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    if len(data) != length * dtype.itemsize:
        raise unexpected_reply()
    return np.frombuffer(data, dtype)


def ids_of(body: Message, length: int, row_numbers: bool) -> NDArray[Any]:
    """A reply's labels if it has any, and otherwise its row numbers."""
    if body.labels and row_numbers:
        raise unexpected_reply()
    return array_of(body.labels, I64, length) if body.labels else array_of(body.ids, U32, length)


def decode_piece(body: Message, question: Question) -> Piece:
    """Checks that a reply's arrays fit each other and the question."""
    if (real := REAL_DTYPES.get(body.dtype)) is None:
        raise unexpected_reply()
    if question.detail == "kth":
        counts = array_of(body.counts, U32, 0)
        rows = total = len(body.distances) // real.itemsize
    else:
        rows = len(body.counts) // U32.itemsize
        counts = array_of(body.counts, U32, rows)
        total = int(counts.sum(dtype=np.int64))
        if question.k is not None and counts.max(initial=0) > question.k:
            raise unexpected_reply()

    may_continue = question.k is None and question.has_ids and rows > 0
    if body.continued and not may_continue:
        raise unexpected_reply()
    return Piece(
        body.first_row - question.first_row,
        rows,
        body.continued,
        counts,
        ids_of(body, total * question.has_ids, question.row_numbers),
        array_of(body.distances, real, total * question.has_distances),
        array_of(body.keys, real, total * question.keys),
    )


@dataclass
class Span:
    """Rows that are still unanswered."""

    first: int
    end: int
    # The first row's neighbours: how many the caller has, and how many this request has brought.
    delivered: int = 0
    seen: int = 0


class Splittable(Protocol):
    """A question that can be split into requests."""

    @property
    def name(self) -> str: ...
    @property
    def generation(self) -> int: ...
    @property
    def rows(self) -> int: ...
    def rows_per_request(
        self, first: int, limits: RequestLimits, connection: Connection
    ) -> int: ...
    def request(self, first: int, end: int, generation: int) -> Fields: ...


Q = TypeVar("Q", bound=Splittable)


class Pipeline(ABC, Generic[Q]):
    """Keeps a window of requests in flight, and sends again those that a transient error lost."""

    def __init__(self, pool: Pool, deadline: Deadline, question: Q, limits: RequestLimits) -> None:
        self.question, self.deadline = question, deadline
        self.generation = question.generation
        self._pool, self._limits = pool, limits
        self._owner = pool.temporaries.get(question.name)
        self._window = self._max_window = self._window_for(pool.saw_streamed)
        self._pending = deque([Span(0, question.rows)])
        self._in_flight: dict[int, Span] = {}

    def answers(self, has_deadline: bool = True) -> Answers:
        while True:
            try:
                with self._pool.lease(self.deadline, self._owner) as connection:
                    while self._pending or self._in_flight:
                        self._send_requests(connection, has_deadline)
                        reply = connection.receive()
                        if (answer := self._handle_reply(reply)) is not None:
                            yield answer, partial(connection.recycle, reply.frame)
                return
            except TRANSIENT_ERRORS as failure:
                self._pending.extendleft(reversed(self._in_flight.values()))
                self._in_flight.clear()
                self._window = 1
                self.deadline.back_off(failure)

    def _send_requests(self, connection: Connection, has_deadline: bool) -> None:
        while self._pending and len(self._in_flight) < self._window:
            span = self._pending.popleft()
            end = span.first + self.question.rows_per_request(span.first, self._limits, connection)
            if end < span.end:
                self._pending.appendleft(Span(end, span.end))
                span.end = end
            span.seen = 0
            request = self.question.request(span.first, span.end, self.generation)
            timeout_ms = self.deadline.timeout_ms if has_deadline else None
            self._in_flight[connection.send({"timeout_ms": timeout_ms, **request})] = span

    def _handle_reply(self, reply: Reply) -> object:
        span, more = self._in_flight[reply.message.id], reply.message.more
        if not more:
            del self._in_flight[reply.message.id]
        if isinstance(error := reply.error, BusyError) and not more:
            # The window shrinks to the number of requests that the server has accepted.
            self._pending.appendleft(span)
            self._window = max(len(self._in_flight), 1)
            if not self._in_flight:
                self.deadline.back_off(error)
            return None
        if not more:
            self._window = min(self._window + 1, self._max_window)
        return self._parse_reply(reply, span)

    @abstractmethod
    def _parse_reply(self, reply: Reply, span: Span) -> object:
        """Checks a reply, and moves the span past it. Returns what is new in it, or None."""

    def _pin(self, generation: int, is_streamed: bool = False) -> None:
        """Holds the search to the generation that answered, and sizes the window for that index."""
        if generation == 0:
            raise unexpected_reply()
        if self.generation not in (0, generation):
            raise StaleError(f"index '{self.question.name}' was replaced during the search")
        self.generation = generation
        self._pool.saw_streamed = is_streamed
        is_throttled = self._window < self._max_window
        self._max_window = self._window_for(is_streamed)
        self._window = min(self._window, self._max_window) if is_throttled else self._max_window

    def _window_for(self, is_streamed: bool) -> int:
        window = self._limits.window
        return window * STREAMED_WINDOW_FACTOR if is_streamed and window > 1 else window


class Search(Pipeline[Question]):
    """Searches points, and yields the Pairs of each request, or Pieces with each neighbour once."""

    _dtype: int | None = None

    def _parse_reply(self, reply: Reply, span: Span) -> Piece | Pairs | None:
        if self.question.edges is None:
            return self._parse_piece(reply, span)
        return self._parse_pairs(reply, self.question.bins)

    def _parse_pairs(self, reply: Reply, bins: int) -> Pairs:
        body = reply.body("pairs")
        counts = array_of(body.counts, I64, bins)
        if reply.message.more or (counts < 0).any():
            raise unexpected_reply()
        self._pin(body.generation, body.streamed)
        self.deadline.note_progress()
        return Pairs(counts=counts, below=body.below, above=body.above, generation=self.generation)

    def _parse_piece(self, reply: Reply, span: Span) -> Piece | None:
        body = reply.body("neighbours")
        piece = decode_piece(body, self.question)
        expected = span.end - span.first
        is_whole = piece.rows == expected and not piece.continued
        fits = piece.rows <= expected if reply.message.more else is_whole
        self._pin(body.generation, body.streamed)
        if piece.first != span.first or not fits or self._dtype not in (None, body.dtype):
            raise unexpected_reply()
        self._dtype = body.dtype
        if piece.rows == 0:
            return piece
        fresh = self._advance(span, piece)
        if fresh is not None:
            self.deadline.note_progress()
        return fresh

    @staticmethod
    def _advance(span: Span, piece: Piece) -> Piece | None:
        """Moves the span past the piece, and returns its new part: a retried list starts again."""
        known = span.delivered - span.seen
        ends_a_list = piece.rows > 1 or not piece.continued
        if ends_a_list:
            if known > 0 and known > piece.counts[0]:
                raise unexpected_reply()
            span.first += piece.rows - piece.continued
            span.delivered = span.seen = 0
        if piece.continued:
            span.seen += int(piece.counts[-1])
        if not ends_a_list and span.seen <= span.delivered:
            return None
        span.delivered = span.seen
        return piece.after(known) if known else piece


def _allocate(question: Question, shape: tuple[int, int], real: np.dtype[Any]) -> Neighbours:
    distances = np.empty(shape, real) if question.has_distances else None
    keys = np.empty(shape, real) if question.keys else None
    ids, counts = np.empty(shape, np.int64), np.empty(shape[0], np.int64)
    return Neighbours(ids=ids, counts=counts, generation=0, _distances=distances, _keys=keys)


def _check_out(out: Neighbours, wanted: Neighbours) -> None:
    def layout(found: Neighbours) -> list[object]:
        arrays = found.ids, found.counts, found._distances, found._keys
        return [None if each is None else (each.shape, each.dtype, each.strides) for each in arrays]

    if not isinstance(out, Neighbours) or layout(out) != layout(wanted):
        raise InvalidError("`out` must be the result of a search with the same shape and type")


def _store(found: Neighbours, piece: Piece, release: Callable[[], None]) -> None:
    rows, k = slice(piece.first, piece.first + piece.rows), found.ids.shape[1]
    found.counts[rows] = piece.counts
    present = None if len(piece.ids) == piece.rows * k else np.arange(k) < found.counts[rows, None]
    for table, values, padding in (
        (found.ids, piece.ids, -1),
        (found._distances, piece.distances, np.inf),
        (found._keys, piece.keys, np.inf),
    ):
        if table is None:
            continue
        if present is None:
            table[rows] = values.reshape(-1, k)
        else:
            table[rows] = padding
            table[rows][present] = values
    release()


def neighbours(search: Search, k: int, out: Neighbours | None) -> Neighbours:
    question = search.question
    threads = COPY_THREADS if question.rows * k >= MIN_THREADED_NEIGHBOURS else 0
    with closing(search.answers()) as answers:
        piece, release = next(answers)  # the first piece tells the index's dtype
        found = _allocate(question, (question.rows, k), piece.distances.dtype)
        if out is not None:
            _check_out(out, found)
            found = out
        _store(found, piece, release)
        CopyPool(threads).run(partial(_store, found, *answer) for answer in answers)
    return replace(found, generation=search.generation)


def column(search: Search) -> NDArray[Any]:
    """One number for each row: its k-th distance, or its count."""
    is_kth = search.question.detail == "kth"
    found = np.empty(0)
    with closing(search.answers()) as answers:
        for nth, (piece, release) in enumerate(answers):
            values = piece.distances if is_kth else piece.counts
            if nth == 0:
                found = np.empty(search.question.rows, values.dtype if is_kth else np.int64)
            found[piece.first : piece.first + piece.rows] = values
            release()
    return found


class _GrowingArray:
    """An array that is sized by its share so far, and so is seldom copied."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._array, self._length = np.empty(0, dtype), 0

    def extend(self, values: NDArray[Any], share: float) -> None:
        start, self._length = self._length, self._length + len(values)
        if self._length > len(self._array):
            expected = min(self._length / share, self._length + MAX_SPARE_NEIGHBOURS)
            grown = np.empty(int(expected * 1.5), self._array.dtype)
            grown[:start] = self._array[:start]
            self._array = grown
        self._array[start : self._length] = values

    def finish(self) -> NDArray[Any]:
        self._array.resize(self._length, refcheck=False)
        return self._array


def _joined(search: Search, pieces: Iterator[Piece], rows: int) -> Lists:
    """Joins the consecutive pieces of so many rows, while the server works on later ones."""
    question, first = search.question, next(pieces)
    offsets = np.zeros(rows + 1, np.int64)
    real = first.distances.dtype
    ids, distances, keys = _GrowingArray(np.int64), _GrowingArray(real), _GrowingArray(real)
    for piece in chain([first], pieces):
        start = 1 + piece.first - first.first
        offsets[start:][: piece.rows] += piece.counts
        for array, values in (ids, piece.ids), (distances, piece.distances), (keys, piece.keys):
            array.extend(values, (start + piece.rows) / len(offsets))
    return Lists(
        ids=ids.finish(),
        offsets=offsets.cumsum(),
        generation=search.generation,
        first_row=question.first_row + first.first,
        continued=piece.continued,
        _distances=distances.finish() if question.has_distances else None,
        _keys=keys.finish() if question.keys else None,
    )


def _in_order(answers: Answers) -> Iterator[Piece]:
    """Each piece once all earlier rows have come. Its buffer is recycled when the next is taken."""
    early: defaultdict[int, deque[tuple[Piece, Callable[[], None]]]] = defaultdict(deque)
    row = 0
    for answer in answers:
        early[answer[0].first].append(answer)
        while early.get(row):
            piece, release = early[row].popleft()
            yield piece
            release()
            row += piece.rows - piece.continued


def lists(search: Search) -> Lists:
    with closing(search.answers()) as answers:
        return _joined(search, _in_order(answers), search.question.rows)


def stream(search: Search) -> Generator[Lists, None, None]:
    search.deadline.restart_timeout()
    with closing(search.answers(has_deadline=False)) as answers:
        for piece, release in answers:
            found = _joined(search, iter([piece]), piece.rows)
            release()
            if piece.rows > 0:
                yield found
                search.deadline.restart_timeout()


def pairs(search: Search) -> Pairs:
    counts, below, above = np.zeros(search.question.bins, np.int64), 0, 0
    with closing(search.answers()) as answers:
        for part, _ in answers:
            counts += part.counts
            below += part.below
            above += part.above
    return Pairs(counts=counts, below=below, above=above, generation=search.generation)
