"""Runs a question as pipelined requests.

All replies come from one generation of the index. After a lost connection, the pipeline resumes
where it stopped.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ._codec import Fields
from ._connection import Connection, Reply
from ._deadline import TRANSIENT_ERRORS, Deadline
from ._errors import BusyError, StaleError, unexpected_reply
from ._pool import Lease, Pool
from ._question import RequestLimits
from ._region import Slot

# A streamed index takes about as long over many requests as over one.
STREAMED_WINDOW_FACTOR = 4

# Each answer comes with a function to call when its arrays are no longer needed.
Release = Callable[[], None]
Answer = tuple[Any, Release]
Answers = Generator[Answer, None, None]


@dataclass(slots=True)
class Span:
    """Rows that are still unanswered."""

    first: int
    end: int
    # The first row's neighbours: how many the caller has, and how many this request has brought.
    delivered: int = 0
    seen: int = 0


class Opening(NamedTuple):
    """One request for all rows, which a pipeline takes over at its first reply."""

    lease: Lease
    reply: Reply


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
        self.sends_timeout = True  # whether the server is told of the deadline
        self._pool, self._limits = pool, limits
        self._owner = pool.temporaries.get(question.name)
        self._is_streamed = pool.saw_streamed
        self._window = self._max_window = self._full_window()
        self._pending = deque((Span(0, question.rows),))
        self._in_flight: dict[int, Span] = {}

    def answers(self, opening: Opening | None = None) -> Answers:
        while True:
            try:
                lease = opening.lease if opening else self._pool.lease(self.deadline, self._owner)
                with lease as connection:
                    if opening:
                        reply, opening = opening.reply, None
                        self._in_flight[reply.message.id] = self._pending.pop()
                        yield from self._handle_reply(reply)
                    self._send_requests(connection)
                    while self._in_flight:
                        yield from self._handle_reply(connection.receive())
                        self._send_requests(connection)
                return
            except TRANSIENT_ERRORS as failure:
                self._forget_connection()
                self.deadline.back_off(failure)

    def _forget_connection(self) -> None:
        self._pending.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        self._window = 1

    def _send_requests(self, connection: Connection) -> None:
        """Fills the window. It leaves no request in flight only if all rows are answered."""
        while self._pending and len(self._in_flight) < self._window:
            first = self._pending[0].first
            span = self._next_span(self.question.rows_per_request(first, self._limits, connection))
            self._send(connection, span, self.question.request(first, span.end, self.generation))

    def _next_span(self, max_rows: int) -> Span:
        span = self._pending.popleft()
        if (end := span.first + max_rows) < span.end:
            self._pending.appendleft(Span(end, span.end))
            span.end = end
        return span

    def _send(
        self, connection: Connection, span: Span, request: Fields, slot: Slot | None = None
    ) -> None:
        span.seen = 0
        timeout_ms = self.deadline.timeout_ms if self.sends_timeout else None
        self._in_flight[connection.send(request, timeout_ms, slot)] = span

    def _handle_reply(self, reply: Reply) -> tuple[Answer, ...]:
        """Returns the reply's answer, if it has anything new."""
        span, more = self._in_flight[reply.message.id], reply.message.more
        if not more:
            del self._in_flight[reply.message.id]
        if isinstance(error := reply.error, BusyError) and not more:
            # The window shrinks to the number of requests that the server has accepted.
            self._pending.appendleft(span)
            self._window = max(len(self._in_flight), 1)
            if not self._in_flight:
                self.deadline.back_off(error)
        else:
            if not more and self._window < self._max_window:
                self._window += 1
            if (answer := self._parse_reply(reply, span)) is not None:
                return ((answer, reply.release),)
        reply.release()
        return ()

    @abstractmethod
    def _parse_reply(self, reply: Reply, span: Span) -> object:
        """Checks a reply, and moves the span past it. Returns what is new in it, or None."""

    def _pin(self, generation: int, is_streamed: bool = False) -> None:
        """Holds the search to the generation that answered, and sizes the window for that index."""
        if generation == 0:
            raise unexpected_reply()
        if self.generation and self.generation != generation:
            raise StaleError(f"index '{self.question.name}' was replaced during the search")
        self.generation = generation
        self._pool.saw_streamed = is_streamed
        if is_streamed != self._is_streamed:
            self._is_streamed, is_throttled = is_streamed, self._window < self._max_window
            self._max_window = self._full_window()
            self._window = min(self._window, self._max_window) if is_throttled else self._max_window

    def _full_window(self) -> int:
        window = self._limits.window
        return window * STREAMED_WINDOW_FACTOR if self._is_streamed and window > 1 else window
