"""Assembles a search's result from its pieces. None is returned until every row is written."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._codec import Message
from ._deadline import TRANSIENT_ERRORS, Deadline
from ._errors import InvalidError
from ._inputs import I64, U32
from ._pipeline import Answers, Opening, Release
from ._pool import Pool
from ._question import Question
from ._results import Lists, Neighbours, Pairs
from ._search import Piece, Search, decode_piece, rough_bytes, search_for
from ._threads import Job

# A search for neighbours that moves no more than this goes as one request, and seldom needs a
# pipeline, which would add a third to the time that Python spends on it.
MAX_LONE_BYTES = 1 << 14
HUGE_PAGE_BYTES = 2 << 20
# NumPy lets other threads run only during a write of some hundreds of elements.
TOUCHED_BYTES = 4096
# The first rows may have far longer lists than the rest. Room that stays unused is never touched.
MAX_SPARE_NEIGHBOURS = 1 << 26

Layout = tuple[tuple[int, ...], np.dtype[Any]] | None  # None for an array that was not asked for


def _touch_last_page(part: NDArray[Any]) -> None:
    """Faults in the last huge page that starts in a part of a new array.

    The next part begins in that page. Its thread touches its own last page first, and then finds
    this one ready; two threads that fault on one page would each clear a page of their own.
    """
    tail = (part.__array_interface__["data"][0] + part.nbytes - 1) % HUGE_PAGE_BYTES + 1
    if tail <= part.nbytes:
        part.reshape(-1).view(np.uint8)[-tail:][:TOUCHED_BYTES] = 0


def _store(part: NDArray[Any], values: ArrayLike, touches: bool) -> None:
    if touches:
        _touch_last_page(part)
    part[:] = values


def _store_all(
    search: Search, answers: Iterator[tuple[Piece, Release]], jobs_for: Callable[[Piece], list[Job]]
) -> None:
    def run(job: Job, left: list[Release]) -> None:
        job()
        left.pop()()

    for piece, release in answers:
        jobs = jobs_for(piece)
        left = [release] + [lambda: None] * (len(jobs) - 1)  # the last to end releases the piece
        for job in jobs:
            search.copies.submit(partial(run, job, left))


def _arrays(found: Neighbours) -> list[NDArray[Any] | None]:
    return [found.ids, found.counts, found._distances, found._keys]


def _layouts(question: Question, k: int, real: np.dtype[Any]) -> list[Layout]:
    """The shapes and types of _arrays()."""
    shape = question.rows, k
    distances = (shape, real) if question.has_distances else None
    return [(shape, I64), (shape[:1], I64), distances, (shape, real) if question.has_keys else None]


def _allocate(layouts: list[Layout], generation: int) -> Neighbours:
    arrays: list[Any] = [layout and np.empty(*layout) for layout in layouts]
    ids, counts, distances, keys = arrays
    return Neighbours(
        ids=ids, counts=counts, generation=generation, _distances=distances, _keys=keys
    )


def _checked_out(out: Neighbours, layouts: list[Layout]) -> Neighbours:
    def fits(array: NDArray[Any] | None, layout: Layout) -> bool:
        if array is None:
            return layout is None
        return (array.shape, array.dtype) == layout and array.flags.carray

    if not isinstance(out, Neighbours) or not all(map(fits, _arrays(out), layouts)):
        raise InvalidError("`out` must be the result of a search with the same shape and type")
    return out


def _jobs_to_store(found: Neighbours, piece: Piece, touches: bool = False) -> list[Job]:
    """Full rows make two jobs of about equal size, so that their slot is soon free again. More
    would be slower, as each call of NumPy passes the GIL to another thread."""
    rows, k = slice(piece.first, piece.first + piece.rows), found.ids.shape[1]
    tables = (found._distances, piece.distances), (found._keys, piece.keys)
    reals = [(table[rows].reshape(-1), values) for table, values in tables if table is not None]
    ids = found.ids[rows].reshape(-1)

    def store_counts() -> None:
        piece.check_counts(k)
        _store(found.counts[rows], piece.counts, touches)

    def store_counts_and_reals() -> None:
        store_counts()
        for cells, values in reals:
            _store(cells, values, touches)

    def store_padded() -> None:
        store_counts()
        # Positions are several times as fast to assign by as a mask.
        present = np.flatnonzero(np.arange(k, dtype=U32) < piece.counts[:, None])
        for cells, values in (ids, piece.ids), *reals:
            _store(cells, -1 if cells is ids else np.inf, touches)
            cells[present] = np.require(values, cells.dtype, "A")

    if len(piece.ids) != len(ids):
        return [store_padded]
    return [partial(_store, ids, piece.ids, touches), store_counts_and_reals]


def _gathered(search: Search, answers: Answers, k: int, out: Neighbours | None) -> Neighbours:
    with closing(answers):
        first = piece, _ = next(answers)  # the first piece tells the index's dtype
        layouts = _layouts(search.question, k, piece.distances.dtype)
        found = _allocate(layouts, search.generation) if out is None else _checked_out(out, layouts)
        touches = out is None and search.copies.threads > 0
        _store_all(search, chain([first], answers), partial(_jobs_to_store, found, touches=touches))
    return found if out is None else replace(out, generation=search.generation)


def _from_sole_reply(question: Question, k: int, message: Message) -> Neighbours | None:
    """The result, if this reply is all of it. Any other reply is for a pipeline to judge."""
    body = message.neighbours
    if body is None or message.more or message.error or body.shared:
        return None
    piece, generation = decode_piece(body, question), body.generation
    is_pinned = generation != 0 and question.generation in (0, generation)
    if not is_pinned or piece.first != 0 or piece.rows != question.rows:
        return None
    if len(piece.ids) != piece.rows * k:
        found = _allocate(_layouts(question, k, piece.distances.dtype), generation)
        for job in _jobs_to_store(found, piece):
            job()
        return found
    piece.check_counts(k)
    return Neighbours(
        ids=piece.ids.reshape(-1, k).astype(I64),
        counts=piece.counts.astype(I64),
        generation=generation,
        _distances=piece.distances.reshape(-1, k).copy() if question.has_distances else None,
        _keys=piece.keys.reshape(-1, k).copy() if question.has_keys else None,
    )


def neighbours(
    pool: Pool, deadline: Deadline, question: Question, k: int, out: Neighbours | None
) -> Neighbours:
    opening = None
    if out is None and rough_bytes(question) <= MAX_LONE_BYTES:
        request = question.request(0, question.rows, question.generation)
        try:
            lease = pool.lease(deadline, pool.temporaries.get(question.name))
            with lease as connection:
                connection.send(request, deadline.timeout_ms)
                reply = connection.receive()
                if found := _from_sole_reply(question, k, reply.message):
                    return found
                opening = Opening(lease.transfer(), reply)
        except TRANSIENT_ERRORS as failure:
            deadline.back_off(failure)
    search = search_for(pool, deadline, question)
    return _gathered(search, search.answers(opening), k, out)


def column(search: Search) -> NDArray[Any]:
    """One number for each row: its count, or its k-th distance."""

    def jobs_for(piece: Piece) -> list[Job]:
        part = found[piece.first : piece.first + piece.rows]
        values = piece.counts if question.has_counts else piece.distances
        return [partial(_store, part, values, search.copies.threads > 0)]

    question = search.question
    with closing(search.answers()) as answers:
        first = piece, _ = next(answers)
        found = np.empty(question.rows, I64 if question.has_counts else piece.distances.dtype)
        _store_all(search, chain([first], answers), jobs_for)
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
        _keys=keys.finish() if question.has_keys else None,
    )


def _in_order(answers: Answers) -> Iterator[Piece]:
    """Each piece once all earlier rows have come. Its memory is released when the next is taken."""
    early: defaultdict[int, deque[tuple[Piece, Release]]] = defaultdict(deque)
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
    search.sends_timeout = False
    search.deadline.restart_timeout()
    with closing(search.answers()) as answers:
        for piece, release in answers:
            found = _joined(search, iter([piece]), piece.rows)
            release()
            if piece.rows > 0:
                yield found
                search.deadline.restart_timeout()


def pairs(search: Search) -> Pairs:
    counts, below, above = np.zeros(search.question.bins, np.int64), 0, 0
    with closing(search.answers()) as answers:
        for part, release in answers:
            counts += part.counts
            below += part.below
            above += part.above
            release()
    return Pairs(counts=counts, below=below, above=above, generation=search.generation)
