"""Indexes that are split into shards over several daemons, and searched by Dask.

Start with connect(). This package needs the extra `knnd[dask]`.
"""

try:
    import dask.array  # noqa: F401
except ImportError as failure:
    raise ImportError(f"knnd.dask needs Dask, from the extra knnd[dask]: {failure}") from failure

from ._client import Client, connect
from ._index import Index, Shard
from ._lazy import Lists, Neighbours
from ._search import OwnRows

__all__ = ["Client", "Index", "Lists", "Neighbours", "OwnRows", "Shard", "connect"]
