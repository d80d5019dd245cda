"""The client of knnd, the exact nearest-neighbour server. Start with connect(), or KDTree."""

from ._client import Client, connect
from ._errors import (
    BusyError,
    CancelledError,
    ConnectionFailedError,
    DeadlineError,
    DeniedError,
    DeviceError,
    Error,
    InvalidError,
    LimitError,
    NoMemoryError,
    NotFoundError,
    ProtocolError,
    StaleError,
    StorageError,
    UnsupportedError,
    UntrustedError,
)
from ._kdtree import KDTree
from ._match import Items, Keywords
from ._private_daemon import private_daemon
from ._question import OwnRows
from ._results import Histogram, Index, Lists, Matches, Neighbours, Pairs, Server

__version__ = "1.0.0"

cKDTree = KDTree  # noqa: N816 (SciPy's other name for it)

__all__ = [
    "BusyError",
    "CancelledError",
    "Client",
    "ConnectionFailedError",
    "DeadlineError",
    "DeniedError",
    "DeviceError",
    "Error",
    "Histogram",
    "Index",
    "InvalidError",
    "Items",
    "KDTree",
    "Keywords",
    "LimitError",
    "Lists",
    "Matches",
    "Neighbours",
    "NoMemoryError",
    "NotFoundError",
    "OwnRows",
    "Pairs",
    "ProtocolError",
    "Server",
    "StaleError",
    "StorageError",
    "UnsupportedError",
    "UntrustedError",
    "cKDTree",
    "connect",
    "private_daemon",
]
