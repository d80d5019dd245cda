"""connect() and Client, which has a method for each command of knn."""

import builtins
import operator
import os
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _access, _assembly, _histogram, _inputs, _match, _question, _threads, _upload
from ._access import Access, Path
from ._connection import Connection
from ._deadline import Deadline
from ._errors import InvalidError, NotFoundError, StaleError, fork_error, printable
from ._histogram import Column, Range
from ._inputs import Table
from ._match import Items, Keywords
from ._pool import Pool, at_most_once
from ._question import OwnRows, Question
from ._results import (
    Histogram,
    Index,
    Integers,
    Lists,
    Matches,
    Neighbours,
    Pairs,
    Reals,
    Server,
    decode_index,
)
from ._search import search_for
from ._tables.points import PointReader, for_index
from ._upload import index_kind

P = ParamSpec("P")
T = TypeVar("T")
Queries = ArrayLike | OwnRows
Rows = ArrayLike | Keywords | Iterable[str] | Table

RETRY_TIME = 8.0


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    token_file: Path | None = None,
    tls: bool | None = None,
    tls_ca: Path | None = None,
    tls_certificate: Path | None = None,
    tls_key: Path | None = None,
    tls_name: str | None = None,
    timeout: float | None = None,
    retry_time: float = RETRY_TIME,
    shared_memory: bool | None = None,
) -> "Client":
    """Connects to HOST:PORT or unix:PATH. What is not given comes from the variables of knn."""
    access = _access.resolve(
        address, token, token_file, tls, tls_ca, tls_certificate, tls_key, tls_name, shared_memory
    )
    return Client(access, timeout, retry_time)


