"""Turns a search's answers into results. None is returned until every row of it is written."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._piece import Piece
from ._question import Question
from ._results import Integers, Lists, Neighbours, Pairs, Reals
from ._scribes import Scribes
from ._search import Search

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
