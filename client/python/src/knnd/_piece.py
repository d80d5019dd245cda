"""One reply to a search, believed only if its arrays fit each other and the question."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._codec import Message
from ._errors import misfit
from ._question import Question
from ._results import REAL_DTYPES
from ._runs import I64, U32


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