class Client:
    """Made by connect(). Any threads may share it, and a forked child gets its own connections.

    `timeout` limits each later call, in seconds. After a lost connection or a busy server, a call
    keeps trying for `retry_time`.
    """

    def __init__(self, access: Access, timeout: float | None, retry_time: float) -> None:
        if not isinstance(access, Access):
            raise InvalidError("a client is made by knnd.connect()")
        self.address, self.timeout, self.retry_time = access.address, timeout, retry_time
        self._pool, self._calls = Pool(access), _threads.CallPool()
        # The pool is not closed at exit, when other handlers may still use the client.
        weakref.finalize(self, self._pool.close).atexit = False
        connection = self._pool.connect(self._new_deadline())
        self._pool.release(connection)
        welcome = connection.welcome
        self.server = Server(
            version=printable(welcome.version),
            device=printable(welcome.device),
            gpu=welcome.gpu,
            max_k=welcome.max_k,
            admin=welcome.admin,
        )

    def close(self) -> None:
        """Cancels the calls under way, and drops the client's temporary indexes."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<knnd.Client of {self.address}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # so that an estimator that holds one can be cloned

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client holds sockets and secrets, so pickle its address instead")

    def start(self, method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Calls one of the methods in the background. Its arrays are borrowed until it is done."""
        if self._calls.process != os.getpid():
            self._calls = _threads.CallPool()
        return self._calls.start(partial(method, *args, **kwargs))

    def load(
        self,
        name: str,
        points: Rows,
        *,
        metric: str | None = None,
        box: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        labels: ArrayLike | None = None,
        columns: Sequence[str] | None = None,
        skip_invalid: bool = False,
        tree: bool = False,
        gram: int | None = None,
        ignore_case: bool = False,
        temporary: bool = False,
    ) -> Index:
        """Makes an index of the points, which replaces any of that name in one step.

        The metric is by default "match" for Keywords or a dtype of i64, tokens or text, and
        otherwise "euclidean". A `temporary` index is never stored, only this client sees it, and
        it goes with the client or its process. An empty index never replaces one that has points.
        """
        kind = index_kind(metric, dtype, points)
        reader = PointReader(metric, box, columns, skip_invalid)
        upload = _upload.Upload(
            name, kind, reader, box, bool(tree), gram, bool(ignore_case), bool(temporary)
        )
        part = upload.part_of(points, labels)
        return upload.run(self._pool, self._new_deadline(), iter([part]), len(part[0]))

    def load_parts(
        self,
        name: str,
        parts: Iterable[Rows] | Iterable[tuple[Rows, ArrayLike]],
        *,
        metric: str | None = None,
        box: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        labelled: bool = False,
        columns: Sequence[str] | None = None,
        skip_invalid: bool = False,
        tree: bool = False,
        gram: int | None = None,
        ignore_case: bool = False,
        expected_rows: int | None = None,
        temporary: bool = False,
    ) -> Index:
        """As load(), a part at a time. If `labelled`, each part is a tuple (points, labels)."""
        deadline = self._new_deadline()
        first, given = _upload.peek(parts, labelled)
        kind = index_kind(metric, dtype, first)
        reader = PointReader(metric, box, columns, skip_invalid)
        upload = _upload.Upload(
            name, kind, reader, box, bool(tree), gram, bool(ignore_case), bool(temporary)
        )
        return upload.run(self._pool, deadline, starmap(upload.part_of, given), expected_rows)

    def info(self, name: str) -> Index:
        return index_info(self._pool, self._new_deadline(), name)

    def list(self) -> builtins.list[Index]:
        return self._pool.with_retries(self._new_deadline(), _list_indexes, self._pool.latest_owner)

    def stats(self) -> dict[str, int]:
        return self._pool.with_retries(self._new_deadline(), _stats)

    def drop(self, name: str) -> None:
        drop_index(self._pool, self._new_deadline(), name)

    def query(
        self,
        name: str,
        queries: Queries,
        k: int,
        *,
        max_distance: float = np.inf,
        ids_only: bool = False,
        keys: bool = False,
        row_numbers: bool = False,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
        out: Neighbours | None = None,
    ) -> Neighbours:
        """The k nearest to each row. `out` is an earlier result, whose arrays are used again."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_neighbours(k, max_distance, ids_only, keys, row_numbers)
        k = operator.index(k)
        if out is None:
            return _assembly.neighbours(self._pool, deadline, question, k, None)
        with _threads.writing():
            return _assembly.neighbours(self._pool, deadline, question, k, out)

    def kth(
        self,
        name: str,
        queries: Queries,
        k: int,
        *,
        max_distance: float = np.inf,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Reals:
        """Each row's distance to its k-th neighbour, or infinity if it has fewer."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_kth(k, max_distance)
        return _assembly.column(search_for(self._pool, deadline, question))

    def radius(
        self,
        name: str,
        queries: Queries,
        radius: ArrayLike,
        *,
        ids_only: bool = False,
        keys: bool = False,
        row_numbers: bool = False,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Lists:
        """Every point within the radius, inclusive, which may be one for each row."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_lists(radius, ids_only, keys, row_numbers, is_stream=False)
        return _assembly.lists(search_for(self._pool, deadline, question))

    def radius_pieces(
        self,
        name: str,
        queries: Queries,
        radius: ArrayLike,
        *,
        ids_only: bool = False,
        keys: bool = False,
        row_numbers: bool = False,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Generator[Lists, None, None]:
        """As radius(), in pieces of bounded size, in order of row. The time-out is per piece."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_lists(radius, ids_only, keys, row_numbers, is_stream=True)
        return self._keeping_alive(_assembly.stream(search_for(self._pool, deadline, question)))

    def count(
        self,
        name: str,
        queries: Queries,
        radius: ArrayLike,
        *,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Integers:
        """How many points are within the radius of each row."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_counts(radius)
        return _assembly.column(search_for(self._pool, deadline, question))

    def pairs(
        self,
        name: str,
        queries: Queries,
        edges: ArrayLike,
        *,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Pairs:
        """How many pairs of a row and a point are at a distance in each bin, [low, high)."""
        deadline, question = self._begin_search(name, queries, unit, skip_invalid, generation)
        question.ask_pairs(edges)
        return _assembly.pairs(search_for(self._pool, deadline, question))

    def match(
        self,
        name: str,
        queries: ArrayLike | Items | Iterable[str],
        k: int,
        *,
        tolerance: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        candidates: int | None = None,
        row_numbers: bool = False,
        generation: int = 0,
    ) -> Matches:
        """The k rows of a match index that score highest; or of text, that are spelt most alike."""
        deadline = self._new_deadline()
        index = index_info(self._pool, deadline, name)
        question = _match.MatchQuestion(
            name,
            _inputs.generation(generation),
            index.dtype,
            _match.queries_for(index, queries, tolerance, weights),
            _inputs.integer(k, "k", 1, 32),
            0 if candidates is None else _inputs.integer(candidates, "candidates", 1, 32),
            bool(row_numbers),
        )
        return _match.MatchSearch(self._pool, deadline, question, _question.KNN_LIMITS).assemble()

    def histogram(
        self,
        name: str,
        column: Column,
        *,
        bins: ArrayLike = 20,
        range: Range | None = None,
        where: Mapping[Any, Range] | None = None,
        generation: int = 0,
    ) -> Histogram:
        """How many points have a value in each bin, [low, high). `bins` is a number, or edges."""
        found = self.histograms(
            name, columns=[column], bins=bins, range=range, where=where, generation=generation
        )
        return found[column]

    def histograms(
        self,
        name: str,
        *,
        columns: Iterable[Column] | None = None,
        bins: ArrayLike | Mapping[Any, ArrayLike] = 20,
        range: Range | Mapping[Any, Range] | None = None,
        where: Mapping[Any, Range] | None = None,
        generation: int = 0,
    ) -> dict[Column, Histogram]:
        """As histogram(), for several columns in one pass. `bins` and `range` may be dicts."""
        deadline = self._new_deadline()
        generation = _inputs.generation(generation)
        columns = _histogram.listed(columns)

        def attempt() -> dict[Column, Histogram]:
            index = index_info(self._pool, deadline, name)
            request = _histogram.Request(index, columns, bins, range, where)
            run = partial(request.run, generation or index.generation)
            return self._pool.with_retries(deadline, run, self._pool.temporaries.get(name))

        # The index may be replaced between the two requests.
        for _ in builtins.range(0 if generation else _histogram.STALE_RETRIES):
            with suppress(StaleError):
                return attempt()
        return attempt()

    def _keeping_alive(self, pieces: Generator[Lists, None, None]) -> Generator[Lists, None, None]:
        """Keeps the client from being collected, and so closed, before its stream ends."""
        yield from pieces

    def _new_deadline(self) -> Deadline:
        pool, future, process = self._pool, _threads.current_call.get(), os.getpid()
        if pool.is_closed:
            raise InvalidError("the client is closed")

        def is_cancelled() -> bool:
            if process != os.getpid():
                raise fork_error()
            return pool.is_closed or (future is not None and future.is_cancelled)

        timeout = _inputs.seconds(self.timeout or 0, "timeout")
        deadline = Deadline(timeout, _inputs.seconds(self.retry_time, "retry_time"), is_cancelled)
        if future is not None:
            deadline.check()  # it may have been cancelled while it waited for a thread
        return deadline

    def _begin_search(
        self, name: str, queries: Queries, unit: str | None, skip_invalid: bool, generation: int
    ) -> tuple[Deadline, Question]:
        deadline = self._new_deadline()
        generation = _inputs.generation(generation)
        described: Index | None = None

        def describe() -> Index:
            nonlocal described
            described = described or index_info(self._pool, deadline, name)
            return described

        source: Table | range
        if isinstance(queries, OwnRows):
            first, rows = _inputs.integer(queries.first_row, "first_row", 0, 32), queries.rows
            if rows is None:
                index = describe()
                rows, generation = max(index.rows - first, 0), generation or index.generation
            source = range(first, first + _inputs.integer(rows, "rows", 0, 32))
        else:
            source = for_index(queries, describe, bool(skip_invalid))
        return deadline, Question(name, source, generation, unit, bool(skip_invalid), describe)


def index_info(pool: Pool, deadline: Deadline, name: str) -> Index:
    def attempt(connection: Connection) -> Index:
        return decode_index(connection.call(request, "index"))

    request = {"info": {"name": _inputs.index_name(name)}}
    return pool.with_retries(deadline, attempt, pool.temporaries.get(name))


def _list_indexes(connection: Connection) -> list[Index]:
    connection.send({"list": {}})
    found = []
    while (reply := connection.receive()).message.more:
        found.append(decode_index(reply.body("index")))
    reply.body("done")
    return found


def _stats(connection: Connection) -> dict[str, int]:
    return {it.name: it.value for it in connection.call({"stats": {}}, "statistics").counters}


def drop_index(pool: Pool, deadline: Deadline, name: str) -> None:
    name = _inputs.index_name(name)
    if (owner := pool.temporaries.get(name)) is None:
        pool.with_retries(deadline, partial(_send_drop, name))
        return
    try:
        pool.with_retries(deadline, partial(_send_drop, name), owner)
    except NotFoundError:
        pool.temporaries.pop(name, None)
        raise
    pool.temporaries.pop(name, None)


def _send_drop(name: str, connection: Connection) -> None:
    connection.send({"drop": {"name": name}})
    with at_most_once("the drop may have taken effect"):
        reply = connection.receive()
    reply.body("done")
