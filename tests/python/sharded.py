"""What the tests of knnd.dask share."""

from contextlib import ExitStack, contextmanager

import dask
import numpy as np

import knnd
from programs import Daemon


@contextmanager
def running(options_of_each, **common):
    """Daemons, started side by side."""
    with ExitStack() as stack:
        started = [
            stack.enter_context(Daemon(*each, wait=False, **common)) for each in options_of_each
        ]
        for daemon in started:
            daemon.await_log("listening on")
        yield started


def index_names(daemons):
    """The names of all their indexes."""
    return sorted(each.name for daemon in daemons for each in knnd.connect(daemon.address).list())


def queries_searched(daemons):
    """How many query points each has searched."""
    return np.array([knnd.connect(daemon.address).stats()["queries"] for daemon in daemons])


def bytes_of(result):
    """All of a result but its generation."""
    if isinstance(result, np.ndarray):
        return result.dtype, result.shape, result.tobytes()
    fields = ["ids", "distances", "keys", "counts", "offsets", "first_row", "below", "above"]
    return type(result), {
        field: bytes_of(np.asarray(getattr(result, field)))
        for field in fields
        if hasattr(result, field)
    }


def assert_same(lazy, wanted):
    assert dask.is_dask_collection(lazy)
    assert bytes_of(lazy.compute()) == bytes_of(wanted)
