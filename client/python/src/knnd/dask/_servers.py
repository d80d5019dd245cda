"""How to reach the daemons, from the user's process or from any worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._client import Client, connect
from .._errors import ConnectionFailedError, Error
from .._patience import Patience


@dataclass(frozen=True, eq=False)
class Servers:
    """It travels in tasks, which Dask prints when they fail."""

    addresses: tuple[str, ...]
    options: dict[str, Any] = field(repr=False)  # those of knnd.connect(), a token among them

    def connect(self, address: str) -> Client:
        return connect(address, **self.options)

    def await_connection(self, address: str) -> Client:
        """For a server that is known to exist, and so may only be restarting."""
        patience = Patience(self.options["timeout"], self.options["retry_time"], lambda: False)
        while True:
            try:
                return self.connect(address)
            except ConnectionFailedError as failure:
                patience.pause(failure)


@contextmanager
def naming(culprit: str) -> Iterator[None]:
    """Says where an error comes from, and keeps its class."""
    try:
        yield
    except Error as failure:
        failure.args = (f"{culprit}: {failure}",)
        raise


def shard_title(index: str, number: int, server: str) -> str:
    return f"shard {number} of '{index}', on {server}"
