"""An exception for each status of libknnd. Most also derive from a built-in exception."""


class Error(Exception):
    """Any failure. `retry` says whether the same call may succeed later.

    `code` is the protocol's. One that this version does not know raises this class itself.
    """

    code = 0

    def __init__(self, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class UntrustedError(Error):
    """The server did not prove who it is."""

    code = -3


class ConnectionFailedError(Error, ConnectionError):
    """The server cannot be reached, or the connection was lost."""

    code = -1


class ProtocolError(Error):
    """The two ends do not understand each other."""

    code = 1


class InvalidError(Error, ValueError):
    """An argument or a coordinate is wrong."""

    code = 2


class NotFoundError(Error, LookupError):
    """There is no such index."""

    code = 3


class StaleError(Error):
    """The index is no longer the pinned generation."""

    code = 4


class LimitError(Error):
    """Beyond a limit, which the message names."""

    code = 5


class NoMemoryError(Error):
    """The server's device or host is full."""

    code = 6


class UnsupportedError(Error, NotImplementedError):
    """The server, its device or this package cannot do that."""

    code = 7


class DeadlineError(Error, TimeoutError):
    """The call timed out."""

    code = 8


class CancelledError(Error):
    """The call was cancelled, or its client was closed under it."""

    code = 9


class DeviceError(Error):
    """The server's device failed."""

    code = 10


class BusyError(Error):
    """The server is overloaded or stopping."""

    code = 11


class DeniedError(Error, PermissionError):
    """The token or certificate is missing or wrong, or does not allow that."""

    code = 12


class StorageError(Error):
    """The server's data folder is full or failing."""

    code = 13


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__() if kind.code > 0}

for _kind in (Error, *Error.__subclasses__()):
    _kind.__module__ = "knnd"  # tracebacks then give the name to catch


def printable(text: str) -> str:
    """Replaces control characters, so that a server's text cannot drive the user's terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def server_error(code: int, message: str, retry: bool) -> Error:
    error = _BY_CODE.get(code, Error)(printable(message), retry=retry)
    error.code = code
    return error


def fork_error() -> InvalidError:
    return InvalidError("this call was started before a fork, and belongs to the parent")


def unexpected_reply() -> ProtocolError:
    return ProtocolError("the server sent a reply that does not fit its request")
