"""Keeps sharded indexes on daemons that know only plain ones.

Each load is an edition, whose pieces have names of their own, so it disturbs no other. Its last
piece is the map of its shards, of which every server gets a copy. The index is the newest edition
that has a map anywhere: so one step replaces it, and a map never leads to half of a load.
"""

import re
import secrets
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _inputs
from .._errors import (
    BusyError,
    ConnectionFailedError,
    DeadlineError,
    Error,
    InvalidError,
    NotFoundError,
)
from ._index import Index, decode, encode
from ._servers import Servers, naming, shard_title

LONGEST_NAME = 96  # leaves room for the rest of a piece's name
MAP = "map"
PIECE = re.compile(rf"(.+)\.dask-([1-9][0-9]*)-([0-9a-f]{{8}})\.({MAP}|[0-9]+)")
ABSENCES = (BusyError, ConnectionFailedError, DeadlineError)


class Edition(NamedTuple):
    name: str
    serial: int
    nonce: str  # tells apart loads that began together

    def piece(self, part: int | str) -> str:
        return f"{self.name}.dask-{self.serial}-{self.nonce}.{part}"


class Piece(NamedTuple):
    edition: Edition
    part: str  # a shard's number, or MAP
    server: str
    generation: int
    points: int

    @property
    def name(self) -> str:
        return self.edition.piece(self.part)


class Catalogue:
    """What the servers held when it was made. At least one of them answered."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._absent: dict[str, Error] = {}
        with ThreadPoolExecutor(min(len(servers.addresses), 32)) as threads:
            holdings = threads.map(self._survey, servers.addresses)
            self._pieces = [piece for pieces in holdings for piece in pieces]
        if len(self._absent) == len(servers.addresses):
            self.require_all()

    def require_all(self) -> None:
        for server in self._servers.addresses:
            if server in self._absent:
                raise self._absent[server]

    def names(self) -> list[str]:
        return sorted({piece.edition.name for piece in self._pieces if piece.part == MAP})

    def next_edition(self, name: str) -> Edition:
        if len(_inputs.index_name(name)) > LONGEST_NAME or not name:
            raise InvalidError(f"a sharded index's name has 1 to {LONGEST_NAME} characters")
        self.require_all()
        serial = max((piece.edition.serial for piece in self._of(name)), default=0)
        return Edition(name, serial + 1, secrets.token_hex(4))

    def read(self, name: str) -> Index:
        """Each shard's server is where it is now, or if it is nowhere, where it was loaded."""
        if (edition := self._current(name)) is None:
            self.require_all()
            raise NotFoundError(f"there is no sharded index '{name}'")
        copies = [each for each in self._of(name) if (each.edition, each.part) == (edition, MAP)]
        try:
            index = self._fetch_any(copies)
        except NotFoundError:  # it has just been replaced or dropped
            return Catalogue(self._servers).read(name)
        found = {(piece.name, piece.generation): piece.server for piece in self._of(name)}
        shards = (
            replace(shard, server=found.get((shard.name, shard.generation), shard.server))
            for shard in index.shards
        )
        return replace(index, shards=tuple(shards))

    def present(self, index: Index) -> list[bool]:
        """Of each shard."""
        seen = {(piece.name, piece.generation) for piece in self._of(index.name)}
        return [(shard.name, shard.generation) in seen for shard in index.shards]

    def confirm(self, edition: Edition, index: Index) -> None:
        """A load that has lost a shard must not replace a whole index. But one that a later load
        has overtaken, and so swept away, replaces nothing."""
        self.require_all()
        if index.points == 0:
            self._spare_points(edition, index)
        present = self.present(index)
        if not all(present) and edition >= (self._current(index.name) or edition):
            lost = present.index(False)
            title = shard_title(index.name, lost, index.shards[lost].server)
            raise NotFoundError(f"{title}: it was lost during the load")

    def drop(self, name: str) -> None:
        self.require_all()
        if not self._of(name):
            raise NotFoundError(f"there is no sharded index '{name}'")
        self._remove(self._of(name))

    def discard(self, edition: Edition) -> None:
        self._remove(piece for piece in self._pieces if piece.edition == edition)

    def sweep(self, name: str) -> None:
        """Leaves the editions after the current one, which may still be loading."""
        if (current := self._current(name)) is not None:
            self._remove(piece for piece in self._of(name) if piece.edition < current)
        self.require_all()

    def _spare_points(self, edition: Edition, empty: Index) -> None:
        """The daemons cannot judge this, since each edition has names of its own. The shards of a
        load that is still under way count too, because a sweep would drop them."""
        earlier = (each for each in self._of(empty.name) if each.edition < edition)
        if any(piece.part != MAP and piece.points > 0 for piece in earlier):
            cause = "every row was skipped as invalid" if empty.rows else "the load has no rows"
            raise InvalidError(
                f"{cause}, and an empty index never replaces one that has points; "
                f"drop '{empty.name}' first"
            )

    def _of(self, name: str) -> list[Piece]:
        name = _inputs.index_name(name)
        return [piece for piece in self._pieces if piece.edition.name == name]

    def _current(self, name: str) -> Edition | None:
        return max((piece.edition for piece in self._of(name) if piece.part == MAP), default=None)

    def _survey(self, server: str) -> list[Piece]:
        try:
            with naming(f"server {server}"), self._servers.connect(server) as client:
                indexes = client.list()
        except ABSENCES as failure:
            self._absent[server] = failure
            return []
        return [
            Piece(
                Edition(found[1], int(found[2]), found[3]),
                found[4],
                server,
                index.generation,
                index.points,
            )
            for index in indexes
            if (found := PIECE.fullmatch(index.name))
        ]

    def _fetch_any(self, copies: list[Piece]) -> Index:
        for copy in copies[:-1]:
            with suppress(Error):
                return self._fetch(copy)
        return self._fetch(copies[-1])

    def _fetch(self, copy: Piece) -> Index:
        with naming(f"server {copy.server}"), self._servers.connect(copy.server) as client:
            return decode(client.radius(copy.name, [[0]], 0, ids_only=True).ids.tobytes())

    def _remove(self, pieces: Iterable[Piece]) -> None:
        """Maps go first, and the oldest of those, so that what is left is whole or is no index."""
        for piece in sorted(pieces, key=lambda piece: (piece.part != MAP, piece.edition)):
            with (
                naming(f"server {piece.server}"),
                self._servers.connect(piece.server) as client,
                suppress(NotFoundError),
            ):
                client.drop(piece.name)


def publish(servers: Servers, edition: Edition, index: Index) -> None:
    """A map's bytes are the labels of points that all lie at 0, and so are listed in order."""
    text = encode(index)
    words = np.frombuffer(text + b" " * (-len(text) % 8), np.int64)
    for server in servers.addresses:
        with (
            naming(f"the load may have taken effect, but server {server} has no map of it"),
            servers.await_connection(server) as client,
        ):
            client.load(edition.piece(MAP), np.zeros((len(words), 1), np.float32), labels=words)
