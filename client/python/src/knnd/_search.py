"""Runs a search as pipelined requests, and assembles its result from their replies."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._codec import Fields, Message
from ._connection import Connection, Reply
from ._deadline import PASSING, Patience
from ._errors import BusyError, InvalidError, StaleError, misfit
from ._inputs import I64, U32
from ._pool import Pool
from ._question import Portion, Question
from ._results import REAL_DTYPES, Integers, Lists, Neighbours, Pairs, Reals
from ._threads import Scribes


@dataclass(frozen=True)
class Piece:
    """Its arrays are unaligned views of a frame. Those that were not asked for are empty."""

    first: int  # among the search's rows
    rows: int
    continued: bool
    counts: NDArray[Any]
    ids: NDArray[Any]
    distances: NDArray[Any]
    keys: NDArray[Any]

    def after(self, known: int) -> "Piece":
        """Without that many neighbours of its first row."""
        counts = self.counts.copy()
        counts[0] -= known
        ids, distances, keys = self.ids[known:], self.distances[known:], self.keys[known:]
        return replace(self, counts=counts, ids=ids, distances=distances, keys=keys)


def array_of(data: memoryview, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    if len(data) != length * dtype.itemsize:
        raise misfit()
    return np.frombuffer(data, dtype)


def piece_of(said: Message, question: Question) -> Piece:
    if (real := REAL_DTYPES.get(said.dtype)) is None:
        raise misfit()
    if question.detail == "kth":
        counts = array_of(said.counts, U32, 0)
        rows = total = len(said.distances) // real.itemsize
    else:
        rows = len(said.counts) // U32.itemsize
        counts = array_of(said.counts, U32, rows)
        total = int(counts.sum(dtype=np.int64))
        if question.k is not None and counts.max(initial=0) > question.k:
            raise misfit()

    may_continue = question.k is None and question.has_ids and rows > 0
    if (said.continued and not may_continue) or (said.labels and question.row_numbers):
        raise misfit()
    ids, id_type = (said.labels, I64) if said.labels else (said.ids, U32)
    return Piece(
        said.first_row - question.first_row,
        rows,
        said.continued,
        counts,
        array_of(ids, id_type, total * question.has_ids),
        array_of(said.distances, real, total * question.has_distances),
        array_of(said.keys, real, total * question.keys),
    )


# A streamed index takes about as long over many requests as over one.
STREAMED_WIDENING = 4


@dataclass
class Span:
    """Rows that are still unanswered."""

    first: int
    end: int
    # Of the first row's list: how much has been passed on, and how much this request has brought.
    delivered: int = 0
    seen: int = 0


@dataclass(frozen=True)
class Tally:
    """One request's pairs."""

    counts: NDArray[Any]
    below: int
    above: int


# With the answer comes a function to call, if at all, once nothing needs its arrays.
Answers = Generator[tuple[Any, Callable[[], None]], None, None]


class Divisible(Protocol):
    """A question that can be cut into requests."""

    @property
    def name(self) -> str: ...
    @property
    def generation(self) -> int: ...
    @property
    def rows(self) -> int: ...
    def rows_per_request(self, first: int, portion: Portion, connection: Connection) -> int: ...
    def about(self, first: int, end: int, generation: int) -> Fields: ...


Q = TypeVar("Q", bound=Divisible)


class Pipeline(ABC, Generic[Q]):
    def __init__(self, pool: Pool, patience: Patience, question: Q, portion: Portion) -> None:
        self.question, self.patience = question, patience
        self.generation = question.generation
        self._pool, self._portion = pool, portion
        self._owner = pool.temporaries.get(question.name)
        self._window = self._widest = self._window_for(pool.saw_streamed)
        self._waiting = deque([Span(0, question.rows)])
        self._asked: dict[int, Span] = {}

    def answers(self, is_timed_whole: bool = True) -> Answers:
        while True:
            try:
                with self._pool.lease(self.patience, self._owner) as connection:
                    while self._waiting or self._asked:
                        self._ask(connection, is_timed_whole)
                        reply = connection.receive()
                        if (answer := self._take(reply)) is not None:
                            yield answer, partial(connection.recycle, reply.frame)
                return
            except PASSING as failure:
                self._waiting.extendleft(reversed(self._asked.values()))
                self._asked.clear()
                self._window = 1
                self.patience.pause(failure)

    def _ask(self, connection: Connection, has_deadline: bool) -> None:
        while self._waiting and len(self._asked) < self._window:
            span = self._waiting.popleft()
            end = span.first + self.question.rows_per_request(span.first, self._portion, connection)
            if end < span.end:
                self._waiting.appendleft(Span(end, span.end))
                span.end = end
            span.seen = 0
            request = self.question.about(span.first, span.end, self.generation)
            timeout_ms = self.patience.timeout_ms if has_deadline else None
            self._asked[connection.send({"timeout_ms": timeout_ms, **request})] = span

    def _take(self, reply: Reply) -> object:
        span, more = self._asked[reply.message.id], reply.message.more
        if not more:
            del self._asked[reply.message.id]
        if isinstance(error := reply.error, BusyError) and not more:
            # As many as the server has taken is as many as it wants.
            self._waiting.appendleft(span)
            self._window = max(len(self._asked), 1)
            if not self._asked:
                self.patience.pause(error)
            return None
        if not more:
            self._window = min(self._window + 1, self._widest)
        return self._answer(reply, span)

    @abstractmethod
    def _answer(self, reply: Reply, span: Span) -> object:
        """Checks a reply, and moves the span past it. Returns what is new in it, or None."""

    def _pin(self, generation: int, is_streamed: bool = False) -> None:
        if generation == 0:
            raise misfit()
        if self.generation not in (0, generation):
            raise StaleError(f"index '{self.question.name}' was replaced during the search")
        self.generation = generation
        self._pool.saw_streamed = is_streamed
        is_held_back = self._window < self._widest
        self._widest = self._window_for(is_streamed)
        self._window = min(self._window, self._widest) if is_held_back else self._widest

    def _window_for(self, is_streamed: bool) -> int:
        window = self._portion.window
        return window * STREAMED_WIDENING if is_streamed and window > 1 else window


