"""Pipelines a question's requests on one generation, and goes on after a break where it stopped."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from numpy.typing import NDArray

from ._codec import Fields
from ._connection import Connection, Reply
from ._errors import BusyError, StaleError, misfit
from ._patience import PASSING, Patience
from ._piece import Piece, array_of, piece_of
from ._pool import Pool
from ._question import Portion, Question
from ._runs import I64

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
