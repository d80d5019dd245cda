"""The catalogue of sharded indexes, kept on daemons that know only plain ones.

Each load makes a version, whose entries are plain indexes with names of their own, so it disturbs
no other. Its last entry is the map of its shards, of which every server gets a copy. The index is
the newest version that has a map anywhere: so one step replaces it, and a map never leads to half
of a load.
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
from ._servers import Servers, error_context, shard_title

MAX_NAME_LENGTH = 96  # leaves room for the suffix of an entry's name
MAP = "map"
ENTRY_NAME = re.compile(rf"(.+)\.dask-([1-9][0-9]*)-([0-9a-f]{{8}})\.({MAP}|[0-9]+)")
UNREACHABLE_ERRORS = (BusyError, ConnectionFailedError, DeadlineError)


class Version(NamedTuple):
    name: str
    serial: int
    nonce: str  # tells apart loads that began together

    def entry_name(self, part: int | str) -> str:
        return f"{self.name}.dask-{self.serial}-{self.nonce}.{part}"


class Entry(NamedTuple):
    """A plain index on one server: a shard or a map of some version."""

    version: Version
    part: str  # a shard's number, or MAP
    server: str
    generation: int
    points: int

    @property
    def name(self) -> str:
        return self.version.entry_name(self.part)


class Catalogue:
    """A snapshot of the servers' entries. At least one server has answered."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._unreachable: dict[str, Error] = {}
        with ThreadPoolExecutor(min(len(servers.addresses), 32)) as threads:
            listings = threads.map(self._list_entries, servers.addresses)
            self._entries = [entry for entries in listings for entry in entries]
        if len(self._unreachable) == len(servers.addresses):
            self.require_all()

    def require_all(self) -> None:
        for server in self._servers.addresses:
            if server in self._unreachable:
                raise self._unreachable[server]

    def names(self) -> list[str]:
        return sorted({entry.version.name for entry in self._entries if entry.part == MAP})

    def next_version(self, name: str) -> Version:
        if len(_inputs.index_name(name)) > MAX_NAME_LENGTH or not name:
            raise InvalidError(f"a sharded index's name has 1 to {MAX_NAME_LENGTH} characters")
        self.require_all()
        serial = max((entry.version.serial for entry in self._of(name)), default=0)
        return Version(name, serial + 1, secrets.token_hex(4))

    def read(self, name: str) -> Index:
        """The current version. A shard names the server that has it, or else the one that did."""
        if (version := self._current(name)) is None:
            self.require_all()
            raise NotFoundError(f"there is no sharded index '{name}'")
        copies = [each for each in self._of(name) if (each.version, each.part) == (version, MAP)]
        try:
            index = self._fetch_any(copies)
        except NotFoundError:  # it has just been replaced or dropped
            return Catalogue(self._servers).read(name)
        found = {(entry.name, entry.generation): entry.server for entry in self._of(name)}
        shards = (
            replace(shard, server=found.get((shard.name, shard.generation), shard.server))
            for shard in index.shards
        )
        return replace(index, shards=tuple(shards))

    def present(self, index: Index) -> list[bool]:
        """Whether some server has each shard."""
        seen = {(entry.name, entry.generation) for entry in self._of(index.name)}
        return [(shard.name, shard.generation) in seen for shard in index.shards]

    def confirm(self, version: Version, index: Index) -> None:
        """Refuses a load that has lost a shard, so that it cannot replace a whole index. A load
        whose shards a later one has dropped replaces nothing, and so may go on."""
        self.require_all()
        if index.points == 0:
            self._refuse_empty(version, index)
        present = self.present(index)
        if not all(present) and version >= (self._current(index.name) or version):
            lost = present.index(False)
            title = shard_title(index.name, lost, index.shards[lost].server)
            raise NotFoundError(f"{title}: it was lost during the load")

    def drop(self, name: str) -> None:
        self.require_all()
        if not self._of(name):
            raise NotFoundError(f"there is no sharded index '{name}'")
        self._remove(self._of(name))

    def discard(self, version: Version) -> None:
        self._remove(entry for entry in self._entries if entry.version == version)

    def drop_older(self, name: str) -> None:
        """Drops the versions before the current one. Those after it may still be loading."""
        if (current := self._current(name)) is not None:
            self._remove(entry for entry in self._of(name) if entry.version < current)
        self.require_all()

    def _refuse_empty(self, version: Version, empty: Index) -> None:
        """Refuses to replace points with an empty index. The daemons cannot, as each version has
        its own names. An unfinished load's shards count too, since they would be dropped."""
        earlier = (each for each in self._of(empty.name) if each.version < version)
        if any(entry.part != MAP and entry.points > 0 for entry in earlier):
            cause = "every row was skipped as invalid" if empty.rows else "the load has no rows"
            raise InvalidError(
                f"{cause}, and an empty index never replaces one that has points; "
                f"drop '{empty.name}' first"
            )

    def _of(self, name: str) -> list[Entry]:
        name = _inputs.index_name(name)
        return [entry for entry in self._entries if entry.version.name == name]

    def _current(self, name: str) -> Version | None:
        return max((entry.version for entry in self._of(name) if entry.part == MAP), default=None)

    def _list_entries(self, server: str) -> list[Entry]:
        try:
            with error_context(f"server {server}"), self._servers.connect(server) as client:
                indexes = client.list()
        except UNREACHABLE_ERRORS as failure:
            self._unreachable[server] = failure
            return []
        return [
            Entry(
                Version(found[1], int(found[2]), found[3]),
                found[4],
                server,
                index.generation,
                index.points,
            )
            for index in indexes
            if (found := ENTRY_NAME.fullmatch(index.name))
        ]

    def _fetch_any(self, copies: list[Entry]) -> Index:
        for copy in copies[:-1]:
            with suppress(Error):
                return self._fetch(copy)
        return self._fetch(copies[-1])

    def _fetch(self, copy: Entry) -> Index:
        with error_context(f"server {copy.server}"), self._servers.connect(copy.server) as client:
            return decode(client.radius(copy.name, [[0]], 0, ids_only=True).ids.tobytes())

    def _remove(self, entries: Iterable[Entry]) -> None:
        """Drops maps first, oldest first, so that whatever is left is a whole index or none."""
        for entry in sorted(entries, key=lambda entry: (entry.part != MAP, entry.version)):
            with (
                error_context(f"server {entry.server}"),
                self._servers.connect(entry.server) as client,
                suppress(NotFoundError),
            ):
                client.drop(entry.name)


def publish(servers: Servers, version: Version, index: Index) -> None:
    """Loads the map on every server, as the labels of points at 0, which are listed in order."""
    text = encode(index)
    words = np.frombuffer(text + b" " * (-len(text) % 8), np.int64)
    for server in servers.addresses:
        with (
            error_context(f"the load may have taken effect, but server {server} has no map of it"),
            servers.await_connection(server) as client,
        ):
            client.load(
                version.entry_name(MAP), np.zeros((len(words), 1), np.float32), labels=words
            )