class Search(Pipeline[Question]):
    """Its answers are a Tally for each request for pairs, or else Pieces that hold every neighbour
    once."""

    _dtype: int | None = None

    def _answer(self, reply: Reply, span: Span) -> Piece | Tally | None:
        if self.question.edges is None:
            return self._take_piece(reply, span)
        return self._take_tally(reply, self.question.bins)

    def _take_tally(self, reply: Reply, bins: int) -> Tally:
        said = reply.body("pairs")
        counts = array_of(said.counts, I64, bins)
        if reply.message.more or (counts < 0).any():
            raise misfit()
        self._pin(said.generation, said.streamed)
        self.patience.progress()
        return Tally(counts, said.below, said.above)

    def _take_piece(self, reply: Reply, span: Span) -> Piece | None:
        said = reply.body("neighbours")
        piece = piece_of(said, self.question)
        awaited = span.end - span.first
        is_whole = piece.rows == awaited and not piece.continued
        fits = piece.rows <= awaited if reply.message.more else is_whole
        self._pin(said.generation, said.streamed)
        if piece.first != span.first or not fits or self._dtype not in (None, said.dtype):
            raise misfit()
        self._dtype = said.dtype
        if piece.rows == 0:
            return piece
        news = self._advance(span, piece)
        if news is not None:
            self.patience.progress()
        return news

    @staticmethod
    def _advance(span: Span, piece: Piece) -> Piece | None:
        """Returns what is new, since a list that was broken off comes again from its start."""
        known = span.delivered - span.seen
        ends_a_list = piece.rows > 1 or not piece.continued
        if ends_a_list:
            if known > 0 and known > piece.counts[0]:
                raise misfit()
            span.first += piece.rows - piece.continued
            span.delivered = span.seen = 0
        if piece.continued:
            span.seen += int(piece.counts[-1])
        if not ends_a_list and span.seen <= span.delivered:
            return None
        span.delivered = span.seen
        return piece.after(known) if known else piece


# Filling fresh pages takes longer than reading the socket, so other threads do it in bulk.
# With few cores they would only take turns with the reader.
SCRIBES = min((os.cpu_count() or 1) // 4, 4)
WORTH_SCRIBES = 1 << 20  # neighbours


def _blank(question: Question, shape: tuple[int, int], real: np.dtype[Any]) -> Neighbours:
    distances = np.empty(shape, real) if question.has_distances else None
    keys = np.empty(shape, real) if question.keys else None
    ids, counts = np.empty(shape, np.int64), np.empty(shape[0], np.int64)
    return Neighbours(ids=ids, counts=counts, generation=0, _distances=distances, _keys=keys)


def _check_fit(out: Neighbours, blank: Neighbours) -> None:
    def layout(found: Neighbours) -> list[object]:
        arrays = found.ids, found.counts, found._distances, found._keys
        return [None if each is None else (each.shape, each.dtype, each.strides) for each in arrays]

    if not isinstance(out, Neighbours) or layout(out) != layout(blank):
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
    scribes = SCRIBES if question.rows * k >= WORTH_SCRIBES else 0
    with closing(search.answers()) as answers:
        piece, release = next(answers)  # which tells the index's dtype
        found = _blank(question, (question.rows, k), piece.distances.dtype)
        if out is not None:
            _check_fit(out, found)
            found = out
        _store(found, piece, release)
        Scribes(scribes).do(partial(_store, found, *answer) for answer in answers)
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


def _joined(search: Search, pieces: list[Piece]) -> Lists:
    """They must be consecutive."""
    question, first, last = search.question, pieces[0], pieces[-1]
    offsets = np.zeros(last.first + last.rows - first.first + 1, np.int64)
    for piece in pieces:
        offsets[1 + piece.first - first.first :][: piece.rows] += piece.counts
    ids: Integers = np.concatenate([piece.ids for piece in pieces], dtype=np.int64)
    distances: Reals = np.concatenate([piece.distances for piece in pieces])
    keys: Reals = np.concatenate([piece.keys for piece in pieces])
    return Lists(
        ids=ids,
        offsets=offsets.cumsum(),
        generation=search.generation,
        first_row=question.first_row + first.first,
        continued=last.continued,
        _distances=distances if question.has_distances else None,
        _keys=keys if question.keys else None,
    )


def lists(search: Search) -> Lists:
    with closing(search.answers()) as answers:
        pieces = [piece for piece, _ in answers]
    # The sort is stable, and so keeps the parts of a long list in order. Empty pieces go first.
    return _joined(search, sorted(pieces, key=lambda piece: (piece.first, piece.rows > 0)))


def stream(search: Search) -> Generator[Lists, None, None]:
    search.patience.renew()
    with closing(search.answers(is_timed_whole=False)) as answers:
        for piece, release in answers:
            found = _joined(search, [piece])
            release()
            if piece.rows > 0:
                yield found
                search.patience.renew()


def pairs(search: Search) -> Pairs:
    counts, below, above = np.zeros(search.question.bins, np.int64), 0, 0
    with closing(search.answers()) as answers:
        for tally, _ in answers:
            counts += tally.counts
            below += tally.below
            above += tally.above
    return Pairs(counts=counts, below=below, above=above, generation=search.generation)
