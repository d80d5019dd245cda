"""How to reach the daemons, from the user's process or from any worker."""

import ipaddress
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from .._client import Client, connect
from .._deadline import Deadline
from .._errors import ConnectionFailedError, Error, InvalidError


def _tasks_leave_the_host_unencrypted() -> bool:
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return False
    try:
        scheduler = urlsplit(distributed.default_client().scheduler.address)
    except ValueError:  # there is no cluster
        return False
    if scheduler.scheme in ("tls", "wss", "inproc") or scheduler.hostname == "localhost":
        return False
    with suppress(ValueError):
        return not ipaddress.ip_address(scheduler.hostname or "").is_loopback
    return True


@dataclass(frozen=True, eq=False)
class Servers:
    """Addresses and options. Dask prints a failed task's arguments, so repr() hides the options."""

    addresses: tuple[str, ...]
    options: dict[str, Any] = field(repr=False)  # for knnd.connect(); may hold a token

    def check_token_may_travel(self) -> None:
        is_guarded = self.options["token"] is not None and self.options["tls"] is not False
        if is_guarded and _tasks_leave_the_host_unencrypted():
            raise InvalidError(
                "the token would reach Dask's workers in the clear: give a token_file that they "
                "can read, run the cluster with TLS, or allow it with tls=False"
            )

    def __getstate__(self) -> dict[str, Any]:
        self.check_token_may_travel()  # a cluster may have started since connect()
        return self.__dict__

    def connect(self, address: str) -> Client:
        return connect(address, **self.options)

    def await_connection(self, address: str) -> Client:
        """Connects with retries, to a server that is known to exist and so may be restarting."""
        deadline = Deadline(self.options["timeout"], self.options["retry_time"])
        while True:
            try:
                return self.connect(address)
            except ConnectionFailedError as failure:
                deadline.back_off(failure)


@contextmanager
def error_context(where: str) -> Iterator[None]:
    """Prefixes an error's message with where it arose, and keeps its class."""
    try:
        yield
    except Error as failure:
        failure.args = (f"{where}: {failure}",)
        raise


def shard_title(index: str, number: int, server: str) -> str:
    return f"shard {number} of '{index}', on {server}"
