"""Searches of points: their replies, checked, and their way through a region."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _region, _threads
from ._codec import Bytes, Fields, Message
from ._connection import Connection, Reply
from ._deadline import Deadline
from ._errors import unexpected_reply
from ._inputs import I64, U32, copy_rows
from ._pipeline import Answers, Opening, Pipeline, Span
from ._pool import Pool
from ._question import Question
from ._region import Slot, Slots
from ._results import REAL_DTYPES, Pairs
from ._threads import CopyPool

# The length of a list within a radius, until a reply shows better.
GUESSED_NEIGHBOURS = 16
# With fewer requests in flight, a search waits for the next one's queries and not for a reply.
MIN_IN_FLIGHT = 3
# NumPy's reductions are slow to start, so Python adds up so few counts.
FEW_COUNTS = 64

_empty = cache(partial(np.empty, 0))


@dataclass(slots=True)
class Piece:
    """One checked reply. Its arrays are views of a frame or a region, or empty if not asked for.

    With a k, whoever takes the neighbours calls check_counts(), which may be on another thread.
    """

    first: int  # its first row, counted from the search's first
    rows: int
    continued: bool
    counts: NDArray[Any]
    ids: NDArray[Any]
    distances: NDArray[Any]
    keys: NDArray[Any]

    def check_counts(self, k: int | None) -> None:
        """Checks that the counts add up to the neighbours, and that none is above k."""
        if self.rows <= FEW_COUNTS:
            counts = self.counts.tolist()
            fits = sum(counts) == len(self.ids) and not (k and counts and max(counts) > k)
        elif k and len(self.ids) == self.rows * k:
            fits = (self.counts == k).all()
        else:
            fits = self.counts.sum(dtype=I64) == len(self.ids) and not (k and self.counts.max() > k)
        if not fits:
            raise unexpected_reply()

    def after(self, known: int) -> "Piece":
        """The piece without the first `known` neighbours of its first row."""
        counts = self.counts.copy()
        counts[0] -= known
        ids, distances, keys = self.ids[known:], self.distances[known:], self.keys[known:]
        return replace(self, counts=counts, ids=ids, distances=distances, keys=keys)


def array_of(data: Bytes, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    if len(data) != length * dtype.itemsize:
        raise unexpected_reply()
    return np.frombuffer(data, dtype) if length else _empty(dtype)


def ids_of(body: Message, row_numbers: bool) -> NDArray[Any]:
    """A reply's labels if it has any, and otherwise its row numbers."""
    if not body.labels:
        return array_of(body.ids, U32, len(body.ids) // 4)
    if row_numbers:
        raise unexpected_reply()
    return array_of(body.labels, I64, len(body.labels) // 8)


def decode_piece(body: Message, question: Question) -> Piece:
    """Checks that a reply's arrays fit each other and the question."""
    if (real := REAL_DTYPES.get(body.dtype)) is None:
        raise unexpected_reply()
    ids = ids_of(body, question.row_numbers)
    if question.has_counts:
        rows, total = len(body.counts) // 4, len(ids)
    else:
        rows = total = len(body.distances) // real.itemsize
    is_list = question.k is None and question.has_ids
    if (len(ids) and not question.has_ids) or (body.continued and not (is_list and rows)):
        raise unexpected_reply()
    piece = Piece(
        body.first_row - question.first_row,
        rows,
        body.continued,
        array_of(body.counts, U32, rows * question.has_counts),
        ids,
        array_of(body.distances, real, total * question.has_distances),
        array_of(body.keys, real, total * question.has_keys),
    )
    if is_list:
        piece.check_counts(None)
    return piece


class Search(Pipeline[Question]):
    """Searches points, and yields the Pairs of each request, or Pieces with each neighbour once."""

    _dtype: int | None = None
    # Whoever takes the answers may copy them here. The search ends only when those jobs have.
    copies = CopyPool(0)

    def _parse_reply(self, reply: Reply, span: Span) -> Piece | Pairs | None:
        if self.question.edges is not None:
            return self._parse_pairs(reply)
        body = reply.body("neighbours")
        if body.shared:
            if reply.slot is None:
                raise unexpected_reply()
            reply.slot.resolve(body)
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

    def _parse_pairs(self, reply: Reply) -> Pairs:
        body = reply.body("pairs")
        counts = array_of(body.counts, I64, self.question.bins)
        if reply.message.more or (counts < 0).any():
            raise unexpected_reply()
        self._pin(body.generation, body.streamed)
        self.deadline.note_progress()
        return Pairs(counts=counts, below=body.below, above=body.above, generation=self.generation)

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


@dataclass(slots=True)
class Staged:
    """A request that has its slot, into which a thread may still be copying its queries."""

    span: Span
    slot: Slot
    spans: Fields
    is_ready: bool


class BulkSearch(Search):
    """A search that is large enough for copy threads, and for a region if the server is near."""

    def __init__(self, pool: Pool, deadline: Deadline, question: Question) -> None:
        super().__init__(pool, deadline, question, question.limits)
        self._least_row_bytes = question.row_bytes + question.reply_bytes(question.k or 0, 4, 4)
        # The room that a row's answer takes. Only a reply tells the index's types.
        self._reply_bytes = question.reply_bytes(question.k or GUESSED_NEIGHBOURS, 8, 8)
        is_stream = self._window == 1  # it may be left suspended, and has no copies to overlap
        self.copies = _threads.copy_pool(0 if is_stream else question.rows * self._least_row_bytes)
        self._slots: Slots | None = None
        self._staged: deque[Staged] = deque()

    def answers(self, opening: Opening | None = None) -> Answers:
        with self.copies:
            yield from super().answers(opening)

    def _forget_connection(self) -> None:
        self._pending.extendleft(each.span for each in reversed(self._staged))
        self._staged.clear()
        self._slots = None
        super()._forget_connection()

    def _parse_reply(self, reply: Reply, span: Span) -> Piece | Pairs | None:
        piece = super()._parse_reply(reply, span)
        if isinstance(piece, Piece) and piece.rows:
            # Lists vary in length, so they get room to spare.
            neighbours = self.question.k or 2 * len(piece.ids) // piece.rows + 1
            id_bytes = piece.ids.itemsize if len(piece.ids) else I64.itemsize
            real_bytes = piece.distances.itemsize
            self._reply_bytes = self.question.reply_bytes(neighbours, id_bytes, real_bytes)
        return piece

    def _send_requests(self, connection: Connection) -> None:
        rows_left = self.question.rows - self._pending[0].first if self._pending else 0
        if rows_left and connection.wants_region(rows_left * self._least_row_bytes):
            if self._in_flight:
                return
            connection.ask_for_region()
        if connection.region is not None:
            self._slots = self._slots or Slots(connection.region, self.question.shared_limits.bytes)
            self._stage_requests(connection, self._slots)
            self._send_staged(connection)
        # A streamed index needs more requests in flight than a region holds.
        if connection.region is None or self._is_streamed or not self._in_flight:
            super()._send_requests(connection)
        if not self._in_flight:
            self.copies.await_all()  # before another call can have the connection, and its region

    def _stage_requests(self, connection: Connection, slots: Slots) -> None:
        question = self.question
        self.deadline.check()  # a forked child must not write to its parent's region
        rows = min(
            slots.capacity // max(question.row_bytes + self._reply_bytes, 1),
            question.rows_per_request(0, question.shared_limits, connection),
        )
        while rows and self._pending and len(self._in_flight) + len(self._staged) < self._window:
            if slot := slots.take():
                self._staged.append(self._stage(self._next_span(rows), slot))
            elif self._in_flight or self._staged or not self.copies.await_one():
                return

    def _stage(self, span: Span, slot: Slot) -> Staged:
        def copy() -> None:
            copy_rows(array, queries)
            staged.is_ready = True

        question = self.question
        spans: dict[str, Fields] = {}
        staged = Staged(span, slot, spans, is_ready=question.table is None)
        if question.table is not None:
            queries = question.table.values[span.first : span.end]
            array, spans["shared_coordinates"] = slot.place(queries.shape, question.dtype)
            self.copies.submit(copy)
        if question.edges is None:
            spans["room"] = slot.room
        return staged

    def _send_staged(self, connection: Connection) -> None:
        while self._staged and len(self._in_flight) < self._window:
            if self._staged[0].is_ready:
                staged = self._staged.popleft()
                first, end = staged.span.first, staged.span.end
                request = self.question.request(first, end, self.generation, staged.spans)
                self._send(connection, staged.span, request, staged.slot)
            elif len(self._in_flight) < MIN_IN_FLIGHT or self._is_streamed:
                connection.write()
                self.copies.await_one()
            else:
                return


def rough_bytes(question: Question) -> int:
    """About how much a search moves, both ways."""
    return question.rows * (question.row_bytes + 16 * (question.k or GUESSED_NEIGHBOURS))


def search_for(pool: Pool, deadline: Deadline, question: Question) -> Search:
    if rough_bytes(question) < _region.MIN_SHARED_BYTES:
        return Search(pool, deadline, question, question.limits)
    return BulkSearch(pool, deadline, question)
